"""How a hosted model is named."""

import re
from dataclasses import dataclass
from typing import Literal, TypeAlias, cast, get_args

from selfmod.core.errors import ConfigError

Effort: TypeAlias = Literal["minimal", "low", "medium", "high", "xhigh", "max"]

# `gateway/openai` is one provider's name, so its slash is no separator.
_SPEC = re.compile(r"(?P<provider>gateway/[\w-]+(?=:)|[\w-]+)[:/](?P<model>[^\s:](?:.*[^\s:])?)")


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
