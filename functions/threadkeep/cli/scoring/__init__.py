"""Scores what the memory job keeps, on an adopter's own model."""
