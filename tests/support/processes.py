"""Finds the sandbox's processes among the descendants of one process, so that a test can kill just those."""

import os
import signal
from contextlib import suppress
from pathlib import Path


def children(pid: int) -> list[int]:
    found = []
    with suppress(OSError):
        for task in Path(f"/proc/{pid}/task").iterdir():
            with suppress(OSError):
                found += map(int, (task / "children").read_text().split())
    return found


def _is_sandbox(pid: int) -> bool:
    try:
        return b"sandbox/guest/__main__.py" in Path(f"/proc/{pid}/cmdline").read_bytes()
    except OSError:
        return False


def sandbox_parents(host: int) -> list[int]:
    return list(filter(_is_sandbox, children(host)))


def sandbox_workers(host: int) -> list[int]:
    return [pid for parent in sandbox_parents(host) for pid in children(parent) if _is_sandbox(pid)]


def kill(pids: list[int], how: int = signal.SIGKILL) -> int:
    """Returns how many were still there."""
    killed = 0
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, how)
            killed += 1
    return killed
