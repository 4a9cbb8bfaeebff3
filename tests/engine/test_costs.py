"""The costs of a turn that do not depend on timing. `make bench` measures the rest."""

from langchain.agents.middleware import HumanInTheLoopMiddleware

from tests.benchmarks.rig import prose, stored_bytes
from tests.support.graphs import agent


def test_a_warm_turn_takes_three_round_trips_on_one_connection(serve, wire):
    alice = serve(database_url=wire.url).client()
    alice.post("/memories", json={"content": "Allergic to peanuts"})
    counts = []
    for _ in range(12):
        before = wire.round_trips
        assert alice.ask("Any peanuts in this?")["memories_used"]
        counts.append(wire.round_trips - before)
    # A turn that is held up for 50 ms flushes early, and one held up for a second renews its lease.
    assert (min(counts), wire.connections) == (3, 1)


def test_a_last_step_that_writes_nothing_is_stored_as_the_run_settles(serve, model, wire):
    graph = agent(model, [], HumanInTheLoopMiddleware({"transfer": True}))
    alice = serve({"g": graph}, database_url=wire.url).client()
    counts = []
    for _ in range(12):
        before = wire.round_trips
        assert alice.ask("Hello")["status"] == "success"
        counts.append(wire.round_trips - before)
    assert min(counts) == 4
    assert alice.get("/threads/t/state").json()["next"] == []


def test_storage_and_requests_stop_growing_with_the_thread(serve, model):
    app = serve(runs_per_minute=0)
    alice = app.client()
    model.rule = lambda request: prose(200)

    def turns(count):
        before = stored_bytes(app.db)
        for _ in range(count):
            alice.ask(prose(100))
        return (stored_bytes(app.db) - before) / count

    turns(60)
    assert turns(100) < 15_000
    assert max(request.size for request in model.requests) < 64_000
    assert len(alice.history()) == 320
