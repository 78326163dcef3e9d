"""Sets up .venv from the lock file, with nothing but Python, then runs something in it.

python3 dev.py run "TASK"    any selfmod command
python3 dev.py test          the tests; further arguments go to pytest
python3 dev.py               only the set-up
"""

import compileall
import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / "bin" / "python"


def set_up() -> None:
    lock, stamp = ROOT / "requirements.lock", VENV / "installed"
    wanted = hashlib.sha256(
        lock.read_bytes() + (ROOT / "pyproject.toml").read_bytes() + bytes(ROOT)
    ).hexdigest()
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Setting up {VENV}. This happens once.", file=sys.stderr)
    venv.create(VENV, with_pip=True, symlinks=True)
    pip = [str(PYTHON), "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-deps"]
    if subprocess.call([*pip, "-r", str(lock), "-e", str(ROOT)], stdout=sys.stderr):
        sys.exit("The install failed; pip says why above.")
    stamp.write_text(wanted)


def main(arguments: list[str]) -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("selfmod needs Python 3.11 or newer.")
    set_up()
    if arguments[:1] == ["test"]:
        os.chdir(ROOT)
        compileall.compile_dir("src", quiet=1)  # Many tests start processes, which would each compile it.
        os.execv(PYTHON, [str(PYTHON), "-m", "pytest", "-n", "2", *arguments[1:]])
    elif arguments:
        os.execv(PYTHON, [str(PYTHON), "-P", "-m", "selfmod", *arguments])


if __name__ == "__main__":
    main(sys.argv[1:])
