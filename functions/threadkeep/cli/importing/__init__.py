"""What `threadkeep import` does: reads a stock LangGraph database, and copies it in."""
