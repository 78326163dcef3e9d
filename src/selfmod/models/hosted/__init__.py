"""Models behind an HTTP API. Importing this package loads neither pydantic-ai nor any SDK."""

from selfmod.models.hosted.model import HostedModel
from selfmod.models.hosted.retries import Patience
from selfmod.models.hosted.spec import Spec, parse_spec

__all__ = ["HostedModel", "Patience", "Spec", "parse_spec"]
