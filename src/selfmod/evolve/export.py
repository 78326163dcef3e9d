"""Writes an agent's tree as ordinary files."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from selfmod.core.errors import ConfigError
from selfmod.core.paths import user_path
from selfmod.core.text import well_formed
from selfmod.evolve.export_git import require_no_repository, write_history
from selfmod.evolve.export_layout import FORMAT, INDEX, PACKAGE, checksum, files_in, read_index, untouched
from selfmod.evolve.export_skills import skills_of
from selfmod.features.base import Toolbox
from selfmod.features.tools import ToolsFeature
from selfmod.features.tools.paths import tool_at
from selfmod.features.tools.source import read_tool, with_imports
from selfmod.runtime.process import AgentProcess
from selfmod.sandbox import guest

_OWNERS = '__path__.append(__path__[0] + "/../owner")  # The owner\'s tools, which some of these import.\n'


@dataclass(frozen=True)
class Export:
    """What an export wrote. `private` counts the files left behind. `host_bound` tools run only inside selfmod."""

    generation: int
    paths: list[str]
    private: int
    host_bound: list[str]
    commits: int


def export_tree(
    process: AgentProcess,
    folder: str | os.PathLike[str],
    *,
    generation: int | None = None,
    git: bool = False,
    skills: bool = False,
    force: bool = False,
) -> Export:
    """An earlier export in `folder` is brought up to date. Only `force` replaces a file that somebody else wrote."""
    if not os.fspath(folder):
        raise ConfigError("The folder's path is empty. Name a folder.")
    target = user_path(folder).resolve()
    with process._view() as toolbox:
        tree = toolbox.services.records.history.tree(generation)
        shared = {
            path: text for path, text in sorted(tree.files.items()) if toolbox.layout.is_exported(path, text)
        }
        owned = toolbox[ToolsFeature].tools.owned
        made = {place[1]: text for path, text in shared.items() if (place := tool_at(path))}
        sources = owned.sources | made
        uses = {name: with_imports(name, sources).keys() - made.keys() for name in made}
        hosts = owned.functions.keys() | owned.built_in.keys()
        bound = [name for name, others in uses.items() if others & hosts]
        owners = {f"owner/{name}.py": sources[name] for others in uses.values() for name in others - hosts}
        files = shared | owners | _runner(made, bound, bool(owners))
        if skills:
            files |= skills_of([name for name in made if name not in bound], sources)
        files = {path: toolbox.services.secrets.redact(text) for path, text in files.items()}
        if git:
            require_no_repository(target)
        _write(toolbox, target, _indexed(toolbox, tree.generation, files), force)
        commits = write_history(toolbox, target, tree.generation, [*files, INDEX]) if git else 0
    return Export(tree.generation, list(shared), len(tree.files) - len(shared), bound, commits)


def _runner(made: Mapping[str, str], bound: list[str], has_owners: bool) -> dict[str, str]:
    """The files that make the tools a package and run their doctests, with the very code that the gate uses."""
    if not made:
        return {}
    files = {PACKAGE: _OWNERS if has_owners else ""}
    if any(read_tool(name, text).examples for name, text in made.items() if name not in bound):
        files["check.py"] = Path(__file__).with_name("export_check_script.py").read_text("utf-8")
        files["checking.py"] = Path(guest.__file__).with_name("leniency.py").read_text("utf-8")
    return files


def _indexed(toolbox: Toolbox, generation: int, files: Mapping[str, str]) -> dict[str, bytes]:
    contents = {path: text.encode() for path, text in sorted(files.items())}
    sums = {path: checksum(content) for path, content in contents.items()}
    index = {
        "format": FORMAT,
        "agent": toolbox.services.records.name,
        "generation": generation,
        "files": sums,
    }
    return contents | {INDEX: (json.dumps(index, indent=2) + "\n").encode()}


def _write(toolbox: Toolbox, folder: Path, contents: Mapping[str, bytes], force: bool) -> None:
    """All is checked before anything is written. The index is last, so a second try mends one that was cut off."""
    agent, earlier = read_index(folder)
    if agent not in (None, toolbox.services.records.name) and not force:
        raise ConfigError(
            f"{folder} holds the agent {agent}, not {toolbox.services.records.name}. Check --agent, or pass --force."
        )

    def is_safe_to_lose(path: str, content: bytes) -> bool:
        """It is if an export wrote it, or the agent has it in its history."""
        known = {earlier.get(path), checksum(contents[path]) if path in contents else None}
        if path == INDEX or known & {checksum(content), checksum(untouched(content))}:
            return True
        versions = toolbox.services.records.history.versions(well_formed(path), 1000)
        return any(each.text and each.text.encode() == untouched(content) for each in versions)

    try:
        # In an earlier export, a tool that somebody added would come along with the next import.
        added = [
            file.relative_to(folder).as_posix()
            for file in (files_in(toolbox.layout, folder) if agent else ())
        ]
        stale = {*earlier, *added} - contents.keys()
        for path in (*contents, *stale):
            file = folder / path
            if "\0" in path or not file.is_relative_to(folder) or file.resolve() != file:
                raise ConfigError(f"{path} in {folder} is a link, or leads elsewhere. Remove it.")
            if (
                not force
                and file.exists()
                and not (file.is_file() and is_safe_to_lose(path, file.read_bytes()))
            ):
                raise ConfigError(
                    f"{file} is not as an export left it, so nothing was written. Import it first, or pass --force."
                )
        for path in stale:
            (folder / path).unlink(missing_ok=True)
            with suppress(OSError):
                for parent in Path(path).parents[:-1]:
                    (folder / parent).rmdir()
        for path, content in contents.items():
            (file := folder / path).parent.mkdir(parents=True, exist_ok=True)
            draft = file.with_name(".selfmod-draft")
            draft.unlink(missing_ok=True)
            draft.write_bytes(content)
            draft.replace(file)
    except OSError as error:
        raise ConfigError(f"Cannot write {error.filename or folder}: {error.strerror}.") from None
