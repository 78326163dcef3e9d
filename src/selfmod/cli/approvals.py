"""The commands for what waits for the owner: pending, approve and reject."""

import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from selfmod.cli.find_agent import (
    has_configuration,
    process_for,
    records_of,
    run_and_stop,
)
from selfmod.cli.options import (
    Agent,
    AsJson,
)
from selfmod.cli.runs import finish_runs
from selfmod.cli.terminal import local_time, note, passed, say, say_code, say_facts, say_json, warn
from selfmod.core.errors import NotFound, Refusal

if TYPE_CHECKING:
    from selfmod.core.approvals import Approval
    from selfmod.runtime.process import AgentProcess

app = typer.Typer()


Decide = Callable[[str], Awaitable[object]]
Id = Annotated[str, typer.Argument(metavar="ID")]


@app.command()
def pending(agent: Agent = None, as_json: AsJson = False) -> None:
    """Show the changes and calls that wait for you."""
    (say_json if as_json else show_pending)(records_of(agent).pending())


def show_pending(waiting: list["Approval"]) -> None:
    if not waiting:
        note("Nothing waits for you.")
    for approval in waiting:
        show_approval(approval)


@app.command()
def approve(approval_id: Id, agent: Agent = None, as_json: AsJson = False) -> None:
    """Approve a change or a call, and carry on the run that waited for it."""
    records, options = records_of(agent), {}
    if run_id := records.approval(approval_id).run:
        with suppress(NotFound):  # It has been pruned.
            options = records.run(run_id).options
    process = process_for(agent, options, works=True)
    _decide_and_finish(agent, process, approval_id, process.approve, as_json)


@app.command()
def reject(
    approval_id: Id,
    agent: Agent = None,
    reason: Annotated[str, typer.Option("--reason", metavar="TEXT", help="Why. The model is told.")] = "",
    as_json: AsJson = False,
) -> None:
    """Reject a change or a call, and carry on the run that waited for it."""
    process = process_for(agent)
    _decide_and_finish(agent, process, approval_id, partial(process.reject, reason=reason), as_json)


async def decide(process: "AgentProcess", approval_id: str, how: Decide) -> "Approval":
    """Make the decision, and say what came of it."""
    with suppress(Refusal):  # The approval then holds the reason, and the runs that waited must hear it too.
        await how(approval_id)
    decided = process.records.approval(approval_id)
    if decided.status == "failed":
        warn(f"{approval_id} no longer passes the gate, so nothing changed: {decided.verdict}")
    else:
        note(f"{approval_id} is {decided.status}.")
    return decided


def _decide_and_finish(
    agent: str | None, process: "AgentProcess", approval_id: str, how: Decide, as_json: bool
) -> None:
    records = process.records
    held = {
        (run.user, run.conversation) for run in map(records.run, records.unfinished_ids(approval=approval_id))
    }
    decided = run_and_stop(process, lambda: decide(process, approval_id, how))
    ids = [
        each for user, name in sorted(held) for each in records.unfinished_ids(user=user, conversation=name)
    ]
    runs = finish_runs(agent, ids, {}, answers=not as_json) if ids and has_configuration(agent) else []
    if as_json:
        say_json({"id": approval_id, "status": decided.status, "verdict": decided.verdict, "runs": runs})
    raise typer.Exit(decided.status == "failed")


def show_approval(approval: "Approval") -> None:
    say(f"{approval.id}: a {approval.kind} waits for you", "bold")
    is_call = approval.kind == "call"
    say_facts(
        {
            "Reason": approval.reason,
            "Arguments": is_call and json.dumps(approval.arguments, ensure_ascii=False),
            "May use" if is_call else "Asks for": str(approval.authority),
            "Had read": approval.sources and f"untrusted text from {', '.join(approval.sources)}",
            "Passed": passed(approval.checks),
            "Supersedes": approval.patch and ", ".join(approval.patch.supersedes),
            "User": approval.user,
            "Time": local_time(approval.time),
        }
    )
    say()
    if approval.diff:
        say_code(approval.diff, "diff")
        say()
