"""`threadkeep import` as a real process."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support.dev import COMMAND, Dev
from threadkeep.cli.main import main

PROJECT = Path(__file__).parent / "project"


@pytest.fixture
def folder(tmp_path):
    """A project with one graph, which is quick to load."""
    shutil.copy(PROJECT / "legacy_graphs.py", tmp_path)
    (tmp_path / "langgraph.json").write_text('{"graphs": {"review": "./legacy_graphs.py:review"}}')
    return tmp_path


@pytest.fixture
def interruptible():
    """A shell's background job ignores SIGINT, and so would its children. They do not inherit a handler."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("interruptible")
def test_an_import_that_is_stopped_or_killed_ends_with_the_same_result(old, folder, db, wire, run_import):
    for thread in "abcd":
        old.run("review", {}, thread)
    arguments = "import", "--from", old.url, "--user", "alice"
    for how, status in ((signal.SIGINT, 130), (signal.SIGKILL, -9)):
        held = wire.hold_reply(b"INSERT INTO checkpoint_writes", skip=1)
        environment = os.environ | {"DATABASE_URL": wire.url}
        with subprocess.Popen([*COMMAND, *arguments], cwd=folder, env=environment) as process:
            held.wait_until_reached()
            process.send_signal(how)
            held.release()
        assert process.returncode == status
    assert (len(db.rows("TABLE threadkeep.threads")), len(db.rows("TABLE checkpoints"))) == (2, 6)
    ended = run_import("--user", "alice")
    assert (ended.status, "Threads: 2 copied, 2 unchanged." in ended.output) == (0, True)
    assert "100%" in ended.output and "4/4" in ended.output
    assert (len(db.rows("TABLE threadkeep.approvals")), len(db.rows("TABLE checkpoints"))) == (4, 12)
    assert "s3cret" not in ended.output


def test_with_no_database_url_it_imports_into_dev_whether_or_not_that_is_running(old, folder, run_import):
    old.run("review", {}, "before")
    assert run_import("--user", "dev", target="").status == 0
    with Dev(folder) as dev:
        old.run("review", {}, "during")
        assert dev.command("import", "--user", "dev", THREADKEEP_IMPORT_FROM=old.url).returncode == 0
        approvals = dev.http.get("/approvals").json()["approvals"]
        assert [dev.http.decide(each, "respond", value="yes")["status"] for each in approvals] == [
            "success"
        ] * 2


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda url: [url], "password authentication failed"),
        (lambda url: [url.replace("postgresql", "mysql")], "--from is a mysql:// URL"),
        (lambda url: [f"{url}?nonsense=1"], "--from has the option 'nonsense'"),
        (lambda url: ["host=127.0.0.1", "password=s3cret"], "belong to no option"),
    ],
)
def test_a_bad_url_is_explained_without_its_password(postgres, monkeypatch, tmp_path, capsys, change, cause):
    url = f"postgresql://reader:s3cret@127.0.0.1:{postgres.port}/postgres"
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["threadkeep", "import", "--user", "a", "--from", *change(url)])
    with pytest.raises(SystemExit) as stopped:
        main()
    assert cause in stopped.value.code and "s3cret" not in stopped.value.code + "".join(capsys.readouterr())
