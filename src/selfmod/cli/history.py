"""The commands for an agent's generations: log, show, revert and rollback."""

from typing import TYPE_CHECKING, Annotated

import typer

from selfmod.cli.find_agent import (
    records_of,
    run_and_stop,
    unconfigured_process,
)
from selfmod.cli.options import (
    Agent,
    AsJson,
    Reason,
)
from selfmod.cli.terminal import local_time, note, passed, say, say_code, say_facts, say_json, say_table
from selfmod.core.tree import Generation

if TYPE_CHECKING:
    from selfmod.runtime.records import AgentRecords

app = typer.Typer()


Number = Annotated[int, typer.Argument(metavar="N")]


@app.command()
def log(
    agent: Agent = None,
    limit: Annotated[
        int | None, typer.Option("--limit", "-n", min=1, help="Only the newest so many.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List the agent's generations, oldest first."""
    show_log(records_of(agent), limit, as_json)


def show_log(records: "AgentRecords", limit: int | None = None, as_json: bool = False) -> None:
    generations = records.log(limit)
    if as_json:
        say_json(generations)
    elif generations:
        rows = [
            [g.generation, local_time(g.time), g.author, ", ".join(g.paths)[:60], g.scores or "", g.reason]
            for g in generations
        ]
        header = [
            "GEN",
            "TIME",
            "AUTHOR",
            "PATHS",
            "VALIDATION" * any(g.scores for g in generations),
            "REASON",
        ]
        say_table(header, rows)
    else:
        note(f"{records.name} is as it was shipped: generation 0.")


@app.command()
def show(generation: Number, agent: Agent = None, as_json: AsJson = False) -> None:
    """Show one generation: who made it and why, its checks and its diff."""
    show_generation(records_of(agent), generation, as_json)


def show_generation(records: "AgentRecords", number: int, as_json: bool = False) -> None:
    found, diff = records.generation(number), records.diff(number)
    if as_json:
        say_json(vars(found) | {"diff": diff})
        return
    say(f"Generation {found.generation}", "bold")
    facts = {"Author": found.author, "User": found.user, "Time": local_time(found.time), "Run": found.run}
    granted = "; ".join(f"{kind} {', '.join(items)}" for kind, items in (found.granted or {}).items())
    facts |= {
        "Reason": found.reason,
        "Validation": f"{s} tasks of {s.tasks}, on {s.model}" if (s := found.scores) else None,
        "Passed": passed(found.checks),
        "Superseded": "\n".join(found.superseded),
    }
    say_facts(facts | {"Had read": ", ".join(found.sources), "Approval": found.approval, "Granted": granted})
    say()
    say_code(diff, "diff")


@app.command()
def revert(generation: Number, agent: Agent = None, reason: Reason = "", as_json: AsJson = False) -> None:
    """Undo generation N alone, and keep the changes after it."""
    process = unconfigured_process(agent)
    report_change(run_and_stop(process, lambda: process.revert(generation, reason)), as_json)


@app.command()
def rollback(
    generation: Number = 0, agent: Agent = None, reason: Reason = "", as_json: AsJson = False
) -> None:
    """Return to generation N; by default, to the agent as shipped."""
    process = unconfigured_process(agent)
    report_change(run_and_stop(process, lambda: process.rollback(generation, reason)), as_json)


def report_change(new: Generation, as_json: bool) -> None:
    if as_json:
        say_json(new)
    else:
        paths = ", ".join(new.paths[:20]) + f" and {len(new.paths) - 20:,} more" * (len(new.paths) > 20)
        say(f"Generation {new.generation}: {new.reason}. Changed: {paths or 'no file'}.")
