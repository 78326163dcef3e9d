"""A strict stand-in for hosted providers, on a loopback port.

with Provider([Turn(calls=[("add", {"a": 1})]), "Done."]) as provider:
    ...  # run anything with provider.env and a model from SPECS
assert not provider.rejected
"""

from tests.support.provider.script import Fail, Seen, Turn
from tests.support.provider.server import KEY, Provider

SPECS = {
    "chat": "openai-chat:gpt-4.1-mini",
    "responses": "openai:gpt-5-mini",
    "anthropic": "anthropic:claude-haiku-4-5",
}

__all__ = ["KEY", "SPECS", "Fail", "Provider", "Seen", "Turn"]
