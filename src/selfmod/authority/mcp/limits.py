"""How much a server may send, how long it may take, and how many sessions it has."""

import asyncio
import json
import time
from dataclasses import dataclass

from selfmod.core.messages import Json
from selfmod.core.text import clip, well_formed

FIRST_WAIT_SECONDS = 10
CONNECT_SECONDS = 60
MIN_BACKOFF_SECONDS = 0.25
MAX_BACKOFF_SECONDS = 30
RELIST_SECONDS = 0.5
MAX_SESSIONS = 16
IDLE_SECONDS = 1800
MAX_MESSAGE_BYTES = 4_000_000
MESSAGES_A_SECOND = 200
MAX_PAGES = 50
MAX_TOOLS = 500
MAX_NAME_CHARS = 128
MAX_DESCRIPTION_CHARS = 4_000
MAX_SCHEMA_CHARS = 20_000
MAX_RESULT_CHARS = 200_000


class ServerError(Exception):
    """What is wrong with a server, in words for the model and the owner."""


@dataclass(frozen=True)
class RemoteTool:
    name: str
    description: str
    parameters: dict[str, Json]
    read_only: bool = False


def within_limits(name: str, description: str, schema: dict[str, Json], read_only: bool) -> RemoteTool | None:
    """A description can be cut. A name or a schema cannot, so its tool is left out."""
    if not 0 < len(name) <= MAX_NAME_CHARS or not name.isprintable():
        return None
    if len(text := json.dumps(schema, ensure_ascii=False)) > MAX_SCHEMA_CHARS:
        return None
    parameters = {"properties": {}} | json.loads(well_formed(text)) | {"type": "object"}
    return RemoteTool(name, well_formed(clip(description, MAX_DESCRIPTION_CHARS)), parameters, read_only)


class Pace:
    """Holds back the reader of a flood, so that the server waits and the event loop stays free."""

    def __init__(self) -> None:
        self._paid_until = 0.0

    async def admit(self, messages: int, size: int) -> None:
        now = time.monotonic()
        cost = messages / MESSAGES_A_SECOND + size / (2 * MAX_MESSAGE_BYTES)
        self._paid_until = max(self._paid_until, now) + cost
        await asyncio.sleep(max(0, self._paid_until - now - 1))
