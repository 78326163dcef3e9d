"""The wording that tasks of one kind share, with a slot for each part that varies: `Halve <a>, then add <b>.`"""

import re
from collections.abc import Sequence
from itertools import takewhile
from statistics import median

from selfmod.core.messages import Json, ToolSpec
from selfmod.core.model_phrases import ANSWERS

MAX_SLOTS = 4
MAX_TEMPLATE_CHARS = 600
MAX_TASK_CHARS = 50_000
MIN_TASKS = 3

_SLOT = re.compile(r"<([a-z]\w*)>")
# Quotes and the marks of a sentence stand apart from the word that they touch.
_TOKEN = re.compile(r"""\s+|["'“”]|[.,;:?!](?=["'”]?(?:\s|\Z))|[^\s"'“”]+?(?=[.,;:?!]?(?:["'“”\s]|\Z))""")


def _tokens(task: str) -> list[str]:
    return _TOKEN.findall(" ".join(task.split()))


def _shared_start(rows: Sequence[Sequence[str]]) -> list[str]:
    """A bracket is part of a value, however many values begin with one."""
    columns = takewhile(lambda column: len(set(column)) == 1, zip(*rows, strict=False))
    shared = [column[0] for column in columns]
    while (
        (last := "".join(shared).rstrip()[-1:])
        and last in "()[]{}<>"
        and re.search(r"^\W+$", _last_word(shared))
    ):
        del shared[len(shared) - 1 - (shared[-1] == " ") :]
    return shared


def _last_word(tokens: list[str]) -> str:
    return next(token for token in reversed(tokens) if token != " ")


def kin_of(task: str, tasks: Sequence[str]) -> list[str]:
    """Those that start or end as `task` does."""

    def likeness(other: str) -> int:
        rows = [task.split(), other.split()]
        return len(_shared_start(rows)) + len(_shared_start([row[::-1] for row in rows]))

    scores = {other: likeness(other) for other in tasks}
    usual = median([score for score in scores.values() if score] or [1])
    return [other for other, score in scores.items() if score and score > usual / 2]


def template_of(tasks: Sequence[str]) -> str | None:
    if len(set(tasks)) < MIN_TASKS:
        return None
    rows = list(map(_tokens, tasks))
    start = _shared_start(rows)
    end = _shared_start([row[len(start) :][::-1] for row in rows])[::-1]
    pieces = [
        "".join(start),
        *_between([row[len(start) : len(row) - len(end)] for row in rows]),
        "".join(end),
    ]
    if len(pieces) > MAX_SLOTS + 1:
        pieces = [pieces[0], pieces[-1]]
    if any(map(_SLOT.search, pieces)) or not "".join(pieces).strip(" .?!"):
        return None
    names = ["text"] if len(pieces) == 2 else "abcd"
    template = (
        "".join(f"{piece}<{name}>" for piece, name in zip(pieces[:-1], names, strict=False)) + pieces[-1]
    )
    return (
        template
        if len(template) <= MAX_TEMPLATE_CHARS and all(values_in(template, task) for task in tasks)
        else None
    )


def _between(rows: list[list[str]]) -> list[str]:
    """The fixed phrases that part the values. Each holds a word that stands exactly once in every task."""
    for word in rows[0]:
        if word.isalpha() and all(row.count(word) == 1 for row in rows):
            cuts = [(row[: row.index(word)], row[row.index(word) + 1 :]) for row in rows]
            left = _shared_start([before[::-1] for before, _ in cuts])[::-1]
            right = _shared_start([after for _, after in cuts])
            rest = [after[len(right) :] for _, after in cuts]
            if all(rest) and all(len(before) > len(left) for before, _ in cuts):
                return ["".join([*left, word, *right]), *_between(rest)]
    return []


def values_in(template: str, task: str) -> dict[str, str] | None:
    """The text in each slot, if the task has this template."""

    def pattern(piece: str) -> re.Pattern[str]:
        return re.compile(r"\s+".join(map(re.escape, piece.split(" "))), re.IGNORECASE)

    parts, task = _SLOT.split(template), task.strip()
    if len(parts) < 3 or len(task) > MAX_TASK_CHARS:
        return None
    # The end is matched backwards, and each phrase once, so that no task can make this slow.
    start, end = pattern(parts[0]).match(task), pattern(parts[-1][::-1]).match(task[::-1])
    if not (start and end):
        return None
    rest, values = task[start.end() : len(task) - end.end()], list[str]()
    for piece in parts[2:-1:2]:
        value, *after = pattern(piece).split(rest, maxsplit=1)
        if not after:
            return None
        values, rest = [*values, value], after[0]
    return dict(zip(parts[1::2], [*values, rest], strict=True)) if all([*values, rest]) else None


def template_in(tool: ToolSpec) -> str:
    return " ".join(tool.description.partition(ANSWERS)[2].strip().partition("\n\n")[0].split())


def templated(task: str, tools: Sequence[ToolSpec]) -> tuple[ToolSpec, dict[str, Json]] | None:
    """The tool with the longest template that fits, and its arguments. Its schema reads a number from its text."""
    for tool in sorted(tools, key=lambda tool: -len(template_in(tool))):
        properties = tool.parameters.get("properties", {})
        values = values_in(template_in(tool), task)
        if values and all(
            name in properties and _fits(text, properties[name]) for name, text in values.items()
        ):
            return tool, dict(values)
    return None


def type_of(values: Sequence[str]) -> str:
    """The narrowest type in JSON Schema that holds them all."""
    for kind, pattern in (("integer", r"-?(0|[1-9]\d{0,99})"), ("number", r"-?(0|[1-9]\d{0,99})(\.\d+)?")):
        if all(re.fullmatch(pattern, value, re.ASCII) for value in values):
            return kind
    return "string"


def _fits(text: str, schema: Json) -> bool:
    wanted = schema.get("type") if isinstance(schema, dict) else None
    return wanted not in ("integer", "number") or type_of([text]) in (wanted, "integer")
