"""What an improvement came to, and its report. That names no held-out task or answer, so any reader may see it."""

import json
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path

from selfmod.core.text import money
from selfmod.evolve.cost_meter import Spent
from selfmod.evolve.plot import plot
from selfmod.evolve.scores import Comparison, Score
from selfmod.runtime.new_folder import write_folder


@dataclass(frozen=True)
class Candidate:
    """A change that was tried. `score` is on the validation tasks. It has a `generation` if it was kept."""

    number: int
    reason: str
    paths: tuple[str, ...]
    diff: str
    verdict: str = ""
    score: Score | None = None
    generation: int | None = None


@dataclass(frozen=True)
class Improvement:
    """The result of `improve`. `validation` is the score at the `start`; `before` and `after` are on the test tasks."""

    agent: str
    tasks: str
    model: str
    maker: str
    start: int
    splits: dict[str, int]
    finished: bool = False
    ending: str = ""
    validation: Score | None = None
    candidates: list[Candidate] = field(default_factory=list)
    before: Score | None = None
    after: Score | None = None
    comparison: Comparison | None = None
    caveats: list[str] = field(default_factory=list)
    spent: Spent = field(default_factory=Spent)

    @property
    def kept(self) -> list[int]:
        return [each.generation for each in self.candidates if each.generation]

    def summary(self) -> list[str]:
        spent, kept = self.spent, ", ".join(map(str, self.kept))
        lines = [self.ending, f"Kept: generation {kept}." if kept else "Nothing was kept."]
        if self.comparison and kept:
            lines += [f"Test before: {self.before}", f"Test after: {self.after}", self.comparison.verdict]
        else:
            lines += [f"Test: {self.after}" if self.after else "The test tasks have not all been run."]
        tokens = f"{'about ' if spent.estimated else ''}{spent.tokens:,} tokens"
        cost = f"{spent.model_calls:,} model calls, {tokens}, {money(spent.dollars, spent.unpriced)}"
        return [*lines, *self.caveats, f"Spent: {cost}, {spent.seconds / 60:.1f} minutes."]


def write_report(result: Improvement, folder: Path) -> None:
    """Writes report.md, report.json and plot.svg into a new or empty folder."""
    points = [(each.score, each.generation is not None) for each in result.candidates]
    files = {
        "report.md": _markdown(result),
        "report.json": json.dumps(asdict(result), indent=2) + "\n",
        "plot.svg": plot(result.validation, points, result.before, result.after),
    }
    write_folder(folder, files)


def _markdown(result: Improvement) -> str:
    splits = ", ".join(f"{count} {name}" for name, count in result.splits.items())
    rows = [["start", f"Generation {result.start}", "", result.validation or "", ""]]
    rows += [
        [str(c.number), c.reason, ", ".join(c.paths), c.score or "", c.verdict] for c in result.candidates
    ]
    lines = [
        f"# {_text(result.agent)} on {_text(result.tasks)}\n",
        _text(f"Maker: {result.maker}. Model: {result.model}. Tasks: {splits}.") + "\n",
        *(f"- {_text(line)}" for line in result.summary()),
        "\n![Accuracy of each candidate, and on the test tasks](plot.svg)\n",
        "Ranges are 95% intervals. The validation tasks chose among the candidates, so their scores run high. "
        "The test tasks chose nothing.\n",
        "| candidate | change | files | validation | result |\n|---|---|---|---|---|",
        *(f"| {' | '.join(_text(str(cell)) for cell in row)} |" for row in rows),
    ]
    return "\n".join(lines) + "\n"


def _text(text: str) -> str:
    """A model's words stay words: no link, image, tag or table cell."""
    printable = "".join(c if c.isprintable() else " " for c in text)
    return re.sub(r"[\\`*_\[\]<>|&~$@#]|:(?=//)|(?<=www)\.", lambda found: f"\\{found[0]}", printable)
