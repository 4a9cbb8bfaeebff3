"""One module for each thing that a caller can ask for, whichever route or client asked."""
