"""The HTTP server with its console, and the MCP server."""
