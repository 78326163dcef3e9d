"""Scores a generation on the owner's tasks, and compares it with another."""

from dataclasses import dataclass

from selfmod.core.errors import ConfigError
from selfmod.core.model import Model
from selfmod.core.names import DEFAULT_USER
from selfmod.evolve.cost_meter import CostMeter
from selfmod.evolve.scores import Comparison, Outcome, Score, compare, score_of
from selfmod.evolve.trials import Progress, Setup, Tasks, Trials, silent, tasks_for
from selfmod.runtime.process import AgentProcess

FEW_TASKS = 20


@dataclass(frozen=True)
class Scored:
    generation: int
    score: Score
    outcomes: list[Outcome]


@dataclass(frozen=True)
class Evaluation(Scored):
    model: str
    against: Scored | None
    comparison: Comparison | None
    caveats: list[str]

    def shortfall(self, min_accuracy: float | None = None, max_drop: float = 0) -> str | None:
        """Why it does not pass, if it does not. With no comparison and no `min_accuracy`, all must be right."""
        score, other = self.score, self.against
        if any(each.failed for each in (*self.outcomes, *(other.outcomes if other else ()))):
            return "Some tasks could not be measured."
        if score.accuracy < (least := (0 if other else 1) if min_accuracy is None else min_accuracy):
            return f"{score.right} of {score.total} is below --min-accuracy, which is {least:g}."
        if other and (other.score.right - score.right) / score.total > max_drop:
            return f"Fewer are right than in generation {other.generation}, by more than --max-drop."
        return None


async def evaluate(
    process: AgentProcess,
    tasks: Tasks,
    *,
    generation: int | None = None,
    against: int | None = None,
    model: str | Model | None = None,
    judge: str | Model | None = None,
    match: str = "",
    user: str = DEFAULT_USER,
    open_mode: bool = False,
    live_reads: bool = False,
    jobs: int | None = None,
    max_cost: float | None = None,
    progress: Progress = silent,
) -> Evaluation:
    """The agent is frozen, unless with `open_mode` each task may change a copy of its own."""
    services = process._toolbox.services
    if open_mode and not services.config.is_open:
        raise ConfigError(f"{process.name} is in strict mode, so it cannot be tried in open mode.")
    chosen, history = tasks_for(process._toolbox.gate, tasks, match), services.records.history
    trees = [history.tree(each) for each in ([generation] if against is None else [generation, against])]
    meter = CostMeter(services.config.budget.max_cost_per_day if max_cost is None else max_cost)
    scored: list[Scored] = []
    async with Trials(
        process, Setup(model, judge, user, jobs, live_reads, open_mode), meter, progress
    ) as trials:
        for tree in trees:
            outcomes = await trials.outcomes(tree.files, chosen, f"Generation {tree.generation}")
            scored.append(Scored(tree.generation, score_of(outcomes), outcomes))
    own, other = scored[0], scored[1] if against is not None else None
    caveats = trials.caveats(chosen, own.outcomes)
    if other:
        theirs = trials.caveats(chosen, other.outcomes)
        caveats += [f"In generation {other.generation}: {each}" for each in theirs if each not in caveats]
    elif len(chosen) < FEW_TASKS:
        caveats.append(
            f"Too few tasks to tell the accuracy closely: {len(chosen)}. Give {FEW_TASKS} or more."
        )
    comparison = compare(other.outcomes, own.outcomes) if other else None
    return Evaluation(own.generation, own.score, own.outcomes, trials.model.name, other, comparison, caveats)
