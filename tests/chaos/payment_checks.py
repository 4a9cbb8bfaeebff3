"""Holds the payments of the threads that branch against promises 3, 4 and 5.

A replay orders the same payment again, so a recipient may have many approvals. Each call is traced to its own.
"""

import re
from collections import Counter

from tests.chaos.records import grouped, recipients, says
from threadkeep.engine.call_results import CANCELLED

# Their `Decision` is kept in the state or by a task, so a branch that starts after the gate inherits it.
_CARRY_DECISIONS = ("two_pauses", "functional")
# `once` has no key there, so a person may approve a second payment of one order.
_KEYLESS = ("agent", "sub_agent", "ungated_tool")
_CLAIMED = re.compile(r"(?:Paid|Transferred \S+ to) (\w+-\d+\w)")


def decisions_are_as_acknowledged(records):
    told, unanswered = (
        grouped(each, lambda decision: decision[0])
        for each in (records.journal.decisions, records.journal.unanswered)
    )
    for card in records.approvals.values():
        body = {
            "decision" if name == "type" else name: value for name, value in (card["decision"] or {}).items()
        }
        stored = (card["id"], card["decided_by"], body)
        heard = told[card["id"]]
        sent = heard or (card["interrupt_id"], card["decided_by"], body) in unanswered[card["interrupt_id"]]
        if any(each != stored for each in heard) or (body and not sent):
            yield f"{_brief(card)} was acknowledged as {heard}"
    for turn_id, runs in records.turns.items():
        if extra := len(runs) - 1 - sum(bool(card["decision"]) for card in records.cards_of_turn[turn_id]):
            yield f"Turn {turn_id} has {extra} more resumes than decisions"


def calls_are_as_approved(records):
    orders = _orders(records)
    for to, (start, amount) in orders.items():
        for call in records.calls[to] + records.refused[to]:
            turn_id = _turn_of(records, call)
            cards = _cards(records, turn_id, to)
            if any(map(_is_refused, cards)):
                yield f"{call.body} went out after {[_brief(card) for card in cards]}"
            elif start.thread.graph == "ungated_tool":
                if call.body["amount"] != amount:
                    yield f"{call.body} went out, and {start.question!r} was ordered"
            elif not _approval_of(records, call, start.thread.graph):
                yield f"{call.body} went out unapproved. Its turn had {[_brief(card) for card in cards]}"


def no_call_repeats_unasked(records):
    leave = Counter(
        card["value"]["idempotency_key"]
        for card in records.approvals.values()
        if card["kind"] == "unknown_outcome" and says(card, "approve")
    )
    for to, (start, _) in _orders(records).items():
        graph, by_key = start.thread.graph, grouped(records.calls[to], lambda call: call.idempotency_key)
        for key, calls in by_key.items():
            if key not in records.effects:
                yield f"{to} on {graph} was called with a key that the ledger never had"
            if len(calls) > 1 + leave[key]:
                yield f"{to} on {graph} was called {len(calls)} times, with leave to repeat {leave[key]} times"
        firsts = [calls[0] for calls in by_key.values()]
        words = {card["id"] for call in firsts if (card := _approval_of(records, call, graph))}
        allowed = 1 if graph not in _KEYLESS else len(words) + (graph == "ungated_tool")
        if graph == "ungated_tool" and firsts and _approval_of(records, firsts[0], graph):
            # Leave that was given before any call is not leave for a second.
            allowed -= 1
        if len(firsts) > allowed:
            threads = [
                records.start_of(turn).thread if (turn := _turn_of(records, c)) else None for c in firsts
            ]
            yield f"{to} on {graph} was called with {len(firsts)} keys and {len(words)} approvals, from {threads}"


def transcripts_tell_the_truth(records):
    messages = {each for readings in records.journal.readings.values() for read in readings for each in read}
    for message in messages:
        for to in _CLAIMED.findall(message.content):
            if not records.paid[to]:
                yield f"{to} was never paid, and a transcript says {message.content!r}"


def paid_calls_are_not_closed_as_cancelled(records):
    """A new message closes the calls that the turns before it left open, and must own up to what they did."""
    for checkpoint in records.originals.values():
        now, before = records.messages_at(checkpoint["id"]), records.messages_at(checkpoint["parent"])
        if not (now and before):
            continue
        open_calls = {call_id: to for message in before for call_id, to in message.calls}
        for message in now[len(before) :]:
            if not message.content.startswith(CANCELLED):
                continue
            to, turns = open_calls.get(message.tool_call_id), _turns_left_open(records, checkpoint)
            for call in records.paid[to]:
                if _turn_of(records, call) in turns and _came_before(records, call, checkpoint):
                    thread = records.threads[checkpoint["thread_key"]]
                    yield f"{to} was paid, and {checkpoint['id']} of {thread} says that it was cancelled"


