"""Each parser of ours reads a damaged input or refuses it clearly. FUZZ_EXAMPLES=20000 makes a long search."""

import os
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import PurePath

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from selfmod import SelfmodError
from selfmod.core.arguments import Signature, parse_arguments
from selfmod.core.config.cron import fires
from selfmod.core.config.manifest import Manifest
from selfmod.core.config.servers import normalize_url
from selfmod.core.config.triggers import TriggerConfig
from selfmod.core.hosts import normalize_host
from selfmod.core.package_names import normalize_requirement
from selfmod.evolve import Task
from selfmod.evolve.grading import is_right
from selfmod.features.prompts.paths import prompt_at, prompt_path
from selfmod.features.tools.duplicates import shape_of
from selfmod.features.tools.source import read_tool
from selfmod.features.triggers import webhooks
from selfmod.features.yaml_files import read_settings
from selfmod.models.embedded.task_templates import template_of, values_in
from selfmod.models.hosted import parse_spec
from selfmod.server.manifests.yaml_edit import rewritten

NOW = datetime(2030, 1, 1, tzinfo=UTC)
MANIFEST = """name: a
model: ${M:-openai:x}
open_mode: {max_custom_tools: 5, allowed_mcp_urls: ["http://a.example/x"]}
grants:
  hosts: [a.example:80]
  packages: [numpy>=2]
checks: {add: [{args: {a: 2}, returns: 5}]}
triggers:
  - {type: cron, cron_expression: "0 9 * * 1-5", cron_timezone: Europe/Berlin}
"""
TOOL = '''# /// script
# dependencies = ["a>=1"]
# [tool.selfmod]
# hosts = ["a.example"]
# ///
def t(a: list[int] | None = [1], *, b: Literal["x", 2] = "x", c: Annotated[dict[str, float], "d"] = {}):
    """It.

    >>> t()
    1
    """
    return a
__tool__ = {"description": "d"}
'''
DECLARED = 'def run(**k): 1\n__tool__ = {"parameters": {"a": {"type": "array", "items": {"enum": [1]}}, "b": "string"}}'


def tool(text):
    Signature(read_tool("t", text).spec)
    assert shape_of("t", text) == shape_of("t", f"{text}\n# A comment.\n")


def twice(normalize):
    def check(text):
        try:
            normal = normalize(text)
        except ValueError:  # These are pydantic's validators.
            return
        assert normalize(normal) == normal

    return check


def cron(text):
    with suppress(ValueError):
        assert next(fires(text, "Europe/Berlin", NOW), NOW) >= NOW


def entry(text):
    assert prompt_at(text) is None or prompt_path(*prompt_at(text)) == text


def signature(text):
    for scheme in ("generic", "github", "stripe"):
        headers = dict.fromkeys(("x-webhook-signature", "x-hub-signature-256", "stripe-signature"), text)
        assert not webhooks.is_signed(scheme, "secret", headers, b"", NOW)


def frames(text):
    tasks = text.split("|")
    assert (frame := template_of(tasks)) is None or all(values_in(frame, task) for task in tasks)


def grade(text):
    assert {is_right(Task("2?", answer), text) for answer in ("-1.5", "[1]", "a b")} <= {True, False}


PARSERS = {
    "manifest": (MANIFEST, lambda text: Manifest(text.encode(), PurePath("a.agent"), {})),
    "settings": (
        MANIFEST,
        lambda text: rewritten(text, {"open_mode.max_custom_tools": 7, "instructions": "a\nb"}),
    ),
    "tool": (TOOL, tool),
    "schema": (DECLARED, tool),
    "trigger": (
        "type: webhook\nwebhook_path: /a\nuser: b\n",
        lambda text: read_settings(TriggerConfig, "triggers/a.yaml", text),
    ),
    "arguments": ('{"a": [1.5, "\\u00e9", {"b": null}]}', parse_arguments),
    "host": ("*.Exämple.com:8080", twice(normalize_host)),
    "url": ("https://a.example:443/b%20c?d=e", twice(normalize_url)),
    "requirement": ("Name[extra]>=1.0,<2", twice(normalize_requirement)),
    "model": ("ollama/qwen3:8b:high", parse_spec),
    "cron": ("*/5 1-3 L * MON#2 30", cron),
    "entry": ("prompts/a%2Fb/c%2E.md", entry),
    "signature": ("t=1893456000,v1=ab,sha256=cd", signature),
    "frames": ('Is "a" in 1 2?|Is "b c" in ( 3 )?|Is "d" in 4?', frames),
    "grading": ("So the answer is: **-1,234.5e3/2** (1/3).", grade),
}
PIECES = st.sampled_from(
    [*"{}[]()<>\"':,;.\n\t -*&!|#\\/%@=$?0é\0\u2028", "1e999", "9" * 5000, "null", "!!", "<<: ", "${", "..."]
)
EDITS = st.lists(
    st.tuples(st.integers(0, 400), st.integers(0, 6), st.lists(PIECES, max_size=3)), min_size=1, max_size=3
)


@pytest.mark.parametrize("name", PARSERS)
@settings(max_examples=int(os.environ.get("FUZZ_EXAMPLES", 40)))
@given(EDITS)
def test_a_damaged_input_is_read_or_refused(name, edits):
    text, parse = PARSERS[name]
    for place, length, pieces in edits:
        start = place % (len(text) + 1)
        text = text[:start] + "".join(pieces) + text[start + length :]
    with suppress(SelfmodError):
        parse(text)


@pytest.mark.parametrize(("text", "parse"), PARSERS.values(), ids=PARSERS)
def test_the_undamaged_input_is_read(text, parse):
    parse(text)
