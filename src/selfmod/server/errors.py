"""HTTP errors: the status code of each failure, and one shape of body, which OpenAI's clients also read."""

import json
import logging
from collections.abc import Mapping
from http import HTTPStatus

from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.responses import Response

from selfmod.core import errors
from selfmod.core.text import clip, well_formed
from selfmod.server.auth import Role

log = logging.getLogger("selfmod")

# The first that fits. The last is what a stopped process raises.
_STATUSES: list[tuple[type[Exception], int, str]] = [
    (errors.Unsigned, 401, "unsigned"),
    (errors.TooLarge, 413, "too_large"),
    (errors.Busy, 429, "busy"),
    (errors.Ended, 410, "ended"),
    (errors.NotFound, 404, "not_found"),
    (errors.Conflict, 409, "conflict"),
    (errors.WrongState, 409, "conflict"),
    (errors.Refusal, 422, "refused"),
    (errors.ConfigError, 400, "bad_request"),
    (errors.Waiting, 409, "waiting"),
    (errors.Stop, 422, "stopped"),
    (errors.ModelError, 502, "model_failed"),
    (errors.StoreError, 503, "store_failed"),
    (errors.SelfmodError, 503, "unavailable"),
]


class Fault(BaseModel):
    type: str
    message: str


class ErrorBody(BaseModel):
    error: Fault


class HttpError(Exception):
    def __init__(
        self, status: int, kind: str, message: str, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        self.body = ErrorBody(error=Fault(type=kind, message=well_formed(clip(message, 20_000))))
        self.headers = dict(headers or {})
        if status in (429, 503):
            self.headers["Retry-After"] = "5"

    def response(self) -> Response:
        return Response(json.dumps(self.body.model_dump()), self.status, self.headers, "application/json")


def explain(error: Exception, role: Role) -> HttpError:
    """The server's own troubles are logged, and told in full only to the owner."""
    match error:
        case HttpError():
            return error
        case RequestValidationError():
            faults = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()[:5])
            return HttpError(422, "invalid", "; ".join(faults))
        case HTTPException():
            kind = HTTPStatus(error.status_code).name.lower()
            return HttpError(error.status_code, kind, str(error.detail), error.headers)
    for cls, status, kind in _STATUSES:
        if isinstance(error, cls):
            if status >= 500:
                log.error("%s", error)
            told = status < 500 or role == "owner"
            return HttpError(
                status, kind, str(error) if told else "The server cannot do this now. Try later."
            )
    log.error("A request hit an unexpected error.", exc_info=error)
    return HttpError(500, "internal", "The server hit an unexpected error. Its log has the details.")
