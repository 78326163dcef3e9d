"""Replaces the older part of a conversation with a summary. The journal keeps every message."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence

from selfmod.core.errors import ContextOverflow, ModelError
from selfmod.core.journal import Summary
from selfmod.core.messages import Message, Note, Reply, Request, ToolResult, UserMessage
from selfmod.core.tokens import chars_within, tokens_in, tokens_of
from selfmod.runtime.run.conversation import Conversation

PROMPT = (
    "Summarize this conversation for the assistant, who will go on with nothing else. Keep the user's goals "
    "and preferences, and the names, numbers and results that may be needed. Be brief."
)
MAX_SHORTENINGS = 2

Ask = Callable[[Request], Awaitable[str]]


async def summarize(
    conversation: Conversation, task: str, window: int, ask: Ask, must: bool
) -> AsyncIterator[Summary]:
    """Summaries of ever more of the conversation, so that a long job that is interrupted keeps its progress.

    There are none if too little would be saved to be worth a request, or, when it `must`, if nothing would.
    """
    messages, positions = conversation.messages, conversation.positions
    cut = _cut(messages, keep=min(window, conversation.tokens) // 4)
    task_at = max((n for n, message in enumerate(messages) if isinstance(message, UserMessage)), default=-1)
    fresh = sum(
        tokens_in(message) for message, position in zip(messages[:cut], positions, strict=False) if position
    )
    if task_at < cut and not (conversation.summary and conversation.summary.task == task):
        fresh -= tokens_in(UserMessage(task))
    if fresh <= (0 if must else window // 8):
        return
    text, start = "", 0
    for end in list(_batch_ends(messages, positions, cut, window // 2)):
        text = await _condense(text, "\n".join(map(_line, messages[start:end])), window, ask)
        yield Summary(
            text,
            positions[end],
            task if task_at < end else None,
            tuple(conversation.sources),
            conversation.state,
        )
        start = end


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


def _batch_ends(messages: Sequence[Message], positions: Sequence[int], cut: int, room: int) -> Iterator[int]:
    """Places up to `cut` where a kept part could start, each a few requests after the last."""
    size = 0
    for index, message in enumerate(messages[:cut]):
        if size > 3 * room and positions[index] and isinstance(message, UserMessage | Reply):
            yield index
            size = 0
        size += tokens_in(message)
    yield cut


async def _condense(summary: str, text: str, window: int, ask: Ask) -> str:
    """`summary`, extended by all of `text`, which the model reads a part at a time."""
    room = window // 2
    while text:
        size = chars_within(room, text)
        part = f"Summary of what came before:\n{summary}\n\n{text[:size]}" if summary else text[:size]
        try:
            summary, text = await _summary_of(part, window // 4, ask), text[size:]
        except ContextOverflow:
            if room < 500:
                raise
            room = min(room, tokens_of(text)) // 2
    return summary


async def _summary_of(text: str, limit: int, ask: Ask) -> str:
    """One of at most `limit` tokens. The model shortens a longer one, since a cut would drop facts unseen."""
    for attempt in range(1 + MAX_SHORTENINGS):
        chars = chars_within(limit, text) // (2 + attempt)
        request = Request("", [UserMessage(f"{text}\n\n{PROMPT} Use {chars:,} characters at most.")])
        text = (await ask(request)).strip()
        if tokens_of(text) <= limit:
            return text
    raise ModelError(
        f"The model could not summarize the conversation in {limit:,} tokens. "
        "Start a new conversation, or use a model with a larger context."
    )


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
