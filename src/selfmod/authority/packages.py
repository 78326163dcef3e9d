"""Install granted packages once, from wheels, into folders outside the host's environment."""

import asyncio
import compileall
import functools
import hashlib
import os
import shutil
import sys
import sysconfig
import tempfile
from collections.abc import Awaitable, Callable, Sequence
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

from selfmod.authority.host_call_payloads import Failure
from selfmod.authority.subprocesses import run_subprocess
from selfmod.core.errors import Refusal
from selfmod.core.package_names import URL_CREDENTIALS, normalize_requirement
from selfmod.core.text import clip

INSTALL_SECONDS = 600


class Packages:
    """Each set of packages has a folder under `root`, which is complete if it exists."""

    def __init__(self, root: Path) -> None:
        self._root = root.resolve()

    async def folder(self, requirements: Sequence[str]) -> str:
        """Raises `Refusal` if the set cannot be installed."""
        try:
            wanted = sorted(set(map(normalize_requirement, requirements)))
        except ValueError as error:
            raise Refusal(str(error)) from None
        return await self._once("installed", wanted, functools.partial(_install, wanted))

    async def requests_folder(self) -> str:
        """A copy of the host's `requests` and of what it needs, made without the network."""
        found = _with_dependencies("requests")
        return await self._once("copied", list(found), lambda to: asyncio.to_thread(_copy, found, to))

    async def _once(self, kind: str, names: list[str], fill: Callable[[Path], Awaitable[None]]) -> str:
        interpreter = f"{sys.implementation.cache_tag} {sysconfig.get_config_var('SOABI')}"
        key = hashlib.sha256(" ".join([interpreter, *names]).encode()).hexdigest()[:24]
        folder = self._root / f"{kind}-{key}"
        try:
            if not folder.is_dir():
                await _make(folder, fill)
        except (Failure, OSError) as error:
            raise Refusal(f"{', '.join(names)} could not be installed. {error}") from None
        return str(folder)


async def _make(folder: Path, fill: Callable[[Path], Awaitable[None]]) -> None:
    from filelock import AsyncFileLock

    folder.parent.mkdir(parents=True, exist_ok=True)
    async with AsyncFileLock(f"{folder}.lock", timeout=2 * INSTALL_SECONDS):
        if folder.is_dir():
            return
        prefix = f"{folder.name}.partial-"
        for stale in folder.parent.glob(f"{prefix}*"):  # left by a process that was killed
            shutil.rmtree(stale, ignore_errors=True)
        with tempfile.TemporaryDirectory(
            prefix=prefix, dir=folder.parent, ignore_cleanup_errors=True
        ) as work:
            staged = Path(work, "packages")
            staged.mkdir()
            await fill(staged)
            staged.rename(folder)


async def _install(requirements: list[str], target: Path) -> None:
    from uv import find_uv_bin

    if not requirements:
        return
    argv = [find_uv_bin(), "pip", "install", "--quiet", "--color=never", "--python", sys.executable]
    # Building from source would run a package's code unconfined. Copies share no file with uv's cache.
    argv += ["--only-binary=:all:", "--link-mode=copy", "--compile-bytecode", "--target", str(target)]
    # uv takes settings from its working folder and all above it, and those could be a tool's to write.
    done = await run_subprocess(
        [*argv, "--", *requirements], cwd="/", env=os.environ, seconds=INSTALL_SECONDS
    )
    if done.returncode:
        reason = clip(URL_CREDENTIALS.sub("", done.stderr.decode(errors="replace").strip()), 1500)
        raise Failure("start", f"Check the names and versions, and that each has a wheel. uv says:\n{reason}")


@functools.cache
def _with_dependencies(name: str) -> dict[str, metadata.Distribution]:
    distribution = metadata.distribution(name)
    found = {f"{name}=={distribution.version}": distribution}
    for needed in map(Requirement, distribution.requires or ()):
        if not needed.marker or needed.marker.evaluate({"extra": ""}):
            found |= _with_dependencies(needed.name)
    return found


def _copy(distributions: dict[str, metadata.Distribution], target: Path) -> None:
    for name, distribution in distributions.items():
        if not (files := distribution.files):
            raise FileNotFoundError(
                f"The host's {name} has no list of its files. Grant the package requests."
            )
        for file in files:
            if (
                not file.is_absolute()
                and ".." not in file.parts
                and (source := Path(file.locate())).is_file()
            ):
                (target / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(source, target / file)  # with its time, so that its bytecode stays valid
    compileall.compile_dir(target, quiet=2)  # a worker cannot write bytecode
