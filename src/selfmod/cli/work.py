"""The commands that set an agent to work."""

import sys
from dataclasses import asdict
from typing import Annotated

import typer

from selfmod.cli.options import Agent, AsJson, Conversation, ModelSpec, User
from selfmod.cli.target import process_for, using
from selfmod.cli.terminal import note, say_json
from selfmod.core.errors import SelfmodError
from selfmod.core.names import DEFAULT_USER
from selfmod.core.runs import MAX_TASK_CHARS, Run

app = typer.Typer()

_INTERRUPTED = (
    "Interrupted. Nothing is lost: `selfmod resume`, with the same --agent and --model, carries on."
)


@app.command()
def run(
    task: Annotated[str, typer.Argument(help="What to do. With -, it is read from standard input.")],
    agent: Agent = None,
    model: ModelSpec = None,
    user: User = DEFAULT_USER,
    conversation: Conversation = None,
    as_json: AsJson = False,
) -> None:
    """Do one task and print the answer."""
    from selfmod.cli.watch import Watch

    text = sys.stdin.read(MAX_TASK_CHARS + 1) if task == "-" else task

    async def work() -> Run:
        await process.start(resume=False)
        return await Watch(answer=not as_json).show(
            process.stream(text, user=user, conversation=conversation)
        )

    try:
        process = process_for(agent, model, works=True)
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
    agent: Agent = None, model: ModelSpec = None, user: User = DEFAULT_USER, conversation: Conversation = None
) -> None:
    """Talk to the agent."""
    from selfmod.cli.chat import Chat

    process = process_for(agent, model, works=True)
    using(process, Chat(process, user, conversation).talk)


@app.command()
def resume(
    agent: Agent = None,
    model: ModelSpec = None,
    discard: Annotated[bool, typer.Option("--discard", help="Stop those runs instead.")] = False,
    as_json: AsJson = False,
) -> None:
    """Carry on whatever a crash or Ctrl-C left unfinished."""
    from selfmod.cli.watch import Watch

    process = process_for(agent, model, works=True)

    async def work() -> list[Run]:
        await process.start(resume=False)
        runs = []
        for unfinished in process.unfinished():
            note(f"{'Discarding' if discard else 'Resuming'}: {unfinished.task[:200]}")
            if discard:
                process.cancel(unfinished.id)
            runs.append(await Watch(answer=not as_json).show(process.follow(unfinished)))
        return runs

    try:
        runs = using(process, work)
    except KeyboardInterrupt:
        note(_INTERRUPTED)
        raise typer.Exit(130) from None
    if as_json:
        say_json(runs)
    elif not runs:
        note("Nothing is unfinished.")
    raise typer.Exit(not discard and any(each.status != "done" for each in runs))
