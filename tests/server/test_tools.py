"""The routes for tools that belong to users."""

from tests.support.agents import constant, install


async def make(api, user, code):
    body = {"user": user, "arguments": {"python_code": code}}
    assert (await api.post("/tools/create_tool/call", json=body)).json()["ok"]


async def listed(api, **query):
    reply = (await api.get("/tools", params=query)).json()
    rest = await listed(api, **query | {"cursor": reply["next"]}) if reply["next"] else []
    return [(tool["user"], tool["name"]) for tool in reply["items"]] + rest


async def test_each_users_tool_is_listed_read_called_and_shared(serve):
    api, ann = await serve(), "Ann/é."
    await install(api.process, constant("common", 0))
    await make(api, ann, 'def code():\n    """\n    >>> code()\n    1\n    """\n    return 1')
    assert (await api.get("/tools/code")).json()["user"] == ann
    await make(api, "bob", constant("code", 2))

    everyones = [(None, "common"), (ann, "code"), ("bob", "code")]
    assert await listed(api) == await listed(api, limit=1) == everyones
    assert set(await listed(api, user=ann, limit=1)) == {(None, "common"), (ann, "code")}
    assert await listed(api, user="default") == [(None, "common")]
    assert await listed(api, query="bob") == []

    assert "Several users" in (await api.get("/tools/code")).json()["error"]["message"]
    assert (await api.get("/tools/code?user=carol")).status_code == 404
    for user, examples, result in ((ann, 1, "1"), ("bob", 0, "2")):
        assert len((await api.get("/tools/code/tests", params={"user": user})).json()["examples"]) == examples
        assert (await api.post("/tools/code/call", json={"user": user})).json()["text"] == result

    assert (await api.chat.post("/tools/code/share", json={"user": ann})).status_code == 403
    assert (await api.post("/tools/code/share")).status_code == 400
    read = {"user": ann, "source": (await api.get("/tools/code", params={"user": ann})).json()["source"]}
    assert (await api.post("/tools/code/share", json=read | {"source": "older"})).status_code == 409
    assert (await api.post("/tools/code/share", json=read)).json()["generation"] == 4
    assert (await api.get("/tools/code")).json()["user"] is None
    for user, result in (("carol", "1"), ("bob", "2")):
        assert (await api.post("/tools/code/call", json={"user": user})).json()["text"] == result
