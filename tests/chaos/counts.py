"""What came of a chaos run's requests, for its report."""

from collections import Counter

from tests.chaos.records import recipients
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
