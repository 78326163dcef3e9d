import resource
import subprocess
from contextlib import contextmanager, suppress

import pytest

from selfmod.store import Store
from tests.server.crashing import crash
from tests.support.provider import SPECS, Provider
from tests.support.served import HOOK, Served, signed, wait_for, write_manifest

pytestmark = pytest.mark.slow


def test_sigkill_loses_nothing_and_repeats_nothing(tmp_path):
    figures = crash(tmp_path, kills=20)
    assert figures["interrupted runs"] and figures["committed changes"], figures


@pytest.fixture(params=["tmpfs", "file size limit"])
def disk(request, home):
    """A context manager, within which a server's store has little room left."""

    @contextmanager
    def limited(served):
        before = resource.prlimit(served.process.pid, resource.RLIMIT_FSIZE)
        size = (home / "selfmod.db-wal").stat().st_size + 300_000
        resource.prlimit(served.process.pid, resource.RLIMIT_FSIZE, (size, before[1]))
        yield
        resource.prlimit(served.process.pid, resource.RLIMIT_FSIZE, before)

    @contextmanager
    def filled(served):
        with (home / "filler").open("wb", buffering=0) as filler:
            with suppress(OSError):
                while filler.write(bytes(65_536)):
                    pass
            filler.truncate(filler.tell() - 300_000)
        yield
        (home / "filler").unlink()

    if request.param != "tmpfs":
        yield limited
        return
    home.mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", home], capture_output=True
    ).returncode:
        pytest.skip("This user may not mount a tmpfs.")
    yield filled
    subprocess.run(["umount", "--lazy", home], check=True)


def test_a_full_disk_gives_503_and_work_goes_on_when_there_is_room(tmp_path, home, disk):
    manifest = write_manifest(tmp_path, "a", model=SPECS["chat"], triggers=[HOOK])
    with (
        Provider(lambda seen: "Done.") as provider,
        Served(manifest, home=home, log=tmp_path / "log", env=provider.env) as served,
    ):

        def send():
            return served.client.post("/in", content=b"{}", headers=signed(b"{}"))

        served.client.post("/api/agents/a/tasks", json={"task": "Warm up."})
        with disk(served):
            replies = [send() for _ in range(40)]
            assert {reply.status_code for reply in replies} == {202, 503}
            assert replies[-1].json()["error"]["type"] == "store_failed"
            assert served.client.get("/api/agents/a/runs").status_code == 200
        replies.append(send())
        assert replies[-1].status_code == 202
        wait_for(lambda: not served.client.get("/api/agents/a").json()["unfinished_count"])
    acknowledged = [reply.json()["id"] for reply in replies if reply.status_code == 202]
    with Store(home) as store:
        store.database.verify()
        events = [run for run in store.records("a").runs.newest(100) if run.trigger]
    assert {run.id: run.status for run in events} == dict.fromkeys(acknowledged, "done")
    assert not provider.rejected and "Traceback" not in served.log.read_text()
