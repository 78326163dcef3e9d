"""A tool's shape: its code with the names, comments and docstrings taken out. Copies have the same shape."""

import ast
from collections.abc import Iterable
from functools import lru_cache

from selfmod.core.digest import digest
from selfmod.features.tools.paths import tool_path
from selfmod.features.tools.source import DECLARATION, MAX_TOOLS, parse, read_tool

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_Definition = _Function | ast.ClassDef


@lru_cache(maxsize=MAX_TOOLS)
def shape_of(name: str, source: str) -> str:
    tool, module = read_tool(name, source), parse(source, tool_path(name))
    for node in ast.walk(module):
        if isinstance(node, ast.Module | _Definition):
            node.body = [line for line in node.body if not _is_inert(line)]
    outer = _numbered("outer", (n for line in module.body for n in _outer_nodes(line)))
    parameters = {f.name: _numbered("", ast.walk(f.args)) for f in module.body if isinstance(f, _Function)}
    for line in module.body:
        nodes = list(ast.walk(line))
        shared = {word for node in nodes if isinstance(node, ast.Global) for word in node.names}
        inner = _numbered("inner", nodes[1:]) if isinstance(line, _Definition) else {}
        names = outer | {word: number for word, number in inner.items() if word not in shared}
        for node in nodes:
            _rename(node, outer if node is line else names, parameters)
    # Breadth first, since a recursive dump would fail on code that Python itself runs.
    flat = [
        [type(n).__name__, *(_outline(value) for _, value in ast.iter_fields(n))] for n in ast.walk(module)
    ]
    return digest(flat, outer[tool.entry], vars(tool.needs), tool.declared.get("parameters"))


def _is_inert(line: ast.stmt) -> bool:
    match line:
        case ast.Expr(value=ast.Constant()):
            return True
        case ast.Assign(targets=[ast.Name(id=target)]):
            return target == DECLARATION
    return False


def _outer_nodes(line: ast.stmt) -> Iterable[ast.AST]:
    return [line] if isinstance(line, _Definition) else ast.walk(line)


def _numbered(scope: str, nodes: Iterable[ast.AST]) -> dict[str, str]:
    """The names that these nodes bind, each with its place among them."""
    bound: dict[str, str] = {}
    for node in nodes:
        match node:
            case ast.Name(id=word, ctx=ast.Store()) | ast.arg(arg=word):
                bound.setdefault(word, f"{scope} {len(bound)}")
        if isinstance(node, _Definition | ast.ExceptHandler) and node.name:
            bound.setdefault(node.name, f"{scope} {len(bound)}")
    return bound


def _rename(node: ast.AST, names: dict[str, str], parameters: dict[str, dict[str, str]]) -> None:
    match node:
        case ast.Name():
            node.id = names.get(node.id, node.id)
        case ast.arg():
            node.arg = names.get(node.arg, node.arg)
        case ast.Global() | ast.Nonlocal():
            node.names = [names.get(word, word) for word in node.names]
        case ast.Call(func=ast.Name(id=called)) if called in parameters:
            for keyword in node.keywords:
                keyword.arg = parameters[called].get(keyword.arg or "", keyword.arg)
    if isinstance(node, _Definition | ast.ExceptHandler) and node.name:
        node.name = names.get(node.name, node.name)
    if isinstance(node, _Function):
        node.returns = None


def _outline(value: object) -> object:
    if isinstance(value, list):
        return list(map(_outline, value))
    if isinstance(value, ast.AST):
        return None
    # Python refuses to print a long int in decimal.
    return hex(value) if type(value) is int else ascii(value)
