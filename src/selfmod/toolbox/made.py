"""The tools that the agent made, as they are in its current tree. They run in the sandbox."""

import hashlib
import json
from dataclasses import dataclass, replace
from functools import partial

from selfmod.core.errors import Refusal
from selfmod.core.messages import Json
from selfmod.core.text import clip
from selfmod.core.toolfile import read_tool, tool_sources
from selfmod.gate import Gate
from selfmod.gate.checks import code_of
from selfmod.sandbox import Code, Outcome
from selfmod.toolbox.tool import Caller, Failure, Tool


@dataclass(frozen=True)
class ToolInfo:
    """A tool as its owner sees it. `off` is the reason that it is switched off, if it is."""

    name: str
    description: str
    parameters: dict[str, Json]
    source: str
    doctests: int
    off: str | None


@dataclass(frozen=True)
class _Made:
    tool: Tool
    code: Code
    digest: str


class MadeTools:
    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._generation = 0
        self._made: dict[str, _Made] = {}

    def live(self) -> dict[str, Tool]:
        """The tools that are switched on, in order of name."""
        made = self._current()
        outages = self._gate.records.outages.all() if made else {}
        return {name: each.tool for name, each in made.items() if (name, each.digest) not in outages}

    def find(self, name: str) -> Tool | None:
        """A tool that is switched off is found too: a call is how it shows that it works again."""
        made = self._current().get(name)
        return made.tool if made else None

    def describe(self) -> list[ToolInfo]:
        outages = self._gate.records.outages.all()
        infos = []
        for name, made in self._current().items():
            file = read_tool(name, made.code.sources[name])
            off = outages.get((name, made.digest))
            infos.append(
                ToolInfo(
                    name, file.spec.description, file.spec.parameters, file.source, len(file.examples), off
                )
            )
        return infos

    async def retry(self, only: str | None = None) -> None:
        """Switch on again the tools that were switched off and now load."""
        for name, digest in self._gate.records.outages.all():
            made = self._current().get(name)
            if made and made.digest == digest and only in (None, name):
                async with self._gate.sandbox.worker(self._gate.scope, fresh=True) as worker:
                    if not (await worker.load(made.code)).fault:
                        self._gate.records.outages.set(name, digest, None)

    def _current(self) -> dict[str, _Made]:
        tree = self._gate.records.history.tree()
        if tree.generation != self._generation:
            sources = tool_sources(tree.files)
            self._made = {name: self._make(code_of(name, sources)) for name in sources}
            self._generation = tree.generation
        return self._made

    def _make(self, code: Code) -> _Made:
        if (known := self._made.get(code.name)) and known.code == code:
            return known
        digest = hashlib.sha256(json.dumps(code.sources, sort_keys=True).encode()).hexdigest()
        spec = read_tool(code.name, code.sources[code.name]).spec
        return _Made(Tool(spec, partial(self._run, code, digest)), code, digest)

    async def _run(self, code: Code, digest: str, caller: Caller, arguments: dict[str, Json]) -> str:
        gate = self._gate
        async with gate.sandbox.worker(replace(gate.scope, user=caller.user, purpose=digest)) as worker:
            outcome = await worker.call(code, arguments)
        if outcome.fault == "load":
            gate.records.outages.set(code.name, digest, clip(outcome.error, 1000))
            raise Failure(f"{code.name} no longer loads, so it is switched off:\n{outcome.error}")
        if caller.run is None:
            gate.records.outages.set(code.name, digest, None)
        if outcome.fault == "arguments":
            raise Refusal(f"wrong arguments for {code.name}: {outcome.error}")
        return _shown(outcome)


def _shown(outcome: Outcome) -> str:
    """A string as it is, and any other value as JSON. Raises `Failure` for a fault."""
    printed = outcome.printed.strip()
    if outcome.fault:
        raise Failure(outcome.error + (f"\nIt printed:\n{clip(printed, 2000)}" if printed else ""))
    if outcome.value == "null" and printed:
        return printed
    return str(json.loads(outcome.value)) if outcome.value.startswith('"') else outcome.value
