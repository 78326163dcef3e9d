"""Puts the parts of a conversation in a form that the strictest provider accepts."""

import json
import re
import zlib
from collections.abc import Sequence

from pydantic_core import from_json

from selfmod.core.messages import Json, Message, Note, Reply, ToolCall, ToolResult, UserMessage

NOTE_HEADING = "[Note from the host, not from the user]"
_OPENING = Note("The conversation starts here.")
_CARRY_ON = Note("Continue.")


def framed(messages: Sequence[Message]) -> list[Message]:
    """Without empty replies. Some providers insist that the user has both the first word and the last."""
    kept = [each for each in messages if type(each) is not Reply or each.calls or each.text.strip()]
    opening = [_OPENING] if not kept or isinstance(kept[0], Reply) else []
    closing = [_CARRY_ON] if kept and isinstance(kept[-1], Reply) else []
    return [*opening, *kept, *closing]


def text_of(message: UserMessage | Note | ToolResult) -> str:
    if isinstance(message, Note):
        return f"{NOTE_HEADING}\n{encodable(message.text)}"
    if message.text.strip():
        return encodable(message.text)
    return "(no output)" if isinstance(message, ToolResult) else "(empty message)"


def encodable(text: str) -> str:
    """A lone surrogate, as from an undecodable file name, cannot be sent as UTF-8."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def fit(name: str, limit: int) -> str:
    """A name or id that providers accept. The checksum keeps different ones different."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if plain == name and 0 < len(name) <= limit:
        return name
    return f"{plain[: limit - 9]}_{zlib.crc32(encodable(name).encode()):08x}"


def arguments_of(call: ToolCall) -> dict[str, Json]:
    """Providers take only an object, so anything else goes back wrapped, for the model to see its mistake."""
    try:
        arguments = from_json(call.arguments.encode() or b"{}")
        # NaN and 1e999 can be read, but not sent.
        json.dumps(arguments, allow_nan=False)
    except ValueError:
        arguments = None
    return arguments if isinstance(arguments, dict) else {"INVALID_JSON": encodable(call.arguments)}
