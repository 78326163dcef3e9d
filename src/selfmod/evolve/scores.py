"""What came of each task, and what those outcomes show and do not show."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

SURE = 0.05
_Z = 1.959964


@dataclass(frozen=True)
class Outcome:
    """A task's result. If `failed`, it could not be measured; if `blocked`, it asked for the outside world in vain."""

    name: str
    task: str
    expected: str
    reply: str
    right: bool
    error: str = ""
    failed: bool = False
    blocked: bool = False
    model_calls: int = 0
    tokens: int = 0
    dollars: float = 0.0
    seconds: float = 0.0


@dataclass(frozen=True)
class Score:
    """The totals over a set of tasks. The true accuracy lies from `low` to `high`, with 95% confidence."""

    right: int
    total: int
    accuracy: float
    low: float
    high: float
    model_calls: int
    tokens: int
    dollars: float
    seconds: float

    def __str__(self) -> str:
        return f"{self.right} of {self.total} ({self.accuracy:.0%}; {self.low:.0%} to {self.high:.0%})"


def score_of(outcomes: Sequence[Outcome]) -> Score:
    right, total = sum(each.right for each in outcomes), len(outcomes)
    # Wilson's interval, which holds up with few tasks and near 0 or 1.
    centre = (right + _Z**2 / 2) / (total + _Z**2)
    half = _Z * math.sqrt(right * (total - right) / total + _Z**2 / 4) / (total + _Z**2)
    costs = {
        name: round(sum(getattr(each, name) for each in outcomes), 6)
        for name in ("model_calls", "tokens", "dollars", "seconds")
    }
    return Score(right, total, right / total, max(0, centre - half), min(1, centre + half), **costs)


@dataclass(frozen=True)
class Comparison:
    """The names of the tasks that flipped. `p` is how often chance alone would split them as unevenly."""

    gained: tuple[str, ...]
    lost: tuple[str, ...]
    p: float
    verdict: str


def compare(before: Sequence[Outcome], after: Sequence[Outcome]) -> Comparison:
    """McNemar's exact test. A task that could not be measured before is no gain."""
    pairs = list(zip(before, after, strict=True))
    gained = tuple(new.name for old, new in pairs if new.right and not old.right and not old.failed)
    lost = tuple(new.name for old, new in pairs if old.right and not new.right)
    flips, ways, tail = len(gained) + len(lost), 1, 1
    for count in range(min(len(gained), len(lost))):
        ways = ways * (flips - count) // (count + 1)
        tail += ways
    p = min(1.0, 2 * tail / 2**flips)
    counts = f"{len(gained)} gained, {len(lost)} lost"
    if not flips:
        verdict = f"No difference on these {len(pairs)} tasks."
    elif p <= SURE:
        verdict = f"{'Better' if len(gained) > len(lost) else 'Worse'}: {counts} (p = {p:.2g})."
    else:
        verdict = f"Too few tasks to tell: {counts}, which could be chance (p = {p:.2g})."
    return Comparison(gained, lost, p, verdict)
