import json
import subprocess

import pytest

from selfmod import AgentProcess, ConfigError
from selfmod.testing import Reply, ScriptedModel, call
from tests.support.agents import ADD, edit, editing, entry, finish, install, selfmod, until

EDITABLE = {"open_mode": {"allow_program_edit": True}}


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def export(home, out):
    def write(run=None):
        return AgentProcess("test").write_evidence(out, run)

    return write


def applied(out):
    before = out / "before"
    subprocess.run(["git", "apply", "../changes.patch"], cwd=before, check=True)
    return {str(path.relative_to(before)): path.read_text() for path in before.rglob("*") if path.is_file()}


def events(out):
    return [json.loads(line) for line in (out / "events.jsonl").read_text().splitlines()]


def everything(out):
    return "".join(path.read_text() for path in out.rglob("*") if path.is_file())


async def test_the_patch_leaves_out_what_others_changed_meanwhile(agent, export, out):
    async def after_others(_):
        assert (await edit(process, "two numbers", "a pair", "tools/add.py")).ok
        assert (await entry(process, "add", "Private", "Bob's own", user="bob")).ok
        return call("read_source", path="tools/add.py")

    first, second = editing("-> int", "-> float", "tools/add.py"), editing("a + b", "b + a", "tools/add.py")
    process = await agent(first, after_others, second, "Done")
    await install(process, ADD)
    assert (await process.ask("Go")).answer == "Done"
    summary = export()
    assert [each["generation"] for each in summary["generations"]] == [2, 5]
    assert summary["interleaved"] == ["tools/add.py"]
    assert "Bob's own" not in everything(out)
    assert (out / "before/tools/add.py").read_text() == ADD
    assert applied(out) == {"tools/add.py": ADD.replace("-> int", "-> float").replace("a + b", "b + a")}


async def test_paths_in_any_script_apply_even_inside_a_repository(agent, export, out, tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    process = await agent(
        call("self_prompt", action="add", label="返事 の 長さ", content="短く"),
        call("self_prompt", action="remove", label="Старый стиль"),
        "Done",
    )
    assert (await entry(process, "add", "Старый стиль", "Длинно", user="Zoë B")).ok
    await process.ask("Go", user="Zoë B")
    assert len(export()["changed"]) == 2
    assert {path.stat().st_mode & 0o077 for path in (out, *out.rglob("*"))} == {0}
    assert {path: text.strip() for path, text in applied(out).items()} == {
        "prompts/Zoë B/返事 の 長さ.md": "短く"
    }


async def test_every_approval_is_there_in_its_place(agent, export, out):
    creating = [call("create_tool", python_code=code) for code in (ADD, ADD.replace("a + b", "b + a"))]
    process = await agent(*creating, "Done", approval="always")
    run = await process.ask("Go")
    await process.reject(run.approval, "Not so")
    await process.approve((await finish(process, run)).approval)
    await finish(process, run)
    assert [each["status"] for each in export()["approvals"]] == ["rejected", "approved"]
    assert [each["event"] for each in events(out) if each["event"] != "note"] == [
        *("user", "reply", "approval", "result"),
        *("reply", "approval", "generation", "result", "reply"),
    ]


async def test_sparks_are_included(agent, export, out):
    turns = {"Go": call("spark", task="Sum"), "Sum": call("add", a=1, b=2)}
    model = ScriptedModel(otherwise=lambda request: turns.get(request.messages[-1].text, "Done"))
    process = await agent(model=model)
    await install(process, ADD)
    run = await process.ask("Go")
    await until(lambda: not process.status()["unfinished_count"])
    summary = export()
    assert (summary["run"]["id"], summary["sparks"][0]["task"]) == (run.id, "Sum")
    assert summary["cost"]["model_calls"] > run.model_calls
    (result,) = (each for each in events(out) if each.get("name") == "add")
    assert (result["run"], result["text"]) == (summary["sparks"][0]["id"], "3")


async def test_a_program_that_was_reverted_is_no_change(agent, export, out):
    line = "    reply = await think(agent)\n"
    process = await agent(editing(line, "    assert 'real' not in agent.task\n" + line), "Done", **EDITABLE)
    await process.ask("real")
    assert [each["author"] for each in export()["generations"]] == ["agent", "host"]
    assert (out / "changes.patch").read_text() == ""


async def test_an_earlier_run_without_its_signed_data(agent, export, out):
    process = await agent(Reply("First", native="signed-reasoning"), "Second")
    first = await process.ask("One", conversation="c")
    await process.ask("Two", conversation="c")
    export(first.id)
    lines = (out / "conversation.jsonl").read_text().splitlines()
    assert [json.loads(line)["text"] for line in lines] == ["One", "First"]
    assert "signed-reasoning" not in everything(out)


async def test_bad_input_writes_nothing(agent, export, out):
    process = await agent("Done")
    with pytest.raises(ConfigError, match="no task or objective"):
        export()
    await process.ask("Go")
    with pytest.raises(ConfigError, match="no run nope"):
        export("nope")
    out.mkdir()
    (mine := out / "mine").write_text("Mine")
    for target in (out, mine, mine / "below", ""):
        done = selfmod("evidence", target, "-a", "test")
        assert done.returncode == 1 and "Traceback" not in done.stderr
    assert everything(out) == "Mine"


async def test_a_refusal_of_any_change_is_listed(agent, tmp_path):
    process = await agent(call("add_trigger", trigger_type="cron", cron_expression="never"), "It failed.")
    await process.ask("Set a schedule")
    summary = process.write_evidence(tmp_path / "out")
    assert [each["name"] for each in summary["refusals"]] == ["add_trigger"]
