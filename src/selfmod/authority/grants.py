"""What the owner has granted, and whether that covers what a tool declares."""

import os
import shutil
import sys
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from selfmod.core.config import GrantsConfig
from selfmod.core.errors import ConfigError, Refusal
from selfmod.core.hosts import covers
from selfmod.core.needs import Needs
from selfmod.core.package_names import package_covers
from selfmod.core.paths import user_path

_SYSTEM = {
    "/proc": "every process's environment",
    "/sys": "the kernel's settings",
    "/dev": "the machine's devices",
}


class Grants:
    """The owner's grants, and the paths that none may cover, each with its description.

    `private` paths may be neither read nor written, and `code` may not be written.
    """

    def __init__(
        self, config: GrantsConfig, base: Path, private: Callable[[], dict[Path, str]], code: dict[Path, str]
    ) -> None:
        self._base = base
        self._private = private
        self._code = code
        read, write = ([self._absolute(path) for path in paths] for paths in (config.read, config.write))
        self._order = write + read
        lists = {"hosts": config.hosts, "commands": config.commands, "packages": config.packages}
        self.owners = Needs.of(lists | {"read": read, "write": write})
        for kind, item in self.owners:
            if fault := self._fault(kind, item, self.owners):
                raise ConfigError(fault, place=("grants", kind))

    def resolve(self, needs: Needs, granted: Needs) -> Needs:
        """`needs` with real, absolute folders. A relative one may be counted from a granted folder."""
        if not needs.folders:
            return needs
        read = [self._locate(path, granted.folders) for path in needs.read]
        write = [self._locate(path, granted.write) for path in needs.write]
        return replace(needs, read=(), write=()) | Needs.of({"read": read, "write": write})

    def lacking(self, declared: Needs, granted: Needs) -> Needs:
        """`missing`, for needs as a tool has written them."""
        return self.missing(self.resolve(declared, granted), granted)

    def missing(self, needs: Needs, granted: Needs) -> Needs:
        """The part of resolved `needs` that is not granted."""
        return Needs(
            servers=tuple(url for url in needs.servers if url not in granted.servers),
            hosts=tuple(h for h in needs.hosts if not any(covers(grant, h) for grant in granted.hosts)),
            read=tuple(path for path in needs.read if not _within(path, granted.folders)),
            write=tuple(path for path in needs.write if not _within(path, granted.write)),
            commands=tuple(name for name in needs.commands if _granted_command(name, granted) is None),
            packages=tuple(
                p for p in needs.packages if not any(package_covers(g, p) for g in granted.packages)
            ),
        )

    def require_grantable(self, needs: Needs, granted: Needs) -> None:
        """Refuse what the owner should not even be asked for."""
        for kind, item in granted | needs:
            if (kind == "commands" or item in getattr(needs, kind)) and (
                fault := self._fault(kind, item, granted | needs)
            ):
                raise Refusal(fault)

    def folders(self, needs: Needs, granted: Needs) -> Needs:
        """The existing folders that a worker gets for resolved `needs`. A file stands for its folder."""
        found = Needs.of({"read": [*map(_folder_of, needs.read)], "write": [*map(_folder_of, needs.write)]})
        if beyond := self.missing(found, granted):
            raise Refusal(f"the granted folder is gone, or was replaced: {beyond}.")
        self.require_grantable(found, Needs())
        return found

    def rank(self, folder: str) -> int:
        """Its place in the order that the owner gave."""
        return next((n for n, each in enumerate(self._order) if _within(folder, [each])), len(self._order))

    def programs(self, needs: Needs, granted: Needs) -> dict[str, str]:
        """The path of each command in `needs` that is granted and installed."""
        named = {name: _granted_command(name, granted) for name in needs.commands}
        return {name: path for name, grant in named.items() if grant and (path := self._program(grant))}

    def _absolute(self, path: str | Path, base: str | None = None) -> str:
        return os.path.realpath(Path(base or self._base) / user_path(path))

    def _locate(self, path: str, granted: tuple[str, ...]) -> str:
        options = [self._absolute(path, base) for base in (None, *granted)]
        inside = [option for option in options if _within(option, granted)]
        if inside and inside[0] == options[0]:
            return inside[0]
        return next((option for option in inside if os.path.exists(option)), options[0])  # noqa: PTH110

    def _program(self, name: str) -> str | None:
        found = shutil.which(self._base / user_path(name) if "/" in name else name)
        return str(Path(found).absolute()) if found else None

    def _fault(self, kind: str, item: str, granted: Needs) -> str | None:
        if kind == "commands":
            program = self._program(item)
            if program is None:
                return f"the command {item} is not installed, or not on PATH."
            if any(_within(str(path), granted.write) for path in _spellings(Path(program))):
                return f"the command {item} is in a writable folder, where the agent could replace it."
        elif kind in ("read", "write"):
            if not os.path.isdir(item):  # noqa: PTH112 (pathlib's raises for a name that is too long)
                return f"{item} is not a folder that exists. Create it, or name another."
            if what := self._exposed(Path(item), writing=kind == "write"):
                return (
                    f"{item} cannot be granted, since that would expose {what}. Use a folder apart from it."
                )
        return None

    def _exposed(self, folder: Path, writing: bool) -> str | None:
        system = {Path(path): what for path, what in _SYSTEM.items()}
        guarded = self._private() | system | (self._code | _running_python() if writing else {})
        for path, what in guarded.items():
            if any(each.is_relative_to(folder) or folder.is_relative_to(each) for each in _spellings(path)):
                return f"{what} ({path})"
        # A file dropped where Python looks for modules would run in the host. A subfolder is not looked in.
        for entry in sys.path if writing else ():
            if Path(entry).resolve().is_relative_to(folder):
                return f"a folder that this process imports code from ({Path(entry).resolve()})"
        return None


def _running_python() -> dict[Path, str]:
    paths = {Path(sys.prefix) / "bin": "this Python", Path(sys.prefix) / "lib": "this Python"}
    return paths | {Path(os.__file__).parent: "this Python", Path(__file__).parents[1]: "selfmod's own code"}


def _spellings(path: Path) -> set[Path]:
    """Where the path leads, and where each link on the way lies: replacing a link redirects it."""
    path = path.absolute()
    links = [each for each in (path, *path.parents) if each.is_symlink()]
    return {path.resolve(), *(link.parent.resolve() / link.name for link in links)}


def _within(path: str, folders: Iterable[str]) -> bool:
    return any(Path(path).is_relative_to(folder) for folder in folders)


def _folder_of(path: str) -> str:
    return str(next(each for each in (Path(path), *Path(path).parents) if os.path.isdir(each)))  # noqa: PTH112


def _granted_command(name: str, granted: Needs) -> str | None:
    return next((grant for grant in granted.commands if name in (grant, Path(grant).name)), None)
