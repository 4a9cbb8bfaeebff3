"""The names of the kinds of job, which are stored, and the lane that each travels in."""

from threadkeep.jobs.wakeups import Lane, Wake

MAIL = "mail"
REMINDER_MAIL = "reminder_mail"
CONFIRMATION_MAIL = "confirmation_mail"
WEBHOOK = "webhook"
RUN_WEBHOOK = "run_webhook"
READING = "memories"
EMBEDDING = "vectors"
INDEXING = "message_index"
EXPIRY = "expiry"
ESCALATION = "escalation"
DELAYED_RUN = "delayed_run"
CRON = "cron"
LOOK_AHEAD = "look_ahead"
CHORE = "chore"
FILE_ERASURE = "file_erasure"

MAILS = (MAIL, REMINDER_MAIL, CONFIRMATION_MAIL)
APPROVAL_TIMERS = (EXPIRY, ESCALATION, REMINDER_MAIL)

# Timers start runs, and go with them: a burst then holds up no mail, and a hung webhook holds up no timer.
_LANES: dict[str, Lane] = {
    **dict.fromkeys(MAILS, "notices"),
    **dict.fromkeys((EXPIRY, ESCALATION, DELAYED_RUN, CRON, LOOK_AHEAD), "runs"),
}


def wake_up(kind: str, job_id: str, owner: str) -> Wake:
    """The approvals of many users can expire together, so those share a group."""
    group = owner if owner and kind != EXPIRY else kind
    return {"job": job_id, "lane": _LANES.get(kind, "background"), "group": group}
