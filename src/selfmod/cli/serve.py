"""The command that keeps agents up."""

from typing import Annotated

import typer

from selfmod.cli.find_agent import processes_for
from selfmod.cli.options import Agent, Drain, Manifests
from selfmod.cli.terminal import log_to_terminal, note, say, warn
from selfmod.core.errors import SelfmodError
from selfmod.core.paths import user_path

app = typer.Typer()


@app.command()
def serve(
    paths: Manifests = None,
    agent: Agent = None,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="With 0, any free one.")] = 8420,
    drain: Drain = 30,
) -> None:
    """Keep agents up, with their triggers, an HTTP API and a web console."""
    import asyncio

    from selfmod.runtime.runtime import AgentRuntime
    from selfmod.runtime.stop_signals import stop_signals
    from selfmod.server.auth import load_tokens
    from selfmod.server.http_server import address_of, is_local, listen, serving

    async def main() -> None:
        runtime = AgentRuntime()
        tokens = load_tokens(runtime.home)
        folders = [path.absolute() for path in map(user_path, paths or []) if path.is_dir()]
        with listen(host, port) as listener, stop_signals() as (stop, hurry):
            async with runtime:
                for process in processes_for(paths or [], agent):
                    try:
                        await runtime.add(process)
                    except SelfmodError as error:
                        warn(f"{process.name} was not started: {error}")
                        await process.stop()
                # An empty folder is a fresh start: the console creates its first agent.
                fresh = len(folders) == len(paths or []) > 0 and not any(
                    any(f.glob("*.agent")) for f in folders
                )
                if not (count := len(runtime.list_processes())) and not fresh:
                    raise SelfmodError("No agent could be started.")
                async with serving(runtime, tokens, listener, drain, hurry, folders):
                    for role, place in tokens.places.items():
                        note(f"The {role} token is in {place}.")
                    note(f"The console is at {address_of(listener)}/console/. Sign in with the owner token.")
                    if not is_local(listener):
                        warn(
                            "Other machines can reach this address, and there is no TLS. Put a proxy in front."
                        )
                    say(f"Serving {count:,} agent{'s' * (count != 1)} at {address_of(listener)}")
                    await stop.wait()
                    note(f"Stopping. Runs get {drain} s to finish; Ctrl-C leaves them for the next start.")

    log_to_terminal()
    asyncio.run(main())
