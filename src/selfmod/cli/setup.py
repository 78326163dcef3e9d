"""The commands that set up an agent and check on it: init, validate, doctor and status."""

import json
from pathlib import Path
from typing import Annotated

import typer

from selfmod.cli.find_agent import options_of, process_for
from selfmod.cli.options import Agent, AsJson, ModelSpec
from selfmod.cli.terminal import say, say_json
from selfmod.core.errors import ConfigError
from selfmod.core.messages import Json
from selfmod.core.names import require_agent_name
from selfmod.core.paths import user_path

app = typer.Typer()


@app.command()
def init(
    name: Annotated[str, typer.Argument(help="The agent's name, or the manifest's path.")] = "assistant",
    model: ModelSpec = None,
) -> None:
    """Write a manifest, NAME.agent."""
    from selfmod.models import require_spec

    if model:
        require_spec(model)
    path = user_path(name if name.endswith((".agent", ".yaml", ".yml")) else f"{name}.agent")
    text = Path(__file__).with_name("starter.agent").read_text(encoding="utf-8")
    manifest = text.format(
        name=json.dumps(require_agent_name(path.stem), ensure_ascii=False),
        model=f"model: {json.dumps(model)}" if model else "# model: openai:gpt-6-luna",
    )
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(manifest)
    except OSError as error:
        raise ConfigError(f"Cannot write {path}: {error.strerror}. Choose another name.") from None
    say(f'Wrote {path}. Try: selfmod run -a {path} "What is the 40th Fibonacci number?"')


@app.command()
def validate(
    manifest: Annotated[str | None, typer.Argument(help="The manifest's path.")] = None,
    agent: Agent = None,
    as_json: AsJson = False,
) -> None:
    """Check a manifest without running it."""
    try:
        if not (manifest or agent):
            raise ConfigError("Name the manifest to check: selfmod validate NAME.agent")
        process = process_for(manifest or agent, works=True)
        process.tools()  # That tries the grants and the owner's tools.
    except ConfigError as error:
        if as_json:
            say_json({"valid": False, "errors": str(error).splitlines()})
        raise
    if as_json:
        say_json(
            {
                "valid": True,
                "name": process.name,
                "config": process.config.model_dump(mode="json", serialize_as_any=True),
            }
        )
    else:
        say(
            f"{manifest or agent} is valid: the agent {process.name}, in {process.config.execution_mode} mode."
        )


@app.command()
def doctor(agent: Agent = None, model: ModelSpec = None, as_json: AsJson = False) -> None:
    """Check this machine's store, sandbox and model. A hosted model is sent one short request."""
    import asyncio

    from selfmod.runtime.doctor import examine

    process = process_for(agent, options_of(model))
    findings = asyncio.run(examine(process.config, process.home, model))
    if as_json:
        say_json(findings)
    else:
        for each in findings:
            say(f"{'✓' if each.ok else '✗'} {each.part}: {each.detail}", "" if each.ok else "red")
    raise typer.Exit(not all(each.ok for each in findings))


@app.command()
def status(agent: Agent = None, as_json: AsJson = False) -> None:
    """Show the agent's generation, mode and runs."""
    process = process_for(agent)
    figures: dict[str, Json] = process.status() | {"home": str(process.home)}
    del figures["state"]  # That is the state of this command's own process.
    if as_json:
        say_json(figures)
    else:
        today = {
            f"{what} today": f"{each['used']:,} of {each['limit']:,}"
            for what, each in figures.pop("today").items()
        }
        if figures.pop("cost_unknown"):
            today["dollars today"] += ", and an unknown sum for a model with no known price"
        say("\n".join(f"{key.replace('_', ' '):<26}{value}" for key, value in (figures | today).items()))
