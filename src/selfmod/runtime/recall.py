"""Puts the memories that bear on a task into its conversation."""

from dataclasses import replace

from selfmod.core.messages import Note
from selfmod.core.text import clip
from selfmod.core.wording import RECALLED
from selfmod.runtime.work import Work


async def recall(work: Work) -> None:
    """Memories go into the conversation, not the system prompt, which would break the provider's cache."""
    config = work.kit.config
    if not (config.memory.recall and config.open_mode.allow_memory_management):
        return
    found = await work.toolbox.recollection.search(work.run.user, work.run.task, config.memory.recall)
    size = max(200, work.window // 4 // config.memory.recall)
    notes = (
        [message.text for message in work.conversation.messages if isinstance(message, Note)] if found else []
    )
    fresh = [memory for memory in found if not any(f"\n[{memory.id}] " in note for note in notes)]
    for source in dict.fromkeys(source for memory in fresh for source in memory.sources):
        work.contact(None, "recall a memory", source, effect=False)
    if fresh:
        lines = (str(replace(memory, content=clip(memory.content, size))) for memory in fresh)
        work.journal(Note(work.kit.secrets.redact(RECALLED + "\n".join(lines))))
