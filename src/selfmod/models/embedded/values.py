"""The values in a task, and grammars that keep the model's arguments true to them."""

import json
import re
from collections.abc import Iterable
from difflib import get_close_matches

from selfmod.core.messages import Json

_QUOTED = re.compile(r"""(?<!\w)(?:"([^"]*)"|“([^”]*)”|`([^`]*)`|'(.*?)'|\u2018(.*?)\u2019)(?!\w)""", re.S)
_NUMBER = re.compile(r"(?<![\w.])(?<![A-Za-z]-)-?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?")
_TERMINALS = r"""
NUMBER: /-?(0|[1-9][0-9]*)(\.[0-9]+)?/
STRING: /"([^"\\\x00-\x1f]|\\["\\nt])*"/
"""
_AGAIN = {"and", "about", "now", "same", "again"}
_GLUE = {"what", "how", "do", "the", "it", "of", "for", "with", "on", "please"}
_RULES = {"int": "NUMBER", "float": "NUMBER", "str": "STRING", "bool": '("True" | "False")'}


def quoted(text: str) -> list[str]:
    return [match[match.lastindex or 0] for match in _QUOTED.finditer(text)]


def unquoted(text: str) -> str:
    return _QUOTED.sub(" ", text)


def numbers(text: str) -> list[str]:
    return [number.replace(",", "") for number in _NUMBER.findall(text)]


def with_new_values(question: str, follow_up: str) -> str | None:
    """`question` again, if `follow_up` only supplies other values for it, as `And of 300?` does."""
    pattern = _QUOTED if quoted(follow_up) else _NUMBER
    new = [match[0] for match in pattern.finditer(follow_up)]
    words = set(re.findall(r"\w+", pattern.sub(" ", follow_up).lower()))
    if not new or len(new) != len(pattern.findall(question)) or not words & _AGAIN:
        return None
    fresh = iter(new)
    return pattern.sub(lambda _: next(fresh), question) if words <= _AGAIN | _GLUE else None


def left_out(task: str, used: str) -> str | None:
    """A number of the task that `used` lacks. 0, 1, 2 and 10 are often implied, as a base or a bound."""
    known = {"0", "1", "2", "10", *(digits.lstrip("0") for digits in re.findall(r"\d+", used))}
    wanted = (number for number in numbers(unquoted(task)) if not re.search(rf"(?i)base {number}", task))
    return next(
        (n for n in wanted if (n.lstrip("-").partition(".")[0].lstrip("0") or "0") not in known), None
    )


def literal(text: str) -> str:
    """`text` as a string in Lark, Python and JSON alike."""
    return json.dumps(text, ensure_ascii=False)


def choice_grammar(options: Iterable[str]) -> str:
    return "start: " + " | ".join(literal(f" {option}") for option in options)


def call_grammar(name: str, annotations: list[str], task: str) -> str:
    """A call of the function, with a literal of the right type for each parameter."""
    rules = dict(_RULES)
    quotes = quoted(task)
    if 0 < annotations.count("str") <= len(quotes):
        # Left free, a small model tidies or miscopies the text that it was given.
        rules["str"] = "(" + " | ".join(literal(literal(quote)) for quote in quotes) + ")"

    def rule(annotation: str) -> str:
        if annotation in rules:
            return rules[annotation]
        item = _RULES[annotation.removeprefix("list[").removesuffix("]")]
        return f'"[" {item} (", " {item})* "]"'

    arguments = ' ", " '.join(rule(annotation) for annotation in annotations)
    return f'start: {literal(name + "(")} {arguments} "))"{_TERMINALS}'


def json_grammar(schema: Json) -> str:
    layout = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
    closed = {"additionalProperties": False} if schema.get("properties") else {}
    return f"start: value\nvalue: %json {json.dumps({**closed, **schema, 'x-guidance': layout})}"


def grounded(value: Json, task: str) -> Json:
    """Put right a long value that is a near copy of one in the task."""
    if isinstance(value, list):
        return [grounded(item, task) for item in value]
    if isinstance(value, int) and len(str(value)) > 5:
        whole = [number for number in numbers(task) if "." not in number]
        return next(map(int, get_close_matches(str(value), whole, 1, 0.85)), value)
    if isinstance(value, str) and len(value) > 5 and value not in task:
        words = [word.strip(".,;:?!") for word in unquoted(task).split()]
        return next(iter(get_close_matches(value, quoted(task) + words, 1, 0.85)), value)
    return value
