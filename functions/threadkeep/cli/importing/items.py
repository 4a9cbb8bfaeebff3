"""Imports Store items in batches, each through its owner's Store, unless what is here has moved on."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from langgraph.store.base import PutOp

from threadkeep.cli.importing import receipts, source_items
from threadkeep.cli.importing.outcomes import (
    NotTaken,
    Outcome,
    Result,
    Skipped,
    changed_on_both_sides,
    deleted_here,
)
from threadkeep.cli.importing.plan import Plan
from threadkeep.cli.importing.rules import SourceItem
from threadkeep.errors import Invalid, TooLarge
from threadkeep.storage.database import Refused, Row, Statement
from threadkeep.storage.scoping import IMPORTS, SHARED
from threadkeep.storage.store import MAX_VALUE_BYTES, ScopedStore
from threadkeep.storage.store_items import Entry, writing
from threadkeep.text import digest

# The source may be this very database, whose table then holds our own items too.
_OURS = """
SELECT prefix, key FROM unnest(%(prefixes)s::text[], %(keys)s::text[]) named (prefix, key)
WHERE (SELECT true FROM threadkeep.store_index WHERE prefix = named.prefix AND key = named.key)
"""
_HERE = """
SELECT s.prefix IS NOT NULL AS exists, s.updated_at, s.expires_at,
    (SELECT value FROM store WHERE prefix = named.receipt AND key = '') AS receipt
FROM unnest(%(prefixes)s::text[], %(keys)s::text[], %(receipts)s::text[])
    WITH ORDINALITY named (prefix, key, receipt, place)
LEFT JOIN LATERAL (SELECT * FROM store WHERE prefix = named.prefix AND key = named.key OFFSET 0) s ON true
ORDER BY place
"""
_ITEM = "prefix = %(prefix)s AND key = %(key)s"
# Each holds the item until the batch commits, or refuses if it is no longer as it was seen.
_RESERVE = """
WITH new AS (
    INSERT INTO store (prefix, key, value) VALUES (%(prefix)s, %(key)s, '{}') ON CONFLICT DO NOTHING RETURNING 1
)
SELECT threadkeep.require(EXISTS (TABLE new), 'moved_on')
"""
_HOLD = f"""
SELECT threadkeep.require(
    EXISTS (SELECT FROM store WHERE {_ITEM} AND updated_at = %(updated_at)s FOR UPDATE), 'moved_on'
)
"""
# Any put here sets `updated_at` to its own time, which is how the next import sees it.
_DATE = f"UPDATE store SET created_at = %(created_at)s, updated_at = %(updated_at)s WHERE {_ITEM}"


@dataclass(frozen=True)
class Arrival:
    row: Row
    outcome: Outcome
    store: ScopedStore
    entry: Entry

    @property
    def receipt_prefix(self) -> str:
        return receipts.of_item(self.entry.prefix, self.entry.key)

    @property
    def receipt(self) -> dict[str, Any]:
        row = self.row
        return {
            "source": digest(row["prefix"], row["key"]),
            "fingerprint": digest(row["value"], row["updated_at"].timestamp()),
            "updated_at": row["updated_at"].isoformat(),
        }


def import_all(plan: Plan) -> Iterator[Outcome | None]:
    """None for a row that is Threadkeep's own."""
    for rows in source_items.batches(plan.source):
        names = {"prefixes": [row["prefix"] for row in rows], "keys": [row["key"] for row in rows]}
        ours = {(row["prefix"], row["key"]) for row in plan.engine.db.rows(_OURS, **names)}
        outcomes: list[Outcome | None] = []
        arrivals = []
        for row in rows:
            if (row["prefix"], row["key"]) in ours or row["prefix"].startswith(f"{IMPORTS}."):
                outcomes.append(None)
                continue
            outcomes.append(outcome := Outcome([row["prefix"].split("."), row["key"]]))
            try:
                arrivals.append(_arrival(plan, row, outcome))
            except NotTaken as reason:
                outcome.left_out(reason)
        _copy(plan, arrivals)
        yield from outcomes


