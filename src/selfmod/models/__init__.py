"""Hosted and embedded models, behind `selfmod.core.model.Model`."""

from selfmod.core.model import Model

DEFAULT_MODEL = "local:HuggingFaceTB/SmolLM2-1.7B-Instruct"


def open_model(spec: str) -> Model:
    """The model that `spec` names. Its libraries are imported only now, since they take seconds."""
    if spec.startswith("local:"):
        from selfmod.models.embedded import EmbeddedModel

        return EmbeddedModel(spec)
    from selfmod.models.hosted import HostedModel

    return HostedModel(spec)
