"""The commands that score an agent and raise its score: eval and improve."""

import sys
from datetime import datetime
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from selfmod.cli.find_agent import options_of, process_for, run_and_stop
from selfmod.cli.options import Agent, AsJson, GenerationNumber, ModelSpec, User
from selfmod.cli.terminal import note, say, say_json, say_table, warn
from selfmod.core.names import DEFAULT_USER
from selfmod.core.paths import user_path

if TYPE_CHECKING:
    from selfmod.evolve import Evaluation

app = typer.Typer()

SHOWN = 20

Match = StrEnum("Match", ["exact", "numeric", "contains", "pattern", "judge"])
TaskFile = Annotated[
    str, typer.Argument(metavar="TASKS", help="A .jsonl, .json, .csv or .yaml file of tasks and answers.")
]
DefaultMatch = Annotated[
    Match | None,
    typer.Option(
        "--match", case_sensitive=False, help="For tasks that name none. Default: numeric or exact."
    ),
]
Judge = Annotated[
    str | None, typer.Option(metavar="MODEL", help="Grades `judge` tasks. Default: the same model.")
]
LiveReads = Annotated[
    bool, typer.Option("--live-reads", help="Let tools send GET requests to granted hosts.")
]
Jobs = Annotated[
    int | None, typer.Option(min=1, max=64, help="Tasks at once. Default: 4, or 1 on a local model.")
]


class _Progress:
    """In a terminal a count replaces the one before it. In a log, only the first and each tenth is shown."""

    def __init__(self) -> None:
        self._counting = False

    def __call__(self, text: str) -> None:
        label, _, count = text.rpartition(": ")
        done, total = count.split()[:3:2] if " done, " in count else ("", "")
        if self._counting:
            print("\r\x1b[K", end="", file=sys.stderr)
        self._counting = sys.stderr.isatty() and done != total
        if self._counting:
            note(text, end="")
        elif done == total or (int(done) - 1) % max(1, int(total) // 10) == 0:
            note(f"{label}: {count}" if label else text)


@app.command("eval")
def evaluate(
    tasks: TaskFile,
    agent: Agent = None,
    generation: GenerationNumber = None,
    against: Annotated[int | None, typer.Option(metavar="N", help="Compare it with this generation.")] = None,
    min_accuracy: Annotated[
        float | None, typer.Option(min=0, max=1, help="Fail below this. Default: 1, or 0 with --against.")
    ] = None,
    max_drop: Annotated[
        float, typer.Option(min=0, max=1, help="Fail if it loses more accuracy than this.")
    ] = 0,
    model: ModelSpec = None,
    match: DefaultMatch = None,
    judge: Judge = None,
    user: User = DEFAULT_USER,
    open_mode: Annotated[bool, typer.Option("--open", help="Let each task change a throwaway copy.")] = False,
    live_reads: LiveReads = False,
    jobs: Jobs = None,
    max_cost: Annotated[
        float | None, typer.Option(min=0, help="US dollars. Default: the agent's for a day.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Score a generation on your tasks, or compare two. Nothing changes."""
    from selfmod import evolve

    process = process_for(agent, options_of(model), works=True)
    result = run_and_stop(
        process,
        lambda: evolve.evaluate(
            process,
            tasks,
            generation=generation,
            against=against,
            judge=judge,
            match=match or "",
            user=user,
            open_mode=open_mode,
            live_reads=live_reads,
            jobs=jobs,
            max_cost=max_cost,
            progress=_Progress(),
        ),
    )
    shortfall = result.shortfall(min_accuracy, max_drop)
    if as_json:
        say_json({"passed": not shortfall, "shortfall": shortfall} | vars(result))
    else:
        _show(result)
    if shortfall:
        warn(shortfall)
    raise typer.Exit(bool(shortfall))


def _show(result: "Evaluation") -> None:
    def short(text: str) -> str:
        return text if len(text) <= 40 else f"{text[:39]}…"

    if result.against:
        pairs = zip(result.against.outcomes, result.outcomes, strict=True)
        listed = [("gained" if new.right else "lost", new) for old, new in pairs if old.right != new.right]
        listed.sort(key=lambda row: row[1].right)
    else:
        listed = [("wrong", each) for each in result.outcomes if not each.right]
    if listed:
        rows = [
            [how, *map(short, (o.name, o.task, o.expected, o.reply or o.error))] for how, o in listed[:SHOWN]
        ]
        say_table(["", "ID", "TASK", "EXPECTED", "REPLY"], rows)
        say(f"{len(listed) - SHOWN:,} more are in --json.\n" if len(listed) > SHOWN else "")
    scores = [(each.generation, each.score) for each in (result.against, result) if each]
    say_table(
        ["GEN", "RIGHT (ACCURACY; 95% RANGE)", "MODEL CALLS", "TOKENS", "COST", "TIME"],
        [
            [n, s, f"{s.model_calls:,}", f"{s.tokens:,}", f"${s.dollars:.4f}", f"{s.seconds:.1f} s"]
            for n, s in scores
        ],
    )
    for line in ([result.comparison.verdict] if result.comparison else []) + result.caveats:
        say(line)


@app.command()
def improve(
    tasks: TaskFile,
    agent: Agent = None,
    maker: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Proposes changes. Default: the same model.")
    ] = None,
    model: ModelSpec = None,
    candidates: Annotated[int, typer.Option(min=1, max=1000, help="How many to try, at most.")] = 8,
    max_cost: Annotated[float, typer.Option(min=0, help="US dollars, for all models together.")] = 5,
    max_minutes: Annotated[float, typer.Option(min=0)] = 60,
    match: DefaultMatch = None,
    judge: Judge = None,
    live_reads: LiveReads = False,
    jobs: Jobs = None,
    out: Annotated[
        str, typer.Option(metavar="DIR", help="A new folder for the report. Default: improve-TIME.")
    ] = "",
    restart: Annotated[bool, typer.Option("--restart", help="Forget an unfinished attempt.")] = False,
    as_json: AsJson = False,
) -> None:
    """Have the agent study its failures. Changes are kept only if they help on tasks that it did not see."""
    from selfmod import evolve
    from selfmod.runtime.new_folder import require_room_for

    process = process_for(agent, options_of(model), works=True)
    folder = user_path(out or f"improve-{datetime.now():%Y%m%d-%H%M%S}")
    require_room_for(folder)
    try:
        result = run_and_stop(
            process,
            lambda: evolve.improve(
                process,
                tasks,
                maker=maker,
                judge=judge,
                match=match or "",
                candidates=candidates,
                max_cost=max_cost,
                max_minutes=max_minutes,
                live_reads=live_reads,
                jobs=jobs,
                restart=restart,
                progress=_Progress(),
            ),
        )
    except KeyboardInterrupt:
        note("\nInterrupted. Nothing is lost: the same command goes on from here.")
        raise typer.Exit(130) from None
    if as_json:
        say_json(vars(result) | {"kept": result.kept, "report": str(folder) if result.finished else None})
    else:
        say("\n".join(result.summary()))
    if result.finished:
        evolve.write_report(result, folder)
        note(f"The report and its plot: {folder / 'report.md'}")
    raise typer.Exit(not result.finished)
