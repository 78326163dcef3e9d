"""Puts every HumanEval solution through `create_tool`, and runs its problem's tests against the tool.

python benchmarks/humaneval.py FOLDER    # FOLDER holds HumanEval.jsonl.gz (OpenAI, MIT licence)

The problems' tests run in this process, unconfined, so use only data that you trust.
"""

import argparse
import ast
import asyncio
import gzip
import inspect
import json
import random
import statistics
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from selfmod import AgentProcess, ProcessConfig


@dataclass(frozen=True)
class Problem:
    id: str
    name: str
    source: str
    test: str

    def check(self, candidate: Callable[[dict[str, Any]], Any]) -> None:
        """Run the problem's tests on a function of named arguments. Raises if one fails."""
        scope: dict[str, Any] = {}
        exec(self.source + "\n" + self.test, scope)
        signature = inspect.signature(scope[self.name])
        random.seed(0)
        scope["check"](lambda *given, **named: candidate(dict(signature.bind(*given, **named).arguments)))

    def cases(self) -> list[tuple[dict[str, Any], Any]]:
        """The arguments that the tests pass, each with what the solution returns for them."""
        scope: dict[str, Any] = {}
        exec(self.source, scope)
        cases = []

        def record(arguments: dict[str, Any]) -> Any:
            sent = json.loads(json.dumps(arguments))
            cases.append((sent, scope[self.name](**arguments)))
            return cases[-1][1]

        self.check(record)
        return cases


def load(folder: Path) -> list[Problem]:
    with gzip.open(folder / "HumanEval.jsonl.gz", "rt") as lines:
        rows = [json.loads(line) for line in lines]
    return [
        Problem(r["task_id"], r["entry_point"], r["prompt"] + r["canonical_solution"], r["test"])
        for r in rows
    ]


def without_examples(source: str) -> str:
    module = ast.parse(source)
    for node in ast.walk(module):
        if isinstance(node, ast.FunctionDef) and (docstring := ast.get_docstring(node)):
            node.body[0] = ast.Expr(ast.Constant(docstring.split(">>>")[0]))
    return ast.unparse(module)


async def register(process: AgentProcess, problem: Problem) -> tuple[str, str]:
    """The source that was accepted, and why the original was refused, if it was."""
    first = await process.call("create_tool", {"python_code": problem.source, "tool_name": problem.name})
    if first.ok:
        return problem.source, ""
    source = without_examples(problem.source)
    second = await process.call("create_tool", {"python_code": source, "tool_name": problem.name})
    if "doctest" not in first.text or not second.ok:
        raise SystemExit(f"{problem.id}: {first.text}\n{second.text}")
    return source, first.text


def matches(text: str, expected: Any) -> bool:
    """Results cross the sandbox as JSON, where a tuple is a list."""
    return text == (expected if isinstance(expected, str) else json.dumps(expected, ensure_ascii=False)) or (
        not isinstance(expected, str) and json.loads(text) == json.loads(json.dumps(expected))
    )


async def main(folder: Path) -> None:
    problems = load(folder)
    right, calls, refusals, seconds = 0, 0, [], []
    with tempfile.TemporaryDirectory() as home:
        async with AgentProcess("humaneval", ProcessConfig(execution_mode="open"), home=home) as process:
            for problem in problems:
                started = time.perf_counter()
                _, refusal = await register(process, problem)
                seconds.append(time.perf_counter() - started)
                if refusal:
                    refusals.append(refusal)
                    print(f"{problem.id}: {' '.join(refusal.split())[:230]}")
                wrong = []
                for arguments, expected in problem.cases():
                    result = await process.call(problem.name, arguments)
                    calls += 1
                    if not (result.ok and matches(result.text, expected)):
                        wrong.append(
                            f"{problem.id} WRONG: {arguments} gave {result.text!r}, not {expected!r}"
                        )
                right += not wrong
                print(*wrong[:1], end="\n" if wrong else "")
                await process.rollback()  # Some problems share a name.
    malformed = sum("malformed" in refusal for refusal in refusals)
    print(f"{right} of {len(problems)} tools gave the right result on every test input ({calls:,} calls).")
    print(
        f"Refused at first: {len(refusals) - malformed} for failing doctests, {malformed} for malformed ones."
    )
    print(f"create_tool took {statistics.median(seconds) * 1000:.1f} ms at the median.")
    raise SystemExit(right != len(problems))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    asyncio.run(main(parser.parse_args().folder))
