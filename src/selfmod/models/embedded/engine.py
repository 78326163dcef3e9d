"""Completions from a model in a child process, one at a time, for any thread or event loop."""

import asyncio
import atexit
import itertools
import json
import math
import queue
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from selfmod.core.errors import ContextOverflow, ModelError, Outage
from selfmod.core.events import Emit, Progress
from selfmod.core.messages import Usage

Turn: TypeAlias = tuple[Literal["system", "user", "assistant"], str]
_Message: TypeAlias = dict[str, Any]

# On a processor, mistralrs never evicts from its prompt cache, where each completion leaves whole blocks of
# tokens at about 200 kB a token. Only a new process gives that memory back.
_CACHE_BLOCK = 512
_CACHE_TOKENS = 20_000


class GrammarError(ModelError):
    """The engine cannot enforce a grammar."""


@dataclass(frozen=True)
class Prompt:
    """The model continues `opening`. `grammar` is Lark, as llguidance reads it."""

    turns: Sequence[Turn]
    opening: str = ""
    grammar: str | None = None
    stop: Sequence[str] = ()
    max_tokens: int = 100
    temperature: float = 0.0


@dataclass(frozen=True)
class Completion:
    """`text` has lost any leading whitespace. It is not `whole` if the token limit cut it."""

    text: str
    whole: bool = True
    usage: Usage = field(default_factory=Usage)


@dataclass
class _Job:
    id: int
    prompt: Prompt | None
    deliver: Callable[[_Message], None]
    cancelled: bool = False


class Engine:
    """Starts its process when first needed, and again after it has died."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._ids = itertools.count()
        self._jobs: queue.SimpleQueue[_Job] = queue.SimpleQueue()
        self._lock = threading.RLock()
        self._thread: threading.Thread | None = None
        self._process: subprocess.Popen[str] | None = None
        self._current: _Job | None = None
        self._window = 0
        self._cached = 0
        self._users: set[object] = set()

    def join(self, user: object) -> None:
        with self._lock:
            self._users.add(user)

    def leave(self, user: object) -> None:
        """The last user to leave frees the model's memory."""
        with self._lock:
            self._users.discard(user)
            if not self._users:
                self._kill()

    async def window(self, emit: Emit) -> int:
        return self._window or int((await self._submit(None, emit, None))["window"])

    async def complete(
        self, prompt: Prompt, emit: Emit, on_piece: Callable[[str], None] | None = None
    ) -> Completion:
        end = await self._submit(prompt, emit, on_piece)
        return Completion(end["text"], end["finish"] == "stop", Usage(*end["tokens"]))

    async def _submit(
        self, prompt: Prompt | None, emit: Emit, on_piece: Callable[[str], None] | None
    ) -> _Message:
        loop = asyncio.get_running_loop()
        inbox: asyncio.Queue[_Message] = asyncio.Queue()

        def deliver(message: _Message) -> None:
            with suppress(RuntimeError):  # The loop may have closed since the job was cancelled.
                loop.call_soon_threadsafe(inbox.put_nowait, message)

        job = _Job(next(self._ids), prompt, deliver)
        self._jobs.put(job)
        with self._lock:
            if self._thread is None:
                self._thread = threading.Thread(target=self._work, name="selfmod-model", daemon=True)
                self._thread.start()
                atexit.register(self._kill)
        text = ""
        try:
            while True:
                match await inbox.get():
                    case {"progress": note}:
                        emit(Progress(note))
                    case {"piece": piece}:
                        # mistralrs strips the first piece alone, which would leave part of an indent.
                        piece = piece if text else piece.lstrip()
                        text += piece
                        if on_piece and piece:
                            on_piece(piece)
                    case {"error": reason}:
                        raise self._error(reason)
                    case {"fatal": reason, "loading": loading}:
                        raise Outage(reason, certain=loading)
                    case end:
                        return {**end, "text": text}
        except BaseException:
            self._cancel(job)
            raise

    def _error(self, reason: str) -> ModelError:
        if "sequence length" in reason:
            return ContextOverflow(f"The request does not fit in the context of {self._source}. Shorten it.")
        kind = GrammarError if "grammar" in reason.lower() else ModelError
        return kind(f"The model {self._source} failed: {reason}")

    def _cancel(self, job: _Job) -> None:
        with self._lock:
            job.cancelled = True
            if self._current is job:
                self._send({"cancel": job.id})

    def _send(self, message: _Message) -> None:
        # A dead process is noticed, and reported, where its answer is read.
        with self._lock, suppress(OSError, ValueError):
            if self._process and self._process.stdin:
                print(json.dumps(message), file=self._process.stdin, flush=True)

    def _kill(self) -> None:
        with self._lock:
            process, self._process = self._process, None
        if process:
            process.kill()
            process.wait()
            if process.stdin:
                with suppress(OSError):
                    process.stdin.close()

    def _work(self) -> None:
        while True:
            job = self._jobs.get()
            try:
                if not job.cancelled:
                    self._run(job)
            except (ModelError, OSError, ValueError) as error:
                self._kill()
                job.deliver({"fatal": str(error), "loading": self._current is None})
            finally:
                self._current = None

    def _run(self, job: _Job) -> None:
        process = self._process
        if process is None or process.poll() is not None:
            job.deliver({"progress": f"Loading {self._source}."})
            process = self._start(job)
        elif self._cached > _CACHE_TOKENS:
            process = self._start(job)
        if job.prompt is None:
            job.deliver({"window": self._window})
            return
        with self._lock:
            if job.cancelled:
                return
            self._current = job
            self._send({"id": job.id, **_encode(job.prompt)})
        while "piece" in (message := self._read(process)):
            job.deliver(message)
        self._cached += math.ceil(sum(message.get("tokens", [])) / _CACHE_BLOCK) * _CACHE_BLOCK
        job.deliver(message)

    def _start(self, job: _Job) -> subprocess.Popen[str]:
        self._cached = 0
        while True:
            self._kill()
            with self._lock:
                if not self._users:
                    raise ModelError(f"The model {self._source} was closed before it replied.")
                # -P keeps the working folder off the import path. In its own session, Ctrl-C passes it by.
                process = self._process = subprocess.Popen(
                    [sys.executable, "-P", "-m", f"{__package__}.worker", self._source],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    text=True,
                    start_new_session=True,
                )
            while "progress" in (message := self._read(process)):
                job.deliver(message)
            if "window" in message:
                self._window = message["window"]
                return process

    def _read(self, process: subprocess.Popen[str]) -> _Message:
        line = process.stdout.readline() if process.stdout else ""
        if not line:
            if process is not self._process:
                raise ModelError(f"The model {self._source} was closed before it replied.")
            raise ModelError(
                f"The process of the model {self._source} ended with status {process.wait()}. "
                "It may have run out of memory: close other programs and try again."
            )
        message: _Message = json.loads(line)
        if "fatal" in message:
            raise ModelError(message["fatal"])
        return message


def _encode(prompt: Prompt) -> _Message:
    options: _Message = {
        "max_tokens": prompt.max_tokens,
        "temperature": prompt.temperature,
        "stop_seqs": list(prompt.stop) or None,
    }
    if prompt.temperature:
        options |= {"top_k": 20, "min_p": 0.05}
    if prompt.grammar:
        options |= {"grammar": prompt.grammar, "grammar_type": "lark"}
    return {"messages": [*prompt.turns, ("assistant", prompt.opening)], "options": options}


_engines: dict[str, Engine] = {}


def shared_engine(source: str) -> Engine:
    return _engines.setdefault(source, Engine(source))
