"""Searching threads by their state, and pruning them."""

from typing import Annotated, Any, TypedDict

from langgraph.channels.delta import DeltaChannel
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt

from tests.http.protocol import graphs
from tests.support.sdk import refused, resume, run, sdk
from tests.support.waiting import in_background
from threadkeep.service import follow
from threadkeep.service.threads import value_search


def ids(found):
    return [each["thread_id"] for each in found]


def add_up(total, writes):
    return total + sum(writes)


class Ticket(TypedDict, total=False):
    stage: str
    about: Any
    points: Annotated[int, DeltaChannel(add_up, snapshot_frequency=2)]


def score(state):
    return {"points": 1}


def wait(state):
    return {"about": interrupt("Well?")}


def close(state):
    return {"stage": "closed"}


TICKETS = {
    "ticket": graphs.chain(Ticket, score),
    "parallel": StateGraph(Ticket)
    .add_node(wait)
    .add_node(close)
    .add_edge(START, "wait")
    .add_edge(START, "close"),
}


def test_threads_are_found_and_counted_by_their_values(host):
    app = host(TICKETS, runs_per_minute=0)
    threads = (alice := sdk(app)).threads
    long = "很长的名字" * 20
    run(alice, "ticket", {"stage": "open", "about": {"who": long, "tags": ["a", "b"], "paid": True}}, "a")
    run(alice, "ticket", {"stage": "open", "about": 1}, "b")
    run(alice, "ticket", {"stage": "closed", "about": None}, "c")
    run(alice, "ticket", {}, "c")
    # Its checkpoint still says "open", and only the writes of its unfinished step say otherwise.
    run(alice, "parallel", {"stage": "open"}, "d")
    threads.create(thread_id="empty")
    run(sdk(app, "bob"), "ticket", {"stage": "open"}, "his")
    for values, expected in [
        ({"stage": "open"}, "ba"),
        ({"stage": "closed"}, "dc"),
        ({"points": 1}, "ba"),
        ({"points": 2}, "c"),
        ({"stage": "open", "about": {"who": long}}, "a"),
        ({"about": {"tags": ["a", "b"]}}, "a"),
        ({"about": {"tags": ["a"]}}, ""),
        ({"about": {"paid": 1}}, ""),
        ({"about": 1.0}, "b"),
        ({"about": None}, "c"),
        ({"unheard of": None}, ""),
    ]:
        assert ids(threads.search(values=values)) == [*expected], values
        assert threads.count(values=values) == len(expected)
    assert ids(threads.search(values={"stage": "open"}, offset=1)) == ["a"]
    assert ids(threads.search(values={"stage": "closed"}, sort_by="status", sort_order="asc", limit=1)) == [
        "c"
    ]
    assert ids(threads.search(values={"stage": "open"}, ids=["a", "c"])) == ["a"]
    assert threads.count(values={"stage": "closed"}, status="interrupted") == 1


def test_a_search_that_cannot_read_every_thread_is_refused_and_not_cut_short(host, monkeypatch):
    threads = (alice := sdk(host())).threads
    for thread, count in zip("abcd", [0, 0, 0, 5], strict=True):
        run(alice, "counter", {"count": count}, thread)
    monkeypatch.setattr(value_search, "MAX_THREADS", 2)
    assert ids(threads.search(values={"count": 1}, limit=2)) == ["c", "b"]
    assert threads.count(values={"count": 6}) == 1
    with refused(422, "search_too_broad"):
        threads.count(values={"count": 1})
    monkeypatch.setattr(follow, "work_until", lambda *_: 0)
    with refused(422, "search_too_broad"):
        threads.search(values={"count": 6})
    assert threads.prune(["b", "a"]) == {"pruned_count": 0, "skipped": ["b", "a"]}


