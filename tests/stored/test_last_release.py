"""The last release runs on the newest schema: alone, as after a rollback, and beside the current code.

Both versions are deployed on one database and one queue. No message is delivered until a test says whose worker
takes it. The tests share the processes, which are slow to start, so each has a user of its own.
"""

import uuid
from contextlib import ExitStack, closing
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import quote, urlsplit

import psycopg
import pytest

from tests.stored import last_release
from tests.support.aws import Aws
from tests.support.conversations import facts, keeps_what_users_say, listed, remember
from tests.support.custom_resource import CustomResource
from tests.support.databases import temporary_database
from tests.support.deployment import Deployment
from tests.support.homes import history, tables_with
from tests.support.links import words_of
from tests.support.model import ScriptedModel
from tests.support.payments import Payments
from tests.support.sdk import resume, run, says, sdk
from threadkeep.jobs.kinds import INDEXING
from threadkeep.service.threads import thread_convert
from threadkeep.storage.database import Database

# The first test also installs the release, perhaps with an empty cache.
pytestmark = pytest.mark.timeout(600)

both_ways = pytest.mark.parametrize(
    ("first", "second"),
    [("current", "released"), ("released", "current")],
    ids=["rollback", "upgrade"],
    indirect=True,
)

SETTINGS = {
    "config": Path(__file__).parent / "project/langgraph.json",
    "memory_idle_seconds": 0,
    "max_sandboxes": 1,
    "admin_group": "support",
    # The release compiles its bytecode as it goes, which is slow on a busy machine.
    "wait_seconds": 90,
    "gateway_timeout": 120,
}
PAID = "Done: Transferred 300 to 张三."
SCHEMA = """
SELECT concat_ws(' ', table_schema, table_name, column_name, udt_name, is_nullable, column_default)
FROM information_schema.columns WHERE table_schema IN ('public', 'threadkeep')
UNION ALL SELECT indexdef FROM pg_indexes WHERE schemaname IN ('public', 'threadkeep')
UNION ALL SELECT pg_get_functiondef(oid) FROM pg_proc WHERE pronamespace = 'threadkeep'::regnamespace
UNION ALL SELECT concat('role ', setconfig) FROM pg_db_role_setting
    WHERE setdatabase = (SELECT oid FROM pg_database WHERE datname = current_database())
UNION ALL SELECT concat('ours ', migrations) FROM threadkeep.migrations
UNION ALL SELECT concat('saver ', v) FROM checkpoint_migrations
UNION ALL SELECT concat('store ', v) FROM store_migrations
"""


class Version:
    """One version's deployment, as one test's user meets it."""

    def __init__(self, stack, user):
        self.stack, self.user_id, self._address = stack, user, f"{user}@example.com"
        self.user, self.stranger = stack.client(user, email=self._address), stack.client(None)
        self._earlier = {name: len(each.invocations) for name, each in stack.functions.items()}

    @property
    def invoked(self):
        """The functions that have run in this test."""
        functions = self.stack.functions.items()
        return {name for name, each in functions if len(each.invocations) > self._earlier[name]}

    def work(self):
        """This version's worker takes all that is on the queue."""
        self.stack.settle()
        assert (self.stack.pump.failures, self.stack.pump.dead_letters) == ([], [])

    def links(self):
        """The paths of the links mailed to the user, which either version can be asked for."""
        mails = [each for each in self.stack.aws.sent_mail() if each.to == [self._address]]
        return [urlsplit(link).path for mail in mails for link in mail.links]

    def page(self, link):
        reply = self.stranger.get(link)
        assert reply.status_code == 200, reply.text
        return words_of(reply.text)

    def approve_by(self, link):
        reply = self.stranger.post(link, data={"decision": "approve"})
        assert reply.status_code == 303, reply.text

    def said(self):
        return [each["content"] for each in self.user.history()]


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return last_release.install(tmp_path_factory.mktemp("release"))


