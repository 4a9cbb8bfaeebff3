"""When a cron next ticks."""

import re
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from cronsim.cronsim import RANGES, Field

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
    try:
        crontab, second = _split(schedule)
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
    second, minute, hour, day, month, weekday = map(_respelt, Field, [[*fields, "0"][5], *fields[:5]])
    # Spring puts the second first, and EventBridge the year last. Their one run would be twelve here.
    if second == "*" and minute.isdigit():
        raise _invalid(
            "its sixth field is the second, so it would tick throughout that minute. If you mean that, write `0-59`"
        )
    return f"{minute} {hour} {day} {month} {weekday}", second


def _respelt(field: Field, text: str) -> str:
    """For the library, which lacks three spellings of LangGraph's server: `?`, `L5`, and ranges such as `22-6`."""
    if text == "?" and field in (Field.DAY, Field.DOW):
        return "*"
    terms = []
    for term in text.upper().split(","):
        if field == Field.DOW and re.fullmatch("L[0-7]", term):
            term = f"{term[1]}L"
        elif (ends := re.fullmatch(r"(\w+)-(\w+)", term)) and field.int(ends[1]) > field.int(ends[2]):
            term = f"{ends[1]}-{RANGES[field][-1]},{RANGES[field][0]}-{ends[2]}"
        terms.append(term)
    return ",".join(terms)


def _invalid(cause: str) -> Invalid:
    return Invalid(f"The schedule cannot be used: {cause}. {_EXAMPLE}", code="invalid_schedule")
