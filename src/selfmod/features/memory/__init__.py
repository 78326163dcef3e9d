"""Memories: facts that the agent keeps for each user, and that come back when a task calls for them."""

from collections.abc import Iterable, Sequence
from typing import Annotated

from pydantic import Field

from selfmod.core.errors import Refusal
from selfmod.core.memory import MAX_MEMORY_CHARS, Memory, listing
from selfmod.core.messages import Note
from selfmod.core.model_phrases import RECALLED
from selfmod.features.base import Caller, CurrentRun, Feature, Toolbox
from selfmod.features.memory.search import MAX_LATER, MemorySearch
from selfmod.features.meta_tool import meta_tool, says

RELATED_CHARS = 300


class MemoryFeature(Feature):
    def __init__(self, toolbox: Toolbox) -> None:
        super().__init__(toolbox)
        self.search = MemorySearch(self.services)

    async def before_task(self, current: CurrentRun) -> None:
        """Recall. Memories go into the conversation, not the system prompt, which would break the provider's cache."""
        count, run = self.config.memory.recall, current.run
        # A guest has no memories, and a front end's own request, as for a title, must not read those of its user.
        if run.kind in ("guest", "completion") or not (
            count and self.config.open_mode.allow_memory_management
        ):
            return
        found, later = await self.search.recall(run.user, run.task, count)
        notes = current.notes() if found else []
        found, later = (
            [memory for memory in memories if not any(f"\n[{memory.id}] " in note for note in notes)]
            for memories in (found, later)
        )
        for source in _sources(found + later):
            current.contact(None, "recall a memory", source, effect=False)
        if found or later:
            size = max(200, current.window // 4 // (count + MAX_LATER))
            current.journal(Note(self.services.secrets.redact(RECALLED + listing(found, later, size))))

    @meta_tool("acts", "allow_memory_management", also_for=("reflection",))
    async def store_memory(
        self,
        caller: Caller,
        content: Annotated[str, says("One fact, in words that make sense alone.", MAX_MEMORY_CHARS)],
        tags: Annotated[Sequence[Annotated[str, says("", 100)]], says("", 20)]
        | Annotated[str, says("", 1000)] = (),
    ) -> str:
        """Remember a fact for later conversations with this user. Relevant memories come back by themselves."""
        services, shelf = self.services, self.search.shelves(caller.user)[0]
        if not content.strip():
            raise Refusal("a memory needs content.")
        if name := services.secrets.found_in(content):
            raise Refusal(f"this holds the secret {name}. Leave it out.")
        labels = tuple(filter(None, map(str.strip, tags.split(",") if isinstance(tags, str) else tags)))
        memory = Memory(
            0, caller.user, content.strip(), labels, caller.sources, caller.run, services.clock.now()
        )
        memory_id = services.records.memories.add(shelf, memory, services.config.memory.max_memories)
        stored = f"Remembered, as memory {memory_id}."
        if not (related := await self.search.related(caller.user, memory_id, memory.content)):
            return stored
        _note_sources(caller, related)
        advice = "If it makes any of these untrue, remove that one with forget_memory:"
        return f"{stored} {advice}\n{listing(related, size=RELATED_CHARS)}"

    @meta_tool("reads", "allow_memory_management", also_for=("reflection", "spark"))
    async def search_memory(
        self, caller: Caller, query: str, limit: Annotated[int, Field(ge=1, le=50)] = 5
    ) -> str:
        """Search your memories of this user."""
        found, later = await self.search.recall(caller.user, query, int(limit))
        _note_sources(caller, found + later)
        return listing(found, later) or "No memory matches."

    @meta_tool("acts", "allow_memory_management", also_for=("reflection",))
    async def forget_memory(self, caller: Caller, memory_id: int) -> str:
        """Forget a memory, by the number in its brackets."""
        shelves = self.search.shelves(caller.user)
        try:
            remains = self.services.records.memories.forget(shelves, int(memory_id))
        except KeyError:
            raise Refusal(f"you have no memory {memory_id}.") from None
        return f"Memory {memory_id} is forgotten{', but not yet gone from the disk' if remains else ''}."


def _sources(memories: Sequence[Memory]) -> Iterable[str]:
    return dict.fromkeys(source for memory in memories for source in memory.sources)


def _note_sources(caller: Caller, shown: Sequence[Memory]) -> None:
    for source in _sources(shown):
        caller.contact("read a memory", source, effect=False)
