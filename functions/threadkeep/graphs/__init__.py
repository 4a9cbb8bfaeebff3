"""Loading an adopter's graphs, and what can be told from a compiled one."""
