"""For tests that talk to the provider from their own process."""

import os
from contextlib import asynccontextmanager
from dataclasses import replace
from unittest import mock

import pytest

from selfmod.core.events import ignore
from selfmod.core.messages import Request, ToolSpec, UserMessage
from selfmod.models.hosted import HostedModel, Patience
from tests.support.provider import KEY, SPECS, Provider

ADD = ToolSpec("add", "Add numbers.", {"type": "object", "properties": {"a": {"type": "integer"}}})
HELLO = Request("Be brief.", [UserMessage("Hello")], [ADD])
HASTY = Patience(retries=3, first_wait=0, longest_wait=0)

each_format = pytest.mark.parametrize("spec", [*SPECS.values(), "vllm:qwen3"], ids=[*SPECS, "vllm"])


@asynccontextmanager
async def hosted(spec, script=(), *, window=None, key=KEY, env=None, **patience):
    """Yields a model and its provider. `env` overrides variables, and None there unsets one.

    The environment holds nothing else but selfmod's own, so no real key or address can reach the model.
    """
    with Provider(script, window, key) as provider:
        overrides = env(provider) if callable(env) else env or {}
        variables = {name: value for name, value in (provider.env | overrides).items() if value is not None}
        variables |= {name: value for name, value in os.environ.items() if name.startswith("SELFMOD_")}
        with mock.patch.dict(os.environ, variables, clear=True):
            model = HostedModel(spec, replace(HASTY, **patience))
            try:
                yield model, provider
            finally:
                await model.close()


async def ask(model, *messages, tools=(ADD,)):
    return await model.reply(Request("Be brief.", messages or HELLO.messages, tools), ignore)
