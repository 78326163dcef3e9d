"""Tells the model, before a new task, what became of the tasks before it."""

from selfmod.core.config import ProcessConfig
from selfmod.core.journal import Withdrawal
from selfmod.core.messages import Note, ToolResult
from selfmod.core.runs import CANCELLED, EVENTS, MESSAGES, RunRecord
from selfmod.core.text import clip
from selfmod.runtime.run.context import RunContext

MAX_ANSWER_CHARS = 1000


def answers_recalled(config: ProcessConfig, run: RunRecord) -> int | None:
    """How many earlier answers stand in for a run's conversation. None if it reads all of that conversation."""
    if not run.conversation.startswith((EVENTS, MESSAGES)):
        return None
    key = run.conversation.removeprefix(EVENTS)
    chosen = (
        each.event_history for each in config.triggers if each.event_history is not None and each.key == key
    )
    count = next(chosen, config.event_history)
    return None if count == "all" else count


def recap(context: RunContext) -> None:
    runs = context.services.records.runs
    if not context.conversation.messages and (
        count := answers_recalled(context.services.config, context.run)
    ):
        _recall_answers(context, [run for run in runs.before(context.run, count) if run.status == "done"])
    elif context.conversation.run and (last := runs.get(context.conversation.run)):
        _inherit_sources(context, last)  # The entries that named them may have been pruned.
        if last.refused:
            _withdraw_refused(context)
        elif last.status in ("stopped", "failed"):
            fate = "was cancelled" if last.error == CANCELLED else f"{last.status} before it was answered"
            context.journal(
                Note(f"The task above {fate}. Do not go on with it, unless the next message asks you to.")
            )


def _recall_answers(context: RunContext, done: list[RunRecord]) -> None:
    for run in done:
        _inherit_sources(context, run)
    if done:
        room = max(200, min(MAX_ANSWER_CHARS, context.window // 2 // len(done)))
        lines = (f"[{run.created_at:%Y-%m-%d %H:%M} UTC] {clip(run.answer, room)}" for run in done)
        context.journal(
            Note("\n".join(["Your last answers to earlier events from this source, oldest first:", *lines]))
        )


def _inherit_sources(context: RunContext, earlier: RunRecord) -> None:
    """An answer is as untrusted as what its run had read."""
    for source in earlier.sources:
        if source not in context.conversation.sources:
            context.contact(None, "read an earlier answer", source, effect=False)


def _withdraw_refused(context: RunContext) -> None:
    """The provider would refuse every later request that held them."""
    conversation, runs = context.conversation, context.services.records.runs
    refused = {each: run for each in {*conversation.runs} if each and (run := runs.get(each)) and run.refused}
    called = [
        message.name[:64]
        for message, run in zip(conversation.messages, conversation.runs, strict=True)
        if run in refused and isinstance(message, ToolResult)
    ]
    for run in refused.values():  # As part of that run, so that the two are pruned together.
        conversation.take(
            context.services.records.journal.append(
                run, Withdrawal(), context.services.clock.now(), flush=False
            )
        )
    calls = f" By then it had called: {clip(', '.join(called), 1000)}." if called else ""
    context.journal(Note(f"An earlier task is left out here, since the model's provider refused it.{calls}"))
