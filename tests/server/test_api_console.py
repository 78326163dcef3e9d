"""The console's files, and the routes that its pages read."""

from selfmod.testing import call
from tests.support.agents import ADD, constant, install
from tests.support.provider import SPECS
from tests.support.served import Served


async def test_the_files_are_public_under_a_strict_policy(serve):
    api = await serve()
    reply = await api.stranger.get(f"{api.url}/", follow_redirects=True)
    policy = reply.headers["content-security-policy"]
    assert "<title>selfmod" in reply.text and "frame-ancestors 'none'" in policy and "unsafe" not in policy
    for path in ("%2e%2e/auth.py", "%2e%2e/api/agents", "missing.js"):
        assert (await api.stranger.get(f"{api.url}/console/{path}")).status_code == 404


async def test_a_conversation_has_its_runs_with_their_changes(serve):
    api = await serve(call("create_tool", python_code=ADD), otherwise="Done.")
    for task, name, user in (("1", "x/y", "ann"), ("2", "z", "ann"), ("3", "x/y", "ann"), ("4", "x/y", "bo")):
        await api.post("/tasks", json={"task": task, "conversation": name, "user": user})
    assert [run["task"] for run in (await api.get("/conversations?user=ann")).json()["items"]] == ["1", "2"]
    turns = (await api.get("/conversations/x%2Fy?user=ann")).json()["items"]
    assert [(turn["run"]["task"], len(turn["changes"])) for turn in turns] == [("3", 0), ("1", 1)]
    assert sum(day["runs"] for day in (await api.get("/spending")).json().values()) == 4


async def test_tools_are_found_by_name_and_show_their_tests(serve):
    api = await serve(checks={"add": [{"args": {"a": 1, "b": 1}, "returns": 2}]})
    await install(api.process, ADD, constant("one", 1))
    assert [tool["name"] for tool in (await api.get("/tools?query=ON")).json()["items"]] == ["one"]
    tests = (await api.get("/tools/add/tests")).json()
    assert tests["examples"][0]["want"] == "5\n" and tests["owners_checks"][0]["returns"] == 2


def test_an_empty_folder_is_served_for_its_first_agent(tmp_path, home):
    (folder := tmp_path / "agents").mkdir()
    with Served(folder, home=home, log=tmp_path / "log") as served:
        reply = served.client.post("/api/agents", json={"name": "a", "values": {"model": SPECS["chat"]}})
        assert reply.status_code == 201 and (folder / "a.agent").exists()
        assert f"{served.url}/console/" in served.log.read_text()
