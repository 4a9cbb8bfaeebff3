"""Searching conversations: the route, and the threads that a search may read."""
