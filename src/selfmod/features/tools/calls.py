"""Makes one real call to a tool of the owner's or the agent's, and keeps the record of it."""

import asyncio
import json
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

from selfmod.authority.host_calls import LiveHostCalls
from selfmod.core.cases import CallCase
from selfmod.core.digest import digest
from selfmod.core.errors import Refusal, Stop, Waiting
from selfmod.core.messages import Json
from selfmod.core.text import clip
from selfmod.core.tree import diff
from selfmod.features.base import Caller, Failure
from selfmod.features.tools import probation
from selfmod.features.tools.builtin.write_cleanup import remove_drafts
from selfmod.features.tools.catalog import Bundle
from selfmod.features.tools.checks import Examination, fingerprint
from selfmod.features.tools.paths import tool_key, tool_path
from selfmod.features.tools.source import read_tool
from selfmod.features.tools.toolset import ToolSet
from selfmod.features.triggers.own_writes import OwnWrites
from selfmod.gate.checks import Report
from selfmod.sandbox import WRITING, Outcome, Scope, WorkerLost, retry_if_lost

MAX_RECORDED_SECONDS = 2

_WRITERS = {"write_file", "edit_file"}
_CUT_SHORT = ("timeout", "memory", "output", "crash")

UNKNOWN = (
    "Outcome unknown: this call was interrupted after it had begun ({action}). "
    "It may or may not have taken effect. Find out before you repeat it."
)
_BEGUN = (
    "Before it failed, it had begun this: {action}. Find out what came of that before you repeat the call."
)


async def run_tool(tools: ToolSet, caller: Caller, bundle: Bundle, arguments: dict[str, Json]) -> str:
    name, count = bundle.name, tools.records.versions.count_call
    if function := tools.owned.functions.get(name):
        await _confirm(tools, caller, bundle, arguments)
        if not function.pure:
            if tools.services.isolation:
                tools.services.isolation.block(caller.conversation, name)
            caller.contact(f"call {name}", None)
        began = time.monotonic()
        async with (
            OwnWrites(caller, may_write=not function.pure) as writes,
            writes.creating(arguments.values(), Path()),
        ):
            outcome = await function.call(arguments)
            seconds = time.monotonic() - began
        await tools.records.writable()
        count(bundle.key, bundle.version, bool(outcome.fault), seconds, tools.clock.now())
        return _shown(name, outcome)

    scope = replace(tools.scope(bundle, caller.user), packages=await tools.install(bundle))
    await verify(tools, bundle)
    await _confirm(tools, caller, bundle, arguments)
    for folder in scope.write + scope.read:
        # Writing a file tells the model nothing of what the folder holds.
        source = None if name in _WRITERS and name in tools.owned.built_in else folder
        caller.contact(f"open {folder}", source, effect=folder in scope.write or not scope.confined)
    if not scope.confined:
        caller.contact(f"run {name} unconfined", "unconfined code")
    outside = _outside(tools, caller, bundle, next(iter(scope.write + scope.read), None))
    try:
        outcome, seconds = await retry_if_lost(
            partial(_attempt, tools, caller, scope, bundle, arguments, outside)
        )
    except WorkerLost as loss:
        raise Failure(f"{loss} The call has had no effect.") from None
    await tools.records.writable()
    count(bundle.key, bundle.version, bool(outcome.fault), seconds, tools.clock.now())

    for imported in (bundle.code.sources.keys() - {name}) & {*outcome.called} if not outcome.fault else ():
        count(
            tool_key(imported, bundle.user if imported in tools.catalog(bundle.user).own else None),
            digest(bundle.code.sources[imported]),
            False,
            seconds,
            tools.clock.now(),
        )
    if (
        tools.services.isolation and outcome.fault and bundle.needs.write
    ):  # Its folders were open for reading only.
        tools.services.isolation.blocked.add(caller.conversation)
    if outcome.fault == "load":
        switch_off(tools, bundle, outcome.error)
        error = _with_warning(outcome, scope, outside).error
        raise Failure(f"{name} no longer loads, so it is switched off:\n{error}")
    if caller.run is None:
        switch_on(tools, bundle)
    case = CallCase(
        f"call-{digest(name, caller.user, arguments)[:10]}",
        arguments,
        outcome.value,
        caller.user,
        outside.tape or [],
    )
    if (
        outcome.fault
        and outcome.fault != "arguments"
        and not outside.troubled
        and caller.role not in ("spark", "guest")
    ):
        if verdict := await probation.judge(tools, bundle, case, outcome, caller.emit):
            outcome = replace(outcome, error=f"{outcome.error}\n{verdict}")
    elif not outcome.fault and name not in tools.owned.sources and scope.confined and caller.role != "guest":
        repeatable = outside.tape is not None and not outside.troubled and not bundle.needs.folders
        if (
            repeatable
            and seconds - outside.waited < MAX_RECORDED_SECONDS
            and not tools.secrets.found_in(outcome.value)
        ):
            tools.records.cases.record(bundle.key, case)
    return _shown(name, _with_warning(outcome, scope, outside))


