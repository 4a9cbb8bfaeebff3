"""Keeps the text that a cancelled step had streamed.

It is stored beside the head, and is no part of the graph's state until new input enters it. So the cancelled step
still waits, and no edge is ever followed with half an answer.
"""

import json
from collections.abc import Iterable

from langchain_core.messages import AIMessage
from langgraph.constants import TAG_NOSTREAM

from threadkeep.runs import channel_events
from threadkeep.runs.leases import Claim
from threadkeep.storage.database import Row, Statement
from threadkeep.storage.saver import ThreadSaver

# All of it enters the state with the next input, which it must not push over the state's limit.
MAX_CHARACTERS = 100_000

# An event that was stored in one transaction with the head belongs to the step before it.
_STREAMED = """
SELECT name, data, head.checkpoint_id FROM threadkeep.events JOIN (
    SELECT checkpoint_id, xmin AS batch FROM checkpoints WHERE thread_id = %(thread_key)s AND checkpoint_ns = ''
    ORDER BY checkpoint_id DESC LIMIT 1
) head USING (checkpoint_id)
WHERE run_id = %(run_id)s AND name ~ '^(messages|metadata|events)' AND NOT events.xmin = head.batch ORDER BY id
"""


def keep(claim: Claim, saver: ThreadSaver) -> None:
    """Leaves the write for the batch that settles the run. It reads stored events, since a process may have died."""
    key = claim.fence.thread_key
    if "stream" in claim.request:
        [rows] = saver.commit(Statement(_STREAMED, {"thread_key": key, "run_id": claim.run_id}))
        streamed, checkpoint_id = _texts(rows), rows[0]["checkpoint_id"] if rows else None
    else:
        past = channel_events.past(saver.commit, claim.run_id)
        streamed, checkpoint_id = past.texts(), past.checkpoint_id
    if checkpoint_id and (texts := _within_limit(streamed)):
        saver.put_cut_off(checkpoint_id, texts)


def _texts(events: Iterable[Row]) -> dict[str, str]:
    """By message id."""
    # A run may stream each token in several modes.
    by_mode: dict[str, dict[str, str]] = {}
    for event in events:
        mode, data = event["name"].partition("|")[0], json.loads(event["data"])
        if mode == "metadata":
            # A new attempt, which told clients to drop what they had.
            by_mode.clear()
            continue
        if mode == "events":
            is_shown = data["event"] == "on_chat_model_stream" and TAG_NOSTREAM not in data["tags"]
            message = data["data"].get("chunk") if is_shown else None
        else:
            message = data[0] if isinstance(data, list) else None
        if (
            isinstance(message, dict)
            and message.get("type") in ("ai", "AIMessageChunk")
            and message.get("id")
        ):
            texts = by_mode.setdefault(mode, {})
            before = "" if message["type"] == "ai" else texts.get(message["id"], "")
            texts[message["id"]] = before + AIMessage(message["content"]).text
    return {key: text for texts in by_mode.values() for key, text in texts.items() if text.strip()}


def _within_limit(texts: dict[str, str]) -> dict[str, str]:
    kept, left = {}, MAX_CHARACTERS
    for key, text in texts.items():
        if left > 0:
            kept[key], left = text[:left], left - len(text)
    return kept
