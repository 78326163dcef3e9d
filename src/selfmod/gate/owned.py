"""The owner's tools, which the agent can call and import but never change."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from selfmod.authority.functions import OwnerFunction
from selfmod.core.arguments import Signature
from selfmod.core.config import ProcessConfig
from selfmod.core.errors import ConfigError, Refusal
from selfmod.core.names import require_tool_name
from selfmod.core.needs import Needs
from selfmod.core.paths import user_path
from selfmod.core.secrets import Secrets
from selfmod.core.toolfile import MAX_SOURCE_CHARS, read_tool
from selfmod.gate.lint import lint, require_links


class OwnerTools:
    """`sources` has a module for each: a file's text, a function's stand-in, or a built-in tool for folders."""

    def __init__(self, config: ProcessConfig, base: Path, secrets: Secrets) -> None:
        self.sources: dict[str, str] = {}
        self.functions: dict[str, OwnerFunction] = {}
        self.built_in: dict[str, Needs] = {}
        self._program_edit = config.open_mode.allow_program_edit
        self.paths: dict[Path, str] = {}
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
            self.sources[name] = (
                Path(__file__)
                .with_name("command_tool.py" if name == "run_command" else "file_tools.py")
                .read_text(encoding="utf-8")
            )
        try:
            require_links(self.sources, changed=files)
            for name in files:
                needs = read_tool(name, self.sources[name]).needs
                if faults := lint(name, self.sources[name], self.sources, needs):
                    raise Refusal("\n".join(faults))
                if lacking := missing(needs):
                    raise Refusal(f"{name} declares what is not granted: {lacking}. Add that under grants.")
        except Refusal as error:
            raise ConfigError(str(error), place=("tools",)) from None

    def needs_of(self, name: str, source: str) -> Needs:
        return self.built_in.get(name) or read_tool(name, source).needs

    def _add(self, name: str, source: str) -> None:
        require_tool_name(name)
        if name.lower() in map(str.lower, self.sources):
            raise Refusal(f"two tools are named {name}.")
        self.sources[name] = source

    def _add_function(self, function: Callable[..., Any], secrets: Secrets, output_bytes: int) -> None:
        tool = OwnerFunction(function, secrets, output_bytes)
        self._add(tool.spec.name, tool.stand_in)
        self.functions[tool.spec.name] = tool
        if file := getattr(inspect.getmodule(function), "__file__", None):
            self.paths[Path(file)] = f"the code of the owner's tool {tool.spec.name}"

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
        self.paths[path] = f"the owner's tool {path.stem}"
