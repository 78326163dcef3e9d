"""Run one of the owner's listed programs for a tool, with an argument list and no shell."""

import os
import shlex
import tempfile
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from pathlib import Path

from selfmod.authority.host_call_payloads import (
    Failure,
    action_line,
    decode_base64,
    encode_base64,
    how_to_declare,
)
from selfmod.authority.subprocesses import run_subprocess
from selfmod.core.errors import Refusal
from selfmod.core.messages import Json
from selfmod.core.secrets import Secrets

# Enough for a program to find its settings, its language and the desktop. None of these holds a key.
_INHERITED = """
    HOME USER LOGNAME LANG LANGUAGE LC_ALL LC_CTYPE LC_MESSAGES TZ TMPDIR DISPLAY WAYLAND_DISPLAY XAUTHORITY
    DBUS_SESSION_BUS_ADDRESS XDG_RUNTIME_DIR XDG_CURRENT_DESKTOP XDG_CONFIG_HOME XDG_DATA_HOME XDG_DATA_DIRS
    SSL_CERT_FILE SSL_CERT_DIR
"""


async def run_command(
    payload: Json,
    *,
    programs: Mapping[str, str],
    folder: str | None,
    secrets: Secrets,
    seconds: float,
    before: Callable[[str, str], None],
) -> Json:
    """Return `{"returncode", "stdout", "stderr"}` or `{"error", "kind"}`, or raise `Refusal`.

    `programs` maps each declared name to its path. The payload's optional `cwd` must lie within `folder`.
    """
    name, *arguments = argv = _argv(payload)
    if name not in programs:
        raise Refusal(_undeclared(secrets.redact(name)[:200], programs))
    stdin = decode_base64(payload, "input")
    inside = _working_folder(payload.get("cwd"), folder)
    place = f" (in {inside})" if inside != folder else ""
    before(action_line(f"command {shlex.join(argv)}{place}", secrets), f"command {name}")
    with nullcontext(inside) if inside else tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as cwd:
        try:
            done = await run_subprocess(
                [programs[name], *arguments], cwd=cwd, env=_environment(), seconds=seconds, stdin=stdin
            )
        except Failure as failure:
            return failure.reply(secrets)
    stdout, stderr = (encode_base64(secrets.redact_bytes(data)) for data in (done.stdout, done.stderr))
    return {"returncode": done.returncode, "stdout": stdout, "stderr": stderr}


def _argv(payload: Json) -> list[str]:
    match payload:
        case {"argv": [_, *_] as argv} if all(isinstance(item, str) and "\0" not in item for item in argv):
            return list(argv)
    raise Refusal('A command is a list of texts without NUL characters, such as ["git", "status"].')


def _undeclared(name: str, programs: Mapping[str, str]) -> str:
    if len(name.split()) != 1:
        return f'{name!r} is not a program. Give it and each argument apart, as in ["git", "status"].'
    if (short := Path(name).name) in programs:
        return f"The tool has not declared the command {name}. Call it by its declared name, {short}."
    return f"The tool has not declared the command {name}. {how_to_declare('commands', name)}"


def _working_folder(wanted: Json, folder: str | None) -> str | None:
    if wanted is None:
        return folder
    if folder is None:
        raise Refusal("The tool has no folder for a command to run in. Declare one, or leave out cwd=.")
    if isinstance(wanted, str) and "\0" not in wanted:
        real, root = (os.path.realpath(path) for path in (Path(folder, wanted), folder))
        if Path(real).is_relative_to(root):
            return folder if real == root else real
    raise Refusal(f"A command can run only within {folder}. Change cwd=, or leave it out.")


def _environment() -> dict[str, str]:
    # A relative entry would find programs in the working folder, which the tool may be able to write.
    path = os.pathsep.join(entry for entry in os.get_exec_path() if Path(entry).is_absolute())
    return {name: os.environ[name] for name in _INHERITED.split() if name in os.environ} | {
        "PATH": path or os.defpath
    }
