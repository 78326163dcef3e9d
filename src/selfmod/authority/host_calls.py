"""Serves a tool's host calls (HTTP requests, commands, the owner's functions): for real, or from a recording."""

import json
import time
from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from selfmod.authority.commands import run_command
from selfmod.authority.host_call_payloads import encode_base64
from selfmod.authority.http import fetch
from selfmod.authority.owner_functions import OwnerFunction
from selfmod.authority.trial_isolation import TrialIsolation
from selfmod.core.arguments import parse_arguments
from selfmod.core.cases import Tape
from selfmod.core.digest import digest
from selfmod.core.errors import Refusal
from selfmod.core.messages import Json
from selfmod.core.secrets import Secrets
from selfmod.core.text import clip

OUT_OF_REACH = "Checks cannot reach the outside world"
MAX_TAPE_BYTES = 1_000_000
TOTAL_WAIT = 10  # All of a call's requests together may take this many times what one may.


def _key(kind: str, payload: Json) -> str:
    """Headers are left out, so that a rewrite may use another library."""
    if not isinstance(payload, dict):
        raise Refusal("The request to the host is malformed.")
    return digest(kind, {key: value for key, value in payload.items() if key != "headers" and value})


def page(url: str, text: str) -> tuple[str, Json]:
    """A recording in which a GET of `url` gives `text`."""
    body = encode_base64(text.encode())
    reply = {
        "status": 200,
        "reason": "OK",
        "headers": [["content-type", "text/plain; charset=utf-8"]],
        "body": body,
    }
    return _key("http", {"method": "GET", "url": url}), reply


def _function(functions: Mapping[str, OwnerFunction], payload: dict[str, Json]) -> OwnerFunction:
    name = str(payload.get("name"))
    if name not in functions or not isinstance(payload.get("arguments"), str):
        raise Refusal(f"This tool does not import {clip(name, 100)}.")
    return functions[name]


async def _call(function: OwnerFunction, payload: dict[str, Json]) -> Json:
    outcome = await function.call(parse_arguments(payload["arguments"]))
    return {"error": outcome.error} if outcome.fault else {"value": json.loads(outcome.value)}


@dataclass
class LiveHostCalls:
    """Carries out the host calls of one tool call, and records them on `tape`, which becomes None if it is too long.

    `before` is told each action, and the untrusted source that will answer it, before it happens.
    `troubled` is whether the outside world gave an error. `actions` are those that have begun.
    """

    hosts: tuple[str, ...]
    granted_hosts: tuple[str, ...]
    programs: Mapping[str, str]
    functions: Mapping[str, OwnerFunction]
    folder: str | None
    secrets: Secrets
    seconds: float
    before: Callable[[str, str | None], None]
    isolation: TrialIsolation | None = None
    conversation: str = ""
    tape: Tape | None = field(default_factory=list)
    actions: list[str] = field(default_factory=list)
    troubled: bool = False
    waited: float = 0
    _taped: int = 0

    async def __call__(self, kind: str, payload: Json) -> Json:
        key, began = _key(kind, payload), time.monotonic()
        if self.waited > TOTAL_WAIT * self.seconds:
            raise Refusal(f"This call has waited {self.waited:.0f} s for the outside world. Do less at once.")
        reply = await self._serve(kind, payload)
        self.waited += time.monotonic() - began
        self.troubled |= "error" in reply or reply.get("status", 0) >= 400 or bool(reply.get("returncode"))
        self._taped += len(json.dumps(reply))
        if self.tape is not None and self._taped <= MAX_TAPE_BYTES:
            self.tape.append((key, reply))
        else:
            self.tape = None
        return reply

    @property
    def changes(self) -> list[str]:
        """The actions that were more than a look."""
        return [action for action in self.actions if not action.startswith(("GET ", "HEAD "))]

    def _begin(self, action: str, source: str | None) -> None:
        self.before(action, source)
        self.actions.append(action)

    async def _serve(self, kind: str, payload: Json) -> Json:
        secrets, seconds, before = self.secrets, self.seconds, self._begin
        if self.isolation and kind == "http":
            if (text := self.isolation.page_for(self.conversation, payload)) is not None:
                return page(payload["url"], text)[1]
        elif self.isolation and (kind == "command" or not _function(self.functions, payload).pure):
            self.isolation.block(self.conversation, str(payload.get("argv") or payload.get("name")))
        if kind == "http":
            return await fetch(
                payload,
                declared=self.hosts,
                granted=self.granted_hosts,
                secrets=secrets,
                seconds=seconds,
                before=before,
            )
        if kind == "command":
            return await run_command(
                payload,
                programs=self.programs,
                folder=self.folder,
                secrets=secrets,
                seconds=seconds,
                before=before,
            )
        function = _function(self.functions, payload)
        if not function.pure:
            before(f"call {function.spec.name}", None)
        return await _call(function, payload)


class Replay:
    """Answers host calls from a recording. `missed` is whether the code asked for something that is not in it."""

    def __init__(self, tape: Tape, functions: Mapping[str, OwnerFunction]) -> None:
        self.missed = False
        self._functions = functions
        self._replies: dict[str, deque[Json]] = defaultdict(deque)
        for key, reply in tape:
            self._replies[key].append(reply)

    async def __call__(self, kind: str, payload: Json) -> Json:
        if replies := self._replies.get(_key(kind, payload)):
            return replies.popleft() if len(replies) > 1 else replies[0]
        if kind == "tool" and (function := _function(self._functions, payload)).pure:
            return await _call(function, payload)
        self.missed = True
        wanted = payload.get("url") or payload.get("argv") or payload.get("name")
        raise Refusal(f"{OUT_OF_REACH}, and no reply is recorded for {clip(str(wanted), 200)}.")
