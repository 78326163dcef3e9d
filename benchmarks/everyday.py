"""How often the agent gets everyday tasks right when it may write tools, and when it has none.

python benchmarks/everyday.py [TASKS.jsonl] [--only tools|none] [--model SPEC]

The default file is not held out: most of its tasks have a twin in everyday-dev.jsonl, on which the prompts were tuned.
"""

import argparse
import asyncio
import json
import re
import statistics
import tempfile
import time
from decimal import Decimal
from pathlib import Path

import selfmod
from selfmod.core.model import Model
from selfmod.models import DEFAULT_MODEL, open_model

MODES = {"tools": "open", "none": "strict"}
NUMBER = re.compile(r"(?<![\w.])-?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?(?:[eE][-+]?\d+)?")


def numbers(text: str) -> list[Decimal]:
    return [Decimal(number.replace(",", "")) for number in NUMBER.findall(text.replace("\u2212", "-"))]


def is_right(task: str, answer: str | int | float, reply: str) -> bool:
    """Text must occur in the reply. A number must be the reply's conclusion, so a list of guesses fails.

    The conclusion is the last number that the task does not itself contain, else simply the last number.
    """
    if isinstance(answer, str):
        return re.search(rf"(?<!\w){re.escape(answer)}(?!\w)", reply, re.IGNORECASE) is not None
    stated, given = numbers(reply), numbers(task)
    fresh = [number for number in stated if number not in given]
    expected = Decimal(str(answer))
    tolerance = abs(expected) / 1000 if isinstance(answer, float) else 0
    if not fresh and stated.count(expected) > given.count(expected):
        return True
    return any(abs(number - expected) <= tolerance for number in (fresh or stated)[-1:])


async def attempt(model: Model, mode: str, task: str) -> tuple[str, float]:
    config = selfmod.ProcessConfig(model=model, execution_mode=mode)
    with tempfile.TemporaryDirectory() as home:
        async with selfmod.AgentProcess("everyday", config, home=Path(home)) as process:
            started = time.perf_counter()
            run = await process.ask(task)
            return run.answer or run.error, time.perf_counter() - started


async def measure(tasks_file: Path, arms: list[str], spec: str) -> None:
    tasks = [json.loads(line) for line in tasks_file.read_text("utf-8").splitlines() if line.strip()]
    model = open_model(spec)
    summaries = []
    try:
        await model.context_window(lambda event: None)  # Loading is no part of any task's time.
        for arm in arms:
            right, times = 0, []
            for task in tasks:
                reply, seconds = await attempt(model, MODES[arm], task["task"])
                passed = is_right(task["task"], task["answer"], reply)
                right += passed
                times.append(seconds)
                verdict = "right" if passed else "WRONG"
                print(f"{arm:5} {verdict} {seconds:5.1f} s  {task['task']}  {reply[-120:]!r}", flush=True)
            share, median = right / len(tasks), statistics.median(times)
            summaries.append(f"{arm}: {right} of {len(tasks)} right ({share:.0%}), median {median:.1f} s")
    finally:
        await model.close()
    print("\n".join(summaries))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    default = Path(__file__).parent / "tasks" / "everyday-test.jsonl"
    parser.add_argument("tasks", nargs="?", type=Path, default=default)
    parser.add_argument("--only", choices=list(MODES), help="run one arm")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    options = parser.parse_args()
    asyncio.run(measure(options.tasks, [options.only] if options.only else list(MODES), options.model))


if __name__ == "__main__":
    main()
