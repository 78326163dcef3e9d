"""The checks for an edited program.py."""

import ast
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from selfmod.agent import Agent
from selfmod.core.errors import Refusal
from selfmod.core.examples import examples_in
from selfmod.core.messages import ToolSpec
from selfmod.core.needs import needs_in
from selfmod.core.text import clip, did_you_mean
from selfmod.features.program.rehearsal import ANSWER, SCENARIOS, rehearse
from selfmod.features.program.source import PROGRAM
from selfmod.features.program.step import code_of, in_program, program_scope
from selfmod.features.tools.lint import undefined_names
from selfmod.features.tools.replay import doctest_report
from selfmod.features.tools.source import imported_by, parse
from selfmod.gate.checks import Report
from selfmod.services import Services

STEP_SECONDS = 3

_SCRIPT = f"(The scenarios' model answers {ANSWER!r} to everything. See agent.py.)"


@dataclass(frozen=True)
class ProgramTrial:
    """`tools` are those that its rehearsals offer."""

    services: Services
    source: str
    tools: Sequence[ToolSpec]

    def read(self, report: Report) -> None:
        try:
            module = parse(self.source, PROGRAM)
            faults = _static_faults(self.source, module)
            examples_in(module)
        except Refusal as refusal:
            faults = [str(refusal)]
        report.found(PROGRAM, "static", "\n".join(faults[:5]))

    async def run(self, report: Report) -> None:
        services, source, found = self.services, self.source, partial(report.found, PROGRAM)
        examples = examples_in(parse(source, PROGRAM))
        scope = replace(
            program_scope(services, "", source), seconds=min(services.config.sandbox.seconds, STEP_SECONDS)
        )
        async with services.sandbox.worker(scope, fresh=True) as worker:
            error = (await worker.load(code_of(source))).error
            found("load", error and in_program(f"{PROGRAM} does not load:\n{error}"), "")
            for scenario in SCENARIOS:
                fault = await rehearse(worker, source, scenario, list(services.models()), self.tools)
                found(
                    scenario.name,
                    fault and f'{PROGRAM} failed the scenario "{scenario.name}":\n{fault}\n{_SCRIPT}',
                    "",
                )
            if examples:
                failed = {
                    examples[each.index]: each.got
                    for each in await worker.examples(code_of(source), examples)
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
