"""The commands that carry an agent's tree out and in: export and import."""

from typing import Annotated

import typer

from selfmod.cli.find_agent import process_for, run_and_stop
from selfmod.cli.history import report_change
from selfmod.cli.options import Agent, AsJson, GenerationNumber, Reason
from selfmod.cli.terminal import note, say, say_json
from selfmod.core.errors import Refusal, Waiting

app = typer.Typer()


@app.command()
def export(
    folder: Annotated[str, typer.Argument(metavar="DIR")],
    agent: Agent = None,
    generation: GenerationNumber = None,
    git: Annotated[bool, typer.Option("--git", help="With the history, as a new git repository.")] = False,
    skills: Annotated[bool, typer.Option("--skills", help="With each tool as an Agent Skill, too.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace files that no export wrote.")] = False,
    as_json: AsJson = False,
) -> None:
    """Write the agent's tree as ordinary files. What is one user's stays behind."""
    from selfmod.evolve import export_tree

    done = export_tree(process_for(agent), folder, generation=generation, git=git, skills=skills, force=force)
    if as_json:
        say_json(done)
        return
    say(
        f"Wrote generation {done.generation} to {folder}. Files: {len(done.paths):,}."
        + f" Commits: {done.commits:,}." * git
    )
    if done.private:
        note(
            f"Users' own files that stayed behind: {done.private:,}. `selfmod prompts share` makes an entry everyone's."
        )
    if done.host_bound:
        note(
            f"These import Python functions or built-in tools, and run only in selfmod: {', '.join(done.host_bound)}."
        )


@app.command("import")
def import_(
    path: Annotated[
        str, typer.Argument(metavar="PATH", help="An exported folder, a skill's folder or a .py file.")
    ],
    agent: Agent = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Also remove the shared files that it lacks.")
    ] = False,
    supersedes: Annotated[
        list[str] | None,
        typer.Option(metavar="CASE", help="An earlier case that it may fail, from a refusal."),
    ] = None,
    reason: Reason = "",
    as_json: AsJson = False,
) -> None:
    """Take a folder or one tool through the gate, as one generation. It works in strict mode too."""
    from selfmod.evolve import import_tree

    process = process_for(agent, works=True)
    try:
        new = run_and_stop(
            process,
            lambda: import_tree(process, path, replace=replace, reason=reason, supersedes=supersedes or ()),
        )
    except Refusal as refusal:
        raise Refusal(f"Nothing was imported: {refusal}") from None
    except Waiting as waiting:
        if as_json:
            say_json({"generation": None, "approval": waiting.approval})
        raise Waiting(f"This needs a grant, so nothing is imported yet. {waiting}") from None
    if new:
        report_change(new, as_json)
    elif as_json:
        say_json({"generation": None, "paths": []})
    else:
        say(f"{process.name} has all of that already.")
