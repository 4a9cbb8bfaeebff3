"""What `chat` is made of: a client of the API, and a terminal to show it in."""
