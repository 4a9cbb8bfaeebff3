"""Checkpoints in either format: as stored, and how they are read, listed and written."""
