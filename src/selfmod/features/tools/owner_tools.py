"""The owner's tools, which the agent can call and import but never change."""

from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

from selfmod.authority.owner_functions import OwnerFunction
from selfmod.core.arguments import Signature
from selfmod.core.config import ProcessConfig
from selfmod.core.errors import ConfigError, Refusal
from selfmod.core.needs import Needs
from selfmod.core.paths import user_path
from selfmod.core.secrets import Secrets
from selfmod.features.tools.lint import lint, require_links
from selfmod.features.tools.paths import require_tool_name
from selfmod.features.tools.source import MAX_SOURCE_CHARS, read_tool


class OwnerTools:
    """`sources` has a module for each: a file's text, a function's stand-in, or a built-in tool for folders."""

    def __init__(
        self, config: ProcessConfig, base: Path, secrets: Secrets, reserved: Collection[str]
    ) -> None:
        self._reserved = reserved
        self.sources: dict[str, str] = {}
        self.functions: dict[str, OwnerFunction] = {}
        self.built_in: dict[str, Needs] = {}
        self._program_edit = config.open_mode.allow_program_edit
        for index, tool in enumerate(config.tools):
            try:
                if callable(tool):
                    self._add_function(tool, secrets, config.sandbox.output_bytes)
                else:
                    self._add_file(base / user_path(tool), secrets)
            except (Refusal, ConfigError) as error:
                raise ConfigError(str(error), place=("tools", index)) from None

    def grant(self, granted: Needs, missing: Callable[[Needs], Needs]) -> None:
        """Add the built-in tools that `granted` allows, and see that the owner's files need nothing more."""
        reading, writing = Needs(read=granted.folders), Needs(read=granted.read, write=granted.write)
        wanted = {"list_files": reading, "read_file": reading} if granted.folders else {}
        wanted |= {"write_file": writing, "edit_file": writing} if granted.write else {}
        if granted.commands and self._program_edit:
            wanted["run_command"] = replace(writing, commands=granted.commands)
        files = self.sources.keys() - self.functions.keys()
        for name in wanted.keys() - self.sources.keys():
            self.built_in[name] = wanted[name]
            file = "command.py" if name == "run_command" else "files.py"
            self.sources[name] = (Path(__file__).with_name("builtin") / file).read_text(encoding="utf-8")
        try:
            require_links(self.sources, files, among=files)
            for name in files:
                needs = read_tool(name, self.sources[name]).needs
                if faults := lint(name, self.sources[name], self.sources, needs):
                    raise Refusal("\n".join(faults))
                if lacking := missing(needs):
                    raise Refusal(f"{name} declares what is not granted: {lacking}. Add that under grants.")
        except Refusal as error:
            raise ConfigError(str(error), place=("tools",)) from None

    def require_free(self, name: str) -> None:
        """Raises `Refusal` for a name that no tool can have."""
        require_tool_name(name)
        if name.lower() in self._reserved:
            raise Refusal(f"the name {name} belongs to a built-in tool. Choose another name.")

    def require_not_the_owners(self, name: str) -> None:
        if name.lower() in map(str.lower, self.sources):
            raise Refusal(
                f"{name} is the owner's tool. You can call and import it, but not change or replace it."
            )

    def needs_of(self, name: str, source: str) -> Needs:
        return self.built_in.get(name) or read_tool(name, source).needs

    def _add(self, name: str, source: str) -> None:
        self.require_free(name)
        if name.lower() in map(str.lower, self.sources):
            raise Refusal(f"two tools are named {name}.")
        self.sources[name] = source

    def _add_function(self, function: Callable[..., Any], secrets: Secrets, output_bytes: int) -> None:
        tool = OwnerFunction(function, secrets, output_bytes)
        self._add(tool.spec.name, tool.stand_in)
        self.functions[tool.spec.name] = tool

    def _add_file(self, path: Path, secrets: Secrets) -> None:
        try:
            with path.open(encoding="utf-8-sig") as file:
                source = file.read(MAX_SOURCE_CHARS + 1)
        except (OSError, UnicodeError) as error:
            raise Refusal(f"cannot read {path}: {getattr(error, 'strerror', 'it is not UTF-8')}.") from None
        if name := secrets.found_in(source):
            raise Refusal(f"{path} holds the secret {name}. Write {secrets.handle(name)} in its place.")
        self._add(path.stem, source)
        Signature(read_tool(path.stem, source).spec)
