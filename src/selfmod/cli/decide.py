"""The commands with which the owner decides about changes."""

from typing import Annotated

import typer

from selfmod.cli.options import Agent, AsJson, Reason
from selfmod.cli.target import process_to_undo, using
from selfmod.cli.terminal import say, say_json
from selfmod.core.tree import Generation

app = typer.Typer()

Number = Annotated[int, typer.Argument(metavar="N")]


@app.command()
def revert(generation: Number, agent: Agent = None, reason: Reason = "", as_json: AsJson = False) -> None:
    """Undo generation N alone, and keep the changes after it."""
    process = process_to_undo(agent)
    _report(using(process, lambda: process.revert(generation, reason)), as_json)


@app.command()
def rollback(
    generation: Number = 0, agent: Agent = None, reason: Reason = "", as_json: AsJson = False
) -> None:
    """Return to generation N; by default, to the agent as shipped."""
    process = process_to_undo(agent)
    _report(using(process, lambda: process.rollback(generation, reason)), as_json)


def _report(new: Generation, as_json: bool) -> None:
    if as_json:
        say_json(new)
    else:
        say(f"Generation {new.generation}: {new.reason}. Changed: {', '.join(new.paths) or 'no file'}.")
