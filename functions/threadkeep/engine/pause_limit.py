"""Holds one pause to a number of approvals, and to a size."""

import asyncio

from threadkeep.approvals.pauses import Pause
from threadkeep.authoring.context import RunContext
from threadkeep.engine.outcomes import Outcome, failure
from threadkeep.errors import TooLarge
from threadkeep.storage.database import to_json

MAX_APPROVALS = 1000
MAX_BYTES = 50 * 1024 * 1024

_WAITING = (
    "SELECT interrupt_id, position FROM threadkeep.approvals WHERE turn_id = %(id)s AND status = 'pending'"
)


async def applied(run: RunContext, outcome: Outcome) -> Outcome:
    """The outcome; or an error that keeps only the questions about unknown outcomes, which are never dropped."""
    unknown = [each for each in outcome.pauses if each.kind == "unknown_outcome"]
    asked = [each for each in outcome.pauses if each.kind != "unknown_outcome"]
    error = excess(asked)
    if error and run.claim.resumes:
        # Those that are stored can always be decided, however many an earlier version let through.
        rows = await asyncio.to_thread(run.db.rows, _WAITING, id=run.claim.turn_id)
        stored = {(row["interrupt_id"], row["position"]) for row in rows}
        error = excess([each for each in asked if (each.interrupt_id, each.position) not in stored])
    return Outcome("error", error=failure(error).error, pauses=unknown) if error else outcome


def excess(asked: list[Pause]) -> TooLarge | None:
    if len(asked) > MAX_APPROVALS:
        return TooLarge(
            f"The graph asked for {len(asked):,} approvals at once, and the limit is {MAX_APPROVALS:,}. "
            "None was stored. Ask for them in several steps.",
            code="too_many_approvals",
        )
    size = 0
    for each in asked:
        size += len(to_json([each.action, each.value, each.already_ran]).encode())
        if size > MAX_BYTES:
            return TooLarge(
                f"The approvals that the graph asked for at once are over the limit of {MAX_BYTES >> 20} MB. "
                "None was stored. Keep large content in the Store, and pass its key.",
                code="approvals_too_large",
            )
    return None
