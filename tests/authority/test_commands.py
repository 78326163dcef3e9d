import asyncio
import base64
import os
import shutil
import signal
from pathlib import Path

import pytest

from selfmod.authority.commands import run_command
from selfmod.core.errors import Refusal
from selfmod.core.secrets import Secrets
from tests.sandbox.support import dies, state, until

PROGRAMS = {name: shutil.which(name) for name in ("cat", "echo", "env", "pwd", "sh", "yes")}
SECRETS = Secrets({"KEY": ("tok-12345", ["*"])})
WITH_CHILD = "sleep 600 & echo $! > new; mv new pid; wait"


async def run(*argv, stdin=b"", cwd=None, **options):
    payload = {"argv": list(argv), "input": base64.b64encode(stdin).decode(), "cwd": cwd}
    usual = {
        "programs": PROGRAMS,
        "folder": None,
        "secrets": SECRETS,
        "seconds": 60,
        "before": lambda *_: None,
    }
    reply = await run_command(payload, **usual | options)
    return reply | {
        key: base64.b64decode(reply[key]).decode() for key in ("stdout", "stderr") if key in reply
    }


async def test_arguments_meet_no_shell_and_handles_stay_unfilled():
    seen, handle = [], SECRETS.handle("KEY")
    reply = await run("echo", "$HOME; *\x1b", handle, before=lambda *told: seen.append(told))
    assert reply == {"returncode": 0, "stdout": f"$HOME; *\x1b {handle}\n", "stderr": ""}
    assert seen == [(f"command echo '$HOME; *\\x1b' {handle}", "command echo")]


async def test_input_goes_in_and_redacted_output_comes_back():
    reply = await run("sh", "-c", "cat; echo tok-12345 >&2; exit 3", stdin=b"x" * 300_000 + b"tok-12345")
    assert reply == {"returncode": 3, "stdout": "x" * 300_000 + "[secret KEY]", "stderr": "[secret KEY]\n"}


async def test_the_environment_is_minimal(monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "private")
    monkeypatch.setenv("PATH", ".:/usr/bin:")
    printed = (await run("env"))["stdout"]
    assert "private" not in printed
    assert "PATH=/usr/bin" in printed.splitlines()


async def test_the_working_folder(tmp_path):
    assert not Path((await run("pwd"))["stdout"].strip()).exists()
    (tmp_path / "sub").mkdir()
    (tmp_path / "out").symlink_to(tmp_path.parent)
    assert (await run("pwd", folder=str(tmp_path)))["stdout"] == f"{tmp_path}\n"
    assert (await run("pwd", folder=str(tmp_path), cwd="sub"))["stdout"] == f"{tmp_path}/sub\n"
    for cwd in ("..", "out", 1):
        with pytest.raises(Refusal, match="only within"):
            await run("pwd", folder=str(tmp_path), cwd=cwd)


@pytest.mark.parametrize(
    ("argv", "advice"),
    [
        (["true"], '# commands = ["true"]'),
        (["./echo"], "declared name, echo"),
        (["echo hi"], "each argument apart"),
        *((argv, "a list of texts") for argv in ([], ["echo", 1], ["echo", "\0"])),
    ],
)
async def test_anything_else_is_refused(argv, advice):
    with pytest.raises(Refusal) as caught:
        await run(*argv, before=pytest.fail)
    assert advice in str(caught.value)


async def test_failures_are_replies(tmp_path):
    assert (await run("yes"))["kind"] == "size"
    assert (await run("sh", "-c", "sleep 600", seconds=0.05))["kind"] == "timeout"
    assert (await run("gone", programs={"gone": str(tmp_path / "gone")}))["kind"] == "start"


async def test_cancelling_ends_the_whole_group(tmp_path):
    task = asyncio.create_task(run("sh", "-c", WITH_CHILD, folder=str(tmp_path)))
    await until((tmp_path / "pid").exists)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    await dies(int((tmp_path / "pid").read_text()))


async def test_a_child_that_is_left_running_is_not_waited_for_and_can_still_print(tmp_path):
    script = "(until [ -e go ]; do sleep 0.01; done; echo late; touch done; exec sleep 600) & echo $!"
    pid = int((await run("sh", "-c", script, folder=str(tmp_path)))["stdout"])
    try:
        (tmp_path / "go").touch()
        await until((tmp_path / "done").exists)
        assert state(pid) != "Z"
    finally:
        os.kill(pid, signal.SIGKILL)
