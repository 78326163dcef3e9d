"""Asks a run's model, within its budget, and journals the reply."""

import asyncio
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from selfmod.core.errors import ContextOverflow, ModelError, Outage, Stop, StoreError
from selfmod.core.events import Emit, Progress, Text, ignore
from selfmod.core.journal import Aside
from selfmod.core.messages import Note, Reply, Request, Usage
from selfmod.core.text import well_formed
from selfmod.core.tokens import tokens_of, tokens_sent
from selfmod.features.prompts import markers
from selfmod.models.token_estimates import with_usage
from selfmod.runtime.run.compaction import summarize
from selfmod.runtime.run.context import RunContext
from selfmod.runtime.run.incomplete_replies import Unfinished, whole_reply
from selfmod.runtime.run.redaction import redacted_reply
from selfmod.runtime.run.tracing import span

MAX_CALLS_PER_REPLY = 128
MAX_REPEATS = 5
CUT_MARK = "\n\n[The answer is cut off here, at the model's token limit.]"


async def ask(context: RunContext, request: Request, model: str, emit: Emit) -> Reply:
    """The next reply of the conversation."""
    if reply := context.interrupted_reply:
        context.interrupted_reply = None
        emit(Text("" if reply.calls else reply.text))
        return reply
    if context.conversation.repeats >= MAX_REPEATS:
        raise Stop(
            f"The run repeats itself: it made the same calls, with the same results, {MAX_REPEATS} times."
        )

    def keep(text: str) -> None:
        """Whatever now ends the run, it has the answer so far."""
        visible = markers.split(
            context.services.secrets.redact(well_formed(text)), context.conversation.quotes
        ).visible
        context.update(answer=visible + CUT_MARK)

    try:
        reply = context.conversation.admit(await _whole(context, request, model, emit, keep))
    except Unfinished:
        # As a reply, it would pass for the answer if the run were tried again.
        advice = "Your answer was too long to finish, so any new one must be shorter. It was:"
        context.journal(Note(f"{advice}\n{context.run.answer}"))
        raise
    if context.run.answer:
        context.update(answer="")
    if len(reply.calls) > MAX_CALLS_PER_REPLY:
        raise Stop(
            f"The model made {len(reply.calls):,} calls in one reply; {MAX_CALLS_PER_REPLY} are allowed."
        )
    context.journal(reply)
    return reply


async def consult(context: RunContext, request: Request, model: str | None) -> str:
    """The answer to a question outside the conversation."""
    model = model or context.models[0]
    answer = await _text(context, request, model)
    context.journal(Aside(model, request.messages[0].text, answer))
    return answer


async def compact(context: RunContext, must: bool) -> None:
    """Unless it `must`, a failed summary leaves the messages as they are, until there are many more."""

    async def ask(request: Request) -> str:
        context.emit(Progress("Summarizing the earlier messages"))
        return await _text(context, request, context.models[0])

    conversation = context.conversation
    failed_at = conversation.unsummarized
    if not must and failed_at and 0 <= conversation.tokens - failed_at < context.window // 4:
        return
    try:
        async for summary in summarize(conversation, context.run.task, context.window, ask, must):
            context.services.records.journal.append(context.run, summary, context.services.clock.now())
            conversation.catch_up()
    except ModelError as error:
        if must or isinstance(error, Outage):
            raise
        conversation.unsummarized = conversation.tokens


async def _text(context: RunContext, request: Request, model: str) -> str:
    return well_formed((await _whole(context, request, model, ignore, lambda text: None, calls=False)).text)


async def _whole(
    context: RunContext,
    request: Request,
    model: str,
    emit: Emit,
    on_cut: Callable[[str], None],
    calls: bool = True,
) -> Reply:
    """Secrets are redacted from the joined reply, since one may lie across a cut."""

    async def attempt(asked: Request, emit: Emit) -> Reply:
        if (
            asked is not request
        ):  # Nothing is journaled between attempts, and a crash must not undo their cost.
            context.services.records.runs.save(context.run)
            context.obey()
        reply = await _request(context, asked, model, emit)
        return reply if calls else replace(reply, calls=())

    return await redacted_reply(
        partial(whole_reply, attempt, model, on_cut=on_cut), request, emit, context.services.secrets
    )


async def _request(context: RunContext, request: Request, model: str, emit: Emit) -> Reply:
    provider, name = re.split("[:/]", model, maxsplit=1) if re.search("[:/]", model) else ("unknown", model)
    if provider == "ollama":
        await _require_fit(context, request, model)
    context.charge("model_calls")
    with span("chat", name, provider__name=provider.removesuffix("-chat"), request__model=name) as current:
        try:
            reply = with_usage(await context.model(model).reply(request, emit), request)
        except ModelError as error:
            await _spend(context, error.usage)
            if isinstance(error, Outage):  # A long one must not use up the run's turns.
                context.refund("model_calls")
            raise
        except asyncio.CancelledError as cancelled:
            with suppress(StoreError):
                context.spend(getattr(cancelled, "usage", Usage()))
            raise
        current.set_attribute("gen_ai.usage.input_tokens", reply.usage.input_tokens)
        current.set_attribute("gen_ai.usage.output_tokens", reply.usage.output_tokens)
    await _spend(context, reply.usage)
    return reply


async def _spend(context: RunContext, usage: Usage) -> None:
    await context.services.records.writable()
    context.spend(usage)


async def _require_fit(context: RunContext, request: Request, model: str) -> None:
    """Ollama drops the start of a long prompt without a word, where other providers refuse it."""
    window = context.services.config.context_window or await context.model(model).context_window(context.emit)
    thinking = sum(tokens_of(each.native) for each in request.messages if isinstance(each, Reply))
    # The estimates err high, by about a third.
    if (size := (tokens_sent(request) + thinking) * 3 // 4) > window:
        raise ContextOverflow(
            f"The request is about {size:,} tokens, and {model} reads {window:,}. "
            "Set OLLAMA_CONTEXT_LENGTH to a larger value, both for the Ollama server and for selfmod."
        )
