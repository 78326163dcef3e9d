"""The `Model` behind `local:<Hugging Face id or folder>`."""

from selfmod.core.errors import ModelError
from selfmod.core.events import Emit
from selfmod.core.messages import Reply, Request
from selfmod.models.embedded.asker import Asker
from selfmod.models.embedded.engine import shared_engine
from selfmod.models.embedded.steering import Steering


class EmbeddedModel:
    """Instances with the same spec share one loaded model, until the last of them is closed."""

    def __init__(self, spec: str) -> None:
        source = spec.removeprefix("local:").strip()
        if not source:
            raise ModelError("`local:` names no model. Write local:<Hugging Face id or folder>.")
        self.name = spec
        self._engine = shared_engine(source)

    async def context_window(self, emit: Emit) -> int:
        self._engine.join(self)
        return await self._engine.window(emit)

    async def reply(self, request: Request, emit: Emit) -> Reply:
        self._engine.join(self)
        asker = Asker(self._engine, emit)
        move = await Steering(asker, request).next_move()
        if isinstance(move, str):
            return Reply(text=move, usage=asker.usage, model=self.name, ending=asker.ending)
        return Reply(calls=(move,), usage=asker.usage, model=self.name)

    async def close(self) -> None:
        self._engine.leave(self)