@pytest.fixture(scope="module")
def stacks(release, postgres, moto_endpoint):
    with ExitStack() as held:
        url = held.enter_context(temporary_database(postgres))
        parts = url, held.enter_context(ScriptedModel()), held.enter_context(Payments()), Aws(moto_endpoint)
        current = held.enter_context(Deployment(*parts, **SETTINGS, forked=True))
        released = held.enter_context(Deployment(*parts, **SETTINGS, **release.options))
        current.pump.pause()
        released.pump.pause()
        current.model.rule = keeps_what_users_say
        yield SimpleNamespace(
            current=current, released=released, database_url=url, migrations=current.migrate()["applied"]
        )


@pytest.fixture
def versions(stacks, release):
    user = f"user-{uuid.uuid4().hex[:12]}"
    yield {name: Version(getattr(stacks, name), user) for name in ("current", "released")}
    print(f"=== current\n{stacks.current.logs}=== released\n{stacks.released.logs}")
    stacks.current.aws.take_messages()
    assert release.ran_all_of(stacks.released)


@pytest.fixture
def first(request, versions):
    return versions[request.param]


@pytest.fixture
def second(request, versions):
    return versions[request.param]


@pytest.fixture
def payments(stacks):
    server = stacks.current.payments
    server.log.clear()
    server.requests.clear()
    return server


def schema_of(database_url):
    with psycopg.connect(database_url) as connection:
        return sorted(row[0] for row in connection.execute(SCHEMA))


def test_the_release_alone_does_the_main_job(stacks, versions, payments):
    released = versions["released"]
    assert released.user.get("/info").json()["version"] == last_release.VERSION

    turn = released.user.ask("Transfer 300 to 张三")
    assert turn["status"] == "interrupted"
    released.work()
    [link] = released.links()
    assert "张三" in released.page(link)
    assert payments.requests == []

    released.approve_by(link)
    released.work()
    released.stranger.post(link, data={"decision": "approve"})
    released.work()
    assert payments.paid == [("张三", "300")]
    assert PAID in released.page(link)
    assert released.user.turn(turn)["answer"] == PAID
    assert [each["role"] for each in released.user.history()] == ["user", "assistant", "tool", "assistant"]
    with psycopg.connect(stacks.database_url) as connection:
        events = "SELECT type FROM threadkeep.audit_events WHERE user_id = %s ORDER BY seq"
        recorded = [row[0] for row in connection.execute(events, [released.user_id])]
    assert recorded == ["asked", "voted", "decided", "called", "outcome"]

    released.user.ask("我对花生过敏", "yesterday")
    released.stack.schedule("memories")
    released.work()
    assert "我对花生过敏" in facts(released.user)
    released.user.ask("帮我点晚饭", "today")
    assert "我对花生过敏" in released.stack.model.requests[-1].system

    assert released.invoked == {"api", "links", "worker", "schedule"}
    assert versions["current"].invoked == set()


@both_ways
def test_a_pause_of_one_version_is_approved_and_finished_by_the_other(first, second, payments):
    first.user.ask("我叫李四")
    [card] = first.user.ask("Transfer 300 to 张三")["approvals"]
    [seen] = second.user.get("/approvals?status=pending").json()["approvals"]
    assert (seen["id"], seen["action"]) == (card["id"], card["action"])
    assert payments.requests == []

    turn = second.user.decide(card, "approve")
    assert (turn["status"], turn["answer"]) == ("success", PAID)
    assert "我叫李四" in second.stack.model.requests[-1].text

    first.user.post(f"/approvals/{card['id']}", json={"decision": "approve"})
    assert first.user.ask("Thanks")["answer"] == "You said: Thanks"
    assert payments.paid == [("张三", "300")]
    assert first.said() == second.said()
    assert first.said()[-3:] == [PAID, "Thanks", "You said: Thanks"]
    assert first.invoked == second.invoked == {"api"}


