"""The meta-tools for memory."""

from collections.abc import Sequence

from selfmod.core.config import ProcessConfig
from selfmod.core.errors import Refusal
from selfmod.core.memory import MAX_MEMORY_CHARS, Memory, listing
from selfmod.toolbox.tool import Caller, meta_tool, text

RELATED_CHARS = 300


def _permitted(config: ProcessConfig) -> bool:
    return config.is_open and config.open_mode.allow_memory_management


def _note_sources(caller: Caller, shown: Sequence[Memory]) -> None:
    for source in dict.fromkeys(source for memory in shown for source in memory.sources):
        caller.contact("read a memory", source, effect=False)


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
    memory_id = kit.records.memories.add(shelf, memory, kit.config.memory.max_memories)
    stored = f"Remembered, as memory {memory_id}."
    if not (related := await caller.toolbox.recollection.related(caller.user, memory_id, memory.content)):
        return stored
    _note_sources(caller, related)
    advice = "If it makes any of these untrue, remove that one with forget_memory:"
    return f"{stored} {advice}\n{listing(related, size=RELATED_CHARS)}"


@meta_tool(
    "Search your memories of this user.",
    {"query": text()},
    {"limit": {"type": "integer", "minimum": 1, "maximum": 50}},
    permitted=_permitted,
    also_for=("reflection", "spark"),
)
async def search_memory(caller: Caller, query: str, limit: int = 5) -> str:
    found, later = await caller.toolbox.recollection.recall(caller.user, query, int(limit))
    _note_sources(caller, found + later)
    return listing(found, later) or "No memory matches."


@meta_tool(
    "Forget a memory, by the number in its brackets.",
    {"memory_id": {"type": "integer"}},
    permitted=_permitted,
    also_for=("reflection",),
)
async def forget_memory(caller: Caller, memory_id: int) -> str:
    shelves = caller.toolbox.recollection.shelves(caller.user)
    try:
        remains = caller.kit.records.memories.forget(shelves, int(memory_id))
    except KeyError:
        raise Refusal(f"you have no memory {memory_id}.") from None
    return f"Memory {memory_id} is forgotten{', but not yet gone from the disk' if remains else ''}."
