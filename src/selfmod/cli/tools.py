"""The commands for an agent's tools: tools, call and retire."""

import json
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from selfmod.cli.find_agent import (
    options_of,
    process_for,
    run_and_stop,
)
from selfmod.cli.history import report_change
from selfmod.cli.options import (
    Agent,
    AsJson,
    GrantFs,
    GrantHost,
    OneUser,
    User,
)
from selfmod.cli.terminal import local_time, note, say, say_code, say_json, say_table, warn
from selfmod.core.errors import ConfigError, NotFound
from selfmod.core.messages import Json, ToolResult
from selfmod.core.names import DEFAULT_USER
from selfmod.core.text import did_you_mean

if TYPE_CHECKING:
    from selfmod.runtime.process import AgentProcess

app = typer.Typer()


@app.command()
def tools(
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[NAME | share NAME]", help="Show this tool's source, or make one user's tool everyone's."
        ),
    ] = None,
    agent: Agent = None,
    user: OneUser = None,
    as_json: AsJson = False,
) -> None:
    """List the agent's tools and whose they are; show or share one."""
    process = process_for(agent)
    match words or []:
        case ["share", str(shared)]:
            report_change(run_and_stop(process, lambda: process.share_tool(shared, user)), as_json)
        case [] | [_]:
            show_tools(process, words[0] if words else None, user, as_json)
        case _:
            raise typer.BadParameter("Name one tool, or write: selfmod tools share NAME")


def show_tools(process: "AgentProcess", name: str | None, user: str | None, as_json: bool = False) -> None:
    found = process.tools([name] if name else None, user=user)
    if name and not found:
        names = (tool.name for tool in process.tools(user=user))
        raise NotFound(f"{process.name} has no tool named {name}.{did_you_mean(name, names)}")
    if as_json:
        if name and len({tool.user for tool in found}) > 1:
            raise ConfigError(f"Several users have a tool named {name}. Name one with --user.")
        say_json(found[0] if name else found)
    elif name:
        for tool in found:
            note(f"By: {tool.author}. For: {tool.user or 'everyone'}.")
            say_code(tool.source, "python")
    elif found:
        rows = [
            [
                f"{tool.name}({', '.join(tool.parameters['properties'])})",
                tool.author,
                tool.user or "everyone",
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
        say_table(["TOOL", "BY", "FOR", "STANDING", "CALLS", "FAILED", "MEAN MS", "DESCRIPTION"], rows)
        if user is None and (idle := process.unused_tools()):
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
        (each.parameters["properties"] for each in process.tools([tool], user=user)), {}
    )
    values = _arguments(arguments or [], schemas)

    async def work() -> ToolResult:
        return await process.call(tool, values, user=user)

    result = run_and_stop(process, work)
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


@app.command()
def retire(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[TOOL]...", help="Remove these. A user's own is USER/NAME.")
    ] = None,
    agent: Agent = None,
    days: Annotated[
        float | None, typer.Option(min=0, max=36_500, help="Default: library.retire_after_days.")
    ] = None,
    every: Annotated[bool, typer.Option("--all", help="Remove all that are long unused.")] = False,
    as_json: AsJson = False,
) -> None:
    """List the tools that are long unused, or remove some. `revert` brings them back."""
    process = process_for(agent)
    idle = process.unused_tools(days)
    if chosen := [*(names or ()), *(idle if every else ())]:
        report_change(run_and_stop(process, lambda: process.retire(set(chosen))), as_json)
    elif as_json:
        say_json([{"name": name, "last_used": time} for name, time in idle.items()])
    elif idle:
        say_table(
            ["TOOL", "LAST CALLED OR CHANGED"], [[name, local_time(time)] for name, time in idle.items()]
        )
        note("`selfmod retire TOOL...` removes some of these, and --all removes them all.")
    else:
        note("No tool is long unused.")
