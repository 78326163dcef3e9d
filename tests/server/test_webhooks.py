from tests.support.agents import finish
from tests.support.served import HOOK, signed


async def post(client, url, key=None):
    return await client.post(url, content=b"{}", headers=signed(b"{}", key))


async def test_a_signed_webhook_is_stored_once(serve):
    api = await serve(otherwise="Done.", triggers=[HOOK, {"type": "webhook", "webhook_path": "/open"}])
    first, again = [await post(api.stranger, api.url + path, "k") for path in ("/hooks/a/in", "/in")]
    assert (first.status_code, first.json()) == (202, again.json())
    assert [run.id for run in api.process.runs()] == [first.json()["id"]]
    for client, path, status in [
        (api, "in", 401),
        (api.stranger, "open", 401),
        (api.chat, "open", 401),
        (api, "open", 202),
    ]:
        assert (await client.post(f"{api.url}/hooks/a/{path}")).status_code == status
    unknown = [await post(api.stranger, f"{api.url}/hooks/{path}") for path in ("a/out", "aa/in")]
    assert (unknown[0].status_code, unknown[0].text) == (404, unknown[1].text)


async def test_a_bare_path_must_be_unambiguous_and_shadow_no_route(serve):
    shadow = HOOK | {"webhook_path": "/api/publish"}
    api = await serve(otherwise="Done.", triggers=[HOOK, shadow], others={"b": {"triggers": [HOOK]}})
    for path, status in [
        ("/in", 401),
        ("/api/publish", 401),
        ("/hooks/b/in", 202),
        ("/hooks/a/api/publish", 202),
    ]:
        assert (await post(api.stranger, api.url + path)).status_code == status


async def test_a_full_inbox_pushes_back(serve):
    api = await serve(otherwise="Done.", triggers=[HOOK], max_queue=2)
    await api.process.suspend()
    replies = [await post(api.stranger, f"{api.url}/in") for _ in range(5)]
    assert (replies[-1].status_code, replies[-1].headers["Retry-After"]) == (429, "5")
    assert len(api.process.runs()) == sum(reply.status_code == 202 for reply in replies)
    assert (await api.chat.post("/tasks", json={"task": "Go."})).status_code == 429


async def test_a_mission_that_is_over_takes_no_webhook(serve):
    mission = {"objective": "Tidy up.", "success_criteria": "It is tidy.", "max_invocations": 1}
    api = await serve(otherwise="Done.", triggers=[HOOK], mission=mission)
    await finish(api.process, api.process.run((await post(api.stranger, f"{api.url}/in")).json()["id"]))
    assert (await post(api.stranger, f"{api.url}/in")).status_code == 410
