"""Counts what the models of an evaluation cost, and stops them at its budget."""

import time
from dataclasses import dataclass

from selfmod.core.errors import ModelError, Stop
from selfmod.core.events import Emit
from selfmod.core.messages import Reply, Request, Usage
from selfmod.core.model import Model
from selfmod.models import open_model, require_spec
from selfmod.models.token_estimates import with_usage


@dataclass
class Spent:
    model_calls: int = 0
    tokens: int = 0
    dollars: float = 0.0
    seconds: float = 0.0
    estimated: bool = False
    unpriced: bool = False


class CostMeter:
    """Adds up what models cost. It owns those that it opens, so that one stays loaded from trial to trial."""

    def __init__(
        self, max_dollars: float, max_seconds: float = float("inf"), spent: Spent | None = None
    ) -> None:
        self.max_dollars, self.max_seconds = max_dollars, max_seconds
        self.exhausted: Stop | None = None
        self._spent = spent or Spent()
        self._began = time.monotonic() - self._spent.seconds
        self._opened: dict[str, Model] = {}

    @property
    def spent(self) -> Spent:
        self._spent.seconds = time.monotonic() - self._began
        return self._spent

    def metered(self, model: str | Model) -> Model:
        if isinstance(model, str):
            require_spec(model)
            model = self._opened[model] = self._opened.get(model) or open_model(model)
        return _Metered(model, self)

    def add(self, usage: Usage) -> None:
        """Count one request."""
        spent = self._spent
        spent.model_calls += 1
        spent.tokens += usage.input_tokens + usage.output_tokens
        spent.dollars += usage.dollars
        spent.estimated |= usage.estimated
        spent.unpriced |= usage.unpriced

    def require_room(self) -> None:
        if self.spent.dollars > 0 and self.spent.dollars >= self.max_dollars:
            self.exhausted = Stop(f"The budget of ${self.max_dollars:g} is spent. Raise --max-cost.")
        elif self.spent.seconds >= self.max_seconds:
            self.exhausted = Stop(f"The {self.max_seconds / 60:g} minutes are up. Raise --max-minutes.")
        if self.exhausted:
            raise self.exhausted

    async def close(self) -> None:
        for model in self._opened.values():
            await model.close()


class _Metered:
    def __init__(self, model: Model, meter: CostMeter) -> None:
        self.name = model.name
        self._model, self._meter = model, meter

    async def context_window(self, emit: Emit) -> int:
        return await self._model.context_window(emit)

    async def reply(self, request: Request, emit: Emit) -> Reply:
        self._meter.require_room()
        try:
            reply = with_usage(await self._model.reply(request, emit), request)
        except ModelError as error:
            self._meter.add(error.usage)
            raise
        self._meter.add(reply.usage)
        return reply

    async def close(self) -> None:
        """The meter closes it."""
