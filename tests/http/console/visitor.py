"""A person at the deployed console."""

import re

from playwright.sync_api import expect

# A JWT's header and the dot after it. A cursor or a random value may have the same three letters, but has no dot.
TOKEN = re.compile(r"eyJ[\w-]+\.")
PATIENCE = 90_000
expect.set_options(timeout=PATIENCE)


class Visitor:
    """`faults` gathers script errors, breaches of the page's policy, and tokens in an address."""

    def __init__(self, context, stack):
        context.set_default_timeout(PATIENCE)
        self.page, self.faults, self.requests, self._provider = context.new_page(), [], [], stack.provider
        context.on("weberror", lambda failed: self.faults.append(failed.error.stack))
        context.on("console", lambda line: "Content Security" in line.text and self.faults.append(line.text))
        context.on("request", self.requests.append)
        context.on("request", lambda sent: TOKEN.search(sent.url) and self.faults.append(sent.url))
        self.main, self.dialog = self.page.get_by_role("main"), self.page.get_by_role("dialog")

    def sign_in(self, name, page=None):
        field = (page or self.page).get_by_label("Name")
        field.fill(name)
        field.press("Enter")
        return self

    def button(self, name, within=None):
        return (within or self.page).get_by_role("button", name=name, exact=True)

    def press(self, name, within=None):
        self.button(name, within).click()

    def follow(self, name):
        self.page.get_by_role("link", name=name).first.click()

    def sees(self, text):
        expect(self.main).to_contain_text(text)

    def looks_again(self):
        """As on coming back to the tab, when the page asks for news at once."""
        self.page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")

    def expire(self, name):
        expired = self._provider.token(name, exp=1)
        self.page.evaluate("token => sessionStorage.setItem('threadkeep.bearer', token)", expired)

    def decisions_sent(self):
        return [each for each in self.requests if each.method == "POST" and "/approvals/" in each.url]

    def misfits(self):
        """What sticks out sideways, and the controls that are too small for a finger."""
        return self.page.evaluate(
            """() => [...document.querySelectorAll("body *")].filter((each) => {
                const { left, right, height } = each.getBoundingClientRect();
                if (!each.checkVisibility() || each.matches("#skip, .roomy")) return false;
                const isSmall = each.matches("button, nav a, a.card, a.button, select") && height < 43.5;
                return isSmall || left < 0 || right > document.documentElement.clientWidth + 1;
            }).map((each) => each.outerHTML.slice(0, 120))"""
        )
