"""Finds what is wrong with a setup, and says how to fix it."""
