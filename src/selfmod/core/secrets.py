"""The owner's secrets: the handles that stand for them, and the redaction of their values."""

import base64
import html
import json
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from urllib.parse import quote, quote_plus

from selfmod.core.messages import Json

MIN_LENGTH = 4
_CUT = re.compile(r"(\s?\[[^\[\]\n]{0,40} left out(?: \.\.\.)?\]\s?)")
_MARK_START = "[secret "


class Secrets:
    """Made from `{name: (value, hosts)}`, with normalized hosts. Raises `ValueError` for a bad name or value."""

    def __init__(self, secrets: Mapping[str, tuple[str, Iterable[str]]] | None = None) -> None:
        self._secrets = {name: (value, tuple(hosts)) for name, (value, hosts) in (secrets or {}).items()}
        for name, (value, _) in self._secrets.items():
            _check(name, value)
        self.names = tuple(self._secrets)
        self._forms = {name: _all_forms(value) for name, (value, _) in self._secrets.items()}
        marks = {form: self.mark(name) for name in reversed(self.names) for form in self._forms[name]}
        self._text = _Replacer.keeping_marks(marks)
        self._bytes = _Replacer.keeping_marks(
            {form.encode().decode("latin-1"): marks[form] for form in marks}
        )

    def __bool__(self) -> bool:
        return bool(self.names)

    def __repr__(self) -> str:
        return f"Secrets({', '.join(self.names)})"

    def hosts(self, name: str) -> tuple[str, ...]:
        return self._secrets[name][1]

    def reveal(self, name: str) -> str:
        """The value, for a request to one of its hosts and for nothing else."""
        return self._secrets[name][0]

    def handle(self, name: str) -> str:
        """What a model or tool gets in place of the value. Its end keeps it from being the start of another."""
        return f"selfmod-handle-{name}-key"

    def mark(self, name: str) -> str:
        return f"{_MARK_START}{name}]"

    def redact(self, text: str) -> str:
        text = self._text.replace(text)
        return self._without_stumps(text) if self and " left out" in text else text

    def _without_stumps(self, text: str) -> str:
        """Where a long text was cut before it got here, the cut may have gone through a secret."""
        parts = _CUT.split(text)
        forms = [form for forms in self._forms.values() for form in forms]
        for index in range(1, len(parts), 2):
            before, after = parts[index - 1], parts[index + 1]
            head = max(_overlap(before, form) for form in forms)
            tail = max(_overlap(form, after) for form in forms)
            parts[index - 1], parts[index + 1] = before[: len(before) - head], after[tail:]
        return "".join(parts)

    def redact_json(self, value: Json) -> Json:
        """Redact each text within a JSON value, and each number that is a secret."""
        if not self:
            return value
        if isinstance(value, dict):
            return {self.redact(key): self.redact_json(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.redact_json(item) for item in value]
        if isinstance(value, str) or (type(value) is int and self.values_in(str(value).encode())):
            return self.redact(str(value))
        return value

    def redact_bytes(self, data: bytes) -> bytes:
        return self._bytes.replace(data.decode("latin-1")).encode("latin-1") if self else data

    def found_in(self, text: str) -> str | None:
        """The name of a secret whose value, in any form, or whose mark is in `text`."""
        for name, forms in self._forms.items():
            if self.mark(name) in text or any(form in text for form in forms):
                return name
        return None

    def values_in(self, data: bytes) -> list[str]:
        """The names of all secrets whose value, in any form, is in `data`."""
        return [name for name, forms in self._forms.items() if any(form.encode() in data for form in forms)]

    def stream(self) -> "RedactedStream":
        return RedactedStream(self._text)


class RedactedStream:
    """Redacts text that comes in pieces. It holds back only an ending that may yet become a secret."""

    def __init__(self, replacer: "_Replacer") -> None:
        self._replacer = replacer
        self._held = ""

    def feed(self, piece: str) -> str:
        text = self._held + piece
        settled = self._replacer.settled(text)
        self._held = text[settled:]
        return self._replacer.replace(text[:settled])

    def flush(self) -> str:
        text, self._held = self._held, ""
        return self._replacer.replace(text)


class _Replacer:
    """Replaces literal texts in one pass: the leftmost first, and of those the longest."""

    def __init__(self, table: dict[str, str]) -> None:
        self._table = table
        self._sorted = sorted(table)
        self._longest = max(map(len, table), default=0)
        self._pattern = re.compile("|".join(map(re.escape, sorted(table, key=len, reverse=True))) or "(?!)")

    @classmethod
    def keeping_marks(cls, table: dict[str, str]) -> "_Replacer":
        """One that leaves a mark whole, even if a value is part of it or runs into it."""
        marks = {mark: mark for mark in table.values()}
        plain = cls(table | marks)
        run_ins = {
            form[:start] + mark: plain.replace(form[:start]) + mark
            for form in table
            for mark in marks
            if (start := form.rfind("[")) > 0 and mark.startswith(form[start:])
        }
        return cls(table | marks | run_ins) if run_ins else plain

    def replace(self, text: str) -> str:
        # Most text holds no secret, and `in` finds that out much faster than the pattern.
        if not any(literal in text for literal in self._table):
            return text
        return self._pattern.sub(lambda match: self._table[match[0]], text)

    def settled(self, text: str) -> int:
        """The length of the part of `text` whose replacement no further text can change."""
        matches = self._pattern.finditer(text)
        match = next(matches, None) if self._table else None
        for start in range(max(0, len(text) - self._longest + 1), len(text)):
            while match and match.end() <= start:
                match = next(matches, None)
            if not (match and match.start() < start) and self._may_grow(text[start:]):
                return start
        return len(text)

    def _may_grow(self, ending: str) -> bool:
        after = bisect_right(self._sorted, ending)
        return after < len(self._sorted) and self._sorted[after].startswith(ending)


def _overlap(first: str, second: str) -> int:
    """The length of the longest ending of `first` that begins `second`, if that is long enough to matter."""
    start = (
        first.find(second[:MIN_LENGTH], max(0, len(first) - len(second))) if len(second) >= MIN_LENGTH else -1
    )
    while start >= 0 and not second.startswith(first[start:]):
        start = first.find(second[:MIN_LENGTH], start + 1)
    return len(first) - start if start >= 0 else 0


def _check(name: str, value: str) -> None:
    if not (name.isascii() and name.isidentifier()):
        raise ValueError(
            f"{name!r} cannot name a secret. Use ASCII letters, digits and _, like GITHUB_TOKEN."
        )
    if len(value) < MIN_LENGTH:
        raise ValueError(
            f"The secret {name} has fewer than {MIN_LENGTH} characters, too few to redact. Check that it is set."
        )
    if _MARK_START in value or re.search("[\ud800-\udfff]", value):
        raise ValueError(f"The secret {name} is already redacted or is not valid text. Check its value.")


def _all_forms(value: str) -> frozenset[str]:
    """A server that reads `value` from a header trims it, and may take its UTF-8 for Latin-1."""
    readings = {value, value.strip(), value.strip().encode().decode("latin-1")}
    return frozenset(form for text in readings if len(text) >= MIN_LENGTH for form in _forms(text))


def _forms(value: str) -> frozenset[str]:
    """The ways in which common encoders write `value`."""
    data = value.encode()
    as_json = {json.dumps(value, ensure_ascii=plain)[1:-1] for plain in (True, False)}
    as_json |= {text.replace("/", "\\/") for text in as_json} | {
        re.sub("[<>&]", lambda match: f"\\u{ord(match[0]):04x}", text) for text in as_json
    }
    # With a double quote beside it, repr escapes the single ones.
    as_repr = {repr(value)[1:-1], repr(f'"{value}')[2:-1], repr(data)[2:-1], repr(b'"' + data)[3:-1]}
    escaped = as_json | as_repr
    escaped |= {json.dumps(text)[1:-1] for text in escaped}  # as when a result is JSON that holds JSON
    as_html = {html.escape(value), html.escape(value, quote=False)}
    as_html |= {
        html.escape(value).replace("&#x27;", "&#39;").replace("&quot;", q) for q in ("&quot;", "&#34;")
    }
    as_base64 = set(_base64(data))
    quoted = {quote(value), quote(value, safe=""), quote_plus(value), quote(value, safe="!#$&'()*+,/:;=?@[]")}
    quoted |= {quote(value, safe="!'()*"), *(quote(text, safe="") for text in as_base64)}
    quoted |= {re.sub("%..", lambda match: match[0].lower(), text) for text in quoted}
    as_base64 |= {text.replace("+", "-").replace("/", "_") for text in as_base64}
    return frozenset({value, data.hex(), data.hex().upper(), *escaped, *as_html, *quoted, *as_base64})


def _base64(data: bytes) -> Iterator[str]:
    """At each alignment, the characters that depend on `data` alone, and how they go on if it comes last."""
    for shift in range(3):
        encoded = base64.b64encode(bytes(shift) + data).decode()
        start = (8 * shift + 5) // 6
        yield encoded[start : 8 * (shift + len(data)) // 6]
        yield encoded[start:]
