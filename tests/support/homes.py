"""A memory model that follows where a user lives, and takes no notice of dates."""

import json
import re

from tests.support.conversations import add, findings


def tracks_homes(request):
    """A rule for the model. Its summary has every home that it is shown, and whatever else the user said."""
    return home_findings(json.loads(request.last_user)) if "response_format" in request else None


def home_findings(shown):
    home = next((each["id"] for each in shown["known_facts"] if each["content"].startswith("Lives in")), None)
    changes, summary = [], [shown["summary_so_far"]]
    for text in (each["text"] for each in shown["new_messages"] if each["role"] == "user"):
        if moved := re.search(r"I (?:live in|moved to) (\w+)", text):
            change = add(f"Lives in {moved[1]}", moved[0])
            changes.append({**change, "action": "update", "id": home} if home else change)
            summary.append(f"The user lives in {moved[1]}.")
        if pet := re.search(r"have a (\w+)", text):
            changes.append(add(f"Has a {pet[1]}", pet[0]))
            summary.append(f"The user has a {pet[1]}.")
    return findings(*changes, summary=" ".join(summary).strip())


def history(client, memory):
    reply = client.get(f"/memories/{memory['id']}/history")
    assert reply.status_code == 200, reply.text
    return reply.json()["versions"]


def tables_with(db, word):
    """Those of memory's own tables that hold the word."""
    tables = ["store", *(f"threadkeep.memory_{each}" for each in ("versions", "quotes", "tombstones"))]
    return [each for each in tables if word.lower() in str(db.rows(f"TABLE {each}")).lower()]
