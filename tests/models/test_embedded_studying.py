import pytest

from benchmarks import families
from selfmod.core.messages import ToolSpec
from selfmod.core.model_phrases import ANSWERS
from selfmod.evolve import Task, improve
from selfmod.models.embedded.solving import Example, Solver
from selfmod.models.embedded.task_templates import kin_of, template_of, templated, values_in
from tests.support.agents import create


@pytest.mark.parametrize(
    ("tasks", "template"),
    [
        (["Halve 4.", "Halve 7.5.", "Halve  -12."], "Halve <text>."),
        (['Flip "a b".', 'Flip "c".', 'Flip "d, e".'], 'Flip "<text>".'),
        (["Is 3 more than 4?", "Is 10 more than 2?", "Is 1 more than 1.5?"], "Is <a> more than <b>?"),
        (["Depth: ( ( a ) )", "Depth: ( ( b c ) )", "Depth: ( ( ) )"], "Depth: <text>"),
        (["Who am I?", "Tell a joke.", "Sing!"], None),
        (["Is it?", "Was he?", "Are we?"], None),
        (["Halve 4.", "Halve 6."], None),
    ],
)
def test_the_template_is_what_tasks_share(tasks, template):
    assert template_of(tasks) == template


def test_one_kind_is_picked_out_of_a_mixed_file():
    halves = [f"Give me half of the number {n}" for n in range(3)]
    assert kin_of(halves[0], [*halves, "Give a talk", "Sing"]) == halves


def test_a_task_is_held_to_a_template():
    assert values_in("Is <a> more than <b>?", "is 1\n2  more than\n3?") == {"a": "1\n2", "b": "3"}
    assert values_in("Halve <a>.", "Halve 4. Then stop") is None
    tool = ToolSpec("halve", f"{ANSWERS}Halve <n>.", {"properties": {"n": {"type": "integer"}}})
    assert (templated("Halve 4.", [tool]), templated("Halve my rent.", [tool])) == ((tool, {"n": "4"}), None)


@pytest.mark.parametrize(
    ("pairs", "body", "as_lists"),
    [
        ([("4", "yes"), ("5", "no")], "text % 2 == 0", False),
        ([("[1, -2]", "2, -4"), ("[3, 4]", "6, 8")], "[2 * n for n in text]", False),
        ([("a b", "B A"), ('c\\ """', '""" C\\')], "[word.upper() for word in text[::-1]]", True),
        ([("1", "0.33"), ("3", "1.00")], "text / 3", False),
        ([("4", "2"), ("60", "30")], "text / 2", False),
    ],
)
async def test_a_result_is_put_in_the_form_of_the_answers(agent, pairs, body, as_lists):
    process, solver = await agent(), Solver([Example({"text": a}, b) for a, b in pairs], as_lists)
    right, wrong = (
        solver.module("tool", "Does it.", f"def solve(text):\n    return {each}\n") for each in (body, "7")
    )
    assert "doctests failed" in (await create(process, wrong)).text
    assert (await create(process, right, call_with={"text": pairs[1][0]})).text.endswith(f"\n{pairs[1][1]}")


@pytest.mark.slow
async def test_the_embedded_model_improves_itself(agent):
    process = await agent(model=None, instructions="Reply with the answer alone.")
    result = await improve(process, [Task(*pair) for pair in families.tasks_of(families.multiples, 12)])
    assert (result.before.right, result.after.right) == (0, 4)
    assert (await process.ask("What is the least common multiple of 21 and 6?")).answer == "42"
