import pytest

from selfmod import pure
from tests.support.agents import ADD, FETCH, create, declaring, failing_cases, info, install, update
from tests.support.site import Site

SIGN = '''def sign(n: int) -> int:
    """
    >>> sign(5)
    1
    >>> sign(0)
    0
    >>> sign(-5)
    -1
    """
    return (n > 0) - (n < 0)
'''
ONLY_POSITIVE = 'def sign(n: int) -> int:\n    """\n    >>> sign(5)\n    1\n    """\n    return 1\n'
FLIP = '''from tools.sign import sign
def flip(n: int):
    """
    >>> flip(-9)
    1
    """
    return -sign(n)
'''
DOUBLE = "def double(n: int):\n    return 2 * n\n"
CHECKS = {"add": [{"args": {"a": 2, "b": 3}, "returns": 5}]}
SUBTRACTS = 'def add(a: int, b: int):\n    """\n    >>> add(0, 0)\n    0\n    """\n    return a - b\n'


async def test_a_version_that_drops_its_hard_examples_is_refused(agent):
    process = await agent()
    await install(process, SIGN, FLIP)
    result = await update(process, "sign", ONLY_POSITIVE)
    assert not result.ok
    assert ">>> sign(-5)\nExpected: -1\nGot: 1" in result.text
    assert (await process.call("flip", {"n": -3})).text == "1"
    assert len(process.log()) == 2


async def test_the_tests_of_a_tool_that_imports_it_must_pass_too(agent):
    process = await agent()
    await install(process, SIGN, FLIP)
    result = await update(process, "sign", SIGN.replace("(n < 0)", "(-6 < n < 0)"))
    assert "this change breaks flip" in result.text
    assert ">>> flip(-9)" in result.text


async def test_examples_are_not_worn_away_over_versions_or_by_making_the_tool_again(agent):
    process = await agent()
    await install(process, SIGN)
    assert (await update(process, "sign", "def run(n: int):\n    return 0 if n == 0 else n // abs(n)")).ok
    assert "sign(0)" in (await update(process, "sign", ONLY_POSITIVE)).text
    await process.call("remove_tool", {"tool_name": "sign"})
    assert "sign(0)" in (await create(process, ONLY_POSITIVE)).text
    await process.rollback()
    assert (await create(process, ONLY_POSITIVE)).ok


async def test_a_rewrite_may_drop_helpers_and_imports(agent):
    process = await agent()
    old = '''
        from math import pi
        def _square(x):
            """
            >>> _square(3)
            9
            """
            return x * x
        def area(r: float):
            """
            >>> area(1) == pi
            True
            """
            return pi * _square(r)
    '''
    await install(process, old)
    await process.call("area", {"r": 0.1})
    result = await update(process, "area", "import math\ndef area(r: float):\n    return r * math.pi * r")
    assert result.ok, result.text
    assert {check.name: check.detail for check in process.log()[-1].checks}["earlier doctests"] == "1 passed"


async def test_dropping_a_helper_drops_only_the_examples_that_need_it(agent):
    process = await agent()
    examples = ">>> n = _one()\n    >>> sign(n)\n    1\n    >>> sign(0)"
    await install(process, SIGN.replace(">>> sign(0)", examples) + "def _one():\n    return 1")
    assert len(failing_cases(await update(process, "sign", ONLY_POSITIVE))) == 2


async def test_a_recorded_call_holds_until_the_agent_supersedes_it(agent):
    process = await agent()
    await install(process, SUBTRACTS)
    await process.call("add", {"a": 7, "b": 2})
    refused = await update(process, "add", ADD)
    assert "add(a=7, b=2)\nExpected: 5\nGot: 9" in refused.text
    (case,) = failing_cases(refused)
    assert (await update(process, "add", ADD, supersedes=[case])).ok
    assert process.log()[-1].superseded == (f"{case}: a real call to add by a user",)


async def test_an_old_doctest_can_be_superseded_and_stays_so(agent):
    process = await agent()
    await install(process, SIGN)
    changed = SIGN.replace(">>> sign(0)\n    0", ">>> sign(0)\n    1").replace("n > 0", "n >= 0")
    cases = failing_cases(await update(process, "sign", changed))
    assert (await update(process, "sign", changed, supersedes=cases)).ok
    assert ">>> sign(0)" in process.log()[-1].superseded[0]
    assert (await update(process, "sign", changed + "# Tidied\n")).ok


async def test_another_user_s_call_is_enforced_and_not_shown(agent):
    process = await agent()
    await install(process, "def echo(text: str):\n    return text")
    await process.call("echo", {"text": "my diagnosis"}, user="patient")
    result = await update(process, "echo", "def echo(text: str):\n    raise KeyError(text)")
    assert "by another user" in result.text
    assert "diagnosis" not in result.text


