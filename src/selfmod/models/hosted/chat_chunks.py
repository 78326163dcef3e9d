"""Gathers the chunks of a Chat Completions stream into a reply."""

from contextlib import suppress
from dataclasses import dataclass, field

from pydantic_core import from_json, to_json

from selfmod.core.events import Emit, Text
from selfmod.core.messages import Json, Reply, ToolCall
from selfmod.models.hosted.failures import Fault
from selfmod.models.hosted.retries import Patience
from selfmod.models.hosted.stream_end import stated_ending, with_arguments

_THINKING_FIELDS = ("reasoning", "reasoning_content")
_OPEN, _CLOSE = "<think>", "</think>"


@dataclass
class _Call:
    """A tool call as it arrives. `extra` is what the server wants back with it, such as Gemini's signature."""

    id: str
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra: dict[str, Json] = field(default_factory=dict)


class Chunks:
    """A reply as it arrives. `tokens` are those in, out and cached. `written` counts its characters."""

    def __init__(self, name: str, emit: Emit, patience: Patience) -> None:
        self.tokens = (0, 0, 0)
        self._name, self._emit, self._patience = name, emit, patience
        self._unread = b""
        self._size = self.written = 0
        self._text: list[str] = []
        self._held: str | None = ""  # The start of the text, for as long as it may be thinking in tags.
        self._has_thought = False
        self._thinking: dict[str, list[str]] = {}
        self._calls: list[_Call] = []
        self._by_index: dict[object, _Call] = {}
        self._reason: str | None = None

    def feed(self, data: bytes) -> None:
        *lines, self._unread = (self._unread + data).split(b"\n")
        for line in lines:
            if line.startswith(b"error:"):  # As some builds of llama.cpp send it.
                line = b'data:{"error":%b}' % line[6:]
            if line.startswith(b"data:") and (payload := line[5:].strip()) not in (b"", b"[DONE]"):
                try:
                    self._take(from_json(payload))
                except (ValueError, LookupError, TypeError, AttributeError):
                    raise Fault("passing", "its reply was garbled") from None
        self._patience.require_end(self._name, self._size + self.written + len(self._unread) // 6)

    def reply(self, maker: str) -> Reply:
        self.feed(b"\n")
        if self._held and not self._held.lstrip().startswith(_OPEN):
            self._show(self._held)
        calls = [ToolCall(each.id, each.name, "".join(each.arguments)) for each in self._calls]
        text, extras, native = "".join(self._text), [each.extra for each in self._calls], ""
        # Servers ask for their thinking back only beside calls.
        if calls and (self._thinking or any(extras)):
            thinking = {key: "".join(pieces) for key, pieces in self._thinking.items()}
            native = to_json(
                {"maker": maker, "spoke": bool(text.strip()), "thinking": thinking, "extras": extras}
            ).decode()
        ending = stated_ending(self._name, self._reason)
        return Reply(text, with_arguments(calls), model=self._name, native=native, ending=ending)

    def _take(self, chunk: dict[str, Json]) -> None:
        self._size += 1
        if usage := chunk.get("usage"):
            cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
            given, made, cached = (
                max(0, int(n or 0))
                for n in (usage.get("prompt_tokens"), usage.get("completion_tokens"), cached)
            )
            self.tokens = (given, made, cached)
        if error := chunk.get("error"):
            lasting = isinstance(error, dict) and (
                error.get("code") == 400 or error.get("type") == "invalid_request_error"
            )
            raise Fault("rejected" if lasting else "passing", error)
        for choice in (chunk.get("choices") or ())[:1]:
            delta = choice.get("delta") or {}
            if self._reason != "content_filter":
                stated = "content_filter" if delta.get("refusal") else choice.get("finish_reason")
                self._reason = str(stated) if stated else self._reason
            for key in _THINKING_FIELDS:
                if delta.get(key):
                    self._thinking.setdefault(key, []).append(self._counted(delta[key]))
            if delta.get("content"):
                self._say(self._counted(delta["content"]))
            for piece in delta.get("tool_calls") or ():
                self._add_to_call(piece)

    def _counted(self, piece: str) -> str:
        self.written += len("" + piece)  # Anything but text is garbled.
        return piece

    def _say(self, piece: str) -> None:
        if self._held is None:
            return self._show(piece)
        self._held += piece.lstrip() if self._has_thought and not self._held else piece
        start = self._held[:100].lstrip()
        if start.startswith(_OPEN) and _CLOSE in self._held[-len(piece) - len(_CLOSE) :]:
            rest, self._held, self._has_thought = self._held.partition(_CLOSE)[2], "", True
            return self._say(rest)
        if not (start.startswith(_OPEN) or _OPEN.startswith(start)):
            held, self._held = self._held, None
            self._show(held)
        return None

    def _show(self, text: str) -> None:
        self._text.append(text)
        self._emit(Text(text))

    def _add_to_call(self, piece: dict[str, Json]) -> None:
        """Some servers give every call the same index, or none. A new id then marks the next."""
        call, function = self._by_index.get(piece.get("index")), piece.get("function") or {}
        if call is None or (function.get("name") and piece.get("id") not in (None, "", call.id)):
            call = self._by_index[piece.get("index")] = _Call(self._counted(piece.get("id") or ""))
            self._calls.append(call)
        if (name := self._counted(function.get("name") or "")) != call.name:
            call.name += name
        arguments = function.get("arguments") or ""
        call.arguments.append(
            self._counted(arguments if isinstance(arguments, str) else to_json(arguments).decode())
        )
        if piece.get("extra_content"):
            call.extra = {"extra_content": piece["extra_content"]}
            self._size += len(to_json(call.extra))


def sent_back(reply: Reply, maker: str) -> tuple[dict[str, Json], list[dict[str, Json]]]:
    """The thinking for a reply, and the extra for each call. There is none if it is another model's, or was altered."""
    with suppress(ValueError, LookupError, TypeError):
        kept = from_json(reply.native) if reply.native else {}
        if (kept["maker"], kept["spoke"], len(kept["extras"])) == (
            maker,
            bool(reply.text.strip()),
            len(reply.calls),
        ):
            return kept["thinking"], kept["extras"]
    return {}, [{}] * len(reply.calls)
