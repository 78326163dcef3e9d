import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

from tests.support.agents import selfmod
from tests.support.provider import SPECS, Provider
from tests.support.served import Served, bearer, frames, wait_for, write_manifest


def test_it_serves_what_can_start_and_drains_on_sigterm(tmp_path, home):
    write_manifest(tmp_path, "good", model=SPECS["chat"])
    write_manifest(tmp_path, "bad", modle="x")
    release = threading.Event()
    unset = {"SELFMOD_TOKEN": "", "SELFMOD_CHAT_TOKEN": ""}
    with (
        Provider(lambda seen: release.wait(60) and "Done.") as provider,
        Served(tmp_path, home=home, log=tmp_path / "log", env=provider.env | unset) as served,
        ThreadPoolExecutor() as pool,
    ):
        token = (home / "token").read_text().strip()
        served.client.headers.update(bearer(token))
        task = pool.submit(served.client.post, "/api/agents/good/tasks", json={"task": "Go."})
        wait_for(lambda: provider.requests)
        with served.client.stream("GET", "/api/events") as live:
            lines = live.iter_lines()
            next(lines)
            served.process.send_signal(signal.SIGTERM)
            assert frames("\n".join(lines))[-1]["type"] == "stopping"
        release.set()
        assert task.result().json()["answer"] == "Done."
        assert served.process.wait(60) == 0
    said = served.greeting + served.log.read_text()
    assert "1 agent at" in said and "bad.agent" in said and str(home / "token") in said
    assert token not in said and "Traceback" not in said


def test_a_second_ctrl_c_leaves_the_run_for_the_next_start(tmp_path, home):
    manifest = write_manifest(tmp_path, "a", model=SPECS["chat"])
    release = threading.Event()
    with (
        Provider(lambda seen: release.wait(60) and "Done.") as provider,
        Served(manifest, "--drain", 3600, home=home, log=tmp_path / "log", env=provider.env) as served,
        ThreadPoolExecutor() as pool,
    ):
        task = pool.submit(served.client.post, "/api/agents/a/tasks", json={"task": "Go."})
        wait_for(lambda: provider.requests)
        served.process.send_signal(signal.SIGINT)
        wait_for(lambda: "Stopping" in served.log.read_text())
        served.process.send_signal(signal.SIGINT)
        assert task.result().status_code == 202
        assert served.process.wait(30) == 0
        release.set()
    assert "running" in selfmod("runs", "-a", "a").stdout
    assert "Traceback" not in served.log.read_text()


def test_it_says_plainly_why_it_cannot_start(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        in_use = selfmod("serve", "--port", taken.getsockname()[1])
    nothing = selfmod("serve", tmp_path / "missing.agent", "--port", 0)
    for result, complaint in ((in_use, "is in use"), (nothing, "No agent could be started")):
        assert result.returncode == 1 and complaint in result.stderr and "Traceback" not in result.stderr
