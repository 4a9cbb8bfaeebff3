from datetime import datetime

import pytest

from threadkeep.errors import Invalid
from threadkeep.service.cron_schedule import next_tick

NEW_YORK = "America/New_York"


def ticks(schedule, zone, after, count, form="%m-%d %H:%M"):
    at, found = datetime.fromisoformat(after), []
    for _ in range(count):
        at = next_tick(schedule, zone, at)
        found.append(at.strftime(form))
    return found


@pytest.mark.parametrize(
    ("schedule", "zone", "after", "expected"),
    [
        ("0 9 * * MON", None, "2027-03-01T09:00Z", ["03-08 09:00", "03-15 09:00"]),
        (" 0\t9 * * mon\n", "Asia/Shanghai", "2027-03-01T00:59:59.9Z", ["03-01 01:00", "03-08 01:00"]),
        ("@daily", "Asia/Kathmandu", "2027-03-01T00:00Z", ["03-01 18:15"]),
        ("0 0 L * *", "UTC", "2028-02-01T00:00Z", ["02-29 00:00", "03-31 00:00"]),
        ("0 23-0 * * sun-mon", None, "2027-03-01T01:00Z", ["03-01 23:00", "03-07 00:00", "03-07 23:00"]),
        ("0 9 * * SAT-MON", None, "2027-03-02T00:00Z", ["03-06 09:00", "03-07 09:00", "03-08 09:00"]),
        ("0 9 ? * L5", None, "2027-03-01T00:00Z", ["03-26 09:00", "04-30 09:00"]),
        # It stays at nine by the local clock.
        ("0 9 * * MON", NEW_YORK, "2027-03-07T00:00Z", ["03-08 14:00", "03-15 13:00"]),
        # There is no 02:30 on 14 March, so it ticks at 03:00.
        ("30 2 * * *", NEW_YORK, "2027-03-13T00:00Z", ["03-13 07:30", "03-14 07:00", "03-15 06:30"]),
        ("0,30 2 * * *", NEW_YORK, "2027-03-14T00:00Z", ["03-14 07:00", "03-15 06:00"]),
        # 01:30 comes twice on 7 November, and only the first ticks, even when asked between the two.
        ("30 1 * * *", NEW_YORK, "2027-11-07T00:00Z", ["11-07 05:30", "11-08 06:30"]),
        ("30 1 * * *", NEW_YORK, "2027-11-07T06:10Z", ["11-08 06:30"]),
        ("30 * * * *", NEW_YORK, "2027-11-07T05:00Z", ["11-07 05:30", "11-07 06:30", "11-07 07:30"]),
    ],
)
def test_ticks_in_utc(schedule, zone, after, expected):
    assert ticks(schedule, zone, after, len(expected)) == expected


@pytest.mark.parametrize(
    ("schedule", "zone", "after", "expected"),
    [
        ("* * * * * */20", None, "2027-03-01T09:00:20Z", ["01 09:00:40", "01 09:01:00", "01 09:01:20"]),
        ("0 9 ? * MON 15,45", None, "2027-03-01T09:00:14.9Z", ["01 09:00:15", "01 09:00:45", "08 09:00:15"]),
        # When the clocks change, it ticks on the same minutes as it would with five fields.
        ("30 2 * * * 10", NEW_YORK, "2027-03-14T00:00Z", ["14 07:00:10", "15 06:30:10"]),
        ("30 1 * * * 10", NEW_YORK, "2027-11-07T00:00Z", ["07 05:30:10", "08 06:30:10"]),
    ],
)
def test_a_sixth_field_is_the_second(schedule, zone, after, expected):
    assert ticks(schedule, zone, after, len(expected), "%d %H:%M:%S") == expected


@pytest.mark.parametrize(
    ("schedule", "cause"),
    [
        ("", "has 0"),
        ("every Monday", "has 2"),
        ("0 9 * * * 0 2030", "has 7. For a last year"),
        ("0 9 ? * MON *", "throughout that minute"),
        ("0 0 9 * * *", "throughout that minute"),
        ("0 0 9 * * MON", "bad second"),
        ("0 9 * * * 60", "bad second"),
        ("0 22-2/2 * * *", "bad hour"),
        ("0 x-2 * * *", "bad hour"),
        ("61 * * * *", "bad minute"),
        ("0 9 * * Montag", "bad day-of-week"),
        ("0 0 30 2 *", "bad day-of-month"),
        ("*/0 * * * *", "bad minute"),
        ("L/2 ² * * *", "bad minute"),
        ("0 0 */31 2 MON#5", "no date fits"),
    ],
)
def test_a_bad_schedule_is_refused_with_its_cause(schedule, cause):
    with pytest.raises(Invalid, match=cause) as refusal:
        ticks(schedule, None, "2027-01-01T00:00Z", 1)
    assert refusal.value.code == "invalid_schedule"


@pytest.mark.parametrize("zone", ["Mars/Olympus", "+02:00", "Europe", "../etc/passwd", "zone.tab", " "])
def test_a_bad_time_zone_is_refused(zone):
    with pytest.raises(Invalid) as refusal:
        ticks("* * * * *", zone, "2027-01-01T00:00Z", 1)
    assert refusal.value.code == "invalid_timezone"
