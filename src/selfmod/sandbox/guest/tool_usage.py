"""Notes which imported tools a job really calls."""

import ast

_NAME = "__selfmod_tally__"
_FRAME = f"""
{_NAME}[0] = True
try:
    pass
except Exception:
    {_NAME}[1] = True
    raise
"""
_tallies: dict[str, list[bool]] = {}


def instrument(tool: str, entry: str, module: ast.Module, namespace: dict[str, object]) -> None:
    """Have the function `entry` note that it was entered, and that it raised.

    The notes go into its body, since a wrapper would double the depth of a recursion.
    """
    namespace[_NAME] = _tallies.setdefault(tool, [False, False])
    for function in module.body:
        if isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef) and function.name == entry:
            frame = ast.parse(_FRAME)
            for node in ast.walk(frame):
                ast.copy_location(node, function)
            entered, guarded = frame.body
            assert isinstance(guarded, ast.Try)
            guarded.body = function.body
            docstring = function.body[:1] if ast.get_docstring(function) is not None else []
            function.body = [*docstring, entered, guarded]


def take() -> list[str]:
    """Return the tools that have been called without raising, since the last time."""
    served = [tool for tool, (entered, raised) in _tallies.items() if entered and not raised]
    for tally in _tallies.values():
        tally[:] = False, False
    return served
