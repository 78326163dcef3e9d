"""Decides whether a reply is whole, for every model, and asks again or for the rest until it is."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from selfmod.core.errors import ContextOverflow, ModelError, Rejected
from selfmod.core.events import Emit, Event, Progress, Retrying, Text
from selfmod.core.messages import Message, Note, Reply, Request, Usage
from selfmod.core.text import one_line
from selfmod.runtime.run.unparsed_tool_calls import is_written_call

MAX_ATTEMPTS = 3
MAX_CONTINUATIONS = 3

# Finish reasons, as providers word them. Any other counts as an abort.
_FINISHED = {
    *("stop", "stop_sequence", "end", "end_turn", "eos", "eos_token", "complete", "completed"),
    *("tool_call", "tool_calls", "tool_use", "function_call"),
}
_CUT = {
    "length",
    "max_tokens",
    "max_output_tokens",
    "model_length",
    "model_context_window_exceeded",
    "pause_turn",
}
_REFUSED = {
    *("content_filter", "content_filtered", "refusal", "safety", "sensitive", "guardrail_intervened"),
    *("recitation", "blocklist", "prohibited_content", "spii"),
}
_THINKING = re.compile(r"\A\s*<(think|thinking)>.*?(?:</\1>|\Z)", re.DOTALL)
_INVISIBLE = re.compile(r"(?:[\s\0\u200b-\u200f\u2060\ufeff]|<\|(?:im_end|endoftext|eot_id|end)\|>|</s>)*+")
_REPEATED_CHARS = 40
_PREFACE = re.compile(r"\s*(?:```(?P<language>\w*) *\n)?\s*(?:(?:\.\.\.|…)\s*)?")
# Thai and the scripts after it in Unicode mostly put no space between words.
_TWO_WORDS = re.compile(r"(?<!\S)[^\W\d_]+[,.;:!?]?\0(?=[^\W_])[0-\u0dff]")

Ask = Callable[[Request, Emit], Awaitable[Reply]]


class Unfinished(ModelError):
    """The answer was still cut after the last continuation."""


@dataclass(frozen=True)
class _Flaw:
    """`what` completes "the reply ...", and `advice` is for the model."""

    what: str
    advice: str


_EMPTY = _Flaw(
    "was empty", "Answer in words. If you meant to call a tool, check the call's form and make it again."
)
_CUT_THINKING = _Flaw("reached the token limit before its answer began", "Think less, and answer.")
_CUT_CALL = _Flaw(
    "reached the token limit within a tool call", "No call was run. Make fewer or shorter calls."
)
_WRITTEN_CALL = _Flaw(
    "had a tool call written as text",
    "Nothing was run. Make the call through the tool-calling interface, or answer in words. "
    "To show a call without making it, put it on one line between single backticks.",
)


async def whole_reply(
    ask: Ask, name: str, request: Request, emit: Emit, on_cut: Callable[[str], None] = lambda text: None
) -> Reply:
    """The whole reply of the model `name`, with the usage of all its attempts. Raises `ModelError`.

    `on_cut` is given the answer so far, before each request for the rest.
    """
    kept, usage, failures, continuations = "", Usage(), 0, 0
    told: list[Message] = []

    def unstreamed(event: Event) -> None:
        """A continuation is shown once it has been joined, and a retry of it must not void what came before."""
        if not isinstance(event, Text):
            emit(Progress(event.reason) if isinstance(event, Retrying) else event)

    while True:
        so_far: list[Message] = [Reply(kept, ending="length"), _go_on(kept)] if kept else []
        asked = replace(request, messages=[*request.messages, *so_far, *told]) if kept or told else request
        try:
            reply = await ask(asked, unstreamed if kept else emit)
        except ContextOverflow as overflow:
            if kept:  # The program makes room, and the answer starts again.
                emit(Retrying(str(overflow)))
            raise
        usage += reply.usage
        ending = reply.ending.lower()
        if ending in _REFUSED:
            raise Rejected(f"{name} refused to answer, or its content filter stopped it. Reword the request.")
        rest = _rest(kept, reply.text) if kept else reply.text
        if flaw := _flaw(reply, ending, kept + rest, request):
            failures += 1
            if failures == MAX_ATTEMPTS:
                raise ModelError(
                    f"{name} gave no usable reply in {failures} attempts: the last {flaw.what}. "
                    "Try again, or use another model."
                )
            kept = "" if flaw is _WRITTEN_CALL else kept  # The call may have begun before the cut.
            (unstreamed if kept else emit)(Retrying(f"The reply of {name} {flaw.what}."))
            told = [Note(f"Your last reply {flaw.what}, so it was not used. {flaw.advice}")]
            continue
        if kept:
            emit(Text(rest))
            reply = replace(reply, text=kept + rest, native="")
        if ending in _FINISHED:
            return replace(reply, usage=usage) if kept or told else reply
        kept, told = reply.text, []
        on_cut(kept)
        if continuations == MAX_CONTINUATIONS:
            raise Unfinished(
                f"{name} reached its token limit {continuations + 1} times, and its answer is still cut. "
                "Ask for a shorter one."
            )
        continuations += 1


def is_blank(text: str) -> bool:
    return _INVISIBLE.fullmatch(_THINKING.sub("", text)) is not None


def _flaw(reply: Reply, ending: str, joined: str, request: Request) -> _Flaw | None:
    """Why none of the reply can be used, if so. The text of a cut answer can be."""
    if ending not in _FINISHED and ending not in _CUT:
        return _Flaw(f"was aborted (finish reason {one_line(reply.ending, 60)!r})", "Give it again.")
    if reply.calls:
        return _CUT_CALL if ending in _CUT else None
    if is_blank(reply.text):
        return _CUT_THINKING if ending in _CUT else _EMPTY
    return _WRITTEN_CALL if is_written_call(_THINKING.sub("", joined), request) else None


def _go_on(kept: str) -> Note:
    """Providers strip the space that a reply starts with, so only repeated words show how two parts meet."""
    return Note(
        "Your answer was cut off at the token limit. Write the rest of it, with no preface. "
        f"Begin by repeating its last words, which are:\n{_last_words(kept)}"
    )


def _last_words(text: str) -> str:
    return text.strip()[-_REPEATED_CHARS:].split(maxsplit=1)[-1]


def _rest(kept: str, more: str) -> str:
    """What `more` adds to `kept`, be it that it repeats some of its end, starts again or just goes on."""
    preface = _PREFACE.match(more)
    assert preface
    for start in (more.lstrip(), more[preface.end() :]):
        if size := _overlap(kept.strip(), start):
            return start[size:].removeprefix(kept[len(kept.rstrip()) :])
    if preface["language"] and kept.count("```") % 2:
        return more.lstrip().partition("\n")[2]
    if preface[0].strip() in ("...", "…"):
        more = more[preface.end() :]
    return f" {more}" if _TWO_WORDS.search(f"{kept[-_REPEATED_CHARS:]}\0{more[:1]}") else more


def _overlap(kept: str, more: str) -> int:
    """How much of the end of `kept` opens `more`. A few letters from within a word may match by chance."""
    if more.startswith(asked := _last_words(kept)) and not more.startswith(kept):
        return len(asked)  # In a text that repeats itself, a longer match would swallow new text.
    for start in range(max(0, len(kept) - len(more)), len(kept)):
        telling = len(kept) - start >= 8 or not kept[start - 1 : start].strip()
        opens = more.startswith(kept[start : start + _REPEATED_CHARS])  # It spares copying a long text.
        if telling and opens and more.startswith(kept[start:]):
            return len(kept) - start
    return 0
