"""Takes one run from its task to its answer."""

import asyncio
from dataclasses import replace

from selfmod.core.messages import Note
from selfmod.core.model import Model
from selfmod.core.text import clip
from selfmod.core.wording import RECALLED
from selfmod.runtime import program
from selfmod.runtime.interface import Agent
from selfmod.runtime.work import Work

REFLECTION_STEPS = 5


async def drive(work: Work, model: Model, awake: asyncio.Event) -> None:
    await work.begin(model, prelude=lambda: _recall(work))
    while not await program.step(Agent(work)):
        if work.run.kind == "reflection" and work.run.model_calls >= REFLECTION_STEPS:
            work.answer = f"The reflection ended at its limit of {REFLECTION_STEPS} steps."
            return
        await awake.wait()
        await asyncio.sleep(0)  # A step may never wait for anything, and other runs need their turn.


async def _recall(work: Work) -> None:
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
