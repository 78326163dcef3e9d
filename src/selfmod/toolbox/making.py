"""The meta-tools with which an agent writes, changes and removes its own tools."""

import re
from collections.abc import Mapping, Sequence

from selfmod.core.config import ProcessConfig
from selfmod.core.errors import Refusal
from selfmod.core.messages import Json
from selfmod.core.names import require_tool_name, tool_path
from selfmod.core.needs import Needs
from selfmod.core.text import clip, did_you_mean
from selfmod.core.toolfile import DECLARATION, ToolFile, implied_name, read_tool
from selfmod.core.wording import CALL_FAILED, RETURNED
from selfmod.gate.rules import require_not_the_owners
from selfmod.toolbox.standing import review
from selfmod.toolbox.tool import Caller, Failure, meta_tool, text

_CALL_WITH = {"type": "object", "description": "Arguments to call the tool with at once, which saves a step."}
SUPERSEDES = {
    "type": "array",
    "items": text(limit=100),
    "maxItems": 1000,
    "description": "Ids of failing cases, from a refusal, that enshrine the bug being mended.",
}
REASON = text("Why, for the history.", 2000)


def _permitted(config: ProcessConfig) -> bool:
    return config.is_open and config.open_mode.allow_tool_creation


@meta_tool(
    "Write yourself a Python tool and keep it. Use this whenever code is more reliable than thinking, and no "
    "tool of yours fits. Write one general function, with type hints and a docstring, that takes the task's "
    "values as arguments and returns its result. Doctests in the docstring must pass. It runs in a sandbox, with "
    "the standard library, and with your other tools as `from tools.NAME import NAME`. To use hosts, folders, "
    "commands or packages, it starts with a header that lists them, which the owner may have to approve:\n"
    + Needs(("example.com",), ("/a/folder",), ("/b/folder",), ("git",), ("pandas",)).header(),
    {"python_code": text("A whole module: imports, then the function.")},
    {
        "call_with": _CALL_WITH,
        "tool_name": text("Default: the function's name."),
        "tool_description": text("Default: the docstring."),
        "parameters": {
            "type": "object",
            "description": "A JSON Schema. Needed only for `def run(**kwargs)`.",
        },
        "supersedes": SUPERSEDES,
    },
    permitted=_permitted,
    changes=True,
)
async def create_tool(
    caller: Caller,
    python_code: str,
    call_with: dict[str, Json] | None = None,
    tool_name: str = "",
    tool_description: str = "",
    parameters: dict[str, Json] | None = None,
    supersedes: Sequence[str] = (),
) -> str:
    source = _clean(python_code)
    name = tool_name or implied_name(source)
    require_tool_name(name)
    require_not_the_owners(caller.kit, name)
    source = _declared(name, source, {"description": tool_description, "parameters": parameters})
    if not caller.committed() and _sources(caller).get(name, source) != source:
        raise Refusal(f"the name {name} is taken. Use update_tool to change it, or choose another name.")
    summary = read_tool(name, source).spec.description.partition("\n")[0]
    reason = f"Create {name}: {clip(summary, 200)}" if summary else f"Create {name}"
    return await _store(caller, name, source, reason, call_with, supersedes)


@meta_tool(
    "Replace the code of a tool that you made. It must still pass its old doctests and its recorded calls.",
    {"tool_name": text(), "python_code": text("The whole new module."), "reason": REASON},
    {"call_with": _CALL_WITH, "supersedes": SUPERSEDES},
    permitted=_permitted,
    changes=True,
)
async def update_tool(
    caller: Caller,
    tool_name: str,
    python_code: str,
    reason: str,
    call_with: dict[str, Json] | None = None,
    supersedes: Sequence[str] = (),
) -> str:
    old, source = _own_tool(caller, tool_name), _clean(python_code)
    new = read_tool(tool_name, source).spec
    # What was declared beside the old code still holds where the new code says nothing.
    kept = {
        "description": None if new.description else old.declared.get("description"),
        "parameters": None if _names_its_parameters(new.parameters) else old.declared.get("parameters"),
    }
    return await _store(caller, tool_name, _declared(tool_name, source, kept), reason, call_with, supersedes)


@meta_tool("Remove a tool that you made.", {"tool_name": text()}, permitted=_permitted, changes=True)
async def remove_tool(caller: Caller, tool_name: str) -> str:
    generation = caller.committed()
    if generation is None:
        _own_tool(caller, tool_name)
        generation = await caller.submit({tool_path(tool_name): None}, f"Remove {tool_name}")
    return f"{tool_name} is removed (generation {generation.generation})."


async def _store(
    caller: Caller,
    name: str,
    source: str,
    reason: str,
    call_with: dict[str, Json] | None,
    supersedes: Sequence[str],
) -> str:
    if generation := caller.committed():
        ready = f"{name} is ready (generation {generation.generation})"
    elif _sources(caller).get(name) == source:
        await review(caller.kit, name)
        ready = f"{name} is ready (unchanged)"
    else:
        generation = await caller.submit({tool_path(name): source}, reason, supersedes)
        ready = f"{name} is ready (generation {generation.generation})"
    if call_with is None:
        return f"{ready}."
    try:
        return ready + RETURNED + await caller.toolbox.invoke(caller, name, call_with)
    except (Failure, Refusal) as error:
        raise Failure(f"{ready}{CALL_FAILED}{error}") from None


def _sources(caller: Caller) -> dict[str, str]:
    return caller.kit.catalog().made


def _own_tool(caller: Caller, name: str) -> ToolFile:
    require_tool_name(name)
    require_not_the_owners(caller.kit, name)
    sources = _sources(caller)
    if name not in sources:
        raise Refusal(f"you have no tool named {name}.{did_you_mean(name, sources)}")
    return read_tool(name, sources[name])


def _clean(code: str) -> str:
    code = code.removeprefix("\ufeff").replace("\r\n", "\n").strip()
    fenced = re.fullmatch(r"```\w*\n(.*)```", code, re.DOTALL)
    return (fenced[1].strip() if fenced else code) + "\n"


def _names_its_parameters(schema: dict[str, Json]) -> bool:
    return bool(schema["properties"]) or "additionalProperties" in schema


def _declared(name: str, source: str, given: Mapping[str, Json]) -> str:
    """The source with a description and schema that were given beside it, so that the file holds everything.

    They go at the end, where they move no line that an error might name.
    """
    tool = read_tool(name, source)
    extra = {key: value for key, value in given.items() if value and value != getattr(tool.spec, key)}
    return f"{source}\n\n{DECLARATION} = {dict(tool.declared) | extra!r}\n" if extra else source
