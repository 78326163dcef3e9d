"""The commands for what an agent learns from its users."""

from dataclasses import asdict
from typing import Annotated

import typer

from selfmod.cli.decide import report
from selfmod.cli.options import Agent, AsJson, ModelSpec, User, text_or_stdin
from selfmod.cli.target import options_of, process_for, process_to_undo, using
from selfmod.cli.terminal import local_time, note, say, say_facts, say_json, say_table, warn
from selfmod.core.erasure import Remains
from selfmod.core.memory import Memory
from selfmod.core.names import DEFAULT_USER
from selfmod.core.runs import Run

app = typer.Typer()
prompts = typer.Typer()
app.add_typer(prompts, name="prompts")


@prompts.callback(invoke_without_command=True)
def list_entries(
    context: typer.Context,
    agent: Agent = None,
    user: Annotated[
        str | None, typer.Option("--user", metavar="NAME", help="Only what this user gets.")
    ] = None,
    system: Annotated[
        bool, typer.Option("--system", help="Print the system prompt as it is assembled.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """List the entries of the system prompt; edit, remove or share one of the agent's."""
    if context.invoked_subcommand:
        given = {"agent": agent, "user": user, "as_json": as_json}
        context.default_map = {
            context.invoked_subcommand: {key: value for key, value in given.items() if value}
        }
        return
    process = process_for(agent)
    if system:
        text = process.prompts.system(user or DEFAULT_USER)
        say_json({"system": text}) if as_json else say(text)
        return
    entries = process.prompts.list(user)
    if as_json:
        say_json(entries)
        return
    for entry in entries:
        say(entry.label, "bold")
        times = {"Created": entry.created, "Modified": entry.modified != entry.created and entry.modified}
        facts = {"Source": entry.source, "User": entry.user or "everyone"}
        say_facts(
            facts
            | {k: local_time(v) for k, v in times.items() if v}
            | {"Run": entry.run, "Content": entry.content}
        )
        say()
    room = process.prompts.room(user or DEFAULT_USER)
    wait = f" The next is possible at {local_time(room.next_change)}." if room.next_change else ""
    note(
        f"For {user or DEFAULT_USER}: {room.entries} of {room.max_entries} entries, and {room.changes} of "
        f"{room.max_changes} changes in the last {room.window_minutes} minutes.{wait}"
    )


@prompts.command()
def edit(
    label: str,
    content: Annotated[str, typer.Argument(help="The new text. With -, it is read from standard input.")],
    agent: Agent = None,
    user: User = DEFAULT_USER,
    as_json: AsJson = False,
) -> None:
    """Replace the text of one of the agent's entries."""
    process, text = process_for(agent), text_or_stdin(content, 1_000_000)
    report(using(process, lambda: process.prompts.edit(label, text, user)), as_json)


@prompts.command()
def remove(label: str, agent: Agent = None, user: User = DEFAULT_USER, as_json: AsJson = False) -> None:
    """Remove one of the agent's entries."""
    process = process_for(agent)
    report(using(process, lambda: process.prompts.remove(label, user)), as_json)


@prompts.command()
def share(label: str, agent: Agent = None, user: User = DEFAULT_USER, as_json: AsJson = False) -> None:
    """Give every user an entry that was learned from one."""
    process = process_for(agent)
    report(using(process, lambda: process.prompts.share(label, user)), as_json)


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

    remains, found = using(process, work)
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
    process = process_to_undo(agent)
    if not yes:
        typer.confirm(
            f"Erase all that the agent {process.name} holds on {user!r}? This cannot be undone",
            abort=True,
            err=True,
        )
    erasure = using(process, lambda: process.erase_user(user))
    report(erasure, as_json)
    _tell_of(erasure.remains)


def _tell_of(remains: Remains | None) -> None:
    if remains:
        warn(remains.notice)
        raise typer.Exit(remains.pending)


@app.command()
def reflect(
    focus: Annotated[str, typer.Argument(help="What to think about. Default: the latest tasks.")] = "",
    agent: Agent = None,
    model: ModelSpec = None,
    user: User = DEFAULT_USER,
    introspect: Annotated[
        bool, typer.Option("--introspect", help="Only if the journal gives cause.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Have the agent review its work and edit its own entries, in five steps at most."""
    from selfmod.cli.watch import Watch

    process = process_for(agent, options_of(model), works=True)

    async def work() -> Run | None:
        run = process.start_reflection(focus, user=user, introspect=introspect)
        return run and await Watch(answer=not as_json).show(process.follow(run))

    run = using(process, work)
    if as_json:
        say_json(run and asdict(run))
    elif run is None:
        note("The journal gives no cause to reflect.")
    raise typer.Exit(run is not None and run.status != "done")
