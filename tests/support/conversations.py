"""What the memory model answers, and shortcuts for the routes and the scheduled task."""

import json

from threadkeep.worker.sweep import stage_memories


def findings(*changes, summary="They talked."):
    return json.dumps({"summary": summary, "changes": changes})


def add(content, quote, **more):
    return {"action": "add", "content": content, "quote": quote, **more}


def keeps_what_users_say(request):
    """A rule for the model: as the memory model, it makes a fact of each user message."""
    if "response_format" not in request:
        return None
    said = [each["text"] for each in json.loads(request.last_user)["new_messages"] if each["role"] == "user"]
    return findings(*(add(text, text) for text in said))


def readings(model):
    """The user messages that each call to the memory model was shown."""
    shown = [
        json.loads(each.last_user)["new_messages"] for each in model.requests if "response_format" in each
    ]
    return [[line["text"] for line in lines if line["role"] == "user"] for lines in shown]


def run_task(app):
    staged = stage_memories(app.engine.backend)["threads_staged"]
    app.work()
    return staged


def remember(client, content, **fields):
    reply = client.post("/memories", json={"content": content, **fields})
    assert reply.status_code == 201, reply.text
    return reply.json()


def listed(client, **params):
    return client.get("/memories", params=params).json()["memories"]


def facts(client):
    return sorted(each["content"] for each in listed(client) if each["kind"] != "summary")
