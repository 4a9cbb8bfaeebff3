"""Plays a seeded plan of operations against a whole stack, lets it come to rest, and checks the promises.

The seed fixes the plan and every choice in it. How the processes interleave is left to the machine.
"""

import math
import random
import sys
import time
from collections import Counter
from contextlib import ExitStack, closing
from dataclasses import dataclass

from tests.chaos import audit, checker, counts, witness
from tests.chaos.clients import Clients
from tests.chaos.faults import STATEMENTS, TRAVEL_STATEMENTS, Faults
from tests.chaos.people import People
from tests.chaos.picky_payments import PickyPayments
from tests.chaos.records import Records
from tests.chaos.travellers import CONFIG, Travellers
from tests.support.deployment import Deployment
from tests.support.light_queue import LightQueue
from tests.support.model import ScriptedModel
from tests.support.nursery import ROOT
from tests.support.waiting import at_once
from tests.support.wire import Wire
from threadkeep.storage.database import Database

LEASE_SECONDS = 2
CLIENTS = 5
CHAT = {"chat": 30, "transfer": 22, "decide": 32, "cancel": 2, "trespass": 3}
# Most of these go on to answer the pauses that follow, so each is several requests.
TRAVEL = {
    "open": 7,
    "order": 5,
    "answer": 5,
    "fork": 4,
    "replay": 7,
    "edit": 5,
    "copy": 4,
    "delete": 2,
    "roll_back_by_message": 3,
    "roll_back_by_cancel": 3,
    "snoop": 1,
}
FAULTS = {
    "kill": 3,
    "freeze": 1.5,
    "lose_reply": 3,
    "drop_connections": 1,
    "outage": 0.2,
    "payment_fault": 0.8,
    "sweep": 1.5,
}
_WAKE_UPS = {"deliver": 8, "lose": 1, "repeat": 1}
_REST_SECONDS = 120

_REQUIRE_ALL_BUT_THE_LEASE = """
CREATE OR REPLACE FUNCTION threadkeep.require(condition boolean, reason text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF condition IS NOT TRUE AND reason <> 'lease_lost' THEN
        RAISE EXCEPTION USING ERRCODE = 'TK001', MESSAGE = reason;
    END IF;
END
$$
"""


@dataclass(frozen=True)
class Report:
    counts: dict
    breaches: dict
    logs: str


def run(database_url, *, seed, operations, requests=CHAT | TRAVEL, faults=FAULTS, without=None):
    """`database_url` is a migrated database, which this spoils. `without` is "fence" or "ledger"."""
    with ExitStack() as parts:
        db = parts.enter_context(closing(Database(database_url)))
        witness.install(db)
        audit.install(db)
        if without == "fence":
            db.rows(_REQUIRE_ALL_BUT_THE_LEASE)
        wire = parts.enter_context(Wire(database_url))
        stack = parts.enter_context(_deployment(parts, wire.url, without))
        clients = Clients(stack)
        people, travellers = People(clients, db, stack.payments), Travellers(clients, db, stack.payments)
        statements = STATEMENTS + TRAVEL_STATEMENTS * any(name in TRAVEL for name in requests)
        weather = Faults(stack, wire, LEASE_SECONDS, statements)
        chance, fates = random.Random(seed), Counter()

        def fate(body):
            fates[chosen := _draw(chance, _WAKE_UPS, 1)[0]] += 1
            return chosen

        names = _draw(chance, requests | faults, operations)
        plan = iter(enumerate(names))
        stack.api.prewarm(CLIENTS)
        stack.pump.fate, stack.pump.batch_size, stack.pump.max_receives = fate, 10, math.inf

        def play(_):
            for number, name in plan:
                actor = people if name in CHAT else travellers if name in TRAVEL else weather
                getattr(actor, name)(number, random.Random(f"{seed}:{number}"))
                if number % 500 == 499:
                    print(f"{number + 1} operations played", file=sys.stderr)

        at_once(CLIENTS, play)
        weather.end()
        stack.pump.fate = lambda body: "deliver"
        stalled = _come_to_rest(stack, db, (people, travellers), random.Random(seed))
        branching = Records(db, travellers.api, stack.payments)
        after = checker.Aftermath(db, people, stack, branching)
        found = checker.breaches(after, branching)
        if stalled:
            found.setdefault(5, []).insert(0, "Some runs went no further without a client")
        happened = {
            **{f"played: {name}": names.count(name) for name in requests},
            **counts.of_chat(after),
            **counts.of_branches(branching),
            "client retries": clients.journal.retries,
            **weather.counts,
            "wake-ups lost": fates["lose"],
            "wake-ups repeated": fates["repeat"],
            "processes": sum(function.cold_starts for function in stack.functions.values()),
        }
        return Report(happened, found, stack.logs)


def _draw(chance, weights, count):
    return chance.choices(list(weights), list(weights.values()), k=count)


def _deployment(parts, database_url, without):
    patched = {name: f"tests.chaos.without_ledger.{name}" for name in ("api", "worker")}
    return Deployment(
        database_url,
        parts.enter_context(ScriptedModel()),
        parts.enter_context(PickyPayments()),
        parts.enter_context(LightQueue()),
        forked=True,
        config=CONFIG,
        handlers=patched if without == "ledger" else None,
        env={"PYTHONPATH": str(ROOT)},
        lease_seconds=LEASE_SECONDS,
        wait_seconds=1,
        retry_seconds=0.2,
        runs_per_minute=0,
    )


def _come_to_rest(stack, db, groups, chance):
    """Only the sweep moves runs on, and people decide only once all is still. True if that never came."""
    give_up = time.monotonic() + _REST_SECONDS
    while time.monotonic() < give_up:
        stack.schedule("sweep")
        stack.settle()
        if _runs_free_to_go_on(db):
            time.sleep(0.5)
        elif any(people.pending() for people in groups):
            for people in groups:
                people.decide_all(chance)
            give_up = time.monotonic() + _REST_SECONDS
        else:
            return False
    return True


def _runs_free_to_go_on(db):
    return db.rows(
        """
        SELECT run_id FROM threadkeep.runs WHERE status = 'running' OR status = 'queued' AND (
            run_id <> turn_id
            OR thread_key NOT IN (SELECT thread_key FROM threadkeep.approvals WHERE status = 'pending')
        )
        """
    )
