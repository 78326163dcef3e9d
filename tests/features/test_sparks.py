import asyncio
from itertools import count

from selfmod.testing import ScriptedModel, ToolResult, call, last_text
from tests.support.agents import ADD, constant, finish, install, offered, selfmod, until
from tests.support.provider import SPECS, Provider, Turn


def by_task(**scripts):
    """A model with a list of turns for each conversation, chosen by its first message."""

    async def turn(request):
        answer = scripts[request.messages[0].text].pop(0)
        answer = answer(request) if callable(answer) else answer
        return await answer if asyncio.iscoroutine(answer) else answer

    return ScriptedModel(otherwise=turn)


async def settle(process, run):
    await until(lambda: not process.status()["unfinished_count"])
    return process.family(run)


async def test_a_spark_works_in_the_background_and_reports_after_a_restart(agent):
    first = await agent(
        model=by_task(go=[call("spark", task="sum"), "Started"], sum=[lambda _: asyncio.sleep(600)])
    )
    await install(first, ADD)
    run = await first.ask("go", conversation="c")
    assert run.answer == "Started"
    await first.stop()

    process = await agent(model=by_task(go=[last_text], sum=[call("add", a=1, b=2), last_text]))
    spark, report = await settle(process, run)
    assert (report.conversation, report.answer) == (
        "c",
        f'Your spark {spark.id}, given the task "sum", reports:\n3',
    )


async def test_a_spark_cannot_change_the_agent_or_start_sparks(agent):
    attempts = [
        call("create_tool", python_code=constant("one", 1)),
        call("self_prompt", action="add", label="a", content="b"),
        call("modify_instructions", new_instructions="x"),
        call("store_memory", content="x"),
        call("spark", task="more"),
        *(call("crash", n=n) for n in range(3)),
    ]
    marker = "[TRIGGER:self_prompt:add:a|b]"
    model = by_task(go=[call("spark", task="sly"), "Started", last_text], sly=[attempts, marker])
    process = await agent(model=model, open_mode={"allow_identity_change": True})
    await install(process, "def crash(n: int):\n    return n.nothing")
    await settle(process, await process.ask("go"))

    last = [request for request in model.requests if request.messages[0].text == "sly"][-1]
    assert offered(last) == ["list_capabilities", "search_memory", "crash"]
    assert sum("not available to a spark" in m.text for m in last.messages if isinstance(m, ToolResult)) == 5
    assert (len(process.log()), await process.memories.search()) == (1, [])


async def test_only_so_many_run_at_once(agent):
    def forever(_):
        return asyncio.sleep(600)

    model = by_task(go=[[call("spark", task="wait") for _ in range(3)], last_text], wait=[forever] * 2)
    process = await agent(model=model, open_mode={"max_sparks": 2})
    run = await process.ask("go")
    assert "max_sparks is 2" in run.answer
    for spark in process.family(run):
        process.cancel(spark.id)
        assert (await finish(process, spark)).status == "stopped"


async def test_sparks_and_their_reports_spend_the_parent_s_budget(agent):
    numbers = count()

    def always_delegate(request):
        starts = "spark" in offered(request) and not isinstance(request.messages[-1], ToolResult)
        return call("spark", task=f"Job {next(numbers)}") if starts else "Done"

    process = await agent(model=ScriptedModel(otherwise=always_delegate), budget={"max_llm_turns_per_run": 8})
    family = await settle(process, await process.ask("go"))
    assert len(process.config.model.requests) == 8
    assert "max_llm_turns_per_run" in family[-1].error


def test_run_waits_for_the_reports():
    def script(seen):
        role, text = seen.messages[-1]
        replies = {"Go": Turn(calls=[("spark", {"task": "Count"})]), "Count": "Seven"}
        return "Started" if role == "tool" else replies.get(text, f"It said {text.split()[-1]}")

    with Provider(script) as provider:
        assert (
            selfmod("run", "Go", "--model", SPECS["chat"], env=provider.env).stdout
            == "Started\nIt said Seven\n"
        )


async def test_cancelling_a_run_cancels_its_sparks(agent):
    process = await agent(
        model=by_task(go=[call("spark", task="wait"), "Started"], wait=[lambda _: asyncio.sleep(600)])
    )
    run = await process.ask("go")
    process.cancel(run.id)
    assert [(each.kind, each.status) for each in await settle(process, run)] == [("spark", "stopped")]
