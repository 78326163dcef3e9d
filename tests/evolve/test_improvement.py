import asyncio
import json
import re
from xml.etree import ElementTree

import pytest

from selfmod import ConfigError, SelfmodError
from selfmod.core.errors import ModelError
from selfmod.evolve import Task, improve, write_report
from selfmod.evolve.splits import split
from selfmod.testing import call
from tests.support.agents import editing, entry, install, offered, selfmod
from tests.support.doubling import DOUBLE, as_jsonl, doubling, examples_in, maker, user, uses_double


def creates(code=DOUBLE):
    return call("create_tool", python_code=code)


def memorizes(request):
    known = {int(each["task"][7:-1]): int(each["expected"]) for each in examples_in(request)}
    return creates(f"def double(n: int) -> int:\n    return {known}.get(n, 0)\n")


def splits_of(process, tasks):
    return split(tasks, process._toolbox.services.records.stored_values)


async def test_a_candidate_that_memorizes_is_not_kept_and_a_general_one_is(agent, tmp_path):
    process = await agent(model=user(), name="default")
    file = as_jsonl(tmp_path / "t.jsonl", doubling())
    wild = DOUBLE.replace("Double a number.", "![x](http://example.com/a) <b>|")
    result = await improve(process, file, maker=maker(memorizes, creates("def broken(:"), creates(wild)))

    assert [(c.score and c.score.right, c.generation) for c in result.candidates] == [
        (0, None),
        (None, None),
        (6, 1),
    ]
    assert (result.finished, result.before.right, result.after.right) == (True, 0, 6)
    (kept,) = process.log()
    assert (kept.author, kept.scores.before, kept.scores.after, kept.scores.tasks) == (
        "agent",
        0,
        6,
        "t.jsonl",
    )
    assert (await process.call("double", {"n": 4})).text == "8"
    assert process.runs() == []
    assert "0 → 6 of 6" in selfmod("log").stdout

    write_report(result, tmp_path / "report")
    report = (tmp_path / "report" / "report.md").read_text()
    assert "Test after: 6 of 6" in report
    assert r"!\[x\](http\://example.com/a) \<b\>\|" in report
    assert len(ElementTree.parse(tmp_path / "report" / "plot.svg").findall(".//{*}circle")) == 5


async def test_the_maker_cannot_read_held_out_tasks_or_answers(agent, tmp_path, home):
    process, tasks = await agent(model=user()), doubling()
    await entry(process, "add", "Salary", "Mine is private.")
    file = as_jsonl(tmp_path / "t.jsonl", tasks)
    snoop = (
        "import glob\ndef snoop(path: str):\n    return [open(f).read() for f in glob.glob(path) or [path]]"
    )
    looks = [
        call("create_tool", python_code=snoop, call_with={"path": str(file)}),
        call("snoop", path=f"{home}/improvements/*/*"),
        call(
            "create_tool",
            python_code=f"# /// script\n# [tool.selfmod]\n# read = ['{tmp_path}']\n# ///\ndef a(): 1",
        ),
        *(call(name) for name in ("read_source", "list_capabilities")),
        call("search_memory", query="Double"),
    ]
    proposer = maker(looks, memorizes, looks[1:])
    await improve(process, file, maker=proposer, candidates=3)

    seen, splits = repr(proposer.requests), splits_of(process, tasks)
    assert "PermissionError" in seen
    assert all(task.task in seen and task.answer in seen for task in splits["train"])
    held_out = [
        text for task in splits["validation"] + splits["test"] for text in (task.task[7:-1], task.answer)
    ]
    assert [text for text in (*held_out, "private") if text in seen] == []
    assert not any(task.answer in repr(process.config.model.requests) for task in splits["test"])


async def test_the_test_tasks_choose_nothing(agent):
    process, tasks = await agent(model=user()), doubling()
    test = {int(task.task[7:-1]) for task in splits_of(process, tasks)["test"]}
    only_test, all_but_test = (
        DOUBLE.replace("2 * n", f"2 * n * (n {word} {test})") for word in ("in", "not in")
    )
    result = await improve(process, tasks, maker=maker(creates(only_test), creates(all_but_test)))
    assert ([c.generation for c in result.candidates], result.after.right) == ([None, 1], 0)


async def test_a_lucky_candidate_is_not_kept(agent):
    luck = [True] * 3

    def guesses(request):
        lucky = "Try harder" in request.system and luck and luck.pop()
        return str(2 * int(request.messages[-1].text[7:-1])) if lucky else "No idea."

    process = await agent(model=user(guesses))
    advice = call("self_prompt", action="add", label="Effort", content="Try harder.")
    result = await improve(process, doubling(), maker=maker(advice), candidates=1)
    assert (result.candidates[0].score.right, process.log()) == (3, [])
    assert "could be chance" in result.candidates[0].verdict


async def test_an_entry_is_kept_for_every_user_and_a_program_only_where_permitted(agent):
    def reads(request):
        return str(2 * int(request.messages[-1].text[7:-1])) if "twice" in request.system else "No idea."

    edit = editing(
        "    try:\n        return await agent.ask(system=",
        "    try:\n        return await agent.ask(system='twice' + ",
    )
    advice = call("self_prompt", action="add", label="Method", content="Take it twice.")
    for name, may, path in (("a", False, "prompts/Method.md"), ("b", True, "program.py")):
        process = await agent(model=user(reads), name=name, open_mode={"allow_program_edit": may})
        result = await improve(process, doubling(), maker=maker(edit, advice))
        assert ([each.paths for each in process.log()], result.after.right) == ([(path,)], 6)


