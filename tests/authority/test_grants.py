import os
import shutil
import sys
from pathlib import Path

import pytest

from selfmod import AgentProcess, ConfigError
from selfmod.testing import call, last_text
from tests.support import wheels
from tests.support.agents import FETCH, create, declaring, finish, info, install, offered
from tests.support.site import Site

CAT = "def cat(path: str):\n    return open(path).read()"
PUT = "def put(path: str):\n    return open(path, 'w').write('changed')"


@pytest.fixture
def data(tmp_path):
    (folder := tmp_path / "data").mkdir()
    (folder / "a.txt").write_text("one\r\ntwo\r\n")
    return folder


async def test_a_tool_gets_what_it_declares_and_no_more(agent, data, tmp_path):
    (data / "inner").mkdir()
    (tmp_path / "outside").write_text("private")
    (data / "link").symlink_to(tmp_path / "outside")
    process = await agent(grants={"write": [data]})
    undeclared = CAT.replace("cat", "peek")
    await install(process, declaring(CAT, read=[data]), declaring(PUT, write=["inner"]), undeclared)

    assert (await process.call("cat", {"path": "a.txt"})).text == "one\ntwo\n"
    assert (await process.call("put", {"path": "b.txt"})).ok
    assert (data / "inner" / "b.txt").read_text() == "changed"
    for tool, path in [
        ("cat", "link"),
        ("cat", "../outside"),
        ("put", "../a.txt"),
        ("peek", str(data / "a.txt")),
    ]:
        assert "PermissionError" in (await process.call(tool, {"path": path})).text


async def test_a_tool_is_switched_off_while_its_grant_is_withdrawn(agent, data):
    await install(await agent(grants={"read": [data]}), declaring(CAT, read=[data]))
    process = await agent(call("cat", path="a.txt"), last_text)
    assert "the owner does not grant: read" in (await process.ask("Go")).answer
    assert "cat" not in offered(process.config.model.requests[0])
    assert info(await agent(grants={"read": [data]}), "cat").off is None


async def test_the_built_in_file_tools(agent, data):
    assert [tool.name for tool in (await agent(grants={"read": [data]})).tools()] == [
        "list_files",
        "read_file",
    ]
    process = await agent(
        grants={"write": [data]}, execution_mode="strict", open_mode={"sandbox_custom_tools": False}
    )

    async def use(tool, **arguments):
        return (await process.call(tool, arguments)).text

    await use("write_file", path="new/é.txt", content="é")
    await use("edit_file", path="a.txt", old_text="one\ntwo", new_text="1\n2")
    assert (data / "a.txt").read_bytes() == b"1\r\n2\r\n"
    assert "occurs 2 times" in await use("edit_file", path="a.txt", old_text="\r", new_text="")
    assert await use("list_files") == "a.txt\t6\nnew/"
    assert await use("read_file", path="new/é.txt") == "é"
    assert await use("read_file", path="a.txt", start=3, length=1) == "2\n[More follows, from start=4]"
    assert "PermissionError" in await use("write_file", path="../escape", content="")


@pytest.mark.parametrize(
    ("grant", "reason"),
    [
        ("write: [.]", "the agent's manifest"),
        ("read: [.]", "the agent's manifest"),
        ("write: [tools]", "the owner's tool hello"),
        ("write: [../home]", "selfmod's state"),
        ("read: [link]", "selfmod's state"),
        ("read: [/proc]", "every process's environment"),
        (f"write: [{sys.prefix}]", "this Python"),
        ("read: [nowhere]", "not a folder that exists"),
        ("commands: [no-such-program]", "not installed"),
        ("write: [bin], commands: [bin/run]", "could replace it"),
    ],
)
async def test_a_grant_that_is_missing_or_would_expose_the_agent_is_refused(tmp_path, home, grant, reason):
    project = tmp_path / "project"
    for folder in ("tools", "bin"):
        (project / folder).mkdir(parents=True)
    (project / "tools" / "hello.py").write_text("def hello(): pass")
    (project / "link").symlink_to(home)
    shutil.copy(shutil.which("echo"), project / "bin" / "run")
    (project / "a.agent").write_text(f"tools: [tools/hello.py]\ngrants: {{{grant}}}")
    with pytest.raises(ConfigError, match=f"a.agent:2: grants.*{reason}"):
        await AgentProcess.from_manifest(project / "a.agent").start()


