"""Plants single faults in the HumanEval solutions, submits each as an update, and counts the gate's refusals.

python benchmarks/mutants.py FOLDER    # FOLDER holds HumanEval.jsonl.gz (OpenAI, MIT licence)

Each solution is first called on a random half (rounded up) of its tests' distinct inputs. A variant is faulty if it
fails the full tests. Those run with time and memory limits but otherwise unconfined, so use only data that you trust.
"""

import argparse
import ast
import asyncio
import difflib
import json
import random
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from humaneval import Problem, load, register
from variants import mutants, rewrites

from selfmod import AgentProcess, ProcessConfig, SandboxConfig

SEED = 0
MUTANTS_EACH = 3
SECONDS = 2
AGENTS_AT_ONCE = 3
STATIC = ("static", "load")
SIGNS = {
    "does not load": "load",
    "doctests failed in": "doctests",
    "\ndoctest-": "earlier doctests",
    "this change breaks": "recorded calls",
}
FULL_TESTS = f"""
import json, random, resource, sys
resource.setrlimit(resource.RLIMIT_CPU, ({SECONDS}, {SECONDS}))
resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
tests, variant, name = json.load(sys.stdin)
reference, candidate = dict(), dict()
exec(tests, reference)
exec(variant, candidate)
random.seed(0)
reference["check"](candidate[name])
"""


@dataclass(frozen=True)
class Outcome:
    """`refusal` is the gate's message, and empty if it accepted. `change` is the lines that differ."""

    problem: str
    is_mutant: bool
    kind: str
    change: str
    faulty: bool
    refusal: str

    @property
    def check(self) -> str:
        return next((check for sign, check in SIGNS.items() if sign in self.refusal), "static")


def passes_full_tests(problem: Problem, source: str) -> bool:
    job = json.dumps([f"{problem.source}\n{problem.test}", source, problem.name])
    command = [sys.executable, "-I", "-S", "-c", FULL_TESTS]
    return subprocess.run(command, input=job, text=True, capture_output=True).returncode == 0


def difference(source: str, variant: str) -> str:
    lines = difflib.unified_diff(ast.unparse(ast.parse(source)).splitlines(), variant.splitlines(), n=0)
    return " ".join(" ".join(line for line in list(lines)[2:] if line[0] != "@").split())[:200]


async def submit(process: AgentProcess, name: str, source: str) -> str:
    """Why the update was refused. One that is accepted is undone."""
    before = process.log()[-1].generation
    result = await process.call(
        "update_tool", {"tool_name": name, "python_code": source, "reason": "Tidy it"}
    )
    if result.ok:
        await process.revert(before + 1)
    return "" if result.ok else result.text


async def measure(problem: Problem, home: str, slots: asyncio.Semaphore) -> list[Outcome]:
    chance = random.Random(f"{SEED} {problem.id}")
    config = ProcessConfig(execution_mode="open", sandbox=SandboxConfig(seconds=SECONDS))
    inputs = list({json.dumps(arguments): arguments for arguments, _ in problem.cases()}.values())
    outcomes = []
    async with slots, AgentProcess(problem.id.replace("/", "-"), config, home=home) as process:
        source, _ = await register(process, problem)
        for arguments in chance.sample(inputs, (len(inputs) + 1) // 2):
            if not (result := await process.call(problem.name, arguments)).ok:
                print(f"{problem.id}: a real call failed, and is not recorded: {result.text}")
        possible = mutants(source)
        chosen = chance.sample(possible, min(MUTANTS_EACH, len(possible)))
        for is_mutant, variants in ((True, chosen), (False, rewrites(source, problem.name))):
            for kind, variant in variants:
                faulty = not await asyncio.to_thread(passes_full_tests, problem, variant)
                refusal = await submit(process, problem.name, variant)
                outcomes.append(
                    Outcome(problem.id, is_mutant, kind, difference(source, variant), faulty, refusal)
                )
    return outcomes


def refused(outcomes: list[Outcome]) -> str:
    count = sum(bool(outcome.refusal) for outcome in outcomes)
    return f"{count} of {len(outcomes)} refused ({count / max(len(outcomes), 1):.1%})"


def report(outcomes: list[Outcome]) -> None:
    for o in outcomes:
        if o.faulty and not o.is_mutant:
            print(f"LEFT OUT {o.problem}, {o.kind}: it fails the full tests")
        elif o.faulty != bool(o.refusal):
            verdict = "MISSED" if o.faulty else "REFUSED"
            print(f"{verdict} {o.problem}, {o.kind}: {o.change} {' '.join(o.refusal.split())[:300]}".strip())
    planted = [o for o in outcomes if o.is_mutant]
    faulty = [o for o in planted if o.faulty]
    rewritten = [o for o in outcomes if not o.is_mutant]
    print(f"{len(planted)} mutants of {len({o.problem for o in planted})} solutions, seed {SEED}.")
    print(f"Mutants that fail the full tests: {refused(faulty)}")
    for check, count in Counter(o.check for o in faulty if o.refusal).most_common():
        print(f"  by {check}: {count}")
    loading = [o for o in faulty if not o.refusal or o.check not in STATIC]
    print(f"  of those that pass the static and load checks: {refused(loading)}")
    print(f"Mutants that pass the full tests: {refused([o for o in planted if not o.faulty])}")
    print(f"Rewrites that pass the full tests: {refused([o for o in rewritten if not o.faulty])}")
    print(f"Rewrites left out for failing the full tests: {sum(o.faulty for o in rewritten)}")


async def main(folder: Path) -> None:
    slots = asyncio.Semaphore(AGENTS_AT_ONCE)
    with tempfile.TemporaryDirectory() as home:
        results = await asyncio.gather(*(measure(problem, home, slots) for problem in load(folder)))
    report([outcome for outcomes in results for outcome in outcomes])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    asyncio.run(main(parser.parse_args().folder))
