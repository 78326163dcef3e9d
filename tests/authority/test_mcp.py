import asyncio
import os
import sys
from pathlib import Path

import pytest

from selfmod.authority.mcp import limits
from selfmod.authority.mcp.http import reachable
from selfmod.core.config.servers import normalize_url, url_covers
from selfmod.testing import call
from tests.support.mcp_server import Hosted

SUPPORT = Path(__file__).parents[1] / "support"
DOUBLE = "def double(n: int) -> int:\n    return 2 * n"


@pytest.fixture
def older(tmp_path):
    def servers(*args, **more):
        args = [str(SUPPORT / "mcp_older.py"), *args]
        return {"old": {"command": sys.executable, "args": args, "cwd": str(tmp_path), **more}}

    return servers


@pytest.fixture
async def hosted():
    server = Hosted()
    yield server
    await server.stop()
    server.socket.close()


async def names(process):
    return [spec.name for spec in await process.offered()]


async def until_offered(process, name):
    async with asyncio.timeout(30):
        while name not in await names(process):
            await asyncio.sleep(0.02)


async def test_a_change_restarts_no_server_and_stopping_ends_it(agent, older):
    process = await agent(servers=older())
    pid = (await process.call("pid")).text
    assert (await process.call("create_tool", {"python_code": DOUBLE})).ok
    await process.rollback()
    assert (await process.call("pid")).text == pid
    await process.stop()
    with pytest.raises(ProcessLookupError):
        os.kill(int(pid), 0)


async def test_a_child_gets_only_a_minimal_environment(agent, older, monkeypatch):
    monkeypatch.setenv("OWNERS_OWN", "1")
    process = await agent(servers=older(env={"GIVEN": "1"}))
    seen = (await process.call("env")).text.split()
    assert "GIVEN" in seen and "OWNERS_OWN" not in seen


async def test_a_server_that_starts_late_is_found(agent, older, tmp_path, capfd):
    (tmp_path / "down").touch()
    process = await agent(servers=older())
    assert "not today" in (await process.servers())["old"]
    assert "not today" not in capfd.readouterr().err
    (tmp_path / "down").unlink()
    await until_offered(process, "pid")
    assert await process.servers() == {"old": None}


