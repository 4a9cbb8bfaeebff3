"""The effect ledger: a row says "started" before a call is made, and holds its result afterwards."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from threadkeep.approvals import records
from threadkeep.approvals.pauses import Pause
from threadkeep.approvals.plain_data import plain
from threadkeep.identity import Caller
from threadkeep.runs.leases import Claim
from threadkeep.storage.database import Database, Statement, to_json
from threadkeep.text import digest, scrub

State = Literal["started", "unknown", "done", "failed"]

_READ = """
SELECT effect_key AS key, turn_id::text, name, args, tool_call_id, approval_id::text, state, calls,
    call_token::text, effects.lease_token::text, result_type, result,
    EXISTS (
        SELECT FROM threadkeep.threads
        WHERE threads.thread_key = effects.thread_key AND threads.lease_token = effects.lease_token
          AND lease_until > clock_timestamp()
    ) AS lease_alive
FROM threadkeep.effects WHERE {where}
"""

# Makes call number `calls`, unless someone else has already made it.
_START = """
INSERT INTO threadkeep.effects (
    effect_key, thread_key, owner, turn_id, name, args, tool_call_id, approval_id, tenant_wide, state,
    call_token, lease_token
) VALUES (
    %(key)s, %(thread_key)s, %(owner)s, %(turn_id)s, %(name)s, %(args)s, %(tool_call_id)s, %(approval_id)s,
    %(tenant_wide)s, 'started', %(call_token)s, %(token)s
)
ON CONFLICT (effect_key) DO UPDATE SET
    state = 'started', calls = %(calls)s, call_token = EXCLUDED.call_token, lease_token = EXCLUDED.lease_token,
    thread_key = EXCLUDED.thread_key, owner = EXCLUDED.owner, turn_id = EXCLUDED.turn_id, args = EXCLUDED.args,
    tool_call_id = EXCLUDED.tool_call_id, approval_id = EXCLUDED.approval_id, ended_at = NULL
WHERE effects.calls = %(calls)s - 1 AND effects.state <> 'done'
"""

_END = """
UPDATE threadkeep.effects SET state = %(state)s, result_type = %(type)s, result = %(result)s, ended_at = now()
WHERE effect_key = %(key)s AND calls = %(calls)s AND state IN ('started', 'unknown')
"""

_PAST = """
SELECT name, args, replace(state, 'started', 'unknown') AS state, started_at
FROM threadkeep.threads JOIN threadkeep.effects ON effects.thread_key = ANY(copied_from || threads.thread_key)
WHERE threads.thread_key = %(thread_key)s AND started_at < rewound_at AND name = coalesce(%(name)s, name)
ORDER BY started_at DESC LIMIT 20
"""

# The tool went on to another gate, or the model used the id again.
_ASKED_SINCE = """EXISTS (
    SELECT FROM threadkeep.approvals a WHERE a.turn_id = effects.turn_id AND a.kind = 'tool'
      AND a.tool_call_id = effects.tool_call_id AND a.created_at > effects.started_at
)"""


@dataclass(frozen=True)
class Intent:
    """A call that a graph wants to make at most once."""

    key: str
    name: str
    args: dict[str, Any] | None
    tool_call_id: str | None
    approval_id: str | None
    tenant_wide: bool


@dataclass(frozen=True)
class Effect:
    key: str
    turn_id: str
    name: str
    args: dict[str, Any] | None
    tool_call_id: str | None
    approval_id: str | None
    state: State
    calls: int
    call_token: str
    lease_token: str
    result_type: str | None
    result: bytes | None
    lease_alive: bool

    def outcome(self, loads: Callable[[tuple[str, bytes]], Any]) -> Any:
        """The result if `done`, the message if `failed`."""
        return loads((self.result_type or "null", self.result or b""))

    @property
    def doubt_id(self) -> str:
        """The interrupt id of the question about its latest call. An answer covers that call alone."""
        return digest("doubt", self.key, self.calls)


def _read(where: str, **params: Any) -> Statement:
    return Statement(_READ.format(where=where), params)


def find(db: Database, key: str) -> Effect | None:
    rows = db.batch(_read("effect_key = %(key)s", key=key))[0]
    return Effect(**rows[0]) if rows else None


def of_turn(db: Database, thread_key: str, run_id: str | None) -> tuple[list[Effect], dict[str, Effect]]:
    """The effects in the turn of that run; and, by tool call id, the one that was each call's last act."""
    where = (
        "thread_key = %(key)s AND turn_id = (SELECT turn_id FROM threadkeep.runs WHERE run_id = %(run_id)s)"
    )
    every, last = db.batch(
        _read(f"{where} ORDER BY started_at", key=thread_key, run_id=run_id),
        _read(f"{where} AND NOT {_ASKED_SINCE} ORDER BY started_at", key=thread_key, run_id=run_id),
    )
    return [Effect(**row) for row in every], {row["tool_call_id"]: Effect(**row) for row in last}


