"""Whose each tool is, on the command line and in the chat."""

import asyncio
import json

import pytest
from prompt_toolkit.completion import CompleteEvent
from prompt_toolkit.document import Document
from typer.testing import CliRunner

from selfmod import AgentProcess, ConfigError, ProcessConfig
from selfmod.cli import app
from selfmod.cli.chat.commands import execute
from selfmod.cli.chat.completion import Completion
from selfmod.cli.chat.session import ChatSession
from tests.support.agents import constant


def command(*words):
    return CliRunner().invoke(app, words, catch_exceptions=False).stdout


def owners(*words):
    return {(tool["name"], tool["user"]) for tool in json.loads(command("tools", "--json", *words))}


@pytest.fixture
def process():
    """Ann and Bob each have a `greet`, and Bob has a `secret` too."""

    async def make():
        async with AgentProcess("default", ProcessConfig(execution_mode="open")) as made:
            for user, name in (("ann", "greet"), ("bob", "greet"), ("bob", "secret")):
                code = constant(name, f"{name} of {user}")
                assert (await made.call("create_tool", {"python_code": code}, user=user)).ok
        return made

    return asyncio.run(make())


def test_tools_are_listed_shared_and_retired_by_user(process):
    assert owners() == {("greet", "ann"), ("greet", "bob"), ("secret", "bob")}
    assert owners("--user", "ann") == {("greet", "ann")}
    assert [line.split()[2] for line in command("tools").splitlines()] == ["FOR", "ann", "bob", "bob"]
    assert command("tools", "greet").count("def greet") == 2
    assert command("tools", "greet", "--user", "bob").strip() == constant("greet", "greet of bob").strip()
    for ambiguous in (["greet", "--json"], ["share", "greet"]):
        with pytest.raises(ConfigError, match="Several users"):
            command("tools", *ambiguous)

    command("retire", "bob/greet")
    command("tools", "share", "greet", "--user", "ann")
    assert owners() == {("greet", None), ("secret", "bob")}
    assert command("call", "greet", "--user", "bob") == "greet of ann\n"


def test_the_chat_shows_and_completes_only_its_users_tools(process, capsys):
    session = ChatSession(process, "ann", None, print)
    for line in ("/tools", "/tools greet"):
        asyncio.run(execute(session, line))
    shown = "".join(capsys.readouterr())
    assert "greet of ann" in shown and "bob" not in shown
    with pytest.raises(ConfigError, match=r"no tool named secrets\.$"):
        asyncio.run(execute(session, "/tools secrets"))
    completions = Completion(session).get_completions(Document("/tools "), CompleteEvent())
    assert [each.text for each in completions] == ["greet"]
