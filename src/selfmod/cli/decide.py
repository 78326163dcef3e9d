"""The commands with which the owner decides about changes."""

from collections.abc import Callable
from contextlib import suppress
from typing import Annotated

import typer

from selfmod.cli.options import Agent, AsJson, Reason
from selfmod.cli.target import has_configuration, process_for, process_to_undo, records_of, using
from selfmod.cli.terminal import note, say, say_json, warn
from selfmod.cli.work import carry_on
from selfmod.core.errors import Refusal
from selfmod.core.tree import Generation

app = typer.Typer()

Number = Annotated[int, typer.Argument(metavar="N")]


Id = Annotated[str, typer.Argument(metavar="ID")]


@app.command()
def pending(agent: Agent = None, as_json: AsJson = False) -> None:
    """Show the changes and calls that wait for you."""
    from selfmod.cli.approvals import show_approval

    with records_of(agent) as records:
        waiting = records.approvals.pending()
    if as_json:
        say_json(waiting)
    elif not waiting:
        note("Nothing waits for you.")
    else:
        for approval in waiting:
            show_approval(approval)


@app.command()
def approve(approval_id: Id, agent: Agent = None, as_json: AsJson = False) -> None:
    """Approve a change or a call, and carry on the run that waited for it."""
    with records_of(agent) as records:
        run = records.runs.get(records.approvals.get(approval_id).run or "")
    process = process_for(agent, run.options if run else None, works=True)
    _decide(agent, approval_id, lambda: using(process, lambda: process.approve(approval_id)), as_json)


@app.command()
def reject(
    approval_id: Id,
    agent: Agent = None,
    reason: Annotated[str, typer.Option("--reason", metavar="TEXT", help="Why. The model is told.")] = "",
    as_json: AsJson = False,
) -> None:
    """Reject a change or a call, and carry on the run that waited for it."""
    process = process_for(agent)
    _decide(agent, approval_id, lambda: using(process, lambda: process.reject(approval_id, reason)), as_json)


def _decide(agent: str | None, approval_id: str, decide: Callable[[], object], as_json: bool) -> None:
    with records_of(agent) as records:
        held = {
            (run.user, run.conversation) for run in records.runs.unfinished() if run.approval == approval_id
        }
        # The approval then holds the reason, and the runs that waited must hear it too.
        with suppress(Refusal):
            decide()
        decided = records.approvals.get(approval_id)
    failed = decided.status == "failed"
    if failed:
        warn(f"{approval_id} no longer passes the gate, so nothing changed: {decided.verdict}")
    else:
        note(f"{approval_id} is {decided.status}.")
    runs = []
    if held and has_configuration(agent):
        runs = carry_on(agent, lambda run: (run.user, run.conversation) in held, {}, answers=not as_json)
    if as_json:
        say_json({"id": approval_id, "status": decided.status, "verdict": decided.verdict, "runs": runs})
    raise typer.Exit(failed)


@app.command()
def revert(generation: Number, agent: Agent = None, reason: Reason = "", as_json: AsJson = False) -> None:
    """Undo generation N alone, and keep the changes after it."""
    process = process_to_undo(agent)
    report(using(process, lambda: process.revert(generation, reason)), as_json)


@app.command()
def rollback(
    generation: Number = 0, agent: Agent = None, reason: Reason = "", as_json: AsJson = False
) -> None:
    """Return to generation N; by default, to the agent as shipped."""
    process = process_to_undo(agent)
    report(using(process, lambda: process.rollback(generation, reason)), as_json)


def report(new: Generation, as_json: bool) -> None:
    if as_json:
        say_json(new)
    else:
        paths = ", ".join(new.paths[:20]) + f" and {len(new.paths) - 20:,} more" * (len(new.paths) > 20)
        say(f"Generation {new.generation}: {new.reason}. Changed: {paths or 'no file'}.")
