"""The jobs that a worker does, and the requests that it makes of the host meanwhile."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace

from selfmod.core.errors import Refusal, SandboxError
from selfmod.core.examples import Example
from selfmod.core.messages import Json
from selfmod.sandbox import worker_messages
from selfmod.sandbox.guest.protocol import MAX_ANNOUNCEMENTS, MAX_REPLY_BYTES, MAX_REQUESTS, WRITING
from selfmod.sandbox.jobs import Code, ExampleFailure, HostCall, Outcome, Scope
from selfmod.sandbox.lost_workers import WorkerLost
from selfmod.sandbox.pool import Pool
from selfmod.sandbox.process import Fatal, Process

nesting: ContextVar[int] = ContextVar("nesting", default=0)
"""How many workers are waiting for the host call that is running now."""


class Worker:
    """Does one job at a time. After a fatal fault, the next job gets a new process.

    A job that is cut short from outside raises `WorkerLost`.
    """

    def __init__(self, pool: Pool, process: Process, fresh: bool) -> None:
        self.scope: Scope = process.scope
        self._pool = pool
        self._process = process
        self._fresh = fresh
        self._released = False
        self._turn = asyncio.Lock()

    async def load(self, code: Code) -> Outcome:
        """Import the module and check that its entry can be called."""
        async with self._job(None) as job:
            return await job.load(code)

    async def call(self, code: Code, arguments: dict[str, Json], host: HostCall | None = None) -> Outcome:
        return await self._enter("call", code, arguments, host)

    async def step(self, code: Code, view: dict[str, Json], host: HostCall) -> Outcome:
        """Take one step of a program."""
        return await self._enter("step", code, view, host)

    async def _enter(
        self, kind: str, code: Code, arguments: dict[str, Json], host: HostCall | None
    ) -> Outcome:
        async with self._job(host) as job:
            # Loaded apart the first time, so that a hang or a crash on import is known for what it is.
            loaded = Outcome() if job.has_loaded(code) else await job.load(code)
            if loaded.fault:
                return loaded
            outcome = await job.run(kind, code, arguments=arguments)
            return replace(outcome, printed=loaded.printed + outcome.printed) if loaded.printed else outcome

    async def examples(
        self, code: Code, examples: Sequence[Example], host: HostCall | None = None
    ) -> list[ExampleFailure]:
        """Return the failures. If the module does not load, the first example is the one that fails.

        The examples share the time limit, and none runs after one that ends the process.
        """
        if not examples:
            return []
        async with self._job(host) as job:
            if (loaded := await job.load(code)).fault:
                return [ExampleFailure(0, loaded.error)]
            failures = []
            for index, example in enumerate(examples):
                fields = {name: getattr(example, name) for name in ("source", "want", "exc_msg", "flags")}
                outcome = await job.run("example", code, group=example.group, example=fields)
                if outcome.fault:
                    failures.append(ExampleFailure(index, outcome.error))
                if job.ended:
                    break
            return failures

    def release(self) -> None:
        self._released = True
        self._pool.give_back(self._process, reuse=not self._fresh and not self._turn.locked())

    @asynccontextmanager
    async def _job(self, host: HostCall | None) -> AsyncIterator["_Job"]:
        async with self._turn:
            if not self._released and not self._process.usable:
                self._pool.give_back(self._process, reuse=False)
                self._process = await self._pool.take(self.scope, self._fresh)
                if self._released:
                    self._pool.give_back(self._process, reuse=False)
            if self._released:
                raise SandboxError("This worker was given back. Use it inside its `async with` block.")
            process = self._process
            process.wake()
            try:
                yield _Job(process, host, self.scope.seconds)
            except BaseException as error:
                process.end()
                if isinstance(error, WorkerLost):
                    self._pool.check_open()  # a job that `close` cut short is not to be tried again
                raise
            if process.spent:
                process.end()
            process.rest()


@dataclass
class _Job:
    """One or more messages to a process, under one allowance of time and requests."""

    process: Process
    host: HostCall | None
    seconds: float
    requests: int = 0
    announcements: int = 0
    ended: bool = False

    def has_loaded(self, code: Code) -> bool:
        return self.process.loaded.get(code.name) == code.sources

    async def load(self, code: Code) -> Outcome:
        outcome = await self.run("load", code)
        if outcome.fault is None:
            self.process.loaded[code.name] = dict(code.sources)
        elif self.ended:
            return replace(
                outcome, fault="load", error=f"While importing tools/{code.name}.py: {outcome.error}"
            )
        return outcome

    async def run(self, kind: str, code: Code, **fields: Json) -> Outcome:
        process, scope = self.process, self.process.scope
        sources = {
            name: None if process.sources.get(name) == text else text for name, text in code.sources.items()
        }
        process.jobs += 1
        fields |= {
            "kind": kind,
            "job": process.jobs,
            "output_bytes": scope.output_bytes,
            "watched": scope.watched,
        }
        fields |= {"name": code.name, "entry": code.entry, "sources": sources, "counted": dict(code.counted)}
        try:
            body = json.dumps(fields).encode()
        except (ValueError, RecursionError) as error:
            return Outcome(fault="arguments", error=f"The arguments cannot be sent as JSON: {error}")
        process.remember(code.sources)
        printed = ""
        try:
            answer = await self._converse(body)
            process.check_output()
            printed = process.take_printed()
            try:
                outcome = worker_messages.outcome(answer, printed, scope.output_bytes)
            except ValueError as error:
                raise Fatal.garbled(error) from None
        except Fatal as fatal:
            self.ended = True
            process.end()
            return Outcome(printed=printed + process.take_printed(), fault=fatal.fault, error=fatal.error)
        process.spent |= bool(answer.get("spent"))
        if "MemoryError" in outcome.raised:
            advice = f"The code needs more than its {scope.memory_mb} MB of memory. Work in smaller pieces."
            return replace(outcome, error=f"{advice}\n{outcome.error}")
        return outcome

    async def _converse(self, body: bytes) -> dict[str, Json]:
        while True:
            started = time.monotonic()
            message = await self.process.exchange(body, self.seconds)
            self.seconds -= time.monotonic() - started
            if message.get("job") == self.process.jobs:
                return message
            if not isinstance(message.get("ask"), str):
                raise Fatal.garbled("neither an answer nor a request")
            try:
                body = await self._serve(message["ask"], message.get("payload"))
            except Refusal as refusal:
                body = json.dumps({"refused": str(refusal)}).encode()

    async def _serve(self, name: str, payload: Json) -> bytes:
        if name == WRITING and self.process.scope.watched and self.announcements < MAX_ANNOUNCEMENTS:
            self.announcements += 1
        else:
            self.requests += 1
        if self.requests > 2 * MAX_REQUESTS:
            raise Fatal("output", f"The code kept making requests of the host beyond its {MAX_REQUESTS:,}.")
        if self.requests > MAX_REQUESTS:
            raise Refusal(
                f"One call may make at most {MAX_REQUESTS:,} requests of the host. Do less at once."
            )
        if self.host is None:
            raise Refusal(f"The request `{name[:100]}` was refused: the host serves none here.")
        token = nesting.set(nesting.get() + 1)
        try:
            reply = await self.host(name, payload)
        finally:
            nesting.reset(token)
        body = json.dumps({"reply": reply}, ensure_ascii=False).encode(errors="surrogatepass")
        if len(body) > MAX_REPLY_BYTES + len('{"reply": }'):
            raise Refusal(f"The reply is larger than {MAX_REPLY_BYTES:,} bytes. Ask for less at once.")
        return body
