"""Holds the threads that branch against promises 1, 2, 5 and 6. Each check yields the breaches that it finds."""

from collections import Counter

from tests.chaos import audit
from tests.chaos.clients import names_in
from tests.chaos.records import grouped


def each_request_has_one_run(records):
    turns = grouped(records.turns, lambda turn_id: records.start_of(turn_id).label)
    for start in records.journal.starts:
        found, told = turns[start.label], [start.run_id] if start.run_id else []
        # A thread that is deleted while the client waits answers 404.
        if found != told and not (start.thread.deleted and not told and len(found) == 1):
            yield f"{start} has the runs {found}"


def each_message_is_entered_once(records):
    inputs = grouped(
        (each for each in records.originals.values() if each["source"] == "input"),
        lambda each: each["run_id"],
    )
    stepped = {each["parent"] for each in records.originals.values() if each["source"] == "loop"}
    for run in records.runs.values():
        start, entries = records.start_of(run["run_id"]), inputs[run["run_id"]]
        expected = int(bool(start.question) and run["run_id"] == run["turn_id"])
        cut_short = run["cancel"] or start.thread.deleted or _lost_its_start(records, run)
        if len(entries) > expected or (len(entries) < expected and not cut_short):
            yield f"{start} was entered {len(entries)} times by {run['run_id']}"
        # An entrypoint makes its one step only when it returns.
        elif (
            entries
            and not cut_short
            and start.thread.graph != "functional"
            and entries[0]["id"] not in stepped
        ):
            yield f"{start} never reached the state"
    by_thread = grouped(
        (each for each in records.tree.values() if not each["copied"]), lambda c: c["thread_key"]
    )
    for key, checkpoints in by_thread.items():
        order = [records.runs[each["run_id"]]["seq"] for each in checkpoints if each["source"] == "input"]
        if order != sorted(order):
            yield f"{records.threads[key]} is not in the order accepted"


def only_senders_cancel(records):
    asked = {records.runs[run_id]["turn_id"] for run_id in records.journal.cancelled_runs}
    last_ousting = {
        run["thread_key"]: run["seq"]
        for run in records.runs.values()
        if run["run_id"] == run["turn_id"]
        and records.start_of(run["run_id"]).strategy in ("interrupt", "rollback")
    }
    for run in records.runs.values():
        if (
            run["cancel"]
            and run["turn_id"] not in asked
            and last_ousting.get(run["thread_key"], 0) <= run["seq"]
        ):
            yield f"Nobody cancelled {run['run_id']} of {records.start_of(run['run_id'])}"


def checkpoints_never_change(records):
    """Whenever it is read, and in every copy."""
    for checkpoint_id, readings in records.journal.readings.items():
        if len(readings) > 1:
            yield f"{_name(records, checkpoint_id)} was read as each of {[_brief(each) for each in readings]}"


def each_step_keeps_its_ancestors_messages(records):
    notes = {edit.note for edit in records.journal.edits if edit.checkpoint_id or edit.retries}
    for checkpoint in records.originals.values():
        now = records.messages_at(checkpoint["id"])
        before = records.messages_at(checkpoint["parent"]) if checkpoint["parent"] else ()
        if now is None or before is None:
            continue
        added, source = now[len(before) :], checkpoint["source"]
        said = [each.content for each in added if each.type == "human"]
        waiting = _waiting_input(records, checkpoint["parent"])
        if source == "loop":
            right = said == waiting
        elif source == "update":
            # LangGraph may first apply an input that the thread had stopped at.
            right = [each for each in said if each not in notes] in ([], waiting) and len(
                set(said) & notes
            ) < 2
        else:
            right = not added
        if now[: len(before)] != before or not right or _repeats(now):
            yield f"{_name(records, checkpoint['id'])} went from {_brief(before)} to {_brief(now)}"


def _waiting_input(records, checkpoint_id):
    """The message that the step after this checkpoint enters. A replay's first checkpoint passes it on."""
    first = next((each for each in records.ancestry(checkpoint_id) if each["source"] != "fork"), None)
    return [records.start_of(first["run_id"]).question] if first and first["source"] == "input" else []


def _repeats(messages):
    """Every user's message is unique, and so is each reply to one of them."""
    seen, asked = Counter(), None
    for message in messages:
        asked = message if message.type == "human" else asked
        seen[asked, message] += 1
    return any(times > 1 for times in seen.values())


def edits_are_stored(records):
    for edit in records.journal.edits:
        if edit.checkpoint_id and not (edit.point and edit.point.in_subgraph):
            messages = records.messages_at(edit.checkpoint_id)
            if (edit.thread.key, edit.checkpoint_id) not in records.tree or (
                messages is not None and edit.note not in [each.content for each in messages]
            ):
                yield f"{edit} left {_brief(messages or ())}"


def copies_are_whole(records):
    made = Counter(row["copied_from"][-1] for row in records.births if row["copied_from"])
    gone = {each["id"] for each in records.checkpoints if each["removed"]}
    for key, thread in records.threads.items():
        if made[key] > sum(thread.copy_tries):
            yield f"{thread} has {made[key]} copies, from {sum(thread.copy_tries)} tries that were not refused"
        if lacking := [
            each for each in thread.inherited if (key, each) not in records.tree and each not in gone
        ]:
            yield f"The copy {thread} lacks {lacking}"
    stored = grouped(
        (each for each in records.tree.values() if not each["removed"]), lambda c: c["thread_key"]
    )
    for key, listed in records.histories.items():
        if listed[::-1] != [each["id"] for each in stored[key]]:
            yield f"The history of {records.threads[key]} lists {len(listed)} of {len(stored[key])} checkpoints"


