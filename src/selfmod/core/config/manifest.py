"""Reads the text of a `.agent` manifest, and words each fault with its file, line and key."""

import re
from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import PurePath
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from selfmod.core.config import ProcessConfig
from selfmod.core.errors import ConfigError
from selfmod.core.names import require_agent_name
from selfmod.core.text import clip, did_you_mean

MAX_BYTES = 1_000_000
MAX_VALUES = 100_000

Place = tuple[str | int, ...]

_VARIABLE = re.compile(r"\$\$\{|\$\{(\w+)(?::-([^}]*))?\}")


class Manifest:
    """A parsed manifest: the agent's `name` and `config`, and the line of each key."""

    def __init__(self, content: bytes, path: PurePath, environ: Mapping[str, str]) -> None:
        self.path = path
        self._environ = environ
        self._lines: dict[Place, int] = {}
        self._values = 0
        data = self._read(content)
        if str(data.pop("version", "1.0")) not in ("1", "1.0"):
            raise self.error(("version",), 'this selfmod reads version "1.0".')
        name = data.pop("name", path.stem)
        try:
            self.name = require_agent_name("" if isinstance(name, dict | list) else str(name))
        except ConfigError as error:
            raise self.error(("name",), str(error)) from None
        try:
            self.config = ProcessConfig.model_validate(data)
        except ValidationError as error:
            raise ConfigError("\n".join(str(self._explain(fault)) for fault in error.errors()[:20])) from None

    def error(self, place: Place, message: str) -> ConfigError:
        line = next((self._lines[place[:n]] for n in range(len(place), 0, -1) if place[:n] in self._lines), 1)
        return ConfigError(f"{self.path}:{line}: {'.'.join(map(str, place))}: {message}")

    def _read(self, content: bytes) -> dict[str, Any]:
        if len(content) > MAX_BYTES:
            raise ConfigError(f"{self.path}: a manifest may hold {MAX_BYTES:,} bytes at most.")
        try:
            data = self._plain(YAML().load(content), ())
        except MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            hint = " Indent with spaces, not tabs." if "'\\t'" in str(error.problem) else ""
            if odd := re.search(rb"(?m)(^ *|:)\xc2\xa0", content):
                line = content.count(b"\n", 0, odd.start()) + 1
                hint = " This line has a non-breaking space where YAML needs a plain one."
            raise ConfigError(
                f"{self.path}:{line}: not valid YAML: {str(error.problem).split(' with value')[0]}.{hint}"
            ) from None
        except YAMLError as error:
            cause = str(error).splitlines()[0]
            raise ConfigError(f"{self.path}: not valid YAML text: {cause}. Save it as UTF-8.") from None
        except (RecursionError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise ConfigError(f"{self.path}: not valid YAML: {error}.") from None
        if not isinstance(data, dict):
            raise ConfigError(
                f"{self.path}:1: a manifest is a list of `key: value` lines. `selfmod init` writes one."
            )
        return _without_blanks(data, ProcessConfig)

    def _plain(self, node: Any, place: Place) -> Any:
        """The node as plain values, with variables filled in."""
        self._values += 1
        if self._values > MAX_VALUES:  # Aliases can make a small file stand for a huge one.
            raise ConfigError(f"{self.path}: a manifest may hold {MAX_VALUES:,} values at most.")
        if isinstance(node, dict | list):
            for key, position in (node.lc.data or {}).items():  # type: ignore[union-attr]
                self._lines[(*place, str(key) if isinstance(node, dict) else key)] = position[0] + 1
        if isinstance(node, dict):
            return {str(key): self._plain(value, (*place, str(key))) for key, value in node.items()}
        if isinstance(node, list):
            return [self._plain(value, (*place, index)) for index, value in enumerate(node)]
        if isinstance(node, str):
            return _VARIABLE.sub(lambda match: self._fill(match, place), str(node))
        return node.isoformat() if isinstance(node, date) else node

    def _fill(self, match: re.Match[str], place: Place) -> str:
        name, default = match.groups()
        if name is None:
            return "${"
        if default is not None:
            return self._environ.get(name) or default
        if name not in self._environ:
            advice = (
                f"Set it, give a default as ${{{name}:-value}}, or write $${{{name}}} for the text itself."
            )
            raise self.error(place, f"the environment variable {name} is not set. {advice}")
        return self._environ[name]

    def _explain(self, fault: ErrorDetails) -> ConfigError:
        place = tuple(key for key in fault["loc"] if key != "[key]")
        if fault["type"] == "extra_forbidden":
            return self.error(place, f"selfmod has no such key here.{_nearest_key(place)}")
        message = fault["msg"].removeprefix("Value error, ").removeprefix("Input ")
        if fault["type"] == "tuple_type":
            message = "should be a list, such as [a, b]"
        elif fault["type"] in ("model_type", "dict_type"):
            message = "should hold `key: value` lines"
        elif fault["type"] in ("enum", "literal_error"):
            choices = re.findall(r"'([^']*)'", message)
            return self.error(place, f"{message}.{did_you_mean(clip(str(fault['input']), 100), choices)}")
        elif fault["type"] == "too_short":
            message = f"should have {fault['ctx']['min_length']} characters or more"
        return self.error(place, f"{message.rstrip('.')}.")


def _section_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and not get_args(annotation) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_section_in, get_args(annotation))), None)


def _section_at(place: Sequence[str | int], section: type[BaseModel] = ProcessConfig) -> type[BaseModel]:
    for key in place:
        if key in section.model_fields:
            section = _section_in(section.model_fields[str(key)].annotation) or section
    return section


def _nearest_key(place: Place) -> str:
    *parents, key = place
    here = [*_section_at(parents).model_fields, *([] if parents else ["name", "version"])]
    if parents and key in ProcessConfig.model_fields:
        return " It belongs at the top level, with no indent."
    for name, field in ProcessConfig.model_fields.items():
        section = _section_in(field.annotation)
        if section and key in section.model_fields:
            return f" It belongs under {name}."
    return did_you_mean(str(key), here) or f" The keys are: {', '.join(here)}."


def _without_blanks(data: dict[str, Any], section: type[BaseModel]) -> dict[str, Any]:
    """A key with nothing after it, such as a section whose lines are all commented out, keeps its default."""
    kept = {}
    for key, value in data.items():
        field = section.model_fields.get(key)
        if isinstance(value, dict) and field and _section_in(field.annotation) is field.annotation:
            kept[key] = _without_blanks(value, _section_at([key], section))
        elif value is not None or (field is None and key not in ("name", "version")):
            kept[key] = value
    return kept
