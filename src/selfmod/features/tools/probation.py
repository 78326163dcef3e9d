"""A new version of a tool that keeps failing in real use is reverted by the host."""

import builtins
import logging
import re
from dataclasses import replace

from selfmod.core.cases import CallCase
from selfmod.core.digest import digest
from selfmod.core.errors import Refusal, SandboxError
from selfmod.core.events import Emit
from selfmod.core.names import DEFAULT_USER
from selfmod.core.tree import Patch
from selfmod.features.tools.catalog import Bundle
from selfmod.features.tools.replay import replay
from selfmod.features.tools.toolset import ToolSet
from selfmod.sandbox import Outcome
from selfmod.store.history import Version

STRIKES = 3
SUCCESSES = 10
LOOK_BACK = 5
UNDO_LOOK_BACK = 200

# With no earlier version to compare, these are more often the doing of the arguments, or of a missing file.
_EXCUSABLE = {"ValueError", "TypeError", "LookupError", "ArithmeticError", "OSError"}
_REJECTED_ARGUMENTS = re.compile(r"\n\s+(.*: )?raise (ValueError|TypeError)\b.*(\n(?!  File ).*)*\Z")

log = logging.getLogger("selfmod")


def _successes(tools: ToolSet, bundle: Bundle, text: str) -> int:
    record = tools.records.versions.get(bundle.key, digest(text))
    return record.calls - record.failures


def on_probation(tools: ToolSet, bundle: Bundle) -> list[Version]:
    """While it is on probation, its version and some that came before the change which made it.

    The owner's undo brings a version back with the standing that it had. One that the host fell back on is left alone.
    """
    text = bundle.code.sources[bundle.name]
    if _successes(tools, bundle, text) >= SUCCESSES:
        return []
    history, path = tools.records.history, bundle.path
    versions = history.versions(path, LOOK_BACK + 1)
    if not versions or versions[0].text != text:
        return []
    if versions[0].kind != "change":
        versions = history.versions(path, UNDO_LOOK_BACK)
    for age, version in enumerate(versions):
        if version.text == text and version.author == "host":
            break
        if version.text == text and version.kind == "change":
            return [versions[0], *versions[age + 1 :][:LOOK_BACK]]
    return []


async def judge(tools: ToolSet, bundle: Bundle, call: CallCase, outcome: Outcome, emit: Emit) -> str:
    """Count a failed call against the version that caused it. Returns what to tell the model, if anything."""
    catalog = tools.catalog(bundle.user)
    current = bundle.name in catalog.own and catalog.bundle(bundle.name) == bundle
    if not tools.config.is_open or not current or _REJECTED_ARGUMENTS.search(outcome.error):
        return ""
    for suspect in [catalog.bundle(name) for name in bundle.code.sources if name in catalog.own]:
        versions = on_probation(tools, suspect)
        try:
            refuge = await _refuge(tools, suspect, versions, bundle, call, outcome) if versions else None
        except SandboxError:  # Without the comparison, nothing is known against this version.
            break
        if refuge:
            tools.records.versions.strike(suspect.key, suspect.version)
            if tools.records.versions.get(suspect.key, suspect.version).strikes < STRIKES:
                break
            return await _withdraw(tools, suspect, versions[0].generation, refuge.text, outcome, emit)
    return ""


async def _refuge(
    tools: ToolSet, suspect: Bundle, versions: list[Version], bundle: Bundle, call: CallCase, outcome: Outcome
) -> Version | None:
    """The version to go back to, if `suspect` is to blame: the newest with which the same call succeeds."""
    compared = False
    for version in versions[1:]:
        if version.text is None:
            break
        earlier = tools.catalog(bundle.user).with_tool(suspect.name, version.text).bundle(bundle.name)
        if earlier.needs.folders or tools.lacking(earlier):
            break
        async with tools.trial_worker(earlier, call.user or "") as worker:
            before, complete = await replay(tools, worker, earlier, call)
        if not complete or before.fault == "arguments":
            break
        if not before.fault:
            # So the gate knows this fault.
            tools.records.cases.record(bundle.key, replace(call, returns=None))
            return version
        compared = True
        if _successes(tools, suspect, version.text) >= SUCCESSES:
            break
    # Nor is one user's call alone reason enough to take away what all have.
    alone = not suspect.user and tools.home_for(call.user or DEFAULT_USER)
    if compared or alone or suspect != bundle or not _EXCUSABLE.isdisjoint(outcome.raised):
        return None
    if len(versions) > 1 and versions[1].text is not None:
        return versions[1]
    # A tool that has worked is better than none.
    worked = _successes(tools, suspect, suspect.code.sources[suspect.name])
    return None if worked else versions[0]._replace(text=None)


async def _withdraw(
    tools: ToolSet, suspect: Bundle, generation: int, text: str | None, outcome: Outcome, emit: Emit
) -> str:
    name = suspect.name
    # Only the kind of failure goes into the history: its message may hold a user's data.
    last = next((kind for kind in outcome.raised if kind in vars(builtins)), outcome.fault)
    reason = f"{name} failed {STRIKES} real calls on probation (last: {last})"
    patch = Patch(
        {suspect.path: text}, generation, "host", f"Revert generation {generation}: {reason}", "revert"
    )
    try:
        undone = await tools.toolbox.gate.submit(patch, emit)
    except Refusal as refusal:
        log.warning("%s: %s, and cannot be reverted: %s", tools.records.name, reason, refusal)
        return f"{reason}, and cannot be reverted: {refusal} Mend it with update_tool."
    log.warning("%s: %s", tools.records.name, undone.reason)
    fate = "has been removed" if text is None else "is back at an earlier version"
    return f"{reason}, so it {fate} (generation {undone.generation})."
