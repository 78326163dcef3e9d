"""Make the standard library usable in a worker that can open few files, or none."""

import importlib
import mimetypes
import os
import pkgutil
import site
import sys
import warnings
import zoneinfo
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from pathlib import Path

ROOT = Path(os.__file__).parent

# Loaded for speed, or because they link to system libraries, which a worker cannot open.
_COMMON = """
    _strptime base64 bz2 calendar collections csv ctypes dataclasses datetime decimal fractions hashlib heapq
    hmac json lzma math pyexpat random re secrets shutil sqlite3 ssl statistics string textwrap typing
    unicodedata urllib.parse uuid zlib concurrent.futures.thread encodings.idna
"""
# These act when imported, need a screen or a terminal, or serve only to develop Python itself.
_UNWANTED = """
    __main__ __hello__ __phello__ antigravity curses distutils ensurepip idlelib lib2to3 pydoc_data readline
    rlcompleter sitecustomize test this tkinter turtle turtledemo venv _pyrepl _tkinter _curses _curses_panel
"""
_zones: list[zoneinfo.ZoneInfo] = []  # ZoneInfo's own cache is weak


def prepare(everything: bool) -> None:
    """Run once in the fork parent. `everything` is for workers that will open no file at all."""
    site.setquit()
    sys.set_int_max_str_digits(0)
    mimetypes.knownfiles.clear()
    _load(_COMMON.split())
    if everything:
        _load(sorted(sys.stdlib_module_names), submodules=True)
        names = zoneinfo.available_timezones()
        _zones.extend(map(zoneinfo.ZoneInfo, names))
        zoneinfo.available_timezones = names.copy
    sys.path_importer_cache[str(ROOT)] = _RootFinder()
    sys.dont_write_bytecode = True


def readable() -> Iterator[Path]:
    """What a worker must be able to read. `ROOT` goes entry by entry, as site-packages may be inside it."""
    for entry in ROOT.iterdir():
        if entry.name not in ("site-packages", "dist-packages", "sitecustomize.py") and entry.exists():
            yield entry
    others = [*sys.path, *zoneinfo.TZPATH, "/etc/localtime", "/dev/urandom"]
    yield from (path for path in map(Path, others) if not ROOT.is_relative_to(path) and path.exists())


def _load(names: Iterable[str], submodules: bool = False) -> None:
    for name in names:
        if name.rpartition(".")[2] in _UNWANTED.split():
            continue
        # Some modules belong to other platforms or were left out of this build.
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            module = importlib.import_module(name)
            if submodules and hasattr(module, "__path__"):
                _load((found.name for found in pkgutil.iter_modules(module.__path__, f"{name}.")), True)


class _RootFinder:
    """Finds the modules in `ROOT` without listing it, which a worker may not do."""

    def find_spec(self, name: str, target: object = None) -> ModuleSpec | None:
        for path in (ROOT / name / "__init__.py", ROOT / f"{name}.py"):
            if path.is_file():
                return spec_from_file_location(name, path)
        return None
