"""The one way to change an agent: rules, checks, approval, commit and probation."""

from selfmod.gate.gate import Gate
from selfmod.gate.kit import Kit

__all__ = ["Gate", "Kit"]
