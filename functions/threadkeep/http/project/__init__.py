"""What the keys `auth` and `http` of a project's `langgraph.json` add. Loaded only if it has them."""
