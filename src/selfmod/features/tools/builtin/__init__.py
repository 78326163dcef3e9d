"""The built-in tools for granted folders and commands."""
