"""Creating, changing, finding and deleting crons, through the SDK. `tests/worker/test_crons.py` has their ticks."""

from datetime import UTC, datetime, timedelta
from uuid import uuid4
from zoneinfo import ZoneInfo

import pytest
from langgraph_sdk.schema import Cron

from tests.support.sdk import refused, sdk
from threadkeep.service import crons

YEARLY = "0 9 1 1 *"


@pytest.fixture
def app(host):
    return host()


@pytest.fixture
def root(app):
    client = sdk(app, operator=True)
    client.threads.create(thread_id="t")
    return client


def timers(db):
    return [
        row["not_before"] for row in db.rows("SELECT not_before FROM threadkeep.jobs WHERE kind = 'cron'")
    ]


def next_run(cron):
    return cron["next_run_date"] and datetime.fromisoformat(cron["next_run_date"])


def test_a_cron_comes_back_as_the_sdk_describes_it(root, db):
    berlin, end = ZoneInfo("Europe/Berlin"), datetime(2099, 1, 1, tzinfo=UTC)
    made = root.crons.create(
        "counter",
        schedule="0 9 * * MON",
        timezone=berlin,
        end_time=end,
        input={"count": 2},
        metadata={"team": "财务"},
    )
    assert made.keys() >= Cron.__annotations__.keys()
    [found] = root.crons.search()
    assert {**found, "now": None} == {**made, "now": None}
    assert f"{next_run(made).astimezone(berlin):%a %H:%M}" == "Mon 09:00"
    assert timers(db) == [next_run(made)]
    assert (made["user_id"], made["thread_id"], made["on_run_completed"]) == ("alice", None, "delete")
    assert made["assistant_id"] == root.assistants.get("counter")["assistant_id"]
    assert (made["payload"]["input"], made["metadata"]) == ({"count": 2}, {"team": "财务"})
    assert (made["timezone"], datetime.fromisoformat(made["end_time"])) == ("Europe/Berlin", end)


def test_search_and_count_filter_sort_and_select(root, app):
    first = root.crons.create("counter", schedule=YEARLY, metadata={"a": 1})["cron_id"]
    second = root.crons.create_for_thread("t", "trip", schedule="* * * * *", metadata={"a": 1, "b": 2})[
        "cron_id"
    ]
    third = root.crons.create("trip", schedule=YEARLY, enabled=False)["cron_id"]
    for wanted, expected in [
        ({}, [third, second, first]),
        ({"assistant_id": "trip"}, [third, second]),
        ({"assistant_id": str(uuid4())}, []),
        ({"thread_id": "t"}, [second]),
        ({"metadata": {"a": 1}}, [second, first]),
    ]:
        assert [each["cron_id"] for each in root.crons.search(**wanted)] == expected
        assert root.crons.count(**wanted) == len(expected)
    assert root.crons.search(enabled=False, select=["cron_id"]) == [{"cron_id": third}]
    soonest = root.crons.search(sort_by="next_run_date", sort_order="asc", offset=1, limit=2)
    assert [each["cron_id"] for each in soonest] == [first, third]
    assert sdk(app, "bob", operator=True).crons.search() == []


def test_an_update_changes_only_what_it_names_and_moves_the_timer(root, db):
    end = datetime(2099, 1, 1, tzinfo=UTC)
    made = root.crons.create("counter", schedule=YEARLY, input={"count": 1}, metadata={"a": 1}, end_time=end)
    changed = root.crons.update(made["cron_id"], timezone="Asia/Tokyo", metadata={"b": 2}, context={"c": 3})
    assert timers(db) == [next_run(changed)] and next_run(changed).hour == 0
    assert (changed["metadata"], changed["end_time"]) == ({"a": 1, "b": 2}, made["end_time"])
    assert (changed["payload"]["input"], changed["payload"]["context"]) == ({"count": 1}, {"c": 3})

    for stop, go_on in [
        ({"enabled": False}, {"enabled": True}),
        ({"end_time": datetime.now(UTC) - timedelta(days=1)}, {"end_time": None}),
    ]:
        assert (root.crons.update(made["cron_id"], **stop)["next_run_date"], timers(db)) == (None, [])
        assert timers(db) == [] and next_run(root.crons.update(made["cron_id"], **go_on)) == next_run(changed)
        assert timers(db) == [next_run(changed)]
    root.crons.delete(made["cron_id"])
    assert (root.crons.count(), timers(db)) == (0, [])
    with refused(404, "cron_not_found"):
        root.crons.delete(made["cron_id"])


def test_an_end_time_with_no_offset_is_in_the_crons_time_zone(root):
    made = root.crons.create(
        "counter", schedule=YEARLY, timezone="Asia/Tokyo", end_time=datetime(2099, 1, 1, 9)
    )
    assert datetime.fromisoformat(made["end_time"]) == datetime(2099, 1, 1, tzinfo=UTC)


