"""The names that a program.py imports."""

from selfmod.sandbox.guest.agent import Agent, Call, ContextOverflow, Message, Reply, Result, Tool

__all__ = ["Agent", "Call", "ContextOverflow", "Message", "Reply", "Result", "Tool"]
