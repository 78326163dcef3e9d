"""The docs' examples run, and their references name everything."""

import re
import subprocess
import sys
from pathlib import Path, PurePath

import pytest
from typer.main import get_command

from selfmod import ProcessConfig
from selfmod.cli import app
from selfmod.core.config.manifest import Manifest
from selfmod.core.config.section import Section

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    for page in PAGES:
        for number, text in enumerate(re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)):
            real_model = "await " in text and "ScriptedModel" not in text
            yield pytest.param(text, id=f"{page.stem}-{number}", marks=[pytest.mark.slow] * real_model)


@pytest.mark.parametrize("text", list(blocks("python")))
def test_a_python_example_runs(text, tmp_path):
    (tmp_path / "example.py").write_text(text)
    arguments = ["-m", "doctest"] if ">>>" in text else []
    result = subprocess.run(
        [sys.executable, *arguments, "example.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("text", list(blocks("yaml")))
def test_a_manifest_example_loads(text):
    environ = dict.fromkeys(re.findall(r"\$\{(\w+)\}", text), "a-value-from-the-environment")
    assert Manifest(text.encode(), PurePath("example.agent"), environ).config != ProcessConfig()


def test_every_setting_and_command_is_documented():
    manifest, cli = (ROOT / "docs/manifest.md").read_text(), (ROOT / "docs/cli.md").read_text()
    manifest += (ROOT / "docs/triggers.md").read_text() + (ROOT / "docs/mcp.md").read_text()
    keys = {key for section in Section.__subclasses__() for key in section.model_fields}
    assert {key for key in keys if not re.search(rf"(`|\.|## ){key}\b", manifest)} == set()
    assert {name for name in get_command(app).commands if f"`{name}" not in cli} == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.slow
def test_the_bootstrap_example_writes_a_tool():
    command = [sys.executable, ROOT / "examples/bootstrap.py"]
    answer = subprocess.run(
        command, input="Multiply 7919 by 6133.\n\n", capture_output=True, text=True, check=True
    )
    assert str(7919 * 6133) in answer.stdout.replace(",", "")
