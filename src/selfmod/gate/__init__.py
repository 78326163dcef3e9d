"""The one way to change an agent: rules, then checks, then a commit."""

from selfmod.gate.gate import Gate

__all__ = ["Gate"]
