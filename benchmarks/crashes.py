"""Kills a real `selfmod serve`, its sandbox's parent and its workers under load, and checks what it promised.

python benchmarks/crashes.py [KILLS] [SEED]

The model is a script. The code is that of the fault test, so this needs a checkout, and Linux.
"""

import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.server.crashing import crash


def main(kills: int = 1000, seed: int = 0) -> None:
    began = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        figures = crash(Path(folder), kills, seed)
    for name, value in figures.items():
        print(f"{name:<40}{value:>8,}")
    print(f"Nothing was lost, repeated or rejected. It took {time.monotonic() - began:.0f} s.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
