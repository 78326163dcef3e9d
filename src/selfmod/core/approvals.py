"""Something that waits for the owner's decision."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, TypeAlias

from selfmod.core.messages import Json
from selfmod.core.needs import Needs
from selfmod.core.tree import Check, Patch


@dataclass(frozen=True)
class Approval:
    """A change, with its `patch` and `diff`, or an irreversible call, with its `tool` and `arguments`.

    `authority` is what a change asks for beyond the owner's grants, or what a call may use. `sources` are the
    untrusted texts that its conversation had read. `verdict` is why it was rejected, or why it failed once approved.
    """

    id: str
    kind: Literal["change", "call"]
    reason: str
    time: datetime
    user: str | None
    run: str | None
    authority: Needs
    sources: tuple[str, ...] = ()
    patch: Patch | None = None
    diff: str = ""
    checks: tuple[Check, ...] = ()
    tool: str | None = None
    arguments: dict[str, Json] = field(default_factory=dict)
    status: Literal["pending", "approved", "rejected", "failed", "closed"] = "pending"
    verdict: str = ""


Decision: TypeAlias = bool | str | None
"""True approves. False, or a text that gives the reason, rejects. None leaves it pending."""

OnApproval: TypeAlias = Callable[[Approval], Decision | Awaitable[Decision]]
