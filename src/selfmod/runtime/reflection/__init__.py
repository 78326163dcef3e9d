"""Reflections: short runs in which the agent reviews its work and edits its own entries."""
