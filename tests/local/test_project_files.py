import json
import shutil
from queue import SimpleQueue

import pytest

from threadkeep.local.project_files import ProjectFiles

CONFIG = {"graphs": {"a": "../graphs/a.py:graph"}, "dependencies": [".", "..\\lib"], "env": "conf/dev.env"}


def write(path, text=""):
    """As an editor saves: aside, and then renamed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}~")
    draft.write_text(text)
    draft.rename(path)


@pytest.fixture
def app(tmp_path, monkeypatch):
    app = tmp_path.resolve() / "my app"
    for name in ("agent.py", "conf/dev.env", "env/pyvenv.cfg", "../lib/tools.py", "../graphs/a.py"):
        write(app / name)
    write(app / "langgraph.json", json.dumps(CONFIG))
    monkeypatch.chdir(app)
    return app


@pytest.fixture
def changes(app):
    seen = SimpleQueue()
    with ProjectFiles({}, app / "data").watching(seen.put):
        yield lambda: seen.get(timeout=60)


def test_code_config_and_env_files_are_watched_wherever_the_config_puts_them(app, changes):
    for name in (
        "agent.py",
        ".env",
        "conf/dev.env",
        "../lib/tools.py",
        "../graphs/a.py",
        "new/deep/nodes.py",
    ):
        write(app / name, "A=1")
        assert changes() == {(app / name).resolve()}
    write(app / "new/deep/nodes.py", "A=2")
    assert changes() == {app / "new/deep/nodes.py"}
    shutil.rmtree(app / "new")
    assert changes() == {app / "new/deep/nodes.py"}

    write(app / "langgraph.json", "{")
    assert changes() == {app / "langgraph.json"}
    write(app / "conf/dev.env", "A=2")
    assert changes() == {app / "conf/dev.env"}


def test_data_libraries_and_unchanged_code_are_not_changes(app, changes):
    others = (
        "payments.txt",
        "out/state.json",
        "data/x.py",
        ".venv/x.py",
        "env/lib/x.py",
        "web/node_modules/x.py",
        "build/lib/shop/x.py",
        "build/bdist.linux-x86_64/wheel/shop/x.py",
    )
    for name in (*others, ".#agent.py", "agent.py"):
        write(app / name)

    write(app / "last.py")

    assert changes() == {app / "last.py"}


def test_a_folder_with_no_project_is_watched_only_for_one_to_appear(app):
    (app / "langgraph.json").unlink()
    seen = SimpleQueue()
    with ProjectFiles({}, app / "data").watching(seen.put):
        write(app / "agent.py", "A=1")
        write(app / ".env", "A=1")
        assert seen.get(timeout=60) == {app / ".env"}
        write(app / "langgraph.json", "{}")
        assert app / "langgraph.json" in seen.get(timeout=60)
