"""Runs the doctests of the tools in this folder, with plain Python: `python check.py [TOOL...]`.

Outside selfmod there is no sandbox: the tools run as you, so read them first.
"""

import doctest
import importlib
import re
import sys
from pathlib import Path


def main(names: list[str]) -> int:
    leniency = importlib.import_module("checking")

    class Checker(doctest.OutputChecker):
        def check_output(self, want: str, got: str, optionflags: int) -> bool:
            raised = re.match(r"[\w.]+(:|$)", want) and re.match(r"tools\.\w+\.", got)
            return bool((leniency.same_error if raised else leniency.agrees)(want, got, optionflags))

    runner, broken = doctest.DocTestRunner(Checker(), verbose=False), 0
    for file in sorted(Path(__file__).with_name("tools").glob("[!_]*.py")):
        if (not names or file.stem in names) and ">>>" in file.read_text("utf-8"):
            try:
                module = importlib.import_module(f"tools.{file.stem}")
            except ImportError as error:
                print(f"{file.stem} does not load: {error}")
                broken += not (error.name or "").startswith("tools.")  # That one exists only inside selfmod.
                continue
            for test in doctest.DocTestFinder().find(module):
                runner.run(test)
    print(f"{runner.tries - runner.failures} of {runner.tries} examples passed.")
    return int(bool(runner.failures or broken or not runner.tries))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
