"""The commands for what an agent holds on its users: memories and erase."""

from typing import TYPE_CHECKING, Annotated

import typer

from selfmod.cli.find_agent import (
    process_for,
    run_and_stop,
    unconfigured_process,
)
from selfmod.cli.history import report_change
from selfmod.cli.options import (
    Agent,
    AsJson,
    User,
)
from selfmod.cli.terminal import local_time, note, say_json, say_table, warn
from selfmod.core.erasure import Remains
from selfmod.core.memory import Memory
from selfmod.core.names import DEFAULT_USER

if TYPE_CHECKING:
    pass

app = typer.Typer()


@app.command()
def memories(
    query: Annotated[str, typer.Argument(help="What to search for. Default: the newest.")] = "",
    agent: Agent = None,
    user: User = DEFAULT_USER,
    limit: Annotated[int, typer.Option("--limit", "-n", min=1, max=10_000)] = 20,
    forget: Annotated[
        int | None, typer.Option("--forget", metavar="ID", help="Forget this one first.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Search what the agent remembers of a user."""
    process = process_for(agent)

    async def work() -> tuple[Remains | None, list[Memory]]:
        remains = None if forget is None else await process.memories.forget(forget, user)
        return remains, await process.memories.search(query, user, limit)

    remains, found = run_and_stop(process, work)
    if as_json:
        say_json(found)
    elif found:
        rows = [[m.id, local_time(m.time), ", ".join(m.sources) or "-", m.content] for m in found]
        say_table(["ID", "TIME", "UNTRUSTED SOURCE", "CONTENT"], rows)
    else:
        note("No memory matches.")
    _tell_of(remains)


@app.command()
def erase(
    user: str,
    agent: Agent = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
    as_json: AsJson = False,
) -> None:
    """Erase a user's conversations, entries, memories and recorded calls, for good."""
    process = unconfigured_process(agent)
    if not yes:
        typer.confirm(
            f"Erase all that the agent {process.name} holds on {user!r}? This cannot be undone",
            abort=True,
            err=True,
        )
    erasure = run_and_stop(process, lambda: process.erase_user(user))
    report_change(erasure, as_json)
    _tell_of(erasure.remains)


def _tell_of(remains: Remains | None) -> None:
    if remains:
        warn(remains.notice)
        raise typer.Exit(remains.pending)
