"""A hosted model: set-up on first use, and the one layer of retries."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from selfmod.core.errors import ModelError, Outage
from selfmod.core.events import Emit, Retrying
from selfmod.core.messages import Reply, Request, Usage
from selfmod.models.hosted.failures import Fault
from selfmod.models.hosted.retries import Patience, Transient
from selfmod.models.hosted.spec import parse_spec

if TYPE_CHECKING:
    from selfmod.models.hosted.chat_client import ChatClient
    from selfmod.models.hosted.pydantic_ai_client import PydanticAiClient

    AnyClient = PydanticAiClient | ChatClient


class HostedModel:
    """The model that `spec` names. Its key and address are read from the environment on first use."""

    def __init__(self, spec: str, patience: Patience | None = None) -> None:
        self.name = spec
        self._spec = parse_spec(spec)
        self._patience = patience or Patience()
        self._client: AnyClient | None = None
        self._opening = asyncio.Lock()

    async def context_window(self, emit: Emit) -> int:
        return (await self._open()).window

    async def reply(self, request: Request, emit: Emit) -> Reply:
        """Its usage, or that of its error or cancellation, covers every attempt."""
        client, bills = await self._open(), list[Usage]()
        try:
            reply = await self._retried(partial(self._attempt, client, request, emit, bills.append), emit)
        except (ModelError, asyncio.CancelledError) as error:
            vars(error)["usage"] = sum(bills, Usage())
            raise
        return replace(reply, usage=sum(bills, Usage()))

    async def _retried(self, attempt: Callable[[], Awaitable[Reply]], emit: Emit) -> Reply:
        retries_made = 0
        while True:
            try:
                return await attempt()
            except Transient as failure:
                wait = self._patience.wait(failure, retries_made)
                if wait is None:
                    raise Outage(
                        f"{failure} Gave up after attempt {retries_made + 1}.", failure.certain
                    ) from None
                emit(Retrying(str(failure)))
            await asyncio.sleep(wait)
            retries_made += 1

    async def close(self) -> None:
        async with self._opening:
            client, self._client = self._client, None
        if client is not None:
            await client.close()

    async def _attempt(
        self, client: "AnyClient", request: Request, emit: Emit, bill: Callable[[Usage], None]
    ) -> Reply:
        seconds = self._patience.deadline
        try:
            async with asyncio.timeout(seconds):
                return await client.ask(request, emit, bill)
        except Fault as fault:  # The cause is left out because it can quote the key.
            raise client.failures.explain(fault) from None
        except TimeoutError:
            raise Outage(
                f"{self.name} had not finished after {seconds:g} seconds. Ask for less.", certain=False
            ) from None

    async def _open(self) -> "AnyClient":
        if self._client:
            return self._client
        async with self._opening:
            if self._client is None:
                os.environ.setdefault("PYDANTIC_AI_NO_VERSION_CHECK", "1")
                self._client = await asyncio.to_thread(self._make_client)
            return self._client

    def _make_client(self) -> "AnyClient":
        """Runs in a thread, because the imports take up to seconds."""
        if self._spec.provider in ("openai-chat", "ollama"):
            from selfmod.models.hosted.chat_client import ChatClient

            return ChatClient(self.name, self._spec, self._patience)
        from selfmod.models.hosted.pydantic_ai_client import PydanticAiClient

        return PydanticAiClient(self.name, self._spec, self._patience)
