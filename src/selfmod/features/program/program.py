"""The agent's loop. The host calls `step` again and again, until it returns True.

This file holds policy only. `agent.py` describes the interface, behind which the host keeps its authority.
"""

from collections.abc import Awaitable, Callable
from typing import Any

from selfmod.agent import Agent, Call, ContextOverflow, Reply, Tool

COMPACT_AT = 0.75

# Tools that this program runs itself, each with its `async def handler(agent, arguments)`, which returns the result.
OWN_TOOLS: list[tuple[Tool, Callable[[Agent, dict[str, Any]], Awaitable[Any]]]] = []


async def step(agent: Agent) -> bool:
    """Ask the model once and run the calls that it makes. A reply with no calls is the answer."""
    reply = await think(agent)
    if reply.calls:
        await act(agent, reply.calls)
    return not reply.calls


def choose_model(agent: Agent) -> str:
    return agent.models[0]


def choose_tools(agent: Agent) -> list[Tool]:
    """Keep their order steady, since providers cache the start of a request."""
    return agent.tools + [tool for tool, _ in OWN_TOOLS]


async def think(agent: Agent) -> Reply:
    if agent.context_used > COMPACT_AT:
        await agent.compact()
    model, tools = choose_model(agent), choose_tools(agent)
    try:
        return await agent.ask(system=agent.system_prompt, tools=tools, model=model)
    except ContextOverflow:
        # `context_used` is an estimate, and the provider has the last word.
        await agent.compact(must=True)
        return await agent.ask(system=agent.system_prompt, tools=tools, model=model)


async def act(agent: Agent, calls: list[Call]) -> None:
    handlers = {tool.name: handler for tool, handler in OWN_TOOLS}
    await agent.dispatch([call for call in calls if call.name not in handlers])
    for call in calls:
        if call.name in handlers:
            try:
                await agent.resolve(call, await handlers[call.name](agent, call.arguments))
            except Exception as error:
                await agent.resolve(call, f"{type(error).__name__}: {error}", ok=False)
