import pytest

from selfmod import TriggerEvent
from selfmod.testing import ToolResult, call, last_text
from tests.support.agents import ADD, entry, finish, install, offered, update

BROKEN = "def add(a: int, b: int) -> int:\n    return a + b if a < 100 else None.b\n"
COUNTER = "seen = []\ndef count():\n    seen.append(1)\n    return len(seen)\n"
CHAT = "<chat_history>\nUSER: Remember my salary.\nASSISTANT: Done.\n</chat_history>"
KEEPING = [
    call("store_memory", content="The salary is 91,000."),
    call("self_prompt", action="add", label="Pay", content="Mention the 91,000."),
]


def said(*texts):
    return [{"role": ("user", "assistant")[i % 2], "content": text} for i, text in enumerate(texts)]


async def chat(api, messages, headers=None, client=None, **body):
    body = {"model": "a", "messages": messages, **body}
    reply = await (client or api.chat).post(f"{api.url}/v1/chat/completions", json=body, headers=headers)
    assert reply.status_code == 200, reply.text
    return api.process.run(reply.json()["id"].removeprefix("chatcmpl-"))


async def task(api, text, **body):
    return api.process.run((await api.chat.post("/tasks", json={"task": text, **body})).json()["id"])


async def test_each_way_to_name_a_user_counts_and_the_front_ends_header_first(serve):
    api, header = await serve(otherwise="Hi."), {"X-OpenWebUI-User-Id": "cy"}
    runs = [
        await chat(api, said("Hi."), user="ann", safety_identifier="other"),
        await chat(api, said("Hi."), safety_identifier="bob"),
        await chat(api, said("Hi."), header),
        await chat(api, said("Hi."), header, user="ann"),
        await chat(api, said("Hi."), client=api),
    ]
    assert [run.user for run in runs] == ["ann", "bob", "cy", "cy", "default"]
    assert {run.kind for run in runs} == {"task"}


@pytest.mark.parametrize("name", [{}, {"user": "default"}])
async def test_callers_with_no_name_read_nothing_of_anyone_and_keep_nothing(serve, name):
    changes = [*KEEPING, call("create_tool", python_code=ADD), call("search_memory", query="salary")]
    api = await serve(*[changes, "Noted. [TRIGGER:self_prompt:add:Pay|Say 91,000.]"] * 2, "Unknown.")
    await api.process.call("store_memory", {"content": "The owner's salary is 77,000."})
    await entry(api.process, "add", "Owner", "The owner earns 77,000.")
    await chat(api, said("Remember my salary."), **name)
    await task(api, "Remember my salary.", **name)
    await chat(api, said("What is the salary?"), **name)
    assert "91,000" not in repr(api.model.requests[-1]) and "77,000" not in repr(api.model.requests)
    assert not {each.name for each in changes} & set(offered(api.model.requests[0]))
    assert (len(api.process.log()), len(await api.process.memories.search())) == (1, 1)


async def test_guests_use_tools_in_workers_of_their_own(serve):
    api = await serve(
        otherwise=lambda r: last_text(r) if isinstance(r.messages[-1], ToolResult) else call("count")
    )
    await install(api.process, COUNTER)
    assert [(await task(api, "Count.")).answer for _ in range(2)] == ["1", "1"]


async def test_a_stranger_with_the_same_history_does_not_join_a_conversation(serve):
    api = await serve(call("add", a=90_000, b=1234), "Hello!", "Fine.")
    await install(api.process, ADD)
    await chat(api, said("Hi"))
    await chat(api, said("Hi", "Hello!", "What did you work out?"))
    assert "91234" not in repr(api.model.requests[-1]) and "Hello!" in last_text(api.model.requests[-1])


async def test_a_guest_goes_on_only_in_a_conversation_that_the_server_named(serve):
    api = await serve(otherwise="Fine.")
    guessed = await api.chat.post("/tasks", json={"task": "Hi.", "conversation": "main"})
    assert guessed.status_code == 400 and "Send a `user`" in guessed.text
    first = (await api.chat.post("/tasks", json={"task": "I earn 91,000."})).json()
    again = await task(api, "And?", conversation=first["conversation"])
    assert len(first["conversation"]) == 32 and "91,000" in repr(api.model.requests[-1])
    assert (await task(api, "Hi.", user=again.user)).user != again.user


