"""Holds delayed runs, deadlines, crons and slots against the promises. Each check yields the breaches that it finds."""

from collections import Counter

from tests.chaos import audit
from tests.chaos.clients import names_in
from tests.chaos.records import grouped, recipients, says
from tests.chaos.timer_records import cron_of, question_of, seconds

# What the rows call for, beside the timers that there are.
_UNMATCHED_TIMERS = """
SELECT kind, id, due, not_before FROM (
    SELECT 'expiry' AS kind, id::text, expires_at AS due FROM threadkeep.approvals
    WHERE status = 'pending' AND expires_at IS NOT NULL
    UNION ALL SELECT 'delayed_run', run_id::text, not_before FROM threadkeep.runs WHERE delayed AND status = 'queued'
    UNION ALL SELECT 'cron', cron_id::text, next_run_date FROM threadkeep.crons WHERE enabled
) causes FULL JOIN (
    SELECT kind, payload ->> 'id' AS id, not_before FROM threadkeep.jobs
    WHERE kind IN ('expiry', 'delayed_run', 'cron')
) timers USING (kind, id) WHERE due IS NULL OR due IS DISTINCT FROM not_before
"""
_CRONS = "SELECT cron_id::text, enabled FROM threadkeep.crons"
_NEVER_TO_BE_WOKEN = """
SELECT job_id FROM threadkeep.jobs far WHERE kind = 'cron' AND woken_for IS DISTINCT FROM not_before
    AND NOT EXISTS (SELECT FROM threadkeep.jobs WHERE kind = 'look_ahead' AND not_before <= far.not_before)
"""


def each_request_has_one_run(records):
    runs = grouped((run for run in records.first_runs if not cron_of(run)), question_of)
    for errand in records.timetable.errands:
        found = [run["run_id"] for run in runs[errand.question]]
        told = [errand.run_id] if errand.run_id else []
        # A thread that is deleted while the client waits answers 404.
        if found != told and not (errand.thread.deleted and not told and len(found) == 1):
            yield f"{errand} has the runs {found}"


def each_message_is_entered_once(records):
    for run in records.runs.values():
        times, expected = records.entries[run["run_id"]], int(run["run_id"] == run["turn_id"])
        if times > expected or (times < expected and not _cut_short(records, run)):
            yield f"{_name(run)} entered its message {times} times"
    by_thread = grouped(records.first_runs, lambda run: run["thread_key"])
    for key, messages in records.transcripts.items():
        said = [each["content"] for each in messages if each["type"] == "human"]
        sure = [question_of(run) for run in by_thread[key] if not run["cancel"]]
        if not (_within(sure, said) and _within(said, map(question_of, by_thread[key]))):
            yield f"A thread holds {said}, and was sent {[_name(run) for run in by_thread[key]]}"


def only_senders_cancel(records):
    """Or a run with the strategy `interrupt`, which spares the runs that are still delayed unless it is one."""
    asked = {errand.run_id for errand in records.timetable.errands if errand.cancelled} | records.replaced
    last_ousting = {
        run["thread_key"]: run["seq"]
        for run in records.runs.values()
        if run["run_id"] == run["turn_id"]
        and run["request"]["multitask_strategy"] == "interrupt"
        and not run["delayed"]
    }
    for run in records.runs.values():
        ousted = not run["delayed"] and last_ousting.get(run["thread_key"], 0) > run["seq"]
        if run["cancel"] and run["turn_id"] not in asked and not ousted:
            yield f"Nobody cancelled {_name(run)}"


def deleted_threads_stay_gone(records):
    for relation, key, row in audit.rows_of(records.db, records.deleted):
        if not (relation == "threadkeep.effects" and row["tenant_wide"]):
            yield f"The deleted thread {key} left {row} in {relation}"


def each_approval_closes_once(records):
    """On any thread."""
    for approval_id, closings in grouped(records.events["approval closed"], lambda e: e["new"]["id"]).items():
        if len(closings) > 1:
            yield f"{approval_id} was closed as each of {[each['new']['status'] for each in closings]}"


