"""Reads the untrusted payload of a worker's host call, and words the reply to it."""

import base64
import json
from typing import Literal

from selfmod.core.errors import Refusal
from selfmod.core.messages import Json
from selfmod.core.secrets import Secrets

_ACTION_CHARS = 500


class Failure(Exception):
    """What was allowed did not work out. The tool gets `reply`, and its library raises its usual error."""

    def __init__(self, kind: Literal["timeout", "connection", "size", "start"], message: str) -> None:
        super().__init__(message)
        self.kind = kind

    def reply(self, secrets: Secrets) -> Json:
        return {"error": secrets.redact(str(self)), "kind": self.kind}


def decode_base64(payload: dict[str, Json], key: str) -> bytes:
    try:
        return base64.b64decode(payload.get(key) or "", validate=True)
    except (TypeError, ValueError):
        raise Refusal(f"The request's `{key}` must be base64 text.") from None


def encode_base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def action_line(text: str, secrets: Secrets) -> str:
    """`text` as one bounded line for the owner, who may confirm it: nothing in it can steer a terminal."""
    text = secrets.redact(text)  # first, as a cut could leave half a value
    line = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text[:_ACTION_CHARS])
    rest = len(text) - _ACTION_CHARS
    return f"{line} [and {rest:,} more characters]" if rest > 0 else line


def how_to_declare(key: str, value: str) -> str:
    return (
        "Put this header at the top of the tool, or add to the one that it has:\n"
        f"# /// script\n# [tool.selfmod]\n# {key} = [{json.dumps(value)}]\n# ///"
    )
