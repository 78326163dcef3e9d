"""Takes a patch through the rules, the checks and the owner's approval, and commits it."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, lru_cache, partial, reduce
from operator import or_

from selfmod.core.approvals import Approval, OnApproval
from selfmod.core.errors import Conflict, Refusal, WrongState
from selfmod.core.events import Changed, Emit, ignore
from selfmod.core.needs import Needs
from selfmod.core.text import clip, well_formed
from selfmod.core.tree import Check, Generation, Patch
from selfmod.gate import rules
from selfmod.gate.approval import Asker
from selfmod.gate.checks import Report, Trial
from selfmod.gate.files import Change, Layout
from selfmod.sandbox import retry_if_lost
from selfmod.services import Services

_DEFERRED = "The other checks run after approval, when its packages may be installed."


class Gate:
    def __init__(self, services: Services, layout: Layout, on_approval: OnApproval | None = None) -> None:
        self._services, self.layout = services, layout
        self.asker = Asker(services, layout, on_approval)

    @cached_property
    def _granted(self) -> Callable[[int, str | None], Needs]:
        return lru_cache(maxsize=256)(self._work_out_granted)

    def granted(self, user: str | None) -> Needs:
        """The owner's grants, and those from approvals that a file which `user` sees still declares."""
        return self._granted(self._services.records.history.head(), user)

    def approved(self) -> Needs:
        """All that approvals have ever granted."""
        return reduce(or_, map(Needs.of, self._services.records.history.granted()), Needs())

    def lacking(self, needs: Needs, user: str | None) -> Needs:
        """What is declared and not granted."""
        return self._services.grants.lacking(needs, self.granted(user)) if needs else needs

    async def submit(
        self, patch: Patch, emit: Emit = ignore, approval: Approval | None = None, grants: Needs | None = None
    ) -> Generation:
        """The generation that `patch` became. Raises `Refusal` or `Waiting`, and then nothing has changed.

        It records what its approval grants, or else `grants`, which the owner has approved before.
        """
        services, tried = self._services, None
        try:
            # The tree can move while checks run, so go round until all that was found is true of the tree at commit.
            while True:
                before = services.records.history.tree()
                change = Change(patch, before, before.edited(patch.edits))
                rules.enforce(services, self.layout, change)
                # Undoing needs no grant and runs no agent code, so that it works however broken that code is.
                kinds = self.layout.kinds if patch.kind == "change" else ()
                authority = reduce(or_, (kind.needs(change) for kind in kinds), Needs())
                if approval and (more := services.grants.missing(authority, approval.authority)):
                    raise Refusal(
                        f"the grants have changed since this was proposed, and it now also needs: {more}."
                    )
                ask = approval is None and self.asker.must_ask(change, authority)
                trials = [trial for kind in kinds for trial in kind.trials(change)]
                if trials != tried:
                    deferred = bool(ask and authority.packages)
                    found = await retry_if_lost(partial(self._examine, trials, deferred, emit))
                    if not deferred:
                        tried = trials
                if ask:
                    approval = await self.asker.ask_about_change(change, authority, found.checks)
                elif generation := self._commit(patch, before.generation, found, approval, grants):
                    emit(Changed(generation))
                    return generation
        except Refusal as refusal:
            if approval and services.records.approvals.is_pending(approval.id):
                services.records.approvals.decide(approval.id, "failed", well_formed(str(refusal)))
            raise

    async def approve(self, approval_id: str) -> Approval:
        """A change is committed now, if it still passes. A call is made when its run goes on."""
        approvals = self._services.records.approvals
        approval = approvals.get(approval_id)
        if approval.status != "pending":
            raise WrongState(f"{approval_id} is not pending: it is {approval.status}.")
        if approval.patch:
            await self.submit(approval.patch, approval=approval)
        else:
            approvals.decide(approval_id, "approved")
        return approvals.get(approval_id)

    def reject(self, approval_id: str, reason: str = "") -> Approval:
        approvals = self._services.records.approvals
        approvals.decide(approvals.get(approval_id).id, "rejected", self._clean(reason))
        return approvals.get(approval_id)

    async def revert(self, generation: int, reason: str = "") -> Generation:
        """Undo that one change, and keep those that came after it."""
        history = self._services.records.history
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
        history = self._services.records.history
        tree = history.tree()
        edits = tree.edits_to(history.tree(generation))
        reason = reason or f"Roll back to generation {generation}"
        return await self.submit(Patch(edits, tree.generation, "owner", reason, "rollback"))

    def seed(self, files: Mapping[str, str], approved: Needs) -> None:
        """Start a trial copy with a tree, and with what approvals have granted. Both have passed a gate before."""
        assert self._services.isolation
        lists = {kind: list(items) for kind, items in vars(approved).items()}
        new = Generation(
            1, "host", "rollback", "Copy the agent", self._services.clock.now(), (), granted=lists
        )
        self._services.records.history.commit(Patch(files, 0, "host", new.reason, "rollback"), new)

    async def _examine(self, trials: Sequence[Trial], deferred: bool, emit: Emit) -> Report:
        report = Report(self._services.secrets, emit)
        for trial in trials:
            trial.read(report)
        if deferred:
            report.checks.append(Check("", "deferred", True, _DEFERRED))
        for trial in () if deferred else trials:
            await trial.run(report)
        return report

    def _work_out_granted(self, generation: int, user: str | None) -> Needs:
        grants = self._services.grants
        if not (approved := self.approved()):
            return grants.owners
        declared = (needs for kind in self.layout.kinds for needs in kind.declared(user))
        resolved = (grants.resolve(needs, grants.owners | approved) for needs in declared)
        return grants.owners | approved & reduce(or_, resolved, Needs())

    def _commit(
        self, patch: Patch, head: int, found: Report, approval: Approval | None, grants: Needs | None
    ) -> Generation | None:
        records = self._services.records
        granted = {
            kind: list(items)
            for kind, items in vars(approval.authority if approval else grants or Needs()).items()
            if items
        }
        new = Generation(
            head + 1,
            patch.author,
            patch.kind,
            self._clean(patch.reason),
            self._services.clock.now(),
            paths=tuple(sorted(patch.edits)),
            checks=tuple(found.checks),
            user=patch.user,
            run=patch.run,
            superseded=tuple(found.superseded.values()),
            sources=patch.sources,
            approval=approval.id if approval else None,
            granted=granted or None,
            scores=patch.scores,
        )
        if not records.history.commit(patch, new):
            return None
        records.cases.drop(found.superseded.keys())
        for finish in found.after_commit:
            finish()
        return new

    def _clean(self, text: str) -> str:
        return clip(self._services.secrets.redact(well_formed(text)), 10_000)
