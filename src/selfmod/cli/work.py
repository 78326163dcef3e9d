"""The commands that set an agent to work."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from selfmod.cli.options import (
    Agent,
    AsJson,
    Conversation,
    GrantFs,
    GrantHost,
    ModelSpec,
    User,
    text_or_stdin,
)
from selfmod.cli.target import options_of, process_for, process_to_undo, records_of, using
from selfmod.cli.terminal import note, say, say_json
from selfmod.core.errors import ConfigError, SelfmodError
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
    objective: Annotated[
        bool, typer.Option("--objective", "--self", help="Work on it over many turns.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Do one task and print the answer."""
    from selfmod.cli.watch import show_all

    text = text_or_stdin(task, MAX_TASK_CHARS + 1)

    async def work() -> Run:
        await process.start(resume=False)
        if objective:
            started = process.start_objective(text, user=user, conversation=conversation)
            return await show_all(process, process.follow(started), not as_json)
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
    """Carry on whatever a crash, Ctrl-C, a pause or a suspension left unfinished."""
    from selfmod.store.deployment import Deployment
    from selfmod.store.waits import SUSPENDED

    with records_of(agent) as records:
        if not discard and records.stored_values.get(SUSPENDED):
            process = process_to_undo(agent)
            using(process, process.resume)
            note(f"{records.name} is no longer suspended.")
        paused = {run.id for run in records.runs.unfinished() if records.runs.order_for(run.id) == "pause"}
        for run_id in paused:
            records.runs.order(run_id, "stop" if discard else None)
    # Workers carry on all else by themselves.
    runs = carry_on(
        agent,
        lambda run: run.id in paused or not Deployment.of().uses_workers,
        options_of(model),
        discard=discard,
        answers=not as_json,
    )
    if as_json:
        say_json(runs)
    elif not runs:
        note(
            f"The process that holds them was told. Runs: {len(paused)}."
            if paused
            else "Nothing is unfinished."
        )
    raise typer.Exit(not discard and any(each.status != "done" for each in runs))


RunId = Annotated[str | None, typer.Argument(metavar="[RUN]", help="Default: every unfinished objective.")]


@app.command()
def pause(run_id: RunId = None, agent: Agent = None) -> None:
    """Hold a run at the end of its step, until `selfmod resume`."""
    for each in _order(agent, run_id, "pause"):
        say(f"{each.id} is paused: {each.task[:200]}")


@app.command()
def stop(run_id: RunId = None, agent: Agent = None) -> None:
    """End a run, in whichever process it is."""
    stopped = {each.id for each in _order(agent, run_id, "stop")}
    carry_on(agent, lambda run: run.id in stopped, {}, discard=True, answers=False)
    say(f"Stopped: {', '.join(sorted(stopped))}")


def _order(agent: str | None, run_id: str | None, order: Literal["pause", "stop"]) -> list[Run]:
    with records_of(agent) as records:
        runs = [
            run.public()
            for run in records.runs.unfinished()
            if (run.id == run_id if run_id else run.kind == "objective")
        ]
        if not runs:
            raise ConfigError(
                f"{records.name} has no unfinished {f'run {run_id}' if run_id else 'objective'}."
            )
        for each in runs:
            records.runs.order(each.id, order)
    return runs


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
    from selfmod.store.deployment import Deployment

    async def finish(process: "AgentProcess", run: Run) -> Run:
        note(f"{'Discarding' if discard else 'Resuming'}: {run.task[:200]}")
        await process.start(resume=False)
        if discard:
            process.cancel(run.id)
        return await show_all(process, process.follow(run), answers)

    with records_of(agent) as records:
        found = records.runs.unfinished() if Deployment.of().uses_workers else records.runs.abandoned()
        runs = [run.public() for run in found if chosen(run)]
    held_up: set[tuple[str, str]] = set()
    try:
        for index, run in enumerate(runs):
            if (run.user, run.conversation) in held_up:
                continue
            process = (
                process_to_undo(agent) if discard else process_for(agent, run.options | options, works=True)
            )
            runs[index] = using(process, partial(finish, process, run))
            if runs[index].status == "waiting":
                held_up.add((run.user, run.conversation))
    except KeyboardInterrupt:
        note(_INTERRUPTED)
        raise typer.Exit(130) from None
    return runs
