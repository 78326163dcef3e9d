from contextlib import AsyncExitStack

import httpx2
import pytest

from selfmod import AgentRuntime, ProcessConfig
from selfmod.server.auth import Tokens
from selfmod.server.http_server import address_of, listen, serving
from selfmod.testing import ScriptedModel
from tests.support.served import CHAT, OWNER, bearer

_TLS = httpx2.create_ssl_context()  # Slow to make, so the clients share it.


@pytest.fixture
async def serve(home):
    """Serves the agent `a` on loopback, in this process. Returns the owner's client, whose base is that agent.

    The client also has `url`, `state`, `process` and `model`, and the clients `chat` and `stranger`.
    """
    async with AsyncExitStack() as stack:

        async def start(*turns, otherwise=None, others=None, **config):
            model = ScriptedModel(*turns, otherwise=otherwise)
            runtime = await stack.enter_async_context(AgentRuntime())
            for name, keys in ({"a": config} | (others or {})).items():
                await runtime.add_process(name, ProcessConfig(model=model, execution_mode="open", **keys))
            listener = stack.enter_context(listen("127.0.0.1", 0))
            url = address_of(listener)
            state = await stack.enter_async_context(serving(runtime, Tokens(OWNER, CHAT), listener))
            owner, chat, stranger = [
                await stack.enter_async_context(
                    httpx2.AsyncClient(
                        base_url=f"{url}/api/agents/a",
                        headers=headers,
                        timeout=60,
                        trust_env=False,
                        verify=_TLS,
                    )
                )
                for headers in (bearer(OWNER), bearer(CHAT), {})
            ]
            process = runtime.get_process("a")
            vars(owner).update(
                url=url, state=state, process=process, model=model, chat=chat, stranger=stranger
            )
            return owner

        yield start