def test_only_an_operator_creates_or_changes_one_but_its_owner_can_always_stop_it(root, app):
    demoted, cron_id = sdk(app), root.crons.create("counter", schedule=YEARLY)["cron_id"]
    for attempt in (
        lambda: demoted.crons.create("counter", schedule=YEARLY),
        lambda: demoted.crons.create_for_thread("t", "counter", schedule=YEARLY),
        lambda: demoted.crons.update(cron_id, enabled=True),
        lambda: demoted.crons.update(cron_id, enabled=False, input={"count": 9}),
    ):
        with refused(403, "operator_required"):
            attempt()
    assert demoted.crons.update(cron_id, enabled=False)["next_run_date"] is None
    demoted.crons.delete(cron_id)
    assert root.crons.count() == 0


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"schedule": "soon"}, "invalid_schedule"),
        ({"timezone": "Mars/Olympus"}, "invalid_timezone"),
        ({"input": "text"}, "invalid_input"),
        ({"interrupt_before": ["nowhere"]}, "unknown_node"),
        ({"config": {"configurable": {"api_key": "hunter2"}}}, "secret_in_config"),
        ({"stream_mode": "tokens"}, "invalid_request"),
        ({"end_time": "tomorrow"}, "invalid_request"),
        ({"end_time": "9999-12-31T23:59:59-12:00"}, "invalid_request"),
        ({"end_time": 2027}, "invalid_request"),
        ({"shedule": YEARLY}, "invalid_request"),
    ],
)
def test_a_bad_cron_is_refused_at_once_and_changes_nothing(root, app, change, code):
    http, made = app.client(operator=True), root.crons.create("counter", schedule=YEARLY)
    for reply in (
        http.post("/runs/crons", json={"assistant_id": "counter", "schedule": YEARLY, **change}),
        http.patch(f"/runs/crons/{made['cron_id']}", json=change),
    ):
        assert (reply.status_code, reply.json()["code"]) == (422, code)
    assert [each["updated_at"] for each in root.crons.search()] == [made["updated_at"]]


def test_a_cron_needs_its_thread_its_assistant_and_a_worker(root, app, monkeypatch):
    with refused(404, "thread_not_found"):
        root.crons.create_for_thread("other", "counter", schedule=YEARLY)
    with refused(404, "assistant_not_found"):
        root.crons.create("other", schedule=YEARLY)
    monkeypatch.setattr(app.wakes, "delivers", False)
    with refused(422, "unsupported"):
        root.crons.create("counter", schedule=YEARLY)


def test_an_idempotency_key_makes_one_cron(root):
    key = {"Idempotency-Key": "payroll"}
    first, again = (root.crons.create("counter", schedule=YEARLY, headers=key) for _ in range(2))
    with refused(422, "idempotency_key_reused"):
        root.crons.create("counter", schedule="* * * * *", headers=key)
    assert (again["cron_id"], root.crons.count()) == (first["cron_id"], 1)


def test_a_user_can_have_only_so_many(root, monkeypatch):
    monkeypatch.setattr(crons, "MAX_PER_USER", 2)
    for _ in range(2):
        root.crons.create("counter", schedule=YEARLY)
    with refused(429, "too_many_crons"):
        root.crons.create("counter", schedule=YEARLY)


@pytest.mark.parametrize("what", ["thread", "assistant", "user"])
def test_a_cron_and_its_timer_go_with_what_it_belongs_to(root, app, db, what):
    assistant = root.assistants.create("counter")["assistant_id"]
    root.crons.create_for_thread("t", assistant, schedule=YEARLY)
    root.crons.create("counter", schedule=YEARLY)
    path = {"thread": "/threads/t", "assistant": f"/assistants/{assistant}", "user": "/me"}[what]
    assert app.client(operator=True).delete(path).status_code == 204
    assert root.crons.count() == len(timers(db)) == (0 if what == "user" else 1)


def test_a_copy_of_a_thread_does_not_tick(root):
    root.crons.create_for_thread("t", "counter", schedule=YEARLY)
    root.threads.copy("t")
    assert root.crons.count() == 1


def test_a_cron_is_exported_with_its_user(root, app):
    made = root.crons.create_for_thread("t", "counter", schedule=YEARLY, input={"count": 3})
    [exported] = app.client().get("/me/export").json()["crons"]
    assert {
        name: exported[name] for name in ("cron_id", "thread_id", "schedule", "payload")
    }.items() <= made.items()
    assert app.client("bob").get("/me/export").json()["crons"] == []


def test_large_crons_cannot_grow_for_ever_and_are_listed_a_few_at_a_time(root):
    for _ in range(8):
        made = root.crons.create("trip", schedule=YEARLY, input={"wish": "x" * 900_000})
    root.crons.update(made["cron_id"], metadata={"a": "x" * 900_000})
    with refused(413, "cron_too_large"):
        root.crons.update(made["cron_id"], metadata={"b": "x" * 900_000})
    with refused(422, "page_too_large"):
        root.crons.search()
    assert len(root.crons.search(limit=4) + root.crons.search(offset=4)) == 8


def test_a_crons_own_thread_is_never_deleted_after_a_run(app):
    """The npm SDK sends `on_run_completed` for a thread's cron too."""
    root = app.client(operator=True)
    root.post("/threads", json={"thread_id": "own"})
    body = {"assistant_id": "counter", "schedule": YEARLY, "on_run_completed": "delete"}
    assert root.post("/threads/own/runs/crons", json=body).json()["on_run_completed"] is None
