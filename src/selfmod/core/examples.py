"""The doctest examples of a source file, as plain data."""

import ast
from dataclasses import dataclass

from selfmod.core.errors import Refusal
from selfmod.core.text import clip


@dataclass(frozen=True)
class Example:
    """Examples with the same `group` come from one docstring: they run in order and share their variables.

    `flags` are the `doctest` option flags that its directives switch on. A `setup` example only prepares the others.
    """

    group: str
    source: str
    want: str
    exc_msg: str | None = None
    flags: int = 0
    setup: bool = False


def examples_in(module: ast.Module) -> tuple[Example, ...]:
    found = []
    for node in ast.walk(module):
        if not isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            continue
        docstring = ast.get_docstring(node) or ""
        if ">>>" not in docstring:
            continue
        import doctest  # It brings in pdb and unittest, which commands that only read should not wait for.

        name = getattr(node, "name", "the module")
        try:
            parsed = doctest.DocTestParser().get_examples(docstring, name)
        except ValueError as error:
            raise Refusal(
                f"a doctest is malformed: {clip(str(error), 300)}. Mend it or leave it out."
            ) from None
        for example in parsed:
            flags = sum(flag for flag, on in example.options.items() if on)
            if not flags & doctest.SKIP:
                group = f"{name}:{getattr(node, 'lineno', 0)}"
                found.append(Example(group, example.source, example.want, example.exc_msg, flags))
    return tuple(found)
