"""A runtime for AI agents that change themselves, with each change tested, sandboxed, versioned and reversible."""

# The public names are listed once, in __init__.pyi, where type checkers read them too. They load on first use, so
# that `selfmod --help` and the sandbox's parent start without the libraries.

from importlib import import_module
from pathlib import Path


def _modules() -> dict[str, str]:
    with Path(__file__).with_suffix(".pyi").open(encoding="utf-8") as stub:
        imports = [line.split() for line in stub if line.startswith("from ")]
    return {name: module for _, module, _, name, *_ in imports}


def __getattr__(name: str) -> object:
    if name == "__all__":
        return list(_modules())
    if name == "__version__":
        return import_module("importlib.metadata").version("selfmod")
    if name == "events":
        return import_module("selfmod.events")
    if module := _modules().get(name):
        return globals().setdefault(name, getattr(import_module(module), name))
    raise AttributeError(f"module 'selfmod' has no attribute {name!r}")
