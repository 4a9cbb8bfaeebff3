"""A newcomer's first ten minutes, with the shipped agent and the demo model."""

import pytest
from playwright.sync_api import expect

from tests.local.console.screen import DESKTOP, Screen
from tests.support.dev import Dev


@pytest.mark.timeout(400)
def test_a_pause_survives_a_restart_is_approved_by_mail_and_is_forked(tmp_path, database_url, browser):
    page = browser.new_context(**DESKTOP).new_page()
    with Dev(tmp_path, DATABASE_URL=database_url) as first:
        assert f"Open the console in a browser:\n\n  {first.url}\n" in first.output
        screen = Screen(page, first.url)
        page.evaluate("window.neverReloaded = true")
        expect(page.get_by_text("Demo model")).to_be_visible()
        screen.press("Transfer 300 to 张三")
        expect(screen.card.locator("dd")).to_have_text(["张三", "300"])
        expect(screen.button("decide from the email")).to_be_visible()
        first.stop()
        expect(page.get_by_text("The server is not answering")).to_be_visible()

    # The new server does not accept the token that the page holds.
    with Dev(tmp_path, port=first.port, DATABASE_URL=database_url, THREADKEEP_JWT_SECRET="s" * 40):
        expect(page.get_by_text("Reconnected. The pause is still here.")).to_be_visible()
        screen.press("decide from the email")
        with page.context.expect_page() as opened:
            page.get_by_role("link", name="Open the email").click()
        opened.value.get_by_role("link", name="Review and decide").click()
        opened.value.get_by_role("button", name="Approve").click()
        expect(opened.value.get_by_role("status")).to_have_text("The action ran.")
        page.bring_to_front()
        screen.shows("Transferred 300 to 张三, in the demo ledger")
        screen.shows("Approved from the email")

        screen.at_rest()
        screen.press("Edit and fork")
        page.get_by_label("Message on the new branch").fill("Transfer 200 to 李四")
        screen.press("Fork and run")
        expect(screen.card.locator("dd")).to_have_text(["李四", "200", "张三", "300"])
        expect(screen.log).to_be_focused()
        expect(screen.card).to_contain_text("Already ran in this thread")
        expect(screen.log.locator(".said .text")).to_have_text(["You: Transfer 200 to 李四"])
        expect(screen.log).not_to_contain_text("Approved from the email")
        screen.tab("Timeline")
        expect(page.locator("#timeline-count")).to_contain_text("2 branches")
        expect(screen.steps.filter(has_text="Old branch")).to_contain_text("Transferred 300")

        screen.press("New thread")
        screen.say("I live in Paris")
        expect(screen.button("Edit and fork")).to_be_visible()
        screen.at_rest()
        screen.tab("Memories")
        expect(page.get_by_text("Nothing is remembered yet")).to_be_visible()
        screen.press("Run the memory job")
        found = page.locator("#memory-list li").filter(has_text="Paris").filter(has_text="fact")
        expect(found).to_contain_text("Found by the memory job")
        assert page.evaluate("window.neverReloaded")
    assert screen.faults == []
