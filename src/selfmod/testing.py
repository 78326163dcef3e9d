"""Helpers for testing agents with no model and no waiting.

A scripted model tests your configuration and the runtime. It says nothing of what a real model will do.
"""

import asyncio
import inspect
import json
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime, timedelta
from itertools import count
from typing import TypeAlias

from selfmod.core.clock import Clock
from selfmod.core.errors import ModelError
from selfmod.core.events import Emit, Text
from selfmod.core.messages import Json, Note, Reply, Request, ToolCall, ToolResult, Usage, UserMessage

__all__ = [
    "FakeClock",
    "Note",
    "Reply",
    "Request",
    "ScriptedModel",
    "ToolCall",
    "ToolResult",
    "Usage",
    "UserMessage",
    "call",
    "last_text",
]

Answer: TypeAlias = str | ToolCall | list[ToolCall] | Reply | Exception
Turn: TypeAlias = Answer | Callable[[Request], Answer | Awaitable[Answer]]

_ids = count(1)


def call(tool: str, /, **arguments: Json) -> ToolCall:
    return ToolCall(f"call_{next(_ids)}", tool, json.dumps(arguments))


def last_text(request: Request) -> str:
    """A turn that answers with the request's last message, which is usually a tool's result."""
    return request.messages[-1].text


class ScriptedModel:
    """Gives its turns in order, then `otherwise` for ever. `requests` holds all that it was asked.

    A turn is a text, a call, a list of calls, a `Reply`, an exception to raise, or a function (plain or async)
    from the request to one of those.
    """

    name = "scripted"

    def __init__(self, *turns: Turn, otherwise: Turn | None = None, window: int = 128_000) -> None:
        self.turns = list(turns)
        self.requests: list[Request] = []
        self._otherwise = otherwise
        self._window = window

    async def context_window(self, emit: Emit) -> int:
        return self._window

    async def reply(self, request: Request, emit: Emit) -> Reply:
        self.requests.append(request)
        turn = self.turns.pop(0) if self.turns else self._otherwise
        answer = turn(request) if callable(turn) else turn
        reply = _as_reply(await answer if inspect.isawaitable(answer) else answer)
        if reply.text:
            emit(Text(reply.text))
        return reply

    async def close(self) -> None:
        """There is nothing to release."""


def _as_reply(answer: Answer | None) -> Reply:
    match answer:
        case None:
            raise ModelError("The scripted model has no turn left.")
        case Exception():
            raise answer
        case str():
            return Reply(answer)
        case ToolCall():
            return Reply(calls=(answer,))
        case list():
            return Reply(calls=tuple(answer))
        case Reply():
            return answer


class FakeClock(Clock):
    """A clock that moves only when told to. Pass it as `AgentProcess(..., clock=)`."""

    def __init__(self, start: datetime = datetime(2030, 1, 1, tzinfo=UTC)) -> None:
        self._now = start
        self._moved = asyncio.Event()

    def now(self) -> datetime:
        return self._now

    def advance(self, **duration: float) -> None:
        """Takes what `timedelta` takes, such as `minutes=5`."""
        self._now += timedelta(**duration)
        self._moved.set()
        self._moved = asyncio.Event()

    async def _pass(self, seconds: float) -> None:
        await self._moved.wait()
