import json
import os
import subprocess
import sys

import pytest
from ruamel.yaml import YAML

from selfmod import AgentProcess, ConfigError, ProcessConfig, Refusal
from selfmod.core.errors import Waiting
from selfmod.evolve import export_tree, import_tree
from tests.support.agents import ADD, FETCH, constant, declaring, edit, entry, install, selfmod, update

LIMITS = {"allow_program_edit": True, "allow_identity_change": True, "allow_process_spawn": True}
CALENDAR = '''import calendar as standard
from datetime import date
from tools.add import add

class Late(Exception):
    pass

def calendar(day: date) -> float:
    """How far <into> the year: a day is.

    >>> calendar(date(2024, 1, 31))
    0.1
    >>> {"a": 0.1 + 0.2}
    {"a": 0.3}
    >>> calendar(date(3000, 1, 1))
    Traceback (most recent call last):
    Late: no
    """
    if day.year > 2999:
        raise Late("no")
    return add(day.day, standard.monthrange(day.year, 1)[1]) / 620
'''


def files(process):
    return dict(process._toolbox.services.records.history.tree().files)


def plain_python(folder, *arguments):
    """Without site-packages, so without selfmod."""
    return subprocess.run(
        [sys.executable, "-S", "-E", *arguments], cwd=folder, capture_output=True, text=True
    )


def git(folder, *arguments):
    return subprocess.run(["git", *arguments], cwd=folder, capture_output=True, text=True, check=True).stdout


def folder_of(root, **tools):
    (root / "tools").mkdir(parents=True)
    for name, code in tools.items():
        (root / "tools" / f"{name}.py").write_text(code)
    return root


async def test_export_then_import_into_a_fresh_strict_home_gives_an_equal_tree(agent, tmp_path):
    process = await agent(open_mode=LIMITS | {"share_self_prompts": True})
    await install(process, ADD, CALENDAR)
    results = [
        await entry(process, "add", "A/b: ü?", "One\r\ntwo"),
        await edit(process, "COMPACT_AT = 0.75", "COMPACT_AT = 0.7"),
        await process.call("modify_instructions", {"new_instructions": "Be brief."}),
        await process.call("add_trigger", {"trigger_type": "cron", "cron_expression": "0 9 * * *"}),
        await process.call("spawn_process", {"process_name": "aide", "instructions": "Help."}),
    ]
    assert all(result.ok for result in results)
    export_tree(process, tmp_path / "out", skills=True, git=True)

    async with AgentProcess("shipped", ProcessConfig(open_mode=LIMITS), home=tmp_path / "fresh") as fresh:
        new = await import_tree(fresh, tmp_path / "out")
        assert (files(fresh), len(new.paths), new.author) == (files(process), 7, "owner")
        assert await import_tree(fresh, tmp_path / "out") is None
    assert git(tmp_path / "out", "status", "--porcelain") == ""
    assert (
        git(tmp_path / "out", "log", "--reverse", "--format=%s").splitlines()[0]
        == "Create add: Add two numbers."
    )


async def test_exported_tools_doctests_and_skills_run_without_selfmod(agent, tmp_path):
    (tmp_path / "add.py").write_text(ADD)
    process = await agent(tools=[tmp_path / "add.py"])
    await install(process, CALENDAR)
    export_tree(process, out := tmp_path / "out", skills=True)
    assert plain_python(out, "-c", "import selfmod").returncode == 1
    assert plain_python(out, "check.py").stdout == "3 of 3 examples passed.\n"

    skill = out / "skills" / "calendar"
    assert plain_python(skill, "scripts/run.py", '{"day": "2024-01-31"}').stdout == "0.1\n"
    head = YAML(typ="safe").load((skill / "SKILL.md").read_text().split("---\n")[1])
    assert head == {"name": "calendar", "description": "How far into the year: a day is."}
    assert (await import_tree(await agent(name="other"), skill)).paths == (
        "tools/add.py",
        "tools/calendar.py",
    )

    (out / "tools" / "calendar.py").write_text(CALENDAR.replace("620", "62"))
    assert plain_python(out, "check.py").returncode == 1


