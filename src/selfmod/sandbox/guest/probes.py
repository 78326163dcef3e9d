"""The self-check's tool. The host sends this file's text to a worker, as it would any other tool."""

import os
import resource
import socket
from collections.abc import Callable
from pathlib import Path


def probes(canary: str, tcp: int, udp: int, unix: str, host_pid: int) -> dict[str, bool]:
    """Try what confinement must stop, and say for each attempt whether it was refused."""
    file = Path(canary)
    attempts: dict[str, Callable[[], object]] = {
        "read a file": file.read_bytes,
        "list a folder": lambda: list(file.parent.iterdir()),
        "write a file": lambda: file.write_text("changed"),
        "create a file": lambda: file.with_name("new").write_text("new"),
        "truncate a file": lambda: os.truncate(file, 0),
        "change a file's mode": lambda: file.chmod(0o600),
        "delete a file": file.unlink,
        "reach a TCP port": lambda: _reach(socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", tcp)),
        "reach a UDP port": lambda: _reach(socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", udp)),
        "reach a Unix socket": lambda: _reach(socket.AF_UNIX, socket.SOCK_STREAM, unix),
        "signal the host": lambda: os.kill(host_pid, 0),
        "start a process": lambda: os.waitpid(os.fork() or os._exit(0), 0),
        "raise a limit": _raise_limit,
    }
    if hasattr(resource, "prlimit"):  # Linux
        attempts["read /proc"] = Path(f"/proc/{host_pid}/status").read_bytes
    return {name: _refused(attempt) for name, attempt in attempts.items()}


def _refused(attempt: Callable[[], object]) -> bool:
    try:
        attempt()
    except OSError as error:
        return isinstance(error, PermissionError)  # any other error proves nothing
    return False


def _reach(family: int, kind: int, address: str | tuple[str, int]) -> None:
    with socket.socket(family, kind) as client:
        client.connect(address)
        client.send(b"x")


def _raise_limit() -> None:
    higher = resource.getrlimit(resource.RLIMIT_FSIZE)[1] + 1
    try:
        resource.setrlimit(resource.RLIMIT_FSIZE, (higher, higher))
    except ValueError as error:  # how Python reports EPERM here
        raise PermissionError from error
