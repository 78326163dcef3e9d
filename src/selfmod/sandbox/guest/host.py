"""A worker's channel to the host."""

import json
import os
import threading
from typing import Any

from .protocol import CHANNEL_FD, CHANNEL_LOST, HEADER, MAX_REQUEST_BYTES, frame

# Held between jobs too, so that a thread left over from a job cannot take the next job for its reply.
turn = threading.Lock()


def ask_host(name: str, payload: Any = None) -> Any:
    """Make a request of the host and wait for its reply. Raises `PermissionError` if it is refused."""
    if not isinstance(name, str):
        raise TypeError(f"The name of a request must be a string, not {type(name).__name__}.")
    body = encode({"ask": name, "payload": payload})
    if len(body) > MAX_REQUEST_BYTES:
        raise PermissionError(f"The request is larger than {MAX_REQUEST_BYTES:,} bytes. Send less at once.")
    with turn:
        send(body)
        answer = receive()
    if "refused" in answer:
        raise PermissionError(answer["refused"])
    return answer["reply"]


def encode(message: dict[str, Any]) -> bytes:
    return json.dumps(message, ensure_ascii=False, allow_nan=False).encode(errors="replace")


def send(body: bytes) -> None:
    rest = memoryview(frame(body))
    while rest:
        try:
            rest = rest[os.write(CHANNEL_FD, rest) :]
        except OSError:
            os._exit(CHANNEL_LOST)


def receive() -> Any:
    _, size = HEADER.unpack(_read(HEADER.size))
    return json.loads(_read(size))


def _read(size: int) -> bytearray:
    data = bytearray()
    while len(data) < size:
        try:
            chunk = os.read(CHANNEL_FD, min(size - len(data), 1 << 20))
        except OSError:
            chunk = b""
        if not chunk:
            os._exit(CHANNEL_LOST)
        data += chunk
    return data
