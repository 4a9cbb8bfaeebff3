"""Turns a graph's values into bytes, and back into the same values."""
