"""Reading and mending the code that the model writes. Nothing here runs it."""

import ast
import importlib
import sys
from dataclasses import dataclass

from pyflakes import checker, messages

# Where a bare name such as `sqrt` or `Counter` most likely comes from, in order of preference.
_HOMES = ("datetime", "math", "collections", "itertools", "functools", "fractions", "decimal", "typing")
_JSON_TYPES = {"int": "integer", "float": "number", "str": "string", "bool": "boolean"}


@dataclass(frozen=True)
class Sketch:
    """A function before its body: `parameters` maps each name to its annotation."""

    name: str
    parameters: dict[str, str]
    summary: str
    returns: str = ""

    @property
    def header(self) -> str:
        parameters = ", ".join(f"{name}: {kind}" for name, kind in self.parameters.items())
        returns = f" -> {self.returns}" if self.returns else ""
        summary = self.summary.replace("\\", "\\\\").replace('"""', "'''")
        padding = " " if summary.endswith('"') else ""
        return f'def {self.name}({parameters}){returns}:\n    """{summary}{padding}"""'


def read_sketch(header: str) -> Sketch | None:
    try:
        function = ast.parse(header).body[0]
    except (SyntaxError, ValueError, IndexError):
        return None
    if not isinstance(function, ast.FunctionDef):
        return None
    parameters = {a.arg: ast.unparse(a.annotation) if a.annotation else "str" for a in function.args.args}
    returns = ast.unparse(function.returns) if function.returns else ""
    return Sketch(function.name, parameters, ast.get_docstring(function) or "", returns)


def annotation(schema: object) -> str | None:
    """The Python type of a simple JSON Schema."""
    if not isinstance(schema, dict):
        return None
    if schema.get("type") == "array":
        item = annotation(schema.get("items"))
        return f"list[{item}]" if item in _JSON_TYPES else None
    return next((python for python, name in _JSON_TYPES.items() if name == schema.get("type")), None)


def without_demo(code: str) -> str:
    """Drop the sample calls that follow the definitions. Raises `SyntaxError`."""
    lines = code.splitlines()
    end = 0
    for statement in ast.parse(code).body:
        if not isinstance(statement, ast.FunctionDef | ast.Import | ast.ImportFrom):
            break
        end = statement.end_lineno or end
    return "\n".join(lines[:end]) + "\n"


def undefined_names(code: str) -> list[str]:
    found = checker.Checker(ast.parse(code)).messages
    return list(dict.fromkeys(m.message_args[0] for m in found if isinstance(m, messages.UndefinedName)))


def with_imports(code: str) -> str:
    """Add the standard imports that were forgotten."""
    tree = ast.parse(code)
    imports = [line for name in undefined_names(code) if (line := _import_for(name, tree))]
    return "\n".join([*sorted(imports), "", "", code]) if imports else code


def _import_for(name: str, tree: ast.Module) -> str | None:
    used = {
        node.attr
        for node in ast.walk(tree)
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id == name
    }
    is_module = name in sys.stdlib_module_names
    for home in _HOMES:
        member = getattr(importlib.import_module(home), name, None)
        # `datetime` is both a module and a class in it. The attributes in use tell which was meant.
        if member is not None and (not is_module or (home == name and all(hasattr(member, a) for a in used))):
            return f"from {home} import {name}"
    return f"import {name}" if is_module else None


def flaw(code: str, name: str) -> str | None:
    """Why the function cannot be right, as far as reading it shows."""
    tree = ast.parse(code)
    if missing := undefined_names(code):
        return f"{missing[0]} is not defined."
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            modules = [a.name for a in node.names] if isinstance(node, ast.Import) else [node.module or ""]
            for module in modules:
                if module.partition(".")[0] not in sys.stdlib_module_names:
                    return f"{module} is not installed."
    function = next(node for node in tree.body if isinstance(node, ast.FunctionDef) and node.name == name)
    nodes = list(ast.walk(function))
    if not any(isinstance(node, ast.Return) and node.value for node in nodes):
        return "The function must return its result."
    read = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
    unused = [argument.arg for argument in function.args.args if argument.arg not in read]
    return f"The argument {unused[0]} was not used." if unused else None
