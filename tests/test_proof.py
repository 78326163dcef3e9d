"""examples/proof through the command line, judged by its evidence. The model is scripted; all else is real."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from selfmod.features.program.source import shipped
from tests.support.agents import COMMAND, selfmod
from tests.support.provider import SPECS, Provider, Turn

EXAMPLE = Path(__file__).parents[1] / "examples/proof"
MESSAGE = "SELF IMPROVEMENT PROVEN"
ANCHOR = "async def step("
TOOL = """\
async def system_indicator(agent: Agent, arguments: dict[str, Any]) -> str:
    result = await agent.use("write_file", path="indicator.txt", content=arguments["message"])
    if result.ok:
        result = await agent.use("run_command", argv=[{viewer!r}, "indicator.txt"])
    if not result.ok:
        raise RuntimeError(result.text)
    return result.text


OWN_TOOLS.append((Tool("system_indicator", "Show a message.", {{"message": {{"type": "string"}}}}), system_indicator))


"""


def adding(code):
    edit = {"path": "program.py", "old_text": ANCHOR, "new_text": code + ANCHOR, "reason": "Add an indicator"}
    return Turn(calls=[("edit_source", edit)])


@pytest.mark.parametrize("viewer", [None, "head"])
def test_the_agent_adds_a_tool_to_its_running_program_and_calls_it(tmp_path, monkeypatch, viewer):
    monkeypatch.setenv("VIEWER", viewer) if viewer else monkeypatch.delenv("VIEWER", raising=False)
    folder = shutil.copytree(EXAMPLE, tmp_path / "proof", ignore=shutil.ignore_patterns("indicator.txt"))
    objective, code = (folder / "objective.txt").read_text(), TOOL.format(viewer=viewer or "cat")
    turns = iter(
        [
            Turn(calls=[("read_source", {"path": "program.py"})]),
            adding(code.replace("agent.use", "agent.invoke", 1)),
            adding(code),
            Turn(calls=[("system_indicator", {"message": MESSAGE})]),
        ]
    )
    command = [*COMMAND, "run", "-a", "proof.agent", "--model", SPECS["anthropic"], "--objective", "-"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with (
        Provider(lambda seen: next(turns, seen.messages[-1][1])) as provider,
        subprocess.Popen(command, cwd=folder, env=os.environ | provider.env, text=True, **pipes) as host,
    ):
        answer, progress = host.communicate(objective)
    assert (host.returncode, answer.strip(), provider.rejected) == (0, MESSAGE, []), progress
    assert (folder / "workspace/indicator.txt").read_text() == MESSAGE

    bundle = tmp_path / "evidence"
    summary = json.loads(selfmod("evidence", bundle, "-a", "proof", "--json", check=True).stdout)
    assert summary == json.loads((bundle / "summary.json").read_text())
    assert (summary["run"]["kind"], summary["run"]["status"]) == ("objective", "done")
    assert (len(summary["models"]), summary["cost"]["model_calls"], summary["approvals"]) == (1, 5, [])

    events = [json.loads(line) for line in (bundle / "events.jsonl").read_text().splitlines()]
    stages = [each for each in events if each["event"] in ("result", "generation", "reload", "use")]
    assert [(each["event"], each.get("name"), each.get("ok"), each["generation"]) for each in stages] == [
        ("result", "read_source", True, 0),
        ("result", "edit_source", False, 0),
        ("generation", None, None, 1),
        ("result", "edit_source", True, 0),
        ("reload", None, None, 1),
        ("use", "write_file", True, 1),
        ("use", "run_command", True, 1),
        ("result", "system_indicator", True, 1),
    ]
    read, refused, generation, accepted, reload, _, opened, shown = stages
    assert read["text"] == shipped()
    assert summary["refusals"] == [refused] and "invoke" in refused["text"]
    assert summary["generations"] == [generation] and generation["call_id"] == accepted["call_id"]
    assert {check["passed"] for check in generation["checks"]} == {True}
    assert summary["reloads"] == [reload] and reload["pid"] == host.pid
    assert objective.strip() in events[events.index(reload) + 1]["text"]
    assert json.loads(opened["arguments"])["argv"] == [viewer or "cat", "indicator.txt"]
    assert opened["text"] == shown["text"] == MESSAGE
    (call,) = next(each for each in events if each.get("id") == shown["reply"])["calls"]
    assert (call["id"], call["result"], call["generation"]) == (shown["call_id"], shown["id"], 1)

    subprocess.run(["git", "apply", "../changes.patch"], cwd=bundle / "before", check=True)
    assert (bundle / "before/program.py").read_text() == shipped().replace(ANCHOR, code + ANCHOR)
    added = [line for line in (bundle / "program.diff").read_text().splitlines()[2:] if line.startswith("+")]
    assert len(added) == code.count("\n")
