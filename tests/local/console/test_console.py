"""The console's parts, its API client, and who may use it."""

import json
import re
from pathlib import Path

import httpx
import psycopg
from playwright.sync_api import expect

from tests.support.browser import PHONE
from tests.support.conversations import add, findings
from tests.support.files import HEIC, PDF, PNG, holds
from tests.support.loopback import Hold, LoopbackServer, Response
from tests.support.model import call, hold, http_error, say
from tests.support.tokens import token

MARKUP = '<img src=x onerror="window.hacked=1"><b>bold</b>'


def test_an_answer_streams_as_text_and_enter_waits_for_a_composition(dev, console):
    screen, midway = console(), Hold()
    dev.model.script(say(f"Yes {MARKUP} and more", midway=midway))
    expect(screen.button("Send")).to_be_enabled()
    expect(screen.draft).to_be_focused()
    expect(screen.page.get_by_text("Demo model")).to_be_hidden()
    keys = screen.page.context.new_cdp_session(screen.page)
    keys.send("Input.imeSetComposition", {"text": "nihao", "selectionStart": 5, "selectionEnd": 5})
    keys.send("Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": "Enter", "windowsVirtualKeyCode": 13})
    keys.send("Input.insertText", {"text": "你好"})
    keys.send("Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": "Enter", "windowsVirtualKeyCode": 229})
    screen.page.keyboard.press("Shift+Enter")
    screen.page.keyboard.insert_text(MARKUP)
    expect(screen.draft).to_have_value(f"你好\n{MARKUP}")
    screen.page.keyboard.press("Enter")

    answer = screen.log.locator(".answer")
    expect(answer).to_contain_text("Yes")
    expect(answer).not_to_contain_text("more")
    midway.release()
    screen.at_rest()
    expect(answer).to_have_text([f"Agent: Yes {MARKUP} and more"])
    expect(screen.log.locator(".said .text")).to_have_text([f"You: 你好\n{MARKUP}"])
    expect(screen.page.get_by_role("navigation", name="Threads")).to_contain_text(MARKUP)
    assert screen.page.locator("img[src=x]").count() == 0


def test_each_decision_on_a_call_works_on_a_phone(dev, console):
    screen = console(PHONE)
    screen.say("Transfer 300 to 张三")
    screen.press("Edit")
    screen.card.get_by_label("amount").fill("1,200")
    screen.press("Approve with changes")
    expect(screen.card.get_by_role("alert")).to_contain_text("Write amount as a number")
    screen.card.get_by_label("amount").fill("-5")
    screen.press("Approve with changes")
    expect(screen.card.get_by_role("alert")).to_have_text(
        "amount: Enter 0.00000001 or more. invalid_decision"
    )
    assert screen.fits()
    screen.card.get_by_label("amount").fill("200")
    screen.press("Approve with changes")
    screen.shows("Done:")

    for choice, label, confirm, text in (
        ("Reject", "Reason", "Reject the call", "Too much"),
        ("Respond", "Answer without running it", "Send answer", "Paid in cash"),
    ):
        screen.say(f"Transfer 1 to {choice}")
        screen.press(choice)
        screen.card.get_by_label(label).fill(text)
        screen.press(confirm)
        expect(screen.log.locator(".answer").last).to_contain_text(text)
    screen.say("Transfer 2 to A and 3 to B")
    screen.button("Approve", screen.card.filter(has_text="toA")).dblclick()
    expect(screen.card).to_have_count(1)
    screen.press("Withdraw")
    outcomes = ["Approved with changes", "Rejected", "Answered, not run", "Approved", "Withdrawn"]
    expect(screen.log.locator(".receipt .tag")).to_have_text(outcomes)
    screen.at_rest()
    assert dev.payments.paid == [("张三", "200"), ("A", "2")]
    for view in ("Timeline", "Memories", "Mailbox", "Threads"):
        screen.tab(view)
        expect(screen.page.locator(f"#{view.lower()}")).to_be_visible()
        assert screen.fits(), view


