from pathlib import PurePath

import pytest

from selfmod import ConfigError
from selfmod.core.config.manifest import MAX_BYTES, Manifest

FULL = """\
version: "1.0"
name: field-researcher
model: openai:gpt-5-mini
instructions: |
  Write the tools that you lack.
  Café prices are in €.

execution_mode: open

open_mode:
  allow_tool_creation: true
  allow_identity_change: true
  allow_mcp_connect: false
  allow_process_spawn: false
  sandbox_custom_tools: true
  max_custom_tools: 4
  max_rebuilds: 9
  allowed_mcp_urls: []   # none for now
"""


def read(text, **environ):
    return Manifest(text.encode() if isinstance(text, str) else text, PurePath("a.agent"), environ)


def test_reads_every_key():
    manifest = read(FULL)
    config = manifest.config
    assert (manifest.name, config.model, config.is_open) == ("field-researcher", "openai:gpt-5-mini", True)
    assert config.instructions == "Write the tools that you lack.\nCafé prices are in €.\n"
    assert (config.open_mode.max_custom_tools, config.open_mode.max_rebuilds) == (4, 9)


def test_defaults_are_the_safe_ones():
    manifest = read("instructions: Hi")
    assert manifest.name == "a"
    assert not manifest.config.is_open
    assert manifest.config.open_mode.sandbox_custom_tools
    assert not manifest.config.open_mode.allow_identity_change


@pytest.mark.parametrize(
    "content",
    [
        FULL.encode("utf-8-sig"),
        FULL.encode("utf-16"),
        FULL.replace("\n", "\r\n"),
        "---\n" + FULL.rstrip(),
        FULL.replace('"1.0"', "1.0"),
        FULL.replace("true", "yes").replace("false", "False"),
        FULL.replace(": 4", ': "4"'),
        FULL + "budget:\n  # max_llm_turns_per_run: 3\n",
    ],
)
def test_a_file_as_people_save_it_reads_the_same(content):
    assert read(content).config == read(FULL).config


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "max_custom_tools",
            "max_custom_tool",
            "a.agent:16: open_mode.max_custom_tool: .*mean max_custom_tools",
        ),
        ("execution_mode: open", "execution_mode: opne", "a.agent:8: execution_mode: .*Did you mean open"),
        ("model:", "Model:", "a.agent:3: Model: .*Did you mean model"),
        ("  max_rebuilds: 9\n  allowed", "max_rebuilds: 9\n#", "a.agent:17: max_rebuilds: .*under open_mode"),
        (
            "max_rebuilds: 9",
            "max_rebuilds: many",
            "a.agent:17: open_mode.max_rebuilds: should be a valid integer",
        ),
        ("max_rebuilds: 9", "max_rebuilds: -1", "a.agent:17: open_mode.max_rebuilds: should be greater"),
        ("[]", "one", "a.agent:18: open_mode.allowed_mcp_urls: should be a list"),
        ("  max_rebuilds", "\tmax_rebuilds", "a.agent:17: not valid YAML.*not tabs"),
        ("model: ", "model:\xa0", "a.agent:3: .*non-breaking space"),
        ("name:", "grants: {hosts: [a/b]}\nname:", "a.agent:2: grants.hosts.0: "),
        ("name:", "checks:\n  add:\n  - args: {}\nname:", "a.agent:4: checks.add.0: should have either"),
        ("name:", "secrets:\n  A: {value: abcd, host: []}\nname:", "a.agent:3: secrets.A.host: .*mean hosts"),
        ("name:", "model: x\nname:", "a.agent:4: not valid YAML: found duplicate key"),
        ('"1.0"', '"2.0"', "a.agent:1: version"),
        ("field-researcher", "a/b", "a.agent:2: name: 'a/b' cannot name an agent"),
        ("openai:gpt-5-mini", "[a]", "a.agent:3: model: should be a model's name"),
        ("openai:gpt-5-mini", "${MODEL}", "a.agent:3: model: the environment variable MODEL is not set"),
    ],
)
def test_a_fault_names_file_line_and_key(old, new, message):
    with pytest.raises(ConfigError, match=message):
        read(FULL.replace(old, new))


def test_a_name_is_the_same_however_its_accents_are_stored():
    assert read("name: cafe\u0301").name == "caf\xe9"


def test_variables_are_filled_in_once():
    text = 'instructions: "${A} ${B:-two} ${EMPTY:-three} $${A} $5"'
    assert read(text, A="${B}", EMPTY="").config.instructions == "${B} two three ${A} $5"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "key: value"),
        ("- a", "key: value"),
        (FULL.encode("cp1252"), "Save it as UTF-8"),
        ("#" * (MAX_BYTES + 1), "bytes at most"),
        ("a: " + "[\n " * 5000, "not valid YAML"),
        (
            "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
            "values at most",
        ),
    ],
    ids=["empty", "list", "encoding", "size", "depth", "aliases"],
)
def test_what_is_no_manifest_is_refused(content, message):
    with pytest.raises(ConfigError, match=message):
        read(content)
