"""Headless Chromium through Playwright, able to reach loopback only. The `browser` fixture gives one.

    page = browser.new_page(**PHONE)                       # or add locale="zh-CN", java_script_enabled=False
    page.goto(link)
    page.get_by_role("button", name="Approve").click()

While it is open, Playwright keeps an event loop running on this thread: call `asyncio.run` from another.

Close a page's context, never the page. Chromium drops a close that meets a navigation (crbug.com/536385539),
and `page.close()` then waits for ever. A link page navigates by itself while its run works.
"""

from contextlib import contextmanager

from tests.support.programs import require_program

PHONE = {"viewport": {"width": 375, "height": 740}, "is_mobile": True, "has_touch": True}
_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost, EXCLUDE *.localhost",
]


@contextmanager
def running_browser():
    from playwright.sync_api import sync_playwright

    program = require_program("chromium", "chromium-browser", "google-chrome")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program, args=_FLAGS) as browser,
    ):
        yield browser
