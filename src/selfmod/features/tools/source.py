"""Reads a tool's source without running it: its entry point, description, schema, examples and imports."""

import ast
import json
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache

from selfmod.core.errors import Refusal
from selfmod.core.examples import Example, examples_in
from selfmod.core.messages import Json, ToolSpec
from selfmod.core.needs import Needs, needs_in
from selfmod.core.text import well_formed
from selfmod.features.tools.paths import tool_path
from selfmod.features.tools.schema import Function, schema_of, tidy

MAX_SOURCE_CHARS = 100_000
MAX_DESCRIPTION_CHARS = 1_000
MAX_TOOLS = 20_000
DECLARATION = "__tool__"


@dataclass(frozen=True)
class ToolFile:
    """`uses` names the tools that it imports, and `modules` all else. `declared` is its `__tool__`, if it has one."""

    spec: ToolSpec
    entry: str
    source: str
    examples: tuple[Example, ...]
    uses: frozenset[str]
    declared: Mapping[str, Json]
    needs: Needs
    modules: frozenset[str]

    @property
    def name(self) -> str:
        return self.spec.name


def parse(source: str, path: str) -> ast.Module:
    if len(source) > MAX_SOURCE_CHARS:
        raise Refusal(f"{path} is longer than {MAX_SOURCE_CHARS:,} characters. Split it into several tools.")
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source, path)
    except SyntaxError as error:
        line = f"\n    {error.text.strip()[:200]}" if error.text else ""
        raise Refusal(f"{path} line {error.lineno or 1}: {type(error).__name__}: {error.msg}{line}") from None
    except (ValueError, RecursionError, MemoryError) as error:
        raise Refusal(f"{path} cannot be parsed: {error or 'it nests too deeply'}.") from None


@lru_cache(maxsize=2 * MAX_TOOLS)
def read_tool(name: str, source: str) -> ToolFile:
    module = parse(source, tool_path(name))
    entry = entry_point(module, name)
    declared = _declaration(module)
    try:
        schema = tidy(declared["parameters"]) if declared.get("parameters") else schema_of(entry)
    except (RecursionError, MemoryError, ValueError):
        raise Refusal(f"the parameters of {name} are too large or nest too deeply. Simplify them.") from None
    docstring = ast.get_docstring(entry) or ast.get_docstring(module) or ""
    description = (declared.get("description") or docstring.split(">>>")[0]).strip()[:MAX_DESCRIPTION_CHARS]
    spec = ToolSpec(name, well_formed(description), schema)
    modules = frozenset(name for node in ast.walk(module) for name in imported_by(node))
    uses = frozenset(tool for tool, _ in tool_imports(module))
    return ToolFile(spec, entry.name, source, examples_in(module), uses, declared, needs_in(source), modules)


def with_imports(name: str, sources: Mapping[str, str]) -> dict[str, str]:
    """The source of a tool and of each tool that it imports, directly or not."""
    found: dict[str, str] = {}
    pending = [name]
    while pending:
        if (each := pending.pop()) in sources and each not in found:
            found[each] = sources[each]
            pending += read_tool(each, sources[each]).uses
    return found


def imported_by(node: ast.AST) -> list[str]:
    """The top-level modules that a statement imports."""
    if isinstance(node, ast.Import):
        return [alias.name.partition(".")[0] for alias in node.names]
    return (
        [node.module.partition(".")[0]]
        if isinstance(node, ast.ImportFrom) and node.module and not node.level
        else []
    )


def tool_imports(module: ast.Module) -> Iterator[tuple[str, str | None]]:
    """Each tool that the module imports, with the name that it takes from that tool, if any."""
    for node in ast.walk(module):
        if isinstance(node, ast.Import):
            yield from ((a.name.split(".")[1], None) for a in node.names if a.name.startswith("tools."))
        elif isinstance(node, ast.ImportFrom):
            package, _, tool = ".".join(["tools"] * node.level + [node.module or ""]).partition(".")
            if package == "tools":
                yield from (((tool, alias.name) if tool else (alias.name, None)) for alias in node.names)


def _functions(module: ast.Module) -> dict[str, Function]:
    return {node.name: node for node in module.body if isinstance(node, Function)}


def _public(module: ast.Module) -> dict[str, Function]:
    public = {name: node for name, node in _functions(module).items() if not name.startswith("_")}
    if not public:
        raise Refusal("the code defines no public function. Write one with `def`, at the top level.")
    return public


def entry_point(module: ast.Module, name: str) -> Function:
    public = _public(module)
    if entry := public.get(name) or public.get("run"):
        return entry
    if len(public) > 1:
        raise Refusal(
            f"the code defines {', '.join(public)}, and none is named {name}. Name the main one {name}."
        )
    return next(iter(public.values()))


def implied_name(source: str) -> str:
    """The name for a tool that was given none: that of the one public function which no other one uses."""
    module = parse(source, "python_code")
    public = _public(module)
    used = {
        node.id
        for name, function in _functions(module).items()
        for node in ast.walk(function)
        if isinstance(node, ast.Name) and node.id != name
    }
    mains = list(public) if len(public) == 1 else [name for name in public if name not in used]
    if len(mains) != 1 or mains == ["run"]:
        raise Refusal(f"the code defines {', '.join(public)}. Say what the tool is called, with tool_name.")
    return mains[0]


def _declaration(module: ast.Module) -> dict[str, Json]:
    for node in reversed(module.body):
        match node:
            case ast.Assign(targets=[ast.Name(id=target)]) if target == DECLARATION:
                return _literal_declaration(node.value)
    return {}


def _literal_declaration(node: ast.expr) -> dict[str, Json]:
    try:
        value = json.loads(json.dumps(ast.literal_eval(node), allow_nan=False, ensure_ascii=False).encode())
    except (ValueError, TypeError, RecursionError):
        value = None
    kinds = {"description": str, "parameters": dict}
    if not isinstance(value, dict) or not all(type(value[key]) is kinds.get(key) for key in value):
        raise Refusal(f'{DECLARATION} must be a literal: {{"description": "...", "parameters": {{...}}}}.')
    return value