def test_an_unknown_outcome_is_asked_about_and_not_paid_again(dev, console):
    screen = console()
    dev.payments.drop()
    screen.say("Transfer 300 to 张三")
    screen.press("Approve")
    expect(screen.card).to_contain_text("Did this action happen?")
    expect(screen.card).to_contain_text(dev.payments.log[0].idempotency_key)
    expect(screen.card.get_by_role("button")).to_have_text(
        ["It did happen", "It did not: try again", "Go on without it"]
    )
    expect(screen.button("Send")).to_be_disabled()
    screen.press("It did not: try again")
    expect(screen.button("Back")).to_be_focused()
    screen.page.keyboard.press("Enter")
    screen.press("It did happen")
    screen.card.get_by_label("receipt number").fill("R-7")
    screen.press("Record it as done")
    screen.shows("this call took effect: R-7")
    expect(screen.log.locator(".receipt .tag")).to_have_text(["Approved", "Recorded as done"])
    assert dev.payments.paid == [("张三", "300")]


def test_questions_and_breakpoints_are_answered_in_graphs_without_messages(console):
    screen = console()
    screen.run("review", "{}")
    expect(screen.card).to_contain_text("是否同意？")
    screen.card.get_by_label("Your answer").fill("[1, true]")
    screen.card.get_by_label("Send as JSON").check()
    screen.press("Send answer")
    screen.shows('"answer": [ 1, true ]')

    screen.run("shipping", "{}")
    expect(screen.card.locator("label > span")).to_have_text(["speed", "boxes"])
    screen.card.get_by_label("speed").select_option(label="fast")
    screen.card.get_by_label("boxes").fill("4")
    screen.press("Send answer")
    expect(screen.card).to_contain_text("The last answer was not accepted.Boxes: Four do not stack.")
    screen.card.get_by_label("boxes").fill("3")
    screen.press("Send answer")
    screen.shows('"outcome": "3 fast"')

    screen.run("guarded", "{}")
    expect(screen.card).to_contain_text("Next steppublish")
    screen.press("Continue")
    screen.shows('"published": true')
    screen.at_rest()
    screen.press("Run")
    expect(screen.card).to_be_visible()
    expect(screen.log.get_by_label("Decision")).to_contain_text(["Continuedbefore publish"])


def test_decisions_keep_their_place_through_later_messages_pages_and_branches(dev, console):
    screen, api = console(), dev.http
    api.decide(api.ask("ask", graph="desk"), "respond", value="red")
    api.decide(api.ask("pay"), "edit", args={"to": "Kim"})
    api.ask("pay")
    late = api.ask("ask", if_pending="cancel")
    with psycopg.connect(dev.database_url) as db:
        db.execute("UPDATE threadkeep.approvals SET expires_at = now() WHERE run_id = %s", [late["run_id"]])
    filler = [{"role": "user", "content": "…"}] * 46
    api.post("/threads/t/runs/wait", json={"assistant_id": "desk", "input": {"messages": filler}})
    api.decide(api.ask("pay"), "reject", message="Too much")
    older = [
        "You: ask",
        "Answered",
        "Agent: Noted red",
        "You: pay",
        "Approved with changes",
        "Agent: Noted edit",
    ]
    older += ["You: pay", "Withdrawn"]
    newer = [
        "You: ask",
        "Expired",
        *["You: …"] * 46,
        "Agent: Noted …",
        "You: pay",
        "Rejected",
        "Agent: Noted reject",
    ]

    screen.open("t")
    expect(screen.story()).to_have_text(newer)
    screen.press("Earlier messages")
    expect(screen.story()).to_have_text(older + newer)
    decisions = screen.log.get_by_label("Decision")
    expect(decisions).to_contain_text(["Which colour?Answerred", "toAdaChanged totoKim", "ReasonToo much"])

    screen.button("Edit and fork").nth(1).click()
    screen.dialog.get_by_label("Message on the new branch").fill("ask")
    screen.press("Fork and run")
    expect(screen.card).to_be_visible()
    expect(screen.story()).to_have_text([*older[:3], "You: ask"])
    screen.at_rest()

    writes = []
    screen.page.on("request", lambda sent: sent.method == "GET" or writes.append(sent.url.rpartition("/")[2]))
    screen.steps.filter(has_text="Noted edit").click()
    screen.press("Read this branch")
    expect(screen.story()).to_have_text(older + newer)
    expect(screen.card).to_be_hidden()
    screen.page.reload()
    expect(screen.story()).to_have_text(newer)
    expect(screen.draft).to_be_hidden()
    screen.press("Back to the current branch")
    expect(screen.card).to_contain_text("Which colour?")
    assert set(writes) <= {"search", "session"}


