"""Holds a new version of a tool to what the live version is known to do."""

import ast
import json
from collections.abc import Sequence
from dataclasses import replace

from selfmod.core.cases import CallCase
from selfmod.core.digest import digest
from selfmod.core.examples import Example
from selfmod.core.text import clip
from selfmod.features.tools.catalog import Bundle
from selfmod.features.tools.paths import tool_path
from selfmod.features.tools.replay import Case, Failures, failures
from selfmod.features.tools.source import parse, read_tool
from selfmod.features.tools.toolset import ToolSet

REPEATS = 5
SHOWN = 5


def earlier_examples(candidate: Bundle, live: Bundle, texts: Sequence[str]) -> list[list[Example]]:
    """The doctests that each of `texts` adds to those before it, fitted to run against `candidate` and `live`.

    Those of a helper that is gone are left out: the tool's behaviour is kept, not its inner structure.
    """
    name, path = candidate.name, tool_path(candidate.name)
    defined = _definitions(parse(candidate.code.sources[name], path))
    seen: set[str] = set()
    kept: list[list[Example]] = [[] for _ in texts]
    for age, text in enumerate(texts):
        old = read_tool(name, text)
        module = parse(text, path) if old.examples else ast.Module([], [])
        gone = _definitions(module) - defined - {old.entry}
        imports = [ast.unparse(node) for node in module.body if isinstance(node, ast.Import | ast.ImportFrom)]
        setup = [f"try: {line}\nexcept Exception: pass\n" for line in imports if "__future__" not in line]
        # The entry point may have another name in each version.
        setup.append(f"{old.entry} = globals().get({candidate.code.entry!r}) or {live.code.entry}\n")
        for group in _groups(old.examples):
            if _content(group) not in seen and (usable := _without(gone, group)):
                seen.add(_content(group))
                key = f"{age}:{group[0].group}"
                kept[age] += [Example(key, line, "", setup=True) for line in setup]
                kept[age] += [replace(example, group=key) for example in usable]
    return kept


def _without(gone: set[str], group: list[Example]) -> list[Example]:
    """The examples that use no name which is gone, nor a variable that was set from one."""
    usable, gone = [], set(gone)
    for example in group:
        try:
            names = [node for node in ast.walk(ast.parse(example.source)) if isinstance(node, ast.Name)]
        except (SyntaxError, RecursionError, MemoryError, ValueError):
            continue
        if any(name.id in gone for name in names):
            gone |= {name.id for name in names if isinstance(name.ctx, ast.Store)}
        else:
            usable.append(example)
    return usable


def _groups(examples: Sequence[Example]) -> list[list[Example]]:
    groups: dict[str, list[Example]] = {}
    for example in examples:
        groups.setdefault(example.group, []).append(example)
    return list(groups.values())


def _content(group: list[Example]) -> str:
    return digest([(example.source, example.want) for example in group])


def _definitions(module: ast.Module) -> set[str]:
    named = {
        node.name
        for node in module.body
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
    }
    assigned = (
        node
        for line in module.body
        if isinstance(line, ast.Assign | ast.AnnAssign)
        for node in ast.walk(line)
    )
    return named | {
        node.id for node in assigned if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    }


def doctest_id(tool: str, example: Example) -> str:
    """What a doctest is called in a refusal, and among the cases that a generation has superseded."""
    return f"doctest-{digest(tool, example.source, example.want)[:8]}"


def id_of(case: Case, tool: str) -> str:
    return case.id if isinstance(case, CallCase) else doctest_id(tool, case)


async def regressions(
    tools: ToolSet, candidate: Bundle, live: Bundle, cases: Sequence[Case]
) -> tuple[Failures, list[Case]]:
    """The cases that `candidate` fails and `live` passes every time, and those that `live` was found not to pass.

    The second kind depend on chance, the clock or a bug that was mended before, so they prove nothing.
    """
    unsteady: list[Case] = []
    while failed := await failures(tools, candidate, cases):
        for _ in range(REPEATS):
            groups = {case.group for case in failed if isinstance(case, Example)}
            again = [c for c in cases if c in failed or (isinstance(c, Example) and c.group in groups)]
            # A known crash must be mended, though the live version has it.
            if candidate.version != live.version:
                again = [case for case in again if getattr(case, "returns", "") is not None]
            for case in failed.keys() & await failures(tools, live, again):
                unsteady.append(case)
                del failed[case]
        if failed:
            break
        cases = [case for case in cases if case not in unsteady]
    return failed, unsteady


def describe(case: Case, tool: str, user: str | None, private: bool) -> str:
    """The case, as far as `user` may see it. A `private` doctest is from a past version that another user wrote."""
    if private:
        return f"{id_of(case, tool)}: a doctest of an earlier version of {tool}, by another user"
    if isinstance(case, Example):
        return f"{id_of(case, tool)}: >>> {clip(case.source.strip(), 300)}\nExpected: {clip(case.want.strip(), 300)}"
    if case.user != user:
        return f"{case.id}: a real call to {tool} by {'a' if user is None else 'another'} user"
    return f"{case.id}: {shown_call(tool, case)}\nExpected: {clip(case.returns or 'a result', 300)}"


def shown_call(tool: str, case: CallCase) -> str:
    arguments = ", ".join(
        f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in case.arguments.items()
    )
    return f"{tool}({clip(arguments, 300)})"


def report(tool: str, failed: Failures, user: str | None, private: bool) -> str:
    lines = [f"this change breaks {tool}, which passes these cases now."]
    for case, got in list(failed.items())[:SHOWN]:
        visible = not private if isinstance(case, Example) else case.user == user
        lines.append(
            describe(case, tool, user, private) + (f"\nGot: {clip(got.strip(), 1000)}" if visible else "")
        )
    ids = json.dumps(list(dict.fromkeys(id_of(case, tool) for case in failed)))
    return "\n".join(
        [*lines, f"Mend the code. Only if a case enshrines a bug, name it in supersedes. Failing: {ids}"]
    )
