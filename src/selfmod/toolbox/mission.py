"""How far an agent's mission has come."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from selfmod.core.cases import digest
from selfmod.core.messages import Json
from selfmod.gate import Kit


@dataclass(frozen=True)
class Mission:
    """`verdict` is the judge's last, on the work for the user `judged_for`."""

    objective: str
    success_criteria: str
    state: Literal["active", "achieved", "exhausted", "expired"]
    started: datetime
    invocations: int
    verdict: str
    judged_for: str | None


def mission_mark(kit: Kit) -> str:
    """A new objective, or new criteria, start afresh."""
    assert kit.config.mission is not None
    return f"mission {digest(kit.config.mission.objective, kit.config.mission.success_criteria)[:16]}"


def mission_state(kit: Kit) -> Mission | None:
    config, now = kit.config.mission, kit.clock.now()
    if not (config and config.enabled):
        return None
    stored: dict[str, Json] = kit.records.marks.get(
        mission_mark(kit), lambda: {"started": now.isoformat(), "invocations": 0}
    )
    started = datetime.fromisoformat(stored["started"])
    state: Literal["active", "achieved", "exhausted", "expired"] = "active"
    if stored.get("achieved"):
        state = "achieved"
    elif 0 < config.max_invocations <= stored["invocations"]:
        state = "exhausted"
    elif config.timeout_hours and now - started >= timedelta(hours=config.timeout_hours):
        state = "expired"
    judged = kit.records.runs.get(stored.get("run", ""))
    asides = [entry.body for entry in kit.records.journal.of_run(judged.id, "aside")] if judged else []
    # The verdict stays in its user's journal, so that it is erased with them.
    verdict = getattr(asides[-1], "answer", "") if asides else ""
    return Mission(
        config.objective,
        config.success_criteria,
        state,
        started,
        stored["invocations"],
        verdict,
        judged.user if judged else None,
    )
