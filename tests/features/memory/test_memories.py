import json

import pytest

from selfmod.core.paths import history_path
from selfmod.testing import Note, ScriptedModel, call
from tests.support.agents import ADD, all_that_is_stored, entry, install, selfmod
from tests.support.site import Site


async def remember(process, *contents, user="default"):
    for content in contents:
        assert (await process.call("store_memory", {"content": content}, user=user)).ok


async def found(process, query, user="default"):
    return [memory.content for memory in await process.memories.search(query, user)]


@pytest.mark.parametrize(
    ("content", "query"),
    [
        ("Runs every morning", "running"),
        ("Lives near the Café Müller", "cafe MULLER"),
        ("私は東京に住んでいます", "東京"),
        ("Любимый цвет: синий", "СИНИЙ"),
        ("मुझे हिन्दी पसंद है", "हिन्दी"),
        ("서울에서 살아요", "서울"),
        ("Writes C++ and Node.js", 'node.js" OR * NEAR( -x: ^'),
        ("Loves 🍕", "🍕?"),
        ("To be or not to be", "to be"),
    ],
)
async def test_a_search_works_in_any_script_and_with_any_punctuation(agent, content, query):
    process = await agent()
    await remember(process, "Something else", content)
    assert await found(process, query) == [content]
    assert await found(process, '"*()') == []


async def test_the_best_match_comes_first_and_tags_count(agent):
    process = await agent()
    await remember(
        process,
        "The dog is called Rex",
        "The dog sees the vet on Fridays",
        "Fridays are short",
        "Fridays are short",
    )
    await process.call("store_memory", {"content": "Gate code 4471", "tags": "house, security"})
    assert (await found(process, "When does the dog see the vet?"))[0] == "The dog sees the vet on Fridays"
    assert await found(process, "security") == ["Gate code 4471"]
    assert len(await found(process, "")) == 4


async def test_rare_words_are_found_among_many_common_ones(agent, monkeypatch):
    monkeypatch.setattr("selfmod.store.memories.MAX_CANDIDATES", 5)
    process = await agent()
    await remember(process, "Tea with cardamom", "Cardamom buns", *(f"Tea number {n}" for n in range(30)))
    results = await found(process, "tea cardamom")
    assert (set(results[:2]), results[2]) == ({"Tea with cardamom", "Cardamom buns"}, "Tea number 29")


async def test_relevant_memories_are_recalled_once_in_a_conversation(agent):
    await remember(await agent(), "The dog is called Rex", "Drinks tea")
    process = await agent(model=ScriptedModel(otherwise="Hm"), execution_mode="strict")
    for _ in range(2):
        await process.ask("What is my dog called?", conversation="c")
    (note,) = [
        message.text for message in process.config.model.requests[-1].messages if isinstance(message, Note)
    ]
    assert "Rex" in note
    assert "tea" not in note


async def test_a_search_by_meaning_and_its_outage(agent, monkeypatch, caplog):
    def embeddings(request):
        texts = json.loads(request.body)["input"]
        vectors = [[float("dog" in text or "pet" in text), float("tea" in text), 0.1] for text in texts]
        data = [{"object": "embedding", "index": n, "embedding": vector} for n, vector in enumerate(vectors)]
        usage = {"prompt_tokens": 1, "total_tokens": 1}
        return (
            200,
            {"Content-Type": "application/json"},
            json.dumps({"data": data, "model": "m", "usage": usage}),
        )

    await remember(await agent(), "Has a dog")
    with Site({"/embeddings": embeddings}) as site:
        monkeypatch.setenv("OPENAI_BASE_URL", site.url)
        monkeypatch.setenv("OPENAI_API_KEY", "none")
        settings = {"memory": {"embedding_model": "openai:text-embedding-3-small"}}
        process = await agent(**settings)
        await remember(process, "Drinks tea")
        assert await found(process, "my pet") == ["Has a dog"]
        assert await found(await agent(**settings), "my pet") == ["Has a dog"]
        assert len(site.requests) == 4  # Three queries, and both memories at once.
        await process.memories.forget(1)
        assert await found(process, "my pet") == []
        site.pages.clear()
        assert await found(process, "tea") == ["Drinks tea"]
    assert "by their words alone" in caplog.text


async def test_forgetting_leaves_nothing_on_disk(agent, home):
    process = await agent()
    await remember(process, "The word is xylophonic", "Another")
    assert b"xylophon" in all_that_is_stored(home)
    assert (await process.call("forget_memory", {"memory_id": "1"})).ok
    assert b"xylophon" not in all_that_is_stored(home)
    assert await found(process, "another word") == ["Another"]


async def test_a_secret_is_not_remembered(agent):
    process = await agent(secrets={"KEY": {"value": "hunter22"}})
    for result in (
        await process.call("store_memory", {"content": "hunter22"}),
        await entry(process, "add", "a", "hunter22"),
    ):
        assert "holds the secret KEY" in result.text


async def test_one_call_erases_a_user(agent, home):
    calls = [
        call("self_prompt", action="add", label="zqlabel", content="zqentry"),
        call("store_memory", content="zqmemory"),
        call("echo", text="zqargument"),
        call("create_tool", python_code=ADD),
    ]
    process = await agent(
        calls, "zqanswer", lambda request: f"{len(request.messages)} {request.system}", name="default"
    )
    await install(process, "def echo(text: str):\n    return text")
    await process.ask("zqtask", user="zquser", conversation="c")
    await process.prompts.edit("zqlabel", "zqedited", "zquser")
    await entry(process, "add", "Kept", "Theirs", user="other")
    await remember(process, "Also kept", user="other")

    (typed := history_path(home, "default", "zquser")).parent.mkdir()
    typed.write_text("zqtyped")
    assert selfmod("erase", "zquser", input="n\n").returncode == 1
    assert selfmod("erase", "zquser", "--yes").returncode == 0
    assert b"zq" not in all_that_is_stored(home)
    assert not typed.exists()
    assert (await process.ask("Hi", user="zquser", conversation="c")).answer == "1 "
    assert [each.label for each in process.prompts.list()] == ["Kept"]
    assert await found(process, "kept", "other") == ["Also kept"]
    await process.rollback(4)
    assert ([tool.name for tool in process.tools()], process.prompts.list()) == (["echo"], [])
