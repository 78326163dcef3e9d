"""The README's first command, on the real embedded model."""

import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.agents import selfmod


@pytest.mark.slow
def test_the_embedded_model_writes_a_tool_and_a_second_process_reuses_it():
    no_keys = {name: value for name, value in os.environ.items() if not name.endswith("_API_KEY")}
    for text in ("hello world", "good morning"):
        command = [sys.executable, "dev.py", "run", f'What is the SHA-256 hash of "{text}"?']
        run = subprocess.run(
            command, cwd=Path(__file__).parents[1], env=no_keys, capture_output=True, text=True
        )
        assert hashlib.sha256(text.encode()).hexdigest() in run.stdout, run.stderr
        assert ("create_tool" in run.stderr) == (text == "hello world")
        assert len(json.loads(selfmod("log", "--json").stdout)) == 1
