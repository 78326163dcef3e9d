"""The next edit of a reflection, and its closing words."""

import re
from collections.abc import Sequence

from selfmod.core.messages import Json
from selfmod.core.search_terms import key_words
from selfmod.models.embedded import learning, prompts, values
from selfmod.models.embedded.asker import Asker
from selfmod.models.embedded.engine import Prompt, Turn
from selfmod.models.embedded.history import Attempt

# A reflection has five steps, and the last is for saying what was done.
MAX_EDITS = 4
_DOUBTED = re.compile(r'^- (The entry "(.+?)" \(".*"\) may (?:be stale|contradict).*)$', re.MULTILINE)


def _said(record: str) -> list[str]:
    """What the user said, newest first."""
    said = re.findall(r"(?m)^User: (.+)$", record)
    for quotes in re.findall(r'(?m)^- The user corrected you \d+ times: "(.+)"$', record):
        said += quotes.split('"; "')
    return list(dict.fromkeys(reversed(said)))


def _holds(content: str, message: str) -> bool:
    words = set(key_words(message))
    return len(words & set(key_words(content))) >= 0.8 * len(words)


async def next_edit(
    asker: Asker, record: str, system: str, attempts: Sequence[Attempt]
) -> dict[str, Json] | None:
    """Arguments for `self_prompt`, or None when there is no more to do."""
    if len(attempts) >= MAX_EDITS or not all(attempt.result.ok for attempt in attempts):
        return None
    entries = learning.own_entries(system)
    edits = [learning.arguments_of(attempt) for attempt in attempts]
    touched = {edit.get("label") for edit in edits}
    # Removals come first, since they make room.
    if all(edit.get("action") == "remove" for edit in edits):
        for finding, label in _DOUBTED.findall(record):
            if label in entries and label not in touched and await _should_go(asker, finding):
                return {"action": "remove", "label": label}
    written = [str(edit.get("content", "")) for edit in edits]
    said = _said(record)
    start = max((i + 1 for i, line in enumerate(said) if any(line in text for text in written)), default=0)
    for index, message in enumerate(said[start:], start):
        held = any(_holds(content, message) for content in entries.values())
        if held or not await learning.is_preference(asker, message):
            continue
        edit = await learning.entry_for(asker, message, entries)
        # An older wish never replaces a newer one.
        present = entries.get(edit["label"], "")
        if edit["label"] not in touched and not any(_holds(present, newer) for newer in said[:index]):
            return edit
    return None


async def _should_go(asker: Asker, finding: str) -> bool:
    turns: list[Turn] = [*prompts.REVIEW, ("user", finding)]
    grammar = values.choice_grammar([prompts.KEEP, prompts.REMOVE])
    return (await asker.ask(Prompt(turns, prompts.REVIEW_OPENING, grammar))).text == prompts.REMOVE


def summary(attempts: Sequence[Attempt]) -> str:
    outcomes = (
        attempt.result.text if attempt.result.ok else prompts.NOT_CHANGED.format(problem=attempt.problem)
        for attempt in attempts
    )
    return " ".join(outcomes) or prompts.NOTHING_TO_CHANGE
