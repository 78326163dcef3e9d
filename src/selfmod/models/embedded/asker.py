"""The completions that make up one reply."""

from collections.abc import Callable

from selfmod.core.events import Emit
from selfmod.core.messages import Usage
from selfmod.models.embedded.engine import Completion, Engine, Prompt


class Asker:
    """Runs prompts and adds up what they cost."""

    def __init__(self, engine: Engine, emit: Emit) -> None:
        self._engine = engine
        self.emit = emit
        self.usage = Usage()

    async def ask(self, prompt: Prompt, on_piece: Callable[[str], None] | None = None) -> Completion:
        completion = await self._engine.complete(prompt, self.emit, on_piece)
        self.usage = Usage(
            self.usage.input_tokens + completion.usage.input_tokens,
            self.usage.output_tokens + completion.usage.output_tokens,
        )
        return completion
