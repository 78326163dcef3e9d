"""Tries candidates apart from the live agent, and keeps those that do better on tasks which their maker never saw."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from selfmod.core.digest import digest
from selfmod.core.errors import ConfigError, Refusal, SelfmodError, Stop, Waiting
from selfmod.core.messages import Json
from selfmod.core.model import Model
from selfmod.core.names import DEFAULT_USER
from selfmod.core.tree import Patch, Scores, Tree
from selfmod.evolve.cost_meter import CostMeter
from selfmod.evolve.progress_file import ProgressFile, open_progress_file
from selfmod.evolve.proposals import Proposal, propose
from selfmod.evolve.report import Candidate, Improvement
from selfmod.evolve.scores import SURE, Outcome, compare, score_of
from selfmod.evolve.splits import split
from selfmod.evolve.tasks import TEST, TRAIN, VALIDATION, Task
from selfmod.evolve.trials import Progress, Setup, Tasks, Trials, silent, tasks_for
from selfmod.features.program.source import readable_diff
from selfmod.runtime.process import AgentProcess

ENOUGH_FAILURES = 6
PROMISING = 0.5  # The p of two gains and no loss.


async def improve(
    process: AgentProcess,
    tasks: Tasks,
    *,
    maker: str | Model | None = None,
    model: str | Model | None = None,
    judge: str | Model | None = None,
    match: str = "",
    candidates: int = 8,
    max_cost: float = 5,
    max_minutes: float = 60,
    live_reads: bool = False,
    jobs: int | None = None,
    restart: bool = False,
    progress: Progress = silent,
) -> Improvement:
    """After an interruption, an error or a wait, the same call goes on from where this one stood."""
    services, config = process._toolbox.services, process.config
    if not config.is_open:
        raise ConfigError(
            f"{process.name} is in strict mode, so nothing can change it. Set execution_mode: open."
        )
    chosen = tasks_for(process._toolbox.gate, tasks, match)
    splits = split(chosen, services.records.stored_values)
    names = [getattr(each, "name", each) for each in (maker, model or process.models()[0], judge)]
    identity = digest(sorted(map(_identity, chosen)), names, config.instructions, config.prompts, live_reads)
    with open_progress_file(
        process.home / "improvements" / digest(process.name)[:16], identity[:16], restart
    ) as saved:
        if saved.found:
            progress("Going on from where the last attempt stopped. --restart starts again.")
        meter = CostMeter(max_cost, max_minutes * 60, saved.spent)
        setup = Setup(model, judge, jobs=jobs, live_reads=live_reads)
        async with Trials(process, setup, meter, progress) as trials:
            label = Path(tasks).name if isinstance(tasks, str | os.PathLike) else "tasks"
            search = _Search(process, trials, meter, saved, splits, label, progress)
            result = await search.run(meter.metered(maker) if maker else trials.model, candidates)
        if result.finished:
            saved.discard()
        return result


def _identity(task: Task) -> str:
    return digest(task.task, task.answer, task.kind, task.tolerance, task.split, dict(task.replies))


class _Search:
    def __init__(
        self,
        process: AgentProcess,
        trials: Trials,
        meter: CostMeter,
        saved: ProgressFile,
        splits: Mapping[str, list[Task]],
        label: str,
        progress: Progress,
    ) -> None:
        self._process, self._trials, self._meter, self._saved = process, trials, meter, saved
        self._splits, self._label, self._progress = splits, label, progress
        self._history = process._toolbox.services.records.history
        if "start" not in saved.found:
            self._write("start", self._history.head())
        self._start = self._best = self._process._toolbox.layout.seen_by(
            self._history.tree(saved.found["start"]), DEFAULT_USER
        )
        self._tried: list[Candidate] = []

    async def run(self, maker: Model, candidates: int) -> Improvement:
        trials, test, sizes = self._trials, self._splits[TEST], {k: len(v) for k, v in self._splits.items()}
        result = Improvement(
            self._process.name, self._label, trials.model.name, maker.name, self._start.generation, sizes
        )
        try:
            first = await self._measure(self._start, VALIDATION)
            result = replace(result, validation=score_of(first))
            ending = await self._search(maker, candidates)
            before, after = await self._measure(self._start, TEST), await self._measure(self._best, TEST)
        except Waiting as waiting:
            return self._told(result, f"A better candidate waits. {waiting} Then run the same command again.")
        except Stop as stop:
            return self._told(result, f"{stop} The same command then goes on from here.")
        caveats = trials.caveats(test, after)
        if self._best is not self._start and (failed := sum(each.failed for each in before)):
            caveats.append(f"{failed} could not be measured at the start, and count as wrong there.")
        if (
            self._process._toolbox.layout.seen_by(self._history.tree(), DEFAULT_USER).files
            != self._best.files
        ):
            caveats.append(
                "The live agent has changed in other ways meanwhile. These figures leave that out."
            )
        scores = {"before": score_of(before), "after": score_of(after), "comparison": compare(before, after)}
        return self._told(replace(result, finished=True, caveats=caveats, **scores), ending)  # type: ignore[arg-type]

    def _told(self, result: Improvement, ending: str) -> Improvement:
        self._write("spent", None)
        return replace(result, ending=ending, candidates=self._tried, spent=self._meter.spent)

    async def _search(self, maker: Model, candidates: int) -> str:
        """Returns why it ended."""
        for number in range(1, candidates + 1):
            held = await self._measure(self._best, VALIDATION)
            if sum(not each.right and not each.failed for each in held) < 2:
                return "Too few validation tasks are left wrong to show a gain."
            if (key := f"proposal {number}") not in self._saved.found:
                if not self._can_afford(held):
                    return "The rest of the budget was needed for the test."
                examples = await self._examples(number)
                if not (examples[0][1] and not examples[0][1].right):
                    return "No training task fails, so there is nothing to study."
                self._progress(f"Candidate {number}: {maker.name} studies the failures")
                # No user's entries, which the maker could copy into something that all users get.
                shared = self._process._toolbox.layout.seen_by(self._best, None).files
                proposal = await propose(self._trials, maker, shared, examples, self._tried)
                self._write(key, asdict(proposal))
            self._tried.append(tried := await self._try(number, Proposal(**self._saved.found[key]), held))
            self._progress(f"Candidate {number}: {tried.verdict}")
        return f"It reached --candidates, which is {candidates}."

    def _can_afford(self, held: Sequence[Outcome]) -> bool:
        """Whether one more candidate leaves enough for the test, going by what a task has cost so far."""
        score, spent, meter = score_of(held), self._meter.spent, self._meter
        share = (len(held) + ENOUGH_FAILURES + 2 * len(self._splits[TEST])) / len(held)
        dollars, seconds = share * score.dollars, share * score.seconds / self._trials.jobs
        return spent.dollars + dollars <= meter.max_dollars and spent.seconds + seconds <= meter.max_seconds

    async def _examples(self, number: int) -> list[tuple[Task, Outcome | None]]:
        """The training tasks, failures first. They are run only until there are enough failures to study."""
        train, tried = self._splits[TRAIN], list[Outcome]()
        while (
            len(tried) < len(train) and (short := ENOUGH_FAILURES - sum(not each.right for each in tried)) > 0
        ):
            batch = train[len(tried) :][: max(short, self._trials.jobs, len(tried))]
            tried += await self._measure(self._best, TRAIN, batch)
        pairs = list(zip(train, tried, strict=False))
        wrong, right = ([pair for pair in pairs if pair[1].right == wanted] for wanted in (False, True))
        # Each candidate starts at another place, so that makers do not all see the same few.
        rest = train[len(tried) :]
        turn = (number - 1) * ENOUGH_FAILURES % (len(rest) or 1)
        return [*wrong, *((task, None) for task in rest[turn:] + rest[:turn]), *right]

    async def _try(self, number: int, proposal: Proposal, held: list[Outcome]) -> Candidate:
        candidate = Candidate(
            number, proposal.reason, tuple(proposal.edits), readable_diff(self._best.files, proposal.edits)
        )
        if not proposal.edits:
            return replace(candidate, verdict="No change passed the gate.")
        tree = self._best.edited(proposal.edits)
        outcomes = await self._measure(tree, VALIDATION, label=f"Candidate {number}")
        candidate, found = replace(candidate, score=score_of(outcomes)), compare(held, outcomes)
        if len(found.gained) <= len(found.lost):
            return replace(candidate, verdict="Not kept: it is no better on unseen tasks.")
        if found.p > PROMISING or (found.p > SURE and not await self._wins_again(tree, number)):
            return replace(candidate, verdict="Not kept: its gain on unseen tasks could be chance.")
        before, after = score_of(held).right, score_of(outcomes).right
        scores = Scores(before, after, len(held), self._label, self._trials.model.name)
        try:
            generation = await self._keep(proposal, scores)
        except Refusal as refusal:
            return replace(candidate, verdict=f"Not kept: the live agent's gate refused it: {refusal}")
        self._best = replace(tree, generation=generation)
        return replace(candidate, generation=generation, verdict=f"Kept as generation {generation}.")

    async def _wins_again(self, tree: Tree, number: int) -> bool:
        """Among several candidates one will be lucky, and it is unlikely to be so twice."""
        old, new = [
            await self._measure(each, VALIDATION, label=f"Candidate {number}, again", repeat=number)
            for each in (self._best, tree)
        ]
        found = compare(old, new)
        return len(found.gained) > len(found.lost) and found.p <= PROMISING

    async def _keep(self, proposal: Proposal, scores: Scores) -> int:
        # It may have been committed just before an interruption, or by the owner's approval since.
        for change in self._history.changes_to(proposal.edits, after=self._best.generation):
            if change.scores and self._history.before_and_after(change.generation)[1] == proposal.edits:
                return change.generation
        patch = Patch(proposal.edits, self._best.generation, "agent", proposal.reason, scores=scores)
        patch = replace(patch, sources=tuple(proposal.sources), supersedes=tuple(proposal.supersedes))
        return (await self._process._toolbox.gate.submit(patch)).generation

    async def _measure(
        self, tree: Tree, name: str, tasks: Sequence[Task] = (), label: str = "", repeat: int = 0
    ) -> list[Outcome]:
        tasks, prefix = tasks or self._splits[name], f"{digest(dict(tree.files))[:16]} {repeat}"

        def key(task: Task) -> str:
            return f"{prefix} {_identity(task)[:16]}"

        def keep(task: Task, outcome: Outcome) -> None:
            """A task that could not be measured counts as wrong only if that happens again at the next attempt."""
            first = outcome.failed and f"failed {key(task)}" not in found
            self._write(f"failed {key(task)}" if first else key(task), vars(outcome))

        found = self._saved.found
        if new := [task for task in tasks if key(task) not in found]:
            await self._trials.outcomes(
                tree.files, new, f"{label or f'Generation {tree.generation}'}, {name}", keep
            )
        if failed := [found[f"failed {key(task)}"]["error"] for task in tasks if key(task) not in found]:
            raise SelfmodError(
                f"A task could not be measured: {failed[0]} The same command tries it once more."
            )
        return [Outcome(**found[key(task)]) for task in tasks]

    def _write(self, key: str, value: Json) -> None:
        self._saved.write(key, value, self._meter.spent)
