"""Whether a failure is the provider's, to be waited out, or the request's own."""

import pytest

from selfmod.core.errors import ContextOverflow, ModelError, Outage, Rejected
from selfmod.core.events import ignore
from selfmod.models import open_model
from tests.support.provider import SPECS, Fail, Turn
from tests.support.provider.fixtures import ask, each_format, hosted

CERTAIN, UNCERTAIN = (Outage, True), (Outage, False)
KINDS = [
    (Fail(429), CERTAIN),
    (Fail(429, quota=True), CERTAIN),
    (Fail(401), CERTAIN),
    (Fail(404), CERTAIN),
    (Fail(400, message="Your credit balance is too low to access the API."), CERTAIN),
    (Fail(400, message="API key not valid. Please pass a valid API key."), CERTAIN),
    (Fail(400, message="vendor/x is not a valid model ID"), CERTAIN),
    (Fail(400, message="library/gemma:2b does not support tools"), CERTAIN),
    (Fail(403), UNCERTAIN),
    (Fail(500), UNCERTAIN),
    (Fail(408), UNCERTAIN),
    (Turn("Lost", cut=True), UNCERTAIN),
    (Fail(400), (Rejected, None)),
    (Fail(422), (Rejected, None)),
    (Fail(400, message="Bad input: {'content': 'my credit balance'}"), (Rejected, None)),
    (Fail(403, message="This model requires moderation. Your input was flagged."), (Rejected, None)),
    (Fail(429, message="Request too large for the model on tokens per min"), (ContextOverflow, None)),
]


async def kind_of(attempt):
    with pytest.raises(ModelError) as caught:
        await attempt
    return type(caught.value), getattr(caught.value, "certain", None)


@each_format
async def test_each_failure_has_its_kind(spec):
    async with hosted(spec, [turn for turn, _ in KINDS], retries=0) as (model, _):
        for turn, kind in KINDS:
            assert await kind_of(ask(model)) == kind, turn


async def test_a_missing_key_is_an_outage():
    async with hosted(SPECS["anthropic"], env={"ANTHROPIC_API_KEY": None}) as (model, _):
        assert await kind_of(ask(model)) == CERTAIN


async def test_an_embedded_model_that_does_not_load_is_an_outage(tmp_path):
    model = open_model(f"local:{tmp_path / 'absent'}")
    assert await kind_of(model.context_window(ignore)) == CERTAIN
    await model.close()
