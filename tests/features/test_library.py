import json

import pytest

from benchmarks import library
from selfmod import Refusal
from selfmod.evolve import import_tree
from selfmod.testing import FakeClock, call, last_text
from tests.support.agents import ADD, constant, create, install, offered, update

BY_WORDS = {"search_by_meaning": False}
MEAN = '''def total(values):
    return sum(value for value in values if value is not None)

def mean(values: list[float]) -> float:
    """The mean."""
    count = len(values)
    return round(total(values=values) / count, ndigits=2)
'''
RENAMED = '''# Quite another tool.
def summed(xs):
    """Adds them."""
    return sum(x for x in xs if x is not None)

def average(ndigits: list[float]):
    n = len(ndigits)
    return round(summed(xs=ndigits) / n, ndigits=2)
'''


def numbered(folder, numbers):
    (folder / "tools").mkdir(parents=True)
    for n in numbers:
        code = f'def tool_{n:04}(x: int):\n    """Handles the topic k{n:04}."""\n    return x + {n}\n'
        (folder / "tools" / f"tool_{n:04}.py").write_text(code)
    return folder


async def found(process, query):
    return [tool["name"] for tool in json.loads((await process.call("find_tools", {"query": query})).text)]


@pytest.mark.slow
async def test_a_copy_is_refused_and_requests_stay_one_size_among_a_thousand_tools(agent, tmp_path):
    turns = [
        call("find_tools", query="k0999"),
        call("call_tool", tool_name="tool_0999", arguments={"x": 1}),
        last_text,
    ]
    process = await agent("Ok.", *turns, library=BY_WORDS, open_mode={"max_custom_tools": 2000})
    await install(process, MEAN)
    assert (
        await create(process, RENAMED)
    ).text == "Refused: average is a copy of mean. Call that tool instead."

    await import_tree(process, numbered(tmp_path / "some", range(50)))
    await process.ask("Handle the topic k0007.")
    await import_tree(process, numbered(tmp_path / "more", range(50, 1000)))
    assert (await process.ask("Handle the topic k0700.")).answer == "1000"

    small, large, *later = process.config.model.requests
    assert len(repr(small.tools)) == len(repr(large.tools))
    assert ("tool_0007" in offered(small), "tool_0700" in offered(large)) == (True, True)
    assert all(request.tools == large.tools for request in later)
    assert [n for n in range(1000) if (await found(process, f"about k{n:04}"))[0] != f"tool_{n:04}"] == []
    assert len((await process.call("list_capabilities")).text) < 2000


@pytest.mark.parametrize(
    "change",
    [("ndigits=2", "ndigits=3"), ("sum(", "max("), ("/ count", "/ values"), ("list[float]", "list[int]")],
)
async def test_a_tool_that_differs_in_what_it_does_is_no_copy(agent, change):
    process = await agent()
    await install(process, MEAN, MEAN.replace("mean", "other").replace(*change))
    assert "copy of mean" in (await update(process, "other", RENAMED.replace("average", "other"))).text


async def test_a_new_tool_and_the_last_ones_used_are_offered(agent):
    turns = [call("create_tool", python_code=ADD), "Made.", call("one"), "1", "Again.", "Other."]
    process = await agent(*turns, library=BY_WORDS | {"max_offered": 1, "relevant": 3})
    await install(process, constant("one", 1), constant("two", 2))
    for task, conversation in (("Hm.", "a"), ("Hm.", "b"), ("And again?", "b"), ("Hm.", "c")):
        await process.ask(task, conversation=conversation)
    own = [
        [name for name in offered(r) if name in ("add", "one", "two")] for r in process.config.model.requests
    ]
    assert own == [[], ["add"], [], [], ["one"], []]


async def test_a_small_library_is_offered_whole(agent):
    process = await agent("Ok.")
    await install(process, ADD)
    await process.ask("Hm.")
    assert {"add", "find_tools", "call_tool"} & {*offered(process.config.model.requests[0])} == {"add"}
    assert "directly" in (await process.call("call_tool", {"tool_name": "remove_tool"})).text


async def test_meaning_finds_what_words_do_not_and_an_outage_leaves_the_words(agent, caplog):
    embedded = []

    def embed(texts):
        embedded.extend(texts)
        assert "outage one" not in texts
        return [[1, 0] if "sum" in text or "Add" in text else [0, 1] for text in texts]

    for _ in range(2):
        process = await agent(library={"embedding_model": embed})
        await install(process, ADD, constant("one", 1))
        assert await found(process, "sum") == ["add"]
        await process.stop()
    assert sum("Add" in text for text in embedded) == 1
    assert await found(await agent(library={"embedding_model": embed}), "outage one") == ["one"]
    assert "words alone" in caplog.text


async def test_long_unused_tools_are_offered_for_retirement(agent):
    clock = FakeClock()
    process = await agent(clock=clock, open_mode={"max_custom_tools": 4})
    await install(process, ADD, constant("idle", 1), constant("used", 2))
    clock.advance(days=50)
    await process.call("used")
    await install(process, "from tools.add import add\ndef twice(n: int):\n    return add(n, n)")
    assert process.unused_tools() == {}
    clock.advance(days=11)
    assert list(process.unused_tools()) == ["idle"]
    assert "Long unused: idle." in (await create(process, constant("more", 3))).text

    with pytest.raises(Refusal, match="twice imports add"):
        await process.retire(["add"])
    retired = await process.retire(["idle"])
    assert "idle" not in process.tool_names()
    await process.revert(retired.generation)
    assert ("idle" in process.tool_names(), process.unused_tools()) == (True, {})


@pytest.mark.slow
async def test_the_right_one_of_a_thousand_tools_is_in_the_top_five(agent, tmp_path):
    library.write_tools(tmp_path / "tree")
    process = await agent()
    await import_tree(process, tmp_path / "tree")
    places, _ = await library.measure(process, library.rows(library.DATA / "library-test.tsv"))
    assert sum(map(bool, places)) >= 0.9 * len(places)


async def test_users_who_search_in_turn_do_not_have_their_tools_embedded_again(agent):
    embedded = []
    process = await agent(
        library={"embedding_model": lambda texts: [embedded.append(t) or [1] for t in texts]}
    )
    users = ("ada", "bob", "eve")
    for user in users:
        await process.call("create_tool", {"python_code": constant(f"zq{user}", 1)}, user=user)
    for user in users * 2:
        await process.call("find_tools", {"query": "any"}, user=user)
    assert sum("zq" in text for text in embedded) == 3
