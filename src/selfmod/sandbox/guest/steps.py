"""Takes one step of an edited program."""

import asyncio
import functools
import sys
from collections.abc import Awaitable, Callable
from types import ModuleType
from typing import Any

from . import agent
from .host import ask_host

_offer: dict[str, Any] = {}


def install() -> None:
    """A program imports `selfmod.agent` here as it does in the host."""
    package = sys.modules["selfmod"] = ModuleType("selfmod")
    sys.modules["selfmod.agent"] = vars(package)["agent"] = agent


@functools.cache
def _loop() -> asyncio.AbstractEventLoop:
    return asyncio.new_event_loop()


async def _send(name: str, payload: dict[str, Any]) -> Any:
    return ask_host(name, payload)


def take(step: Callable[[agent.Agent], Awaitable[object]], view: dict[str, Any]) -> dict[str, Any]:
    # The prompt and the tools seldom change, so they are fetched only when they have.
    if (edition := view.pop("edition")) != _offer.get("edition"):
        offer = ask_host("offer", {})["value"]
        _offer.update(offer, edition=edition, tools=[agent.Tool(**tool) for tool in offer["tools"]])
    given = agent.Agent(_send, **view, system_prompt=_offer["system_prompt"], tools=_offer["tools"])
    finished = _loop().run_until_complete(step(given))
    return {"finished": finished, "state": given.state, "answer": given.answer}