def decisions_are_as_acknowledged(records):
    told = grouped(records.timetable.decisions, lambda decision: decision[0])
    for card in records.approvals.values():
        body = {"decision" if k == "type" else k: value for k, value in (card["decision"] or {}).items()}
        stored, heard = (card["id"], card["decided_by"], body), told[card["id"]]
        unsent = body and not heard and stored not in records.timetable.unanswered
        if unsent or any(each != stored for each in heard):
            yield f"{_brief(card)} was acknowledged as {heard}"
        if card["id"] in records.timetable.too_late and card["decision"]:
            yield f"{_brief(card)} was said to have expired"
    for turn_id, runs in records.turns.items():
        closed = sum(card["status"] in ("decided", "expired") for card in records.cards_of_turn[turn_id])
        if len(runs) - 1 != closed:
            yield f"Turn {turn_id} has {len(runs) - 1} resumes, for {closed} decisions and expiries"


def calls_are_as_approved(records):
    """So an approval that has expired is never paid."""
    for approval_id in {*records.calls, *records.refused}:
        card = records.approvals.get(approval_id)
        for call in records.calls[approval_id] + records.refused[approval_id]:
            if not (card and card["status"] == "decided" and says(card, "approve", "edit")):
                yield f"{call.body} went out after {card and _brief(card)}"
                continue
            args, body = card["decision"].get("args", card["action"]["args"]), call.body
            approved = (card["turn_id"], card["requested_by"], args["to"], str(args["amount"]))
            if approved != (
                records.runs[body["run_id"]]["turn_id"],
                body["user"],
                body["to"],
                body["amount"],
            ):
                yield f"{body} went out, and {approved} was approved"


def no_call_repeats_unasked(records):
    for approval_id, card in records.approvals.items():
        calls, cards = records.calls[approval_id], records.cards_of_turn[card["turn_id"]]
        words = sum(each["kind"] == "unknown_outcome" and says(each, "approve") for each in cards)
        if len(calls) > 1 + words or len({call.idempotency_key for call in calls}) > 1:
            yield f"{_brief(card)} was called {len(calls)} times, with leave to repeat {words} times"


def every_run_ends(records):
    for turn_id, runs in records.turns.items():
        for run in runs:
            stuck = run["status"] in ("queued", "running") and run["thread_key"] not in records.deleted
            if stuck or run["status"] == "error":
                yield f"{_name(run)} is {run['status']}: {run['error']}"
        cards = records.cards_of_turn[turn_id]
        if any(_cut_short(records, run) for run in runs) or any(c["status"] == "cancelled" for c in cards):
            continue
        gates, first = [card for card in cards if card["kind"] == "tool"], records.runs[turn_id]
        if runs[-1]["status"] != "success" or len(gates) != len(recipients(question_of(first))):
            yield f"The turn of {_name(first)} stopped at {runs[-1]['status']}, after {len(gates)} approvals"
        for card in gates:
            tried = records.paid[card["id"]] or records.refused[card["id"]] or len(cards) > len(gates)
            if says(card, "approve", "edit") and not tried:
                yield f"{_brief(card)} was neither paid nor asked about"


def users_stay_apart(records):
    for run in records.first_runs:
        if names_in(question_of(run)) != {run["caller"]["user"]}:
            yield f"{_name(run)} ran as {run['caller']['user']}"
    for thread in records.timetable.threads:
        if others := names_in(str(records.transcripts.get(thread.key))) - {thread.user}:
            yield f"{thread} has words of {others}"


def delayed_runs_start_once_and_in_time(records):
    for errand in records.timetable.errands:
        if not (errand.due and errand.run_id):
            continue
        times = [event["at"] for event in records.releases[errand.run_id]]
        replaced = errand.run_id in records.replaced
        if len(times) > (0 if replaced else 1) or not (
            times or replaced or errand.cancelled or errand.thread.deleted
        ):
            yield f"{errand} joined its thread's queue {len(times)} times"
        elif times and times[0] < errand.due:
            yield f"{errand} was {errand.due - times[0]:.3f} s early"
        elif times and errand.cancelled_at and times[0] > errand.cancelled_at:
            yield f"{errand} joined its thread's queue after it was cancelled"
        elif not times and records.entries[errand.run_id]:
            yield f"{errand} ran without its timer"


