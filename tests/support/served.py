"""A real `selfmod serve`, and the means to talk to it."""

import hmac
import json
import os
import subprocess
import time
from pathlib import Path

import httpx2

from tests.support.agents import COMMAND

OWNER, CHAT, SECRET = "owner-token-0123456789", "chat-token-0123456789", "hook-secret"
HOOK = {"type": "webhook", "webhook_path": "/in", "hmac_secret": SECRET}


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def signed(body: bytes, key=None):
    signature = hmac.new(SECRET.encode(), body, "sha256").hexdigest()
    return {"X-Webhook-Signature": f"sha256={signature}"} | ({"Idempotency-Key": key} if key else {})


def write_manifest(folder: Path, name, **keys) -> Path:
    path = folder / f"{name}.agent"
    path.write_text(json.dumps({"name": name} | keys))
    return path


def frames(text):
    return [json.loads(line[6:]) for line in text.splitlines() if line.startswith("data: ")]


def wait_for(condition, seconds=60, every=0.02):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "It did not come about."
        time.sleep(every)
    return result


class Served:
    """`client` has the owner's token. Its stderr goes to `log`. Leaving kills it, if it is still up."""

    def __init__(self, *arguments, home: Path, log: Path, env=None):
        tokens = {"SELFMOD_HOME": str(home), "SELFMOD_TOKEN": OWNER, "SELFMOD_CHAT_TOKEN": CHAT}
        self.log = log
        with log.open("a") as errors:
            self.process = subprocess.Popen(
                [*COMMAND, "serve", "--port", "0", *map(str, arguments)],
                env=os.environ | tokens | (env or {}),
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
            )

    def __enter__(self):
        self.greeting = self.process.stdout.readline()
        assert self.greeting.startswith("Serving"), self.log.read_text()
        self.url = self.greeting.split()[-1]
        self.client = httpx2.Client(base_url=self.url, headers=bearer(OWNER), timeout=60, trust_env=False)
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()
        self.client.close()
