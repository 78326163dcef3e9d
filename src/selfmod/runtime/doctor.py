"""Tries out what an agent needs from this machine."""

from collections.abc import Awaitable
from dataclasses import dataclass
from pathlib import Path

from selfmod.core.config import ProcessConfig
from selfmod.core.errors import SelfmodError
from selfmod.core.events import ignore
from selfmod.core.messages import Request, UserMessage
from selfmod.models import DEFAULT_MODEL, needs_download, open_model
from selfmod.runtime.run.incomplete_replies import whole_reply
from selfmod.sandbox import Sandbox
from selfmod.store import Store


@dataclass(frozen=True)
class Finding:
    part: str
    ok: bool
    detail: str


async def examine(config: ProcessConfig, home: Path, model: str | None) -> list[Finding]:
    return [
        await _finding("store", _store(home)),
        await _finding("sandbox", _sandbox(config)),
        await _finding("model", _model(str(model or config.model or DEFAULT_MODEL))),
    ]


async def _finding(part: str, trial: Awaitable[str]) -> Finding:
    try:
        return Finding(part, True, await trial)
    except SelfmodError as error:
        return Finding(part, False, str(error))


async def _store(home: Path) -> str:
    with Store(home) as store:
        store.database.verify()
        place = store.database if store.database.shared else home
        return f"{place} is sound. Agents: {', '.join(store.agents()) or 'none yet'}."


async def _sandbox(config: ProcessConfig) -> str:
    sandbox = Sandbox()
    try:
        report = await sandbox.ready()
    finally:
        await sandbox.close()
    unused = (
        ""
        if config.open_mode.sandbox_custom_tools
        else " This agent switches it off, with sandbox_custom_tools."
    )
    return f"{report.mode} mode passed its {len(report.probes)} probes.{unused}"


async def _model(spec: str) -> str:
    if needs_download(spec):
        return f"{spec} was not tried: the first run will download it."
    model = open_model(spec)
    try:
        await whole_reply(model.reply, spec, Request("", [UserMessage("Reply with the word OK.")]), ignore)
    finally:
        await model.close()
    return f"{spec} answers."
