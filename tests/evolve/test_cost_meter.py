import pytest

from selfmod.core.errors import ModelError
from selfmod.core.events import ignore
from selfmod.evolve.cost_meter import CostMeter
from selfmod.testing import ScriptedModel
from tests.support.provider import Fail, Turn
from tests.support.provider.fixtures import HELLO, hosted


async def test_usage_that_is_not_reported_is_estimated():
    meter = CostMeter(1)
    await meter.metered(ScriptedModel("word " * 300)).reply(HELLO, ignore)
    assert meter.spent.tokens > 300
    assert (meter.spent.estimated, meter.spent.unpriced) == (True, True)


async def test_a_request_that_fails_still_costs():
    meter = CostMeter(1)
    async with hosted("openai-chat:gpt-4o", [Turn("word " * 300, cut="clean"), Fail(400)]) as (model, _):
        with pytest.raises(ModelError):
            await meter.metered(model).reply(HELLO, ignore)
    assert meter.spent.dollars > 0
