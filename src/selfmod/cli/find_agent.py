"""Finds the agent that `--agent` means."""

from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from selfmod.cli.terminal import warn
from selfmod.core.errors import ConfigError, NotFound, SelfmodError
from selfmod.core.messages import Json
from selfmod.core.names import require_agent_name
from selfmod.core.paths import user_path
from selfmod.core.text import did_you_mean

if TYPE_CHECKING:
    from selfmod.runtime.process import AgentProcess
    from selfmod.runtime.records import AgentRecords, HomeRecords

BUILT_IN = "default"

T = TypeVar("T")


def _home() -> "HomeRecords":
    from selfmod.runtime.records import HomeRecords

    return HomeRecords()


def _locate(agent: str | None) -> tuple[str | None, Path | None]:
    """The agent's name, where that is known without reading its manifest, and the manifest's path."""
    if agent is None:
        return BUILT_IN, None
    path = user_path(agent)
    if path.suffix in (".agent", ".yaml", ".yml") or "/" in agent:
        return None, path
    agent = require_agent_name(agent)
    known = _home().agents()
    if agent in known or agent == BUILT_IN:
        manifest = known.get(agent)
        return agent, Path(manifest) if manifest else None
    for file in (path, Path(f"{path}.agent")):
        if file.is_file():
            return None, file
    others = f" Known agents: {', '.join(known)}." if known else " `selfmod init` writes a manifest."
    raise NotFound(f"No agent or manifest is named {agent}.{did_you_mean(agent, known) or others}")


def records_of(agent: str | None) -> "AgentRecords":
    """The agent's stored records. By name, they open whatever has become of its manifest."""
    from selfmod.runtime.records import AgentRecords

    name, path = _locate(agent)
    if name is None:
        from selfmod.runtime.manifests import load_manifest

        name = load_manifest(path or "").name
    return AgentRecords(name)


def options_of(
    model: str | None, folders: list[str] | None = None, hosts: list[str] | None = None
) -> dict[str, Json]:
    """The command line's additions to the configuration, in a form that holds in any working directory."""
    if model and model.startswith("local:") and user_path(model[6:]).is_dir():
        model = f"local:{user_path(model[6:]).resolve()}"
    if "" in (folders or ()):
        raise ConfigError("--grant-fs got an empty path. Name a folder.")
    paths = {folder: str(user_path(folder.removesuffix(":ro")).absolute()) for folder in folders or ()}
    read = [path for folder, path in paths.items() if folder.endswith(":ro")]
    write = [path for folder, path in paths.items() if not folder.endswith(":ro")]
    return {
        key: value
        for key, value in {"model": model, "read": read, "write": write, "hosts": hosts}.items()
        if value
    }


def process_for(
    agent: str | None, options: dict[str, Json] | None = None, *, works: bool = False
) -> "AgentProcess":
    """`works` is for commands that ask the model, which must have the owner's real configuration."""
    from selfmod.core.config import ExecutionMode, ProcessConfig
    from selfmod.runtime.process import AgentProcess

    name, path = _locate(agent)
    if name and (parent := _home().parent_of(name)):
        return process_for(parent, options, works=works).child(name)
    if path:
        process = AgentProcess.from_manifest(path)
        if name not in (None, process.name):
            raise ConfigError(
                f"{path} now names the agent {process.name}, not {name}. Pass a manifest's path."
            )
    elif name == BUILT_IN:
        process = AgentProcess(name, ProcessConfig(execution_mode=ExecutionMode.OPEN))
    elif works:
        raise ConfigError(
            f"{name} was set up in Python and has no manifest. Run it from Python, or write it one."
        )
    else:
        process = AgentProcess(name or "")
    if options:
        process.apply_options(options)
    return process


def has_configuration(agent: str | None) -> bool:
    """Not so for an agent that was set up in Python."""
    name, path = _locate(agent)
    parent = name and _home().parent_of(name)
    return has_configuration(parent) if parent else path is not None or name == BUILT_IN


def unconfigured_process(agent: str | None) -> "AgentProcess":
    """For what needs no configuration, such as undoing, so that a broken or lost manifest is not in the way."""
    from selfmod.runtime.process import AgentProcess

    return AgentProcess.unconfigured(records_of(agent).name)


def run_and_stop(process: "AgentProcess", action: Callable[[], Awaitable[T]]) -> T:
    """Run `action`, then stop the process."""
    import asyncio

    async def main() -> T:
        try:
            return await action()
        finally:
            await process.stop()

    return asyncio.run(main())


def processes_for(paths: list[str], agent: str | None, strict: bool = False) -> Iterator["AgentProcess"]:
    """Those that can be read. The others are reported, or with `strict`, raise."""
    files: list[Path] = []
    for path in map(user_path, paths):
        found = sorted(path.glob("*.agent")) if path.is_dir() else [path]
        if not found and strict:
            raise SelfmodError(f"{path} holds no .agent file.")
        if not found:
            warn(f"{path} holds no .agent file.")
        files += found
    targets: list[str | None] = [str(file.absolute()) for file in files]
    seen = set()
    for target in [*targets, agent] if agent or not paths else targets:
        try:
            process = process_for(target, works=True)
        except SelfmodError as error:
            if strict:
                raise
            warn(str(error))
            continue
        identity = (process.name, process.manifest and Path(process.manifest.path).resolve())
        if identity not in seen:
            seen.add(identity)
            yield process
