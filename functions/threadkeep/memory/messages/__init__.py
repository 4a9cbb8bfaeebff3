"""What a user and their agents have said: recording it, and searching it."""
