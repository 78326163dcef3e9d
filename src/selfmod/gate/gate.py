"""Takes a patch through the rules and the checks, and commits it."""

from contextlib import aclosing
from dataclasses import dataclass, replace

from selfmod.core.clock import Clock
from selfmod.core.config import ProcessConfig
from selfmod.core.errors import Conflict, Refusal
from selfmod.core.events import Changed, Checked, Emit, ignore
from selfmod.core.tree import Check, Generation, Patch
from selfmod.gate import checks, rules
from selfmod.sandbox import Sandbox, Scope
from selfmod.store import Records


@dataclass(frozen=True)
class Gate:
    config: ProcessConfig
    records: Records
    sandbox: Sandbox
    scope: Scope
    clock: Clock

    async def submit(self, patch: Patch, emit: Emit = ignore) -> Generation:
        """The generation that `patch` became. Raises `Refusal`, and then nothing has changed."""
        history = self.records.history
        tried: list[checks.Trial] = []
        results: list[Check] = []
        # The tree can move while checks run, so go round until the rules and results are of the tree at commit.
        while True:
            tree = history.tree()
            rules.enforce(patch, tree, self.config, history)
            trials = checks.plan(patch, tree)
            if trials != tried:
                tried, results = trials, await self._check(trials, patch, emit)
            if generation := history.commit(patch, results, tree.generation, self.clock.now()):
                emit(Changed(generation))
                return generation

    async def revert(self, generation: int, reason: str = "") -> Generation:
        """Undo that one change, and keep those that came after it."""
        history = self.records.history
        tree = history.tree()
        before, after = history.before_and_after(generation)
        if moved := [path for path, text in after.items() if tree.files.get(path) != text]:
            last = history.changes_to(moved, after=generation)[-1].generation
            raise Conflict(
                f"{moved[0]} has changed since generation {generation}, last in generation {last}. "
                f"Revert that first, or roll back to {generation - 1}."
            )
        reason = reason or f"Revert generation {generation}"
        return await self.submit(Patch(before, tree.generation, "owner", reason, "revert"))

    async def rollback(self, generation: int = 0, reason: str = "") -> Generation:
        """Return to that snapshot. It is recorded even if no file differs, since it resets `max_rebuilds`."""
        history = self.records.history
        tree = history.tree()
        edits = tree.edits_to(history.tree(generation))
        reason = reason or f"Roll back to generation {generation}"
        return await self.submit(Patch(edits, tree.generation, "owner", reason, "rollback"))

    async def _check(self, trials: list[checks.Trial], patch: Patch, emit: Emit) -> list[Check]:
        results = []
        for trial in trials:
            async with aclosing(
                checks.run(trial, self.sandbox, replace(self.scope, user=patch.user or ""))
            ) as run:
                async for check in run:
                    emit(Checked(check))
                    if not check.passed:
                        raise Refusal(check.detail)
                    results.append(check)
        return results
