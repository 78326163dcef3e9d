"""Which names are valid for agents and tools, and where a tool lives in the tree."""

import keyword
import re
import unicodedata

from selfmod.core.errors import ConfigError, Refusal
from selfmod.core.text import clip

# Every meta-tool's name is reserved, permitted or not, so that granting one never shadows a learned tool.
META_TOOLS = frozenset(
    """add_trigger call_tool check_budget check_mission checkpoint connect_mcp_server create_tool edit_source find_tools
    forget_memory get_secret list_capabilities list_processes modify_instructions read_source remove_tool
    remove_trigger search_memory self_prompt send_message spark spawn_process store_memory update_tool
    """.split()  # noqa: SIM905
)

DEFAULT_USER = "default"

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


def require_label(what: str, name: str, limit: int = 200) -> str:
    """A name that people type, in one spelling of its accents. `what` is, say, "a user"."""
    if not isinstance(name, str) or not name.strip() or len(name) > limit or _UNPRINTABLE.search(name):
        raise ConfigError(
            f"{clip(str(name), 100)!r} cannot name {what}. Use 1 to {limit} printable characters."
        )
    return unicodedata.normalize("NFC", name)


def require_agent_name(name: str) -> str:
    if "/" in require_label("an agent", name, 100):
        raise ConfigError(f"{name!r} cannot name an agent, since / would make it look like a path.")
    return require_label("an agent", name)


def is_tool_name(name: str) -> bool:
    """A tool's name must suit every provider, and Python's `import` as well."""
    return re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,63}", name) is not None and not keyword.iskeyword(name)


def require_tool_name(name: str, may_be_built_in: bool = False) -> None:
    if not is_tool_name(name):
        raise Refusal(
            f"{clip(name, 100)!r} cannot name a tool. Use up to 64 ASCII letters, digits and underscores, "
            "starting with a letter, and no Python keyword."
        )
    if name.lower() in META_TOOLS and not may_be_built_in:
        raise Refusal(f"the name {name} belongs to a built-in tool. Choose another name.")


def tool_path(name: str) -> str:
    return f"tools/{name}.py"


def tool_at(path: str) -> str | None:
    """The name of the tool that `path` holds, if it holds one."""
    return path[6:-3] if path.startswith("tools/") and path.endswith(".py") else None