def test_the_state_holds_what_the_editor_showed_and_no_prefill_overwrites_it(dev, console):
    screen = console()
    box = screen.page.get_by_label("Input (JSON)")
    screen.page.get_by_label("Graph").select_option(label="tally")
    for number in (1, 2):
        expect(box).to_have_value('{\n  "count": 0,\n  "log": []\n}' if number == 1 else "{}")
        screen.press("Run")
        screen.shows(f'"count": {number}')
        screen.at_rest()
    screen.page.reload()
    screen.shows('"count": 2')
    expect(box).to_have_value("{}")
    box.fill('{"count": 0}')
    expect(screen.page.locator("#composer-hint")).to_contain_text("changes what the thread holds in count")

    screen.steps.first.click()
    screen.press("Edit state")
    editor = screen.dialog.get_by_label("State (JSON)")
    for typed, refusal in [
        ('{"log": ["from 1", "mine"]}', 'Put back "count"'),
        ('{"count": 2, "log": ["from 1", "mine"], "cuont": 7}', 'The state has no key "cuont"'),
    ]:
        editor.fill(typed)
        screen.press("Fork and run")
        expect(screen.dialog.get_by_role("alert")).to_contain_text(refusal)
        expect(editor).to_have_value(typed)
    editor.fill('{"count": 2, "log": ["from 1", "mine"]}')
    screen.press("Fork and run")
    screen.shows('{ "count": 2, "log": [ "from 1", "mine" ] }')

    for text in ("One", "Two"):
        dev.http.ask(text, graph="agent")
    stored = dev.http.get("/threads/t/state").json()["values"]["messages"]
    screen.open("t")
    screen.steps.filter(has_text="You said: Two").click()
    screen.press("Edit state")
    *_, question, reply = json.loads(editor.input_value())["messages"]
    editor.fill(json.dumps({"messages": [question, {**reply, "content": "Deux"}]}))
    screen.press("Fork and run")
    expect(screen.story()).to_have_text(["You: Two", "Agent: Deux"])
    held = dev.http.get("/threads/t/state").json()["values"]["messages"]
    assert held == [stored[2], {**stored[3], "content": "Deux"}]


def test_a_card_keeps_every_digit_and_shows_unseen_characters(console):
    screen, account = console(), 12345678901234567891
    screen.run("refunds", json.dumps({"account": account, "payee": "Sam\u202e"}))
    expect(screen.card.locator("dd")).to_have_text([str(account), '"Sam\\u202e"'])
    screen.press("Edit")
    screen.card.get_by_label("payee").fill("Kim")
    screen.press("Approve with changes")
    screen.shows(f"edit {account} Kim")


def test_only_the_named_approver_is_offered_the_decision(dev, console):
    screen = console()
    screen.run("budget", '{"payee": "Sam"}')
    expect(screen.card).to_contain_text("Waits for the group managers. You cannot decide it.")
    expect(screen.card.get_by_role("button")).to_have_text(["Withdraw"])
    [approval] = dev.http.get("/approvals").json()["approvals"]
    expect(screen.log).not_to_contain_text("decide from the email")

    screen.page.locator("#user").click()
    screen.dialog.get_by_label("Token").fill(token("老板", groups=["managers", "support"]))
    screen.press("Use it")
    expect(screen.button("老板")).to_be_visible()
    screen.page.get_by_role("list", name="Waiting for you").get_by_role("link", name="Sam").click()
    screen.press("Approve")
    expect(screen.page.get_by_role("main")).to_contain_text("Approved by 老板")
    assert dev.http.get(f"/approvals/{approval['id']}").json()["decided_by"] == "老板"

    screen.page.goto(f"{dev.url}/console#staff=approval&id={approval['id']}")
    expect(screen.page.get_by_role("list", name="Events")).to_contain_text("voted by 老板")


