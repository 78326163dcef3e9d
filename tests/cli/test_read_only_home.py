"""Commands on a home that cannot be written say so, with no traceback."""

import os
import shutil
import subprocess

import pytest

from selfmod.store import Store
from tests.support.agents import COMMAND

# Without its capabilities, root obeys permissions like anybody else.
AS_A_USER = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []


@pytest.mark.skipif(AS_A_USER and not shutil.which("setpriv"), reason="root can write anywhere")
@pytest.mark.parametrize(
    ("state", "command"),
    [
        ("closed", "run Hi"),
        ("open elsewhere", "run Hi"),
        ("open elsewhere", "mcp"),
        ("missing", "serve --port 0"),
    ],
)
def test_a_read_only_home_gives_a_plain_error(home, state, command):
    store = Store(home)
    if state != "open elsewhere":
        store.close()
    home.chmod(0o500)
    try:
        env = os.environ | {"SELFMOD_HOME": str(home / "new" if state == "missing" else home)}
        done = subprocess.run(
            [*AS_A_USER, *COMMAND, *command.split()],
            env=env,
            input="",
            capture_output=True,
            text=True,
            timeout=60,
        )
    finally:
        home.chmod(0o700)
        store.close()
    assert (done.returncode, "Traceback" in done.stderr, str(home) in done.stderr) == (1, False, True), (
        done.stderr
    )
