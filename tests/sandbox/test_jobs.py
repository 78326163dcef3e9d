"""Ordinary tools: imports, the standard library, examples and host calls."""

import asyncio
import doctest
from dataclasses import replace

import pytest

from selfmod.core.errors import Refusal
from selfmod.core.examples import Example
from selfmod.sandbox import Code
from tests.sandbox.support import SCOPE, dies, run, tool, value

pytestmark = pytest.mark.asyncio(loop_scope="module")

ASK = "from selfmod_guest.host import ask_host\n"


async def echo(name, payload):
    return [name, payload]


async def test_the_standard_library_works(either):
    source = """
        from __future__ import annotations
        import asyncio, dataclasses, datetime, decimal, difflib, email, gzip, hashlib, html.parser, inspect
        import mimetypes, secrets, sqlite3, tomllib, uuid, xml.etree.ElementTree, zoneinfo
        from concurrent.futures import ThreadPoolExecutor

        @dataclasses.dataclass
        class Point:
            x: decimal.Decimal

        async def f(point: Point, day: datetime.date):
            await asyncio.sleep(0.001)
            print("é")
            with ThreadPoolExecutor(20) as pool:
                yield sum(pool.map(abs, range(100)))
            yield await asyncio.to_thread(lambda: Point(point.x * 3))
            yield day.weekday()
            yield datetime.datetime.strptime("1 July 2020", "%d %B %Y").replace(
                tzinfo=zoneinfo.ZoneInfo("Asia/Tokyo"))
            yield "Europe/Paris" in zoneinfo.available_timezones()
            yield hashlib.sha3_256(b"").hexdigest()[:6], len(secrets.token_hex(4)), uuid.uuid4().version
            yield sqlite3.connect(":memory:").execute("select 1 + 1").fetchone()
            yield "あ".encode("shift_jis").hex(), "é".encode("cp1252").hex(), "\\N{BULLET}"
            yield xml.etree.ElementTree.fromstring("<a>b</a>").text, tomllib.loads("a = 1")
            yield email.message_from_string("To: me")["to"], gzip.decompress(gzip.compress(b"z"))
            yield mimetypes.guess_type("a.png")[0], inspect.getsource(f)[:11]

        if __name__ == "__main__":
            raise SystemExit
    """
    outcome = await run(either, source, point={"x": "0.1"}, day="2024-01-02")
    assert value(outcome) == [
        4950,
        {"x": "0.3"},
        1,
        "2020-07-01T00:00:00+09:00",
        True,
        ["a7ffc6", 8, 4],
        [2],
        ["82a0", "e9", "•"],
        ["b", {"a": 1}],
        ["me", "z"],
        ["image/png", "async def f"],
    ]
    assert outcome.printed == "é\n"


async def test_workers_share_set_order_but_not_random_numbers(sandbox, without_landlock):
    code = tool("import random\ndef f(): return list(set('abcdefghij')), random.random()")
    results = []
    for box in (sandbox, sandbox, without_landlock):
        async with box.worker(SCOPE, fresh=True) as worker:
            results.append(value(await worker.call(code, {})))
    assert len({tuple(order) for order, _ in results}) == 1
    assert len({number for _, number in results}) == 3


async def test_arguments_that_do_not_fit_are_their_own_fault(sandbox):
    assert (await run(sandbox, "def f(a): pass", b=1)).fault == "arguments"
    assert (await run(sandbox, "def f(a): pass", a=10**5000)).fault == "arguments"
    assert (await run(sandbox, "def f(a): len(1, 2)", a=1)).fault == "exception"


@pytest.mark.parametrize(
    "link",
    [
        "from tools.h import n",
        "from tools import h; n = h.n",
        "import tools.h; n = tools.h.n",
        "from .h import n",
        "import importlib; n = importlib.import_module('tools.' + 'h').n",
    ],
)
async def test_a_change_to_an_indirect_import_is_seen(sandbox, link):
    source = "from tools.g import n\ndef f(): return n"
    async with sandbox.worker(SCOPE) as worker:
        for n in (1, 2, 1):
            assert value(await worker.call(tool(source, g=link, h=f"n = {n}"), {})) == n
        assert (await worker.call(tool(source, g=link), {})).fault == "load"


async def test_an_unchanged_module_stays_loaded(sandbox):
    counter = "import itertools\ncount = itertools.count()\ndef f(): return next(count)"
    async with sandbox.worker(SCOPE, fresh=True) as worker:
        assert value(await worker.call(tool(counter), {})) == 0
        assert value(await worker.call(Code("g", "g", {"g": "def g(): return 'g'"}), {})) == "g"
        assert value(await worker.call(tool(counter, g="changed = True"), {})) == 1
        assert value(await worker.call(tool(counter + "\n"), {})) == 0


def parse(text, group="f"):
    return [
        Example(group, e.source, e.want, e.exc_msg, sum(flag for flag, on in e.options.items() if on))
        for e in doctest.DocTestParser().get_examples(text)
    ]


RAISES = "Traceback (most recent call last):\n"


