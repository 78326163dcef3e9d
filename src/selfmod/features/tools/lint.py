"""Faults that show in a tool's text. Python would find most of them only when that line runs."""

import ast
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from importlib import import_module
from symtable import symtable
from typing import Any

from pyflakes.checker import Checker
from pyflakes.messages import UndefinedLocal, UndefinedName

from selfmod.core.errors import Refusal
from selfmod.core.needs import Needs
from selfmod.core.package_names import provides
from selfmod.core.text import did_you_mean
from selfmod.features.tools.paths import tool_path
from selfmod.features.tools.source import imported_by, parse, read_tool, tool_imports

MAX_FAULTS = 5

# Where a name that was never imported most likely comes from, in order of likelihood.
_USUAL_MODULES = (
    "math datetime collections itertools functools fractions decimal statistics pathlib dataclasses typing "
    "hashlib base64 string urllib.parse random zlib calendar operator heapq zoneinfo"
)


def lint(
    name: str, source: str, tools: Collection[str], needs: Needs, packages: Collection[str] = ()
) -> list[str]:
    """Each fault, with its line and how to mend it. `packages` are those that it could declare."""
    path = tool_path(name)
    module = parse(source, path)
    try:
        # Which modules a package provides is known only once it is installed, so the load check sees to that.
        foreign = [] if needs.packages else list(_foreign_imports(module))[:MAX_FAULTS]
    except RecursionError:
        return [f"{path} nests too deeply. Simplify it."]
    faults = [f"{path} line {line}: {_undeclared(top, packages)}" for line, top in foreign]
    return (faults + undefined_names(path, module, tools))[:MAX_FAULTS]


def undefined_names(path: str, module: ast.Module, tools: Collection[str]) -> list[str]:
    try:
        messages = sorted(Checker(module, path).messages, key=lambda message: message.lineno)
    except RecursionError:
        return [f"{path} nests too deeply. Simplify it."]
    first: dict[str, Any] = {}
    for message in messages:
        if isinstance(message, UndefinedName | UndefinedLocal):
            first.setdefault(message.message_args[0], message)
    return [
        f"{path} line {message.lineno}: name {word!r} is not defined. {_advice(word, module, tools)}"
        if isinstance(message, UndefinedName)
        else f"{path} line {message.lineno}: {word!r} is read before it is assigned. Rename it."
        for word, message in list(first.items())[:MAX_FAULTS]
    ]


def _advice(word: str, module: ast.Module, tools: Collection[str]) -> str:
    if word in sys.stdlib_module_names and not _is_class_of_its_module(word, module):
        return f"Add `import {word}` at the top."
    if word in tools:
        return f"Add `from tools.{word} import {word}` at the top."
    for home in _USUAL_MODULES.split():
        if len(word) > 1 and not word.startswith("_") and hasattr(import_module(home), word):
            return f"Add `from {home} import {word}` at the top."
    known = {getattr(node, key, None) for node in ast.walk(module) for key in ("id", "name", "arg")}
    return f"Define it, or make it a parameter.{did_you_mean(word, filter(None, known - {word}))}"


def _is_class_of_its_module(word: str, module: ast.Module) -> bool:
    """`datetime.strptime(...)` needs the class, where `datetime.date(...)` needs the module of that name."""
    if word != "datetime":
        return False
    used = {
        node.attr
        for node in ast.walk(module)
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) == word
    }
    return not used or not used <= vars(import_module(word)).keys()


def _foreign_imports(node: ast.AST) -> Iterator[tuple[int, str]]:
    if isinstance(node, ast.Try):
        return  # An import there may be meant to fail.
    for top in imported_by(node):
        if top not in ("tools", "requests") and top not in sys.stdlib_module_names:
            yield getattr(node, "lineno", 1), top
    for child in ast.iter_child_nodes(node):
        yield from _foreign_imports(child)


def _undeclared(module: str, granted: Collection[str]) -> str:
    package = next((each for each in granted if provides(each, module)), None)
    advice = "Start the code with" if package else "Use the standard library, or ask for its package with"
    return f"no module named {module!r}. {advice}:\n{Needs(packages=(package or module,)).header()}".rstrip()


def require_links(
    sources: Mapping[str, str],
    changed: Collection[str],
    among: Collection[str],
    elsewhere: Callable[[str], bool] = lambda name: False,
) -> None:
    """Refuse a change that leaves one of `among` importing a tool, or a name from one, that is not there."""
    for name in among:
        source = sources[name]
        uses = read_tool(name, source).uses
        if not uses or (name not in changed and uses.isdisjoint(changed)):
            continue
        for other, wanted in tool_imports(parse(source, tool_path(name))):
            if other in sources:
                if wanted not in (None, "*") and wanted not in _top_level_names(other, sources[other]):
                    raise Refusal(f"{name} imports {wanted} from {other}, which would not define it.")
            elif other in changed:
                raise Refusal(f"{name} imports {other}. Change or remove {name} first.")
            elif name in changed and not elsewhere(other):
                raise Refusal(
                    f"{name} imports the tool {other}, which does not exist.{did_you_mean(other, sources)}"
                )


def _top_level_names(name: str, source: str) -> Collection[str]:
    try:
        return symtable(source, tool_path(name), "exec").get_identifiers()
    except SyntaxError as error:
        raise Refusal(f"{tool_path(name)} line {error.lineno}: SyntaxError: {error.msg}") from None
