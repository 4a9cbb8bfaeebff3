"""What `check` does: finds the waiting threads that the code in this folder could not carry on."""
