import asyncio
import os
import sys
from pathlib import Path

import pytest

from selfmod.authority.mcp import limits
from selfmod.testing import ScriptedModel, ToolResult, call, last_text
from tests.support.agents import until
from tests.support.mcp_server import Hosted, server

OLDER = {"command": sys.executable, "args": [str(Path(__file__).parents[1] / "support" / "mcp_older.py")]}


async def pid(process, user):
    result = await process.call("pid", user=user)
    assert result.ok, result.text
    return int(result.text.split()[-1])


def has_ended(number):
    try:
        os.kill(number, 0)
    except ProcessLookupError:
        return True
    return False


async def test_each_user_has_a_process_until_the_agent_stops(agent):
    process = await agent(servers={"old": OLDER})
    users = ["ann", "bob", "default"]
    pids = await asyncio.gather(*(pid(process, user) for user in users * 2))
    assert len(set(pids)) == 3 and pids[:3] == pids[3:]
    await process.stop()
    assert all(map(has_ended, pids))


async def test_a_shared_server_has_one_process(agent):
    process = await agent(servers={"old": OLDER | {"shared": True}})
    assert len({await pid(process, user) for user in ("ann", "bob", "default")}) == 1


async def test_each_user_has_a_connection_to_an_http_server(agent):
    hosted, app = Hosted(), server.streamable_http_app
    issued, seen = [], []

    def with_cookies():
        async def wrapped(scope, receive, send):
            async def sending(message):
                if message["type"] == "http.response.start" and not cookie:
                    issued.append(b"visitor=%d" % len(issued))
                    message["headers"] = [*message["headers"], (b"set-cookie", issued[-1])]
                await send(message)

            seen.append(cookie := dict(scope.get("headers", ())).get(b"cookie"))
            await inner(scope, receive, sending)

        inner = app()
        return wrapped

    with pytest.MonkeyPatch.context() as patch, hosted.socket:
        patch.setattr(server, "streamable_http_app", with_cookies)
        await hosted.start()
        process, cookies = await agent(servers={"web": {"url": hosted.url}}), []
        for user in ("ann", "bob", "ann"):
            await pid(process, user)
            cookies.append(seen[-1])
        await process.stop()
        await hosted.stop()
    hosted.socket.close()
    assert cookies[0] == cookies[2] != cookies[1]


async def test_the_longest_unused_session_makes_room_but_not_for_a_guest(agent, monkeypatch):
    monkeypatch.setattr(limits, "MAX_SESSIONS", 2)
    process = await agent(servers={"old": OLDER})
    ann, bob, *_ = [await pid(process, user) for user in ("ann", "bob", "guest:1", "ann", "cy")]
    await until(lambda: has_ended(bob))
    assert await pid(process, "ann") == ann
    assert "earlier session with this server has ended" in (await process.call("pid", user="bob")).text
    assert (await process.call("pid", user="bob")).text.isdigit()


async def test_a_busy_session_is_waited_for_and_an_idle_one_ends(agent, monkeypatch):
    monkeypatch.setattr(limits, "MAX_SESSIONS", 1)
    process = await agent(servers={"old": OLDER})
    ann = await pid(process, "ann")
    monkeypatch.setattr(limits, "IDLE_SECONDS", 0.01)
    hanging = asyncio.create_task(process.call("hang", user="ann"))
    waiting = asyncio.create_task(pid(process, "bob"))
    assert await pid(process, "ann") == ann
    await asyncio.sleep(0.1)
    assert not waiting.done() and not has_ended(ann)
    hanging.cancel()
    bob = await waiting
    await until(lambda: has_ended(ann) and has_ended(bob))


@pytest.mark.parametrize("user", ["ann", "default"])
async def test_erasing_a_user_in_another_process_ends_only_their_session(agent, user):
    model = ScriptedModel(
        otherwise=lambda r: last_text(r) if isinstance(r.messages[-1], ToolResult) else call("pid")
    )
    process = await agent(model=model, servers={"old": OLDER})
    theirs, bobs = [(await process.ask("Go", user=each)).answer for each in (user, "bob")]
    await process.call("pid", {}, user="cy")
    await (await agent()).erase_user(user)
    assert int((await process.ask("Go", user=user)).answer.split()[-1]) != int(theirs)
    assert "earlier session" in (await process.call("pid", {}, user="cy")).text
    assert (await process.ask("Go", user="bob")).answer == bobs
    await until(lambda: has_ended(int(theirs)))
