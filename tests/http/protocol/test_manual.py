"""Runs the examples of docs/own-graph.md and docs/time-travel.md as they are written."""

import re
from pathlib import Path

from tests.support.sdk import sdk
from tests.support.tokens import token

DOCS = Path(__file__).parents[3] / "docs"


def test_the_own_graph_page_pauses_and_refunds(project, serve, monkeypatch, capsys):
    page = (DOCS / "own-graph.md").read_text("utf-8")
    files = dict(re.findall(r"(?ms)^`([\w.]+)`:\n\n```\w+\n(.*?)^```", page))
    assert files.keys() == {"langgraph.json", "refund.py", "client.py"}
    app = serve(config=project(files.pop("langgraph.json"), files))
    monkeypatch.setenv("THREADKEEP_URL", app.url)
    monkeypatch.setenv("THREADKEEP_TOKEN", token("alice"))
    exec(files["client.py"], {})
    printed = capsys.readouterr().out
    assert "'order': 'A-1'" in printed and "refunded 30 to alice\n" in printed


def test_the_time_travel_page_makes_two_branches(host):
    names = {"client": sdk(host(), operator=True)}
    examples = re.findall(r"(?ms)^```python\n(.*?)^```", (DOCS / "time-travel.md").read_text("utf-8"))
    exec("\n".join(examples), names)
    assert (names["first"]["booked"], names["second"]["booked"]) == (["去东京"], ["改成去大阪，预算砍半"])