def _arrival(plan: Plan, row: Row, outcome: Outcome) -> Arrival:
    if row["expires_at"] and row["expires_at"] <= datetime.now(UTC):
        raise Skipped("expired", "Its time to live has run out.")
    if row["value"] is None:
        raise NotTaken("value_too_large", f"A Store value may take up to {MAX_VALUE_BYTES >> 20} MB.")
    item = SourceItem(tuple(row["prefix"].split(".")), row["key"], json.loads(row["value"]))
    if not isinstance(item.value, dict):
        raise NotTaken("invalid_value", "A Store value must be a JSON object.")
    answer = plan.rules.for_item(item)
    namespace = answer.namespace or item.namespace
    is_shared = namespace[0] == SHARED
    outcome.user, outcome.tenant = None if is_shared else answer.user, answer.tenant
    outcome.target = [namespace, item.key]
    store = plan.engine.store(plan.rules.owner(answer, needs_user=not is_shared), shared=True)
    try:
        entry = store.entry(
            PutOp(namespace, item.key, item.value, None if row["indexed"] else False, row["ttl"])
        )
    except (Invalid, TooLarge) as error:
        raise NotTaken.of(error) from None
    entry.expires_at = row["expires_at"]
    return Arrival(row, outcome, store, entry)


def _copy(plan: Plan, arrivals: Sequence[Arrival]) -> None:
    found = plan.engine.db.rows(
        _HERE,
        prefixes=[each.entry.prefix for each in arrivals],
        keys=[each.entry.key for each in arrivals],
        receipts=[each.receipt_prefix for each in arrivals],
    )
    due = []
    for arrival, here in zip(arrivals, found, strict=True):
        try:
            arrival.outcome.result = _result(plan, arrival, here)
        except NotTaken as reason:
            arrival.outcome.left_out(reason)
        if arrival.outcome.result in ("copied", "updated"):
            due.append((arrival, here))
    if plan.dry_run or not due:
        return
    # Every owner's Store has the same index.
    due[0][0].store.embed([each.entry for each, _ in due if each.entry.vectors is None])
    try:
        plan.engine.db.batch(*(statement for each in due for statement in _writing(*each)))
    except Refused:
        # One has changed since we looked, or two have the same name here. Alone, each is judged afresh.
        for arrival, _ in due:
            _copy(plan, [arrival])


def _result(plan: Plan, arrival: Arrival, here: Row) -> Result:
    last, new, row = here["receipt"], arrival.receipt, arrival.row
    if not here["exists"] and (last is None or plan.restore_deleted):
        return "copied"
    if last is None or last["source"] != new["source"]:
        raise NotTaken(
            "key_taken", "Its owner has another item of this namespace and key here, which was kept."
        )
    untouched = here["updated_at"] == datetime.fromisoformat(last["updated_at"])
    if last["fingerprint"] == new["fingerprint"]:
        # A read in the source may have renewed its time to live.
        renewed = (
            untouched and here["expires_at"] and row["expires_at"] and row["expires_at"] > here["expires_at"]
        )
        return "updated" if renewed else "unchanged"
    if not here["exists"]:
        raise deleted_here()
    if not untouched:
        raise changed_on_both_sides()
    if row["updated_at"] < here["updated_at"]:
        raise NotTaken("diverged", "The source's is older than what the last import copied, which was kept.")
    return "updated"


def _writing(arrival: Arrival, here: Row) -> list[Statement]:
    item = {"prefix": arrival.entry.prefix, "key": arrival.entry.key}
    return [
        Statement(_HOLD if here["exists"] else _RESERVE, here | item),
        *writing(arrival.entry),
        Statement(_DATE, arrival.row | item),
        receipts.writing(arrival.receipt_prefix, "", arrival.receipt),
    ]
