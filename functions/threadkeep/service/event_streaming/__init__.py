"""What the thread-centric protocol gives a client: the events of all runs of a thread, by channel."""
