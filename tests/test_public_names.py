import re
import subprocess
import sys
import tomllib
from dataclasses import is_dataclass
from pathlib import Path
from typing import get_args, get_type_hints

import pytest

import selfmod

ROOT = Path(__file__).parents[1]


async def test_the_events_can_be_imported_from_their_module(agent):
    from selfmod.events import Event, Text

    assert Text("Hello.") in [event async for event in (await agent("Hello.")).stream("Hi")]
    assert {kind.__name__ for kind in get_args(Event)} == set(selfmod.events.__all__) - {"Event"}


def classes_in(annotation):
    if isinstance(annotation, list):  # The parameters of a Callable.
        return {each for part in annotation for each in classes_in(part)}
    own = isinstance(annotation, type) and annotation.__module__.startswith("selfmod.")
    return classes_in(list(get_args(annotation))) | ({annotation} if own else set())


def annotations_of(cls):
    """Those of its public fields, and for a class that does work, of its methods too."""
    found = [hint for name, hint in get_type_hints(cls).items() if not name.startswith("_")]
    if cls.__name__ in ("AgentProcess", "AgentRuntime", "AgentRecords", "HomeRecords", "Prompts", "Memories"):
        for name, function in public_methods(cls).items():
            if name != "__init__" or not is_dataclass(cls):
                found += get_type_hints(function).values()
    return found


def public_methods(cls):
    members = {name: getattr(cls, name) for name in vars(cls) if name == "__init__" or name[0] != "_"}
    return {name: f for name, each in members.items() if callable(f := getattr(each, "fget", each))}


def reachable(home):
    process, runtime = selfmod.AgentProcess("a", home=home), selfmod.AgentRuntime(home=home)
    held = [value for each in (process, runtime) for name, value in vars(each).items() if name[0] != "_"]
    seen, new = set(), classes_in([type(each) for each in (process, runtime, *held)])
    while new:
        seen |= new
        new = classes_in([hint for cls in new for hint in annotations_of(cls)]) - seen
    return seen


def test_all_that_the_api_takes_or_returns_is_exported(home):
    exported = [getattr(module, name) for module in (selfmod, selfmod.events) for name in module.__all__]
    assert selfmod.ToolInfo in reachable(home)
    assert {cls for cls in reachable(home) if cls not in exported} == set()


@pytest.mark.parametrize("name", ["AgentProcess", "AgentRuntime", "AgentRecords", "HomeRecords"])
def test_every_public_method_says_what_it_does(name):
    methods = public_methods(getattr(selfmod, name))
    assert {name for name, method in methods.items() if not method.__doc__} <= {"__init__"}


def test_the_version_is_that_of_the_project():
    assert selfmod.__version__ == tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]


@pytest.mark.slow
def test_the_readmes_example_passes_a_users_strict_type_check(tmp_path):
    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    (tmp_path / "example.py").write_text(example)
    command = [sys.executable, "-m", "mypy", "--strict", "example.py"]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout.startswith("Success")
