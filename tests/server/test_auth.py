import asyncio
import re

import pytest
from fastapi.routing import iter_route_contexts

from selfmod import ConfigError
from selfmod.server.app import build_app
from selfmod.server.auth import Tokens, load_tokens, names_loopback
from selfmod.testing import call
from tests.support.served import CHAT, OWNER, bearer, frames

PUBLIC = {
    "GET /health",
    "GET /",
    "GET /console",
    "GET /console/{path:path}",
    "POST /hooks/{agent}/{path:path}",
}
FOR_CHAT = {
    "POST /api/agents/{agent}/tasks",
    "POST /v1/chat/completions",
    "GET /v1/models",
    "GET /v1/models/{model}",
}


async def test_every_route_is_closed_unless_it_is_listed_here(serve):
    api = await serve()
    routes = list(iter_route_contexts(build_app(api.state, Tokens(OWNER, CHAT), True).routes))
    assert len(routes) > 40
    for route in routes:
        assert asyncio.iscoroutinefunction(route.endpoint), route.path
        for method in route.methods:
            name, url = f"{method} {route.path}", api.url + re.sub("{.*?}", "a", route.path)
            assert ((await api.stranger.request(method, url)).status_code == 401) == (name not in PUBLIC), (
                name
            )
            assert ((await api.chat.request(method, url)).status_code == 403) == (
                name not in PUBLIC | FOR_CHAT
            ), name
    paths = (await api.get(f"{api.url}/api/openapi.json")).json()["paths"]
    assert paths["/health"]["get"]["security"] == []
    assert paths["/api/agents/{agent}/rollback"]["post"]["security"] == [{"owner": []}]


async def test_only_a_bearer_header_to_a_loopback_name_counts(serve):
    api = await serve()
    for headers in (
        bearer(OWNER[:-1]),
        bearer(OWNER + "x"),
        {"Authorization": OWNER},
        {"Cookie": f"token={OWNER}"},
    ):
        assert (await api.stranger.get(f"/runs?token={OWNER}", headers=headers)).status_code == 401
    assert (await api.get("/runs", headers={"Host": "example.com"})).status_code == 421
    reply = await api.get("/runs", headers={"Origin": "https://example.com"})
    assert not any(name.startswith("access-control") for name in reply.headers)
    assert (await api.stranger.get(f"{api.url}/health")).json() == {"status": "ok"}


def test_which_hosts_are_loopback():
    assert all(map(names_loopback, ["localhost", "LOCALHOST:80", "127.0.0.1:8420", "[::1]:8420"]))
    others = ["", "localhost.example.com", "127.0.0.1.example.com", "a@localhost", "192.0.2.1", "localhost:x"]
    assert not any(map(names_loopback, others))


async def test_the_chat_token_sees_only_text(serve):
    api = await serve("Noted.", call("check_budget"), "Hello.", RuntimeError("a private detail"))
    place = {"user": "ann", "conversation": "c"}
    await api.post("/tasks", json={"task": "The owner's secret.", **place})
    events = frames((await api.chat.post("/tasks", json={"task": "Hi.", "mode": "stream", **place})).text)
    assert [each["type"] for each in events] == ["started", "text", "finished"]
    run = events[-1]["run"]
    assert run == {"id": run["id"], "conversation": "c", "status": "done", "answer": "Hello.", "error": ""}
    assert "owner's secret" not in str(api.model.requests[-1].messages)
    failed = await api.chat.post("/tasks", json={"task": "Again.", **place})
    assert failed.json().keys() == run.keys() and failed.json()["status"] == "failed"
    assert "private" not in failed.text
    assert api.model.requests[-1].messages[0].text == "Hi."


@pytest.mark.parametrize(
    ("path", "headers", "body", "status"),
    [
        ("/api/agents/a/tasks", "Content-Length: 10", b"", 401),
        ("/api/agents/a/tasks", f"Authorization: Bearer {OWNER}\r\nContent-Length: 16000001", b"", 413),
        ("/hooks/a/in", "Transfer-Encoding: chunked", b"fffff\r\n" + b"x" * 1_000_001, 413),
    ],
    ids=["no token", "declared", "chunked"],
)
async def test_a_refusal_does_not_wait_for_the_body_to_end(serve, path, headers, body, status):
    api = await serve()
    reader, writer = await asyncio.open_connection("127.0.0.1", api.base_url.port)
    writer.write(f"POST {path} HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n\r\n".encode() + body)
    assert (await reader.read()).startswith(b"HTTP/1.1 %d" % status)
    writer.close()


def test_tokens_are_made_once_and_kept_private(home, monkeypatch):
    for variable in ("SELFMOD_TOKEN", "SELFMOD_CHAT_TOKEN"):
        monkeypatch.delenv(variable, raising=False)
    tokens = load_tokens(home)
    assert tokens == load_tokens(home) and tokens.owner not in repr(tokens)
    assert {file.name: file.stat().st_mode & 0o777 for file in home.iterdir()} == {
        "token": 0o600,
        "chat-token": 0o600,
    }
    for value, complaint in (("short", "16 to"), (tokens.chat, "the same")):
        monkeypatch.setenv("SELFMOD_TOKEN", value)
        with pytest.raises(ConfigError, match=complaint):
            load_tokens(home)
    monkeypatch.setenv("SELFMOD_TOKEN", OWNER)
    assert load_tokens(home).owner == OWNER
    (home / "chat-token").chmod(0o644)
    with pytest.raises(ConfigError, match="Other users"):
        load_tokens(home)