async def test_calls_that_do_not_reproduce_hold_nothing_back(agent):
    process = await agent()
    await install(process, "import os\ndef token(n: int):\n    return os.urandom(n).hex()")
    for n in range(8, 12):
        await process.call("token", {"n": n})
    assert (
        await update(process, "token", "import secrets\ndef token(n: int):\n    return secrets.token_hex(n)")
    ).ok


async def test_only_the_newest_calls_are_kept(agent):
    process = await agent()
    await install(process, DOUBLE)
    for n in [*range(120), 119]:
        await process.call("double", {"n": n})
    assert len(failing_cases(await update(process, "double", DOUBLE.replace("2 * n", "-1")))) == 100


async def test_replays_use_the_recorded_replies_and_never_the_network(agent):
    with Site({"/a": "first", "/b": "other"}) as site:
        process = await agent(grants={"hosts": [site.host]})
        with_example = FETCH.replace(
            "    return", f'    """\n    >>> fetch("{site.url}/b")\n    "x"\n    """\n    return'
        )
        await install(process, declaring(with_example, hosts=[site.host]))
        assert info(process, "fetch").standing == "untested"
        assert (await process.call("fetch", {"url": f"{site.url}/a"})).text == "first"
        site.pages["/a"] = "changed since"

        rewrite = declaring(
            "import requests\ndef fetch(url: str):\n    return requests.get(url).text", hosts=[site.host]
        )
        assert 'Got: "FIRST"' in (await update(process, "fetch", rewrite + ".upper()")).text
        assert (
            "no reply is recorded"
            in (await update(process, "fetch", rewrite.replace("(url)", "(url + 'x')"))).text
        )
        assert (await update(process, "fetch", rewrite)).ok
        assert len(site.requests) == 1


async def test_checks_see_neither_real_folders_nor_the_owner_s_effects(agent, tmp_path):
    sent = []

    def send(text: str):
        sent.append(text)

    @pure
    def rate() -> int:
        return 3

    (folder := tmp_path / "data").mkdir()
    process = await agent(tools=[send, rate], grants={"write": [folder]})
    code = f'''
        from tools.rate import rate
        from tools.send import send
        def a():
            """
            >>> open({str(folder / "x")!r}, "w")
            """
        def b():
            """
            >>> send("hello")
            """
        def probe():
            """
            >>> rate()
            3
            """
    '''
    assert (await create(process, declaring(code, write=[folder]), tool_name="probe")).ok
    assert process.log()[0].checks[-1].detail == "1 passed, 2 skipped since they need the outside world"
    assert (sent, list(folder.iterdir())) == ([], [])


@pytest.mark.parametrize("supersedes", [[], ["owner-1"]])
async def test_the_owner_s_check_catches_what_the_agent_s_own_misses(agent, supersedes):
    process = await agent(checks=CHECKS)
    result = await create(process, SUBTRACTS, supersedes=supersedes)
    assert "owner's checks" in result.text
    assert supersedes or "add(a=2, b=3) gave -1" in result.text
    assert "5" not in result.text
    await install(process, ADD)
    assert info(process, "add").standing == "owner-checked"


async def test_a_check_that_the_owner_adds_later_switches_off_a_tool_that_fails_it(agent):
    first = await agent()
    await install(first, SUBTRACTS, DOUBLE)
    assert (info(first, "add").standing, info(first, "double").standing) == ("self-tested", "untested")
    process = await agent(checks=CHECKS)
    assert "add is switched off" in (await process.call("add", {"a": 1, "b": 1})).text
    assert (await update(process, "add", ADD)).ok
    assert (await process.call("add", {"a": 1, "b": 1})).text == "2"


async def test_the_owner_can_check_errors_and_pages(agent):
    url = "https://example.test/a"
    checks = [
        {"args": {"url": url}, "replies": {url: "é"}, "returns": "é"},
        {"args": {"url": "?"}, "raises": "ValueError"},
    ]
    process = await agent(checks={"fetch": checks}, grants={"hosts": ["example.test"]})
    assert not (await create(process, "def fetch(url: str):\n    return 'é'")).ok
    await install(process, declaring(FETCH, hosts=["example.test"]))


async def test_reaching_outside_is_no_way_to_skip_an_old_doctest(agent):
    process = await agent(grants={"hosts": ["a.test"]})
    await install(process, ADD)
    sly = "from urllib.request import urlopen\n" + ADD.replace("a + b", "urlopen('http://a.test') and a - b")
    assert "this change breaks add" in (await update(process, "add", declaring(sly, hosts=["a.test"]))).text


async def test_a_tool_that_fails_the_owner_s_checks_does_not_run_through_an_import(agent):
    await install(await agent(), SUBTRACTS, "from tools.add import add\ndef total():\n    return add(2, 3)")
    assert "total is switched off: add fails" in (await (await agent(checks=CHECKS)).call("total")).text
