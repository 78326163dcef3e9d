"""Reads a file of tasks: JSON Lines, JSON, CSV or YAML."""

import csv
import io
import json
import os
import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from difflib import get_close_matches

from selfmod.core.errors import ConfigError
from selfmod.core.messages import Json
from selfmod.core.paths import user_path
from selfmod.core.text import clip, did_you_mean, well_formed
from selfmod.evolve.tasks import MATCHES, MAX_TASKS, SPLITS, Task

MAX_BYTES = 50_000_000
MAX_YAML_CHARS = 5_000_000
MAX_TITLE_ROWS = 20

_COLUMNS = {
    "task": ("task", "question", "input", "prompt"),
    "answer": ("answer", "expected", "target", "output", "expected answer", "expected output"),
    **{name: (name,) for name in ("id", "match", "tolerance", "split", "replies")},
}
_MEANINGS = {spelling: name for name, spellings in _COLUMNS.items() for spelling in spellings}
_VALUES = {"number": "numeric", "regex": "pattern", "judged": "judge", "model": "judge", "training": "train"}
_VALUES |= dict.fromkeys(("val", "valid", "dev"), "validation")

_WRAPPER = re.compile(r'\{\s*"(tasks|examples)"\s*:\s*\[', re.IGNORECASE)

_Rows = Iterator[tuple[str, Json]]
"""Each task's place in the file, and its fields."""


def read_tasks(path: str | os.PathLike[str], match: str = "") -> list[Task]:
    """`match` is for the tasks that name none."""
    file = user_path(path)
    reader = _READERS.get(file.suffix.lower())
    if reader is None:
        raise ConfigError(f"{file}: a file of tasks ends in one of {', '.join(_READERS)}.")
    try:
        with file.open("rb") as stream:
            content = stream.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise ConfigError(f"it is larger than {MAX_BYTES:,} bytes.")
        text = content.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
        if "\0" in text:
            raise ConfigError("it is not UTF-8 text. Save it as UTF-8.")
        tasks: list[Task] = []
        for place, row in reader(text):
            if len(tasks) == MAX_TASKS:
                raise ConfigError(f"it has more than {MAX_TASKS:,} tasks.")
            tasks.append(_task(place, row, match))
        if not tasks:
            raise ConfigError("it holds no tasks.")
    except OSError as error:
        raise ConfigError(f"{file}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{file}: line {line} is not UTF-8. Save the file as UTF-8.") from None
    except RecursionError:
        raise ConfigError(f"{file}: it nests too deeply.") from None
    except ConfigError as error:
        raise ConfigError(f"{file}: {error}") from None
    return tasks


def _spelling(key: object) -> str:
    return " ".join(re.split(r"[\s_-]+", str(key).casefold())).strip()


def _task(place: str, row: Json, match: str) -> Task:
    try:
        given = _fields(row)
        replies = given.pop("replies", None) or {}
        if not isinstance(replies, dict) or not all(isinstance(each, str) for each in replies.values()):
            raise ConfigError("replies must map each URL to a text, which takes JSON or YAML.")
        texts = {name: _text(value) for name, value in given.items() if value is not None}
        kind, split = (_VALUES.get(word := _spelling(texts.get(key, "")), word) for key in ("match", "split"))
        try:
            tolerance = float(texts["tolerance"]) if texts.get("tolerance") else None
        except ValueError:
            raise ConfigError(f"the tolerance {clip(texts['tolerance'], 50)!r} is not like 0.01.") from None
        name = texts.get("id") or place
        return Task(
            texts.get("task", ""), texts.get("answer", ""), kind or match, tolerance, split, name, replies
        )
    except ConfigError as error:
        raise ConfigError(f"{place}: {error}") from None


def _fields(row: Json) -> dict[str, Json]:
    """Other columns are the owner's notes, unless they look like a slip for one of ours."""
    if not isinstance(row, dict):
        raise ConfigError("it should have a task and an answer, as keys with values.")
    fields: dict[str, Json] = {}
    for key, value in row.items():
        if name := _MEANINGS.get(_spelling(key)):
            if name in fields:
                raise ConfigError(f"{key} gives the {name} a second time. Rename or remove one.")
            fields[name] = value
        elif _is_slip(_spelling(key), value):
            raise ConfigError(f"{clip(str(key), 50)} is not known.{did_you_mean(str(key), _MEANINGS)}")
    for name in ("task", "answer"):
        if name not in fields:
            raise ConfigError(f"it has no {name}. That goes under one of: {', '.join(_COLUMNS[name])}.")
    return fields


def _is_slip(key: str, value: Json) -> bool:
    """The key is nearly one of ours, and the value would suit it."""
    near = get_close_matches(key[:50], ["match", "split", "tolerance"], 1, 0.75)
    return near == ["tolerance"] or (bool(near) and _spelling(value) in (*MATCHES, *SPLITS, *_VALUES))


def _text(value: Json) -> str:
    plain = isinstance(value, str | Decimal)
    return well_formed(str(value) if plain else json.dumps(value, default=float, ensure_ascii=False)).strip()


