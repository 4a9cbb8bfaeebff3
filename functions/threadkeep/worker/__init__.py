"""What a wake-up or a schedule does."""