def branches_start_where_asked(records):
    """Only the first checkpoint of a fork, a replay or an edit may have another parent than the head."""
    edits = grouped((edit for edit in records.journal.edits if edit.point), lambda edit: edit.thread.key)
    begun = set()
    for checkpoint in records.originals.values():
        key, run_id, allowed = checkpoint["thread_key"], checkpoint["run_id"], {checkpoint["head"]}
        if run_id not in records.runs:
            if told := [edit for edit in edits[key] if edit.checkpoint_id == checkpoint["id"]]:
                allowed = {told[0].point.root}
            else:
                allowed |= {edit.point.root for edit in edits[key] if edit.retries or edit.point.in_subgraph}
        elif run_id not in begun and run_id in records.turns and (point := records.start_of(run_id).point):
            # Naming the head means wherever the thread then stands, and a rollback can make any checkpoint that.
            allowed = {point.root, *(allowed if records.tree[key, point.head]["removed"] else ())}
        begun.add(run_id)
        if checkpoint["parent"] not in allowed:
            yield f"{_name(records, checkpoint['id'])} follows {checkpoint['parent']}, not one of {allowed}"
    kept = {
        (each["thread_key"], each["ns"], each["id"]) for each in records.checkpoints if not each["removed"]
    }
    for each in records.checkpoints:
        if (
            each["parent"]
            and not each["removed"]
            and (each["thread_key"], each["ns"], each["parent"]) not in kept
        ):
            yield f"{each} of {records.threads[each['thread_key']]} has lost its parent"


def deleted_threads_stay_gone(records):
    for key, times in Counter(row["thread_key"] for row in records.births).items():
        if times > 1:
            yield f"{records.threads.get(key, key)} was made {times} times"
    left = Counter(
        (key, relation)
        for relation, key, row in audit.rows_of(records.db, records.threads.keys() - records.living.keys())
        # The ledger still guards an explicit key against a second call.
        if not (relation == "threadkeep.effects" and row["tenant_wide"])
    )
    for (key, relation), count in left.items():
        yield f"{records.threads[key]} left {count} rows in {relation}"


def rollbacks_remove_their_run_alone(records):
    for row in audit.parts_left_by(records.db, filter(records.rolled_back, records.runs)):
        start = records.start_of(row["run_id"])
        yield f"The rollback of {row['run_id']} on {start.thread} left in {row['relation']}: {row['keys']}"
    for each in records.checkpoints:
        if each["removed"] and not records.rolled_back(each["run_id"]):
            yield f"{each} was removed, and its run was not rolled back"
    for run in records.runs.values():
        # An unknown outcome is raised in place of the rollback.
        doubted = any(card["kind"] == "unknown_outcome" for card in records.cards_of_turn[run["turn_id"]])
        ended = run["status"] in ("success", "interrupted", "error")
        if run["cancel"] == "rollback" and ended and not doubted:
            yield f"{run['run_id']} was to be rolled back, and ended in {run['status']}"


def every_run_ends(records):
    for run in records.runs.values():
        stuck = run["status"] in ("queued", "running") and run["thread_key"] in records.living
        if stuck or (run["status"] == "error" and not _lost_its_start(records, run)):
            yield f"{run['run_id']} of {records.start_of(run['run_id'])} is {run['status']}: {run['error']}"
    for turn_id, runs in records.turns.items():
        start, last = records.start_of(turn_id), runs[-1]
        withdrawn = any(card["status"] == "cancelled" for card in records.cards_of_turn[turn_id])
        if withdrawn or start.thread.deleted or any(run["cancel"] or run["error"] for run in runs):
            continue
        messages = records.messages_at(last["checkpoint_id"]) or ()
        said = [each.content for each in messages if each.type == "human"]
        if last["status"] != "success":
            yield f"The turn of {start} stopped at {last['status']}, with nothing to wait for"
        elif start.question and not (said[-1:] == [start.question] and messages[-1].type == "ai"):
            yield f"{start} ended with {_brief(messages)}"


def _lost_its_start(records, run):
    """What it was to go on from was rolled back while it waited, and it ended by saying so."""
    if (run["error"] or {}).get("code") != "checkpoint_not_found":
        return False
    start = records.start_of(run["run_id"])
    gone = [
        each for each in records.checkpoints if each["removed"] and each["thread_key"] == run["thread_key"]
    ]
    if start.point:
        return any(each["id"] == start.point.checkpoint["checkpoint_id"] for each in gone)
    return not start.question and any(not (each["parent"] or each["ns"]) for each in gone)


def users_stay_apart(records):
    for key, checkpoint_id in records.tree:
        thread = records.threads[key]
        if others := names_in(str(records.journal.readings.get(checkpoint_id))) - {thread.user}:
            yield f"{thread} has words of {others}"
    for to, calls in records.calls.items():
        if {call.body["user"] for call in calls} - names_in(to):
            yield f"{[call.body for call in calls]} went out in another's name"


def _name(records, checkpoint_id):
    checkpoint = records.originals[checkpoint_id]
    return f"The {checkpoint['source']} checkpoint {checkpoint_id} of {records.threads[checkpoint['thread_key']]}"


def _brief(messages):
    return [f"{each.type}: {each.content[:40]}" for each in messages]
