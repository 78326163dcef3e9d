"""Keeping what a user says for later conversations, and knowing when a memory answers a question."""

import json
import re

from selfmod.core.messages import Json, Note, Request, ToolSpec
from selfmod.core.model_phrases import DIVIDER, OWN_ENTRIES, RECALLED
from selfmod.core.names import MAX_LABEL_CHARS, label_key
from selfmod.core.search_terms import key_words
from selfmod.models.embedded import matching, memory_cues, prompts, values
from selfmod.models.embedded.asker import Asker
from selfmod.models.embedded.engine import Prompt, Turn
from selfmod.models.embedded.history import Attempt

SELF_PROMPT, STORE = "self_prompt", "store_memory"
_ONLY_BY_NAME = frozenset(
    {SELF_PROMPT, STORE, "search_memory", "forget_memory", "modify_instructions"}
    | {"spark", "checkpoint", "read_source", "edit_source", "find_tools", "call_tool"}
)
_ORDER = r"\b(?:use|call|run|start|launch|spawn|make|create|take|save|with) (?:an? |the |your )?"


def is_within_reach(task: str, tool: ToolSpec) -> bool:
    """A tool that acts on the agent itself is never a guess."""
    if tool.name not in _ONLY_BY_NAME:
        return True
    name = tool.name.replace("_", "(?:_| | (?:an?|the|your|that|this)(?: own)? )")
    # A name of one word is an ordinary word too.
    pattern = rf"\b{name}\b" if "_" in tool.name else rf"(?:^|{_ORDER}){name}(?:\W*$|[:,]| (?:to|for|tool)\b)"
    return re.search(pattern, values.unquoted(task), re.IGNORECASE) is not None


def own_entries(system: str) -> dict[str, str]:
    """The content of each entry that the agent wrote, by label."""
    blocks = (block.strip().partition("\n") for block in system.partition(OWN_ENTRIES)[2].split(DIVIDER))
    return {
        head.removeprefix("## "): re.sub(r"(?m)^> ", "", body)
        for head, _, body in blocks
        if head.startswith("## ")
    }


async def is_preference(asker: Asker, message: str) -> bool:
    if not memory_cues.may_last(message):
        return False
    beside_a_task = memory_cues.has_values(message) and re.search(r"[.!?]\s+\w", message)
    if memory_cues.is_standing(message) and not beside_a_task:
        return True
    turns: list[Turn] = [*prompts.LASTING, ("user", prompts.ROUTE_MESSAGE.format(task=message))]
    grammar = values.choice_grammar(prompts.LASTING_KINDS)
    return (await asker.ask(Prompt(turns, prompts.ROUTE_OPENING, grammar))).text in prompts.KEPT_KINDS


async def entry_for(asker: Asker, message: str, entries: dict[str, str]) -> dict[str, Json]:
    """Arguments for `self_prompt`. The model only names the entry, so it cannot garble what was said."""
    content = prompts.ENTRY.format(message=" ".join(message.split()))
    label = next((label for label, old in entries.items() if old == content), "")
    if not label:
        turns: list[Turn] = [*prompts.LABEL, ("user", prompts.ROUTE_MESSAGE.format(task=message))]
        named = await asker.ask(Prompt(turns, prompts.LABEL_OPENING, stop=["\n"], max_tokens=8))
        words = re.findall(r"[^\W_]+", named.text.lower()) or key_words(message)
        label = " ".join(words[:4])[:MAX_LABEL_CHARS]
    old = next((old for old in entries if label_key(old) == label_key(label)), None)
    return {"action": "modify" if old else "add", "label": old or label, "content": content}


async def keep(asker: Asker, request: Request, message: str) -> tuple[str, dict[str, Json]] | None:
    """The tool and arguments that save `message`, if it should be saved."""
    offered = {tool.name for tool in request.tools}
    if SELF_PROMPT in offered and await is_preference(asker, message):
        return SELF_PROMPT, await entry_for(asker, message, own_entries(request.system))
    if STORE in offered and memory_cues.asks_to_remember(message) and memory_cues.may_last(message):
        return STORE, {"content": memory_cues.fact_in(message)}
    return None


def arguments_of(attempt: Attempt) -> dict[str, Json]:
    try:
        arguments = json.loads(attempt.call.arguments)
    except ValueError:
        return {}
    return arguments if isinstance(arguments, dict) else {}


def acknowledgement(attempt: Attempt) -> str | None:
    """What to say after a call that saves something. None after any other call."""
    name = attempt.call.name
    if name != STORE and not (name == SELF_PROMPT and "content" in arguments_of(attempt)):
        return None
    if not attempt.result.ok:
        return prompts.NOT_SAVED.format(problem=attempt.problem)
    if name == STORE:
        return prompts.REMEMBERED
    return (
        prompts.SAVED if re.search(r" is (added|modified) \(", attempt.result.text) else attempt.result.text
    )


def recalled_for(request: Request, task: str) -> list[str]:
    """The recalled memories that hold most words of a question that gives nothing to compute with."""
    if memory_cues.has_values(task) or memory_cues.may_last(task):
        return []
    asked = set(matching.keywords(" ".join(key_words(task)))) - {"remember"}
    notes = (m.text for m in request.messages if isinstance(m, Note) and m.text.startswith(RECALLED))
    memories = (line for note in notes for line in note.removeprefix(RECALLED).splitlines())
    return [line for line in memories if 2 * len(asked & set(matching.keywords(line))) >= max(len(asked), 1)]
