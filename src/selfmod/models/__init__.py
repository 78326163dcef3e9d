"""Hosted and embedded models, behind `selfmod.core.model.Model`."""

from collections.abc import Callable
from pathlib import Path

from selfmod.core.config import ProcessConfig
from selfmod.core.config.manifest import Place
from selfmod.core.errors import ConfigError
from selfmod.core.model import Model

DEFAULT_MODEL = "local:HuggingFaceTB/SmolLM2-1.7B-Instruct"


def open_model(spec: str) -> Model:
    """The model that `spec` names. Its libraries are imported only now, since they take seconds."""
    if spec.startswith("local:"):
        from selfmod.models.embedded import EmbeddedModel

        return EmbeddedModel(spec)
    from selfmod.models.hosted import HostedModel

    return HostedModel(spec)


def require_spec(spec: str) -> None:
    """Raise `ConfigError` unless `spec` has the form of a model's name, and its provider exists."""
    if not spec.startswith("local:") or not spec.removeprefix("local:").strip():
        from selfmod.models.hosted.spec import parse_spec, require_provider

        require_provider(parse_spec(spec))


def _error_at(place: Place, text: str) -> ConfigError:
    return ConfigError(f"{'.'.join(map(str, place))}: {text}", place)


def require_models(config: ProcessConfig, error: Callable[[Place, str], ConfigError] = _error_at) -> None:
    """Check each model that `config` names. `error` makes the error for a setting, as `Manifest.error` does."""
    named: dict[Place, object] = {
        ("model",): config.model,
        **{("models", number): model for number, model in enumerate(config.models)},
        ("mission", "eval_model"): config.mission and config.mission.eval_model,
        ("memory", "embedding_model"): config.memory.embedding_model,
        ("library", "embedding_model"): config.library.embedding_model,
    }
    # The judge may be named after one of the owner's own `Model` objects.
    own = [model.name for model in (config.model, *config.models) if model and not isinstance(model, str)]
    for place, spec in named.items():
        if isinstance(spec, str) and spec not in own:
            try:
                require_spec(spec)
            except ConfigError as wrong:
                raise error(place, str(wrong)) from None


def needs_download(spec: str) -> bool:
    source = spec.removeprefix("local:")
    if source == spec or Path(source).expanduser().is_dir():
        return False
    from huggingface_hub import errors, try_to_load_from_cache

    try:
        return not isinstance(try_to_load_from_cache(source, "config.json"), str)
    except errors.HFValidationError:
        return False
