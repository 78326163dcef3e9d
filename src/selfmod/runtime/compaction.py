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
MAX_PARTS = 6

Ask = Callable[[Request], Awaitable[Reply]]


async def summarize(
    conversation: Conversation, task: str, window: int, ask: Ask, must: bool
) -> Summary | None:
    """None if too little would be saved to be worth a request, or, when it `must`, if nothing would."""
    messages, positions = conversation.messages, conversation.positions
    cut = _cut(messages, keep=min(window, conversation.tokens) // 4)
    holds_task = not any(isinstance(message, UserMessage) for message in messages[cut:])
    fresh = sum(
        tokens_in(message) for message, position in zip(messages[:cut], positions, strict=False) if position
    )
    if holds_task and not (conversation.summary and conversation.summary.task == task):
        fresh -= tokens_in(UserMessage(task))
    if fresh <= (0 if must else window // 8):
        return None
    text = await _condense([_line(message) for message in messages[:cut]], window // 2, ask)
    return Summary(
        text, positions[cut], task if holds_task else None, tuple(conversation.sources), conversation.state
    )


def _cut(messages: Sequence[Message], keep: int) -> int:
    """Where the kept part starts. It holds whatever the model has not read yet, and no result without its call."""
    cut, size = None, 0
    for index in reversed(range(len(messages))):
        size += tokens_in(messages[index])
        if size > keep and cut is not None:
            break
        if isinstance(messages[index], UserMessage | Reply):
            cut = index
    return cut or 0


async def _condense(lines: list[str], room: int, ask: Ask) -> str:
    summary = ""
    try:
        for part in _parts(lines, room):
            text = f"Summary of what came before:\n{summary}\n\n{part}" if summary else part
            reply = await ask(Request("", [UserMessage(f"{text}\n\n{PROMPT}")]))
            kept = reply.text.strip() or text
            summary = clip(kept, chars_within(room // 4, kept))
    except ContextOverflow:
        if room < 500:
            raise
        return await _condense(lines, min(room, sum(map(tokens_of, lines))) // 2, ask)
    return summary


def _parts(lines: list[str], room: int) -> Iterator[str]:
    """A few requests' worth. A conversation made for a far larger model is shortened, then cut in its middle."""
    fits = sum(map(tokens_of, lines)) <= MAX_PARTS * room
    share = room // 2 if fits else MAX_PARTS * room // len(lines)
    text = "\n".join(clip(line, chars_within(min(share, room // 2), line)) for line in lines)
    size = chars_within(room, text)
    text = clip(text, size * MAX_PARTS)
    return (text[start : start + size] for start in range(0, len(text), size))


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
