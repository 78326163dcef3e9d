"""Whatever agent code does, the host gets an outcome and the worker object lives on."""

import json
from dataclasses import replace

import pytest

from selfmod.sandbox.guest import protocol
from tests.sandbox.support import PID, SCOPE, dies, run, tool, value

pytestmark = pytest.mark.asyncio(loop_scope="module")

IMPORTS = "import ctypes, itertools, os, signal, sys, threading, time\n"
BRIEF = replace(SCOPE, seconds=0.3)


@pytest.mark.parametrize(
    ("body", "fault", "words"),
    [
        ("raise KeyError('k')", "exception", "KeyError: 'k'"),
        ("raise KeyboardInterrupt", "exception", "KeyboardInterrupt"),
        ("exit(3)", "exception", "SystemExit: 3"),
        ("input()", "exception", "as a parameter"),
        ("f()", "exception", "RecursionError"),
        ("x = []; x.append(x); return x", "exception", "contains itself"),
        ("os._exit(7)", "crash", "status 7"),
        ("ctypes.string_at(0)", "crash", "signal 11"),
        ("os.abort()", "crash", "signal 6"),
        ("bytearray(4 << 30)", "memory", "1024 MB"),
        ("return 'x' * 50_000_000", "output", "larger than 1,000,000 bytes"),
        ("return itertools.repeat('many words')", "output", "larger than"),
        ("while True: print('x' * 99)", "output", "printed more than"),
        ("os.write(2, b'x' * 1_000_001)", "output", "printed more than"),
        ("os.close(3)", "crash", "closed its channel"),
        ("os.close(3); time.sleep(99)", "crash", "closed its channel"),
        ("os.write(3, b'garbage')", "crash", "invalid message"),
        (f"os.write(3, {protocol.HEADER.pack(protocol.MAGIC, 2**32 - 1)})", "output", "4,294,967,295 bytes"),
    ],
)
async def test_a_failing_call_is_an_outcome(sandbox, body, fault, words):
    async with sandbox.worker(SCOPE) as worker:
        outcome = await worker.call(tool(f"{IMPORTS}def f():\n    {body}"), {})
        assert (outcome.fault, words in outcome.error) == (fault, True), outcome.error
        assert len(outcome.error) <= 4000
        assert len(outcome.printed) < 17_000
        assert value(await worker.call(tool("def f(): return 1"), {})) == 1


@pytest.mark.parametrize(
    "body",
    [
        "while True: pass",
        "sum(itertools.repeat(0))",
        "time.sleep(99)",
        "signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals()); sum(itertools.repeat(0))",
    ],
)
async def test_time_runs_out(sandbox, body):
    async with sandbox.worker(replace(SCOPE, seconds=1)) as worker:
        code = tool(f"{IMPORTS}def f():\n    print(os.getpid())\n    {body}")
        assert (await worker.load(code)).fault is None
        outcome = await worker.call(code, {})
        assert outcome.fault == "timeout"
        await dies(int(outcome.printed))


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("def f(:\n  pass", 'File "tools/f.py", line 1'),
        ("x = '\0'", "null bytes"),
        ("raise ValueError('early')", "ValueError: early"),
        ("import sys; sys.exit(2)", "SystemExit: 2"),
        ("import os; os._exit(2)", "status 2"),
        ("x = bytearray(4 << 30)", "MemoryError"),
        ("import nowhere", "No module named 'nowhere'"),
        ("f = 3", "no function `f`"),
    ],
)
async def test_whatever_goes_wrong_on_import_is_a_load_fault(sandbox, source, words):
    async with sandbox.worker(SCOPE) as worker:
        for outcome in (await worker.load(tool(source)), await worker.call(tool(source), {})):
            assert (outcome.fault, words in outcome.error) == ("load", True), outcome.error


async def test_a_hang_on_import_is_a_load_fault(sandbox):
    outcome = await run(sandbox, "while True: pass", BRIEF)
    assert (outcome.fault, "stopped after 0.3 seconds" in outcome.error) == ("load", True)


async def test_a_traceback_shows_only_the_agents_files(sandbox):
    code = tool(
        "from tools.g import g\ndef f():\n    return g()", g="import json\ndef g():\n    json.loads('')"
    )
    outcome = await run(sandbox, code)
    assert outcome.error.splitlines() == [
        "Traceback (most recent call last):",
        '  File "tools/f.py", line 3, in f',
        "    return g()",
        '  File "tools/g.py", line 3, in g',
        "    json.loads('')",
        "json.decoder.JSONDecodeError: Expecting value: line 1 column 1 (char 0)",
    ]
    assert outcome.raised == ("JSONDecodeError", "ValueError", "Exception", "BaseException")


async def test_a_long_error_is_bounded_and_keeps_its_cause(sandbox):
    source = """
        def f():
            try:
                1 / 0
            except Exception as error:
                raise ValueError("\\ud800" * 10**6) from error
    """
    error = (await run(sandbox, source)).error
    assert len(error.encode()) <= 4000
    assert "ZeroDivisionError" in error
    assert error.splitlines()[-1].startswith("ValueError: ?")


@pytest.mark.parametrize(
    "fields",
    [
        '"value": 1',
        '"value": "{"',
        '"value": "NaN"',
        '"value": "1e999"',
        f'"value": "{"9" * 5000}"',
        f'"value": "{"[" * 500 + "]" * 500}"',
        f'"value": {json.dumps(json.dumps(chr(0xD800)))}',
        f'"value": "\\"{"x" * 1_000_001}\\""',
        f'"other": {"[" * 100_000}',
        '"fault": "exception", "error": "\\ud800"',
        '"fault": "invented"',
        '"fault": []',
        '"raised": [1]',
        '"job": 0',
    ],
    ids=lambda fields: fields[:30],
)
async def test_a_forged_answer_is_a_crash(sandbox, fields):
    assert (await _forge(sandbox, fields)).fault == "crash"


async def test_the_forged_answers_differ_from_a_good_one_only_in_their_flaw(sandbox):
    assert value(await _forge(sandbox, '"value": "[5]"')) == [5]


async def _forge(sandbox, fields):
    source = (
        "from selfmod_guest.host import send\nimport time\ndef f(text): send(text.encode()); time.sleep(99)"
    )
    async with sandbox.worker(SCOPE, fresh=True) as worker:
        return await worker.call(tool(source), {"text": f'{{"job": 2, {fields}}}'})


async def test_a_worker_with_a_thread_left_running_is_not_used_again(sandbox):
    source = f"{IMPORTS}def f():\n threading.Thread(target=time.sleep, args=[99]).start(); return os.getpid()"
    pid = value(await run(sandbox, source))
    assert value(await run(sandbox, PID)) != pid
    await dies(pid)


@pytest.mark.parametrize("body", ["sys.stdout.close()", "sys.stdout = None", "os.close(1); os.close(2)"])
async def test_a_job_that_spoils_its_output_does_not_spoil_the_next(sandbox, body):
    async with sandbox.worker(SCOPE) as worker:
        await worker.call(tool(f"{IMPORTS}def f(): {body}"), {})
        assert (await worker.call(tool("def f(): print('hello')"), {})).printed == "hello\n"
