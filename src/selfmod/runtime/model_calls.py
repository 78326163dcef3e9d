"""Asks a run's model, within its budget, and journals the reply."""

import re

from selfmod.core.entries import Aside
from selfmod.core.errors import Outage, Stop
from selfmod.core.events import Emit, Progress, Text, ignore
from selfmod.core.messages import Reply, Request
from selfmod.core.text import well_formed
from selfmod.runtime.compaction import summarize
from selfmod.runtime.redaction import redacted_reply
from selfmod.runtime.tracing import span
from selfmod.runtime.work import Work

MAX_CALLS_PER_REPLY = 128
MAX_REPEATS = 5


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
    reply = work.conversation.admit(await _request(work, request, model, emit))
    if len(reply.calls) > MAX_CALLS_PER_REPLY:
        raise Stop(
            f"The model made {len(reply.calls):,} calls in one reply; {MAX_CALLS_PER_REPLY} are allowed."
        )
    work.journal(reply)
    return reply


async def consult(work: Work, request: Request, model: str) -> str:
    """The answer to a question outside the conversation."""
    answer = well_formed((await _request(work, request, model, ignore)).text)
    work.journal(Aside(model, request.messages[0].text, answer))
    return answer


async def compact(work: Work, must: bool) -> None:
    async def ask(request: Request) -> Reply:
        work.emit(Progress("Summarizing the earlier messages"))
        return await _request(work, request, work.models[0], ignore)

    if summary := await summarize(work.conversation, work.run.task, work.window, ask, must):
        work.kit.records.journal.append(work.run, summary, work.kit.clock.now())
        work.conversation.catch_up()


async def _request(work: Work, request: Request, model: str, emit: Emit) -> Reply:
    work.charge("model_calls")
    provider, name = re.split("[:/]", model, maxsplit=1) if re.search("[:/]", model) else ("unknown", model)
    with span("chat", name, provider__name=provider.removesuffix("-chat"), request__model=name) as current:
        try:
            reply = await redacted_reply(work.model(model), request, emit, work.kit.secrets)
        except Outage:  # A long one must not use up the run's turns.
            work.run = work.kit.budget.refund(work.run, "model_calls")
            raise
        current.set_attribute("gen_ai.usage.input_tokens", reply.usage.input_tokens)
        current.set_attribute("gen_ai.usage.output_tokens", reply.usage.output_tokens)
    await work.kit.records.writable()
    work.run = work.kit.budget.spent(work.run, reply.usage)
    return reply
