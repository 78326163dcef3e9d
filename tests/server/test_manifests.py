"""Editing and creating manifests through the API."""

import pytest

from selfmod import ConfigError
from selfmod.server.manifests.yaml_edit import keys_of, rewritten
from tests.support.provider import SPECS

TEXT = f"""\
---
# Who it is.
name: 'b'
model: "${{B_MODEL:-{SPECS["chat"]}}}"   # From the environment.
instructions: |  # Keep it short.
    # Rules
    Be kind.

# What it may do.
execution_mode: open
open_mode:
    allow_messages: True
    max_custom_tools: 5  # For now.
    max_sparks: ${{SPARKS:-2}}
trusted: [ example.com ]
secrets:
    KEY: {{value: literal-secret}}
    OTHER: {{value: "${{B_SECRET}}"}}
"""


@pytest.fixture
async def api(serve, tmp_path, monkeypatch):
    """The client's base is the agent `b`, whose manifest is `file`."""
    monkeypatch.setenv("B_SECRET", "expanded-secret")
    api = await serve()
    api.file, api.base_url = tmp_path / "b.agent", f"{api.url}/api/agents/b"
    api.file.write_text(TEXT)
    await api.state.runtime.load_manifest(api.file)
    return api


async def edit(api, values, digest=None):
    digest = digest or (await api.get("/settings")).json()["digest"]
    return await api.patch("/settings", json={"digest": digest, "values": values})


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("changes", "old", "new"),
    [
        ({"open_mode.max_custom_tools": 7}, "tools: 5", "tools: 7"),
        ({"model": "ollama:x"}, f'${{B_MODEL:-{SPECS["chat"]}}}"', 'ollama:x"' + " " * 28),
        ({"budget.enabled": False}, '}"}\n', '}"}\nbudget:\n    enabled: false\n'),
        ({"instructions": "# New\nBe brief.\n"}, "# Rules\n    Be kind.", "# New\n    Be brief."),
        ({"budget.enabled": None}, "", ""),
    ],
)
def test_only_the_edited_lines_change(changes, old, new, ending):
    assert rewritten(TEXT.replace("\n", ending), changes) == TEXT.replace(old, new).replace("\n", ending)


def test_a_byte_order_mark_outlives_an_edit_of_the_first_line():
    text = "\ufeffinstructions: a # Why.\r\nname: b\r\n"
    assert rewritten(text, {"instructions": "z"}) == text.replace(": a", ": z")


@pytest.mark.parametrize("text", ["One line", "a: b # c", " x\n\ty\n\n", "é\x1b\u2028", "no", "1", "", None])
def test_any_text_survives_and_so_do_the_comments(text):
    result = rewritten(TEXT, {"instructions": text, "open_mode.max_custom_tools": None})
    assert keys_of(result)["instructions"] == text
    assert all(comment in result for comment in ("# Keep it short.", "# What it may do.", "# For now."))


def test_a_comment_stays_beside_a_text_that_grows_into_a_block():
    result = rewritten("instructions: Hi  # One.\n# Two.\nname: b\n", {"instructions": "a\nb\n"})
    assert result == "instructions: |  # One.\n  a\n  b\n# Two.\nname: b\n"


def test_a_change_that_an_alias_would_spread_is_refused():
    with pytest.raises(ConfigError, match="other parts"):
        rewritten("budget: &same {enabled: true}\nother: *same\n", {"budget.enabled": False})


def test_a_section_that_is_a_single_value_is_not_overwritten():
    with pytest.raises(ConfigError, match="single value"):
        rewritten("budget: ${LIMITS}\n", {"budget.enabled": False})


async def test_settings_have_the_real_ranges_and_no_secret(api):
    reply = await api.get("/settings")
    found = {each["key"]: each for each in reply.json()["settings"]}
    rate = found["open_mode.self_prompt_rate_limit"]
    assert (rate["minimum"], rate["maximum"], rate["default"], rate["value"]) == (1, 20, 5, None)
    assert found["open_mode.max_sparks"]["value"] == "${SPARKS:-2}" and "-secret" not in reply.text


async def test_an_edit_restarts_just_that_agent_and_a_stale_one_conflicts(api):
    api.file.chmod(0o640)
    await api.post("/suspend")
    digest = (await api.get("/settings")).json()["digest"]
    assert (await edit(api, {"open_mode.max_custom_tools": 7})).status_code == 200
    process = api.state.runtime.get_process("b")
    assert (process.config.open_mode.max_custom_tools, process.state) == (7, "suspended")
    assert api.state.runtime.get_process("a") is api.process and api.file.stat().st_mode & 0o777 == 0o640
    assert (await edit(api, {"open_mode.max_custom_tools": 8}, digest)).status_code == 409


async def test_a_wrong_edit_changes_nothing(api):
    process = api.state.runtime.get_process("b")
    for values in (
        {"open_mode.max_self_prompts": 51},
        {"open_mode.sandbox_custom_tools": False},
        {"grants.commands": "sh"},
        {"instructions": "Say ${B_SECRET}"},
        {"model": "nonsense"},
    ):
        assert (await edit(api, values)).status_code == 400, values
    assert api.file.read_text() == TEXT and api.state.runtime.get_process("b") is process


async def test_an_agent_that_cannot_restart_is_put_back(api):
    api.file.write_text(broken := TEXT + "tools: [missing.py]\n")
    assert (await edit(api, {"approval": "always"})).status_code == 400
    assert (
        api.file.read_text() == broken
        and (await api.get(api.url + "/api/agents/b")).json()["state"] == "running"
    )


async def test_putting_back_spares_what_the_owner_saved_meanwhile(api, monkeypatch):
    process, theirs = api.state.runtime.get_process("b"), TEXT + "tools: [missing.py]\n"
    stop = process.stop

    async def save_while_it_drains(drain=0):
        api.file.write_text(theirs)
        await stop(drain)

    with monkeypatch.context() as patch:
        patch.setattr(process, "stop", save_while_it_drains)
        assert (await edit(api, {"approval": "always"})).status_code == 400
    assert api.file.read_text() == theirs and process.state == "running"


async def test_an_agent_with_no_manifest_is_read_only(serve):
    api = await serve()
    assert (await api.get("/settings")).json()["file"] is None
    assert (await edit(api, {"approval": "always"}, "any")).status_code == 409


async def test_an_agent_is_created_in_the_served_folder(api, tmp_path):
    async def create(name, **values):
        return await api.post(f"{api.url}/api/agents", json={"name": name, "values": values})

    assert "selfmod serve FOLDER" in (await create("c")).text
    api.state.manifests.folder = tmp_path
    statuses = [(await create(name, model=SPECS["chat"])).status_code for name in ("c", "c", "a", "../d")]
    assert statuses == [201, 409, 409, 422] and api.state.runtime.get_process("c").state == "running"
    assert (await create("e", approval="maybe")).status_code == 400
    assert sorted(file.name for file in tmp_path.glob("*.*")) == ["b.agent", "c.agent"]
