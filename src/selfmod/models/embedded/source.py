"""Reading and mending the code that the model writes. Nothing here runs it."""

import ast
import importlib
import re
import sys
from dataclasses import dataclass, replace

from pyflakes import checker, messages

# Where a bare name such as `sqrt` or `Counter` most likely comes from, in order of preference.
_HOMES = ("datetime", "math", "collections", "itertools", "functools", "fractions", "decimal", "typing")
_PLAIN_TYPE = re.compile(r"int|float|str|bool|list\[(int|float|str)\]")
_JSON_TYPES = {"int": "integer", "float": "number", "str": "string", "bool": "boolean"}


@dataclass(frozen=True)
class Sketch:
    """A function before its body: `parameters` maps each name to its annotation."""

    name: str
    parameters: dict[str, str]
    summary: str
    returns: str = ""
    imports: str = ""

    @property
    def header(self) -> str:
        parameters = ", ".join(f"{name}: {kind}" for name, kind in self.parameters.items())
        returns = f" -> {self.returns}" if self.returns else ""
        summary = self.summary.replace("\\", "\\\\").replace('"""', "'''")
        padding = " " if summary.endswith('"') else ""
        return f'{self.imports}def {self.name}({parameters}){returns}:\n    """{summary}{padding}"""'


def read_sketch(header: str) -> Sketch | None:
    try:
        *imports, function = ast.parse(header).body
    except (SyntaxError, ValueError):
        return None
    if not isinstance(function, ast.FunctionDef):
        return None
    preamble = "".join(f"{ast.unparse(line)}\n" for line in imports) + "\n" * bool(imports)
    # A function named like what it imports would call itself in that one's place.
    shadows = function.name in re.findall(r"\w+", preamble)
    return replace(_sketch_of(function), name="compute_" * shadows + function.name, imports=preamble)


def _sketch_of(function: ast.FunctionDef) -> Sketch:
    parameters = {
        a.arg: ast.unparse(a.annotation).lower() if a.annotation else "" for a in function.args.args
    }
    returns = ast.unparse(function.returns).replace("List", "list") if function.returns else ""
    return Sketch(function.name, parameters, (ast.get_docstring(function) or "").partition("\n")[0], returns)


def _functions(code: str) -> dict[str, ast.FunctionDef]:
    return {node.name: node for node in ast.parse(code).body if isinstance(node, ast.FunctionDef)}


def entry_point(code: str, first: Sketch) -> Sketch:
    """The function that does the task. The first may turn out to be a helper of a later one."""
    entry = replace(first, imports="")
    for name, function in _functions(code).items():
        uses = any(isinstance(node, ast.Name) and node.id == entry.name for node in ast.walk(function))
        sketch = _sketch_of(function)
        plain = all(_PLAIN_TYPE.fullmatch(kind) for kind in sketch.parameters.values())
        if name != entry.name and uses and plain and sketch.parameters:
            entry = sketch
    return entry


def with_header(code: str, sketch: Sketch) -> str:
    """Replace the signature and docstring of the function that `sketch` names."""
    function, lines = _functions(code)[sketch.name], code.splitlines()
    first = function.body[0]
    body = first.end_lineno if ast.get_docstring(function) is not None else first.lineno - 1
    return "\n".join([*lines[: function.lineno - 1], sketch.header, *lines[body:], ""])


def annotation(schema: object) -> str | None:
    """The Python type of a simple JSON Schema."""
    if not isinstance(schema, dict):
        return None
    if schema.get("type") == "array":
        item = annotation(schema.get("items"))
        return f"list[{item}]" if item in _JSON_TYPES else None
    return next((python for python, name in _JSON_TYPES.items() if name == schema.get("type")), None)


def without_demo(code: str) -> str:
    """Drop the sample calls and prose that follow the definitions. Raises `SyntaxError`."""
    definitions = re.split(r"\n(?!def |import |from |[\s)\]}@])", code, maxsplit=1)[0].rstrip() + "\n"
    ast.parse(definitions)
    return definitions


def logic(code: str) -> str:
    """The code without its comments and docstrings."""
    return re.sub(r'""".*?"""', "", ast.unparse(ast.parse(code)), flags=re.DOTALL)


def undefined_names(code: str) -> list[str]:
    found = checker.Checker(ast.parse(code)).messages
    return list(dict.fromkeys(m.message_args[0] for m in found if isinstance(m, messages.UndefinedName)))


def without_unused_imports(code: str) -> str:
    """The model imports before it knows what it needs, and sometimes a name that does not exist."""
    body = ast.parse(code).body
    used = {node.id for statement in body for node in ast.walk(statement) if isinstance(node, ast.Name)}
    lines = code.splitlines(keepends=True)
    for statement in reversed(body):
        if isinstance(statement, ast.Import | ast.ImportFrom):
            statement.names = [a for a in statement.names if (a.asname or a.name).partition(".")[0] in used]
            kept = [ast.unparse(statement) + "\n"] if statement.names else []
            lines[statement.lineno - 1 : statement.end_lineno] = kept
    return "".join(lines).lstrip()


def with_imports(code: str) -> str:
    """Add the standard imports that were forgotten."""
    tree = ast.parse(code)
    imports = [line for name in undefined_names(code) if (line := _import_for(name, tree))]
    gap = ["", ""] if code.startswith("def ") else []
    return "\n".join([*sorted(imports), *gap, code]) if imports else code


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
    function = _functions(code)[name]
    nodes = list(ast.walk(function))
    if not any(isinstance(node, ast.Return) and node.value for node in nodes):
        return "The function must return its result."
    read = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
    unused = [argument.arg for argument in function.args.args if argument.arg not in read]
    return f"The argument {unused[0]} was not used." if unused else None
