"""The agent's loop. The host calls `step` again and again, until it returns True.

This file holds policy only. Limits, the gate and the journal are behind `agent`, out of its reach.
"""

from selfmod.core.errors import ContextOverflow
from selfmod.core.messages import Reply
from selfmod.runtime.interface import Agent

COMPACT_AT = 0.75


async def step(agent: Agent) -> bool:
    """Ask the model once and run the calls that it makes. A reply with no calls is the answer."""
    reply = await think(agent)
    await agent.dispatch(reply.calls)
    return not reply.calls


async def think(agent: Agent) -> Reply:
    if agent.context_used > COMPACT_AT:
        await agent.compact()
    try:
        return await agent.ask(system=agent.system_prompt, tools=agent.tools)
    except ContextOverflow:
        # `context_used` is an estimate, and the provider has the last word.
        await agent.compact(must=True)
        return await agent.ask(system=agent.system_prompt, tools=agent.tools)
