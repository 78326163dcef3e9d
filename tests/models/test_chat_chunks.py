"""The ways in which Chat Completions servers differ."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from selfmod.core.errors import ModelError
from selfmod.models.hosted import Patience
from selfmod.models.hosted.chat_chunks import Chunks, sent_back
from selfmod.models.hosted.failures import Fault
from tests.support.provider import KEY, SPECS
from tests.support.provider.fixtures import ask, hosted
from tests.support.site import Site


def stream(*deltas):
    choices = [{"delta": delta} for delta in deltas] + [{"finish_reason": "stop"}]
    return (
        "".join(f": ping\r\ndata:{json.dumps({'choices': [c]}, ensure_ascii=False)}\r\n\r\n" for c in choices)
        .strip()
        .encode()
    )


def read(data, size=1):
    events = []
    chunks = Chunks("m", events.append, Patience())
    for start in range(0, len(data), size):
        chunks.feed(data[start : start + size])
    reply = chunks.reply("maker")
    assert "".join(event.text for event in events) == reply.text
    return reply


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("\n<think>é</think>\n\nHi é", "Hi é"),
        ("<th", "<th"),
        ("<think>Cut", ""),
        ("Use <think> tags", "Use <think> tags"),
        ("  a", "  a"),
    ],
)
def test_thinking_in_tags_is_left_out(text, shown):
    assert [read(stream(*({"content": p} for p in pieces))).text for pieces in ([text], text)] == [shown] * 2


@pytest.mark.parametrize("index", [{}, {"index": 0}])
def test_calls_without_indices_of_their_own_stay_apart(index):
    pieces = [
        {"id": "a", "function": {"name": "add", "arguments": '{"n"'}, "extra_content": {"signed": 1}},
        {"function": {"name": "add", "arguments": ": 1}"}},
        {"id": "b", "function": {"name": "sub", "arguments": {"n": 2}}},
    ]
    reply = read(stream(*({"tool_calls": [piece | index]} for piece in pieces)))
    assert [(call.name, call.arguments) for call in reply.calls] == [("add", '{"n": 1}'), ("sub", '{"n":2}')]
    assert sent_back(reply, "maker") == ({}, [{"extra_content": {"signed": 1}}, {}])


KEYS = st.sampled_from(
    ["content", "tool_calls", "function", "name", "arguments", "id", "index", "reasoning", "refusal"]
)
VALUES = st.recursive(
    st.none() | st.integers() | st.text(max_size=3),
    lambda v: st.lists(v, max_size=2) | st.dictionaries(KEYS, v, max_size=3),
    max_leaves=8,
)


@given(VALUES)
def test_any_delta_is_read_or_refused(delta):
    try:
        reply = read(stream(delta), size=50)
    except (Fault, ModelError):
        return
    assert all(isinstance(text, str) for call in reply.calls for text in vars(call).values())


async def test_a_proxy_is_used_and_a_page_is_no_reply():
    with Site({"http://127.0.0.1:9/v1/chat/completions?v=1": "<p>Sign in</p>"}) as proxy:
        env = {
            "http_proxy": proxy.url,
            "no_proxy": None,
            "NO_PROXY": None,
            "OPENAI_BASE_URL": "http://127.0.0.1:9/v1?v=1",
        }
        async with hosted(SPECS["chat"], env=env) as (model, _):
            with pytest.raises(ModelError, match="text/html, and no stream"):
                await ask(model)
    assert len(proxy.requests) == 1


@pytest.mark.parametrize(
    ("data", "kind"),
    [(b'data: {"error": "Overloaded"}\n', "passing"), (b'error: {"code": 400}\n', "rejected")],
)
def test_a_failure_within_the_stream_is_no_reply(data, kind):
    with pytest.raises(Fault) as caught:
        read(data)
    assert caught.value.kind == kind


async def test_the_key_does_not_go_to_a_proxy():
    with Site() as proxy:
        env = {
            "https_proxy": proxy.host,
            "no_proxy": None,
            "NO_PROXY": None,
            "OPENAI_BASE_URL": "https://127.0.0.1:9",
        }
        async with hosted(SPECS["chat"], env=env) as (model, _):
            with pytest.raises(ModelError):
                await ask(model)
    assert [(request.method, KEY in str(request.headers)) for request in proxy.requests] == [
        ("CONNECT", False)
    ]
