"""The commands that look at an agent."""

import json
from contextlib import suppress
from typing import Annotated

import typer

from selfmod.cli.options import Agent, AsJson, GrantFs, GrantHost, User
from selfmod.cli.target import options_of, process_for, records_of, using
from selfmod.cli.terminal import local_time, note, passed, say, say_code, say_facts, say_json, say_table, warn
from selfmod.core.errors import ConfigError
from selfmod.core.messages import Json, ToolResult
from selfmod.core.names import DEFAULT_USER
from selfmod.core.text import did_you_mean
from selfmod.features.program.source import readable_diff

app = typer.Typer()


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


@app.command()
def log(
    agent: Agent = None,
    limit: Annotated[
        int | None, typer.Option("--limit", "-n", min=1, help="Only the newest so many.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List the agent's generations, oldest first."""
    with records_of(agent) as records:
        generations = records.history.log(limit)
    if as_json:
        say_json(generations)
    elif generations:
        rows = [
            [g.generation, local_time(g.time), g.author, ", ".join(g.paths)[:60], g.scores or "", g.reason]
            for g in generations
        ]
        header = [
            "GEN",
            "TIME",
            "AUTHOR",
            "PATHS",
            "VALIDATION" * any(g.scores for g in generations),
            "REASON",
        ]
        say_table(header, rows)
    else:
        note(f"{records.name} is as it was shipped: generation 0.")


@app.command()
def show(
    generation: Annotated[int, typer.Argument(metavar="N")], agent: Agent = None, as_json: AsJson = False
) -> None:
    """Show one generation: who made it and why, its checks and its diff."""
    with records_of(agent) as records:
        found, diff = (
            records.history.get(generation),
            readable_diff(*records.history.before_and_after(generation)),
        )
    if as_json:
        say_json(vars(found) | {"diff": diff})
        return
    say(f"Generation {found.generation}", "bold")
    facts = {"Author": found.author, "User": found.user, "Time": local_time(found.time), "Run": found.run}
    granted = "; ".join(f"{kind} {', '.join(items)}" for kind, items in (found.granted or {}).items())
    facts |= {
        "Reason": found.reason,
        "Validation": f"{s} tasks of {s.tasks}, on {s.model}" if (s := found.scores) else None,
        "Passed": passed(found.checks),
        "Superseded": "\n".join(found.superseded),
    }
    say_facts(facts | {"Had read": ", ".join(found.sources), "Approval": found.approval, "Granted": granted})
    say()
    say_code(diff, "diff")


@app.command()
def tools(
    name: Annotated[str | None, typer.Argument(help="Show this tool's source.")] = None,
    agent: Agent = None,
    as_json: AsJson = False,
) -> None:
    """List the agent's tools."""
    process = process_for(agent)
    every = process.tools()
    found = [tool for tool in every if name in (None, tool.name)]
    if name and not found:
        raise ConfigError(
            f"{process.name} has no tool named {name}.{did_you_mean(name, (t.name for t in every))}"
        )
    if as_json:
        say_json(found[0] if name else found)
    elif name:
        say_code(found[0].source, "python")
    elif found:
        rows = [
            [
                f"{tool.name}({', '.join(tool.parameters['properties'])})",
                tool.author,
                tool.standing + ", on probation" * tool.probation,
                tool.calls,
                tool.failures,
                "-" if tool.mean_ms is None else f"{tool.mean_ms:.1f}",
                f"Switched off: {tool.off.splitlines()[-1]}"
                if tool.off
                else tool.description.partition("\n")[0],
            ]
            for tool in found
        ]
        say_table(["TOOL", "BY", "STANDING", "CALLS", "FAILED", "MEAN MS", "DESCRIPTION"], rows)
        if idle := process.unused_tools():
            note(f"Long unused: {len(idle):,}. `selfmod retire` lists them.")
    else:
        note(f"{process.name} has no tools yet.")


@app.command()
def call(
    tool: str,
    arguments: Annotated[
        list[str] | None, typer.Argument(help="NAME=VALUE pairs, or one JSON object.")
    ] = None,
    agent: Agent = None,
    user: User = DEFAULT_USER,
    grant_fs: GrantFs = None,
    grant_host: GrantHost = None,
    as_json: AsJson = False,
) -> None:
    """Call a tool yourself, in the sandbox, with no model."""
    process = process_for(agent, options_of(None, grant_fs, grant_host))
    schemas: dict[str, Json] = next(
        (each.parameters["properties"] for each in process.tools() if each.name == tool), {}
    )
    values = _arguments(arguments or [], schemas)

    async def work() -> ToolResult:
        return await process.call(tool, values, user=user)

    result = using(process, work)
    if as_json:
        say_json({"ok": result.ok, "text": result.text})
    else:
        (say if result.ok else warn)(result.text)
    raise typer.Exit(not result.ok)


def _arguments(words: list[str], schemas: dict[str, Json]) -> dict[str, Json]:
    if len(words) == 1 and words[0].lstrip().startswith("{"):
        from selfmod.core.arguments import parse_arguments

        return parse_arguments(words[0])
    values: dict[str, Json] = {}
    for word in words:
        name, equals, value = word.partition("=")
        if not equals:
            raise ConfigError(f"{word!r} is not an argument. Write NAME=VALUE pairs, or one JSON object.")
        values[name] = value
        # Where a parameter has a type, the tool's schema converts the text. Otherwise, what looks like JSON is.
        if name in schemas and not schemas[name].keys() & {"type", "anyOf", "enum"}:
            with suppress(ValueError):
                values[name] = json.loads(value)
    return values