def _turns_left_open(records, checkpoint):
    """The turn that made the last step or replay before this checkpoint, and any that stopped there."""
    last = next(each for each in records.ancestry(checkpoint["parent"]) if each["source"] != "input")
    place = (checkpoint["thread_key"], last["id"])
    return {
        run["turn_id"]
        for run in records.runs.values()
        if run["run_id"] == last["run_id"]
        or ((run["thread_key"], run["checkpoint_id"]) == place and not records.start_of(run["run_id"]).point)
    }


def _came_before(records, call, checkpoint):
    """An original may go on to pay after its copy has closed the call."""
    effect, run = records.effects.get(call.idempotency_key), records.runs.get(checkpoint["run_id"])
    return effect and run and effect["started_at"] < run["created_at"]


def approved_orders_are_paid(records):
    """In a turn that ran to its end, each order was asked about once, and each approval came to something."""
    # An explicit key stays taken by a call of unknown outcome, even on another branch.
    doubted = {card["action"]["args"].get("to") for card in records.approvals.values() if _is_doubt(card)}
    for turn_id, runs in records.turns.items():
        start, cards = records.start_of(turn_id), records.cards_of_turn[turn_id]
        if runs[-1]["status"] != "success" or any(run["cancel"] for run in runs):
            continue
        gates = grouped((card for card in cards if _is_gate(card)), lambda card: card["action"]["args"]["to"])
        for to in {*gates, *recipients(start.question)}:
            if len(gates[to]) != (start.thread.graph != "ungated_tool"):
                yield f"{to} had {len(gates[to])} approvals in the turn of {start}"
            if any(map(_is_refused, _cards(records, turn_id, to))):
                continue
            tried = records.paid[to] or records.refused[to] or any(_is_doubt(card) for card in cards)
            if not (tried or (to in doubted and start.thread.graph not in _KEYLESS)):
                yield f"{to} was approved in the turn of {start}, and neither paid nor asked about"


def _orders(records):
    return {
        to: (start, amount)
        for start in records.journal.starts
        for amount, to in re.findall(r"(\d+) to (\S+)", start.question or "")
    }


def _turn_of(records, call):
    """The project's graphs name their run to the bank. For the shipped agent, the ledger has to say."""
    if "run_id" in call.body:
        return records.runs[call.body["run_id"]]["turn_id"]
    return records.effects.get(call.idempotency_key, {}).get("turn_id")


def _cards(records, turn_id, to):
    """A `once` with no gate in its node asks without arguments. Such a turn has only one order."""
    return [
        card
        for card in records.cards_of_turn.get(turn_id, ())
        if card["kind"] == "tool" and card["action"]["args"].get("to", to) == to
    ]


def _approval_of(records, call, graph):
    """The approval of exactly this call, from its own turn, or from its branch if the graph carries that on."""
    turn_id, body = _turn_of(records, call), call.body
    # With no ledger row its turn is not known, which is a breach of promise 4 alone.
    cards = [
        card
        for turn in ([turn_id] if turn_id else records.turns)
        for card in _cards(records, turn, body["to"])
    ]
    if named := body.get("approval_id"):
        cards = [card] if (card := records.approvals.get(named)) else []
        from_elsewhere = card and card["turn_id"] != turn_id
        if from_elsewhere and not (
            graph in _CARRY_DECISIONS and _is_on_branch(records, card, body["run_id"])
        ):
            return None
    for card in cards:
        if says(card, "approve", "edit"):
            args = card["decision"].get("args", card["action"]["args"])
            approved = (card["requested_by"], args.get("to"), str(args.get("amount")))
            if approved == (body["user"], body["to"], body["amount"]):
                return card
    return None


def _is_on_branch(records, card, run_id):
    """The run that took the decision in was not rolled back, and this run went on from where that stopped."""
    resume = records.runs.get(card["resumed_run_id"])
    if resume is None or records.rolled_back(resume["run_id"]):
        return False
    run = records.runs[run_id]
    if run["checkpoint_id"] is None:
        return records.threads[run["thread_key"]].deleted
    tips = [
        run["checkpoint_id"],
        *(each["id"] for each in records.originals.values() if each["run_id"] == run_id),
    ]
    return any(each["id"] == resume["checkpoint_id"] for tip in tips for each in records.ancestry(tip))


def _is_refused(card):
    return says(card, "reject") or card["status"] == "cancelled"


def _is_gate(card):
    return card["origin"] in ("gate", "middleware")


def _is_doubt(card):
    return card["kind"] == "unknown_outcome"


def _brief(card):
    return {name: card[name] for name in ("id", "origin", "action", "status", "decision", "decided_by")}
