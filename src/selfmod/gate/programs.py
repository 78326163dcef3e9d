"""The rules and checks for an edited program.py, and the way back from one that fails in real use."""

import ast
import sys
from collections.abc import Callable
from dataclasses import replace

from selfmod.agent import Agent
from selfmod.core.cases import digest
from selfmod.core.errors import Refusal
from selfmod.core.examples import examples_in
from selfmod.core.needs import needs_in
from selfmod.core.text import clip, did_you_mean
from selfmod.core.toolfile import imported_by, parse
from selfmod.core.tree import Patch
from selfmod.gate.kit import Kit
from selfmod.gate.lint import undefined_names
from selfmod.gate.trying import doctest_report
from selfmod.programs.rehearsal import ANSWER, SCENARIOS, rehearse
from selfmod.programs.source import PROGRAM
from selfmod.programs.stepping import code_of, in_program

STEP_SECONDS = 3
LOOK_BACK = 50

_SCRIPT = f"(The scenarios' model answers {ANSWER!r} to everything. See agent.py.)"

Found = Callable[[str, str, str], None]
"""Takes a check's name, its fault if any, and what to say if there is none. Raises `Refusal` for a fault."""


def live_program(kit: Kit) -> str | None:
    """The edited program, if there is one and the owner permits it."""
    return kit.records.history.tree().files.get(PROGRAM) if kit.config.open_mode.allow_program_edit else None


def program_rules(kit: Kit, patch: Patch) -> None:
    if not kit.config.open_mode.allow_program_edit:
        raise Refusal("the owner has not set allow_program_edit, so program.py cannot be changed.")
    text = patch.edits[PROGRAM]
    if text is not None and (fault := kit.records.versions.get(PROGRAM, digest(text)).off):
        raise Refusal(f"this very program has failed in real use ({fault}). Mend it first.")


async def check_program(kit: Kit, source: str, found: Found) -> None:
    try:
        module = parse(source, PROGRAM)
        faults, examples = _static_faults(source, module), examples_in(module)
    except Refusal as refusal:
        faults = [str(refusal)]
    found("static", "\n".join(faults[:5]), "")
    scope = replace(kit.program_scope("", source), seconds=min(kit.config.sandbox.seconds, STEP_SECONDS))
    async with kit.sandbox.worker(scope, fresh=True) as worker:
        error = (await worker.load(code_of(source))).error
        found("load", error and in_program(f"{PROGRAM} does not load:\n{error}"), "")
        for scenario in SCENARIOS:
            fault = await rehearse(worker, source, scenario, list(kit.models()), kit.meta_tools)
            found(
                scenario.name,
                fault and f'{PROGRAM} failed the scenario "{scenario.name}":\n{fault}\n{_SCRIPT}',
                "",
            )
        if examples:
            failed = {
                examples[each.index]: each.got for each in await worker.examples(code_of(source), examples)
            }
            found(
                "doctests",
                in_program(doctest_report(PROGRAM, len(examples), failed)),
                f"{len(examples)} passed",
            )


def _static_faults(source: str, module: ast.Module) -> list[str]:
    faults = undefined_names(PROGRAM, module, ())
    if needs_in(source):
        faults.append(
            f"{PROGRAM} cannot declare hosts, folders, commands or packages. Call a tool with agent.use."
        )
    if not any(isinstance(node, ast.AsyncFunctionDef) and node.name == "step" for node in module.body):
        faults.append(f"{PROGRAM} must define `async def step(agent)`.")
    members = [name for name in {*dir(Agent), *Agent.__annotations__} if not name.startswith("_")]
    bare = {id(node.value) for node in ast.walk(module) if isinstance(node, ast.Expr)}
    for node in ast.walk(module):
        line = f"{PROGRAM} line {getattr(node, 'lineno', 1)}"
        if foreign := set(imported_by(node)) - sys.stdlib_module_names - {"selfmod"}:
            faults.append(
                f"{line}: a program can import only the standard library and selfmod.agent, not {min(foreign)}."
            )
        match node:
            case ast.Attribute(value=ast.Name(id="agent"), attr=name, ctx=ast.Load()) if name not in members:
                faults.append(
                    f"{line}: agent has no {clip(name, 100)}. See agent.py.{did_you_mean(name, members)}"
                )
            case ast.Call(func=ast.Attribute(value=ast.Name(id="agent"), attr=name)) if id(node) in bare:
                faults.append(f"{line}: agent.{name}(...) does nothing without `await`.")
    return faults


def way_back(kit: Kit, source: str, fault: str) -> Patch | None:
    """Mark `source` as failed, and give the patch that restores the newest program which has not, if one is due."""
    kit.records.versions.set(PROGRAM, digest(source), off=fault)
    versions = kit.records.history.versions(PROGRAM, LOOK_BACK)
    if not kit.config.is_open or versions[0].text != source:
        return None
    sound = (
        v.text
        for v in versions
        if v.text is None or not kit.records.versions.get(PROGRAM, digest(v.text)).off
    )
    reason = f"Revert generation {versions[0].generation}: {PROGRAM} failed in real use ({fault})"
    return Patch({PROGRAM: next(sound, None)}, versions[0].generation, "host", reason, "revert")
