"""Threads, the life of a run, leases, and the transaction that changes them."""
