"""The commands that start runs and give them orders: run, resume, pause and stop."""

from contextlib import suppress
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from selfmod.cli.find_agent import options_of, process_for, run_and_stop, unconfigured_process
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
from selfmod.cli.terminal import note, say, say_json
from selfmod.core.errors import NotFound, SelfmodError, WrongState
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
    from selfmod.cli.run_display import show_with_sparks

    text = text_or_stdin(task, MAX_TASK_CHARS + 1)

    async def work() -> Run:
        await process.start(resume=False)
        if objective:
            started = process.start_objective(text, user=user, conversation=conversation)
            return await show_with_sparks(process, process.follow(started), not as_json)
        return await show_with_sparks(
            process, process.stream(text, user=user, conversation=conversation), not as_json
        )

    try:
        process = process_for(agent, options_of(model, grant_fs, grant_host), works=True)
        finished = run_and_stop(process, work)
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
def resume(
    agent: Agent = None,
    model: ModelSpec = None,
    discard: Annotated[bool, typer.Option("--discard", help="Stop those runs instead.")] = False,
    as_json: AsJson = False,
) -> None:
    """Carry on whatever a crash, Ctrl-C, a pause or a suspension left unfinished."""
    process = unconfigured_process(agent)
    paused = process.records.unfinished_ids(paused=True)

    async def release() -> None:
        if process.records.is_suspended():
            await process.resume()
            note(f"{process.name} is no longer suspended.")
        for run_id in paused:
            with suppress(WrongState):  # It has ended meanwhile.
                process.pause(run_id, paused=False, start=False)

    if not discard:
        run_and_stop(process, release)
    # Workers carry on all else by themselves.
    ids = paused if process.uses_workers else process.records.unfinished_ids()
    if discard:
        runs = _stop_runs(process, [each for each in ids if each in paused or _is_ours(process, each)])
    else:
        runs = finish_runs(agent, ids, options_of(model), answers=not as_json)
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
    process = unconfigured_process(agent)

    async def hold() -> None:
        for each in _chosen(process, run_id):
            process.pause(each)
            say(f"{each} is paused: {process.run(each).task[:200]}")

    run_and_stop(process, hold)


@app.command()
def stop(run_id: RunId = None, agent: Agent = None) -> None:
    """End a run, in whichever process it is."""
    process = unconfigured_process(agent)
    _stop_runs(process, stopped := _chosen(process, run_id))
    say(f"Stopped: {', '.join(sorted(stopped))}")


def _chosen(process: "AgentProcess", run_id: str | None) -> list[str]:
    unfinished = process.records.unfinished_ids(kind=None if run_id else "objective")
    if chosen := [each for each in unfinished if each == run_id or not run_id]:
        return chosen
    raise NotFound(f"{process.name} has no unfinished {f'run {run_id}' if run_id else 'objective'}.")


def _is_ours(process: "AgentProcess", run_id: str) -> bool:
    """Whether this command can see a run to its end, which it cannot if another process's scheduler holds it."""
    return process.uses_workers or not process.records.is_held(run_id)


def _stop_runs(process: "AgentProcess", ids: list[str]) -> list[Run]:
    """Stop these runs. Returns those that this command saw to their end."""
    from selfmod.cli.run_display import show_with_sparks

    ours = {each for each in ids if _is_ours(process, each)}

    async def stop_each() -> list[Run]:
        ended = []
        # Those that others hold come last, so that this process is gone before their conversations go on.
        for each in sorted(ids, key=lambda each: each not in ours):
            process.cancel(each)
            if each in ours:
                note(f"Discarding: {(run := process.run(each)).task[:200]}")
                ended.append(await show_with_sparks(process, process.follow(run), answers=False))
        return ended

    return run_and_stop(process, stop_each)


def finish_runs(agent: str | None, ids: list[str], options: dict[str, Json], *, answers: bool) -> list[Run]:
    """Finish those of these runs that no living process holds, each with the options that it was started with."""
    from selfmod.cli.run_display import show_with_sparks

    async def finish(process: "AgentProcess", run: Run) -> Run:
        note(f"Resuming: {run.task[:200]}")
        await process.start(resume=False)
        return await show_with_sparks(process, process.follow(run), answers)

    stored, runs = unconfigured_process(agent), []
    held_up: set[tuple[str, str]] = set()
    try:
        for run in map(stored.run, [each for each in ids if _is_ours(stored, each)]):
            if (run.user, run.conversation) not in held_up:
                process = process_for(agent, run.options | options, works=True)
                if (run := run_and_stop(process, partial(finish, process, run))).status == "waiting":
                    held_up.add((run.user, run.conversation))
            runs.append(run)
    except KeyboardInterrupt:
        note(_INTERRUPTED)
        raise typer.Exit(130) from None
    return runs
