"""Files go with their last thread, or their user, whichever way those go."""

import httpx
import pytest

from tests.support.app import put
from tests.support.files import OTHER_PNG, PNG, holds, message
from tests.support.graphs import chain, says
from tests.support.waiting import eventually, in_background
from threadkeep.files.folder import Folder
from threadkeep.runs import threads
from threadkeep.storage.database import connect
from threadkeep.worker.sweep import sweep


def reply(state):
    return says("ok")


@pytest.fixture
def app(serve, folder):
    return serve({"g": chain(reply)}, **folder.settings, retention_days=30)


def later(app, interval):
    for table, column in (("threads", "updated_at"), ("files", "created_at"), ("deleted_files", "due_at")):
        app.db.rows(f"UPDATE threadkeep.{table} SET {column} = {column} - %(by)s::interval", by=interval)
    sweep(app.engine.backend)
    app.work()


def both(file_id):
    return [f"files/{file_id}", f"uploads/{file_id}"]


def test_a_user_takes_their_files_out_and_then_erases_them(serve, stored):
    app = serve({"g": chain(reply)}, **stored.settings, keep_audit=True)
    alice, bob = app.client(), app.client("bob")
    alice.ask("Look", files=[attached := alice.upload(PNG)])
    unused = alice.upload(OTHER_PNG)
    bob.ask("Look", files=[his := bob.upload(OTHER_PNG)])

    urls = {each["id"]: each["download_url"] for each in alice.get("/me/export").json()["files"]}
    assert urls.keys() == {attached, unused} and urls[unused] is None
    assert httpx.get(urls[attached], trust_env=False).content == PNG

    assert alice.delete("/me").status_code == 204
    app.work()
    assert stored.objects() == both(his)
    assert httpx.get(urls[attached], trust_env=False).is_client_error


def test_every_way_of_deleting_a_thread_erases_its_files(app, folder):
    alice = app.client()
    files = {name: alice.upload(PNG) for name in ("deleted", "pruned", "expiring", "old")}
    alice.post("/threads", json={"thread_id": "expiring", "ttl": {"ttl": 3 * 24 * 60}})
    for name, file in files.items():
        alice.ask("Look", name, files=[file])
    run = {"assistant_id": "g", "input": {"messages": [message(alice.upload(PNG))]}}
    assert alice.post("/runs/wait", json=run).json()["messages"][-1]["content"] == "ok"
    eventually(lambda: len(app.db.rows("SELECT FROM threadkeep.threads")) == 4)

    alice.delete("/threads/deleted")
    for name, strategy in (("pruned", "delete"), ("old", "keep_latest")):
        assert alice.post("/threads/prune", json={"thread_ids": [name], "strategy": strategy}).is_success
    app.work()
    assert folder.objects() == sorted(both(files["expiring"]) + both(files["old"]))
    later(app, "4 days")
    assert folder.objects() == both(files["old"])
    later(app, "30 days")
    assert folder.objects() == []


def test_a_copy_and_a_fork_keep_the_file_until_the_last_thread_goes(serve, folder, model):
    app = serve(**folder.settings)
    alice = app.client()
    alice.ask("Look", files=[alice.upload(PNG)])
    checkpoint = alice.get("/threads/t/state").json()["checkpoint_id"]
    alice.ask("More")
    copy = alice.post("/threads/t/copy").json()["thread_id"]
    alice.delete("/threads/t")
    later(app, "2 days")

    fork = {
        "assistant_id": "agent",
        "checkpoint_id": checkpoint,
        "input": {"messages": [message(text="Fork")]},
    }
    alice.post(f"/threads/{copy}/runs/wait", json=fork)
    assert model.requests[-1].last_user == "Fork" and holds(model.requests[-1], PNG)
    alice.delete(f"/threads/{copy}")
    app.work()
    assert folder.objects() == []


def test_two_threads_that_share_a_file_and_go_at_once_do_not_leave_it(app, database_url):
    alice = app.client()
    file = alice.upload(PNG)
    for name in ("one", "two"):
        alice.ask("Look", name, files=[file])
    with connect(database_url) as other, connect(database_url) as watcher:
        with other.transaction():
            other.execute("DELETE FROM threadkeep.threads WHERE thread_id = 'one'")
            second = in_background(alice.delete, "/threads/two")
            eventually(lambda: watcher.execute("SELECT FROM pg_locks WHERE NOT granted").rowcount)
        assert second.result(30).status_code == 204
    assert alice.get(f"/files/{file}").status_code == 404


def test_an_upload_that_is_never_attached_goes_after_a_day(app, folder):
    alice = app.client()
    unused, updated = alice.upload(PNG), alice.upload(PNG)
    alice.ask("Hello")
    app.client(operator=True).post("/threads/t/state", json={"values": {"messages": [message(updated)]}})
    later(app, "23 hours")
    assert f"uploads/{unused}" in folder.objects()
    later(app, "2 hours")
    assert folder.objects() == both(updated) and alice.get(f"/files/{unused}").status_code == 404


def test_erasure_outlasts_a_crash_failing_storage_and_a_late_upload(app, folder, monkeypatch):
    alice = app.client()
    file = alice.post("/files", json={"content_type": "image/png", "size": len(PNG)}).json()
    put(file, PNG)
    alice.ask("Look", files=[file["id"]])
    # All that a process does that dies right after its commit. An earlier release does no more either.
    keys = [row["thread_key"] for row in app.db.rows("SELECT thread_key FROM threadkeep.threads")]
    app.db.batch(*threads.deletion(keys, keep_audit=False))

    with monkeypatch.context() as patch:
        patch.setattr(Folder, "delete", lambda *_: 1 / 0)
        later(app, "1 second")
    assert folder.objects() == both(file["id"])
    eventually(lambda: app.work() or not folder.objects())

    assert put(file, PNG).status_code == 200
    later(app, "61 minutes")
    assert folder.objects() == []
    assert app.db.rows("SELECT FROM threadkeep.deleted_files UNION ALL SELECT FROM threadkeep.jobs") == []
