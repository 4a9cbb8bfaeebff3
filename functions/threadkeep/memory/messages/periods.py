"""The days and months that a query names: `7 May 2023`, `in March`, `2023-05-07`, `2023年5月`."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_DAY = r"[0-3]?\d(?:st|nd|rd|th)?\b"
_IN_WORDS = (
    rf"(?:\b(?P<day_first>{_DAY})(?: of)? )?\b(?P<name>{'|'.join(_MONTHS)})\b"
    rf"(?: (?P<day>{_DAY}))?(?:,? ?(?P<year>\d{{4}})\b)?"
)
_IN_FIGURES = (
    r"\b(?P<year>\d{4})-(?P<month>\d\d)(?:-(?P<day>\d\d))?\b",
    r"(?:(?P<year>\d{4}) ?[年년] ?)?(?P<month>\d\d?) ?[月월] ?(?:(?P<day>\d\d?) ?[日号號일])?",
)
# These two are also verbs.
_NAMES_A_MONTH = r"\b(?:in|of|last|this|since|during|early|late|mid)[ -]$"
# The asker's time zone is not known, and people tell of a thing for some days after it.
_BEFORE, _AFTER = timedelta(days=1), timedelta(days=4)
_YEARS_BACK = 10


@dataclass(frozen=True)
class Period:
    start: datetime
    end: datetime


def periods(query: str, today: datetime) -> list[Period]:
    """A date with no year stands for that date in each recent year."""
    named, query = [], query.casefold()
    for found in re.finditer(_IN_WORDS, query):
        name, day, before = found["name"], found["day_first"] or found["day"], query[: found.start()]
        if name not in ("may", "march") or day or found["year"] or re.search(_NAMES_A_MONTH, before):
            named.append((found["year"], _MONTHS.index(name) + 1, day and day.rstrip("stndrh")))
    for pattern in _IN_FIGURES:
        named += [(each["year"], int(each["month"]), each["day"]) for each in re.finditer(pattern, query)]
    recent = range(today.year - _YEARS_BACK, today.year + 1)
    return [
        period
        for year, month, day in named[:4]
        for each in ([int(year)] if year else recent)
        if (period := _period(each, month, int(day) if day else None))
    ]


def _period(year: int, month: int, day: int | None) -> Period | None:
    try:
        start = datetime(year, month, day or 1, tzinfo=UTC)
        end = start + timedelta(days=1) if day else (start + timedelta(days=31)).replace(day=1)
        return Period(start - _BEFORE, end + _AFTER)
    except (ValueError, OverflowError):
        return None
