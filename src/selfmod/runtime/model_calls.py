"""Asks a run's model, within its budget, and journals the reply."""

import asyncio
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from weakref import WeakKeyDictionary

from selfmod.core import markers
from selfmod.core.entries import Aside
from selfmod.core.errors import ContextOverflow, ModelError, Outage, Stop, StoreError
from selfmod.core.events import Emit, Progress, Text, ignore
from selfmod.core.messages import Note, Reply, Request, Usage
from selfmod.core.sizes import tokens_of, tokens_sent
from selfmod.core.text import well_formed
from selfmod.models.usage import with_usage
from selfmod.runtime.compaction import summarize
from selfmod.runtime.conversation import Conversation
from selfmod.runtime.endings import Unfinished, whole_reply
from selfmod.runtime.redaction import redacted_reply
from selfmod.runtime.tracing import span
from selfmod.runtime.work import Work

MAX_CALLS_PER_REPLY = 128
MAX_REPEATS = 5
CUT_MARK = "\n\n[The answer is cut off here, at the model's token limit.]"

# The tokens that each conversation had when its summary last failed.
_unsummarized: WeakKeyDictionary[Conversation, int] = WeakKeyDictionary()


async def ask(work: Work, request: Request, model: str, emit: Emit) -> Reply:
    """The next reply of the conversation."""
    if reply := work.interrupted_reply:
        work.interrupted_reply = None
        emit(Text("" if reply.calls else reply.text))
        return reply
    if work.conversation.repeats >= MAX_REPEATS:
        raise Stop(
            f"The run repeats itself: it made the same calls, with the same results, {MAX_REPEATS} times."
        )

    def keep(text: str) -> None:
        """Whatever now ends the run, it has the answer so far."""
        visible = markers.split(work.kit.secrets.redact(well_formed(text)), work.conversation.quotes).visible
        work.run = replace(work.run, answer=visible + CUT_MARK)

    try:
        reply = work.conversation.admit(await _whole(work, request, model, emit, keep))
    except Unfinished:
        # As a reply, it would pass for the answer if the run were tried again.
        advice = "Your answer was too long to finish, so any new one must be shorter. It was:"
        work.journal(Note(f"{advice}\n{work.run.answer}"))
        raise
    if work.run.answer:
        work.run = replace(work.run, answer="")
    if len(reply.calls) > MAX_CALLS_PER_REPLY:
        raise Stop(
            f"The model made {len(reply.calls):,} calls in one reply; {MAX_CALLS_PER_REPLY} are allowed."
        )
    work.journal(reply)
    return reply


async def consult(work: Work, request: Request, model: str) -> str:
    """The answer to a question outside the conversation."""
    answer = await _text(work, request, model)
    work.journal(Aside(model, request.messages[0].text, answer))
    return answer


async def compact(work: Work, must: bool) -> None:
    """Unless it `must`, a failed summary leaves the messages as they are, until there are many more."""

    async def ask(request: Request) -> str:
        work.emit(Progress("Summarizing the earlier messages"))
        return await _text(work, request, work.models[0])

    conversation = work.conversation
    failed_at = _unsummarized.get(conversation)
    if not must and failed_at and 0 <= conversation.tokens - failed_at < work.window // 4:
        return
    try:
        async for summary in summarize(conversation, work.run.task, work.window, ask, must):
            work.kit.records.journal.append(work.run, summary, work.kit.clock.now())
            conversation.catch_up()
            _unsummarized.pop(conversation, None)
    except ModelError as error:
        if must or isinstance(error, Outage):
            raise
        _unsummarized[conversation] = conversation.tokens


async def _text(work: Work, request: Request, model: str) -> str:
    return well_formed((await _whole(work, request, model, ignore, lambda text: None, calls=False)).text)


async def _whole(
    work: Work, request: Request, model: str, emit: Emit, on_cut: Callable[[str], None], calls: bool = True
) -> Reply:
    """Secrets are redacted from the joined reply, since one may lie across a cut."""

    async def attempt(asked: Request, emit: Emit) -> Reply:
        if (
            asked is not request
        ):  # Nothing is journaled between attempts, and a crash must not undo their cost.
            work.kit.records.runs.save(work.run)
            work.obey()
        reply = await _request(work, asked, model, emit)
        return reply if calls else replace(reply, calls=())

    return await redacted_reply(
        partial(whole_reply, attempt, model, on_cut=on_cut), request, emit, work.kit.secrets
    )


async def _request(work: Work, request: Request, model: str, emit: Emit) -> Reply:
    provider, name = re.split("[:/]", model, maxsplit=1) if re.search("[:/]", model) else ("unknown", model)
    if provider == "ollama":
        await _require_fit(work, request, model)
    work.charge("model_calls")
    with span("chat", name, provider__name=provider.removesuffix("-chat"), request__model=name) as current:
        try:
            reply = with_usage(await work.model(model).reply(request, emit), request)
        except ModelError as error:
            await _spend(work, error.usage)
            if isinstance(error, Outage):  # A long one must not use up the run's turns.
                work.run = work.kit.budget.refund(work.run, "model_calls")
            raise
        except asyncio.CancelledError as cancelled:
            with suppress(StoreError):
                work.run = work.kit.budget.spent(work.run, getattr(cancelled, "usage", Usage()))
            raise
        current.set_attribute("gen_ai.usage.input_tokens", reply.usage.input_tokens)
        current.set_attribute("gen_ai.usage.output_tokens", reply.usage.output_tokens)
    await _spend(work, reply.usage)
    return reply


async def _spend(work: Work, usage: Usage) -> None:
    await work.kit.records.writable()
    work.run = work.kit.budget.spent(work.run, usage)


async def _require_fit(work: Work, request: Request, model: str) -> None:
    """Ollama drops the start of a long prompt without a word, where other providers refuse it."""
    window = work.kit.config.context_window or await work.model(model).context_window(work.emit)
    thinking = sum(tokens_of(each.native) for each in request.messages if isinstance(each, Reply))
    # The estimates err high, by about a third.
    if (size := (tokens_sent(request) + thinking) * 3 // 4) > window:
        raise ContextOverflow(
            f"The request is about {size:,} tokens, and {model} reads {window:,}. "
            "Set OLLAMA_CONTEXT_LENGTH to a larger value, both for the Ollama server and for selfmod."
        )
