"""What a caller may send. Each module refuses a request before anything is stored."""
