"""The schedule function: `{"task": "sweep"}` and `{"task": "memories"}`. It leaves the real work to the worker."""

from collections.abc import Callable
from typing import Any

from aws_lambda_powertools.utilities.typing import LambdaContext

from threadkeep.aws.telemetry import logger
from threadkeep.errors import Invalid
from threadkeep.jobs.backend import Backend
from threadkeep.jobs.wakeups import finish_sending
from threadkeep.settings import get_settings
from threadkeep.worker.sweep import stage_memories, sweep

TASKS: dict[str, Callable[[Backend], Any]] = {"sweep": sweep, "memories": stage_memories}

backend = Backend.open(get_settings())


def handler(event: dict[str, Any], context: LambdaContext) -> Any:
    logger.append_keys(request_id=context.aws_request_id)
    task = TASKS.get(str(event.get("task")))
    if task is None:
        raise Invalid(f"The event's `task` must be one of: {', '.join(TASKS)}.")
    try:
        return task(backend)
    finally:
        finish_sending()
        # The next invocation is far off, and an open session keeps the database awake.
        backend.db.close()
