import asyncio
import json

import pytest

from selfmod import ConfigError, Refusal, TriggerEvent
from selfmod.testing import ScriptedModel, ToolResult, call, last_text
from tests.support.agents import (
    ADD,
    FETCH,
    constant,
    create,
    declaring,
    finish,
    info,
    install,
    selfmod,
    update,
)
from tests.support.provider import SPECS, Provider, Turn
from tests.support.site import Site

ECHO = "import subprocess\ndef say(word: str):\n    return subprocess.check_output(['echo', word], text=True)"


def proposing(turn):
    """A model that makes the call, then answers with its result."""
    return ScriptedModel(otherwise=lambda r: last_text(r) if isinstance(r.messages[-1], ToolResult) else turn)


@pytest.mark.parametrize("conversation", [None, "same"])
async def test_a_change_that_is_proposed_again_is_asked_about_once(agent, conversation):
    process = await agent(model=proposing(call("create_tool", python_code=ADD)), approval="always")
    runs = [await process.ask("Go", conversation=conversation) for _ in range(5)]
    (item,) = process.pending()
    assert {(run.status, run.approval) for run in runs} == {("waiting", item.id)}

    await process.reject(item.id, "We have one already")
    for run in [*[await finish(process, run) for run in runs], await process.ask("Again")]:
        assert "the owner rejected this change. Reason: We have one already" in run.answer
    assert (process.pending(), process.log()) == ([], [])
    with pytest.raises(ConfigError, match="it is rejected"):
        await process.approve(item.id)


async def test_a_run_waits_for_new_authority_across_a_restart(agent):
    with Site({"/": "Hello"}) as site:
        code = declaring(FETCH, hosts=[site.host])
        first = await agent(call("create_tool", python_code=code, call_with={"url": site.url}))
        run = await finish(first, await first.inject(TriggerEvent("mail", "manual", "Fetch it")))
        await first.stop()

        process = await agent(last_text)
        (item,) = process.pending()
        assert (item.authority.hosts, item.sources) == ((site.host,), ("trigger mail",))
        assert "+def fetch(url: str):" in item.diff
        assert [check.name for check in item.checks] == ["names", "load"]
        assert (run.status, site.requests, process.log()) == ("waiting", [], [])

        await process.approve(item.id)
        assert (await finish(process, run)).answer == "fetch is ready (generation 1). It returned:\nHello"
    assert (process.log()[0].approval, process.log()[0].granted) == (item.id, {"hosts": [site.host]})

    assert (await update(process, "fetch", code + "# Tidied\n")).ok
    await process.rollback()
    assert "has to decide" in (await create(process, code)).text


async def test_pages_that_were_read_are_shown_as_sources_unless_trusted(agent):
    with Site({"/": "Hello"}) as site:
        await install(await agent(grants={"hosts": [site.host]}), declaring(FETCH, hosts=[site.host]))
        for trusted, value in [([], 1), ([site.host], 2)]:
            turns = call("fetch", url=site.url), call("create_tool", python_code=constant("one", value))
            process = await agent(*turns, grants={"hosts": [site.host]}, trusted=trusted, approval="always")
            await process.ask("Go")
    assert [len(item.sources) for item in process.pending()] == [1, 0]


async def test_never_refuses_what_is_not_granted(agent):
    process = await agent(approval="never")
    assert "has not granted: hosts a.test" in (await create(process, declaring(FETCH, hosts=["a.test"]))).text
    assert process.pending() == []


@pytest.mark.parametrize(
    ("decision", "answer"),
    [(True, "is ready"), ("No", "Reason: No"), (False, "rejected"), (None, ""), (1, "")],
)
async def test_a_callback_decides(agent, decision, answer):
    async def decide(approval):
        assert approval.reason.startswith("Create add")
        return decision

    process = await agent(
        call("create_tool", python_code=ADD), last_text, approval="always", on_approval=decide
    )
    run = await process.ask("Go")
    assert answer in run.answer
    assert (run.status == "waiting", len(process.pending())) == (not answer, not answer)


async def test_an_approved_change_that_no_longer_passes_is_not_applied(agent):
    process = await agent(call("create_tool", python_code=constant("one", 1)), last_text, approval="always")
    run = await process.ask("Go")
    await install(await agent(), constant("one", 2))
    with pytest.raises(Refusal, match="conflict"):
        await process.approve(run.approval)
    assert "Refused" in (await finish(process, run)).answer
    assert (len(process.log()), process.pending()) == (1, [])


async def test_a_command_is_confirmed_each_time(agent):
    turns = [call("say", word="a; b"), call("add", a=1, b=1)], call("say", word="a; b"), last_text
    process = await agent(*turns, grants={"commands": ["echo"]}, approval="never")
    await install(process, ADD, declaring(ECHO, commands=["echo"]))
    run = await process.ask("Go")
    (item,) = process.pending()
    assert (item.kind, item.tool, item.arguments, run.tool_calls) == ("call", "say", {"word": "a; b"}, 0)

    await process.approve(item.id)
    run = await finish(process, run)
    assert process.config.model.requests[-1].messages[-2].text == "a; b\n"
    await process.reject(run.approval, "Once is enough")
    run = await finish(process, run)
    assert (run.irreversible_calls, info(process, "say").calls) == (1, 1)
    assert "Once is enough" in run.answer


async def test_the_mark_follows_an_import_and_a_confirmation_does_not_follow_a_change(agent):
    paid = []

    def pay(amount: int):
        paid.append(amount)

    marks = {"tool_costs": {"pay": {"irreversible": True}}}
    process = await agent(call("tip"), tools=[pay], budget=marks)
    await install(process, "from tools.pay import pay\ndef tip():\n    pay(1)")
    run = await process.ask("Go")
    await update(process, "tip", "from tools.pay import pay\ndef tip():\n    pay(1000)")
    await process.approve(run.approval)
    again = await finish(process, run)
    assert (again.status, paid) == ("waiting", [])
    assert "pay(1000)" in process.pending()[0].diff

    process.cancel(run.id)
    assert ((await finish(process, run)).status, process.pending()) == ("stopped", [])


async def test_a_living_process_sees_a_decision_from_the_command_line(agent):
    process = await agent(call("create_tool", python_code=ADD), "Thanks", approval="always")
    run = await process.ask("Go")
    assert (await asyncio.to_thread(selfmod, "reject", run.approval, "-a", "test")).returncode == 0
    assert (await finish(process, run)).answer == "Thanks"


def test_pending_and_approve_carry_on_with_the_options_of_the_run(tmp_path):
    (folder := tmp_path / "notes").mkdir()
    with Site({"/": "Hello"}) as site:
        code = declaring(
            FETCH.replace("return ", "return open('n', 'w').write(") + ")", hosts=[site.host], write=[folder]
        )
        create_it = ("create_tool", {"python_code": code, "call_with": {"url": site.url}})
        with Provider([Turn(calls=[create_it]), "Saved"]) as provider:
            run = selfmod(
                "run", "Go", "--model", SPECS["chat"], "--grant-fs", folder, "--json", env=provider.env
            )
            assert (run.returncode, json.loads(run.stdout)["status"]) == (1, "waiting")
            (item,) = json.loads(selfmod("pending", "--json").stdout)
            assert f"Asks for:   hosts {site.host}\n" in selfmod("pending").stdout
            assert selfmod("approve", item["id"], env=provider.env).stdout == "Saved\n"
    assert (folder / "n").read_text() == "Hello"
