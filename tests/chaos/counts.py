"""What came of a chaos run's requests, for its report."""

from collections import Counter

from tests.chaos.records import recipients
from tests.chaos.timer_records import cron_of
from tests.chaos.travellers import GRAPHS


def of_chat(after):
    return {
        "asks accepted": sum(ask.run_id is not None for ask in after.journal.asks),
        "asks refused": sum(ask.run_id is None for ask in after.journal.asks),
        "approvals decided": sum(approval["status"] == "decided" for approval in after.approvals),
        "payments": after.paid.total(),
        "paid more than once": sum(times > 1 for times in after.paid.values()),
        "unknown outcomes": sum(approval["kind"] == "unknown_outcome" for approval in after.approvals),
        "runs with more than one attempt": sum(run["attempt"] > 1 for run in after.runs),
    }


def of_branches(records):
    journal, cards = records.journal, records.approvals.values()
    starts = [start for start in journal.starts if start.run_id]
    branches = [start for start in starts if start.point]
    edits = [edit for edit in journal.edits if edit.checkpoint_id]
    turns, payments = Counter(start.thread.graph for start in starts), Counter()
    for start in journal.starts:
        payments[start.thread.graph] += sum(len(records.paid[to]) for to in recipients(start.question))
    threads = Counter(thread.graph for thread in records.threads.values())
    by_graph = {"threads": threads, "turns": turns, "payments": payments}
    rolled_back = [run for run in records.runs.values() if records.rolled_back(run["run_id"])]
    happened = {
        "forks": sum(bool(start.question) for start in branches),
        "replays": sum(not start.question for start in branches),
        "replays refused in a subgraph": sum(
            start.refusal == "subgraph_would_restart" for start in journal.starts
        ),
        "edits": len(edits),
        "edits in a subgraph": sum(edit.point.in_subgraph for edit in edits if edit.point),
        "copies": sum(bool(row["copied_from"]) for row in records.births),
        "threads deleted": len(records.threads) - len(records.living),
        "runs rolled back": len(rolled_back),
        "resumes rolled back": sum(run["run_id"] != run["turn_id"] for run in rolled_back),
        "checkpoints rolled back": sum(each["removed"] for each in records.checkpoints),
        "checkpoints read": len(journal.readings),
        "approvals decided": sum(card["status"] == "decided" for card in cards),
        "repeats asked about": sum((card["kind"], card["origin"]) == ("tool", "ledger") for card in cards),
        "unknown outcomes": sum(card["kind"] == "unknown_outcome" for card in cards),
        "orders paid again": sum(len(paid) > 1 for paid in records.paid.values()),
        "payments refused": sum(map(len, records.refused.values())),
        "runs with more than one attempt": sum(run["attempt"] > 1 for run in records.runs.values()),
    }
    return {
        **{f"{graph}: {name}": counts[graph] for graph in GRAPHS for name, counts in by_graph.items()},
        **{f"travel: {name}": count for name, count in happened.items()},
    }


def of_timers(records):
    timetable, cards = records.timetable, records.approvals.values()
    delayed = [errand for errand in timetable.errands if errand.due and errand.run_id]
    started = [errand for errand in delayed if records.entries[errand.run_id]]
    unreleased = [errand for errand in delayed if not records.releases[errand.run_id]]
    crons = [cron for cron in timetable.crons if cron.cron_id]
    tick_turns = {run["run_id"] for run in records.first_runs if cron_of(run)}
    claims = [event["new"] for event in records.events["job claimed"]]
    skips = Counter(tick["new"]["last_error"] for tick in records.ticks if not tick["runs"])
    jobs = Counter(claim["kind"] for claim in claims)

    def expired_by(function):
        return sum(event["new"]["status"] == "expired" for event in records.by(function, "approval closed"))

    happened = {
        "delayed runs accepted": len(delayed),
        "delayed runs started": len(started),
        "far delayed runs started": sum(errand.far for errand in started),
        "delayed runs cancelled while waiting": sum(errand.cancelled for errand in unreleased),
        "delayed runs deleted while waiting": sum(
            not errand.cancelled and errand.run_id not in records.replaced for errand in unreleased
        ),
        "delayed runs replaced": len(records.replaced),
        "other messages": sum(bool(errand.run_id) and not errand.due for errand in timetable.errands),
        "deadlines brought forward": len(timetable.deadlines),
        "approvals expired by the worker": expired_by("worker"),
        "approvals expired by the sweep": expired_by("schedule"),
        "approvals expired by a request": expired_by("api"),
        "decisions just in time": sum(c["id"] in timetable.deadlines and bool(c["decision"]) for c in cards),
        "decisions too late": len(timetable.too_late),
        "crons with a thread": sum(bool(cron.thread) for cron in crons),
        "crons without a thread": sum(not cron.thread for cron in crons),
        "crons updated": sum(bool(each.question) for cron in crons for each in cron.versions[1:]),
        "crons disabled or deleted": sum(not each.question for cron in crons for each in cron.versions),
        "ticks that started a run": len(tick_turns),
        **{f"ticks skipped for {code}": count for code, count in sorted(skips.items(), key=str)},
        "payments": sum(map(len, records.paid.values())),
        "payments by ticks": sum(len(records.paid[c["id"]]) for c in cards if c["turn_id"] in tick_turns),
        "unknown outcomes": sum(card["kind"] == "unknown_outcome" for card in cards),
        **{f"{kind} jobs claimed": count for kind, count in sorted(jobs.items())},
        "jobs taken over": sum(claim["deaths"] > 0 for claim in claims),
        "cap on a user's runs": records.cap,
        "leases taken that filled the cap": sum(
            records.on_the_worker(leases) == records.cap for leases in records.by("worker", "leases")
        ),
        "waits for a slot": len(records.events["slot awaited"]),
    }
    return {f"timers: {name}": count for name, count in happened.items()}
