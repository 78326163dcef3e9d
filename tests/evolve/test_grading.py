import pytest

from selfmod.evolve import Task
from selfmod.evolve.grading import is_right
from selfmod.evolve.scores import Outcome, compare, score_of


@pytest.mark.parametrize(
    ("task", "right", "wrong"),
    [
        (
            Task("?", "a b"),
            ["a  b\n", "**a b**.", '"A b"', "So:\nThe answer is: a b.", "```\na b\n```"],
            ["a b c", "A B"],
        ),
        (Task("?", "ABC"), ["ABC"], ["abc", "not ABC"]),
        (Task("?", "yes"), ["YES!"], ["yes and no", "no"]),
        (Task("?", "] )"), ["] )"], ["]", "] ) )"]),
        (Task("?", "[1, 2]"), ["[1,2]"], ["[2, 1]"]),
        (
            Task("Add 600 and 634", "1234"),
            ["1,234", "1234 is 600 + 634", "1234.0"],
            ["1234 or 1235", "-1234", "x"],
        ),
        (Task("Which is larger, 5 or 9?", "9"), ["9", "They differ by 4, so it is 9."], ["9 or 5? It is 5."]),
        (Task("?", "-3"), ["\u22123", "-$3", "Answer: -3\nThat took 2 steps."], ["3", "5-3"]),
        (
            Task("?", "2"),
            ["4/2", "Hm...2", "The answer is 2 (6 - 4).", "Answer: 1 + 1 = 2"],
            ["The answer is 1/2", "\u20132", "Answer: 9, after 2 steps", "Answer: 1 or 2"],
        ),
        (Task("?", "Lima"), ["**Answer: Lima**", "“Lima”."], ["Lima?"]),
        (Task("?", "5", "contains"), ["It is 5."], ["-5", "5.7", "0.5"]),
        (Task("?", "北京", "contains"), ["首都是北京。"], ["南京"]),
        (Task("?", "3.14"), ["3.14159"], ["3.15", "3"]),
        (Task("?", "100", tolerance=2), ["98"], ["97"]),
        (Task("?", "1" * 40), ["1" * 40], ["1" * 39 + "2"]),
        (Task("?", "Paris", "contains"), ["It is paris."], ["Parisian"]),
        (Task("?", r"^\d{4}$", "pattern"), ["2024\n"], ["in 2024"]),
    ],
)
def test_a_reply_is_graded(task, right, wrong):
    assert [reply for reply in right + wrong if is_right(task, reply)] == right


def outcomes(marks):
    return [Outcome(str(n), "", "", "", mark == "+", failed=mark == "!") for n, mark in enumerate(marks)]


def test_the_interval_is_wilsons():
    score = score_of(outcomes("+" * 24 + "-" * 6))
    assert (round(score.low, 4), round(score.high, 4)) == (0.6269, 0.9049)


@pytest.mark.parametrize(
    ("before", "after", "p", "verdict"),
    [
        ("------", "++++++", 1 / 32, "Better"),
        ("+++++++++-", "---------+", 22 / 1024, "Worse"),
        ("---+", "++++", 1 / 4, "Too few tasks to tell"),
        ("!!!!!!", "++++++", 1, "No difference"),
    ],
)
def test_a_comparison_says_what_chance_could_explain(before, after, p, verdict):
    found = compare(outcomes(before), outcomes(after))
    assert found.p == p
    assert found.verdict.startswith(verdict)
