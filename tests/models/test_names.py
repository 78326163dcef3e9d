"""A model's name is checked where it is entered."""

import subprocess
import sys
from contextlib import suppress

import pytest

from selfmod import AgentProcess
from selfmod.core.errors import ConfigError
from selfmod.models import require_spec


@pytest.mark.parametrize(
    ("lines", "place"),
    [
        ("model: opnai:gpt-4o", "3: model"),
        ("models: [openai:gpt-4o, opnai:gpt-4o]", "3: models.1"),
        ("mission:\n  objective: Win\n  eval_model: opnai/gpt-4o", "5: mission.eval_model"),
        ("memory: {embedding_model: 'opnai:gpt-4o'}", "3: memory.embedding_model"),
    ],
)
def test_a_manifest_with_an_unknown_provider_is_refused(tmp_path, lines, place):
    (file := tmp_path / "a.agent").write_text(f'version: "1.0"\nname: a\n{lines}\n')
    with pytest.raises(
        ConfigError, match=rf"{place}: There is no provider 'opnai'. Did you mean openai:gpt-4o\?"
    ):
        AgentProcess.from_manifest(file)


async def test_an_unknown_provider_cannot_be_chosen(agent):
    process = await agent()
    with pytest.raises(ConfigError, match="Did you mean openai:gpt-4o"):
        process.choose_model("opnai:gpt-4o")
    assert process.models() == ["scripted"]


@pytest.mark.parametrize(
    ("name", "known"), [("nebius:m", True), ("gateway/openai:m", True), ("gateway/nope:m", False)]
)
def test_other_providers_are_looked_up(name, known):
    try:
        require_spec(name)
    except ConfigError:
        assert not known
    else:
        assert known


def test_the_common_providers_exist_and_are_checked_without_pydantic_ai():
    from pydantic_ai.providers import infer_provider_class

    from selfmod.models.hosted.spec import COMMON_PROVIDERS

    for provider in COMMON_PROVIDERS:
        with suppress(ImportError):
            infer_provider_class(provider)
    code = "import sys, selfmod.models as m; m.require_spec('anthropic:m'); sys.exit('pydantic_ai' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
