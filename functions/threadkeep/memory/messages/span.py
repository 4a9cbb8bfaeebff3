"""Reads the `since` and `until` of a search, as people and models write them."""

import re
from datetime import UTC, datetime, timedelta

from threadkeep.errors import Invalid

_CALENDAR = re.compile(r"(\d{4})(?:[-/](\d\d?)(?:[-/](\d\d?))?)?")
# In a query string, a zone's "+" that was not encoded arrives as a space.
_LOST_PLUS = re.compile(r"(:\d\d(?:\.\d+)?) (\d\d(?::?\d\d)?)$")
_HAS_TIME = re.compile(r".{8,10}[T ]\d")
_LAST = datetime.max.replace(tzinfo=UTC)


def span(since: str | None, until: str | None) -> tuple[datetime | None, datetime | None]:
    """The first moment, and the one just after the last. Both ends are included, a day or a month whole."""
    start = _named("since", since)[0] if since and since.strip() else None
    end = _named("until", until)[1] if until and until.strip() else None
    if start and end and start >= end:
        raise Invalid("`since` must not be later than `until`.", code="invalid_range")
    return start, end


def _named(name: str, given: str) -> tuple[datetime, datetime]:
    text = given.strip().upper()
    try:
        if found := _CALENDAR.fullmatch(text):
            return _calendar(*(int(part) for part in found.groups() if part))
        if _HAS_TIME.match(text):
            moment = datetime.fromisoformat(_LOST_PLUS.sub(r"\1+\2", text))
            moment = moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
            return moment, _after(moment, timedelta(microseconds=1))
    except (ValueError, OverflowError):
        pass
    raise Invalid(
        f"`{name}` must be a date such as 2026-03-01, a month such as 2026-03, "
        "or a time such as 2026-03-01T09:30:00Z."
    )


def _calendar(year: int, month: int | None = None, day: int | None = None) -> tuple[datetime, datetime]:
    start = datetime(year, 1 if month is None else month, 1 if day is None else day, tzinfo=UTC)
    if day:
        return start, _after(start, timedelta(days=1))
    later = _after(start, timedelta(days=31 if month else 366))
    return start, later if later == _LAST else later.replace(day=1)


def _after(moment: datetime, length: timedelta) -> datetime:
    return min(moment, _LAST - length) + length
