"""The commands for running on several machines."""

from typing import Annotated

import typer

from selfmod.cli.find_agent import processes_for
from selfmod.cli.options import Agent, AsJson, Drain, Manifests
from selfmod.cli.terminal import log_to_terminal, note, say, say_json, warn
from selfmod.core.errors import ConfigError

app = typer.Typer()


@app.command()
def worker(
    paths: Manifests = None,
    agent: Agent = None,
    slots: Annotated[int, typer.Option(min=1, max=10_000, help="The runs that it works on at once.")] = 32,
    queue: Annotated[str, typer.Option(metavar="NAME", help="Temporal's task queue.")] = "selfmod",
    drain: Drain = 30,
) -> None:
    """Work on agents' runs together with other workers, through PostgreSQL and Temporal."""
    import asyncio
    import logging

    from selfmod.runtime.runtime import AgentRuntime
    from selfmod.runtime.stop_signals import stop_signals

    try:
        from selfmod.cluster.worker import require_cluster, working
    except ImportError as error:
        raise ConfigError(
            f"A worker needs selfmod to be installed with its extra, `[cluster]`. ({error})"
        ) from None

    async def main() -> None:
        runtime = AgentRuntime()
        require_cluster(runtime)
        # With one agent missing, this worker would turn its runs away, so it does not start at all.
        for process in processes_for(paths or [], agent, strict=True):
            await runtime.add(process)
            if any(trigger.type == "file_watch" for trigger in process.config.triggers):
                warn(f"{process.name} watches files. That is done by `selfmod serve`, not by workers.")
        with stop_signals() as (stop, _):
            async with working(runtime, slots=slots, drain=drain, queue=queue):
                count = len(runtime.list_processes())
                say(f"Working for {count:,} agent{'s' * (count != 1)}, with {slots:,} slots.")
                await stop.wait()
                note(f"Stopping. Runs get {drain} s to finish, and then move to another worker.")

    log_to_terminal()
    # It logs each run that moves as a crash.
    logging.getLogger("temporalio.activity").setLevel(logging.ERROR)
    asyncio.run(main())


@app.command("copy-home")
def copy_home(as_json: AsJson = False) -> None:
    """Copy the store in SELFMOD_HOME, whole, into the empty database at SELFMOD_DATABASE_URL."""
    from selfmod.runtime import copy_home

    counts = copy_home.copy_home()
    if as_json:
        say_json(counts)
    else:
        say("Copied " + ", ".join(f"{name} {count:,}" for name, count in counts.items() if count) + ".")
        note("The home is unchanged. While SELFMOD_DATABASE_URL is set, every command uses the copy.")
