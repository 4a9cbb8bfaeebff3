"""Writes `threadkeep.messages`. The function `index_messages` in its migration does the part that needs the rows."""

from collections.abc import Iterable
from typing import Any

from threadkeep.aws.telemetry import logger
from threadkeep.memory.messages.changes import Said
from threadkeep.memory.redaction import WITHHELD, redact
from threadkeep.storage.database import Row, Statement, to_json
from threadkeep.storage.store_words import words
from threadkeep.text import digest

MAX_CHARACTERS, MAX_WORDS = 40_000, 5000
# Screened and then dropped, so that the cut cannot leave half of a secret, which would pass for none.
_MARGIN = 4000
_MAX_NAME = 200

# A condition on `messages r`, for a search of all threads: of the threads that share a message, one shows it.
NOT_A_COPY = """NOT (r.in_copy AND EXISTS (
    SELECT FROM threadkeep.messages other
    WHERE (other.text_digest, other.id_digest, other.checkpoint_id) = (r.text_digest, r.id_digest, r.checkpoint_id)
        AND (other.in_copy, other.id) < (r.in_copy, r.id)
))"""

_COLUMNS = """said_at, text_digest, id_digest, position, length, run_id, owner, checkpoint_id, message_id, role,
    speaker, terms, content"""
# Follow the creation of the thread `new` as a copy of `old`.
COPYING = (
    f"""INSERT INTO threadkeep.messages (thread_key, in_copy, {_COLUMNS})
    SELECT %(new)s, true, {_COLUMNS} FROM threadkeep.messages WHERE thread_key = %(old)s ORDER BY position""",
    """UPDATE threadkeep.threads SET (index_due_at, indexed_checkpoint_id, read_checkpoint_id) = (
        SELECT CASE WHEN temporary THEN now() ELSE index_due_at END, indexed_checkpoint_id, read_checkpoint_id
        FROM threadkeep.threads WHERE thread_key = %(old)s
    ) WHERE thread_key = %(new)s""",
)

_ADD = "SELECT threadkeep.index_messages(%(key)s, %(said)s) AS fault"
_NOTHING_TO_ADD = "SELECT NULL AS fault FROM set_config('threadkeep.indexed', %(key)s, true)"


def adding(thread_key: str, owner: str, said: Iterable[Said]) -> Statement:
    """Needs the thread's lock, and is safe to repeat. It never fails: its row has a `fault` instead."""
    rows = [
        _row(owner, each) for each in said if each.role != "tool" and (each.text.strip() or each.replaces)
    ]
    return Statement(
        _ADD if rows else _NOTHING_TO_ADD, {"key": thread_key, "said": to_json(rows)}, "index_messages"
    )


def or_refusing(adding: Statement) -> Statement:
    """Has a fault undo the whole batch."""
    refusal = "threadkeep.require(fault IS NULL, 'SQLSTATE ' || fault)"
    return adding._replace(sql=f"WITH added AS MATERIALIZED ({adding.sql}) SELECT {refusal} FROM added")


def log_faults(results: Iterable[list[Row]], thread_key: str) -> None:
    for [row] in results:
        if row["fault"]:
            logger.warning(
                "Could not index messages; the job will", thread_key=thread_key, sqlstate=row["fault"]
            )


def _row(owner: str, said: Said) -> dict[str, Any]:
    content, name = _screened(said.text, *said.earlier) if said.text.strip() else "", said.message.name
    return {
        "text_digest": _number(owner, said.role, said.text),
        "id_digest": _number(said.key),
        "replaces": [_number(owner, said.role, text) for text in said.replaces] or None,
        "keeps_date": said.keeps_date,
        "may_be_repeat": said.may_be_repeat,
        "said_at": said.said_at and said.said_at.isoformat(),
        "run_id": said.run_id,
        "checkpoint_id": said.checkpoint_id,
        "message_id": said.message.id,
        "role": said.role,
        "speaker": _screened(name)[:_MAX_NAME] if name else None,
        "words": " ".join(words(content.replace(WITHHELD, " "))[:MAX_WORDS]),
        "content": content,
    }


def _screened(text: str, *earlier: str) -> str:
    screened = redact(text[: MAX_CHARACTERS + _MARGIN], *earlier)
    return (screened[:-_MARGIN] if len(text) > MAX_CHARACTERS + _MARGIN else screened)[:MAX_CHARACTERS]


def _number(*parts: str) -> int:
    return int.from_bytes(bytes.fromhex(digest(*parts))[:8], signed=True)
