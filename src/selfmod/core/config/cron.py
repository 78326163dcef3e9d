"""When a cron line fires."""

from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import islice, pairwise
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError


def fires(expression: str, zone: str, after: datetime) -> Iterator[datetime]:
    """Raises `ValueError` for a bad line or zone. A time that the clocks skip or repeat fires once."""
    fields = expression.split()
    if len(fields) not in (5, 6):
        raise ValueError(f"{expression!r} is not a cron line: it needs 5 fields, or 6 with the seconds last")
    try:
        local = after.astimezone(ZoneInfo(zone))
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f"{zone!r} is not a time zone. Use a name such as Europe/Berlin") from None
    try:
        times = CronSim(" ".join(fields[5:] + fields[:5]), local)
    except CronSimError as error:
        raise ValueError(f"{expression!r} is not a cron line: {error}") from None
    # Within a repeated hour, the library starts from the first pass through it.
    return (time for time in times if time.astimezone(UTC) > after)


def shortest_gap(expression: str, after: datetime) -> float:
    """In seconds, among the next few hundred fires."""
    times = islice(fires(expression, "UTC", after), 300)
    return min(((b - a).total_seconds() for a, b in pairwise(times)), default=float("inf"))