def start(
    db: Database, claim: Claim, intent: Intent, *, calls: int, call_token: str, patience: float
) -> Effect:
    """The row afterwards. The call is ours to make only if that carries our `call_token`."""
    params = {
        **scrub(vars(intent)),
        **vars(claim.fence),
        "args": None if intent.args is None else to_json(intent.args),
        "owner": claim.caller.owner,
        "turn_id": claim.turn_id,
        "calls": calls,
        "call_token": call_token,
    }
    read = _read("effect_key = %(key)s", key=intent.key)
    return Effect(**db.batch(claim.fence.check(), Statement(_START, params), read, patience=patience)[-1][0])


def end(
    db: Database, claim: Claim, effect: Effect, state: State, result: tuple[str, bytes], *, patience: float
) -> None:
    params = {
        "key": effect.key,
        "calls": effect.calls,
        "state": state,
        "type": result[0],
        "result": result[1],
    }
    db.batch(claim.fence.check(), Statement(_END, params), patience=patience)


def already_ran(db: Database, thread_key: str, name: str | None = None) -> list[dict[str, Any]]:
    """What ran on the thread before it was last replayed, forked, rolled back or copied; newest first."""
    return [plain(row) for row in db.rows(_PAST, thread_key=thread_key, name=scrub(name))]


def doubt(db: Database, effect: Effect, owner: Caller) -> Pause:
    """Asks whoever approved the call, or else the operators, whether it took effect."""
    approver: dict[str, Any] | None = records.OPERATORS
    args = effect.args or {}
    for approval in records.select(db, "id = %(id)s", id=effect.approval_id):
        args = records.in_order(args, approval.action["args"] if approval.action else ())
        approver = approval.approver
        if approver and "group" in approver:
            approver = {"user": approval.decided_by}
        if not approval.belongs_to(owner):
            # An explicit key has led here from someone else's thread. A name never matches a thread's own owner.
            approver = approver or {"user": approval.requested_by}
            approver = None if approver in records.names_of(owner) else approver
    action = {"name": effect.name, "args": args}
    return Pause(
        effect.doubt_id,
        "unknown_outcome",
        "ledger",
        ("approve", "reject", "respond"),
        value={"type": "unknown_outcome", **action, "idempotency_key": effect.key, "calls": effect.calls},
        action=action,
        tool_call_id=effect.tool_call_id,
        approver=approver,
    )


def unasked_doubts(db: Database, claim: Claim) -> list[Pause]:
    """Calls of this turn with no known outcome that nobody has been asked about yet."""
    where = "thread_key = %(key)s AND turn_id = %(turn_id)s AND state IN ('started', 'unknown')"
    open_effects, asked = db.batch(
        _read(where, key=claim.fence.thread_key, turn_id=claim.turn_id),
        Statement(
            "SELECT interrupt_id FROM threadkeep.approvals WHERE turn_id = %(id)s", {"id": claim.turn_id}
        ),
    )
    known = {row["interrupt_id"] for row in asked}
    return [
        doubt(db, effect, claim.caller)
        for row in open_effects
        if (effect := Effect(**row)).doubt_id not in known
    ]
