import json
import os
import signal
import threading
from pathlib import Path

import pytest

from tests.support.dev import Dev, command
from tests.support.model import hold, say
from tests.support.waiting import eventually, in_background

GRAPH = """
import os
import time
from pathlib import Path

from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt

Path("generated.py").write_text(f"STARTED = {time.time()}")
Path(f"{os.getpid()}.pid").touch()

from words import WORD

def first(state):
    question = state["messages"][-1].content
    if question == "Pause":
        interrupt("Go on?")
    elif question == "Think":
        ChatOpenAI().invoke(question)

def second(state):
    return {"messages": [("ai", f"{WORD} {os.environ['PLACE']}")]}

graph = StateGraph(MessagesState).add_sequence([first, second]).add_edge(START, "first")
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "shop.py").write_text(GRAPH)
    (tmp_path / "words.py").write_text('WORD = "Hello"')
    (tmp_path / ".env").write_text("PLACE=Oslo")
    (tmp_path / "langgraph.json").write_text(json.dumps({"graphs": {"shop": "./shop.py:graph"}}))
    return tmp_path


def running(folder):
    """The servers that have loaded the project, and have not ended."""

    def runs(pid):
        try:
            os.kill(pid, 0)
            # Where init is slow to reap, as in a container.
            return not Path("/proc").exists() or ") Z" not in Path(f"/proc/{pid}/stat").read_text()
        except OSError:
            return False

    return [pid for file in folder.glob("*.pid") if runs(pid := int(file.stem))]


def test_a_change_is_served_on_the_same_port_and_database_and_loses_nothing(folder, model):
    thinking = hold(say("Thought."))
    model.script(thinking)
    postmaster = folder / ".threadkeep/pgdata/postmaster.pid"
    with Dev(folder, OPENAI_BASE_URL=model.url, OPENAI_API_KEY="none", THREADKEEP_WAIT_SECONDS="80") as dev:
        postgres = postmaster.read_text().split()[0]
        paused = dev.http.ask("Pause", "paused")
        in_flight = in_background(dev.http.ask, "Think", "in-flight")
        thinking.wait_until_reached()
        enough = threading.Event()
        polled = in_background(lambda: {dev.http.get("/ok").status_code for _ in iter(enough.is_set, True)})

        (folder / "words.py").write_text('WORD = "Hej')
        dev.wait_for("The reload failed. Save a file to try again.")
        assert "words.py changed" in dev.output
        assert (
            "SyntaxError: unterminated string literal (detected at line 1) (words.py, line 1)" in dev.output
        )
        waiting = in_background(dev.http.ask, "Hi", "waiting")
        thinking.release()
        (folder / ".env").write_text("PLACE=Lund")
        (folder / "words.py").write_text('WORD = "Hej"')

        assert waiting.result(90)["answer"] == in_flight.result(90)["answer"] == "Hej Lund"
        enough.set()
        assert polled.result(90) == {200}
        assert dev.http.decide(paused, "respond", value=True)["answer"] == "Hej Lund"
        assert len(model.requests) == 1
        assert postmaster.read_text().split()[0] == postgres
        eventually(lambda: len(running(folder)) == 1)
        assert dev.output.count("Reloaded. Graphs: shop.") == 1
        assert "generated.py" not in dev.output

        dev.stop(signal.SIGKILL)
        eventually(lambda: not running(folder) and not postmaster.exists())


def test_a_first_start_that_fails_exits(folder, database_url):
    (folder / "words.py").write_text("WORD =")

    result = command(folder, "dev", "--port", "0", DATABASE_URL=database_url)

    assert (result.returncode, running(folder)) == (1, [])
    assert result.stderr.startswith("Error: langgraph.json: the graph 'shop' (./shop.py:graph) did not load")


def test_without_reloading_one_process_serves_the_code_that_it_started_with(folder, database_url):
    with Dev(folder, options=["--no-reload"], DATABASE_URL=database_url) as dev:
        (folder / "words.py").write_text('WORD = "Hej"')

        assert dev.http.ask("Hi")["answer"] == "Hello Oslo"
        assert running(folder) == [dev.process.pid]
        assert dev.stop(signal.SIGTERM) == 0
