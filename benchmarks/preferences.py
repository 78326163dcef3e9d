"""How often a preference stated in one conversation is in the prompt of a new one, after a restart.

python benchmarks/preferences.py [FILE.jsonl] [--model SPEC]

A line is {"says": "...", "keeps": ["any of these", "substrings"]}. With empty `keeps`, no entry may be saved.

The default file checks that saving works, and gives no rate to quote: the embedded model's worked examples repeat its
subjects, and it has no message that must not be saved.
"""

import argparse
import asyncio
import json
import tempfile
from pathlib import Path

import selfmod
from selfmod.core.model import Model
from selfmod.models import DEFAULT_MODEL, open_model
from selfmod.testing import ScriptedModel


async def converse(model: Model, home: str, message: str) -> str:
    config = selfmod.ProcessConfig(model=model, execution_mode="open")
    async with selfmod.AgentProcess("preferences", config, home=Path(home)) as process:
        run = await process.ask(message)
        return run.answer or run.error


async def system_prompt(home: str) -> str:
    listener = ScriptedModel(otherwise="Hello.")
    await converse(listener, home, "Hello.")
    return listener.requests[0].system


async def measure(file: Path, spec: str) -> None:
    cases = [json.loads(line) for line in file.read_text("utf-8").splitlines() if line.strip()]
    with tempfile.TemporaryDirectory() as home:
        untaught = await system_prompt(home)
    model = open_model(spec)
    results: dict[str, list[bool]] = {"kept": [], "rightly not saved": []}
    try:
        for case in cases:
            with tempfile.TemporaryDirectory() as home:
                reply = await converse(model, home, case["says"])
                # Words that every prompt has prove nothing.
                learned = (await system_prompt(home)).removeprefix(untaught).casefold()
            keeps = case["keeps"]
            passed = any(word.casefold() in learned for word in keeps) if keeps else not learned
            results["kept" if keeps else "rightly not saved"].append(passed)
            print(f"{'right' if passed else 'WRONG'}  {case['says']}  {reply[:80]!r}", flush=True)
    finally:
        await model.close()
    print("\n".join(f"{name}: {sum(each)} of {len(each)}" for name, each in results.items() if each))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    default = Path(__file__).parent / "tasks" / "preferences-test.jsonl"
    parser.add_argument("file", nargs="?", type=Path, default=default)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    options = parser.parse_args()
    asyncio.run(measure(options.file, options.model))


if __name__ == "__main__":
    main()
