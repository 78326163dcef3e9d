import asyncio

import pytest

from selfmod.server import connection_limits
from tests.support.agents import until

HEALTH = b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n"


@pytest.mark.parametrize(("before", "after"), [(b"", b""), (b"", b"GET /hea"), (HEALTH, b"GET /hea")])
async def test_a_client_that_sends_no_request_is_hung_up_on(serve, monkeypatch, before, after):
    monkeypatch.setattr(connection_limits, "HEADER_SECONDS", 0.5)
    api = await serve()
    reader, writer = await asyncio.open_connection("127.0.0.1", api.base_url.port)
    if before:
        writer.write(before)
        assert b"200 OK" in await reader.readuntil(b"}")
    writer.write(after)
    assert await asyncio.wait_for(reader.read(), 30) == b""
    writer.close()


async def test_a_waiting_client_is_kept_and_learns_that_its_run_outlives_the_agent(serve, monkeypatch):
    monkeypatch.setattr(connection_limits, "HEADER_SECONDS", 0.5)
    api = await serve(otherwise="Done.")
    await api.post("/suspend")
    waiting = asyncio.create_task(api.post("/tasks", json={"task": "Go."}))
    await until(api.process.runs)
    (run,) = api.process.runs()
    await asyncio.sleep(0.6)
    await api.process.stop()
    response = await waiting
    assert (response.status_code, response.json()["id"]) == (202, run.id)


async def test_connections_past_the_limit_are_refused(serve, monkeypatch):
    monkeypatch.setattr(connection_limits, "MAX_CONNECTIONS", 1)
    api = await serve()
    assert (await api.get("/tools")).status_code == 200
    reader, writer = await asyncio.open_connection("127.0.0.1", api.base_url.port)
    assert b"limit of 1 connections" in await asyncio.wait_for(reader.read(), 30)
    assert (await api.get("/tools")).status_code == 200
    writer.close()
