"""One attempt at one run, from its claim until it has settled."""
