"""The fork parent: it forks, pauses and ends workers on the host's orders.

Scopes, code and arguments go straight to each worker, so no worker inherits another's from this process.
"""

import gc
import os
import select
import signal
import socket
import sys
import traceback
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from . import host, library_shims, protocol, serve, stdlib
from .confine import Confinement, Unusable


def main(landlock: str, library_folders: list[str]) -> NoReturn:
    host_pid = os.getppid()
    os.environ.clear()
    sys.argv[:] = [""]
    # Ignored and blocked signals survive exec, and with SIGCHLD ignored a worker's pid could be reused.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    control = socket.socket(fileno=os.dup(0))
    with Path(os.devnull).open("rb") as null:
        os.dup2(null.fileno(), 0)

    confinement = Confinement(landlock, library_folders)
    stdlib.prepare(everything=confinement.mode == "seccomp")
    serve.warm_up()
    gc.freeze()  # a worker's collector would otherwise copy every page of this process

    workers: dict[int, int] = {}
    try:
        control.sendall(f"0 {confinement.mode}\n".encode())
        # A fork of the host may keep the socket open after the host has died.
        while os.getppid() == host_pid:
            if select.select([control], [], [], 1)[0]:
                _obey(control, workers, confinement)
    except (EOFError, ConnectionError):
        pass
    finally:
        for pid in workers.values():
            _end(pid)
    os._exit(0)


def _obey(control: socket.socket, workers: dict[int, int], confinement: Confinement) -> None:
    data, fds, _, _ = socket.recv_fds(control, protocol.ORDER.size, 2)
    if len(data) < protocol.ORDER.size:
        raise EOFError
    order, number = protocol.ORDER.unpack(data)
    if order == protocol.FORK:
        parent = os.getpid()
        # If the fork fails, the host sees the channel close.
        with suppress(OSError):
            workers[number] = os.fork() or _become_worker(parent, fds, confinement)
        for fd in fds:
            os.close(fd)
    elif order in (protocol.END, protocol.EXAMINE):
        end = _end if order == protocol.END else _examine
        status = end(workers.pop(number)) if number in workers else ""
        control.sendall(f"{number} {status}\n".encode())
    elif number in workers:
        os.kill(workers[number], signal.SIGSTOP if order == protocol.PAUSE else signal.SIGCONT)


def _end(pid: int) -> int:
    """A worker is reaped only as it is ended, so `pid` is still the worker's."""
    for kill in (os.kill, os.killpg):  # an unconfined worker may have children
        with suppress(ProcessLookupError, PermissionError):
            kill(pid, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def _examine(pid: int) -> int:
    """End a worker whose channel has closed. If it can still be stopped, it closed the channel itself."""
    os.kill(pid, signal.SIGSTOP)
    status = os.waitpid(pid, os.WUNTRACED)[1]
    if os.WIFSTOPPED(status):
        _end(pid)
        return protocol.CHANNEL_LOST
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)
    return os.waitstatus_to_exitcode(status)


def _become_worker(parent: int, fds: list[int], confinement: Confinement) -> NoReturn:
    try:
        channel, output = fds
        os.setpgid(0, 0)
        os.dup2(output, 1)
        os.dup2(output, 2)
        os.dup2(channel, protocol.CHANNEL_FD, inheritable=False)
        os.closerange(protocol.CHANNEL_FD + 1, max(fds) + 64)
        setup = host.receive()
        try:
            confinement.enter(parent, **setup)
        except Unusable as error:
            host.send(host.encode({"refused": str(error)}))
        except Exception as error:
            host.send(host.encode({"failed": f"{type(error).__name__}: {error}"}))
        else:
            if setup["confined"]:
                library_shims.install()
            serve.forever()
    except BaseException:
        traceback.print_exc(limit=0)
    finally:
        os._exit(1)