def test_a_state_is_forked_and_replayed_from_the_timeline(dev, console):
    screen = console()
    screen.run("trip", '{"wish": ')
    expect(screen.page.get_by_role("alert")).to_contain_text("The input is not valid JSON")
    screen.page.get_by_label("Input (JSON)").fill('{"wish": "北京"}')
    screen.page.keyboard.press("Control+Enter")
    screen.shows('"booked": [ "去北京" ]')

    screen.at_rest()
    screen.steps.filter(has_text="planner").click()
    screen.press("Edit state")
    state = screen.dialog.get_by_label("State (JSON)")
    state.fill(state.input_value().replace("去北京", "去上海"))
    screen.press("Fork and run")
    screen.shows('"booked": [ "去上海" ]')
    screen.at_rest()
    screen.press("Replay")
    screen.press("Replay", screen.dialog)
    screen.shows('"booked": [ "去北京" ]')
    expect(screen.page.locator("#timeline-count")).to_contain_text("3 branches")

    screen.press("Delete thread")
    screen.press("Delete", screen.dialog)
    expect(screen.page.get_by_text("No threads yet")).to_be_visible()
    assert dev.http.post("/threads/count", json={}).json() == 0


def test_memories_are_managed_and_shown_beside_the_answer_that_used_them(dev, console):
    screen = console()
    cards = screen.page.locator("#memory-list .card")
    dev.http.post("/memories", json={"content": "Plays the cello"})
    screen.tab("Memories")
    screen.press("Add a memory")
    screen.dialog.get_by_label("What to remember").fill("My card is 4111 1111 1111 1111")
    screen.press("Save")
    expect(screen.dialog).to_contain_text("sensitive_content")
    screen.dialog.get_by_label("What to remember").fill("Allergic to peanuts")
    screen.dialog.get_by_label("Pinned").check()
    screen.press("Save")
    expect(cards).to_have_count(2)

    screen.say("Order dinner")
    used = screen.log.get_by_label("Memories used")
    expect(used).to_contain_text("Allergic to peanuts")
    screen.page.get_by_label("Search memories").fill("peanuts")
    expect(cards).to_have_count(1)
    screen.press("Edit")
    screen.dialog.get_by_label("What to remember").fill("Allergic to peanuts and figs")
    screen.press("Save")
    expect(cards).to_contain_text("figs")
    expect(used.locator(".text")).to_have_text(["Allergic to peanuts"])
    screen.press("Delete", cards)
    screen.press("Delete", screen.dialog)
    expect(screen.page.get_by_text("No memory matches")).to_be_visible()
    expect(screen.log).not_to_contain_text("peanuts")
    assert [each["content"] for each in dev.http.get("/memories").json()["memories"]] == ["Plays the cello"]


def test_a_run_can_be_stopped_and_a_failed_one_tried_again(dev, console):
    screen, held = console(), Hold()
    dev.model.script(say("Once upon a time", midway=held))
    screen.say("One")
    screen.shows("Once")
    screen.press("Stop")
    screen.shows("The run was stopped")
    held.release()
    dev.model.script(http_error(400))
    screen.say("Two")
    screen.shows("The run failed")
    screen.press("Try again")
    screen.shows("You said: Two")
    expect(screen.log.locator(".answer", has_text="Cut off")).to_contain_text(["Agent: Once"])


def test_a_message_whose_reply_was_lost_runs_once(dev, console):
    screen = console()

    def lose_the_reply(route):
        dev.http.post(route.request.url, content=route.request.post_data, headers=route.request.headers)
        route.abort()

    screen.page.route("**/runs/stream", lose_the_reply, times=1)
    screen.say("Once")
    screen.shows("You said: Once")
    screen.at_rest()
    [thread] = dev.http.post("/threads/search", json={}).json()
    assert len(dev.http.get(f"/threads/{thread['thread_id']}/runs").json()) == 1


def test_the_client_resumes_a_cut_stream_without_a_repeat_or_a_gap(page):
    script = Path(__file__).with_name("cut_stream.js").read_text()
    assert page.evaluate(script) == {"seen": ["metadata", "planner", "booker"], "resumedAt": ["1"]}


def test_the_client_follows_a_202_to_the_answer(dev, page):
    held = hold(say("Late."))
    dev.model.script(held)
    with page.expect_response("**/chat/ask") as first:
        page.evaluate(
            """async () => {
                const { Api } = await import("/console/api.js");
                const api = new Api("", () => window.bearer);
                window.asked = api.ask({ question: "Hello", graph: "agent" });
            }"""
        )
    assert first.value.status == 202
    held.release()
    assert page.evaluate("window.asked")["answer"] == "Late."


class OtherSite(LoopbackServer):
    def handle(self, request):
        return Response(200, b"<title>Another site</title><body>", {"Content-Type": "text/html"})


