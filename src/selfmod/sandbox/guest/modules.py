"""Import `tools.<name>` from the sources of the current job."""

import ast
import functools
import importlib
import io
import linecache
import re
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

from . import tool_usage

_Stamp = dict[str, str | None]
_EVERY_TOOL = "*"


class Tools:
    """The finder and loader of the `tools` package. Only the current job's sources can be imported."""

    def __init__(self) -> None:
        self.sources: dict[str, str] = {}
        self.counted: dict[str, str] = {}
        self._known: dict[str, str] = {}
        self._shelf: dict[str, tuple[_Stamp, ModuleType]] = {}
        self._package = ModuleType("tools")
        self._package.__path__ = []

    def install(self) -> None:
        sys.modules["tools"] = self._package
        sys.meta_path.insert(0, self)

    def select(self, sent: dict[str, str | None]) -> None:
        """Switch to a job's sources. `None` stands for the text last sent under that name."""
        self._known.update({name: source for name, source in sent.items() if source is not None})
        sources = {name: self._known[name] for name in sent}
        if sources == self.sources:
            return
        for name in self.sources:
            vars(self._package).pop(name, None)
            if module := sys.modules.pop(f"tools.{name}", None):
                self._shelf[name] = (self._stamp(name), module)
        self.sources = sources
        for name, (stamp, module) in list(self._shelf.items()):
            if name in sources and stamp == self._stamp(name):
                sys.modules[f"tools.{name}"] = vars(self._package)[name] = module
            if name in sources or any(sources.get(used, text) != text for used, text in stamp.items()):
                del self._shelf[name]

    def load(self, name: str) -> ModuleType:
        return sys.modules.get(f"tools.{name}") or importlib.import_module(f"tools.{name}")

    def _stamp(self, name: str) -> _Stamp:
        """The source of `name` and of all that it imports, directly or not."""
        stamp: _Stamp = {}
        waiting = [name]
        while waiting:
            if (name := waiting.pop()) not in stamp:
                source = stamp[name] = self.sources.get(name)
                imported = _imports(source or "")
                waiting.extend(self.sources if _EVERY_TOOL in imported else imported)
        return stamp

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        package, _, name = fullname.partition(".")
        if package != "tools" or name not in self.sources:
            return None
        spec = ModuleSpec(fullname, self, origin=f"tools/{name}.py")  # type: ignore[arg-type]
        spec.has_location = True
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__.removeprefix("tools.")
        source, path = self.sources[name], f"tools/{name}.py"
        # With no modification time, linecache never looks for the file on disk.
        linecache.cache[path] = (len(source), None, io.StringIO(source, newline=None).readlines(), path)
        code: str | ast.Module = source
        if name in self.counted:
            code = ast.parse(source, path)
            tool_usage.instrument(name, self.counted[name], code, vars(module))
        exec(compile(code, path, "exec", dont_inherit=True), vars(module))


@functools.lru_cache(maxsize=1024)
def _imports(source: str) -> frozenset[str]:
    if re.search(r"\b(import_module|__import__|sys\.modules|exec|eval)\b", source):
        return frozenset({_EVERY_TOOL})
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return frozenset()
    paths: list[str] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            paths += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = ".".join(filter(None, ["tools" if node.level else "", node.module]))
            paths += [f"{base}.{alias.name}" for alias in node.names]
    split = (f"{path}.{_EVERY_TOOL}".split(".") for path in paths)
    return frozenset(parts[1] for parts in split if parts[0] == "tools")


tools = Tools()
