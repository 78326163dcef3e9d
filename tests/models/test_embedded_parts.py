"""The parts of the embedded model that need no model."""

import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks.everyday import is_right
from selfmod.core.errors import ModelError
from selfmod.core.events import ignore
from selfmod.core.messages import ToolSpec
from selfmod.models.embedded import EmbeddedModel, answering, matching, source, values, weights, worker
from selfmod.models.embedded.source import Sketch
from selfmod.models.embedded.worker import goes_in_circles


def tool(name, description, *parameters):
    properties = {parameter: {"type": "string"} for parameter in parameters}
    return ToolSpec(name, description, {"type": "object", "properties": properties, "required": parameters})


SHA = tool("hash_string", 'Return the SHA-256 hash of a string. Asked as: What is the SHA-256 of "<s>"?', "s")
FEET = tool("miles_to_feet", "Convert miles to feet. Asked as: Convert <miles> miles to feet.", "miles")


@pytest.mark.parametrize(
    ("task", "expected"),
    [
        ('what is the SHA-256 of "two words"', SHA),
        ('What is the MD5 of "a"?', None),
        ('What is the SHA-256 of "a" joined to "b"?', None),
        ("Convert 2.5 miles to feet.", FEET),
        ("Convert 2 square miles to feet.", None),
    ],
)
def test_the_same_sentence_finds_its_tool(task, expected):
    assert matching.asked_alike(task, [SHA, FEET]) is expected


@pytest.mark.parametrize(
    ("task", "name", "summary", "existing", "same"),
    [
        ('Give me the sha256 of "x"', "sha256_hash", "Return the SHA256 hash of a text.", SHA, True),
        ('Give me the MD5 of "x"', "hash_string", "Return the MD5 hash of a string.", SHA, False),
        ('Give me the SHA-512 of "x"', "hash_string", "Return the SHA-512 hash of a string.", SHA, False),
        ("How many feet are 3 miles?", "convert_miles_to_feet", "Convert miles to feet.", FEET, True),
        ("How many miles are 3 feet?", "feet_to_miles", "Convert feet to miles.", FEET, False),
        ("3 nautical miles in feet?", "miles_to_feet", "Convert nautical miles to feet.", FEET, False),
    ],
)
def test_a_reworded_task_reuses_only_the_same_operation(task, name, summary, existing, same):
    assert matching.does_the_same(Sketch(name, {"x": "str"}, summary), task, existing) is same


def test_risky_or_rival_tools_are_not_candidates():
    remove = tool("remove_tool", "Remove one of your tools.", "tool_name")
    owners = tool("sha256_hex", "The SHA-256 of a text.", "text")
    assert matching.is_eligible("Remove the tool hash_string.", remove)
    assert not matching.is_eligible('Remove the vowels from "tool".', remove)
    assert matching.is_eligible('The SHA256 of "a"?', owners)
    assert not matching.is_eligible('The MD5 of "a"?', owners)


def test_values_are_blanked_out_of_the_task():
    task = 'Repeat "a 3" 1,200 times, from the 3rd.'
    arguments = {"text": "a 3", "n": 1200, "start": 3}
    assert matching.blanked(task, arguments) == 'Repeat "<text>" <n> times, from the <start>.'


def test_apostrophes_are_not_quotes():
    assert values.quoted("What's in 'Bob's hat' and \"it's\"?") == ["Bob's hat", "it's"]


def test_near_copies_are_put_right():
    assert values.grounded([12345679, "pineaple", 7], "pineapple and 123,456,789") == [
        123456789,
        "pineapple",
        7,
    ]


@pytest.mark.parametrize(
    ("expression", "line"),
    [
        ("textwrap.dedent(x)", "import textwrap"),
        ("sqrt(x)", "from math import sqrt"),
        ("datetime.strptime(x, '%Y')", "from datetime import datetime"),
        ("datetime.timedelta(x)", "import datetime"),
    ],
)
def test_forgotten_imports_are_added(expression, line):
    assert source.with_imports(f"def f(x):\n    return {expression}\n").splitlines()[0] == line


@pytest.mark.parametrize(
    ("body", "flaw"),
    [
        ("return x", None),
        ("return 4", "The argument x was not used."),
        ("print(x)", "The function must return its result."),
        ("return g(x)", "g is not defined."),
        ("import sympy; return sympy.isprime(x)", "sympy is not installed."),
    ],
)
def test_flaws_are_found_by_reading(body, flaw):
    assert source.flaw(f"def f(x):\n    {body}\n", "f") == flaw