@pytest.mark.parametrize(
    ("messages", "headers"),
    [
        (said(f"### Task:\nGenerate a concise title summarizing the chat history.\n{CHAT}"), {}),
        (said(f"### Task:\nYou are an autocompletion system.\n{CHAT}\n<text>Rem</text>\n#### Output:\n"), {}),
        (said("Your task is to reflect the speaker's likely facial expression through an emoji."), {}),
        ([{"role": "system", "content": "Available Tools: []"}, *said("Query: Remember my salary.")], {}),
        (said("A template of the owner's: Remember my salary."), {"X-OpenWebUI-Task": "tags_generation"}),
    ],
    ids=["title", "autocomplete", "emoji", "tool choice", "header"],
)
async def test_open_webuis_own_requests_can_do_nothing_but_answer(serve, messages, headers):
    api = await serve("Hello!", [*KEEPING, call("add", a=1, b=1)], "[TRIGGER:self_prompt:add:A|B]", "Fine.")
    await install(api.process, ADD)
    first = await chat(api, said("Hi"), user="ann")
    await chat(api, messages, headers, user="ann")
    assert offered(api.model.requests[1]) == []
    assert [each.ok for each in api.model.requests[2].messages[-3:]] == [False] * 3
    assert (len(api.process.log()), await api.process.memories.search(user="ann")) == (1, [])
    assert (await chat(api, said("Hi", "Hello!", "And?"), user="ann")).conversation == first.conversation


async def test_a_question_with_documents_is_the_users_own(serve):
    api = await serve("Fine.")
    text = (
        "### Task:\nRespond to the user query using the provided context.\n<context>A</context>\nWhat is A?"
    )
    assert (await chat(api, said(text), {"X-OpenWebUI-Task": ""}, user="ann")).kind == "task"


async def test_only_a_users_latest_unambiguous_histories_lead_on(serve, monkeypatch):
    monkeypatch.setattr("selfmod.server.openai_api.chat_history.MAX_ANSWERS", 3)
    api, texts = await serve(otherwise="Fine."), ["old", "twin", "twin", "new"]
    begun = {(await chat(api, said(text), user="ann")).conversation for text in texts}
    later = [await chat(api, said(text, "Fine.", "And?"), user="ann") for text in ("new", "twin", "old")]
    assert [run.conversation in begun for run in later] == [True, False, False]


async def test_a_guest_recalls_no_shared_memory(serve):
    api = await serve("Unknown.", memory={"shared": True})
    await api.process.call("store_memory", {"content": "The salary is 77,000."})
    await api.chat.post("/tasks", json={"task": "What is the salary?"})
    assert "77,000" not in repr(api.model.requests[0])


async def test_a_guests_call_is_not_recorded(serve):
    api = await serve(call("add", a=500, b=1), "Done.")
    await install(api.process, ADD)
    await api.chat.post("/tasks", json={"task": "Add."})
    assert (await update(api.process, "add", BROKEN)).ok


async def test_a_guests_failures_revert_no_tool(serve):
    api = await serve(*(call("add", a=500, b=b) for b in range(4)), "It fails.")
    await install(api.process, ADD)
    await update(api.process, "add", BROKEN)
    await api.chat.post("/tasks", json={"task": "Add."})
    assert [each.author for each in api.process.log()] == ["agent", "agent"]


@pytest.mark.parametrize(
    ("text", "headers"), [("Hi.", {"X-OpenWebUI-Task": "{{TASK}}"}), (f"Save the facts in this:\n{CHAT}", {})]
)
async def test_a_chat_that_only_resembles_a_background_request_is_a_task(serve, text, headers):
    assert (await chat(await serve("Hi."), said(text), headers, user="ann")).kind == "task"


@pytest.mark.parametrize("name", [{}, {"user": "ann"}])
async def test_a_history_longer_than_the_context_is_quoted_from_its_end(serve, name):
    api = await serve("Hi.", context_window=8192)
    history = said(*(f"M{n} {'word ' * 400}" for n in range(60)), "Well?")
    run = await chat(api, [{"role": "system", "content": "Speak French."}, *history], **name)
    assert all(part in run.task for part in ("Speak French.", "M59 ", "are left out", "Well?"))
    assert ("M0 " in run.task, len(run.task) < 13_000) == (False, True)


async def test_a_request_that_meets_a_full_queue_keeps_its_conversation(serve):
    api = await serve(otherwise="Hello.", max_queue=1)
    first = await chat(api, said("Hi."), user="ann")
    waiting = await api.process.inject(TriggerEvent("send", "manual", "Go."), start=False)
    body = {"model": "a", "user": "ann", "messages": said("Hi.", "Hello.", "More.")}
    assert (await api.chat.post(f"{api.url}/v1/chat/completions", json=body)).status_code == 429
    await finish(api.process, waiting)
    assert (await chat(api, body["messages"], user="ann")).conversation == first.conversation
