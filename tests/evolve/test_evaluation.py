import json
import sqlite3
from contextlib import closing

import pytest

from selfmod import ConfigError, SelfmodError, pure
from selfmod.core.errors import ModelError, Stop
from selfmod.evolve import Task, evaluate
from selfmod.testing import ScriptedModel, ToolResult, call, last_text
from tests.support.agents import ADD, FETCH, declaring, entry, install, offered, selfmod
from tests.support.doubling import DOUBLE, as_jsonl, doubling, user
from tests.support.provider import SPECS, Provider
from tests.support.site import Site


def dump(home):
    with closing(sqlite3.connect(home / "selfmod.db")) as connection:
        return list(connection.iterdump())


def obeys(request):
    """Each task is a call, written as JSON."""
    last = request.messages[-1]
    return (
        last.text if isinstance(last, ToolResult) else call((given := json.loads(last.text))[0], **given[1])
    )


async def test_two_generations_are_compared_and_nothing_changes(agent, home):
    process = await agent(model=user())
    await install(process, DOUBLE)
    stored = dump(home)
    result = await evaluate(process, doubling(6), against=0)
    assert dump(home) == stored
    score = result.score
    assert (result.generation, score.right, score.model_calls, score.tokens, score.dollars) == (
        1,
        6,
        12,
        84,
        0.006,
    )
    assert (result.against.score.right, len(result.comparison.gained), result.shortfall()) == (0, 6, None)
    assert "create_tool" not in offered(process.config.model.requests[0])

    worse = await evaluate(process, doubling(2), generation=0, against=1)
    assert worse.comparison.lost == ("task 1", "task 2")
    assert "Too few tasks to tell" in worse.comparison.verdict
    assert "Fewer are right" in worse.shortfall()
    assert worse.shortfall(max_drop=1) is None


async def test_a_trial_has_no_outside_effect(agent, tmp_path):
    sent, folder = [], tmp_path / "work"
    folder.mkdir()
    (folder / "in.txt").write_text("read")

    def notify(text: str) -> str:
        sent.append(text)
        return "done"

    @pure
    def shout(text: str) -> str:
        return text.upper()

    with Site({"/a": "live"}) as site:
        grants = {"hosts": [site.host], "write": [folder], "commands": ["touch"]}
        waived = {"tool_costs": {"touch": {"irreversible": False}}}
        process = await agent(
            model=user(obeys),
            tools=[notify, shout],
            grants=grants,
            budget=waived,
            open_mode={"sandbox_custom_tools": False},
        )
        post = FETCH.replace("fetch", "post").replace("urlopen(url)", "urlopen(url, b'x')")
        await install(
            process,
            *(declaring(code, hosts=[site.host]) for code in (FETCH, post)),
            declaring(
                "import subprocess\ndef touch(p: str):\n    subprocess.run(['touch', p])", commands=["touch"]
            ),
            "from tools.notify import notify\ndef relay():\n    return notify('x')",
            "def scribble(p: str):\n    open(p, 'w').close()\n    return 'done'",
        )
        url, out = f"{site.url}/a", str(folder / "out")
        cases = [
            (["shout", {"text": "a"}], "A", {}),
            (["read_file", {"path": "in.txt"}], "read", {}),
            (["fetch", {"url": url + "?"}], "recorded", {url + "?": "recorded"}),
            (["fetch", {"url": url}], "live", {}),
            (["post", {"url": url}], "live", {}),
            (["notify", {"text": "a"}], "done", {}),
            (["relay", {}], "done", {}),
            (["touch", {"p": out}], "null", {}),
            (["write_file", {"path": "out", "content": "x"}], "done", {}),
            (["scribble", {"p": out}], "done", {}),
        ]
        tasks = [Task(json.dumps(made), answer, replies=replies) for made, answer, replies in cases]
        result = await evaluate(process, tasks)
        assert [each.right for each in result.outcomes] == [True] * 3 + [False] * 7
        assert "6 asked for the outside world" in result.caveats[0]
        assert site.requests == []
        assert (await evaluate(process, tasks, live_reads=True)).score.right == 4
        assert [request.method for request in site.requests] == ["GET"]
    assert (sent, [file.name for file in folder.iterdir()]) == ([], ["in.txt"])


async def test_in_open_mode_each_task_changes_a_copy_of_its_own(agent):
    def writes(request):
        if isinstance(request.messages[-1], ToolResult):
            return request.messages[-1].text.rpartition("\n")[2]
        assert "add" not in offered(request)
        return call("create_tool", python_code=ADD, call_with={"a": 40, "b": 2})

    process = await agent(model=user(writes))
    result = await evaluate(process, [Task("a", "42"), Task("b", "42")], open_mode=True, jobs=1)
    assert (result.score.right, process.log()) == (2, [])


async def test_the_users_own_entries_apply(agent):
    process = await agent(model=user(lambda request: "yes" if "cents" in request.system else "no"))
    await entry(process, "add", "Money", "Show cents.", user="ann")
    rights = [(await evaluate(process, [Task("a", "yes")], user=name)).score.right for name in ("ann", "bob")]
    assert rights == [1, 0]


async def test_a_judge_grades_and_one_that_makes_no_sense_fails_the_evaluation(agent):
    process = await agent(model=user(last_text))
    judge = ScriptedModel("**Right**", "WRONG, since", "It is not right")
    result = await evaluate(process, [Task(t, "polite", "judge") for t in "abc"], judge=judge, jobs=1)
    assert [(each.right, each.failed) for each in result.outcomes] == [
        (True, False),
        (False, False),
        (False, True),
    ]
    assert json.loads(judge.requests[0].messages[0].text) == {"task": "a", "expected": "polite", "reply": "a"}
    assert "could not be measured" in result.shortfall(min_accuracy=0)


async def test_an_outage_or_a_spent_budget_is_no_score(agent):
    process = await agent(model=user())
    with pytest.raises(SelfmodError, match=r"3 tasks in a row.*is down"):
        await evaluate(process, doubling(), model=user(ModelError("It is down.")))
    with pytest.raises(Stop, match="--max-cost"):
        await evaluate(process, doubling(), max_cost=0.003)


async def test_answers_in_a_granted_folder_are_refused(agent, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "link.jsonl").symlink_to(as_jsonl(tmp_path / "data" / "t.jsonl", doubling()))
    process = await agent(grants={"read": [tmp_path / "data"]})
    with pytest.raises(ConfigError, match="could read the answers"):
        await evaluate(process, tmp_path / "link.jsonl")


def test_the_exit_status_suits_a_ci_job(tmp_path):
    (tmp_path / "t.csv").write_text("task,answer\nOne?,1\nTwo?,2\n")
    command = ["eval", tmp_path / "t.csv", "--model", SPECS["chat"], "--jobs", 1]
    with Provider(["1", "3\x1b[H"] * 2) as provider:
        failed = selfmod(*command, env=provider.env)
        passed = selfmod(*command, "--min-accuracy", 0.5, "--json", env=provider.env)
    assert (failed.returncode, passed.returncode) == (1, 0)
    assert all(
        text in failed.stdout for text in ("row 3", "1 of 2 (50%; 9% to 91%)", "Too few tasks", r"3\x1b")
    )
    assert json.loads(passed.stdout)["score"]["dollars"] > 0
