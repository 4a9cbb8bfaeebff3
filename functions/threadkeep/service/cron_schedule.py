"""When a cron next ticks."""

from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from threadkeep.errors import Invalid

# LangGraph's server looks at its crons this often, so a schedule that was written for it gets no more runs here.
MIN_GAP = timedelta(seconds=5)

_EXAMPLE = (
    "Give the minute, hour, day of the month, month and day of the week, such as `0 9 * * MON`. "
    "The second may follow them."
)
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
    crontab, second = _split(schedule)
    try:
        seconds = sorted(CronSim(f"{second} * * * * *", after).seconds)
        # The library follows the clocks only for five fields. The minute under way may have seconds left.
        minutes = CronSim(crontab, (after - timedelta(minutes=1)).astimezone(zone(timezone)))
        ticks = (minute.astimezone(UTC) + timedelta(seconds=each) for minute in minutes for each in seconds)
        # During an hour that repeats, the library first gives the tick of its earlier pass.
        return next(each for each in ticks if each > after)
    except CronSimError as error:
        raise _invalid(str(error).lower()) from None
    except StopIteration:
        raise _invalid("no date fits it") from None


def _split(schedule: str) -> tuple[str, str]:
    """The five fields of a crontab, and the second, which LangGraph's server reads from a sixth."""
    fields = _NAMED.get(schedule.strip().lower(), schedule).split()
    if len(fields) not in (5, 6):
        advice = ". For a last year, give `end_time`" if len(fields) == 7 else ""
        raise _invalid(f"it needs 5 or 6 fields and has {len(fields)}{advice}")
    minute, hour, day, month, weekday, second = [*fields, "0"][:6]
    # Spring puts the second first, and EventBridge the year last. Their one run would be twelve here.
    if second == "*" and minute.isdigit():
        raise _invalid(
            "its sixth field is the second, so it would tick throughout that minute. If you mean that, write `0-59`"
        )
    day, weekday = ("*" if each == "?" else each for each in (day, weekday))
    return f"{minute} {hour} {day} {month} {weekday}", second


def _invalid(cause: str) -> Invalid:
    return Invalid(f"The schedule cannot be used: {cause}. {_EXAMPLE}", code="invalid_schedule")
