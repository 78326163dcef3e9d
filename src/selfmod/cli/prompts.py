"""The commands for the entries of the system prompt: prompts and reflect."""

from dataclasses import asdict
from typing import Annotated

import typer

from selfmod.cli.find_agent import options_of, process_for, run_and_stop
from selfmod.cli.history import report_change
from selfmod.cli.options import Agent, AsJson, ModelSpec, OneUser, User, text_or_stdin
from selfmod.cli.terminal import local_time, note, say, say_facts, say_json
from selfmod.core.names import DEFAULT_USER
from selfmod.core.runs import Run

app = typer.Typer()
prompts = typer.Typer()
app.add_typer(prompts, name="prompts")


@prompts.callback(invoke_without_command=True)
def list_entries(
    context: typer.Context,
    agent: Agent = None,
    user: OneUser = None,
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
    report_change(run_and_stop(process, lambda: process.prompts.edit(label, text, user)), as_json)


@prompts.command()
def remove(label: str, agent: Agent = None, user: User = DEFAULT_USER, as_json: AsJson = False) -> None:
    """Remove one of the agent's entries."""
    process = process_for(agent)
    report_change(run_and_stop(process, lambda: process.prompts.remove(label, user)), as_json)


@prompts.command()
def share(label: str, agent: Agent = None, user: User = DEFAULT_USER, as_json: AsJson = False) -> None:
    """Give every user an entry that was learned from one."""
    process = process_for(agent)
    report_change(run_and_stop(process, lambda: process.prompts.share(label, user)), as_json)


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
    from selfmod.cli.run_display import RunDisplay

    process = process_for(agent, options_of(model), works=True)

    async def work() -> Run | None:
        run = process.start_reflection(focus, user=user, introspect=introspect)
        return run and await RunDisplay(answer=not as_json).show(process.follow(run))

    run = run_and_stop(process, work)
    if as_json:
        say_json(run and asdict(run))
    elif run is None:
        note("The journal gives no cause to reflect.")
    raise typer.Exit(run is not None and run.status != "done")