def test_a_page_on_another_port_gets_no_token_and_presses_no_button(dev, chromium):
    with OtherSite() as other, chromium.new_context() as context:
        page = context.new_page()
        page.goto(other.url)
        for path in ("/console/session", "/console/memory-job"):
            read = "url => fetch(url, { method: 'POST' }).then((reply) => reply.text(), () => 'refused')"
            assert page.evaluate(read, dev.url + path) == "refused"
            with page.expect_response(dev.url + path) as submitted:
                page.evaluate(
                    """(action) => document.body.appendChild(
                        Object.assign(document.createElement("form"), { action, method: "post" })
                    ).submit()""",
                    dev.url + path,
                )
            assert submitted.value.status == 403
            page.wait_for_url(dev.url + path)
            page.goto(other.url)

        page.evaluate(
            """(src) => new Promise((onload) => document.body.append(
                Object.assign(document.createElement("iframe"), { src, onload })
            ))""",
            dev.url,
        )
        assert page.frames[1].locator("#composer").count() == 0
        with context.expect_page() as opened:
            page.evaluate("url => { window.handle = open(url) }", dev.url)
        expect(opened.value.get_by_role("button", name="dev", exact=True)).to_be_visible()
        assert page.evaluate("window.handle.closed")


def test_the_token_goes_only_to_the_consoles_own_origin(dev):
    own = {"Origin": dev.url}
    with httpx.Client(base_url=dev.url, trust_env=False, verify=False, timeout=90) as web:
        bearer = web.post("/console/session", headers=own).json()["token"]
        assert web.get("/approvals", headers={"Authorization": f"Bearer {bearer}"}).status_code == 200
        for headers in (
            {},
            {"Origin": "null"},
            {"Origin": "http://127.0.0.1:1"},
            {"Origin": "http://tunnel.example", "Host": "tunnel.example"},
            {"Origin": f"http://rebound.example:{dev.port}", "Host": f"rebound.example:{dev.port}"},
            {**own, "X-Forwarded-For": "192.0.2.1"},
        ):
            for path in ("/console/session", "/console/memory-job"):
                assert web.post(path, headers=headers).status_code in (400, 403), (path, headers)
        for path in ("/console/session", "/console/none.js", "/console/..%2Ftokens.py"):
            assert web.get(path).status_code in (401, 404)
        assert "default-src 'none'; script-src 'sha256-" in web.get("/").headers["content-security-policy"]


def test_a_run_that_is_stopped_while_it_pays_says_that_it_paid(dev, console):
    screen, held = console(), dev.payments.hold_before()
    screen.say("Transfer 300 to 张三")
    screen.press("Approve")
    held.wait_until_reached()
    with screen.page.expect_response(lambda reply: reply.url.endswith("/cancel")):
        screen.press("Stop")
    held.release()
    screen.shows("The run was stopped, but it had already called:")
    screen.shows('Went throughtransfer(to: "张三", amount: 300) → Transferred 300 to 张三.')
    assert dev.payments.paid == [("张三", "300")]


def test_the_client_reads_all_of_approvals_that_fit_in_no_reply(page):
    lengths = page.evaluate(
        """async () => {
            const { Api } = await import("/console/api.js");
            const api = new Api("", () => window.bearer);
            for (const question of ["1 1700000 quotes", "4 900000 noise"]) await api.ask({ question, graph: "filing" });
            return (await api.approvals({})).map((each) => each.action.args.document.length);
        }"""
    )
    assert lengths == [900_000] * 4 + [1_700_000]


def test_the_client_reads_a_refused_reply_in_parts_and_a_refused_page_in_smaller_ones(page):
    page.route("**/threads/0", lambda route: route.fulfill(status=422, json={"code": "reply_too_large"}))
    note, found = page.evaluate(
        """async () => {
            const { Api } = await import("/console/api.js");
            const api = new Api("", () => window.bearer);
            const metadata = { note: '"'.repeat(450000) };
            for (const thread_id of "0123") await api.call("POST", "/threads", { thread_id, metadata });
            const threads = await api.list((page) => api.call("POST", "/threads/search", page), 10);
            return [(await api.get("/threads/0")).metadata.note.length, threads.map((each) => each.thread_id)];
        }"""
    )
    assert (note, found) == (450_000, list("3210"))


