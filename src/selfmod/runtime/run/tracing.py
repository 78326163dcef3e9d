"""OpenTelemetry spans, named as the GenAI conventions name them. They hold no message, argument or result."""

from collections.abc import Iterator
from contextlib import contextmanager

from opentelemetry import trace

from selfmod.core.errors import Waiting

_tracer = trace.get_tracer("selfmod")


@contextmanager
def span(operation: str, subject: str, **attributes: str) -> Iterator[trace.Span]:
    """Each attribute's name gets `gen_ai.` in front, and a dot for each `__`."""
    named = {f"gen_ai.{key.replace('__', '.')}": value for key, value in attributes.items()}
    kind = trace.SpanKind.CLIENT if operation == "chat" else trace.SpanKind.INTERNAL
    with _tracer.start_as_current_span(
        f"{operation} {subject}",
        kind=kind,
        attributes=named | {"gen_ai.operation.name": operation},
        record_exception=False,
        set_status_on_exception=False,
    ) as current:
        try:
            yield current
        except Exception as error:
            if not isinstance(error, Waiting):
                failed(current, type(error).__name__)
            raise


def failed(current: trace.Span, kind: str) -> None:
    current.set_attribute("error.type", kind)
    current.set_status(trace.StatusCode.ERROR)
