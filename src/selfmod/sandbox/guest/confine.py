"""Turn a newly forked process into a worker: its limits, its folders and the kernel's confinement."""

import ctypes
import os
import platform
import resource
import shutil
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path
from typing import Any

from . import stdlib, syscalls

MAX_FILE_BYTES = 256 << 20
MAX_OPEN_FILES = 256

_LINUX = sys.platform == "linux"
_PR_SET_PDEATHSIG, _PR_SET_DUMPABLE, _PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS = 1, 4, 22, 38
_SECCOMP_MODE_FILTER = 2
_CAPABILITY_VERSION_3 = 0x20080522
_M_ARENA_MAX = -8

# What a manylinux wheel may expect of the system. Loading these first keeps system folders unreadable.
_WHEEL_LIBRARIES = """
    libstdc++.so.6 libm.so.6 libmvec.so.1 libdl.so.2 librt.so.1 libpthread.so.0 libutil.so.1 libz.so.1
    libresolv.so.2 libanl.so.1 libnsl.so.1 libatomic.so.1 libexpat.so.1
"""
# Numeric libraries reserve memory for a thread on each core, which on a large machine exceeds the limit.
_ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}

_libc = ctypes.CDLL(None, use_errno=True)


class Unusable(Exception):
    """The scope cannot be served on this machine."""


class _Program(ctypes.Structure):
    _fields_ = (("length", ctypes.c_ushort), ("instructions", ctypes.c_char_p))


class Confinement:
    """Made once in the fork parent, which prepares all that it can. Each worker then calls `enter`."""

    def __init__(self, landlock: str, library_folders: list[str]) -> None:
        self.mode = "landlock" if _LINUX else "seatbelt"
        self._prepare_again: Callable[[], None] | None = None
        if _LINUX:
            with suppress(AttributeError):
                _libc.mallopt(_M_ARENA_MAX, 1)  # each further arena would take 64 MB of the limit
            _load_libraries("libgcc_s.so.1")  # libc opens it when a thread exits
        try:
            self._prepare(landlock, library_folders)
        except Exception:
            # Unconfined workers can still start. The cause may pass, so each confined one tries for itself.
            self._prepare_again = lambda: self._prepare(landlock, library_folders)

    def _prepare(self, landlock: str, folders: list[str]) -> None:
        if _LINUX and landlock == "never":
            self.mode = "seccomp"
        else:
            # The package around this extension imports pydantic, which every worker would then carry.
            self._nono = _load_module("_nono_py", [f"{folder}/nono_py" for folder in folders])
            if _LINUX and landlock == "auto" and not self._nono.is_supported():
                self.mode = "seccomp"
        if self.mode != "seccomp":
            self._rights = self._nono.CapabilitySet()
            self._rights.allow_file(os.devnull, self._nono.AccessMode.READ_WRITE)
            for path in stdlib.readable():
                allow = self._rights.allow_path if path.is_dir() else self._rights.allow_file
                allow(str(path), self._nono.AccessMode.READ)
        if _LINUX:
            if platform.machine() not in ("x86_64", "aarch64"):
                raise RuntimeError(f"the filter supports x86_64 and aarch64, not {platform.machine()}")
            files = self.mode == "landlock"
            truncate = files and self._nono.detect_abi().has_truncate
            self._filter = syscalls.compile_filter(_load_module("pyseccomp", folders), files, truncate)

    def enter(
        self,
        parent: int,
        read: list[str],
        write: list[str],
        packages: list[str],
        confined: bool,
        memory_mb: int,
    ) -> None:
        if confined and self._prepare_again:
            self._prepare_again()
        self._check(read + write + packages, confined)
        os.chdir([*write, *read, "/"][0])
        if packages:
            sys.path.extend(packages)
            os.environ.update(_ONE_THREAD)
            _load_libraries(_WHEEL_LIBRARIES)
        _set_limits(memory_mb)
        if _LINUX:
            _prctl(_PR_SET_DUMPABLE, 0)  # a crash reporter ignores the limit on core files
            _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != parent:
            raise RuntimeError("the fork parent has died")
        if not confined:
            return
        if self.mode != "seccomp":
            self._restrict_files(read + packages, write)
        if _LINUX:
            self._restrict_calls()

    def _check(self, folders: list[str], confined: bool) -> None:
        if folders and confined and self.mode == "seccomp":
            raise Unusable(
                "This sandbox runs without Landlock, so tools cannot be given folders or packages. "
                "Use only the standard library and pass data as arguments, "
                "or ask the owner for a machine with Landlock (Linux 5.13 or later)."
            )
        for folder in folders:
            if not (Path(folder).is_absolute() and os.path.isdir(folder)):  # noqa: PTH112
                raise Unusable(f"{folder} is not an existing folder. Ask the owner to create it.")

    def _restrict_files(self, read: list[str], write: list[str]) -> None:
        for folder in read:
            self._rights.allow_path(folder, self._nono.AccessMode.READ)
        for folder in write:
            self._rights.allow_path(folder, self._nono.AccessMode.READ_WRITE)
        if _LINUX:
            self._nono.apply_landlock(self._rights)
        else:
            self._rights.block_network()
            for operation in ("process-fork", "process-exec*", "network*"):
                self._rights.platform_rule(f"(deny {operation})")
            self._nono.apply(self._rights)
        # Modes and times cannot be set, and shutil.copy should not fail over that.
        shutil.copymode = shutil.copystat = lambda *args, **kwargs: None

    def _restrict_calls(self) -> None:
        header = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0)
        _must(_libc.capset(header, (ctypes.c_uint32 * 6)()), "capset")
        _prctl(_PR_SET_NO_NEW_PRIVS, 1)
        # pyseccomp would compile the filter again for each worker.
        instructions = syscalls.for_process(self._filter, os.getpid())
        program = _Program(len(instructions) // 8, instructions)
        _prctl(_PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, ctypes.addressof(program))


def _set_limits(memory_mb: int) -> None:
    limits = {
        resource.RLIMIT_CORE: 0,
        resource.RLIMIT_FSIZE: MAX_FILE_BYTES,
        resource.RLIMIT_NOFILE: MAX_OPEN_FILES,
    }
    if _LINUX:  # macOS does not enforce it
        mapped = int(Path("/proc/self/statm").read_bytes().split()[0]) * resource.getpagesize()
        limits[resource.RLIMIT_AS] = mapped + (memory_mb << 20)
    for kind, wanted in limits.items():
        ceiling = resource.getrlimit(kind)[1]
        value = wanted if ceiling == resource.RLIM_INFINITY else min(wanted, ceiling)
        resource.setrlimit(kind, (value, value))


def _load_module(name: str, folders: list[str]) -> Any:
    """Load one of the host's modules without making it, or its neighbours, importable."""
    spec = PathFinder.find_spec(name, folders)
    for folder in folders:
        sys.path_importer_cache.pop(folder, None)
    if spec is None or spec.loader is None:
        raise ModuleNotFoundError(f"{name} is not installed")
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    sys.modules.pop(name, None)
    return module


def _load_libraries(names: str) -> None:
    for name in names.split():
        with suppress(OSError):
            ctypes.CDLL(name)


def _prctl(option: int, first: int, second: int = 0) -> None:
    _must(_libc.prctl(option, *map(ctypes.c_ulong, (first, second, 0, 0))), f"prctl({option})")


def _must(result: int, call: str) -> None:
    if result != 0:
        raise OSError(ctypes.get_errno(), f"{call}: {os.strerror(ctypes.get_errno())}")