@both_ways
def test_parallel_calls_are_decided_one_by_each_version(first, second, payments):
    one, other = sorted(
        first.user.ask("Transfer 1 to A and 2 to B")["approvals"],
        key=lambda each: each["action"]["args"]["to"],
    )
    first.user.decide(one, "edit", args={"to": "A", "amount": 5})
    turn = second.user.decide(other, "reject")
    assert turn["status"] == "success"
    assert "Transferred 5 to A." in turn["answer"] and "rejected" in turn["answer"]
    assert payments.paid == [("A", "5")]


@both_ways
def test_a_payment_that_one_version_left_in_doubt_is_not_repeated_by_the_other(first, second, payments):
    payments.drop()
    [doubt] = first.user.decide(first.user.ask("Transfer 300 to 张三"), "approve")["approvals"]
    assert doubt["kind"] == "unknown_outcome"
    turn = second.user.decide(doubt, "respond", value="receipt 7")
    assert turn["status"] == "success" and "receipt 7" in turn["answer"]
    assert payments.paid == [("张三", "300")]


@both_ways
def test_an_own_graph_keeps_its_classes_and_its_receipt_under_the_other_version(first, second, payments):
    with sdk(first.stack, first.user_id) as before, sdk(second.stack, second.user_id) as after:
        run(before, "checkout", {"order_id": first.user_id})
        [pause] = resume(before, "checkout", {"type": "approve"})["__interrupt__"]
        assert (pause["value"], payments.paid) == ("A note?", [("A", "1.50")])
        state = resume(after, "checkout", "Thanks")
    assert state["result"] == "payment-1, Order(total=Decimal('1.50')), Shop(name='A'), Thanks"
    assert payments.paid == [("A", "1.50")]


@both_ways
def test_a_mail_and_runs_queued_by_one_version_are_executed_by_the_others_worker(first, second, payments):
    turn = first.user.ask("Transfer 300 to 张三")
    behind = first.user.ask("Queued", if_pending="queue")
    assert (behind["status"], first.links()) == ("running", [])
    second.work()
    [link] = first.links()

    first.approve_by(link)
    assert payments.requests == []
    second.work()
    assert (first.invoked, second.invoked) == ({"api", "links"}, {"worker"})
    assert payments.paid == [("张三", "300")]
    assert second.said()[-3:] == [PAID, "Queued", "You said: Queued"]
    assert [first.user.turn(each)["status"] for each in (turn, behind)] == ["success", "success"]
    assert PAID in first.page(link) and PAID in second.page(link)


@both_ways
def test_a_memory_job_queued_by_one_version_is_executed_by_the_others_worker(first, second):
    first.user.ask("我对花生过敏", "yesterday")
    first.stack.schedule("memories")
    assert facts(first.user) == []
    second.work()
    assert (first.invoked, second.invoked) == ({"api", "schedule"}, {"worker"})
    for version in (first, second):
        turn = version.user.ask("帮我点晚饭", "today")
        assert "我对花生过敏" in [each["content"] for each in turn["memories_used"]]


def test_what_the_release_corrects_or_deletes_leaves_a_true_history(stacks, versions):
    current, released = versions["current"], versions["released"]
    new, old = current.user, released.user
    new.ask("I keep bees", "bees")
    current.stack.schedule("memories")
    current.work()
    [fact] = listed(new, kind="fact")
    summary = remember(new, "Bought jars. Keeps bees.", kind="summary")
    turn, path = new.ask("Jars for my bees?"), f"/memories/{fact['id']}"
    assert fact in turn["memories_used"] and summary in turn["memories_used"]

    old.patch(path, json={"pinned": True}).raise_for_status()
    assert [each["source"] for each in history(new, fact)] == [fact["source"]]
    old.patch(path, json={"content": "I keep wasps"}).raise_for_status()
    assert [(each["content"], each["source"]["via"]) for each in history(new, fact)] == [
        ("I keep wasps", "api"),
        ("I keep bees", "schedule"),
    ]
    assert "I keep bees" in [each["content"] for each in new.turn(turn)["memories_used"]]
    old.delete(path).raise_for_status()
    assert (new.get(f"{path}/history").status_code, new.turn(turn)["memories_used"]) == (404, [])
    with closing(Database(stacks.database_url)) as db:
        assert tables_with(db, "keep bees") == tables_with(db, "Keeps bees") == []


