"""The interactive chat."""

from selfmod.cli.chat.loop import Chat

__all__ = ["Chat"]
