"""Records a run for the thread-centric protocol. Only a run that a command has started imports this."""
