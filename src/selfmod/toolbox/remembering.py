"""The meta-tools for memory."""

from collections.abc import Sequence

from selfmod.core.config import ProcessConfig
from selfmod.core.errors import Refusal
from selfmod.core.memory import MAX_MEMORY_CHARS, Memory
from selfmod.toolbox.tool import Caller, meta_tool, text


def _permitted(config: ProcessConfig) -> bool:
    return config.is_open and config.open_mode.allow_memory_management


@meta_tool(
    "Remember a fact for later conversations with this user. Relevant memories come back by themselves.",
    {"content": text("One fact, in words that make sense alone.", MAX_MEMORY_CHARS)},
    {"tags": {"type": ["array", "string"], "items": text(limit=100), "maxItems": 20, "maxLength": 1000}},
    permitted=_permitted,
    also_for=("reflection",),
)
async def store_memory(caller: Caller, content: str, tags: Sequence[str] = ()) -> str:
    kit, shelf = caller.kit, caller.toolbox.recollection.shelves(caller.user)[0]
    if not content.strip():
        raise Refusal("a memory needs content.")
    if name := kit.secrets.found_in(content):
        raise Refusal(f"this holds the secret {name}. Leave it out.")
    labels = tuple(filter(None, map(str.strip, tags.split(",") if isinstance(tags, str) else tags)))
    memory = Memory(0, caller.user, content.strip(), labels, caller.sources, caller.run, kit.clock.now())
    return f"Remembered, as memory {kit.records.memories.add(shelf, memory, kit.config.memory.max_memories)}."


@meta_tool(
    "Search your memories of this user.",
    {"query": text()},
    {"limit": {"type": "integer", "minimum": 1, "maximum": 50}},
    permitted=_permitted,
    also_for=("reflection", "spark"),
)
async def search_memory(caller: Caller, query: str, limit: int = 5) -> str:
    found = await caller.toolbox.recollection.search(caller.user, query, int(limit))
    for source in dict.fromkeys(source for memory in found for source in memory.sources):
        caller.contact("read a memory", source, effect=False)
    return "\n".join(map(str, found)) or "No memory matches."


@meta_tool(
    "Forget a memory, by the number in its brackets.",
    {"memory_id": {"type": "integer"}},
    permitted=_permitted,
    also_for=("reflection",),
)
async def forget_memory(caller: Caller, memory_id: int) -> str:
    if not caller.kit.records.memories.forget(
        caller.toolbox.recollection.shelves(caller.user), int(memory_id)
    ):
        raise Refusal(f"you have no memory {memory_id}.")
    return f"Memory {memory_id} is forgotten."