def test_a_search_extracts_paths_from_fields_that_it_does_not_select(host):
    threads = (alice := sdk(host())).threads
    threads.create(thread_id="t", metadata={"title": "Spring"})
    run(alice, "trip", {"wish": "东京", "booked": ["hotel"]}, config={"configurable": {"tone": "dry"}})
    paths = {
        "last": "values.booked[-1]",
        "title": "metadata.title",
        "tone": "config.configurable.tone",
        "past_the_end": "values.booked[2]",
        "into_text": "values.wish[0].upper",
    }
    extracted = {"last": "去东京", "title": "Spring", "tone": "dry", "past_the_end": None, "into_text": None}
    assert threads.search(select=["status"], extract=paths) == [{"status": "idle", "extracted": extracted}]
    assert threads.search(extract=paths) == [{**threads.get("t"), "extracted": extracted}]
    too_many = {f"n{number}": "values" for number in range(11)}
    for wrong in ({"a": "status"}, {"a": "values[x]"}, {"a b": "values"}, {"values": "values"}, too_many):
        with refused(422):
            threads.search(extract=wrong)


def test_state_updated_at_moves_only_with_the_state(host):
    threads = (root := sdk(host(), operator=True)).threads
    for thread in "ab":
        run(root, "counter", {}, thread)
    before = threads.get("a")
    threads.update("a", metadata={"title": "Renamed"})
    threads.update("a", metadata={}, ttl=60)
    root.runs.create("a", "counter", input={}, after_seconds=3600)
    after = threads.get("a", include=["ttl", "unheard-of"])
    assert after["ttl"]["ttl_minutes"] == 60
    assert after["updated_at"] > before["updated_at"] == after["state_updated_at"]
    assert ids(threads.search(sort_by="updated_at")) == ["a", "b"]
    assert ids(threads.search(sort_by="state_updated_at")) == ["b", "a"]
    threads.update_state("a", {"count": 5})
    assert ids(threads.search(sort_by="state_updated_at")) == ["a", "b"]
    run(root, "counter", {}, "b")
    assert ids(threads.search(sort_by="state_updated_at")) == ["b", "a"]


def test_prune_leaves_a_thread_that_is_in_use_whole(host, steps):
    app = host()
    threads = (alice := sdk(app)).threads
    for thread in ("idle", "idle", "other"):
        run(alice, "counter", {}, thread)
    run(alice, "review", {}, "paused")
    held = steps.hold(2)
    running = in_background(run, alice, "ticker", {"total": 3, "url": steps.url}, "running")
    held.wait_until_reached()
    alice.runs.create("delayed", "counter", input={}, if_not_exists="create", after_seconds=3600)
    in_use = ["paused", "running", "delayed"]
    named, result = ["idle", "idle", "nobody's", *in_use], {"pruned_count": 1, "skipped": in_use}

    assert threads.prune(named, strategy="keep_latest") == result
    assert [each["values"] for each in threads.get_history("idle")] == [{"count": 2}]
    assert run(alice, "counter", {}, "idle") == {"count": 3}
    assert threads.prune(named) == result
    assert sorted(ids(threads.search())) == ["delayed", "other", "paused", "running"]
    assert len(threads.get_history("other")) == 3

    held.release()
    assert running.result()["ticks"] == 3 and resume(alice, "review", "yes", "paused")["published"]
    assert threads.prune(["paused", "running"]) == {"pruned_count": 2}
    assert threads.prune([]) == {"pruned_count": 0}


def test_keep_latest_leaves_the_shipped_agents_transcript_whole(serve):
    app = serve(context_tokens=3000, runs_per_minute=0)
    alice, threads = app.client(), sdk(app).threads
    for number in range(8):
        alice.ask(f"Message {number}. " + "Some more words. " * 150)
    history, values = alice.history(), threads.get("t")["values"]
    assert len(values["messages"]) < len(history) == 16
    assert threads.prune(["t"], strategy="keep_latest") == {"pruned_count": 1}
    assert (alice.history(), threads.get("t")["values"]) == (history, values)


def test_a_turn_that_ends_while_its_thread_is_being_pruned_is_kept(serve, wire):
    counter = {"counter": graphs.counter}
    pruner, alice = sdk(serve(counter, database_url=wire.url)), sdk(serve(counter))
    run(alice, "counter", {})
    held = wire.hold_message(b"'in_use'")
    pruning = in_background(pruner.threads.prune, ["t"], strategy="keep_latest")
    held.wait_until_reached()
    run(alice, "counter", {})
    held.release()
    assert pruning.result() == {"pruned_count": 0, "skipped": ["t"]}
    assert len(alice.threads.get_history("t")) == 6
