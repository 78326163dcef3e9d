"""The commands for an agent's events and triggers. They work whether or not a server is up."""

from typing import Annotated

import typer

from selfmod.cli.find_agent import process_for, records_of, run_and_stop, unconfigured_process
from selfmod.cli.options import Agent, AsJson, User, text_or_stdin
from selfmod.cli.terminal import local_time, note, say, say_json, say_table
from selfmod.core.names import DEFAULT_USER
from selfmod.core.runs import MAX_TASK_CHARS, Run
from selfmod.core.trigger_event import TriggerEvent

app = typer.Typer()

_QUEUED = "A server starts on the queue at once; with none, run `selfmod resume`."


@app.command()
def send(
    text: Annotated[str, typer.Argument(help="The event's text. With -, it is read from standard input.")],
    agent: Agent = None,
    user: User = DEFAULT_USER,
    event_id: Annotated[str | None, typer.Option("--id", help="Events with the same id run once.")] = None,
    as_json: AsJson = False,
) -> None:
    """Put an event in the agent's inbox, and return at once."""
    process = process_for(agent, works=False)
    event = TriggerEvent("send", "manual", text_or_stdin(text, MAX_TASK_CHARS + 1), event_id)
    run = run_and_stop(process, lambda: process.inject(event, user=user, start=False))
    if as_json:
        say_json(run)
    else:
        say(run.id)
        note(_QUEUED)


@app.command()
def runs(
    agent: Agent = None,
    aside: Annotated[bool, typer.Option("--set-aside", help="Only the events that kept failing.")] = False,
    limit: Annotated[int, typer.Option("--limit", "-n", min=1, max=100_000)] = 20,
    as_json: AsJson = False,
) -> None:
    """List the latest runs, newest first."""
    records = records_of(agent)
    found = records.set_aside(limit) if aside else records.runs(limit)
    if as_json:
        say_json(found)
    elif found:
        rows = [
            [
                r.id,
                local_time(r.created_at),
                f"{r.status} ({r.wait.reason})" if r.wait else r.status,
                r.user,
                r.task[:40],
                (r.error or r.answer)[:80],
            ]
            for r in found
        ]
        say_table(["RUN", "TIME", "STATUS", "USER", "TASK", "OUTCOME"], rows)
    else:
        note("There are none.")


@app.command()
def retry(
    run_id: Annotated[str | None, typer.Argument(metavar="[RUN]")] = None,
    every: Annotated[bool, typer.Option("--all", help="Every event that was set aside.")] = False,
    agent: Agent = None,
    as_json: AsJson = False,
) -> None:
    """Queue a failed or stopped run again."""
    if every == (run_id is not None):
        raise typer.BadParameter("Name one run, or pass --all. `selfmod runs --set-aside` lists them.")
    process = unconfigured_process(agent)

    async def queue() -> Run | list[str]:
        return await process.retry_all(start=False) if run_id is None else process.retry(run_id, start=False)

    queued = run_and_stop(process, queue)
    if as_json:
        say_json(queued)
    elif isinstance(queued, list):
        note(f"Events queued again: {len(queued):,}. {_QUEUED}" if queued else "No event is set aside.")
    else:
        note(_QUEUED)


@app.command()
def prune(
    days: Annotated[float, typer.Option("--days", help="Keep the runs of this many days.")],
    aside: Annotated[
        bool, typer.Option("--set-aside", help="Also remove old events that were set aside.")
    ] = False,
    agent: Agent = None,
    as_json: AsJson = False,
) -> None:
    """Remove old runs and their messages for good. What the agent has learned stays."""
    process = unconfigured_process(agent)
    removed = run_and_stop(process, lambda: process.prune(days, set_aside=aside))
    if as_json:
        say_json({"removed": removed})
    else:
        say(f"Runs removed: {removed:,}.")


@app.command()
def suspend(agent: Agent = None) -> None:
    """Hold every run at the end of its step, until `selfmod resume`. Events are still stored."""
    process = unconfigured_process(agent)
    run_and_stop(process, process.suspend)
    say(f"{process.name} is suspended.")


@app.command()
def triggers(
    agent: Agent = None,
    secrets: Annotated[
        bool, typer.Option("--secrets", help="Show the secrets that the host made for webhooks.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """List the triggers that are in force."""
    process = process_for(agent)
    found = []
    for trigger in process.triggers():
        config = trigger.config
        keys = config.model_dump(
            mode="json", exclude_unset=True, exclude={"hmac_secret", "id", "type", "user"}
        )
        if secrets and config.type == "webhook" and not config.hmac_secret:
            keys["secret"] = process.webhook_secret(trigger)
        found.append(
            {"id": trigger.id, "type": config.type, "author": trigger.author, "user": config.user} | keys
        )
    if as_json:
        say_json(found)
    elif found:
        rows = [
            [*list(each.values())[:4], " ".join(f"{k}={v!r}" for k, v in list(each.items())[4:])]
            for each in found
        ]
        say_table(["ID", "TYPE", "BY", "USER", "SETTINGS"], rows)
    else:
        note(f"{process.name} has no triggers.")
