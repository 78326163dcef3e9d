import pytest

from selfmod.testing import call, last_text
from tests.support.agents import ADD, constant, create, install, offered, until


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("def f(:\n    pass", "line 1: SyntaxError"),
        ("def f(): pass\nreturn 1", "outside function"),
        ("raise KeyError('at import')\ndef f(): pass", "KeyError: 'at import'"),
        ("import sys\nsys.exit(3)\ndef f(): pass", "SystemExit"),
        ("import os\nos._exit(3)\ndef f(): pass", "does not load"),
        ("while True: pass\ndef f(): pass", "stopped after 1.5 seconds"),
        (
            "def f(s):\n    return hashlib.md5(s)",
            "line 2: name 'hashlib' is not defined. Add `import hashlib`",
        ),
        ("def f(s):\n    return datetime.strptime(s, '%Y')", "Add `from datetime import datetime`"),
        ("def f():\n    return datetime.date.today()", "Add `import datetime`"),
        ("def f(a: List[int]):\n    return gcd(*a)", "Add `from math import gcd`"),
        ("def f(total):\n    return totl", "Did you mean total?"),
        ("def f():\n    import left_pad", "line 2: no module named 'left_pad'"),
        ("from tools.nope import nope\ndef f(): pass", "the tool nope, which does not exist"),
        pytest.param(
            "def f(): return " + ",".join(f"w{n}" for n in range(9000)), "'w4' is not defined", id="many"
        ),
        pytest.param("def f(n=0x" + "f" * 4000 + "): pass", "too large", id="huge-default"),
        pytest.param("def f(n: '" + "-" * 20_000 + "1'): pass", "too large", id="deep-annotation"),
        (ADD.replace("a + b", "a - b"), ">>> add(2, 3)\nExpected: 5\nGot: -1"),
        (ADD.replace("a + b", "a // 0"), "ZeroDivisionError"),
    ],
)
async def test_a_faulty_tool_is_refused_with_its_reason(agent, code, reason):
    process = await agent(sandbox={"seconds": 1.5})
    result = await create(process, code)
    assert not result.ok
    assert result.text.startswith("Refused: ")
    assert reason in result.text
    assert process.log() == []


async def test_the_checks_are_on_record(agent):
    process = await agent()
    await install(process, ADD)
    checks = [(check.name, check.passed, check.detail) for check in process.log()[0].checks]
    assert checks == [("names", True, ""), ("load", True, ""), ("doctests", True, "1 passed")]


async def test_a_tool_that_stops_loading_is_switched_off_until_it_loads_again(agent):
    # It loads under the memory limit that it was made with, and not under a lower one.
    first = await agent()
    await install(first, "TABLE = bytes(400_000_000)\n" + constant("big", 1), ADD)
    await first.stop()

    process = await agent(
        call("big"), last_text, call("add", a=1, b=2), last_text, sandbox={"memory_mb": 200}
    )
    assert "big no longer loads, so it is switched off" in (await process.ask("Go")).answer
    assert (await process.ask("Go")).answer == "3"
    assert "big" not in offered(process.config.model.requests[-1])
    assert [tool.name for tool in process.tools() if tool.off] == ["big"]
    await process.stop()

    process = await agent()
    await until(lambda: not any(tool.off for tool in process.tools()))
    assert (await process.call("big")).text == "1"
