"""Admits the `webhook` of a run or a cron."""

from contextlib import suppress

from threadkeep.engine.engine import Engine
from threadkeep.errors import Invalid
from threadkeep.service.submit import require_worker


def check_webhook(engine: Engine, url: str | None) -> None:
    if not url or engine.keys.webhooks_disabled:
        return
    if engine.keys.webhooks is None:
        raise Invalid(
            "This deployment takes no `webhook`. Allow it with the key `webhooks` in langgraph.json. "
            "THREADKEEP_WEBHOOK_URL receives `run.finished` for every run.",
            code="unsupported",
        )
    require_worker(engine, "`webhook`")
    # A name that cannot be looked up now is no reason to refuse the run. Each delivery checks again.
    with suppress(OSError):
        engine.keys.webhooks.target(url)
