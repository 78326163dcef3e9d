import json
import socket

import pytest

from tests.support.agents import ADD, constant, install, selfmod
from tests.support.provider import SPECS, Provider, Turn

CREATE = Turn("Let me see.", calls=[("create_tool", {"python_code": ADD, "call_with": {"a": 40, "b": 2}})])


def as_json(*arguments, **options):
    return json.loads(selfmod(*arguments, "--json", **options).stdout)


@pytest.mark.slow
def test_from_init_to_rollback(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert selfmod("init", "adder", "--model", SPECS["chat"]).returncode == 0
    assert "Cannot write adder.agent" in selfmod("init", "adder").stderr
    assert as_json("validate", "adder.agent")["valid"]

    with Provider([CREATE, "It is 42."]) as provider:
        run = selfmod("run", "-a", "adder.agent", "40 + 2?", env=provider.env)
    assert (run.returncode, run.stdout) == (0, "It is 42.\n")
    shown = ["Let me see.", "return a + b", "✓ add: doctests: 1 passed", "generation 1", "42"]
    assert [run.stderr.index(text) for text in shown] == sorted(run.stderr.index(text) for text in shown)

    monkeypatch.chdir("/")
    monkeypatch.setenv("SELFMOD_AGENT", "adder")
    assert as_json("status")["custom_tool_count"] == 1
    assert "add(a, b)" in selfmod("tools").stdout
    assert selfmod("tools", "add").stdout == ADD
    assert selfmod("call", "add", "a=1", "b=2").stdout == "3\n"
    assert as_json("call", "add", '{"a": 1}')["ok"] is False
    assert "+    return a + b" in selfmod("show", 1).stdout

    (tmp_path / "adder.agent").write_text("[broken")
    assert as_json("revert", 1)["generation"] == 2
    assert as_json("rollback", 1, "--reason", "It was fine")["paths"] == ["tools/add.py"]
    assert [(g["generation"], g["author"], g["reason"]) for g in as_json("log")] == [
        (1, "agent", "Create add: Add two numbers."),
        (2, "owner", "Revert generation 1"),
        (3, "owner", "It was fine"),
    ]


@pytest.mark.slow
def test_run_json_and_a_task_from_standard_input():
    with Provider([CREATE, "42"]) as provider:
        run = as_json("run", "-", "--model", SPECS["anthropic"], env=provider.env, input="40 + 2?")
    assert (run["status"], run["answer"], run["generation"], run["task"]) == ("done", "42", 1, "40 + 2?")


def test_chat_keeps_one_conversation():
    with Provider(lambda seen: f"{len(seen.messages)} so far") as provider:
        chat = selfmod("chat", "--model", SPECS["chat"], env=provider.env, input="a\n\nb\n")
    assert chat.stdout == "1 so far\n3 so far\n"


@pytest.mark.slow
def test_a_missing_key_says_what_to_set(monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY", raising=False)
    monkeypatch.delenv("ANTHROPIC_AUTH_TOKEN", raising=False)
    with Provider([]) as provider:
        address = {name: value for name, value in provider.env.items() if name.endswith("_URL")}
        run = selfmod("run", "Hi", "--json", "--model", SPECS["anthropic"], env=address)
    assert (run.returncode, json.loads(run.stdout)["status"]) == (1, "failed")
    assert "ANTHROPIC_API_KEY" in run.stderr


@pytest.mark.slow
def test_doctor_reports_each_part():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        env = {"OPENAI_BASE_URL": f"http://127.0.0.1:{closed.getsockname()[1]}/v1"}
        findings = as_json("doctor", "--model", "openai-chat:any", env=env)
    assert [(each["part"], each["ok"]) for each in findings] == [
        ("store", True),
        ("sandbox", True),
        ("model", False),
    ]
    assert "OPENAI_BASE_URL" in findings[2]["detail"]


async def test_text_cannot_steer_the_terminal(agent):
    hostile = "\x1b]0;title\x07\x9b2J[red]\u202e"
    await install(await agent(name="default"), f"# {hostile}\n" + constant("shout", hostile))
    for command in (["call", "shout"], ["show", 1], ["tools", "shout"]):
        assert r"\x1b]0;title\x07\x9b2J[red]\u202e" in selfmod(*command).stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["show", 7], "default has no generation 7"),
        (["log", "-a", "nobody"], "No agent or manifest is named nobody"),
        (["run", "Hi", "-a", "missing.agent"], "missing.agent: No such file"),
        (["run", "Hi", "--model", "gpt"], "needs both a provider and a model"),
        (["log", "-a", "~nobody9/x.agent"], "No such file"),
        (["init", "x", "--model", "gpt"], "needs both a provider and a model"),
        (["call", "add", "1"], "NAME=VALUE"),
    ],
)
def test_a_mistake_gets_a_plain_message(arguments, message):
    result = selfmod(*arguments)
    assert result.returncode == 1
    assert message in result.stderr
    assert "Traceback" not in result.stderr
