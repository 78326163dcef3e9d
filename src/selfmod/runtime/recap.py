"""Tells the model, before a new task, what became of the tasks before it."""

from selfmod.core.config import ProcessConfig
from selfmod.core.entries import Withdrawal
from selfmod.core.messages import Note, ToolResult
from selfmod.core.runs import CANCELLED, EVENTS, MESSAGES, Run
from selfmod.core.text import clip
from selfmod.runtime.work import Work

MAX_ANSWER_CHARS = 1000


def answers_recalled(config: ProcessConfig, run: Run) -> int | None:
    """How many earlier answers stand in for a run's conversation. None if it reads all of that conversation."""
    if not run.conversation.startswith((EVENTS, MESSAGES)):
        return None
    key = run.conversation.removeprefix(EVENTS)
    chosen = (
        each.event_history for each in config.triggers if each.event_history is not None and each.key == key
    )
    count = next(chosen, config.event_history)
    return None if count == "all" else count


def recap(work: Work) -> None:
    runs = work.kit.records.runs
    if not work.conversation.messages and (count := answers_recalled(work.kit.config, work.run)):
        _recall_answers(work, [run for run in runs.before(work.run, count) if run.status == "done"])
    elif work.conversation.run and (last := runs.get(work.conversation.run)):
        _inherit_sources(work, last)  # The entries that named them may have been pruned.
        if last.refused:
            _withdraw_refused(work)
        elif last.status in ("stopped", "failed"):
            fate = "was cancelled" if last.error == CANCELLED else f"{last.status} before it was answered"
            work.journal(
                Note(f"The task above {fate}. Do not go on with it, unless the next message asks you to.")
            )


def _recall_answers(work: Work, done: list[Run]) -> None:
    for run in done:
        _inherit_sources(work, run)
    if done:
        room = max(200, min(MAX_ANSWER_CHARS, work.window // 2 // len(done)))
        lines = (f"[{run.created_at:%Y-%m-%d %H:%M} UTC] {clip(run.answer, room)}" for run in done)
        work.journal(
            Note("\n".join(["Your last answers to earlier events from this source, oldest first:", *lines]))
        )


def _inherit_sources(work: Work, earlier: Run) -> None:
    """An answer is as untrusted as what its run had read."""
    for source in earlier.sources:
        if source not in work.conversation.sources:
            work.contact(None, "read an earlier answer", source, effect=False)


def _withdraw_refused(work: Work) -> None:
    """The provider would refuse every later request that held them."""
    conversation, runs = work.conversation, work.kit.records.runs
    refused = {each: run for each in {*conversation.runs} if each and (run := runs.get(each)) and run.refused}
    called = [
        message.name[:64]
        for message, run in zip(conversation.messages, conversation.runs, strict=True)
        if run in refused and isinstance(message, ToolResult)
    ]
    for run in refused.values():  # As part of that run, so that the two are pruned together.
        conversation.take(
            work.kit.records.journal.append(run, Withdrawal(), work.kit.clock.now(), flush=False)
        )
    calls = f" By then it had called: {clip(', '.join(called), 1000)}." if called else ""
    work.journal(Note(f"An earlier task is left out here, since the model's provider refused it.{calls}"))
