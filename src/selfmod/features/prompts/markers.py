"""Finds `[TRIGGER:self_prompt:action:Label|Content]` in a reply, whole or as it streams."""

import re
from collections.abc import Callable
from dataclasses import dataclass

OPENING = "[TRIGGER:self_prompt:"
MAX_MARKERS = 20
MAX_MARKER_CHARS = 50_000

_FENCE = re.compile(r"(?m)^[ \t>]*(?:[-*+] |\d+[.)] )?(`{3,}(?=[^`\n]*$)|~{3,})")
_PARAGRAPH_END = re.compile(r"\n[ \t]*\n|\n[ \t>]*(?:```|~~~)")
_NEXT = re.compile(rf"{_FENCE.pattern}|^((?: {{4}}|\t).*)|(`+)|{re.escape(OPENING)}")
_LINE_END = re.compile(r"[ \t\r]*(\n|\Z)")
_BODY = re.compile(r"(?:(add|modify):([^|\n]+)\|(.*\S.*)|(remove):([^\n]+)|(list)(?::.*)?)", re.DOTALL)

IsQuoted = Callable[[str], bool]
"""Whether a marker's text is only being repeated from a user or a tool."""


@dataclass(frozen=True)
class Marker:
    action: str
    label: str = ""
    content: str = ""


@dataclass(frozen=True)
class Split:
    """`undecided` means that more text could change how a marker here is read."""

    visible: str
    markers: tuple[Marker, ...] = ()
    undecided: bool = False


def split(text: str, is_quoted: IsQuoted = lambda marker: False) -> Split:
    """One that is malformed, quoted or inside code is no marker, and stays visible."""
    if OPENING not in text:
        return Split(text)
    visible, markers, undecided = [], list[Marker](), False
    shown = position = tried = 0
    while tried < 10 * MAX_MARKERS and len(markers) < MAX_MARKERS and (found := _NEXT.search(text, position)):
        fence, indented, ticks = found.groups()
        position = found.end()
        if fence:
            closing = re.compile(rf"(?m)^[ \t>]*{fence}{fence[0]}*[ \t\r]*$").search(text, position)
            position = closing.end() if closing else len(text)
        elif ticks:
            position = _after_span(text, ticks, position)
        elif not indented:
            tried += 1
            end, balanced = _end(text, position)
            undecided |= not balanced
            marker = end and _marker(text[position : end - 1])
            if marker and not is_quoted(text[found.start() : text.index("]", position) + 1]):
                visible.append(text[shown : found.start()])
                markers.append(marker)
                shown = position = end
    return Split("".join(visible) + text[shown:], tuple(markers), undecided)


def _after_span(text: str, ticks: str, start: int) -> int:
    """Where inline code ends. Ticks that nothing closes within the paragraph are plain text."""
    closing = re.compile(rf"(?<!`){ticks}(?!`)|{_PARAGRAPH_END.pattern}").search(text, start)
    return closing.end() if closing and closing[0] == ticks else start


def _end(text: str, start: int) -> tuple[int, bool]:
    """Just past the marker's closing bracket, or 0, and whether its brackets balance.

    `(0, 1]` and `[0, 1)` count as pairs. Where brackets still do not balance, only a `]` that ends its line, or
    follows another, is taken for the end: anything looser could swallow the answer.
    """
    limit = start + MAX_MARKER_CHARS
    following = text.find(OPENING, start, limit)
    body = text[start : following if following >= 0 else limit]
    end = depth = 0
    for sign in re.finditer(r"[][()\n]", body):
        if sign[0] == "\n" and end:
            break
        if sign[0] in "[(":
            depth += 1
        elif sign[0] in "])" and depth:
            depth -= 1
        elif sign[0] == "]" and (not end or end == sign.start() or _LINE_END.match(body, sign.end())):
            end = sign.end()
    if end:
        return start + end, True
    last = re.search(r"\][ \t\r]*$", body.partition("\n\n")[0], re.MULTILINE)
    return (start + last.start() + 1 if last else 0), False


def _marker(body: str) -> Marker | None:
    if (found := _BODY.fullmatch(body)) is None:
        return None
    parts = [part.strip() for part in found.groups() if part is not None]
    return Marker(*parts) if all(parts) else None


class MarkerFilter:
    """Passes on the visible part of a streamed reply. From a marker on, it waits for the end of the paragraph."""

    def __init__(self, is_quoted: IsQuoted = lambda marker: False) -> None:
        self._is_quoted = is_quoted
        self._settled: list[str] = []
        self._held = ""
        self._shown = 0
        self._readings = 2 * MAX_MARKERS  # Each reads all the text so far. When they run out, the rest waits.

    def feed(self, piece: str) -> str:
        self._held += piece
        start = self._held.find(OPENING)
        if start < 0:
            # Hold back only an ending that may yet become an opening.
            start = self._held.rfind("[", -len(OPENING))
            start = start if start >= 0 and OPENING.startswith(self._held[start:]) else len(self._held)
        elif "\n" in piece and self._readings and (end := self._held.rfind("\n\n") + 2) > max(start, 1):
            read = split("".join(self._settled) + self._held[:end], self._is_quoted)
            self._readings -= 1
            if not read.undecided:
                return self._release(end, read.visible[self._shown :]) + self.feed("")
        return self._release(start, self._held[:start])

    def flush(self) -> str:
        visible = split("".join(self._settled) + self._held, self._is_quoted).visible
        return self._release(len(self._held), visible[self._shown :])

    def _release(self, count: int, visible: str) -> str:
        self._settled.append(self._held[:count])
        self._held = self._held[count:]
        self._shown += len(visible)
        return visible
