"""The command that keeps agents up."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from selfmod.cli.options import Agent, Drain, Manifests
from selfmod.cli.target import process_for
from selfmod.cli.terminal import note, say, warn
from selfmod.core.errors import SelfmodError
from selfmod.core.paths import user_path

if TYPE_CHECKING:
    from selfmod.runtime.process import AgentProcess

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
    from selfmod.runtime.signals import stop_signals
    from selfmod.server.auth import load_tokens
    from selfmod.server.serving import address_of, is_local, listen, serving
    from selfmod.store import default_home

    async def main() -> None:
        runtime, home = AgentRuntime(), default_home()
        tokens = load_tokens(home)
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
                async with serving(runtime, home, tokens, listener, drain, hurry, folders):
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


def log_to_terminal() -> None:
    import logging

    class Terminal(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            warn(self.format(record))

    logging.basicConfig(handlers=[Terminal()], format="%(asctime)s %(message)s")


def processes_for(paths: list[str], agent: str | None, strict: bool = False) -> Iterator["AgentProcess"]:
    """Those that can be read. The others are reported, or with `strict`, raise."""
    files: list[Path] = []
    for path in map(user_path, paths):
        found = sorted(path.glob("*.agent")) if path.is_dir() else [path]
        if not found and strict:
            raise SelfmodError(f"{path} holds no .agent file.")
        if not found:
            warn(f"{path} holds no .agent file.")
        files += found
    targets: list[str | None] = [str(file.absolute()) for file in files]
    seen = set()
    for target in [*targets, agent] if agent or not paths else targets:
        try:
            process = process_for(target, works=True)
        except SelfmodError as error:
            if strict:
                raise
            warn(str(error))
            continue
        identity = (process.name, process.manifest and Path(process.manifest.path).resolve())
        if identity not in seen:
            seen.add(identity)
            yield process
