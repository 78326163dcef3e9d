"""Hosted and embedded models, behind `selfmod.core.model.Model`."""

from pathlib import Path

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
    """Raise `ConfigError` unless `spec` has the form of a model's name."""
    if not spec.startswith("local:") or spec == "local:":
        from selfmod.models.hosted.spec import parse_spec

        parse_spec(spec)


def needs_download(spec: str) -> bool:
    source = spec.removeprefix("local:")
    if source == spec or Path(source).expanduser().is_dir():
        return False
    from huggingface_hub import errors, try_to_load_from_cache

    try:
        return not isinstance(try_to_load_from_cache(source, "config.json"), str)
    except errors.HFValidationError:
        return False
