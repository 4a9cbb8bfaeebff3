"""Stages the mails, webhooks and expiry timers that a batch gives rise to, in that batch.

`now()` is the same throughout a transaction, so it picks out the rows that the batch itself has changed.
A webhook's job holds a copy of its row, so that every attempt reports the event as it happened.
"""

from threadkeep.jobs import kinds, queue
from threadkeep.jobs.backend import Backend
from threadkeep.runs import expiry_timers
from threadkeep.storage.database import Statement

# The turn's own runs, and the queued ones that a new run may have cancelled; never a long thread's whole past.
_RECENT_RUNS = """
SELECT run_id FROM threadkeep.runs WHERE turn_id = %(turn_id)s
UNION (
    SELECT run_id FROM threadkeep.runs WHERE thread_key = %(thread_key)s AND NOT (delayed AND status = 'queued')
    ORDER BY seq DESC LIMIT 50
)
"""

# One that has just been made, or closed, is not overdue.
_APPROVAL = """,
    'approval', to_jsonb(a) || '{"overdue": false}',
    'caller', (SELECT caller FROM threadkeep.runs WHERE run_id = a.run_id)"""

_RUN = """,
    'caller', caller, 'run', jsonb_build_object(
        'run_id', run_id, 'turn_id', turn_id, 'graph', graph_id, 'status', status, 'answer', answer, 'error', error,
        'thread_id', (SELECT thread_id FROM threadkeep.threads WHERE thread_key = a.thread_key)
    )"""

_FINISHED = f"run_id IN ({_RECENT_RUNS}) AND updated_at = now() AND status NOT IN ('queued', 'running')"


def _jobs(event: str, changed: str, copy: str = "", table: str = "approvals", key: str = "id") -> str:
    payload = f"jsonb_build_object('event', '{event}', 'id', {key}, 'at', now(){copy})"
    rows = f"threadkeep.{table} a WHERE a.thread_key = %(thread_key)s AND {changed}"
    return f"SELECT '{event}:' || {key}, a.owner, a.thread_key, {payload} FROM {rows}"


_MAIL = _jobs("mail", "created_at = now()")
_WEBHOOKS = [
    _jobs("approval.created", "created_at = now()", _APPROVAL),
    _jobs("approval.decided", "decided_at = now()", _APPROVAL),
    _jobs("run.finished", _FINISHED, _RUN, "runs", "run_id"),
]
_RUN_WEBHOOK = _jobs("run_webhook", f"{_FINISHED} AND request ->> 'webhook' <> ''", "", "runs", "run_id")


def staged(backend: Backend, thread_key: str, turn_id: str, *, paused: bool = False) -> list[Statement]:
    """Goes after the statements that change approvals and runs."""
    settings = backend.settings
    wanted = [(kinds.MAIL, _MAIL)] if paused and settings.mail_from else []
    if settings.webhook_url:
        wanted += [(kinds.WEBHOOK, sql) for sql in _WEBHOOKS]
    if backend.run_webhooks:
        wanted.append((kinds.RUN_WEBHOOK, _RUN_WEBHOOK))
    params = {"thread_key": thread_key, "turn_id": turn_id}
    jobs = [queue.enqueue(kind, Statement(sql, params)) for kind, sql in wanted]
    if paused:
        jobs.append(
            expiry_timers.adding(Statement("thread_key = %(thread_key)s AND created_at = now()", params))
        )
    return jobs