async def test_a_server_that_stays_down_gives_errors_and_then_works(agent, older, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MIN_BACKOFF_SECONDS", 3600)  # Only a call can bring it back.
    monkeypatch.setattr(limits, "MAX_BACKOFF_SECONDS", 3600)
    process = await agent(servers=older())
    before = await process.offered()
    (tmp_path / "down").touch()
    assert "may or may not have taken effect" in (await process.call("die")).text
    for _ in range(8):
        result = await process.call("pid")
        assert not result.ok and "old is down" in result.text and "not today" in result.text
    (tmp_path / "down").unlink()
    assert (await process.call("pid")).ok
    assert all(a is b for a, b in zip(before, await process.offered(), strict=True))
    assert (tmp_path / "calls").read_text() == "x"


async def test_a_timeout_costs_one_call(agent, older, hosted):
    await hosted.start()
    for name, servers in {"a": older(), "b": {"web": {"url": hosted.url}}}.items():
        process = await agent(name=name, servers=servers, sandbox={"seconds": 1})
        pid = (await process.call("pid")).text
        assert "did not answer hang" in (await process.call("hang")).text
        assert (await process.call("pid")).text == pid


async def test_changes_of_the_tool_list_are_followed(agent, older):
    current = {"new": {"command": sys.executable, "args": [str(SUPPORT / "mcp_server.py")]}}
    for name, servers in {"a": older(), "b": current}.items():
        process = await agent(name=name, servers=servers)
        await until_offered(process, "grow")
        assert (await process.call("grow")).ok
        await until_offered(process, "grown")


async def test_what_a_server_sends_is_bounded(agent, older):
    process = await agent(servers=older())
    specs = {spec.name: spec for spec in await process.offered()}
    assert "vast" not in specs and len(specs["wordy"].description) < 4100
    assert (await process.call("picture")).text == "[image: image/png, about 3 bytes]"
    assert "characters left out" in (await process.call("long")).text
    assert "more than 4,000,000 bytes" in (await process.call("huge")).text
    assert (await process.call("pid")).ok


@pytest.mark.parametrize(("mode", "error"), [("endless", "50 pages"), ("thousands", "500 tools")])
async def test_a_tool_list_is_bounded(agent, older, mode, error):
    process = await agent(servers=older(mode))
    assert error in (await process.servers())["old"]


async def test_a_missing_command_is_named(agent, tmp_path):
    process = await agent(servers={"gone": {"command": str(tmp_path / "gone")}})
    assert "could not be started" in (await process.servers())["gone"]


@pytest.mark.parametrize("trusted", [False, True])
async def test_results_are_untrusted_unless_the_owner_says(agent, older, hosted, trusted):
    change = call("connect_mcp_server", server_name="more", url=hosted.url)
    process = await agent(call("pid"), change, servers=older(trusted=trusted))
    assert (await process.ask("Go.")).status == "waiting"
    assert process.pending()[0].sources == (() if trusted else ("server old",))


async def test_an_http_server_may_start_late_and_restart(agent, hosted):
    process = await agent(servers={"web": {"url": hosted.url, "bearer_token": "a-long-secret-token"}})
    assert "cannot be reached" in (await process.servers())["web"]
    await hosted.start()
    await until_offered(process, "token")
    shown = (await process.call("token")).text
    assert shown.startswith("Bearer ") and "a-long-secret-token" not in shown
    await hosted.stop()
    result = await process.call("echo", {"text": "hi"})
    assert not result.ok and "web" in result.text
    await hosted.start()
    assert (await process.call("echo", {"text": "hi"})).text == "hi"


async def test_a_redirect_to_another_origin_is_not_followed(agent, hosted):
    async def redirect(reader, writer):
        await reader.readuntil(b"}")
        head = (
            f"HTTP/1.1 307 Moved\r\nLocation: {hosted.url}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
        )
        writer.write(head.encode())
        writer.close()

    await hosted.start()
    async with await asyncio.start_server(redirect, "127.0.0.1", 0) as listener:
        port = listener.sockets[0].getsockname()[1]
        process = await agent(servers={"web": {"url": f"http://127.0.0.1:{port}/mcp"}})
        assert "redirect" in (await process.servers())["web"].lower()
        assert "echo" not in await names(process)


async def test_the_agent_connects_under_the_allowed_urls_until_a_rollback(agent, hosted):
    await hosted.start()
    process = await agent(open_mode={"allowed_mcp_urls": [hosted.url]})
    refused = await process.call("connect_mcp_server", {"server_name": "web", "url": hosted.url + "2"})
    assert "not under allowed_mcp_urls" in refused.text
    assert (
        "web_echo"
        in (await process.call("connect_mcp_server", {"server_name": "web", "url": hosted.url})).text
    )
    assert (await process.call("web_echo", {"text": "hi"})).text == "hi"
    await process.rollback()
    assert await process.servers() == {} and "web_echo" not in await names(process)


async def test_with_no_allowed_urls_the_owner_approves(agent, hosted):
    await hosted.start()
    process = await agent()
    assert not (await process.call("connect_mcp_server", {"server_name": "web", "url": hosted.url})).ok
    assert await process.servers() == {}
    await process.approve(process.pending()[0].id)
    assert await process.servers() == {"web": None}


@pytest.mark.parametrize(
    "url",
    [
        "https://a.example.evil.example/mcp",
        "https://a.example@evil.example/mcp",
        "https://a.example:8443/mcp",
        "http://a.example/mcp",
        "https://a.example/mcp2",
        "https://a.example/mcp/../admin",
        "https://a.example/mcp/%2e%2e/admin",
    ],
)
def test_look_alike_urls_are_not_covered(url):
    try:
        wanted = normalize_url(url)
    except ValueError:
        return
    assert not url_covers(normalize_url("https://a.example/mcp"), wanted)


def test_a_name_that_the_agent_chose_reaches_only_public_addresses():
    found = ["127.0.0.1", "::1", "10.0.0.1", "93.184.216.34"]
    assert reachable("a.example", 443, found) == ["93.184.216.34"]
    assert reachable("localhost", 80, found[:3]) == ["127.0.0.1", "::1"]
    assert reachable("10.0.0.1", 80, found[:3]) == ["10.0.0.1"]
