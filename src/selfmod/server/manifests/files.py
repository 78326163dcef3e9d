"""The manifest files of served agents: creating or editing one, and starting its agent from it."""

import asyncio
import hashlib
import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from selfmod.core.config.manifest import MAX_BYTES, Manifest
from selfmod.core.errors import ConfigError, Conflict, SelfmodError
from selfmod.models import require_models
from selfmod.runtime.process import AgentProcess
from selfmod.runtime.runtime import AgentRuntime
from selfmod.server.manifests.editable_keys import Value, require_editable
from selfmod.server.manifests.yaml_edit import keys_of, rewritten

DRAIN_SECONDS = 10
NO_FOLDER = "This server was given no folder to keep manifests in. Start it as `selfmod serve FOLDER`."

DEPLOYED = "Workers read their own manifests. Change the files that you deploy, and restart the workers."
_NEW = '# `selfmod validate` checks this file.\nversion: "1.0"\nname: "{name}"\n'


def file_of(process: AgentProcess) -> Path | None:
    """A child has none: its parent's tree holds its settings."""
    return Path(process.manifest.path) if process.manifest and not process.parent else None


def read(file: Path) -> str:
    try:
        with file.open("rb") as stream:
            content = stream.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise ConfigError(f"{file}: a manifest may hold {MAX_BYTES:,} bytes at most.")
        return content.decode()
    except OSError as error:
        raise ConfigError(f"Cannot read {file}: {error.strerror}.") from None
    except UnicodeError:
        raise ConfigError(f"{file} is not UTF-8 text. Save it as that.") from None


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


class ManifestFiles:
    """New ones go into `folder`. `on_start` is called once an agent has been started or restarted."""

    def __init__(self, runtime: AgentRuntime, folders: Sequence[Path], on_start: Callable[[], None]) -> None:
        self.folder = folders[0] if folders else None
        self._runtime, self._on_start = runtime, on_start
        self._lock = asyncio.Lock()

    async def create(self, name: str, values: Mapping[str, Value]) -> AgentProcess:
        if self._runtime.uses_workers:
            raise Conflict(DEPLOYED)
        if self.folder is None:
            raise Conflict(NO_FOLDER)
        async with self._lock:
            file = self.folder / f"{name}.agent"
            if name in self._runtime.records.agents() or os.path.lexists(file):
                raise Conflict(f"There is an agent named {name} already. Choose another name.")
            _write(file, _checked(file, name, _NEW.format(name=name), values), new=True)
            try:
                return await self._start(self._runtime.process_from(file))
            except SelfmodError:
                file.unlink(missing_ok=True)
                raise

    async def edit(self, name: str, read_at: str, changes: Mapping[str, Value]) -> AgentProcess:
        """If the agent cannot start from the result, the file and the agent are put back."""
        if self._runtime.uses_workers:
            raise Conflict(DEPLOYED)
        async with self._lock:
            old = self._runtime.get_process(name)
            if (file := file_of(old)) is None:
                raise Conflict(f"{name} has no manifest of its own, so its settings cannot be edited here.")
            if digest(text := read(file)) != read_at:
                raise Conflict(f"{file.name} has changed since you read it. Read it again.")
            _write(file, edited := _checked(file, name, text, changes))
            held = old.state == "suspended"
            await old.stop(DRAIN_SECONDS)  # It is still listed meanwhile, so events are still stored.
            await self._runtime.remove_process(name)
            try:
                return await self._start(self._runtime.process_from(file), held)
            except SelfmodError:
                try:
                    if read(file) == edited:  # Its owner may have saved it while the runs drained.
                        _write(file, text)
                finally:
                    await self._start(old, held)
                raise

    async def _start(self, process: AgentProcess, held: bool = False) -> AgentProcess:
        try:
            await self._runtime.add(process)
        except SelfmodError:
            await process.stop()
            raise
        if held:
            await process.suspend()
        self._on_start()
        return process


def _checked(file: Path, name: str, text: str, changes: Mapping[str, Value]) -> str:
    require_editable(keys_of(text), changes)
    result = rewritten(text, changes)
    manifest = Manifest(result.encode(), file, os.environ)
    if manifest.name != name:
        raise Conflict(f"{file.name} now names another agent. Restart the server to serve that one.")
    require_models(manifest.config)
    return result


def _write(file: Path, text: str, new: bool = False) -> None:
    """Whole or not at all. A link is followed, and the file keeps its mode."""
    file, draft = file.resolve(), None
    try:
        handle, draft = tempfile.mkstemp(dir=file.parent, prefix=".new-")
        with os.fdopen(handle, "wb") as stream:
            stream.write(text.encode())
            stream.flush()
            if not new:
                old = file.stat()
                if not old.st_mode & 0o200:
                    raise ConfigError(f"{file} is read-only. Make it writable, or edit it yourself.")
                with suppress(PermissionError):
                    os.fchown(handle, old.st_uid, old.st_gid)
                os.fchmod(handle, old.st_mode & 0o777)
            os.fsync(handle)
        (os.link if new else os.replace)(draft, file)
    except OSError as error:
        raise ConfigError(f"Cannot write {file}: {error.strerror}.") from None
    finally:
        if draft:
            Path(draft).unlink(missing_ok=True)
