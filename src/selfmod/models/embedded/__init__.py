"""A small model that runs on this machine, steered so that it can write and call tools."""

from selfmod.models.embedded.model import EmbeddedModel

__all__ = ["EmbeddedModel"]