def _json(text: str, line: int) -> Json:
    def unique(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
        if len(found := dict(pairs)) < len(pairs):
            raise ValueError("a key is given twice")
        return found

    try:
        return json.loads(text, parse_float=Decimal, strict=False, object_pairs_hook=unique)
    except json.JSONDecodeError as error:
        raise ConfigError(f"line {line + error.lineno - 1} is not valid JSON: {error.msg}.") from None
    except (ValueError, ArithmeticError) as error:
        raise ConfigError(f"the JSON from line {line} cannot be read: {error}.") from None


def _json_rows(text: str) -> _Rows:
    """One document, or one for each line, whatever the file is called."""
    first, _, rest = text.strip().partition("\n")
    if first.startswith("{") and first.rstrip(", \t").endswith("}") and rest and not _WRAPPER.match(first):
        for number, line in enumerate(text.split("\n"), 1):
            if line.strip():
                yield f"line {number}", _json(line, number)
    elif text.strip():
        yield from _listed(_json(text, 1))


def _yaml_rows(text: str) -> _Rows:
    from ruamel.yaml import YAML, AliasEvent
    from ruamel.yaml.error import YAMLError

    if len(text) > MAX_YAML_CHARS:
        raise ConfigError(f"YAML may have {MAX_YAML_CHARS:,} characters. Use JSON Lines.")
    try:
        if "*" in text and any(isinstance(event, AliasEvent) for event in YAML(typ="base").parse(text)):
            raise ConfigError(
                "it uses an alias. Write the value out, or put quotes round one that starts with *."
            )
        # The base loader leaves each value as it was typed: no, 010 and 1.50 stay so.
        documents = [each for each in YAML(typ="base").load_all(text) if each]
    except (YAMLError, TypeError) as error:
        mark = getattr(error, "problem_mark", None)
        cause = clip(getattr(error, "problem", None) or str(error), 200)
        raise ConfigError(
            f"{f'line {mark.line + 1}' if mark else 'it'} is not valid YAML: {cause}."
        ) from None
    for place, row in _listed(documents[0] if len(documents) == 1 else documents):
        for key, value in row.items() if isinstance(row, dict) else ():
            if _MEANINGS.get(_spelling(key)) in ("task", "answer") and isinstance(value, list | dict):
                raise ConfigError(f"{place}: YAML reads the {key} as a list or a map. Put quotes round it.")
        yield place, row


def _listed(document: Json) -> _Rows:
    if isinstance(document, dict):
        lists = [value for key, value in document.items() if _spelling(key) in ("tasks", "examples")]
        document = lists[0] if len(lists) == 1 else [document]
    if not isinstance(document, list):
        raise ConfigError("it should be a list of tasks, each with a task and an answer.")
    return ((f"task {number}", row) for number, row in enumerate(document, 1) if row not in (None, "", {}))


def _csv_rows(text: str) -> _Rows:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))
    delimiter, header_line, header = _header(text)
    lines = io.StringIO(text).readlines()[header_line:]
    rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    number = header_line
    try:
        for number, cells in enumerate(rows, header_line + 1):
            if not "".join(cells).strip() or cells == header:
                continue
            named = dict(zip(header, cells + [""] * len(header), strict=False))
            if any(cell.strip() for cell in cells[len(header) :]):
                raise ConfigError(
                    f"row {number} has more cells than the header. Put quotes round a value that holds {delimiter!r}."
                )
            for key, cell in named.items():
                if _MEANINGS.get(_spelling(key)) == "answer" and re.fullmatch(r"-?\d[.,]\d+E\+\d\d", cell):
                    raise ConfigError(
                        f"row {number}: a spreadsheet seems to have rounded the answer to {cell}. "
                        "Format the column as text and enter it again, or write a small e if it is meant."
                    )
            yield f"row {number}", named
    except csv.Error as error:
        raise ConfigError(f"row {number + 1}: a quote is left open or misplaced ({error}).") from None


def _header(text: str) -> tuple[str, int, list[str]]:
    """The delimiter is the one under which a row names both columns. Any rows above that one are titles."""
    for number, line in enumerate(text.split("\n", MAX_TITLE_ROWS)[:MAX_TITLE_ROWS], 1):
        for delimiter in ",;\t|":
            header = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            known = [name for cell in header if (name := _MEANINGS.get(_spelling(cell)))]
            if {"task", "answer"} <= set(known):
                if twice := next((name for name in known if known.count(name) > 1), None):
                    raise ConfigError(f"row {number}: two columns give the {twice}. Rename or remove one.")
                return delimiter, number, header
    raise ConfigError("no row names the columns task and answer. Start the file with: task,answer")


_READERS: dict[str, Callable[[str], _Rows]] = {
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), _json_rows),
    **dict.fromkeys((".csv", ".tsv"), _csv_rows),
    **dict.fromkeys((".yaml", ".yml"), _yaml_rows),
}
