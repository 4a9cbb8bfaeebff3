"""An assistant's versions, its two kinds of settings, and the threads that go with it."""

from tests.http.protocol import graphs
from tests.support.sdk import refused, run, sdk

# What the release before versions sends for an update.
OLD_UPDATE = """
UPDATE threadkeep.assistants SET name = %(name)s, version = version + 1, updated_at = now(),
    change_token = gen_random_uuid()
"""


def settings(state, config, runtime):
    seen = {name: config["configurable"].get(name) for name in ("tone", "language")}
    return {"answer": {"configurable": seen, "context": runtime.context}}


CHAT = {"chat": graphs.chain(graphs.Review, settings)}


def numbered(versions):
    return [(each["version"], each["name"]) for each in versions]


def test_an_earlier_version_is_listed_and_can_be_made_the_latest(host):
    app = host(CHAT)
    root, alice = sdk(app, "root", operator=True).assistants, sdk(app)
    first = root.create("chat", context={"tone": "dry"}, name="One", metadata={"live": True})
    name = first["assistant_id"]
    root.update(name, context={"tone": "warm"}, name="Two", description="Kinder", metadata={"live": False})
    root.update(name, graph_id="counter", name="Three")
    versions = alice.assistants.get_versions(name)
    assert numbered(versions) == [(3, "Three"), (2, "Two"), (1, "One")]
    assert versions[-1] == {key: value for key, value in first.items() if key != "updated_at"}
    assert numbered(root.get_versions(name, limit=1, offset=1)) == [(2, "Two")]
    assert numbered(root.get_versions(name, metadata={"live": True})) == [(1, "One")]
    assert root.get_versions(name, offset=3) == []

    restored = root.set_latest(name, 1)
    assert restored == {**first, "updated_at": restored["updated_at"]} == root.get(name)
    assert run(alice, name, {})["answer"]["context"] == {"tone": "dry"}
    assert root.get_versions(name) == versions
    fourth = root.update(name, name="Four")
    assert (fourth["version"], fourth["context"]) == (4, {"tone": "dry"})
    assert root.set_latest(name, 2)["description"] == "Kinder"
    assert root.set_latest(name, 3)["graph_id"] == "counter"
    assert root.get_versions(name)[1:] == versions

    with refused(404, "version_not_found"):
        root.set_latest(name, 5)
    with refused(403, "operator_required"):
        alice.assistants.set_latest(name, 1)
    assert numbered(root.get_versions("chat")) == [(1, "chat")]
    assert root.set_latest("chat", 1) == root.get("chat")
    root.delete(name)
    root.create("chat", assistant_id=name, name="Anew")
    assert numbered(root.get_versions(name)) == [(1, "Anew")]


def test_an_update_by_the_last_release_loses_no_version_and_repeats_no_number(host, db):
    root = sdk(host(), operator=True).assistants
    name = root.create("counter", name="One")["assistant_id"]
    db.rows("UPDATE threadkeep.assistants SET version = 7")
    assert numbered(root.get_versions(name)) == [(7, "One")]
    db.rows(OLD_UPDATE, name="Two")
    root.set_latest(name, 7)
    db.rows(OLD_UPDATE, name="Three")
    assert numbered(root.get_versions(name)) == [(9, "Three"), (8, "Two"), (7, "One")]


def test_context_and_configurable_stand_for_each_other(host):
    root = sdk(host(CHAT), operator=True)
    saved = {"tone": "dry", "language": "zh"}

    def as_either(values):
        return {"context": values}, {"config": {"configurable": values}}

    for made_with in as_either(saved):
        made = root.assistants.create("chat", **made_with)
        assert made["context"] == made["config"]["configurable"] == saved
        for asked in as_either({"language": "en"}):
            seen = run(root, made["assistant_id"], {}, **asked)["answer"]
            assert seen["context"] == seen["configurable"] == {"tone": "dry", "language": "en"}
        for way, tone in enumerate(["warm", "cold"]):
            values = {**saved, "tone": tone}
            changed = root.assistants.update(made["assistant_id"], **as_either(values)[way])
            assert changed["context"] == changed["config"]["configurable"] == values


def test_delete_threads_takes_only_the_callers_threads_of_that_assistant(host, db):
    app = host()
    root, alice = sdk(app, "root", operator=True), sdk(app)
    name, other = (root.assistants.create("review")["assistant_id"] for _ in range(2))
    for thread, assistant in [("paused", name), ("moved", name), ("moved", other), ("own", "counter")]:
        run(root, assistant, {}, thread)
    for number in range(60):
        root.threads.create(metadata={"assistant_id": name, "number": number})
    run(alice, name, {}, "hers")
    with refused(409, "assistant_built_in"):
        root.assistants.delete("counter", delete_threads=True)
    root.assistants.delete(other)
    root.assistants.delete(name, delete_threads=True)

    assert {each["thread_id"] for each in root.threads.search()} == {"moved", "own"}
    assert len(db.rows("SELECT DISTINCT thread_id FROM checkpoints")) == 3
    hers = app.client()
    assert hers.decide(hers.get("/approvals").json(), "respond", value="yes")["status"] == "success"
