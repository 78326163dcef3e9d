"""The command that exports a run's record."""

from typing import Annotated

import typer

from selfmod.cli.find_agent import unconfigured_process
from selfmod.cli.options import Agent, AsJson
from selfmod.cli.terminal import say, say_json
from selfmod.core.errors import ConfigError
from selfmod.core.paths import user_path

app = typer.Typer()


@app.command()
def evidence(
    folder: Annotated[str, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    run: Annotated[
        str | None, typer.Option("--run", metavar="ID", help="Default: the latest task or objective.")
    ] = None,
    agent: Agent = None,
    as_json: AsJson = False,
) -> None:
    """Write a run's summary, patch, conversation and events to a folder."""
    if not folder:
        raise ConfigError("DIR is an empty path. Name a folder.")
    summary = unconfigured_process(agent).write_evidence(user_path(folder), run)
    if as_json:
        say_json(summary)
    else:
        counts = ", ".join(f"{key} {len(summary[key])}" for key in ("generations", "refusals", "reloads"))
        say(f"Wrote the evidence of run {summary['run']['id']} to {folder}: {counts}.")
