"""Commands through the host, by way of a stand-in for `subprocess.Popen`."""

import base64
import io
import os
import subprocess
import types
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NoReturn, Self

from .host import ask_host

_INSTEAD = 'Call subprocess.run(["program", "argument"]) with a list, and do pipes and wildcards in Python.'


class Popen:
    """Runs the command to its end when it is made, or with `stdin=PIPE`, once its input is complete."""

    __class_getitem__ = classmethod(types.GenericAlias)  # type: ignore[var-annotated]

    def __init__(
        self,
        args: Any,
        bufsize: int = -1,
        *,
        stdin: Any = None,
        stdout: Any = None,
        stderr: Any = None,
        shell: bool = False,
        cwd: Any = None,
        env: Mapping[str, str] | None = None,
        text: bool | None = None,
        universal_newlines: bool | None = None,
        encoding: str | None = None,
        errors: str | None = None,
        **ignored: object,
    ) -> None:
        if shell:
            raise PermissionError(f"A tool has no shell, so shell=True is refused. {_INSTEAD}")
        if env and dict(env) != dict(os.environ):
            raise PermissionError("A tool cannot set a command's environment. Leave out env=.")
        self.args = args
        self.pid = None
        self.returncode: int | None = None
        argv = [args] if isinstance(args, str | bytes | os.PathLike) else args
        self._payload: dict[str, Any] = {"argv": [os.fsdecode(item) for item in argv]}
        if cwd is not None:
            self._payload["cwd"] = str(Path(os.fsdecode(cwd)).absolute())
        self._targets = {"stdout": stdout, "stderr": stdout if stderr == subprocess.STDOUT else stderr}
        self._merged = stderr == subprocess.STDOUT
        self._output = {"stdout": io.BytesIO(), "stderr": io.BytesIO()}
        self._input = _Input()
        self._started = False

        def pipe(wanted: Any, raw: Any) -> Any:
            if wanted != subprocess.PIPE:
                return None
            as_text = text or universal_newlines or encoding or errors
            return io.TextIOWrapper(raw, encoding or "utf-8", errors, write_through=True) if as_text else raw

        self.stdin = pipe(stdin, self._input)
        self.stdout = pipe(stdout, io.BufferedReader(_Output(self, self._output["stdout"])))
        self.stderr = pipe(stderr, io.BufferedReader(_Output(self, self._output["stderr"])))
        if self.stdin is None:
            self._input.write(_read_all(stdin))
            self.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *details: object) -> None:
        if kind is None:
            self.wait()

    def communicate(self, input: Any = None, timeout: float | None = None) -> tuple[Any, Any]:
        if input and self.stdin:
            self.stdin.write(input)
        self.wait()
        return self.stdout and self.stdout.read(), self.stderr and self.stderr.read()

    def poll(self) -> int | None:
        return self.wait() if self._input.complete else self.returncode

    def wait(self, timeout: float | None = None) -> int | None:
        if not self._started:
            self._started = True
            self._run()
        return self.returncode

    def kill(self) -> None:
        """The command has either ended or not begun, and now never will."""
        self._started = True
        if self.returncode is None:
            self.returncode = -9

    terminate = kill

    def _run(self) -> None:
        reply = ask_host(
            "command", self._payload | {"input": base64.b64encode(self._input.getvalue()).decode()}
        )
        if "error" in reply:
            if reply["kind"] == "timeout":
                raise TimeoutExpired(self.args, reply["error"])
            raise OSError(reply["error"])
        self.returncode = reply["returncode"]
        for name, target in self._targets.items():
            data = base64.b64decode(reply[name])
            if target == subprocess.PIPE:
                self._output["stdout" if self._merged else name].write(data)
            elif target != subprocess.DEVNULL:
                with open(1 if target is None else _descriptor(target), "wb", closefd=False) as file:
                    file.write(data)
        for buffer in self._output.values():
            buffer.seek(0)


class TimeoutExpired(subprocess.TimeoutExpired):
    """The limit is the host's, and so is the message."""

    def __init__(self, command: Any, message: str) -> None:
        super().__init__(command, 0)
        self._message = message

    def __str__(self) -> str:
        return self._message


class _Input(io.BytesIO):
    complete = False

    def close(self) -> None:
        self.complete = True  # and what was written stays readable


class _Output(io.RawIOBase):
    def __init__(self, process: Popen, buffer: io.BytesIO) -> None:
        self._process = process
        self._buffer = buffer

    def readable(self) -> bool:
        return True

    def readinto(self, target: Any) -> int:
        self._process.wait()
        return self._buffer.readinto(target)


def _descriptor(file: Any) -> int:
    return file if isinstance(file, int) else file.fileno()


def _read_all(source: Any) -> bytes:
    if source in (None, subprocess.DEVNULL):
        return b""
    if hasattr(source, "read"):  # it may be another command's output, which has no descriptor
        return bytes(getattr(source, "buffer", source).read())
    with open(source, "rb", closefd=False) as file:
        return file.read()


def _refuse(*args: object, **kwargs: object) -> NoReturn:
    raise PermissionError(f"A tool cannot start a process in this way. {_INSTEAD}")


def patch_subprocess(module: Any) -> None:
    module.Popen = Popen


def patch_os(module: Any) -> None:
    module.system = _refuse  # it would only return an odd status


def patch_asyncio(module: Any) -> None:
    module.BaseEventLoop.subprocess_exec = module.BaseEventLoop.subprocess_shell = _refuse
