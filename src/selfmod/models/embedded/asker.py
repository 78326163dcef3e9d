"""The completions that make up one reply."""

from collections.abc import Callable

from selfmod.core.events import Emit
from selfmod.core.messages import Usage
from selfmod.models.embedded.engine import Completion, Engine, Prompt


class Asker:
    """Runs prompts and adds up what they cost. `ending` is that of the words that the user reads."""

    def __init__(self, engine: Engine, emit: Emit) -> None:
        self._engine = engine
        self.emit = emit
        self.usage = Usage()
        self.ending = "stop"

    async def ask(self, prompt: Prompt, on_piece: Callable[[str], None] | None = None) -> Completion:
        completion = await self._engine.complete(prompt, self.emit, on_piece)
        self.usage += completion.usage
        return completion