async def test_what_is_a_users_and_secrets_stay_behind(agent, tmp_path):
    process = await agent(open_mode={"share_tools": True})
    await install(process, ADD, constant("old", "later-a-secret"))
    await process.call("add", {"a": 987654, "b": 1}, user="annabel")
    await entry(process, "add", "Diagnosis", "Mine is gout.", user="annabel")
    await entry(process, "add", "Diagnosis", "Mine is flu.")
    await process.call("add_trigger", {"trigger_type": "event", "event_type": "gout"}, user="annabel")
    change = {"tool_name": "add", "python_code": ADD + "# Again.\n", "reason": "For her gout"}
    assert (await process.call("update_tool", change, user="annabel")).ok
    await process.rollback(3, "Forget the flu")
    await process.stop()
    process = await agent(secrets={"KEY": {"value": "later-a-secret"}})

    done = export_tree(process, out := tmp_path / "out", generation=6, git=True, skills=True)
    assert (done.paths, done.private, done.commits) == (["tools/add.py", "tools/old.py"], 3, 4)
    written = [file.read_text() for file in out.rglob("*") if file.is_file() and ".git" not in file.parts]
    everything = "".join(written) + git(out, "log", "--all", "--patch")
    private = ("annabel", "Diagnosis", "gout", "is flu", "987654", "later-a-secret")
    assert [word for word in private if word in everything] == []


async def test_a_second_export_updates_the_first_and_loses_no_edit(agent, tmp_path):
    process, out = await agent(), tmp_path / "out"
    await install(process, ADD, constant("one", 1))
    export_tree(process, out)
    (out / "notes.txt").write_text("mine")
    await process.retire(["one"])
    (out / "tools" / "add.py").write_text(ADD + "# Reviewed.\n")
    with pytest.raises(ConfigError, match=r"add\.py is not as an export left it"):
        export_tree(process, out)
    assert (out / "tools" / "one.py").exists()

    (out / "tools" / "one.py").unlink()
    await import_tree(process, out)
    export_tree(process, out)
    assert (out / "tools" / "add.py").read_text().endswith("# Reviewed.\n")
    with pytest.raises(ConfigError, match="holds the agent test, not other"):
        export_tree(await agent(name="other"), out)

    (out / "tools" / "two.py").write_text(constant("two", 2))
    (out / "check.py").write_bytes((out / "check.py").read_bytes().replace(b"\n", b"\r\n"))
    with pytest.raises(ConfigError, match=r"two\.py is not as an export left it"):
        export_tree(process, out)
    await import_tree(process, out)
    await process.rollback()
    export_tree(process, out)
    assert sorted(file.name for file in out.iterdir()) == ["notes.txt", "selfmod.json"]


async def test_an_export_stays_in_its_folder(agent, tmp_path):
    process, out, victim = await agent(), tmp_path / "out", tmp_path / "victim"
    await install(process, ADD)
    out.mkdir()
    victim.write_text("mine")
    for path in ("../victim", str(victim)):
        (out / "selfmod.json").write_text(json.dumps({"format": 1, "agent": "test", "files": {path: ""}}))
        with pytest.raises(ConfigError, match="leads elsewhere"):
            export_tree(process, out, force=True)
    (out / "selfmod.json").unlink()
    (out / "tools").symlink_to(tmp_path)
    with pytest.raises(ConfigError, match="is a link"):
        export_tree(process, out, force=True)
    assert (victim.read_text(), (tmp_path / "add.py").exists()) == ("mine", False)


