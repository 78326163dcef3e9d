"""Puts the memories that bear on a task into its conversation."""

from selfmod.core.memory import listing
from selfmod.core.messages import Note
from selfmod.core.wording import RECALLED
from selfmod.runtime.work import Work
from selfmod.toolbox.recollection import MAX_LATER

# A guest has no memories, and a front end's own request, as for a title, must not read those of its user.
_WITHOUT_MEMORIES: tuple[str, ...] = ("guest", "completion")


async def recall(work: Work) -> None:
    """Memories go into the conversation, not the system prompt, which would break the provider's cache."""
    config = work.kit.config
    if work.run.kind in _WITHOUT_MEMORIES or not (
        config.memory.recall and config.open_mode.allow_memory_management
    ):
        return
    found, later = await work.toolbox.recollection.recall(work.run.user, work.run.task, config.memory.recall)
    if not found:
        return
    notes = [message.text for message in work.conversation.messages if isinstance(message, Note)]
    found, later = (
        [memory for memory in memories if not any(f"\n[{memory.id}] " in note for note in notes)]
        for memories in (found, later)
    )
    for source in dict.fromkeys(source for memory in found + later for source in memory.sources):
        work.contact(None, "recall a memory", source, effect=False)
    if found or later:
        size = max(200, work.window // 4 // (config.memory.recall + MAX_LATER))
        work.journal(Note(work.kit.secrets.redact(RECALLED + listing(found, later, size))))
