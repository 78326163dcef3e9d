"""A new version of a tool that keeps failing in real use is reverted by the host."""

import builtins
import logging
import re
from dataclasses import replace

from selfmod.core.cases import CallCase
from selfmod.core.errors import Refusal
from selfmod.core.events import Emit
from selfmod.core.names import tool_path
from selfmod.gate.catalog import Bundle
from selfmod.gate.gate import Gate
from selfmod.gate.kit import Kit
from selfmod.gate.trying import replay
from selfmod.sandbox import Outcome
from selfmod.store.history import Version

STRIKES = 3
SUCCESSES = 10

# With no earlier version to compare, these are more often the doing of the arguments, or of a missing file.
_EXCUSABLE = {"ValueError", "LookupError", "ArithmeticError", "OSError"}
_REJECTED_ARGUMENTS = re.compile(r"\n\s+(.*: )?raise (ValueError|TypeError)\b(?!.*\n  File )", re.DOTALL)

log = logging.getLogger("selfmod")


def on_probation(kit: Kit, bundle: Bundle) -> list[Version]:
    """While it is on probation, its version and any before that. An undo puts nothing on probation."""
    record = kit.records.versions.get(bundle.name, bundle.version)
    if record.calls - record.failures >= SUCCESSES:
        return []
    versions = kit.records.history.versions(tool_path(bundle.name), 2)
    current = versions and versions[0].text == bundle.code.sources[bundle.name]
    return versions if current and versions[0].kind == "change" else []


async def judge(gate: Gate, bundle: Bundle, call: CallCase, outcome: Outcome, emit: Emit) -> str:
    """Count a failed call against the version that caused it. Returns what to tell the model, if anything."""
    kit = gate.kit
    if not kit.config.is_open or _REJECTED_ARGUMENTS.search(outcome.error):
        return ""
    catalog = kit.catalog()
    suspects = [catalog.bundle(name) for name in bundle.code.sources if name in catalog.made]
    if bundle.name not in catalog.made or catalog.bundle(bundle.name) != bundle:
        return ""
    for suspect in suspects:
        if (versions := on_probation(kit, suspect)) and await _caused(
            kit, suspect, versions, bundle, call, outcome
        ):
            kit.records.versions.add(suspect.name, suspect.version, strikes=1)
            if kit.records.versions.get(suspect.name, suspect.version).strikes >= STRIKES:
                return await _withdraw(gate, suspect, versions[0].generation, outcome, emit)
            break
    return ""


async def _caused(
    kit: Kit, suspect: Bundle, versions: list[Version], bundle: Bundle, call: CallCase, outcome: Outcome
) -> bool:
    """It did if the same call succeeds with the version before it."""
    previous = versions[1].text if len(versions) > 1 else None
    if previous is not None:
        earlier = kit.catalog_of(kit.catalog().tree.edited({tool_path(suspect.name): previous})).bundle(
            bundle.name
        )
        if not earlier.needs.folders and not kit.lacking(earlier.needs):
            async with kit.trial_worker(earlier, call.user or "") as worker:
                before, complete = await replay(kit, worker, earlier, call)
            if not before.fault and complete:
                # Recorded, so that the gate refuses the same fault from now on.
                kit.records.cases.record(bundle.name, replace(call, returns=before.value))
                return True
            if complete and before.fault != "arguments":
                return False
    return suspect == bundle and _EXCUSABLE.isdisjoint(outcome.raised)


async def _withdraw(gate: Gate, suspect: Bundle, generation: int, outcome: Outcome, emit: Emit) -> str:
    # Only the kind of failure goes into the history: its message may hold a user's data.
    last = outcome.raised[0] if outcome.raised and outcome.raised[0] in vars(builtins) else outcome.fault
    reason = f"{suspect.name} failed {STRIKES} real calls on probation (last: {last})"
    try:
        undone = await gate.revert(generation, f"Revert generation {generation}: {reason}", "host", emit)
    except Refusal as refusal:
        log.warning("%s: %s, and cannot be reverted: %s", gate.kit.records.name, reason, refusal)
        return f"{reason}, and cannot be reverted: {refusal} Mend it with update_tool."
    log.warning("%s: %s", gate.kit.records.name, undone.reason)
    fate = (
        "is back at its previous version" if suspect.name in gate.kit.catalog().made else "has been removed"
    )
    return f"{reason}, so it {fate} (generation {undone.generation})."
