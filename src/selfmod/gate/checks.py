"""What the gate tries for a patch, and what it finds."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from selfmod.core.errors import Refusal
from selfmod.core.events import Checked, Emit, ignore
from selfmod.core.secrets import Secrets
from selfmod.core.tree import Check


@dataclass
class Report:
    """The checks of one patch. `superseded` describes, by id, the cases that it is let off."""

    secrets: Secrets
    emit: Emit = ignore
    checks: list[Check] = field(default_factory=list)
    superseded: dict[str, str] = field(default_factory=dict)
    after_commit: list[Callable[[], None]] = field(default_factory=list)

    def found(self, path: str, name: str, fault: str, detail: str = "") -> None:
        """Record a check, with `detail` if it has no `fault`. Raises `Refusal` if it has one."""
        check = Check(path, name, not fault, self.secrets.redact(fault or detail))
        self.emit(Checked(check))
        if fault:
            raise Refusal(check.detail)
        self.checks.append(check)


class Trial(Protocol):
    """The checks of one file. It holds all that they depend on, so while it stays equal, their results hold."""

    def read(self, report: Report) -> None:
        """The checks that run no code."""

    async def run(self, report: Report) -> None: ...
