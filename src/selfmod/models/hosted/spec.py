"""How a hosted model is named."""

import re
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Literal, TypeAlias, cast, get_args

from selfmod.core.errors import ConfigError

Effort: TypeAlias = Literal["minimal", "low", "medium", "high", "xhigh", "max"]

# `gateway/openai` is one provider's name, so its slash is no separator.
_SPEC = re.compile(r"(?P<provider>gateway/[\w-]+(?=:)|[\w-]+)[:/](?P<model>[^\s:](?:.*[^\s:])?)")

# These are accepted without importing pydantic-ai, which takes a second.
COMMON_PROVIDERS = tuple(
    """openai openai-chat openai-responses anthropic ollama openrouter google azure
    bedrock deepseek groq mistral xai together fireworks cerebras vllm litellm
    """.split()  # noqa: SIM905
)


@dataclass(frozen=True)
class Spec:
    provider: str
    model: str
    effort: Effort | None = None

    @property
    def id(self) -> str:
        """The model as pydantic-ai names it."""
        return f"{self.provider}:{self.model}"


def parse_spec(text: str) -> Spec:
    """Read `provider:model` or `provider/model`, either with an optional `:effort`."""
    match = _SPEC.fullmatch(text)
    if match is None:
        raise ConfigError(
            f"The model name {text!r} needs both a provider and a model. Write it like openai:gpt-6-luna, "
            "anthropic:claude-haiku-4-5, ollama:qwen3:8b or local:<Hugging Face id or folder>."
        )
    provider, model = match["provider"], match["model"]
    stem, _, suffix = model.rpartition(":")
    # Ollama uses "medium" as a size tag, as in phi3:medium.
    is_tag = provider == "ollama" and suffix == "medium" and ":" not in stem
    if stem and suffix in get_args(Effort) and not is_tag:
        return Spec(provider, stem, cast(Effort, suffix))
    return Spec(provider, model)


def require_provider(spec: Spec) -> None:
    """Raise `ConfigError` unless the provider exists. Whether its package is installed shows on first use."""
    if spec.provider in COMMON_PROVIDERS:
        return
    from pydantic_ai.exceptions import UserError
    from pydantic_ai.providers import infer_provider_class

    try:
        with suppress(ImportError):
            infer_provider_class(spec.provider)
    except (ValueError, UserError):
        nearest = get_close_matches(spec.provider.lower(), [*COMMON_PROVIDERS, "local"], n=1, cutoff=0.75)
        advice = (
            f"Did you mean {nearest[0]}:{spec.model}{f':{spec.effort}' if spec.effort else ''}?"
            if nearest
            else "Use one that pydantic-ai knows, such as openai, anthropic or ollama, "
            "or local:<Hugging Face id or folder>."
        )
        raise ConfigError(f"There is no provider {spec.provider!r}. {advice}") from None