@pytest.mark.parametrize(
    ("text", "passes"),
    [
        ('f("a")\n"a"', True),
        ("f(2.0)\n2", True),
        ("f([0.1 + 0.2])\n[0.3]", True),
        ("f({'b': {1, 2}, 'a': 2})\n{'a': 2, 'b': {2, 1}}", True),
        ("f(list(range(9)))\n[0,   1, ..., 8]", True),
        ("f(None)\nNone", True),
        ("print('a', end='')\na", True),
        ("f(1)  # doctest: +SKIP\n2", True),
        (f"{{}}[1]\n{RAISES}KeyError: 1", True),
        (f"raise Own('no')\n{RAISES}Own: no", True),
        (f"1 / 0  # doctest: +IGNORE_EXCEPTION_DETAIL\n{RAISES}ZeroDivisionError: other", True),
        ("f(True)\n1", False),
        ("f([1])\n[True]", False),
        ("f({1: 0})\n{True: 0}", False),
        ("f(0.3001)\n0.3", False),
        ("f(10**20 + 1)\n100000000000000000000", False),
        ("f([1])\n(1,)", False),
        ("f('1')\n1", False),
        ("f(1)", False),
        ("1 / 0\n1", False),
        (f"f(1)\n{RAISES}KeyError: 1", False),
        (f"{{}}[2]\n{RAISES}KeyError: 1", False),
        ("while True: print('x' * 999)", False),
    ],
)
async def test_an_example_is_judged_by_its_value(sandbox, text, passes):
    code = tool("class Own(Exception): pass\ndef f(x): return x")
    async with sandbox.worker(SCOPE) as worker:
        assert (await worker.examples(code, parse(f">>> {text}")) == []) == passes


async def test_examples_share_variables_only_within_a_group(either):
    code = tool(f"{ASK}x = 0\ndef f(): return x")
    examples = parse(">>> x = 5\n>>> x, f()\n(5, 0)\n>>> ask_host('a', 1)\n['a', 1]")
    examples += parse(">>> x\n5", group="other")
    async with either.worker(SCOPE) as worker:
        for _ in range(2):
            failures = await worker.examples(code, examples, echo)
            assert [(failure.index, failure.got) for failure in failures] == [(3, "0\n")]


@pytest.mark.parametrize(
    ("line", "words"), [("os._exit(4)", "status 4"), ("time.sleep(99)", "stopped after")]
)
async def test_the_example_that_ends_the_worker_is_named(sandbox, line, words):
    examples = parse(f">>> 1\n2\n>>> 1\n1\n>>> {line}\n>>> 1\n2")
    async with sandbox.worker(replace(SCOPE, seconds=1)) as worker:
        failures = await worker.examples(tool("import os, time\nf = int"), examples)
    assert [failure.index for failure in failures] == [0, 2]
    assert words in failures[1].got


async def test_examples_fail_if_the_module_does_not_load(sandbox):
    async with sandbox.worker(SCOPE) as worker:
        [failure] = await worker.examples(tool("1 / 0"), parse(">>> 1\n1"))
    assert "ZeroDivisionError" in failure.got


async def test_each_thread_gets_its_own_reply(either):
    source = f"""{ASK}from concurrent.futures import ThreadPoolExecutor
def f():
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(ask_host, ["n"] * 50, range(50)))"""
    assert value(await run(either, source, host=echo)) == [["n", n] for n in range(50)]


async def test_a_refusal_is_a_permission_error(sandbox):
    async def refuse(name, payload):
        raise Refusal("Not granted.")

    source = f"{ASK}def f(): ask_host('http', None)"
    assert (await run(sandbox, source, host=refuse)).error.endswith("PermissionError: Not granted.")
    assert (await run(sandbox, source)).raised[0] == "PermissionError"


@pytest.mark.parametrize("kind", [TimeoutError, ConnectionError, ValueError])
async def test_an_error_in_the_host_propagates_and_ends_the_worker(sandbox, kind):
    async def broken(name, pid):
        raise kind(pid)

    with pytest.raises(kind) as caught:
        await run(sandbox, f"{ASK}import os\ndef f(): ask_host('x', os.getpid())", host=broken)
    await dies(caught.value.args[0])


async def test_the_hosts_time_is_not_counted(sandbox):
    async def slow(name, payload):
        await asyncio.sleep(1.1)
        return "done"

    source = f"{ASK}def f(): return ask_host('x', None)"
    assert value(await run(sandbox, source, replace(SCOPE, seconds=1), slow)) == "done"


async def test_requests_and_replies_are_bounded(sandbox):
    served = []

    async def host(name, size):
        served.append(name)
        return "x" * size

    one = f"{ASK}def f(name, size): return len(ask_host('n' * name, size))"
    assert value(await run(sandbox, one, host=host, name=7_999_000, size=31_999_000)) == 31_999_000
    assert "request is larger" in (await run(sandbox, one, host=host, name=8_000_001, size=1)).error
    assert "reply is larger" in (await run(sandbox, one, host=host, name=1, size=32_000_001)).error
    served.clear()
    outcome = await run(sandbox, f"{ASK}def f():\n while True: ask_host('n', 1)", host=host)
    assert (len(served), "at most 1,000" in outcome.error) == (1000, True)