def test_files_are_attached_shown_downloaded_and_kept_by_a_fork(dev, console):
    screen = console(PHONE)
    waiting = screen.page.get_by_role("list", name="Files to send").get_by_role("listitem")

    def attach(*files):
        with screen.page.expect_file_chooser() as chooser:
            screen.press("Attach")
        chooser.value.set_files(
            [dict(zip(("name", "mimeType", "buffer"), each, strict=True)) for each in files]
        )

    attach(("page.svg", "image/svg+xml", b"<svg/>"))
    expect(screen.page.locator("#problem")).to_contain_text("page.svg was not attached")
    attach(("none.pdf", "application/pdf", b""))
    expect(screen.page.locator("#problem")).to_contain_text("none.pdf was not attached. The file is empty.")
    attach(
        ("red.png", "image/png", PNG),
        (f"{MARKUP[:35]}.pdf", "application/pdf", PDF),
        ("a.jpg", "image/jpeg", HEIC),
    )
    expect(waiting).to_have_count(3)
    screen.say("Look")
    expect(screen.page.locator("#problem")).to_contain_text(re.compile("a.jpg cannot be used.*HEIC"))
    expect(screen.draft).to_have_value("Look")
    screen.press("Remove a.jpg")
    screen.say("")
    screen.shows("You said:")
    screen.at_rest()
    expect(waiting).to_have_count(0)
    assert holds(dev.model.requests[-1], PNG) and holds(dev.model.requests[-1], PDF)

    screen.page.reload()
    expect(screen.log.get_by_role("img", name="red.png")).to_have_js_property("naturalWidth", 64)
    with screen.page.expect_download() as download:
        screen.press(f"{MARKUP[:35]}.pdf")
    assert download.value.path().read_bytes() == PDF and screen.fits()

    screen.press("Edit and fork")
    screen.dialog.get_by_role("textbox").fill("Look again")
    screen.press("Fork and run")
    expect(screen.log.locator(".answer").last).to_contain_text("Look again")
    assert holds(dev.model.requests[-1], PNG)

    screen.at_rest()
    with screen.page.expect_response("**/files") as made:
        attach(("later.png", "image/png", PNG))
    expect(waiting).to_have_count(1)
    here = screen.page.evaluate("location.hash")
    screen.page.evaluate("location.hash = ''")
    expect(waiting).to_have_count(0)
    screen.page.evaluate("(hash) => { location.hash = hash }", here)
    expect(waiting).to_have_text(["later.png×"])
    dev.http.delete(f"/files/{made.value.json()['id']}")
    screen.at_rest()
    screen.say("And this")
    expect(screen.page.locator("#problem")).to_contain_text("later.png is no longer stored")
    screen.at_rest()
    for file in dev.http.get("/me/export").json()["files"]:
        dev.http.delete(f"/files/{file['id']}")
    screen.page.reload()
    screen.shows("red.pngDeleted")


def opened(screen):
    """The message that a link has led to, once it is on the screen and has the focus."""
    message = screen.log.locator("[aria-current=location]")
    expect(message).to_be_in_viewport()
    expect(message).to_be_focused()
    return message


def test_a_memory_shows_its_source_and_versions_and_a_click_opens_the_message(dev, console):
    screen, said = console(), f"I prefer window seats {MARKUP}"
    page, cards = screen.page, screen.page.locator("#memory-list .card")
    dev.model.script(call("remember", content="Prefers window seats"), "Noted.")
    dev.http.post("/threads", json={"thread_id": "a&b #1", "metadata": {"title": "Flights"}})
    dev.http.post("/chat/ask", json={"thread_id": "a&b #1", "question": said, "graph": "agent"})
    dev.http.post("/memories", json={"content": "Plays the cello"})
    screen.say("Book window seats")
    source = screen.log.get_by_label("Memories used").get_by_role("link")
    expect(source).to_contain_text(re.compile(r"I prefer window seats.*Flights · \w+ \d+, \d{4}"))
    source.click()
    expect(opened(screen)).to_contain_text(said)

    # The reply to what was typed first comes last.
    late = []
    page.route(re.compile(r"/memories\?query=cel$"), lambda route: late.append(route))
    screen.tab("Memories")
    with page.expect_request(re.compile("query=cel$")):
        page.get_by_label("Search memories").fill("cel")
    page.get_by_label("Search memories").fill("wind")
    expect(cards).to_have_text([re.compile("Prefers window seats")])
    with page.expect_request_finished(lambda sent: sent.url.endswith("query=cel")):
        late[0].continue_()
    screen.press("Edit", cards)
    expect(screen.dialog.get_by_label("What to remember")).to_have_value("Prefers window seats")
    screen.dialog.get_by_label("What to remember").fill("Prefers windy aisle seats")
    screen.press("Save")
    expect(cards).to_contain_text("aisle")
    screen.press("History")
    versions = cards.get_by_role("listitem")
    expect(versions).to_have_text(
        [re.compile("aisle seats.*Since"), re.compile("window seats.*until.*Flights")]
    )
    versions.last.get_by_role("link").press("Enter")
    expect(opened(screen)).to_contain_text(said)
    assert page.locator("img[src=x]").count() == 0

    address = page.url
    screen.press("Delete thread")
    screen.press("Delete", screen.dialog)
    expect(screen.dialog).to_be_hidden()
    page.goto(address)
    expect(page.get_by_role("alert")).to_contain_text("That thread has been deleted.")
    if screen.button("History").get_attribute("aria-expanded") == "true":
        screen.press("History")
    screen.press("History")
    expect(versions.last).to_contain_text("The thread was deleted")


