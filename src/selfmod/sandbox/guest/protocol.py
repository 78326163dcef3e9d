"""The formats and bounds that the host and the guest share."""

import struct

# An order to the fork parent: what to do, and the host's number for the worker.
ORDER = struct.Struct("!cQ")
FORK, PAUSE, RESUME, END, EXAMINE = b"f", b"p", b"r", b"e", b"x"

# A frame on a worker's channel is this header, then JSON. The magic number tells a frame from stray bytes.
HEADER = struct.Struct("!2sI")
MAGIC = b"\xf5\x4d"

CHANNEL_FD = 3
CHANNEL_LOST = 113  # the exit status of a worker that finds its channel closed
# A confined worker cannot send itself these, so a death by one of them is never its code's doing.
OUTSIDE_SIGNALS = (9, 15)  # SIGKILL and SIGTERM

MAX_REQUEST_BYTES = 8_000_000
MAX_REPLY_BYTES = 32_000_000
MAX_REQUESTS = 1_000
MAX_ERROR_CHARS = 4_000

WRITING = "writing"  # the request that announces a write, which has an allowance of its own
MAX_ANNOUNCEMENTS = 100_000


def frame(body: bytes) -> bytes:
    return HEADER.pack(MAGIC, len(body)) + body


def clip(text: str, limit: int) -> str:
    """Shorten `text` to about `limit` characters, keeping both ends."""
    if len(text) <= limit:
        return text
    half = limit // 2 - 20
    return f"{text[:half]} [... {len(text) - 2 * half} left out ...] {text[-half:]}"
