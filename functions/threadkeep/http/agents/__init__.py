"""The front doors for other agents: MCP and A2A. Each is imported by its first request, and only translates."""
