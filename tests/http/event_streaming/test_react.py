"""A page on the unmodified `useStream` hook, in a browser: against `dev`, and against Lambda behind a gateway."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support import npm
from tests.support.dev import Dev
from tests.support.loopback import Hold
from tests.support.model import call, hold, say

PROJECT = Path(__file__).parent
WAIT = {"timeout": 30_000}


@pytest.fixture(scope="module")
def script():
    folder = npm.installed_in(PROJECT / "react")
    bundle = [folder / "node_modules/.bin/esbuild", "page.jsx", "--bundle", "--jsx=automatic", "--minify"]
    return subprocess.run(bundle, cwd=folder, capture_output=True, text=True, check=True).stdout


@pytest.fixture(params=["dev", "gateway"])
def api(request, tmp_path, database_url, model):
    """Its address, and a client whose token the page uses."""
    if request.param == "gateway":
        stack = request.getfixturevalue("deploy")(
            config=PROJECT / "langgraph.json", forked=True, lease_seconds=6
        )
        yield stack.url, stack.client()
        assert stack.gateway.failures == []
        return
    for name in ("graphs.py", "langgraph.json"):
        shutil.copy(PROJECT / name, tmp_path)
    settings = {"DATABASE_URL": database_url, "THREADKEEP_LEASE_SECONDS": "6", **model.env}
    with Dev(tmp_path, options=["--no-reload"], **settings) as dev:
        yield dev.url, dev.http


class Chat:
    def __init__(self, browser, script, url, http):
        self.page, self.crashes = browser.new_page(), []
        self._address = f"{url}/page?token={http.headers['Authorization'].split()[1]}"
        self.page.route("**/page?*", lambda route: route.fulfill(content_type="text/html", body=_HTML))
        self.page.route(
            "**/page.js", lambda route: route.fulfill(content_type="text/javascript", body=script)
        )
        self.page.on("pageerror", lambda error: self.crashes.append(error))

    def open(self, graph):
        self.page.goto(f"{self._address}&graph={graph}")

    def press(self, button, text=""):
        self.page.get_by_label("Message", exact=True).fill(text)
        self.page.get_by_role("button", name=button).click()

    def shows(self, *messages, label="Messages", status="Ready", error="", **fields):
        if messages:
            expect(self.page.get_by_role("list", name=label).get_by_role("listitem")).to_have_text(
                messages, **WAIT
            )
        for name, text in fields.items():
            expect(self.page.get_by_test_id(name)).to_have_text(text, **WAIT)
        expect(self.page.get_by_role("status")).to_have_text(status, **WAIT)
        expect(self.page.get_by_role("alert", include_hidden=True)).to_have_text(error, **WAIT)


_HTML = '<!doctype html><meta charset="utf-8"><body><script src="/page.js"></script>'


def test_the_react_hook_works_with_an_address_and_a_token(api, browser, script, model):
    url, http = api
    chat = Chat(browser, script, url, http)

    # Tokens, a reload in the middle of them, and a message that waits its turn.
    model.script(say("One two three", midway=(midway := Hold())), second := hold(say("Second")), "Third")
    chat.open("assistant")
    chat.press("Send", "Count")
    chat.shows("Count", "One", status="Working")
    chat.page.reload()
    chat.shows("Count", "One", status="Working")
    midway.release()
    chat.shows(*(said := ["Count", "One two three"]))
    chat.press("Send", "A")
    chat.press("Send", "B")
    chat.shows(*said, "A", queued="1", status="Working")
    second.release()
    chat.shows(*said, "A", "Second", "B", "Third", queued="0")

    # An edit leaves the old branch behind, and a stop keeps its text.
    model.script(say("Cut short", midway=Hold()), "Onwards")
    chat.press("Edit", "C")
    chat.shows(*(said := [*said, "A", "Second", "C", "Cut"]), status="Working")
    chat.press("Stop")
    chat.press("Send", "D")
    chat.shows(*(said := [*said, "D", "Onwards"]))

    # The text of a run that is rolled back goes.
    model.script(say("Not this", midway=Hold()), "But this")
    chat.press("Send", "E")
    chat.shows(*said, "E", "Not", status="Working")
    chat.press("Replace", "F")
    chat.shows(*(said := [*said, "F", "But this"]))
    chat.page.reload()
    chat.shows(*said)

    # A subagent and a custom channel; then a pause that outlives a reload.
    asks = call("task", description="Oslo", subagent_type="researcher")
    model.script(asks, "Cold", call("book", city="Oslo"), call("book", city="Atlantis"))
    chat.open("assistant")
    chat.press("Send", "Plan")
    chat.shows("Plan", "Cold", interrupts="1", calls="task finished", progress="Asking about Oslo")
    chat.shows("Oslo", "Cold", label="researcher complete")
    chat.page.reload()
    chat.shows("Plan", "Cold", interrupts="1", calls="task finished")
    chat.press("Approve")
    chat.shows("Plan", "Cold", "Booked Oslo", interrupts="1", calls="task finished, book finished")
    chat.press("Approve")
    chat.shows(interrupts="0", error=re.compile("There is no such city"))

    # A decision and a message that come by other routes.
    model.script(call("book", city="Rome"), "Enjoy", "Hello")
    chat.open("assistant")
    chat.press("Send", "Book")
    chat.shows("Book", interrupts="1")
    turn = http.decide(http.get("/approvals?status=pending").json(), "approve")
    chat.shows("Book", "Booked Rome", "Enjoy")
    http.ask("By chat", turn["thread_id"], graph="assistant")
    chat.shows("Book", "Booked Rome", "Enjoy", "By chat", "Hello")

    chat.open("survey")
    chat.press("Send")
    chat.shows(interrupts="2")
    chat.press("Answer", "Any")
    chat.shows(interrupts="0", answers="Colour? Any, Size? Any", subgraphs="details complete")

    chat.open("thinker")
    chat.press("Send", "Think")
    chat.shows("Think", "Forty-two", reasoning="Six times seven")
    assert chat.crashes == []
