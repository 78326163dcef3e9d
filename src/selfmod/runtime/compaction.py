"""Replaces the older part of a conversation with a summary. The journal keeps every message."""

from collections.abc import Awaitable, Callable, Iterator, Sequence

from selfmod.core.entries import Summary
from selfmod.core.errors import ContextOverflow
from selfmod.core.messages import Message, Note, Reply, Request, ToolResult, UserMessage
from selfmod.core.text import clip
from selfmod.runtime.conversation import Conversation
from selfmod.runtime.sizes import chars_within, tokens_in, tokens_of

PROMPT = (
    "Summarize this conversation for the assistant, who will go on with nothing else. Keep the user's goals "
    "and preferences, and the names, numbers and results that may be needed. Be brief."
)


async def summarize(
    conversation: Conversation, task: str, window: int, ask: Callable[[Request], Awaitable[Reply]]
) -> Summary | None:
    """None if there is nothing to leave out."""
    messages, positions = conversation.messages, conversation.positions
    cut = _cut(messages, keep=min(window, conversation.tokens) // 4)
    older = list(messages[:cut])
    holds_task = not any(isinstance(message, UserMessage) for message in messages[cut:])
    if not any(positions[:cut]) or (holds_task and len(older) == 1):
        return None
    text = await _condense([_line(message) for message in older], window // 2, ask)
    keep_from = positions[cut] if cut < len(messages) else max(positions) + 1
    return Summary(text, keep_from, task if holds_task else None)


def _cut(messages: Sequence[Message], keep: int) -> int:
    """Where the kept part starts: never between a reply and its results, and never after a task just given."""
    cut, size = len(messages), 0
    for index in reversed(range(len(messages))):
        size += tokens_in(messages[index])
        if size > keep and not (index == len(messages) - 1 and isinstance(messages[index], UserMessage)):
            break
        if not isinstance(messages[index], ToolResult):
            cut = index
    return cut


async def _condense(lines: list[str], room: int, ask: Callable[[Request], Awaitable[Reply]]) -> str:
    summary = ""
    try:
        for part in _parts(lines, room):
            earlier = f"Summary of what came before:\n{summary}\n\n" if summary else ""
            reply = await ask(Request("", [UserMessage(f"{earlier}{part}\n\n{PROMPT}")]))
            summary = clip(reply.text, chars_within(room // 4, reply.text)) or summary
    except ContextOverflow:
        if room < 500:
            raise
        return await _condense(lines, min(room, sum(map(tokens_of, lines))) // 2, ask)
    return summary


def _parts(lines: list[str], room: int) -> Iterator[str]:
    part: list[str] = []
    size = 0
    for whole in lines:
        line = clip(whole, chars_within(room // 2, whole))
        if part and size + tokens_of(line) > room:
            yield "\n".join(part)
            part, size = [], 0
        part.append(line)
        size += tokens_of(line)
    yield "\n".join(part)


def _line(message: Message) -> str:
    match message:
        case UserMessage(text):
            return f"User: {text}"
        case Note(text):
            return text
        case ToolResult(name=name, text=text):
            return f"Result of {name}: {text}"
        case Reply(text, calls):
            return " ".join(
                [f"Assistant: {text}", *(f"[calls {call.name} {call.arguments}]" for call in calls)]
            )
