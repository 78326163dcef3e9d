import json

import pytest

from selfmod.testing import ToolCall, call, last_text
from tests.support.agents import ADD, constant, create, install, offered, update


async def test_with_call_with_the_answer_takes_two_model_calls(agent):
    process = await agent(call("create_tool", python_code=ADD, call_with={"a": 40, "b": 2}), last_text)
    run = await process.ask("40 + 2?")
    assert (run.status, run.model_calls, run.generation) == ("done", 2, 1)
    assert run.answer == "add is ready (generation 1). It returned:\n42"


async def test_without_call_with_it_takes_three(agent):
    process = await agent(call("create_tool", python_code=ADD), call("add", a=40, b=2), last_text)
    run = await process.ask("40 + 2?")
    assert (run.answer, run.model_calls) == ("42", 3)
    before, after, _ = process.config.model.requests
    assert offered(after) == [*offered(before), "add"]
    assert after.tools[-1].description == "Add two numbers."


async def test_calls_of_one_reply_see_the_changes_before_them(agent):
    change = call("update_tool", tool_name="one", python_code="def one(n=1):\n    return n", reason="More")
    calls = [call("create_tool", python_code=constant("one", 1)), call("one"), change, call("one", n=2)]
    process = await agent(calls, lambda request: " ".join(m.text for m in request.messages[-3::2]))
    assert (await process.ask("Go")).answer == "1 2"


async def test_a_tool_with_keyword_arguments_keeps_its_schema_through_an_update(agent):
    process = await agent()
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    code = "def run(**kwargs) -> str:\n    return str(kwargs['n'] * 2)"
    assert (await create(process, code, tool_name="scale", tool_description="Scales", parameters=schema)).ok
    assert (await update(process, "scale", code.replace("2", "3"), call_with={"n": 5})).text.endswith("15")
    assert [(tool.description, tool.parameters) for tool in process.tools()] == [("Scales", schema)]
    assert '"n" is a required property' in (await process.call("scale")).text


@pytest.mark.parametrize(
    "name", ["a b", "a-b", "../x", "x" * 65, "é", "class", "_x", "create_tool", "add", "ADD"]
)
async def test_a_name_that_is_invalid_or_taken_is_refused(agent, name):
    process = await agent()
    await install(process, ADD)
    result = await create(process, "def run(): pass", tool_name=name)
    assert not result.ok
    assert "name" in result.text
    assert len(process.log()) == 1


async def test_the_same_code_again_adds_no_generation(agent):
    process = await agent()
    await install(process, ADD, f"```python\r\n{ADD}```".replace("\n ", "\r\n "))
    assert len(process.log()) == 1


async def test_a_failed_first_call_keeps_the_tool_and_shows_the_line(agent):
    process = await agent()
    result = await create(process, "def f(n):\n    return 1 / n", call_with={"n": 0})
    assert not result.ok
    assert result.text.startswith("f is ready (generation 1), but the call failed:")
    assert 'tools/f.py", line 2' in result.text


async def test_a_removed_tool_is_gone(agent):
    process = await agent(call("remove_tool", tool_name="add"), call("add", a=1, b=1), last_text)
    await install(process, ADD)
    assert "there is no tool named 'add'" in (await process.ask("Go")).answer
    assert "you have no tool named add" in (await update(process, "add", ADD)).text


async def test_list_capabilities(agent):
    process = await agent(open_mode={"max_rebuilds": 7})
    await install(process, ADD)
    snapshot = json.loads((await process.call("list_capabilities")).text)
    assert [(tool["name"], tool["description"]) for tool in snapshot["tools"]] == [
        ("add", "Add two numbers.")
    ]
    assert (snapshot["generation"], snapshot["rebuilds"], snapshot["max_rebuilds"]) == (1, 1, 7)


@pytest.mark.parametrize(
    "config", [{"execution_mode": "strict"}, {"open_mode": {"allow_tool_creation": False}}]
)
async def test_a_frozen_agent_uses_what_it_learned_and_cannot_change(agent, config):
    await install(await agent(), ADD)
    process = await agent(
        call("remove_tool", tool_name="add"), last_text, call("add", a=1, b=2), last_text, **config
    )
    assert "remove_tool is not available" in (await process.ask("Go")).answer
    assert (await process.ask("Go")).answer == "3"
    assert not {"create_tool", "update_tool", "remove_tool"} & set(offered(process.config.model.requests[0]))


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (ToolCall("1", "add", '{"a": 1, "b"'), "not valid JSON"),
        (ToolCall("", "ad", "{}"), "Did you mean add?"),
        (ToolCall("a b", "add", '{"a": 1}'), '"b" is a required property'),
        (call("wild", how="while True: pass"), "stopped after 2 seconds"),
        (call("wild", how="bytearray(4 * 2**30)"), "memory"),
        (call("wild", how="import ctypes; ctypes.string_at(0)"), "Segmentation fault"),
        (call("wild", how="out.append('x' * 50_000_000)"), "1,000,000"),
    ],
    ids=["json", "name", "argument", "loop", "allocation", "crash", "result"],
)
async def test_a_bad_call_costs_only_that_call(agent, bad, message):
    process = await agent([bad, call("add", a=1, b=2)], "Carried on", sandbox={"seconds": 2})
    await install(process, ADD, "def wild(how: str):\n    out = []\n    exec(how)\n    return out")
    assert (await process.ask("Go")).answer == "Carried on"
    failed, fine = process.config.model.requests[-1].messages[-2:]
    assert not failed.ok
    assert message in failed.text
    assert fine.text == "3"


async def test_agent_code_is_confined_unless_the_owner_says_otherwise(agent, tmp_path):
    canary = tmp_path / "canary"
    canary.write_text("private")
    confined, free = await agent(), await agent(open_mode={"sandbox_custom_tools": False})
    await install(confined, "def peek(path: str):\n    return open(path).read()")
    assert "PermissionError" in (await confined.call("peek", {"path": str(canary)})).text
    assert (await free.call("peek", {"path": str(canary)})).text == "private"


async def test_users_do_not_share_a_tool_s_memory(agent):
    process = await agent()
    await install(process, "seen = []\ndef keep(word: str):\n    seen.append(word)\n    return seen")
    await process.call("keep", {"word": "mine"}, user="first")
    assert (await process.call("keep", {"word": "yours"}, user="second")).text == '["yours"]'


async def test_one_tool_s_settings_do_not_reach_another(agent):
    process = await agent()
    coarse = "import decimal\ndef coarse():\n    decimal.getcontext().prec = 3"
    await install(process, coarse, "from decimal import Decimal\ndef more(x: Decimal):\n    return x + 1")
    await process.call("coarse")
    assert (await process.call("more", {"x": "1234.56"})).text == "1235.56"
