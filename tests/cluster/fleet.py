"""Real workers and servers that share a database and a Temporal queue. Each has a home of its own."""

import os
import secrets
import subprocess
from contextlib import ExitStack
from itertools import count
from pathlib import Path

from tests.support.agents import COMMAND, selfmod
from tests.support.provider import SPECS, Provider
from tests.support.served import Served, wait_for, write_manifest


class Fleet(ExitStack):
    def __init__(self, folder: Path, postgres, temporal, script):
        super().__init__()
        self.folder, self.postgres, self.database = folder, postgres, postgres.new_database()
        self.queue, self.log, self._homes = secrets.token_hex(4), folder / "log", count()
        (folder / "agents").mkdir()
        self.provider = self.enter_context(Provider(script))
        self.env = self.provider.env | {
            "SELFMOD_DATABASE_URL": postgres.url(self.database),
            "SELFMOD_TEMPORAL": temporal.address,
        }

    def agent(self, name, **keys):
        return write_manifest(
            self.folder / "agents", name, **{"model": SPECS["chat"], "execution_mode": "open"} | keys
        )

    def worker(self, *options, wait=True):
        """Its requests to the model carry its `label`, as their organization."""
        number = next(self._homes)
        own = {"SELFMOD_HOME": str(self.folder / f"home{number}"), "OPENAI_ORG_ID": f"worker{number}"}
        command = [*COMMAND, "worker", self.folder / "agents", "--queue", self.queue, *map(str, options)]
        with self.log.open("a") as errors:
            process = subprocess.Popen(
                command, env=os.environ | self.env | own, stdout=subprocess.PIPE, stderr=errors, text=True
            )
        process.label = own["OPENAI_ORG_ID"]
        self.enter_context(process)
        self.callback(process.kill)
        if wait:
            self.ready(process)
        return process

    def workers(self, number, *options):
        started = [self.worker(*options, wait=False) for _ in range(number)]
        return [self.ready(each) for each in started]

    def ready(self, worker):
        assert worker.stdout.readline().startswith("Working"), self.log.read_text()
        return worker

    def server(self):
        home = self.folder / f"home{next(self._homes)}"
        return self.enter_context(Served(self.folder / "agents", home=home, log=self.log, env=self.env))

    def command(self, *arguments):
        return selfmod(*arguments, env=self.env | {"SELFMOD_HOME": str(self.folder / "owner")}, timeout=60)

    def query(self, statement):
        return self.postgres.execute(statement, self.database)

    def settle(self, seconds=60):
        unfinished = "SELECT count(*) FROM runs WHERE status IN ('queued', 'running', 'waiting')"
        wait_for(lambda: self.query(unfinished) == [(0,)], seconds, every=0.2)