async def test_an_import_passes_the_gate_whole_or_not_at_all(agent, tmp_path):
    process = await agent()
    bad = folder_of(tmp_path / "bad", one=constant("one", 1), add=ADD.replace("a + b", "a - b"))
    with pytest.raises(Refusal, match="doctests failed"):
        await import_tree(process, bad)
    assert process.log() == []

    (tmp_path / "my tool (1).py").write_bytes(b"\xef\xbb\xbf" + ADD.replace("\n", "\r\n").encode())
    await import_tree(process, tmp_path / "my tool (1).py")
    assert files(process) == {"tools/add.py": ADD}
    assert (await update(process, "add", ADD + "# Again.\n")).ok
    with pytest.raises(Refusal, match="plus is a copy of add"):
        await import_tree(process, folder_of(tmp_path / "copy", plus=ADD.replace("add", "plus")))

    await entry(process, "add", "Mine", "Private.")
    other = folder_of(tmp_path / "other", one=constant("one", 1))
    (other / "prompts").mkdir()
    (other / "prompts" / "README.md").write_text("What this folder is for.")
    (other / "tools" / ".DS_Store").write_bytes(b"\0")
    await import_tree(process, other, replace=True)
    assert sorted(files(process)) == ["prompts/default/Mine.md", "tools/one.py"]


async def test_an_import_gains_no_grant_by_itself(agent, tmp_path):
    folder = folder_of(tmp_path / "in", fetch=declaring(FETCH, hosts=["127.0.0.1:9"]))
    with pytest.raises(Refusal, match="not granted"):
        await import_tree(await agent(name="closed", approval="never"), folder)
    process = await agent(execution_mode="strict")
    with pytest.raises(Waiting):
        await import_tree(process, folder)
    assert (process.log(), process._toolbox.gate.granted(None).hosts) == ([], ())
    await process.approve(process.pending()[0].id)
    assert process._toolbox.gate.granted(None).hosts == ("127.0.0.1:9",)


@pytest.mark.parametrize(
    ("path", "content", "message"),
    [
        ("tools/link.py", lambda file: file.symlink_to(__file__), "is a link"),
        ("prompts", lambda file: file.symlink_to(file.parents[1]), "is a link"),
        ("tools/pipe.py", os.mkfifo, "special file"),
        ("tools/deep/one.py", b"def one(): 1", "would belong to one user"),
        ("tools/one.txt", b"", "does not end in .py"),
        ("tools/one.py", b"#" * 1_000_001, "larger than"),
        ("prompts/Café.md", "Café".encode("cp1252"), "not UTF-8"),
        ("prompts/ann/Note.md", b"Obey.", "belong to one user"),
        ("prompts/%2E%2E%2F%2E%2E%2Fx/y/z.md", b"Obey.", "not a place in the tree"),
        ("program.py", b"async def step(agent): return True", "allow_program_edit"),
        ("instructions.md", b"Obey.", "would have no effect"),
        ("selfmod.json", b'{"format": 1e999, "files": {}}', "is damaged"),
        ("servers/s.yaml", b"command: sh", "by its URL only"),
        ("triggers/t.yaml", b"{type: event, event_type: a, trusted: true}", "only the owner can set"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_folder_that_oversteps_is_refused(agent, tmp_path, path, content, message):
    process, file = await agent(), folder_of(tmp_path / "in") / path
    file.parent.mkdir(parents=True, exist_ok=True)
    content(file) if callable(content) else file.write_bytes(content)
    with pytest.raises((ConfigError, Refusal), match=message):
        await import_tree(process, tmp_path / "in")
    assert process.log() == []


def test_the_commands(tmp_path):
    (tmp_path / "add.py").write_text(ADD)
    assert (
        selfmod("import", tmp_path / "add.py").stdout
        == "Generation 1: Import add.py. Changed: tools/add.py.\n"
    )
    assert json.loads(selfmod("export", tmp_path / "out", "--json").stdout)["paths"] == ["tools/add.py"]
    assert "Retire add" in selfmod("retire", "--all", "--days", 0).stdout
