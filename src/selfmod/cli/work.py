"""The commands that set an agent to work."""

import sys
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from selfmod.cli.options import Agent, AsJson, Conversation, GrantFs, GrantHost, ModelSpec, User
from selfmod.cli.target import options_of, process_for, process_to_undo, records_of, using
from selfmod.cli.terminal import note, say_json
from selfmod.core.errors import SelfmodError
from selfmod.core.messages import Json
from selfmod.core.names import DEFAULT_USER
from selfmod.core.runs import MAX_TASK_CHARS, Run

if TYPE_CHECKING:
    from selfmod.runtime.process import AgentProcess

app = typer.Typer()

_INTERRUPTED = "Interrupted. Nothing is lost: `selfmod resume`, with the same --agent, carries on."


@app.command()
def run(
    task: Annotated[str, typer.Argument(help="What to do. With -, it is read from standard input.")],
    agent: Agent = None,
    model: ModelSpec = None,
    user: User = DEFAULT_USER,
    conversation: Conversation = None,
    grant_fs: GrantFs = None,
    grant_host: GrantHost = None,
    as_json: AsJson = False,
) -> None:
    """Do one task and print the answer."""
    from selfmod.cli.watch import show_all

    text = sys.stdin.read(MAX_TASK_CHARS + 1) if task == "-" else task

    async def work() -> Run:
        await process.start(resume=False)
        return await show_all(
            process, process.stream(text, user=user, conversation=conversation), not as_json
        )

    try:
        process = process_for(agent, options_of(model, grant_fs, grant_host), works=True)
        finished = using(process, work)
    except KeyboardInterrupt:
        note(_INTERRUPTED)
        raise typer.Exit(130) from None
    except SelfmodError as error:
        if as_json:
            say_json({"status": "failed", "answer": "", "generation": None, "error": str(error)})
        raise
    if as_json:
        say_json(asdict(finished))
    raise typer.Exit(finished.status != "done")


@app.command()
def chat(
    agent: Agent = None,
    model: ModelSpec = None,
    user: User = DEFAULT_USER,
    conversation: Conversation = None,
    grant_fs: GrantFs = None,
    grant_host: GrantHost = None,
) -> None:
    """Talk to the agent."""
    from selfmod.cli.chat import Chat

    process = process_for(agent, options_of(model, grant_fs, grant_host), works=True)
    using(process, Chat(process, user, conversation).talk)


@app.command()
def resume(
    agent: Agent = None,
    model: ModelSpec = None,
    discard: Annotated[bool, typer.Option("--discard", help="Stop those runs instead.")] = False,
    as_json: AsJson = False,
) -> None:
    """Carry on whatever a crash or Ctrl-C left unfinished."""
    runs = carry_on(agent, lambda run: True, options_of(model), discard=discard, answers=not as_json)
    if as_json:
        say_json(runs)
    elif not runs:
        note("Nothing is unfinished.")
    raise typer.Exit(not discard and any(each.status != "done" for each in runs))


def carry_on(
    agent: str | None,
    chosen: Callable[[Run], bool],
    options: dict[str, Json],
    *,
    discard: bool = False,
    answers: bool,
) -> list[Run]:
    """Finish the chosen runs that no living process holds, each with the options that it was started with."""
    from selfmod.cli.watch import show_all

    async def finish(process: "AgentProcess", run: Run) -> Run:
        note(f"{'Discarding' if discard else 'Resuming'}: {run.task[:200]}")
        await process.start(resume=False)
        if discard:
            process.cancel(run.id)
        return await show_all(process, process.follow(run), answers)

    with records_of(agent) as records:
        runs = list(filter(chosen, records.runs.abandoned()))
    try:
        for index, run in enumerate(runs):
            process = (
                process_to_undo(agent) if discard else process_for(agent, run.options | options, works=True)
            )
            runs[index] = using(process, partial(finish, process, run))
    except KeyboardInterrupt:
        note(_INTERRUPTED)
        raise typer.Exit(130) from None
    return runs
