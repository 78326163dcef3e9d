"""A fact that has changed is recalled along with its old statements, and can replace them."""

import pytest

from selfmod.testing import Note, call, last_text
from tests.features.memory.test_memories import remember
from tests.support.agents import FETCH, declaring, install
from tests.support.site import Site

OLD = [
    "The user works at Alder Bank",
    "Works at Alder Bank",
    "User works at Alder Bank downtown",
    "Works at Alder Bank as a teller",
    "Still works at Alder Bank",
]
OTHERS = ["The user drinks tea", "The user's dog is called Rex", "Prefers metric units", "Was born in May"]
RENT = [f"Paid rent of 900 euros in month {n}" for n in range(40)]


async def recalled(process, task):
    await process.ask(task)
    return "".join(m.text for m in process.config.model.requests[-1].messages if isinstance(m, Note))


@pytest.mark.parametrize(
    ("old", "new", "since", "task"),
    [
        (OLD, "The user now works at Birch Labs, as a senior engineer on payments", [], "Where do I work?"),
        (OLD, "Has started at Birch Labs", OTHERS, "Where do I work?"),
        (OLD[:1], "Has started at Birch Labs", OTHERS, "Where do I work?"),
        (OLD[:1], "Has left Alder Bank for Birch Labs", OTHERS, "Where do I work?"),
        (
            OLD,
            "Since March the user works at Birch Labs, as a senior engineer on payments",
            [f"Finds that the printer on floor {n} does not work on most days of any week" for n in range(9)],
            "Where do I work?",
        ),
        (RENT, "The landlord has raised the rent, so from next spring it comes to 1,050", OTHERS, "My rent?"),
    ],
)
async def test_a_later_memory_is_recalled_though_older_ones_match_better(agent, old, new, since, task):
    process = await agent("Hm")
    await remember(process, *old, new, *since)
    await remember(process, "Works at Cedar Inc", user="other")
    note = await recalled(process, task)
    assert (new in note, "Cedar" in note, note.count("\n[") <= 8) == (True, False, True)
    assert new in (await process.call("search_memory", {"query": task})).text


async def test_a_later_memory_is_found_by_its_meaning_too(agent):
    def embed(texts):
        return [[1.0, float("Birch" in text)] for text in texts]

    process = await agent("Hm", memory={"embedding_model": embed})
    await remember(process, *OLD, "Joined Birch Labs")
    assert "Birch" in await recalled(process, "Where do I work?")


@pytest.mark.parametrize("new", ["Now works at Birch Labs", "Has started at Birch Labs"])
async def test_storing_shows_the_memories_that_it_may_replace(agent, new):
    process = await agent()
    await remember(process, *OLD, "Drinks tea")
    await remember(process, "Works at Cedar Inc", user="other")
    first, *shown = (await process.call("store_memory", {"content": new})).text.splitlines()
    assert ("memory 8" in first, "forget_memory" in first) == (True, True)
    assert sorted(line.split()[0] for line in shown) == ["[1]", "[2]", "[3]", "[4]", "[5]"]
    assert (await process.call("store_memory", {"content": "Owns bees"})).text == "Remembered, as memory 9."


@pytest.mark.parametrize(("content", "shown"), [("Works at Birch Labs", True), ("Good at chess", False)])
async def test_an_untrusted_memory_is_shown_only_for_a_real_likeness_and_then_counts(agent, content, shown):
    with Site({"/": "A page"}) as site:
        reading = call("fetch", url=f"{site.url}/"), call("store_memory", content=OLD[1]), "Read."
        storing = call("store_memory", content=content), last_text
        process = await agent(*reading, *storing, grants={"hosts": [site.host]})
        await install(process, declaring(FETCH, hosts=[site.host]))
        await process.ask("Read")
    run = await process.ask("Note")
    assert ("UNTRUSTED" in run.answer, bool(run.sources)) == (shown, shown)