def test_an_answer_shows_its_memories_beyond_the_first_page_of_checkpoints(dev, console):
    screen = console()
    dev.http.post("/memories", json={"content": "Allergic to peanuts", "pinned": True})
    for _ in range(15):
        dev.http.post("/chat/ask", json={"thread_id": "long", "question": "Hello", "graph": "agent"})
    screen.open("long")
    expect(screen.log.get_by_label("Memories used")).to_have_count(15)


def test_a_search_on_a_phone_opens_a_message_that_is_pages_back_or_on_an_old_branch(dev, console):
    def send(*texts, **more):
        given = {"messages": [{"role": "user", "content": each} for each in texts]}
        run = {"assistant_id": "desk", "input": given, "if_not_exists": "create", **more}
        dev.http.post("/threads/long/runs/wait", json=run).raise_for_status()

    screen = console(PHONE)
    box, found = screen.page.get_by_label("Search conversations"), screen.page.get_by_label("Messages found")
    send("First", f"The kayak {MARKUP}", *(f"Filler {number}" for number in range(120)))
    fork = dev.http.get("/threads/long/state").json()["checkpoint_id"]
    send("皮划艇在车库里", "Last")
    send("Instead", checkpoint_id=fork)
    for query, marked, said, is_old in (
        ("kay", "kay", MARKUP, False),
        ("车库", "车库", "皮划艇在车库里", True),
    ):
        screen.tab("Threads")
        box.fill(query)
        expect(found.locator("mark")).to_have_text([marked])
        assert screen.fits()
        found.get_by_role("link").click()
        expect(opened(screen)).to_contain_text(said)
        expect(screen.button("Back to the current branch")).to_be_visible(visible=is_old)
    screen.press("Back to the current branch")
    screen.shows("Noted Instead")
    screen.tab("Threads")
    box.fill("zeppelin")
    expect(screen.page.get_by_text("No message matches.")).to_be_visible()
    box.fill("")
    expect(screen.page.locator("#thread-list").get_by_role("link")).to_be_visible()


def test_the_panel_says_that_the_memory_job_failed_until_it_has_succeeded(dev, console, monkeypatch):
    def answer_readings(reply):
        monkeypatch.setattr(
            dev.model, "rule", lambda request: reply if "response_format" in request else None
        )

    # The button reads every user's threads.
    with psycopg.connect(dev.database_url) as connection:
        connection.execute("UPDATE threadkeep.threads SET unread_at = NULL")
    screen = console()
    panel = screen.page.get_by_role("region", name="Memories")
    screen.say("I own a bike")
    screen.shows("You said")
    screen.at_rest()
    screen.tab("Memories")
    answer_readings(http_error(401, "Wrong key sk-private"))
    screen.press("Run the memory job")
    expect(panel).to_contain_text(
        re.compile("failed on 1 thread.*refused the key.*tries again.*I own a bike")
    )
    expect(panel).not_to_contain_text(re.compile("finished|Reading|sk-private"))
    answer_readings(findings(add("Owns a bike", "I own a bike")))
    screen.press("Run the memory job")
    expect(panel).to_contain_text("Owns a bike")
    expect(panel).to_contain_text(re.compile("has finished|anything new"))
    expect(panel).not_to_contain_text("failed")
