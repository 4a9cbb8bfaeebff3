"""When a cron next ticks."""

from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from threadkeep.errors import Invalid

_EXAMPLE = "Give the minute, hour, day of the month, month and day of the week, such as `0 9 * * MON`."
_NAMED = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


def zone(name: str | None) -> tzinfo:
    try:
        return ZoneInfo(name.strip()) if name else UTC
    except (KeyError, ValueError, OSError):
        raise Invalid(
            f"There is no time zone {name!r}. Give an IANA name, such as `Europe/Berlin`.",
            code="invalid_timezone",
        ) from None


def next_tick(schedule: str, timezone: str | None, after: datetime) -> datetime:
    """In UTC. Where the clocks change, a schedule with a fixed hour and minute still ticks once that day."""
    fields = _NAMED.get(schedule.strip().lower(), schedule)
    # A sixth field means seconds to some programs, at either end, and the year to others.
    if (count := len(fields.split())) != 5:
        raise _invalid(f"it needs 5 fields and has {count}")
    try:
        ticks = (each.astimezone(UTC) for each in CronSim(fields, after.astimezone(zone(timezone))))
        # During an hour that repeats, the library first gives the tick of its earlier pass.
        return next(each for each in ticks if each > after)
    except CronSimError as error:
        raise _invalid(str(error).lower()) from None
    except StopIteration:
        raise _invalid("no date fits it") from None


def _invalid(cause: str) -> Invalid:
    return Invalid(f"The schedule cannot be used: {cause}. {_EXAMPLE}", code="invalid_schedule")
