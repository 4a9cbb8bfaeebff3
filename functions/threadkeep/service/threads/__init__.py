"""Making, finding and copying threads, and reading or changing what they hold."""