def approvals_expire_at_their_deadline(records):
    for event in records.events["approval closed"]:
        approval_id, status = event["new"]["id"], event["new"]["status"]
        deadline = records.timetable.deadlines.get(approval_id)
        if status == "expired" and not (deadline and event["at"] >= deadline):
            yield f"{approval_id} expired at {event['at']}, and its deadline was {deadline}"
        if (
            status == "decided"
            and deadline
            and seconds(records.approvals[approval_id]["decided_at"]) > deadline
        ):
            yield f"{approval_id} was decided {event['at'] - deadline:.3f} s after its deadline"


def each_tick_starts_one_run_or_is_skipped(records):
    for (cron_id, due), ticks in grouped(
        records.ticks, lambda tick: (tick["old"]["cron_id"], tick["old"]["next_run_date"])
    ).items():
        runs, code = [run_id for tick in ticks for run_id in tick["runs"]], ticks[0]["new"]["last_error"]
        if len(ticks) > 1 or len(runs) != (code is None):
            yield f"The tick of {cron_id} at {due} fired {len(ticks)} times, with the runs {runs} and {code=}"
        if due is None or ticks[0]["at"] < seconds(due):
            yield f"The tick of {cron_id} at {due} fired before its time"
    ticked = Counter(run_id for tick in records.ticks for run_id in tick["runs"])
    for run in records.first_runs:
        if cron_of(run) and ticked[run["run_id"]] != 1:
            yield f"{_name(run)} is the run of {ticked[run['run_id']]} ticks"
    for move in records.by("api", "cron moved"):
        old, new = move["old"], move["new"]
        if old["enabled"] and new["enabled"] and old["schedule"] == new["schedule"]:
            yield f"An edit of something else moved the tick of {old} to {new['next_run_date']}"


def ticks_obey_the_last_change(records):
    """So none comes after a disable or a delete was acknowledged. A change under way may count or not."""
    crons = {cron.cron_id: cron for cron in records.timetable.crons}
    for event in records.events["tick run"]:
        run, at = records.runs[event["new"]["run_id"]], event["at"]
        # Its thread may have been deleted before its maker had an answer.
        if (cron := crons.get(cron_of(run))) is None:
            if run["thread_key"] not in records.deleted:
                yield f"{_name(run)} is of a cron that nobody made"
            continue
        settled = [each for each in cron.versions if each.answered_at < at][-1:]
        under_way = [each for each in cron.versions if each.sent_at <= at <= each.answered_at]
        if question_of(run) not in [each.question for each in settled + under_way]:
            yield f"{_name(run)} was stored at {at}, after {settled} of {cron}"


def users_keep_to_the_cap(records):
    for leases in records.events["leases"]:
        if (held := records.on_the_worker(leases)) > records.cap:
            how = "a lapsed lease was renewed" if leases["new"]["revived"] else "a lease was taken"
            yield f"{leases['new']['owner']} had {held} runs on the worker, after {how} at {leases['at']}"


def nothing_is_left_waiting(records):
    for row in records.jobs_undone:
        yield f"The job {row['job_id']} was left undone"
    for row in records.db.rows(_UNMATCHED_TIMERS):
        yield f"The {row['kind']} {row['id']} is due at {row['due']}, and its timer at {row['not_before']}"
    for row in records.db.rows(_NEVER_TO_BE_WOKEN):
        yield f"The timer {row['job_id']} has neither a wake-up nor a look-ahead"
    for row in records.db.rows("SELECT thread_key, lease_token::text FROM threadkeep.slots"):
        yield f"A slot was left: {row}"
    stored = {row["cron_id"]: row["enabled"] for row in records.db.rows(_CRONS)}
    wanted = {
        cron.cron_id: cron.enabled for cron in records.timetable.crons if cron.cron_id and not cron.gone
    }
    if stored != wanted:
        yield f"The crons are {stored}, and their owners left {wanted}"


def _cut_short(records, run):
    return run["cancel"] or run["thread_key"] in records.deleted


def _within(some, others):
    """Whether `some` are among `others`, in their order."""
    rest = iter(others)
    return all(each in rest for each in some)


def _name(run):
    return f"{run['run_id']} ({question_of(run) if run['run_id'] == run['turn_id'] else 'a resume'})"


def _brief(card):
    return {name: card[name] for name in ("id", "action", "status", "decision", "decided_by")}