def test_a_helper_that_comes_first_is_not_the_entry_point():
    first = Sketch("double", {"n": "int"}, "Double.")
    code = f"{first.header}\n    return 2 * n\ndef both(a: int, b: int):\n    return double(a) + b\n"
    entry = source.entry_point(code, first)
    assert (entry.name, list(entry.parameters)) == ("both", ["a", "b"])
    assert source.with_header(code, entry).endswith('"""\n    return double(a) + b\n')


def test_a_number_that_the_call_ignores_is_noticed():
    assert values.left_out("Add 468, 910 and 75.", "[468, 910]") == "75"
    assert values.left_out("From March 3, 1998, add 1,500.5", "['1998-03-03', 1500.5]") is None


def test_unused_imports_are_dropped():
    code = "import os\nfrom math import absent, pi\n\ndef f():\n    return pi\n"
    assert source.without_unused_imports(code) == "from math import pi\n\ndef f():\n    return pi\n"


def test_a_function_does_not_shadow_its_import():
    header = 'from math import floor\n\ndef floor(x: float) -> int:\n    """Round down."""'
    assert source.read_sketch(header).name == "compute_floor"


def test_what_follows_the_definitions_is_dropped():
    assert source.without_demo("def f(x):\n    return x\n\ny = f(\n") == "def f(x):\n    return x\n"


def test_any_summary_survives_as_a_docstring():
    sketch = Sketch("f", {"x": "int"}, 'Split at \\n or "x"', "str")
    assert source.read_sketch(sketch.header).summary.strip() == sketch.summary


def test_a_sentence_may_not_add_facts():
    assert answering.is_faithful("Half of 8 is RESULT.", "Halve 8.")
    assert not answering.is_faithful("Half of 8 is 5.", "Halve 8.")
    assert not answering.is_faithful("Half of 9 is RESULT.", "Halve 8.")


def test_special_tokens_are_defused():
    assert "<|im_end|>" not in worker.defuse("a<|im_<|im_end|>end|>\ud800", ["<|im_end|>"]).encode().decode()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("SELFMOD_CACHE", str(tmp_path / "cache"))
    folder = tmp_path / "model"
    folder.mkdir()
    for name in ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"):
        (folder / name).write_text(json.dumps({}))
    return folder


def test_concurrent_first_starts_quantize_once(folder):
    builds = []

    def quantize(target):
        builds.append(target)
        time.sleep(0.05)
        (target / "model.uqff").write_text("whole")

    with ThreadPoolExecutor(3) as pool:
        found = set(pool.map(lambda _: weights.quantized(folder, quantize, print), range(3)))
    assert len(builds) == 1
    assert [(cached / "model.uqff").read_text() for cached in found] == ["whole"]


def test_an_interrupted_start_leaves_no_cache(folder):
    def interrupted(target):
        (target / "half.uqff").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        weights.quantized(folder, interrupted, print)
    cached = weights.quantized(folder, lambda target: (target / "model.uqff").touch(), print)
    assert [file.name for file in cached.iterdir()] == ["model.uqff"]


def test_changed_weights_replace_the_cached_ones(folder):
    old = weights.quantized(folder, lambda target: None, print)
    (folder / "model.safetensors").write_text("retrained")
    assert weights.quantized(folder, lambda target: None, print) != old
    assert not old.exists()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("{folder}/absent", "does not exist"),
        ("{folder}/..", "has no config.json"),
        ("{folder}", "no chat template"),
        ("not a name", "neither a folder nor a model"),
        ("nobody/uncached", "Could not download"),
    ],
)
async def test_a_model_that_cannot_load_says_why(folder, monkeypatch, name, message):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    model = EmbeddedModel("local:" + name.format(folder=folder))
    with pytest.raises(ModelError, match=message):
        await model.context_window(ignore)
    await model.close()


def test_constructing_imports_no_heavy_library():
    code = "import sys, selfmod.models as m; m.open_model(m.DEFAULT_MODEL); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"mistralrs", "huggingface_hub"} & set(modules.split())


@pytest.mark.parametrize(
    ("answer", "reply", "right"),
    [
        (1200, "There are 1,200 in 12 boxes.", True),
        (1200, "It is 1200.0.", True),
        (1200, "1199, 1200 or 1201", False),
        (1200, "-1200", False),
        (3.1416, "About 3.142.", True),
        (3.1416, "About 3.15.", False),
        ("Sun", "the sun.", True),
        ("Sun", "Sunday", False),
    ],
)
def test_the_benchmarks_grader(answer, reply, right):
    assert is_right("How many are in 12 boxes?", answer, reply) is right


def test_a_reply_that_goes_in_circles_is_noticed():
    assert goes_in_circles("It is " + "very, " * 25)
    assert not goes_in_circles("It is " + "very, " * 10)
    assert not goes_in_circles(", ".join(map(str, range(100))))
