"""Keeps secrets out of what a model writes, as it streams and as it is stored."""

import json
from contextlib import suppress
from dataclasses import replace

from selfmod.core.events import Draft, Emit, Event, Progress, Retrying, Text
from selfmod.core.messages import Reply, Request, ToolCall
from selfmod.core.secrets import Secrets
from selfmod.runtime.run.incomplete_replies import Ask


async def redacted_reply(ask: Ask, request: Request, emit: Emit, secrets: Secrets) -> Reply:
    if not secrets:
        return await ask(request, emit)
    streams = {kind: secrets.stream() for kind in (Text, Draft)}

    def relay(event: Event) -> None:
        if isinstance(event, Text | Draft):
            event = replace(event, text=streams[type(event)].feed(event.text))
        elif isinstance(event, Retrying):
            streams.update({kind: secrets.stream() for kind in streams})
            event = Retrying(secrets.redact(event.reason))
        elif isinstance(event, Progress):
            event = Progress(secrets.redact(event.text))
        emit(event)

    reply = await ask(request, relay)
    for kind, stream in streams.items():
        if rest := stream.flush():
            emit(kind(rest))
    calls = (ToolCall(c.id, secrets.redact(c.name), _arguments(c.arguments, secrets)) for c in reply.calls)
    # Signed reasoning cannot be altered, only dropped.
    native = reply.native if secrets.redact(reply.native) == reply.native else ""
    return replace(reply, text=secrets.redact(reply.text), calls=tuple(calls), native=native)


def _arguments(text: str, secrets: Secrets) -> str:
    """JSON can spell a text in many ways, so its values are searched as well as its text."""
    with suppress(ValueError, RecursionError):
        value = json.loads(text)
        if (clean := secrets.redact_json(value)) != value:
            return json.dumps(clean)
    return secrets.redact(text)
