"""The console in a browser page, as a person finds their way around it."""

from playwright.sync_api import expect

PATIENCE = 90_000
DESKTOP = {"viewport": {"width": 1280, "height": 800}}
expect.set_options(timeout=PATIENCE)


class Screen:
    """`faults` gathers script errors, breaches of the page's policy, and requests to other hosts."""

    def __init__(self, page, url):
        self.page, self.faults = page, []
        page.context.set_default_timeout(PATIENCE)
        page.on("pageerror", lambda error: self.faults.append(error.stack))
        page.on("console", lambda line: "Content Security" in line.text and self.faults.append(line.text))
        page.on("request", lambda sent: sent.url.startswith(f"{url}/") or self.faults.append(sent.url))
        page.goto(url)
        self.log, self.dialog = page.get_by_role("log"), page.get_by_role("dialog")
        self.card, self.steps = self.log.locator(".approval"), page.locator("#checkpoints .step-head")
        self.draft = page.get_by_label("Message", exact=True)

    def button(self, name, within=None):
        return (within or self.page).get_by_role("button", name=name, exact=True)

    def press(self, name, within=None):
        self.button(name, within).click()

    def tab(self, name):
        self.page.get_by_role("navigation", name="Views").get_by_role("button", name=name).click()

    def at_rest(self):
        expect(self.page.locator("#send")).to_be_visible()

    def say(self, text):
        expect(self.button("Send")).to_be_enabled()
        self.draft.fill(text)
        self.draft.press("Enter")

    def run(self, graph, given):
        self.press("New thread")
        self.page.get_by_label("Graph").select_option(label=graph)
        expect(self.log).to_contain_text(f"Run {graph}")
        self.page.get_by_label("Input (JSON)").fill(given)
        self.press("Run")

    def open(self, thread_id):
        self.page.evaluate("id => { location.hash = `thread=${id}` }", thread_id)

    def story(self):
        """The texts of the messages and the outcomes of the decisions, in the order shown."""
        return self.log.locator("article > .text, .decision .tag")

    def shows(self, text):
        expect(self.log).to_contain_text(text)

    def fits(self):
        """Whether every control that shows lies within the window's width."""
        return self.page.evaluate(
            """() => [...document.querySelectorAll("button, input, textarea, p")].every((each) => {
                const { left, right } = each.getBoundingClientRect();
                return left >= 0 && right <= document.documentElement.clientWidth + 1;
            })"""
        )
