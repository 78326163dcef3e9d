"""Decides when the owner is asked, and asks each question once."""

import inspect
import logging
import secrets
from collections.abc import Sequence
from dataclasses import replace

from selfmod.core.approvals import Approval, Decision, OnApproval
from selfmod.core.errors import ConfigError, Refusal, Waiting
from selfmod.core.names import DEFAULT_USER
from selfmod.core.needs import Needs
from selfmod.core.tree import Check, Patch
from selfmod.gate.files import Change, Layout
from selfmod.services import Services

log = logging.getLogger("selfmod")


class Asker:
    def __init__(self, services: Services, layout: Layout, callback: OnApproval | None) -> None:
        self._services, self._layout = services, layout
        self._approvals = services.records.approvals
        self._callback = callback

    def must_ask(self, change: Change, authority: Needs) -> bool:
        """Raises `Waiting` or `Refusal` if the same change is pending or has been turned down."""
        patch, policy = change.patch, self._services.config.approval
        # The owner's own patch may be an import, which somebody else wrote.
        if not (
            authority
            or (
                patch.author == "agent"
                and (policy == "always" or (policy == "risky" and self._is_risky(change)))
            )
        ):
            return False
        if policy == "never":
            raise Refusal(f"the owner has not granted: {authority}. Do without it.")
        earlier = self._approvals.latest(patch.key) or self._asked_by_call(patch)
        if earlier and earlier.status == "failed" and earlier.run == patch.run and patch.run:
            raise Refusal(f"the owner approved this, and then it was refused: {earlier.verdict}")
        if earlier:  # The owner's reason may be about the user that it was given to.
            self._require_open(
                earlier if earlier.user == patch.user else replace(earlier, verdict="it is not shown")
            )
        return True

    async def ask_about_change(self, change: Change, authority: Needs, checks: list[Check]) -> Approval:
        """Returns only if the callback approves, with the item still pending: the commit closes it."""
        patch = change.patch
        approval = Approval(
            secrets.token_hex(4),
            "change",
            patch.reason,
            self._services.clock.now(),
            patch.user,
            patch.run,
            authority=authority,
            sources=patch.sources,
            patch=patch,
            diff=self._layout.diff(change.before.files, patch.edits),
            checks=tuple(checks),
        )
        # A run waits for any other change, and would ask for it again if that were replaced.
        await self._ask(approval, patch.key, self.for_later(patch))
        return approval

    def for_later(self, patch: Patch) -> list[str]:
        """The paths of the patch that no task needs in order to finish."""
        return [path for path in patch.edits if (kind := self._layout.find(path)) and not kind.needed_now]

    async def confirm(self, wanted: Approval, key: str) -> None:
        """Returns once the owner has confirmed the one call that `key` stands for."""
        approval = self._approvals.latest(key)
        if approval:
            self._require_open(approval)
        if not approval or approval.status != "approved":
            approval = replace(wanted, id=secrets.token_hex(4))
            await self._ask(approval, key)
        self._approvals.close(approval.id)

    def _asked_by_call(self, patch: Patch) -> Approval | None:
        """What this very call asked before its run waited. Where its files go may have changed meanwhile."""
        asked = self._approvals.of_runs([patch.run]) if patch.run and patch.call else []
        same = (
            each
            for each in asked
            if each.patch and (each.patch.call, each.patch.base) == (patch.call, patch.base)
        )
        return next(same, None)

    def _is_risky(self, change: Change) -> bool:
        """Whether untrusted text may be steering later conversations, or one user changing what all have."""
        patch = change.patch
        named = patch.user not in (None, DEFAULT_USER) and not self._services.config.open_mode.share_tools
        for path in patch.edits:
            kind = self._layout.kind_of(path)
            shared = any(kind.owner(path, text) is None for text in change.texts(path))
            if (patch.sources and kind.steers) or (named and shared and not kind.is_open_to_all(path)):
                return True
        return False

    def _require_open(self, approval: Approval) -> None:
        if approval.status == "pending":
            raise _waiting(approval.id)
        if approval.status == "rejected":
            reason = approval.verdict or "none was given"
            raise Refusal(
                f"the owner rejected this {approval.kind}. Reason: {reason}\nDo not ask for it again."
            )

    async def _ask(self, approval: Approval, key: str, replaces: Sequence[str] = ()) -> None:
        if (pending := self._approvals.add(approval, key, replaces)) != approval.id:
            raise _waiting(pending)
        decision = await self._decision(approval)
        if decision is False or isinstance(decision, str):
            try:
                self._approvals.decide(approval.id, "rejected", self._services.secrets.redact(decision or ""))
            except ConfigError:
                raise _waiting(approval.id) from None  # It was decided elsewhere meanwhile, and that stands.
        current = self._approvals.get(approval.id)
        if decision is True and current.status == "pending":
            return
        self._require_open(current)
        raise _waiting(approval.id)

    async def _decision(self, approval: Approval) -> Decision:
        try:
            decision = self._callback(approval) if self._callback else None
            return await decision if inspect.isawaitable(decision) else decision
        except Exception:
            log.exception("on_approval failed, so %s stays pending", approval.id)
            return None


def _waiting(approval_id: str) -> Waiting:
    return Waiting(f"The owner has to decide on {approval_id}. `selfmod pending` shows it.", approval_id)
