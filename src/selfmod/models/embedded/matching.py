"""Whether an existing tool does a task.

Asked outright, a small model takes any tool on the same subject. So tools are matched by their words, and
in doubt a new one is written: a duplicate costs seconds, and a misuse gives a wrong answer.
"""

import re
from collections.abc import Mapping, Sequence

from selfmod.core.messages import Json, ToolSpec
from selfmod.models.embedded.source import Sketch
from selfmod.models.embedded.values import numbers, quoted, unquoted

# A tool's docstring ends with the task that it was written for, its values blanked out.
ASKED_AS = " Asked as: "
_SLOT = re.compile(r"<\w+>")
_FILLER_WORDS = """a an the of for in on at is are was were be do does did what which how many much me my i you
it its this that there to into as and with by from give given get find calculate compute convert return tell
show please can could some string text value word number using specified"""
_FILLER = frozenset(_FILLER_WORDS.split())


def keywords(text: str) -> list[str]:
    """The words that carry meaning, in order, with `SHA-256` and `sha_256` both read as `sha256`."""
    text = re.sub(r"(?<=[a-z])[-_](?=\d)", "", text.lower())
    words = (word for word in re.findall(r"[^\W_]+", text) if word not in _FILLER)
    stems = (word.removesuffix("s") if len(word) > 3 else word for word in words)
    return list(dict.fromkeys(stem for stem in stems if stem not in _FILLER))


def is_own(tool: ToolSpec) -> bool:
    """Whether this model wrote the tool."""
    return ASKED_AS in _description(tool)


def summary(tool: ToolSpec) -> str:
    return _description(tool).partition(ASKED_AS)[0]


def _description(tool: ToolSpec) -> str:
    return " ".join(tool.description.split())


def _pattern(tool: ToolSpec) -> str:
    return _description(tool).partition(ASKED_AS)[2]


def blanked(task: str, arguments: Mapping[str, Json]) -> str:
    """The task with a slot in place of each value that is passed as an argument."""
    task = re.sub(r"(?<=\d),(?=\d{3}\b)", "", task)
    # Longest first, since one value may occur inside another.
    for name, value in sorted(arguments.items(), key=lambda item: -len(str(item[1]))):
        for item in value if isinstance(value, list) else [value]:
            text = str(item).removesuffix(".0") if isinstance(item, float) else str(item)
            if text:
                task = re.sub(rf"(?<![\w<-]){re.escape(text)}(?:st|nd|rd|th)?(?![\w>])", f"<{name}>", task)
    return " ".join(task.split())[:200]


def asked_alike(task: str, tools: Sequence[ToolSpec]) -> ToolSpec | None:
    """The tool that was written for this very sentence, with other values in it."""
    task = " ".join(task.split()).rstrip(".?!")
    for tool in tools:
        if not (pattern := _pattern(tool).rstrip(".?!")):
            continue
        *pieces, last = _SLOT.split(pattern)
        regex = "".join(re.escape(piece) + _slot_after(piece) for piece in pieces) + re.escape(last)
        if re.fullmatch(regex, task, re.IGNORECASE):
            return tool
    return None


def _slot_after(piece: str) -> str:
    # A value is one quotation or one word. Any more could be a further operation.
    return f"[^{piece[-1]}]*" if piece.endswith(('"', "'")) else r"\S+"


def does_the_same(sketch: Sketch, task: str, tool: ToolSpec) -> bool:
    """Whether `tool` is the function that the model was about to write for `task`."""
    wanted, offered = keywords(sketch.name), keywords(tool.name)
    asked, pattern = unquoted(task), _SLOT.sub(" ", _pattern(tool))
    new = set(keywords(f"{sketch.name} {sketch.summary}"))
    old = set(keywords(f"{tool.name} {summary(tool)}"))
    required = tool.parameters.get("required", [])
    if not len(required) <= len(sketch.parameters) <= len(tool.parameters.get("properties", {})):
        return False
    # Order is direction: miles to feet is not feet to miles.
    if not wanted or [w for w in wanted if w in offered] != [w for w in offered if w in wanted]:
        return False
    return (
        (set(wanted) <= old or set(offered) <= new)
        and bool(set(wanted) & set(offered))
        and new & set(keywords(asked)) <= old | set(keywords(pattern))
        and (old & set(keywords(pattern)) or set(offered)) <= new | set(keywords(asked))
        and set(numbers(summary(tool))) <= set(numbers(f"{task} {sketch.summary}"))
        and set(quoted(summary(tool))) <= set(quoted(task))
    )


def names_another_method(task: str, tool: ToolSpec) -> bool:
    """Whether the task and the tool each have a technical name, such as MD5, and share none."""

    def technical(text: str) -> set[str]:
        return set(keywords(" ".join(re.findall(r"\b(?:[A-Za-z]{2,}-?\d+|[A-Z]{3,})\b", text))))

    about = f"{tool.name.replace('_', ' ')} {summary(tool)}"
    asked, offered = technical(unquoted(task)), technical(about) & set(keywords(tool.name))
    return bool(asked and offered) and not offered & set(keywords(task))


def is_named(task: str, tool: ToolSpec) -> bool:
    """Whether the task holds every word of the tool's name, in order."""
    name = keywords(tool.name)
    return bool(name) and [word for word in keywords(unquoted(task)) if word in name] == name


def clear_favourite(task: str, tools: Sequence[ToolSpec]) -> ToolSpec | None:
    """The one tool that shares more words with the task than any other. A word of its name counts double."""
    words = set(keywords(unquoted(task)))
    scores = [len(words & _about(tool)) + len(words & set(keywords(tool.name))) for tool in tools]
    best = max(scores, default=0)
    return tools[scores.index(best)] if best and scores.count(best) == 1 else None


def is_eligible(task: str, tool: ToolSpec) -> bool:
    # A tool that acts on tools can destroy one, so it is never a guess.
    if "tool_name" in tool.parameters.get("properties", {}):
        words = set(keywords(unquoted(task)))
        return "tool" in words and bool(words & {"delete", "drop", "forget", *keywords(tool.name)} - {"tool"})
    return not is_own(tool) and not names_another_method(task, tool)


def _about(tool: ToolSpec) -> set[str]:
    return set(keywords(f"{tool.name} {tool.description}"))


def shares_a_word(task: str, tool: ToolSpec) -> bool:
    return not _about(tool).isdisjoint(keywords(task))


def most_relevant(task: str, tools: Sequence[ToolSpec], limit: int) -> list[ToolSpec]:
    """The tools that share most words with the task, in their own order so that the prompt stays cached."""
    words = set(keywords(task))
    ranked = sorted(tools, key=lambda tool: -len(words & _about(tool)))
    return [tool for tool in tools if tool in ranked[:limit]]
