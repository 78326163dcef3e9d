"""The order of the calls in one reply."""

import asyncio
import threading
import time

import pytest

from selfmod import pure
from selfmod.testing import ToolResult, call
from tests.support.agents import FETCH, declaring, install
from tests.support.site import Site


def results(request):
    return " ".join(message.text for message in request.messages if isinstance(message, ToolResult))


async def test_a_read_sees_the_effects_before_it_and_none_after(agent):
    state = []

    async def push(item: int, seconds: float):
        await asyncio.sleep(seconds)
        state.append(item)
        return "."

    @pure
    async def peek():
        await asyncio.sleep(0.02)
        return state

    through = call("call_tool", tool_name="push", arguments={"item": 2, "seconds": 0.04})
    reply = [call("push", item=1, seconds=0.06), through, call("peek"), call("push", item=3, seconds=0)]
    process = await agent(reply, results, tools=[push, peek])
    assert (await process.ask("Go")).answer == ". . [1, 2] ."


async def test_requests_that_send_keep_their_order_and_those_that_fetch_overlap(agent):
    stored, together = [], threading.Barrier(2, timeout=10)

    def put(request):
        time.sleep(0.1 if request.body == b"a" else 0)
        stored.append(request.body.decode())
        return 200, {}, "."

    def get(request):
        together.wait()
        return 200, {}, "".join(stored)

    send = """
        from urllib.request import urlopen
        def send(url: str, text: str):
            return urlopen(url, text.encode()).read()
    """
    with Site({"/put": put, "/get": get}) as site:
        reply = [call("send", url=f"{site.url}/put", text=text) for text in "ab"]
        reply += [call("fetch", url=f"{site.url}/get") for _ in range(2)]
        process = await agent(reply, results, grants={"hosts": [site.host]})
        await install(process, declaring(send, hosts=[site.host]), declaring(FETCH, hosts=[site.host]))
        assert (await process.ask("Go")).answer == ". . ab ab"


async def test_a_call_that_waits_for_the_owner_holds_up_those_after_it(agent):
    done = []

    def first():
        done.append("first")

    def second():
        done.append("second")

    marks = {"tool_costs": {"first": {"irreversible": True}}}
    process = await agent([call("first"), call("second")], tools=[first, second], budget=marks)
    assert ((await process.ask("Go")).status, done) == ("waiting", [])


@pytest.mark.sqlite
@pytest.mark.parametrize(
    ("code", "sends"),
    [
        ("urllib.request.urlopen(url, timeout=5)", False),
        ("from urllib import request\nrequest.urlopen(request.Request(url, headers=h))", False),
        ("requests.get(url, params=p).json().get('data')", False),
        ("urlopen(url, body)", True),
        ("urlopen(Request(url, method='DELETE'))", True),
        ("urlopen(url, **options)", True),
        ("r = Request(url)\nr.data = body", True),
        ("from urllib.request import urlopen as go\ngo(url, body)", True),
        ("partial(urlopen, data=body)", True),
        ("session.post(url)", True),
        ("HTTPConnection(host).request(verb, '/')", True),
        ("from requests import request\nrequest(verb, url)", True),
    ],
)
def test_code_that_may_send_is_told_from_code_that_only_fetches(code, sends):
    from selfmod.features.tools.effects import may_send

    assert may_send(code) == sends
