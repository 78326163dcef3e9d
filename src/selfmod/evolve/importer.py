"""Takes a folder, or one tool, through the gate as a single change."""

import os
from collections.abc import Sequence
from pathlib import Path

from selfmod.core.errors import ConfigError
from selfmod.core.events import Emit, ignore
from selfmod.core.paths import user_path
from selfmod.core.text import well_formed
from selfmod.core.tree import Generation, Patch
from selfmod.evolve.export_layout import INDEX, PACKAGE, checksum, files_in, read_index, untouched
from selfmod.features.tools import ToolsFeature
from selfmod.features.tools.paths import is_tool_name, tool_path
from selfmod.features.tools.source import MAX_TOOLS, implied_name
from selfmod.gate.files import Layout
from selfmod.runtime.process import AgentProcess

MAX_FILES = 2 * MAX_TOOLS
MAX_FILE_BYTES = 1_000_000
MAX_BYTES = 200_000_000


async def import_tree(
    process: AgentProcess,
    path: str | os.PathLike[str],
    *,
    replace: bool = False,
    reason: str = "",
    supersedes: Sequence[str] = (),
    emit: Emit = ignore,
) -> Generation | None:
    """None if the agent has it all already. With `replace`, shared files that the folder lacks are removed.

    Raises `Refusal` if the gate refuses it, and `Waiting` if it needs a grant that the owner has yet to approve.
    """
    source, toolbox = user_path(path), process._toolbox
    layout = toolbox.layout
    if not os.fspath(path) or (replace and source.is_file()):
        raise ConfigError(
            "Name a folder to replace the tree with." if replace else "Name a folder or a .py file."
        )
    try:
        files = _folder(layout, source.resolve()) if source.is_dir() else _one_tool(source)
    except OSError as error:
        raise ConfigError(f"Cannot read {error.filename or source}: {error.strerror}.") from None
    if private := next(
        (path for path, text in files.items() if not layout.kind_of(path).is_exported(path, text)), None
    ):
        raise ConfigError(
            f"{private} would belong to one user, and an import brings only what all users share."
        )
    tree = toolbox.services.records.history.tree()
    # A skill carries the owner's tools that it imports, and this owner may have the same.
    owners = {tool_path(name): text for name, text in toolbox[ToolsFeature].tools.owned.sources.items()}
    files = {path: text for path, text in files.items() if owners.get(path) != text}
    edits: dict[str, str | None] = {
        path: text for path, text in files.items() if tree.files.get(path) != text
    }
    if replace:
        edits |= {
            path: None
            for path, text in tree.files.items()
            if path not in files and layout.is_exported(path, text)
        }
    if not edits:
        return None
    reason = reason or f"Import {well_formed(source.resolve().name)}"
    return await toolbox.gate.submit(
        Patch(edits, tree.generation, "owner", reason, supersedes=tuple(supersedes)), emit
    )


def _one_tool(file: Path) -> dict[str, str]:
    file.stat()
    if file.suffix.lower() != ".py":
        raise ConfigError(f"{file} is neither a folder nor a .py file.")
    text = _text(file.resolve(), None)
    return {tool_path(file.stem if is_tool_name(file.stem) else implied_name(text)): text}


def _folder(layout: Layout, folder: Path) -> dict[str, str]:
    root = folder / "scripts" if (folder / "SKILL.md").exists() else folder
    sums, files, size = read_index(root)[1], dict[str, str](), 0
    for file in files_in(layout, root, sums):
        path = file.relative_to(root).as_posix()
        if path != well_formed(path):
            raise ConfigError(f"The name {well_formed(path)} is not UTF-8. Rename the file.")
        if path != PACKAGE:
            files[path] = _text(file, sums.get(path))
            size += len(files[path])
        if len(files) > MAX_FILES or size > MAX_BYTES:
            raise ConfigError(f"An import may have {MAX_FILES:,} files and {MAX_BYTES:,} bytes.")
    if not files and not (root / INDEX).exists():
        raise ConfigError(
            f"{folder} holds nothing to import. Tools go in tools/NAME.py, and entries in prompts/LABEL.md."
        )
    return files


def _text(file: Path, as_exported: str | None) -> str:
    """A file that an editor or git has touched gets its line ends back. One that is as exported stays as it is."""
    if file.resolve() != file or not file.is_file():
        raise ConfigError(f"{file} is a link or a special file. An import takes ordinary files only.")
    with file.open("rb") as stream:
        content = stream.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise ConfigError(f"{file} is larger than {MAX_FILE_BYTES:,} bytes.")
    try:
        text = content.decode()
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise ConfigError(f"{file} is not UTF-8 text. Save it as UTF-8.")
    if checksum(content) == as_exported:
        return text
    return untouched(content).decode()
