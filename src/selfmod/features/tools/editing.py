"""Turns the code that a model gives into the text of a tool's file."""

import re
from collections.abc import Mapping

from selfmod.core.messages import Json
from selfmod.features.tools.source import DECLARATION, ToolFile, read_tool


def unfenced(code: str) -> str:
    code = code.removeprefix("\ufeff").replace("\r\n", "\n").strip()
    fenced = re.fullmatch(r"```\w*\n(.*)```", code, re.DOTALL)
    return (fenced[1].strip() if fenced else code) + "\n"


def as_update_of(old: ToolFile, source: str) -> str:
    """What was declared beside the old code still holds where the new code says nothing."""
    new = read_tool(old.name, source).spec
    has_parameters = new.parameters["properties"] or "additionalProperties" in new.parameters
    kept = {
        "description": None if new.description else old.declared.get("description"),
        "parameters": None if has_parameters else old.declared.get("parameters"),
    }
    return with_declaration(old.name, source, kept)


def with_declaration(name: str, source: str, given: Mapping[str, Json]) -> str:
    """The source with a description and schema that were given beside it, so that the file holds everything.

    They go at the end, where they move no line that an error might name.
    """
    tool = read_tool(name, source)
    extra = {key: value for key, value in given.items() if value and value != getattr(tool.spec, key)}
    return f"{source}\n\n{DECLARATION} = {dict(tool.declared) | extra!r}\n" if extra else source
