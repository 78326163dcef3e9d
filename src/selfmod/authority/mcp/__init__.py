"""Connections to MCP servers. The SDK is imported, in a thread, only when there is one to make."""

from selfmod.authority.mcp.clients import McpClients
from selfmod.authority.mcp.limits import RemoteTool

__all__ = ["McpClients", "RemoteTool"]
