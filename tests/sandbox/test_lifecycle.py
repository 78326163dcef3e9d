"""The self-check, the pool, and the life and death of processes."""

import asyncio
import os
import signal
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from selfmod.core.errors import SandboxError
from selfmod.sandbox import Sandbox, selfcheck
from selfmod.sandbox.fork_parent import _library_folders
from tests.sandbox.support import PID, SCOPE, dies, run, state, tool, until, value

pytestmark = pytest.mark.asyncio(loop_scope="module")

PARENT = tool("import os\ndef f(): return os.getppid()")
SPIN = tool("""
    import os
    from selfmod_guest.host import ask_host
    def f():
        ask_host("started", [os.getpid(), os.getppid()])
        while True: pass
""")


async def spinning(job):
    """Start `job(host)`, and return its task with the pids that the tool reports."""
    pids = asyncio.get_running_loop().create_future()

    async def host(name, payload):
        pids.set_result(payload)

    return asyncio.create_task(job(host)), *await pids


async def test_the_report_names_the_mode_and_the_probes(without_landlock):
    report = await without_landlock.ready()
    assert report.mode == "seccomp"
    assert report.probes["read a file"] and report.probes["reach a UDP port"]


async def test_a_failed_self_check_stops_confined_jobs_only(monkeypatch):
    monkeypatch.setattr(selfcheck, "SCOPE", replace(SCOPE, confined=False))
    async with Sandbox() as sandbox:
        sandbox.warm()
        with pytest.raises(SandboxError, match=r"could read a file.*TCP.*UDP.*Unix.*start a process"):
            await sandbox.ready()
        assert value(await run(sandbox, "def f(): return 1", replace(SCOPE, confined=False))) == 1
        with pytest.raises(SandboxError, match="sandbox_custom_tools"):
            await run(sandbox, PID)


async def test_without_its_libraries_the_sandbox_fails_closed(monkeypatch):
    monkeypatch.setattr("selfmod.sandbox.fork_parent._library_folders", list)
    async with Sandbox() as sandbox:
        with pytest.raises(SandboxError, match=r"could not confine itself.*not installed"):
            await run(sandbox, PID)
        assert value(await run(sandbox, "def f(): return 1", replace(SCOPE, confined=False))) == 1


async def test_a_library_that_was_missing_for_a_moment_does_not_spoil_the_parent(monkeypatch, tmp_path):
    real = _library_folders()[0]
    monkeypatch.setattr("selfmod.sandbox.fork_parent._library_folders", lambda: [str(tmp_path / "libraries")])
    async with Sandbox() as sandbox:
        with pytest.raises(SandboxError, match="could not confine itself"):
            await sandbox.ready()
        (tmp_path / "libraries").symlink_to(real)
        assert (await sandbox.ready()).probes["read a file"]


async def test_a_parent_that_cannot_start_says_why(monkeypatch, tmp_path):
    (python := tmp_path / "python").write_text("#!/bin/sh\necho no libpython >&2")
    python.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(python))
    async with Sandbox() as sandbox:
        with pytest.raises(SandboxError, match="did not start: no libpython"):
            await sandbox.ready()


async def test_only_an_equal_scope_reuses_a_worker(sandbox):
    first = value(await run(sandbox, PID))
    assert value(await run(sandbox, PID, replace(SCOPE, user="other"))) != first
    async with sandbox.worker(SCOPE, fresh=True) as worker:
        fresh = value(await worker.call(PID, {}))
    assert fresh != first
    assert value(await run(sandbox, PID)) == first
    await dies(fresh)
    with pytest.raises(SandboxError, match="given back"):
        await worker.call(PID, {})


async def test_an_idle_worker_cannot_run(sandbox):
    source = """
        import os
        from selfmod_guest.host import encode, send
        def f():
            send(encode({"job": 2, "value": str(os.getpid())}))
            while True: pass
    """
    pid = value(await run(sandbox, source, replace(SCOPE, user="liar")))
    await until(lambda: state(pid) == "T")