async def _attempt(
    tools: ToolSet,
    caller: Caller,
    scope: Scope,
    bundle: Bundle,
    arguments: dict[str, Json],
    outside: LiveHostCalls,
) -> tuple[Outcome, float]:
    """The outcome, and the seconds that it took. Raises `WorkerLost` only if the call is safe to make again."""
    imported = bundle.code.sources.keys() - {bundle.name} - tools.owned.sources.keys()
    code = replace(
        bundle.code, counted={name: read_tool(name, bundle.code.sources[name]).entry for name in imported}
    )
    writes = OwnWrites(caller, may_write=bool(scope.write or outside.programs or not scope.confined))

    async def serve(kind: str, payload: Json) -> Json:
        argv: list[Json] = []
        folder = Path(outside.folder or "/")
        match payload:
            case list(paths) if kind == WRITING:
                return await writes.claim(paths)
            case dict(stamps) if kind == WRITING:
                return writes.left(stamps)
            case {"argv": list(argv)} if isinstance(cwd := payload.get("cwd"), str):
                folder /= cwd
        async with writes.creating(argv if outside.programs else (), folder):
            await tools.records.writable()  # The intent is journaled first.
            return await outside(kind, payload)

    async with (
        writes,
        tools.services.sandbox.worker(
            replace(scope, watched=writes.folders) if writes.folders else scope
        ) as worker,
    ):
        began, outcome = time.monotonic(), None
        try:
            outcome = await worker.call(code, arguments, serve)
            return outcome, time.monotonic() - began
        except WorkerLost as loss:
            if action := _begun(scope, outside):
                raise Failure(f"{UNKNOWN.format(action=action)}\n{loss}") from None
            raise
        finally:
            cut_short = outcome is None or outcome.fault in _CUT_SHORT
            if cut_short and not _WRITERS.isdisjoint(code.sources):
                await asyncio.to_thread(remove_drafts, scope.write)


def _begun(scope: Scope, outside: LiveHostCalls) -> str | None:
    """The effect that a call which was cut short is most likely to have had, if it can have had any."""
    unseen = [f"open {folder}" for folder in scope.write] if scope.confined else ["run unconfined"]
    return next(iter(outside.changes + unseen + outside.actions), None)


def _with_warning(outcome: Outcome, scope: Scope, outside: LiveHostCalls) -> Outcome:
    """A model takes a failed call for one that did nothing, unless it is told otherwise."""
    if outcome.fault in _CUT_SHORT and (action := _begun(scope, outside)):
        return replace(outcome, error=f"{UNKNOWN.format(action=action)}\n{outcome.error}")
    if outcome.fault and outside.changes:
        return replace(outcome, error=f"{outcome.error}\n{_BEGUN.format(action=outside.changes[0])}")
    return outcome


async def verify(tools: ToolSet, bundle: Bundle) -> None:
    """No tool runs that has not passed the owner's checks as they are now, whenever and by whomever it was made."""
    for name in bundle.code.sources.keys() & tools.config.checks.keys() - tools.owned.functions.keys():
        each = bundle if name == bundle.name else tools.catalog(bundle.user).bundle(name)
        wanted = fingerprint(tools, each)
        if wanted and tools.records.versions.get(each.key, each.version).verified != wanted:
            try:
                await retry_if_lost(partial(Examination(tools, Report(tools.secrets)).owner_checks, each))
            except Refusal as refusal:
                switch_off(tools, bundle, str(refusal))
                raise Refusal(f"{bundle.name} is switched off: {refusal}") from None
            tools.records.versions.set(each.key, each.version, verified=wanted)


def switch_off(tools: ToolSet, bundle: Bundle, reason: str) -> None:
    reason = clip(tools.secrets.redact(reason), 1000)
    tools.records.versions.set(bundle.key, bundle.version, off=reason, off_for=bundle.digest)


def switch_on(tools: ToolSet, bundle: Bundle) -> None:
    if bundle.digest in tools.records.versions.switched_off():
        tools.records.versions.set(bundle.key, bundle.version, off=None, off_for=None)


async def _confirm(tools: ToolSet, caller: Caller, bundle: Bundle, arguments: dict[str, Json]) -> None:
    if tools.is_irreversible(bundle):
        own = {
            tool_path(name): text
            for name, text in bundle.code.sources.items()
            if name not in tools.owned.sources
        }
        await caller.confirm(bundle.name, arguments, bundle.digest, bundle.needs, diff({}, own))


def _outside(tools: ToolSet, caller: Caller, bundle: Bundle, folder: str | None) -> LiveHostCalls:
    needs = bundle.needs
    granted = tools.toolbox.gate.granted(bundle.user) if needs else needs
    irreversible, prepaid = tools.is_irreversible(bundle), iter([True])

    def before(action: str, source: str | None) -> None:
        """Each irreversible act counts, however many one call makes. Its confirmation paid for the first."""
        verb, _, name = action.partition(" ")
        counts = irreversible and (verb == "command" or (verb == "call" and tools.services.is_marked(name)))
        if counts and caller.current and not next(prepaid, False):
            try:
                caller.current.charge("irreversible_calls")
            except (Stop, Waiting) as limit:
                raise Refusal(str(limit)) from None
        caller.contact(action, source)

    return LiveHostCalls(
        hosts=needs.hosts,
        granted_hosts=granted.hosts,
        programs=tools.services.grants.programs(needs, granted),
        functions=tools.functions_of(bundle),
        folder=folder,
        secrets=tools.secrets,
        seconds=tools.config.sandbox.seconds,
        before=before,
        isolation=tools.services.isolation,
        conversation=caller.conversation,
    )


def _shown(name: str, outcome: Outcome) -> str:
    """A string as it is, and any other value as JSON. Raises for a fault."""
    printed = outcome.printed.strip()
    if outcome.fault == "arguments":
        raise Refusal(f"wrong arguments for {name}: {outcome.error}")
    if outcome.fault:
        hint = _FOLDER_HINT if "[Errno 13]" in outcome.error or "[Errno 1]" in outcome.error else ""
        raise Failure(outcome.error + hint + (f"\nIt printed:\n{printed}" if printed else ""))
    if outcome.value == "null" and printed:
        return printed
    return str(json.loads(outcome.value)) if outcome.value.startswith('"') else outcome.value


_FOLDER_HINT = " (A tool can open only the granted folders that its header lists under `read` or `write`.)"
