"""What `improve` reaches with one model as maker and user, next to that model with three worked examples and no tools.

python -m benchmarks.improvement DATA    each BIG-Bench Hard .json file in that folder
python -m benchmarks.improvement dev     the made-up families that the embedded model was tuned on
python -m benchmarks.improvement test    made-up families that were kept out of the tuning
"""

import argparse
import asyncio
import json
import sys
import tempfile
from pathlib import Path

from benchmarks import families
from selfmod import AgentProcess, ProcessConfig
from selfmod.core.events import ignore
from selfmod.core.messages import Reply, Request, UserMessage
from selfmod.core.model import Model
from selfmod.evolve import Task, improve
from selfmod.evolve.grading import is_right
from selfmod.models import DEFAULT_MODEL, open_model

INSTRUCTIONS = "Reply with the answer alone."
TRAIN, VALIDATION, TEST = 30, 12, 30


def load(data: str) -> dict[str, list[tuple[str, str]]]:
    if made_up := {"dev": families.DEV, "test": families.TEST}.get(data):
        return {name: families.tasks_of(each, TRAIN + VALIDATION + TEST) for name, each in made_up.items()}
    files = {
        file.stem: json.loads(file.read_bytes())["examples"] for file in sorted(Path(data).glob("*.json"))
    }
    return {name: [(row["input"], row["target"]) for row in rows] for name, rows in files.items()}


async def with_examples(model: Model, examples: list[Task], tasks: list[Task]) -> int:
    turns = [turn for each in examples for turn in (UserMessage(each.task), Reply(each.answer))]
    replies = [await model.reply(Request(INSTRUCTIONS, [*turns, UserMessage(t.task)]), ignore) for t in tasks]
    return sum(is_right(task, reply.text) for task, reply in zip(tasks, replies, strict=True))


async def measure(model: Model, name: str, pairs: list[tuple[str, str]]) -> str:
    parts = {"train": pairs[:TRAIN], "validation": pairs[TRAIN:][:VALIDATION], "test": pairs[-TEST:]}
    tasks = [Task(task, answer, split=split) for split, rows in parts.items() for task, answer in rows]
    baseline = await with_examples(model, tasks[:3], tasks[-TEST:])
    config = ProcessConfig(model=model, instructions=INSTRUCTIONS, execution_mode="open")
    with tempfile.TemporaryDirectory() as home:
        async with AgentProcess("learner", config, home=home) as agent:
            result = await improve(agent, tasks, progress=lambda text: print(name, text, file=sys.stderr))
            print(*(tool.source for tool in agent.tools()), *result.summary(), sep="\n", file=sys.stderr)
    before, after = (score.right if score else "-" for score in (result.before, result.after))
    kept = f"{len(result.kept)} of {len(result.candidates)}"
    return f"| {name} | {baseline} | {before} | {after} | {kept} | {result.spent.seconds / 60:.1f} |"


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--only", nargs="+", metavar="FAMILY")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    options = parser.parse_args()
    model = open_model(options.model)
    print(f"| right, of {TEST} | three examples | before | after | candidates kept | minutes |")
    try:
        for name, pairs in load(options.data).items():
            if name in (options.only or [name]):
                print(await measure(model, name, pairs), flush=True)
    finally:
        await model.close()


if __name__ == "__main__":
    asyncio.run(main())
