"""The console's list of crons."""

from datetime import datetime

import psycopg
from playwright.sync_api import expect

from tests.local.console.screen import DESKTOP
from tests.support.browser import PHONE
from tests.support.tokens import token

MARKUP = "<img src=x onerror=alert(1)>" + "w" * 80


def create(dev, thread_id=None, **settings):
    path = "/runs/crons"
    if thread_id:
        dev.http.post("/threads", json={"thread_id": thread_id}).raise_for_status()
        path = f"/threads/{thread_id}{path}"
    body = {"assistant_id": "refunds", "schedule": "0 9 1 1 *", **settings}
    return dev.http.post(path, json=body).raise_for_status().json()


def cards_of(screen):
    screen.tab("Crons")
    return screen.page.locator("#cron-list .card")


def test_a_cron_shows_in_the_viewers_time_and_can_be_disabled_enabled_and_deleted(dev, console):
    screen = console(DESKTOP | {"timezone_id": "Asia/Tokyo", "locale": "en-GB"})
    card = cards_of(screen)
    screen.page.get_by_text("No crons yet").wait_for()
    cron = create(dev, schedule="0 9 29 2 *", timezone="Asia/Shanghai")
    path, year = f"/runs/crons/{cron['cron_id']}", datetime.fromisoformat(cron["next_run_date"]).year
    expect(card).to_contain_text("0 9 29 2 * in Asia/Shanghai")
    expect(card).to_contain_text("refunds · A new thread for each tick")
    expect(card).to_contain_text("10:00, your time")
    assert year == datetime.now().year or f"29 Feb {year}" in card.inner_text()

    screen.press("Disable")
    expect(card.locator(".tag")).to_have_text("Disabled")
    expect(card).not_to_contain_text("Next tick")
    assert dev.http.get(path).json()["enabled"] is False
    screen.page.keyboard.press("Enter")
    expect(card.locator(".tag")).to_have_text("Enabled")
    assert dev.http.get(path).json()["enabled"] is True

    screen.press("Delete", card)
    screen.press("Delete", screen.dialog)
    expect(card).to_have_count(0)
    assert dev.http.get(path).status_code == 404


def test_on_a_phone_a_cron_says_why_it_did_not_run_and_opens_its_thread(dev, console):
    screen = console(PHONE)
    assistant = dev.http.post("/assistants", json={"graph_id": "refunds", "name": MARKUP}).json()
    create(dev, end_time="2020-01-01T00:00:00Z")
    cron = create(dev, MARKUP, assistant_id=assistant["assistant_id"])
    with psycopg.connect(dev.database_url) as db:
        skipped = "UPDATE threadkeep.crons SET last_error = 'thread_busy' WHERE cron_id = %s"
        db.execute(skipped, [cron["cron_id"]])
    cards = cards_of(screen)
    expect(cards.locator(".tag")).to_have_text(["Enabled", "Over"])
    expect(cards.first).to_contain_text("Its thread was busy. thread_busy")
    expect(cards.first).to_contain_text(f"{MARKUP} (refunds) · {MARKUP}")
    assert cards.locator("img").count() == 0
    assert screen.fits()

    for _ in ("another thread", "the thread that is already open"):
        cards_of(screen).get_by_role("link").click()
        expect(screen.page.get_by_role("heading", name=MARKUP, exact=True)).to_be_visible()


def test_a_long_list_of_crons_comes_in_pages(dev, console):
    screen = console()
    for minute in range(21):
        create(dev, schedule=f"{minute} 9 1 1 *")
    cards = cards_of(screen)
    expect(cards).to_have_count(20)
    screen.press("More crons")
    expect(cards.locator("h3")).to_have_text([f"{minute} 9 1 1 * in UTC" for minute in range(20, -1, -1)])
    expect(screen.button("More crons")).to_be_hidden()


def test_an_owner_who_is_no_operator_can_disable_a_cron_and_is_told_why_not_enable_it(dev, console):
    screen = console()
    bearer = token(create(dev)["user_id"])
    screen.page.evaluate("bearer => { sessionStorage['threadkeep.token'] = bearer }", bearer)
    screen.page.reload()
    card = cards_of(screen)
    screen.press("Disable")
    screen.press("Enable")
    expect(screen.page.locator("#problem")).to_contain_text("threadkeep-operator")
    expect(card.locator(".tag")).to_have_text("Disabled")
