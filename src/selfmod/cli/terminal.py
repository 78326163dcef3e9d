"""Writes to the terminal. Text from users, models and tools cannot carry a control sequence through here."""

import json
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, is_dataclass
from datetime import datetime
from functools import cache
from itertools import groupby
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console
    from rich.text import Text

    from selfmod.core.tree import Check

# Control characters but for tab and newline, the marks that reorder text, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def safe(text: str) -> str:
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


@cache
def console(stderr: bool = False) -> "Console":
    from rich.console import Console

    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)


def say(text: str = "", style: str = "", *, end: str = "\n", stderr: bool = False) -> None:
    stream = sys.stderr if stderr else sys.stdout
    if style and stream.isatty():
        console(stderr).print(safe(text), style=style, end=end)
    else:
        print(safe(text), end=end, file=stream, flush=True)


def note(text: str, style: str = "dim", *, end: str = "\n") -> None:
    """Progress goes to stderr, so that stdout holds only what was asked for."""
    say(text, style, end=end, stderr=True)


def warn(text: str) -> None:
    note(text, "red")


def highlighted(code: str, language: str) -> "Text":
    from rich.syntax import Syntax

    coloured = Syntax("", language or "text", theme="ansi_dark").highlight(safe(code))
    coloured.remove_suffix("\n")
    coloured.justify, coloured.no_wrap = "default", False
    return coloured


def say_code(code: str, language: str, *, stderr: bool = False) -> None:
    if (sys.stderr if stderr else sys.stdout).isatty():
        console(stderr).print(highlighted(code.rstrip("\n"), language))
    else:
        say(code.rstrip("\n"), stderr=stderr)


def say_json(value: object) -> None:
    print(json.dumps(value, indent=2, default=_plain))


def _plain(value: object) -> object:
    if isinstance(value, datetime):
        return value.isoformat()
    assert is_dataclass(value) and not isinstance(value, type)
    return asdict(value)


def say_table(header: list[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns, with a row on each line so that `grep` works."""
    cells = [header, *([" ".join(safe(str(cell)).split()) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ["  ".join(filter(None, map(str.ljust, row, widths))).rstrip() for row in cells]
    say(lines[0], "bold")
    say("\n".join(lines[1:]))


def say_facts(facts: Mapping[str, object]) -> None:
    """A line for each fact that is there. Further lines are indented, so that none can pass for another fact."""
    for label, value in facts.items():
        if value:
            say(f"{label + ':':<12}{value}".replace("\n", "\n" + " " * 12))


def passed(checks: Sequence["Check"]) -> str:
    return "\n".join(
        " ".join(
            filter(
                None,
                [
                    f"{path}:" if path else "",
                    ", ".join(f"{c.name} ({c.detail})" if c.detail else c.name for c in group),
                ],
            )
        )
        for path, group in groupby(checks, lambda check: check.path)
    )


def local_time(time: datetime) -> str:
    return time.astimezone().strftime("%Y-%m-%d %H:%M:%S")


def log_to_terminal() -> None:
    import logging

    class Terminal(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            warn(self.format(record))

    logging.basicConfig(handlers=[Terminal()], format="%(asctime)s %(message)s")
