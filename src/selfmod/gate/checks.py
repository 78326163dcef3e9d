"""Tries a patch's code in a fresh sandbox."""

from collections.abc import AsyncGenerator
from dataclasses import dataclass, replace

from selfmod.core.examples import Example
from selfmod.core.names import tool_at, tool_path
from selfmod.core.text import clip
from selfmod.core.toolfile import read_tool, tool_sources, with_imports
from selfmod.core.tree import Check, Patch, Tree
from selfmod.gate.lint import lint
from selfmod.sandbox import Code, ExampleFailure, Sandbox, Scope

LOAD_SECONDS = 10


@dataclass(frozen=True)
class Trial:
    """All that the checks of one tool depend on: while it stays equal, their results hold."""

    code: Code
    examples: tuple[Example, ...]
    faults: tuple[str, ...]


def code_of(name: str, sources: dict[str, str]) -> Code:
    return Code(name, read_tool(name, sources[name]).entry, with_imports(name, sources))


def plan(patch: Patch, tree: Tree) -> list[Trial]:
    """Undoing runs no agent code, so that it works however broken that code is."""
    if patch.kind != "change":
        return []
    sources = tool_sources(tree.edited(patch.edits).files)
    names = [name for path in patch.edits if (name := tool_at(path)) and name in sources]
    return [
        Trial(
            code_of(name, sources),
            read_tool(name, sources[name]).examples,
            tuple(lint(name, sources[name], sources)),
        )
        for name in names
    ]


async def run(trial: Trial, sandbox: Sandbox, scope: Scope) -> AsyncGenerator[Check, None]:
    """Yield each check's result. The caller stops at the first that fails."""
    path = tool_path(trial.code.name)
    yield Check(path, "names", not trial.faults, "\n".join(trial.faults))
    async with sandbox.worker(replace(scope, seconds=min(scope.seconds, LOAD_SECONDS)), fresh=True) as worker:
        loaded = await worker.load(trial.code)
        yield Check(path, "load", not loaded.fault, loaded.error and f"{path} does not load:\n{loaded.error}")
        if trial.examples:
            failures = await worker.examples(trial.code, trial.examples)
            yield Check(path, "doctests", not failures, _report(path, trial.examples, failures))


def _report(path: str, examples: tuple[Example, ...], failures: list[ExampleFailure]) -> str:
    if not failures:
        return f"{len(examples)} passed"
    lines = [
        f"{len(failures)} of {len(examples)} doctests failed in {path}. Mend the code, or a wrong example."
    ]
    for failure in failures[:3]:
        example = examples[failure.index]
        lines += [
            f">>> {clip(example.source.strip(), 300)}",
            f"Expected: {clip(example.want.strip(), 300) or 'no output'}",
            f"Got: {clip(failure.got.strip(), 1000) or 'no output'}",
        ]
    return "\n".join(lines)
