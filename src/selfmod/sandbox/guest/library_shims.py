"""Send the usual libraries' requests and commands to the host, as a confined worker can make neither.

This is a convenience and no guard: code that undoes a patch meets the kernel's refusal instead.
"""

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

from . import commands, web

_PATCHES: dict[str, Callable[[Any], None]] = {
    "asyncio.base_events": commands.patch_asyncio,
    "http.client": web.patch_http_client,
    "os": commands.patch_os,
    "requests.adapters": web.patch_requests,
    "subprocess": commands.patch_subprocess,
    "urllib.request": web.patch_urllib,
    "urllib3.connection": web.patch_urllib3,
}


def install() -> None:
    """Patch what is loaded now, and the rest when a tool imports it."""
    for name, patch in _PATCHES.items():
        if name in sys.modules:
            patch(sys.modules[name])
    sys.meta_path.insert(0, _Finder())


class _Finder:
    def find_spec(self, name: str, path: Any = None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in _PATCHES else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path)
        return spec


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _PATCHES[self.name](module)