@pytest.mark.parametrize("stop_at", [3, 9, 16, 27, 34])
async def test_it_goes_on_after_an_interruption(agent, home, stop_at):
    def interrupted(request):
        if len(model.requests) == stop_at:
            attempt.cancel()
        return uses_double(request)

    model, proposer = user(interrupted), maker(creates())
    process = await agent(model=model)
    attempt = asyncio.create_task(improve(process, doubling(), maker=proposer, jobs=1))
    with pytest.raises(asyncio.CancelledError):
        await attempt
    with next(home.glob("improvements/*/*.jsonl")).open("a") as book:
        book.write('["half a li')
    result = await improve(process, doubling(), maker=proposer, jobs=1)
    assert (result.kept, result.after.right, len(process.log()), len(proposer.requests)) == ([1], 6, 1, 2)
    assert 42 <= len(model.requests) <= 44  # Only the task that was cut short is run again.
    assert list(home.glob("improvements/*/*.jsonl")) == []


async def test_the_budget_holds_and_a_larger_one_goes_on(agent):
    process, proposer = await agent(model=user()), maker(creates())
    short = await improve(process, doubling(), maker=proposer, max_cost=0.0035, jobs=1)
    assert (short.finished, short.after, round(short.spent.dollars, 6)) == (False, None, 0.004)
    done = await improve(process, doubling(), maker=proposer, jobs=1)
    assert (done.kept, round(done.spent.dollars, 6)) == ([1], 0.03)

    other = await agent(model=user(), name="other")
    tested = await improve(other, doubling(), maker=maker(creates()), max_cost=0.02)
    assert (tested.finished, tested.candidates, tested.after.total) == (True, [], 6)


async def test_the_live_agents_policy_and_recorded_calls_hold(agent):
    process, proposer = await agent(model=user(), approval="always"), maker(creates())
    waiting = await improve(process, doubling(), maker=proposer)
    assert (waiting.finished, process.log()) == (False, [])
    await process.approve(process.pending()[0].id)
    done = await improve(process, doubling(), maker=proposer)
    assert (done.kept, process.log()[0].scores.after) == ([1], 6)

    used = await agent(model=user(), name="used")
    await install(used, DOUBLE.replace("2 * n", "3 * n"))
    await used.call("double", {"n": 5151}, user="ann")
    proposer = maker(call("update_tool", tool_name="double", python_code=DOUBLE, reason="Mend it"))
    result = await improve(used, doubling(), maker=proposer, candidates=2)
    assert "gate refused it" in result.candidates[0].verdict
    assert (len(used.log()), "5151" in repr(proposer.requests) + repr(result)) == (1, False)

    def supersedes(request):
        cases = re.findall(r"call-\w+", request.messages[0].text)
        return call("update_tool", tool_name="double", python_code=DOUBLE, reason="Mend it", supersedes=cases)

    assert (await improve(used, doubling(), maker=maker(supersedes, supersedes))).kept == [2]


async def test_the_start_is_scored_as_eval_scores_it(agent):
    def reads(request):
        return str(2 * int(request.messages[-1].text[7:-1])) if "twice" in request.system else "No idea."

    process = await agent(model=user(reads))
    await entry(process, "add", "Method", "Take it twice.")
    result = await improve(process, doubling(), maker=maker())
    assert (result.before.right, result.candidates) == (6, [])


async def test_an_outage_does_not_count_against_a_candidate(agent):
    outages = [ModelError("It is down.")] * 2

    def flaky(request):
        return outages.pop() if outages and "double" in offered(request) else uses_double(request)

    process, proposer = await agent(model=user(flaky)), maker(creates())
    with pytest.raises(SelfmodError, match="It is down"):
        await improve(process, doubling(), maker=proposer)
    assert (await improve(process, doubling(), maker=proposer)).candidates[0].score.right == 6


async def test_what_cannot_be_improved_is_said_plainly(agent):
    process = await agent(model=user())
    with pytest.raises(ConfigError, match=r"Too few tasks to tell.*3 test"):
        await improve(process, doubling(11))
    with pytest.raises(ConfigError, match="strict mode"):
        await improve(await agent(name="frozen", execution_mode="strict"), doubling())
    with pytest.raises(SelfmodError, match="The maker, maker, failed: No key"):
        await improve(process, doubling(), maker=maker(ModelError("No key.")))


async def test_a_task_keeps_its_split_when_the_file_grows(agent):
    process = await agent()
    small, large = splits_of(process, doubling(12)), splits_of(process, doubling(60))
    assert all(set(map(repr, small[name])) < set(map(repr, large[name])) for name in small)
    assert json.dumps([len(each) for each in large.values()]) == "[20, 20, 20]"
    studied = small["train"][0]
    with pytest.raises(ConfigError, match="has been a train task"):
        splits_of(process, [Task(studied.task.upper(), studied.answer, split="test")])