async def test_the_owner_is_not_even_asked_for_such_a_grant(agent, home, data):
    process = await agent(grants={"write": [data]})
    for folder in (home, data / ".." / "home", "/", Path(os.__file__).parent):
        assert "cannot be granted" in (await create(process, declaring(PUT, write=[folder]))).text
    assert (process.pending(), process.log()) == ([], [])


async def test_a_redirect_to_a_host_that_is_not_granted_is_stopped(agent):
    with (
        Site({"/": "private"}) as other,
        Site({"/": lambda request: (302, {"Location": other.url}, "")}) as site,
    ):
        process = await agent(grants={"hosts": [site.host]})
        await install(process, declaring(FETCH, hosts=[site.host]))
        assert not (await process.call("fetch", {"url": site.url})).ok
        assert (len(site.requests), other.requests) == (1, [])


async def test_an_endless_reply_costs_one_call(agent):
    with Site({"/": lambda request: (200, {}, iter(lambda: b"x" * 65536, None))}) as site:
        process = await agent(grants={"hosts": [site.host]})
        await install(process, declaring(FETCH, hosts=[site.host]))
        result = await process.call("fetch", {"url": site.url})
    assert not result.ok
    assert "10" in result.text.splitlines()[-1]


@pytest.mark.parametrize(
    ("header", "reason"),
    [
        ("# /// script\n# dependencies = [\n# ///\n", "not valid TOML"),
        ("# /// script\n# dependencies = []\n", "the last must be"),
        ('# /// script\n# hosts = ["a.test"]\n# ///\n', "Put it under"),
        ('# /// script\n# [tool.selfmod]\n# host = ["a.test"]\n# ///\n', "Did you mean hosts"),
        ('# /// script\n# [tool.selfmod]\n# read = "data"\n# ///\n', "must be a list"),
        ('# /// script\n# dependencies = ["a @ https://a.test/a.whl"]\n# ///\n', "not a package"),
    ],
)
async def test_a_corrupt_header_is_refused(agent, header, reason):
    process = await agent()
    assert reason in (await create(process, header + CAT)).text
    assert process.log() == []


@pytest.fixture
def index(tmp_path, monkeypatch):
    wheels.offline(monkeypatch, tmp_path / "index")
    for version in "12":
        wheels.wheel(tmp_path / "index", "tiny", version, {"tiny": f"VERSION = {version}"})
    return tmp_path / "index"


USES_TINY = "import tiny\ndef version():\n    return tiny.VERSION"


async def test_a_granted_package_is_installed_within_the_owner_s_bounds(agent, index, home):
    process = await agent(grants={"packages": ["tiny<2", "absent"]})
    assert '# dependencies = ["tiny<2"]' in (await create(process, USES_TINY)).text
    assert "absent" in (await create(process, declaring(USES_TINY, packages=["absent"]))).text
    assert process.log() == []
    await install(process, declaring(USES_TINY, packages=["tiny"]))
    shutil.rmtree(index)
    assert (await process.call("version")).text == "1"
    await process.stop()

    shutil.rmtree(home / "packages")
    process = await agent(call("version"), last_text, grants={"packages": ["tiny<2"]})
    assert "could not be installed" in (await process.ask("Go")).answer
    assert not info(process, "version").off


async def test_a_package_is_not_fetched_before_it_is_approved(agent, index, home):
    code = declaring(USES_TINY, packages=["tiny"])
    process = await agent(call("create_tool", python_code=code, call_with={}), last_text)
    run = await process.ask("Go")
    assert not (home / "packages").exists()
    await process.approve(run.approval)
    assert (await finish(process, run)).answer.endswith("returned:\n2")
    assert [check.name for check in process.log()[0].checks] == ["names", "load"]
