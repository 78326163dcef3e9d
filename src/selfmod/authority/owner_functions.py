"""The owner's Python functions, as tools. They are the owner's code, so they run in the host."""

import asyncio
import inspect
import json
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from typing import Any, cast

from pydantic import PydanticUserError, TypeAdapter, ValidationError, validate_call

from selfmod.core.errors import ConfigError
from selfmod.core.messages import Json, ToolSpec
from selfmod.core.pure import is_pure
from selfmod.core.secrets import Secrets
from selfmod.core.text import clip, well_formed
from selfmod.sandbox import Outcome
from selfmod.sandbox.guest import convert

MAX_THREADS = 512

log = logging.getLogger("selfmod")
# In the loop's own few threads, one user's slow calls would hold up everyone's, and each look-up of a host's name.
_threads = ThreadPoolExecutor(MAX_THREADS, "selfmod-function")

# What agent code imports in the function's place.
_STAND_IN = """\
from selfmod_guest.convert import to_json as _to_json
from selfmod_guest.host import ask_host as _ask_host


def {name}({parameters}):
    _given = {{key: value for key, value in locals().items() if value is not ...}}
    _reply = _ask_host("tool", {{"name": "{name}", "arguments": _to_json(_given, 2_000_000)}})
    if "error" in _reply:
        raise RuntimeError(_reply["error"])
    return _reply["value"]
"""


class OwnerFunction:
    def __init__(self, function: Callable[..., Any], secrets: Secrets, output_bytes: int) -> None:
        name = getattr(function, "__name__", repr(function))
        try:
            schema = TypeAdapter(cast(Any, function)).json_schema()
            self._validated = validate_call(function)
        except (PydanticUserError, NameError, TypeError, ValueError) as error:
            cause = str(error).splitlines()[0]
            raise ConfigError(
                f"{name} cannot be a tool: {cause} Give it parameters that JSON can express."
            ) from None
        if schema.get("type") != "object":
            raise ConfigError(
                f"{name} cannot be a tool: each of its parameters must be one that can be named."
            )
        description = (inspect.getdoc(function) or "").split(">>>")[0].strip()
        self.spec = ToolSpec(
            name, secrets.redact(description), json.loads(secrets.redact(json.dumps(schema)))
        )
        self.pure = is_pure(function)
        names = [key for key in schema["properties"] if key.isidentifier()]
        self.stand_in = _STAND_IN.format(name=name, parameters=", ".join(f"{key}=..." for key in names))
        self._is_async = inspect.iscoroutinefunction(function)
        self._secrets = secrets
        self._output_bytes = output_bytes

    async def call(self, arguments: dict[str, Json]) -> Outcome:
        try:
            call, loop = partial(self._validated, **arguments), asyncio.get_running_loop()
            result = await (
                call() if self._is_async else loop.run_in_executor(_threads, copy_context().run, call)
            )
            value = convert.to_json(await convert.settle(result, self._output_bytes), self._output_bytes)
        except convert.TooLarge as error:
            return Outcome(fault="output", error=str(error))
        except (Exception, SystemExit) as error:
            text = clip(self._secrets.redact(well_formed(f"{type(error).__name__}: {error}")), 4000)
            log.debug("%s raised %s", self.spec.name, text)
            rejected = isinstance(error, ValidationError) and error.title.endswith(self.spec.name)
            return Outcome(fault="arguments" if rejected else "exception", error=text)
        return Outcome(json.dumps(self._secrets.redact_json(json.loads(value)), ensure_ascii=False))
