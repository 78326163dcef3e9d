"""Sandboxes that a test module shares. Such a module runs its tests on one event loop."""

import pytest
import pytest_asyncio

from selfmod.sandbox import Sandbox


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def sandbox():
    async with Sandbox() as sandbox:
        yield sandbox


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def without_landlock():
    async with Sandbox(landlock=False) as sandbox:
        yield sandbox


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def with_landlock(sandbox):
    if (await sandbox.ready()).mode != "landlock":
        pytest.skip("this kernel has no Landlock")
    return sandbox


@pytest.fixture(scope="module", params=["with_landlock", "without_landlock"])
def either(request):
    return request.getfixturevalue(request.param)