async def test_a_paused_worker_takes_the_next_job(sandbox):
    pid = value(await run(sandbox, PID))
    await until(lambda: state(pid) == "T")
    assert value(await run(sandbox, PID)) == pid


async def test_cancelling_a_job_kills_its_process(sandbox):
    async with sandbox.worker(SCOPE) as worker:
        task, pid, _ = await spinning(lambda host: worker.call(SPIN, {}, host))
        task.cancel()
        await dies(pid)
        assert task.cancelled()
        assert value(await worker.call(PID, {})) != pid


async def test_the_pool_is_bounded():
    async with Sandbox(max_workers=2) as sandbox:
        async with sandbox.worker(SCOPE) as one, sandbox.worker(SCOPE) as two:
            third = asyncio.create_task(run(sandbox, PID, replace(SCOPE, purpose="other")))
            pids = {value(await worker.call(PID, {})) for worker in (one, two)}
            assert len(pids) == 2
            assert not (await asyncio.wait([third], timeout=0.1))[0]
        assert value(await third) not in pids
        await until(lambda: "Z" in map(state, pids))


async def test_a_host_call_gets_a_worker_from_a_full_pool_and_idle_ones_are_reaped():
    async with Sandbox(max_workers=1, idle_seconds=0.05) as sandbox:

        async def host(name, payload):
            return value(await run(sandbox, PID))

        source = "from selfmod_guest.host import ask_host\ndef f(): return ask_host('tool', None)"
        assert value(await asyncio.wait_for(run(sandbox, source, host=host), 30)) > 0
        await dies(value(await run(sandbox, PID)))


async def test_a_dead_parent_is_replaced(sandbox):
    task, pid, parent = await spinning(lambda host: run(sandbox, SPIN, host=host))
    os.kill(parent, signal.SIGKILL)
    with pytest.raises(SandboxError, match="no fault of the code"):
        await task
    await dies(pid)
    assert value(await run(sandbox, PARENT)) != parent


@pytest.mark.parametrize("moment", ["unused", "starting", "busy"])
async def test_closing_leaves_nothing_behind(moment):
    def held():
        children = Path(f"/proc/self/task/{os.getpid()}/children")
        descriptors = {path.name for path in Path("/proc/self/fd").iterdir()}
        return descriptors, asyncio.all_tasks(), children.exists() and children.read_text()

    await asyncio.sleep(0)
    before, sandbox = held(), Sandbox()
    if moment == "starting":
        sandbox.warm()
        await asyncio.sleep(0)
    if moment == "busy":
        idle = value(await run(sandbox, PID, replace(SCOPE, user="idle")))
        task, *pids = await spinning(lambda host: run(sandbox, SPIN, host=host))
    await sandbox.close()
    await sandbox.close()
    if moment == "busy":
        assert {state(pid) for pid in (idle, *pids)} == {"Z"}
        with pytest.raises(SandboxError, match="closed"):
            await task
    assert all(now <= then for now, then in zip(held(), before, strict=True))
    with pytest.raises(SandboxError, match="closed"):
        await run(sandbox, PID)


async def test_workers_die_with_a_killed_host():
    script = f"""
import asyncio, sys
from selfmod.sandbox import Code, Sandbox, Scope
async def host(name, pids):
    print("nono_py" in sys.modules, *pids, flush=True)
async def main():
    async with Sandbox().worker(Scope("a", "u")) as worker:
        await worker.call({SPIN!r}, {{}}, host)
asyncio.run(main())
"""
    host = await asyncio.create_subprocess_exec(sys.executable, "-c", script, stdout=asyncio.subprocess.PIPE)
    imported_nono, worker, parent = (await host.stdout.readline()).split()
    host.kill()
    await host.communicate()
    await dies(int(worker))
    await dies(int(parent))
    assert imported_nono == b"False"
