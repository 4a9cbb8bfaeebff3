"""Lambda SnapStart: one initialised process is saved, and every sandbox starts as a copy of it."""
