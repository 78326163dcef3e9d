"""Takes a patch through the rules, the checks and the owner's approval, and commits it."""

from collections.abc import Mapping, Sequence
from functools import partial, reduce
from operator import or_

from selfmod.core.approvals import Approval, OnApproval
from selfmod.core.errors import ConfigError, Conflict, Refusal
from selfmod.core.events import Changed, Emit, ignore
from selfmod.core.names import tool_at
from selfmod.core.needs import Needs
from selfmod.core.text import clip, well_formed
from selfmod.core.tree import Check, Generation, Patch
from selfmod.gate import checks, rules
from selfmod.gate.approval import Asker
from selfmod.gate.catalog import Catalog
from selfmod.gate.kit import Kit
from selfmod.gate.programs import check_program
from selfmod.gate.wires import servers_to_approve
from selfmod.programs.source import PROGRAM
from selfmod.sandbox import retry_if_lost

_DEFERRED = "The other checks run after approval, when its packages may be installed."


class Gate:
    def __init__(self, kit: Kit, on_approval: OnApproval | None = None) -> None:
        self.kit = kit
        self.asker = Asker(kit, on_approval)

    async def submit(self, patch: Patch, emit: Emit = ignore, approval: Approval | None = None) -> Generation:
        """The generation that `patch` became. Raises `Refusal` or `Waiting`, and then nothing has changed."""
        kit, tried = self.kit, None
        try:
            # The tree can move while checks run, so go round until all that was found is true of the tree at commit.
            while True:
                before = kit.catalog()
                after = kit.catalog_of(before.tree.edited(patch.edits))
                rules.enforce(kit, patch, before, after)
                authority = self._authority(patch, after, approval)
                ask = approval is None and self.asker.must_ask(patch, authority)
                trials = checks.plan(kit, patch, before, after)
                if trials != tried:
                    deferred = bool(ask and authority.packages)
                    found = await retry_if_lost(partial(self._examine, patch, trials, deferred, emit))
                    if not deferred:
                        tried = trials
                if ask:
                    approval = await self.asker.ask_about_change(patch, before.tree, authority, found.checks)
                elif generation := self._commit(patch, before.tree.generation, found, approval):
                    emit(Changed(generation))
                    return generation
        except Refusal as refusal:
            if approval and kit.records.approvals.is_pending(approval.id):
                kit.records.approvals.decide(approval.id, "failed", well_formed(str(refusal)))
            raise

    async def approve(self, approval_id: str) -> Approval:
        """A change is committed now, if it still passes. A call is made when its run goes on."""
        approvals = self.kit.records.approvals
        approval = approvals.get(approval_id)
        if approval.status != "pending":
            raise ConfigError(f"{approval_id} is not pending: it is {approval.status}.")
        if approval.patch:
            await self.submit(approval.patch, approval=approval)
        else:
            approvals.decide(approval_id, "approved")
        return approvals.get(approval_id)

    def reject(self, approval_id: str, reason: str = "") -> Approval:
        approvals = self.kit.records.approvals
        approvals.decide(approvals.get(approval_id).id, "rejected", self._clean(reason))
        return approvals.get(approval_id)

    async def revert(self, generation: int, reason: str = "") -> Generation:
        """Undo that one change, and keep those that came after it."""
        history = self.kit.records.history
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
        history = self.kit.records.history
        tree = history.tree()
        edits = tree.edits_to(history.tree(generation))
        reason = reason or f"Roll back to generation {generation}"
        return await self.submit(Patch(edits, tree.generation, "owner", reason, "rollback"))

    def seed(self, files: Mapping[str, str], granted: Sequence[Mapping[str, Sequence[str]]]) -> None:
        """Start a trial copy with a tree, and with what approvals have granted. Both have passed a gate before."""
        assert self.kit.seclusion
        lists = {
            kind: list(items) for kind, items in vars(reduce(or_, map(Needs.of, granted), Needs())).items()
        }
        new = Generation(1, "host", "rollback", "Copy the agent", self.kit.clock.now(), (), granted=lists)
        self.kit.records.history.commit(Patch(files, 0, "host", new.reason, "rollback"), new)

    async def _examine(
        self, patch: Patch, trials: list[checks.Trial], deferred: bool, emit: Emit
    ) -> checks.Examination:
        found = checks.Examination(self.kit, patch.user, patch.supersedes, emit)
        for trial in trials:
            found.read(trial)
        if patch.kind == "change" and (source := patch.edits.get(PROGRAM)):
            await check_program(self.kit, source, partial(found.found, PROGRAM))
        if deferred:
            found.checks.append(Check("", "deferred", True, _DEFERRED))
        else:
            for trial in trials:
                await found.run(trial)
        return found

    def _authority(self, patch: Patch, after: Catalog, approval: Approval | None) -> Needs:
        """What the patch's tools declare beyond the grants."""
        names = [name for path in patch.edits if (name := tool_at(path)) and name in after.made]
        if patch.kind != "change":
            return Needs()
        authority = self.kit.lacking(reduce(or_, (after.bundle(name).needs for name in names), Needs()))
        if authority:
            self.kit.grants.require_grantable(authority, self.kit.granted())
        authority |= servers_to_approve(self.kit, patch)
        if approval and (more := self.kit.grants.missing(authority, approval.authority)):
            raise Refusal(f"the grants have changed since this was proposed, and it now also needs: {more}.")
        return authority

    def _commit(
        self, patch: Patch, head: int, found: checks.Examination, approval: Approval | None
    ) -> Generation | None:
        records = self.kit.records
        granted = (
            {kind: list(items) for kind, items in vars(approval.authority).items() if items}
            if approval
            else {}
        )
        new = Generation(
            *(head + 1, patch.author, patch.kind, self._clean(patch.reason), self.kit.clock.now()),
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
        for name, (bundle, standing) in found.passed.items():
            records.versions.set(name, bundle.version, **standing)
        return new

    def _clean(self, text: str) -> str:
        return clip(self.kit.secrets.redact(well_formed(text)), 10_000)
