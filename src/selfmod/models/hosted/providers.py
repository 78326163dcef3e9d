"""Builds the pydantic-ai model for a spec, and the settings that its requests carry."""

import os
import re
import warnings
from functools import partial
from typing import Any, cast

from openai import Omit
from pydantic_ai.exceptions import DeprecatedModelWarning, UserError
from pydantic_ai.models import Model, infer_model
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers import Provider, infer_provider, infer_provider_class
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.settings import ModelSettings

from selfmod.core.errors import ConfigError, Outage
from selfmod.models.hosted.endpoint import OPENAI, check, openai_url
from selfmod.models.hosted.retries import Patience
from selfmod.models.hosted.spec import Spec, require_provider


def build_model(spec: Spec) -> Model:
    try:
        require_provider(spec)
        check(spec.provider, key_variables(spec), os.environ)
        model = infer_model(spec.id, partial(_provider, spec))
    except ConfigError as error:
        raise Outage(str(error)) from None
    except ImportError as error:
        raise Outage(f"{spec.id} needs a package that is not installed. {error}") from None
    except UserError as error:
        # The library's advice goes on to constructor arguments, which our users cannot pass.
        if variable := re.search(r"`([A-Z][A-Z0-9_]+)`", error.message):
            raise Outage(f"{spec.id} needs the environment variable {variable[1]}. Set it.") from None
        raise Outage(f"{spec.id} cannot be used: {error.message}") from None
    if isinstance(model, OpenAIChatModel):
        _skip_transform(model.client.chat.completions, "messages", "tools")
    elif isinstance(model, OpenAIResponsesModel):
        _skip_transform(model.client.responses, "input", "tools")
    # Both warnings address a programmer. A retirement is explained when the provider refuses the model, and
    # outdated thinking is routine for an agent that changes its own prompt and tools.
    warnings.simplefilter("ignore", DeprecatedModelWarning)
    warnings.filterwarnings("ignore", ".* rejected a replayed thinking block")
    return model


def key_variables(spec: Spec) -> tuple[str, ...]:
    declared = infer_provider_class(spec.provider).credential_env_vars
    return declared or (f"{spec.provider.upper().replace('-', '_')}_API_KEY",)


def if_missing(model: Model) -> str:
    """What else to say if the provider does not have the model."""
    if (deprecation := model.profile.get("deprecation")) and deprecation.replacement:
        return f" Its provider has deprecated it in favour of {deprecation.replacement}."
    return ""


def settings(spec: Spec, model: Model, patience: Patience) -> ModelSettings:
    chosen: dict[str, Any] = {"cache": True, "timeout": patience.silence}
    # Retrying is ours. The `max_retries` setting would copy the client for each request, so it comes second.
    if hasattr(client := getattr(model, "client", None), "max_retries"):
        cast(Any, client).max_retries = 0
    else:
        chosen["max_retries"] = 0
    if isinstance(model, OpenAIResponsesModel):
        chosen["openai_store"] = False
    if spec.effort:
        # pydantic-ai drops `thinking` for a model that it does not know, as most on private servers are.
        unknown = isinstance(model, OpenAIChatModel) and not (
            model.profile.get("supports_thinking") or model.context_window
        )
        chosen["openai_reasoning_effort" if unknown else "thinking"] = spec.effort
    return cast(ModelSettings, chosen)


def _provider(spec: Spec, name: str) -> Provider[Any]:
    if name in OPENAI:
        key = os.environ.get("OPENAI_API_KEY") or "api-key-not-set"
        return OpenAIProvider(base_url=openai_url(spec.id, os.environ), api_key=key)
    return infer_provider(name)


def _skip_transform(resource: Any, *bulky: str) -> None:
    """Send the bulky parameters through `extra_body`, which the OpenAI SDK passes on as it is.

    It walks each ordinary parameter against its type annotations, which changes nothing in plain JSON and
    is most of what a long history costs.
    """
    create = resource.create

    def create_directly(**parameters: Any) -> Any:
        moved = {
            name: parameters[name] for name in bulky if not isinstance(parameters.get(name, Omit()), Omit)
        }
        extra_body = moved | (parameters.get("extra_body") or {})
        return create(**parameters | {name: [] for name in moved} | {"extra_body": extra_body})

    resource.create = create_directly
