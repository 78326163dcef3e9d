"""Real PostgreSQL and Temporal servers, on loopback, for as long as the tests need them."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import suppress
from itertools import count
from pathlib import Path

from tests.support.served import wait_for

ROOT = Path(__file__).parents[2]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _program(name, *folders):
    found = shutil.which(name, path=os.pathsep.join([*map(str, folders), os.environ["PATH"]]))
    assert found, f"{name} is not installed. .ci/run shows how to install it."
    return found


class Postgres:
    """PostgreSQL refuses to run as root, so root runs it as `nobody`."""

    def __init__(self):
        self._folder, self._port, self._names = (
            Path(tempfile.mkdtemp(prefix="selfmod-pg-")),
            free_port(),
            count(),
        )
        self._user = "nobody" if os.geteuid() == 0 else None
        self._options = f"-h 127.0.0.1 -p {self._port} -k ''"

    def __enter__(self):
        if self._user:
            shutil.chown(self._folder, self._user)
        # A locale that does not sort by bytes, as most servers have.
        self._run(
            "initdb",
            "-U",
            "selfmod",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "--no-sync",
            "--locale=C.UTF-8",
            "--locale-provider=icu",
            "--icu-locale=en",
        )
        self.start()
        return self

    def __exit__(self, *_):
        with suppress(subprocess.CalledProcessError):
            self.stop()
        shutil.rmtree(self._folder)

    def start(self):
        self._run("pg_ctl", "start", "-w", "-l", self._folder / "log", "-o", self._options)

    def stop(self):
        """As a crash does."""
        self._run("pg_ctl", "stop", "-w", "-m", "immediate")

    @property
    def pid(self):
        return int((self._folder / "data" / "postmaster.pid").read_text().split()[0])

    def url(self, database):
        return f"postgresql://selfmod@127.0.0.1:{self._port}/{database}"

    def execute(self, statement, database="postgres"):
        import psycopg

        with psycopg.connect(self.url(database), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def new_database(self):
        self.execute(f"CREATE DATABASE {(name := f'test{next(self._names)}')}")
        return name

    def program(self, name):
        return _program(name, *sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True))

    def _run(self, name, *arguments):
        command = [self.program(name), "-D", self._folder / "data", *arguments]
        subprocess.run(command, user=self._user, cwd=self._folder, check=True, stdout=subprocess.DEVNULL)


class Temporal:
    """The development server. With a `file`, it keeps its state across a restart."""

    def __init__(self, file=None):
        self._port, self._file = free_port(), file
        self.address = f"127.0.0.1:{self._port}"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        program = _program("temporal", ROOT / ".cluster" / "bin")
        options = ["--headless", "--ip", "127.0.0.1", "--port", str(self._port), "--log-level", "never"]
        options += ["--db-filename", self._file, "--sqlite-pragma", "journal_mode=WAL"] if self._file else []
        self.process = subprocess.Popen([program, "server", "start-dev", *options], stdout=subprocess.DEVNULL)
        probe = [program, "workflow", "list", "--address", self.address, "--limit", "1"]
        wait_for(lambda: subprocess.run(probe, capture_output=True).returncode == 0)

    def stop(self):
        self.process.kill()
        self.process.wait()
