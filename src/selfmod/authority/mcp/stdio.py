"""A server that is a child process. The SDK's own transport reads lines of any length, at any rate."""

import asyncio
import os
import signal
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import anyio
import mcp.types as types
from anyio.abc import ObjectReceiveStream, ObjectSendStream, Process
from anyio.streams.buffered import BufferedByteReceiveStream
from mcp.client.stdio import get_default_environment
from mcp.shared.message import SessionMessage

from selfmod.authority.mcp.limits import MAX_MESSAGE_BYTES, Pace, ServerError
from selfmod.core.config.servers import ServerConfig

STDERR_BYTES = 2_000
EXIT_SECONDS = 1


@asynccontextmanager
async def over_stdio(
    config: ServerConfig, base: Path, stderr: bytearray, lose: Callable[[str], None]
) -> AsyncIterator[tuple[Any, Any]]:
    """`stderr` is kept filled with the end of what the child wrote there."""
    try:
        child = await anyio.open_process(
            [config.command or "", *config.args],
            cwd=base / Path(config.cwd or "").expanduser(),
            env=get_default_environment() | {name: v.get_secret_value() for name, v in config.env.items()},
            start_new_session=True,
        )
    except OSError as error:
        raise ServerError(f"{config.command} could not be started: {error}") from None
    received, incoming = anyio.create_memory_object_stream[SessionMessage]()
    outgoing, to_send = anyio.create_memory_object_stream[SessionMessage]()
    with received, incoming, outgoing, to_send:
        pumps = [
            asyncio.create_task(pump)
            for pump in (_read(child, received, lose), _write(child, to_send), _keep_tail(child, stderr))
        ]
        try:
            yield incoming, outgoing
        finally:
            pumps[0].cancel()  # Or the reader would report the child's end as the fault.
            with anyio.CancelScope(shield=True):
                try:
                    await _end(child)
                finally:
                    for pump in pumps:
                        pump.cancel()
                    await asyncio.gather(*pumps, return_exceptions=True)
                    await child.aclose()


async def _read(
    child: Process, received: ObjectSendStream[SessionMessage], lose: Callable[[str], None]
) -> None:
    assert child.stdout
    lines, pace = BufferedByteReceiveStream(child.stdout), Pace()
    async with received:
        try:
            while True:
                line = await lines.receive_until(b"\n", MAX_MESSAGE_BYTES)
                await pace.admit(1, len(line))
                with suppress(ValueError):  # Many servers print a banner or a log line among their messages.
                    text = line.decode(errors="replace")
                    message = types.jsonrpc_message_adapter.validate_json(text, by_name=False)
                    await received.send(SessionMessage(message))
        except anyio.DelimiterNotFound:
            lose(f"it sent a message of more than {MAX_MESSAGE_BYTES:,} bytes")
        except anyio.IncompleteRead:
            lose("its process ended")


async def _write(child: Process, to_send: ObjectReceiveStream[SessionMessage]) -> None:
    assert child.stdin
    async for each in to_send:
        with suppress(anyio.BrokenResourceError, OSError):  # The reader reports that the child has gone.
            line = each.message.model_dump_json(by_alias=True, exclude_unset=True)
            await child.stdin.send(line.encode() + b"\n")


async def _keep_tail(child: Process, tail: bytearray) -> None:
    assert child.stderr
    pace = Pace()
    async for chunk in child.stderr:
        tail += chunk
        if len(tail) > STDERR_BYTES:
            # Whole words only: the rest of a secret that was cut in two would not be redacted.
            tail[:] = b"".join(tail[-STDERR_BYTES:].split(None, 1)[1:])
        await pace.admit(1, len(chunk))


async def _end(child: Process) -> None:
    """Close its input, then ask, then insist. The signals go to whatever it has started too."""
    assert child.stdin
    try:
        with anyio.move_on_after(EXIT_SECONDS), suppress(anyio.BrokenResourceError, OSError):
            await child.stdin.aclose()
            await child.wait()
        _signal(child, signal.SIGTERM)
        with anyio.move_on_after(EXIT_SECONDS):
            await child.wait()
    finally:
        _signal(child, signal.SIGKILL)


def _signal(child: Process, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, number)
