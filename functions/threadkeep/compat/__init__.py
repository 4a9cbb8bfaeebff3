"""Every use of a library's private name, and every patch. Each has its reason, and a test in `tests/compat`."""