def test_what_the_release_writes_between_two_upgrades_is_indexed_in_its_place(stacks, versions):
    current, released = versions["current"], versions["released"]
    for version, text in ((current, "otter one"), (released, "otter two"), (current, "otter three")):
        version.user.ask(text)
    current.stack.schedule("memories")
    # The release's worker claims the job, and leaves it. The sweep offers it again once that claim has run out.
    released.work()
    with closing(Database(stacks.database_url)) as db:
        db.rows(
            "UPDATE threadkeep.jobs SET not_before = now() - interval '1 hour' WHERE kind = %(kind)s",
            kind=INDEXING,
        )
    current.stack.schedule("sweep")
    current.work()
    indexed = current.user.get("/me/export").json()["indexed_messages"]
    assert [each["content"] for each in sorted(indexed, key=lambda each: each["said_at"])] == current.said()


@both_ways
def test_a_run_whose_wake_up_was_lost_is_found_by_the_others_sweep(first, second, payments):
    first.user.ask("Transfer 300 to 张三")
    first.work()
    [link] = first.links()
    first.approve_by(link)
    assert first.stack.aws.take_messages()
    assert payments.requests == []

    assert second.stack.schedule("sweep")["threads_woken"] >= 1
    second.work()
    assert second.invoked == {"schedule", "worker"}
    assert payments.paid == [("张三", "300")]
    assert first.said()[-1] == PAID


def test_staff_find_and_erase_what_the_release_stores_on_the_newer_schema(versions):
    user = "auth0|left/100%41 张三"
    sam, old = (
        versions["current"].stack.client("sam", groups=["support"]),
        versions["released"].stack.client(user),
    )
    old.post("/threads", json={"thread_id": "never-run"}).raise_for_status()
    turn = old.ask("Transfer 300 to 张三")

    def theirs(name, field):
        return [each[field] for each in sam.get(f"/admin/{name}").json()[name] if each["user"] == user]

    assert (theirs("threads", "thread_id"), theirs("runs", "run_id")) == (
        ["t", "never-run"],
        [turn["run_id"]],
    )
    assert sam.delete(f"/admin/users/{quote(user, safe='')}").status_code == 204
    assert theirs("threads", "thread_id") == [] and old.get("/threads/t").status_code == 404


def test_the_release_cannot_decide_with_one_link_what_needs_a_quorum(versions, payments):
    current, released = versions["current"], versions["released"]
    [card] = released.user.ask("Transfer 300 to 张三")["approvals"]
    signers = [Version(current.stack, f"{name}-{current.user_id}") for name in ("mia", "noa")]
    approver = {"emails": [f"{each.user_id}@example.com" for each in signers], "quorum": 2}
    staff, body = current.stack.client("sue", groups=["support"]), {"approver": approver, "reason": "Large"}
    staff.post(f"/admin/approvals/{card['id']}/reassign", json=body).raise_for_status()
    current.work()
    [first], [second] = (each.links() for each in signers)
    current.approve_by(first)

    assert released.stranger.post(first, data={"decision": "approve"}).status_code == 500
    assert released.user.get(f"/approvals/{card['id']}").json()["status"] == "pending"
    current.approve_by(second)
    released.work()
    assert payments.paid == [("张三", "300")]


