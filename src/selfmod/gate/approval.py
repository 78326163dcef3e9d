"""Decides when the owner is asked, and asks each question once."""

import inspect
import logging
import secrets
from dataclasses import replace

from selfmod.core.approvals import Approval, Decision, OnApproval
from selfmod.core.cases import digest
from selfmod.core.errors import ConfigError, Refusal, Waiting
from selfmod.core.names import tool_at
from selfmod.core.needs import Needs
from selfmod.core.tree import Check, Patch, Tree
from selfmod.gate.kit import Kit
from selfmod.programs.source import readable_diff

log = logging.getLogger("selfmod")


class Asker:
    def __init__(self, kit: Kit, callback: OnApproval | None) -> None:
        self._kit = kit
        self._approvals = kit.records.approvals
        self._callback = callback

    def must_ask(self, patch: Patch, authority: Needs) -> bool:
        """Raises `Waiting` or `Refusal` if the same change is pending or has been turned down."""
        policy = self._kit.config.approval
        # A tool only runs when it is called. All else steers every later conversation.
        swayed = policy == "risky" and patch.sources and not all(map(tool_at, patch.edits))
        # The owner's own patch may be an import, which somebody else wrote.
        if not (authority or (patch.author == "agent" and (swayed or policy == "always"))):
            return False
        if policy == "never":
            raise Refusal(f"the owner has not granted: {authority}. Do without it.")
        earlier = self._approvals.latest(digest(dict(patch.edits)))
        if earlier and earlier.status == "failed" and earlier.run == patch.run and patch.run:
            raise Refusal(f"the owner approved this, and then it was refused: {earlier.verdict}")
        if earlier:  # The owner's reason may be about the user that it was given to.
            self._require_open(
                earlier if earlier.user == patch.user else replace(earlier, verdict="it is not shown")
            )
        return True

    async def ask_about_change(
        self, patch: Patch, tree: Tree, authority: Needs, checks: list[Check]
    ) -> Approval:
        """Returns only if the callback approves, with the item still pending: the commit closes it."""
        approval = Approval(
            *(secrets.token_hex(4), "change", patch.reason, self._kit.clock.now(), patch.user, patch.run),
            authority=authority,
            sources=patch.sources,
            patch=patch,
            diff=readable_diff(tree.files, patch.edits),
            checks=tuple(checks),
        )
        await self._ask(approval, digest(dict(patch.edits)))
        return approval

    async def confirm(self, wanted: Approval, key: str) -> None:
        """Returns once the owner has confirmed the one call that `key` stands for."""
        approval = self._approvals.latest(key)
        if approval:
            self._require_open(approval)
        if not approval or approval.status != "approved":
            approval = replace(wanted, id=secrets.token_hex(4))
            await self._ask(approval, key)
        self._approvals.close(approval.id)

    def _require_open(self, approval: Approval) -> None:
        if approval.status == "pending":
            raise _waiting(approval.id)
        if approval.status == "rejected":
            reason = approval.verdict or "none was given"
            raise Refusal(
                f"the owner rejected this {approval.kind}. Reason: {reason}\nDo not ask for it again."
            )

    async def _ask(self, approval: Approval, key: str) -> None:
        if (pending := self._approvals.add(approval, key)) != approval.id:
            raise _waiting(pending)
        decision = await self._decision(approval)
        if decision is False or isinstance(decision, str):
            try:
                self._approvals.decide(approval.id, "rejected", self._kit.secrets.redact(decision or ""))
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
