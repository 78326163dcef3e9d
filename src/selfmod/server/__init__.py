"""Ways in over the network and over MCP."""