def test_the_release_fails_a_resume_whose_update_it_would_drop(versions):
    released = versions["released"]
    new, old = (sdk(each.stack, each.user_id, operator=True) for each in versions.values())
    run(new, "checkout", {"order_id": "first"}, interrupt_before=["pay"])
    queued = new.runs.create("t", "checkout", command={"resume": True, "update": {"order_id": "other"}})
    released.work()
    assert old.runs.get("t", queued["run_id"])["status"] == "error"
    assert old.threads.get_state("t")["next"] == ["pay"]

    old.threads.update_state("t", {"order_id": "other"}, as_node="prepare")
    assert run(old, "checkout")["order_id"] == "other"
    assert resume(old, "checkout", {"type": "reject"})["result"] == "rejected"


def test_the_release_harms_no_compact_thread_and_resumes_it_once_converted(stacks, versions, serve, payments):
    released = versions["released"]
    app = serve(
        database_url=stacks.database_url, compact_state=True, openai_base_url=stacks.current.model.url
    )
    user = app.client(released.user_id)
    user.ask("我叫李四")
    assert released.user.ask("Lost?")["status"] == "error"
    assert [each["content"] for each in user.history()] == ["我叫李四", "You said: 我叫李四"]

    [card] = user.ask("Transfer 300 to 张三")["approvals"]
    with closing(app.db.spare()) as reader:
        for key in thread_convert.due(reader, compact=False):
            assert thread_convert.convert(app.db, reader, key, compact=False) == "converted"
    assert released.user.decide(card, "approve")["answer"] == PAID
    assert released.said()[0] == "我叫李四"
    assert payments.paid == [("张三", "300")]


def test_timers_outlast_a_rollback(stacks, versions):
    current, released = versions["current"], versions["released"]
    new, old = (sdk(each.stack, each.user_id, operator=True) for each in (current, released))
    new.threads.create(thread_id="t")
    new.crons.create_for_thread("t", "agent", schedule="0 9 1 1 *", input=says("Tick"))
    delayed = new.runs.create(
        "later", "agent", input=says("Later"), after_seconds=3000, if_not_exists="create"
    )
    assert old.runs.get("later", delayed["run_id"])["status"] == "pending"

    def come_due():
        with psycopg.connect(stacks.database_url) as connection:
            connection.execute("UPDATE threadkeep.crons SET next_run_date = now()")
            connection.execute("UPDATE threadkeep.runs SET not_before = now() WHERE delayed")
            connection.execute(
                "UPDATE threadkeep.jobs SET not_before = now() WHERE kind IN ('cron', 'delayed_run')"
            )

    for version, ticked in ((released, []), (current, ["Tick"])):
        come_due()
        version.stack.schedule("sweep")
        version.work()
        assert [each["content"] for each in version.user.history("later")[::2]] == ["Later"]
        assert version.said()[::2] == ticked
    assert old.threads.delete("t") is None and new.crons.count() == 0


def test_the_releases_migrate_succeeds_on_the_newer_schema_and_changes_nothing(stacks, versions, release):
    known = {each.name for each in release.packages.glob("threadkeep/**/migrations/*.sql")}
    assert known and known <= set(stacks.migrations)
    before = schema_of(stacks.database_url)

    assert stacks.released.migrate() == {"applied": []}
    # This is how a rollback calls it. Any other answer would fail the stack's update.
    with CustomResource() as cloudformation:
        stacks.released.migrator.invoke(cloudformation.event("Update"))
    [answer] = cloudformation.answers
    assert (answer["Status"], answer["PhysicalResourceId"]) == ("SUCCESS", "schema")

    assert schema_of(stacks.database_url) == before
    assert stacks.current.migrate() == {"applied": []}


def test_the_release_updates_an_assistant_that_has_versions(versions):
    current, released = (
        sdk(each.stack, each.user_id, operator=True).assistants for each in versions.values()
    )
    name = released.create("agent", name="One")["assistant_id"]
    current.update(name, name="Two")
    current.set_latest(name, 1)
    assert released.update(name, name="Three")["version"] == 3
    assert [each["name"] for each in current.get_versions(name)] == ["Three", "Two", "One"]
    released.delete(name)
