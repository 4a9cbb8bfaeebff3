import json

import pytest

from tests.support.providers import OpenAI
from threadkeep.models import openai_chat


@pytest.fixture
def at_openai(model, monkeypatch):
    """The client takes the scripted model for api.openai.com."""
    monkeypatch.setattr(openai_chat, "OPENAI_HOST", "127.0.0.1")
    model.provider = OpenAI()


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def ask(request, model):
    """`ask(client, text)` gives the approvals that then wait. Streamed, `ask.messages` is what was sent."""

    def asking(client, text):
        if request.param:
            body = {
                "assistant_id": "agent",
                "input": {"messages": [{"role": "user", "content": text}]},
                "stream_mode": ["messages-tuple"],
                "if_not_exists": "create",
            }
            lines = client.post("/threads/t/runs/stream", json=body).text.splitlines()
            data = [json.loads(each[5:]) for each in lines if each.startswith("data:")]
            asking.messages = [each[0] for each in data if isinstance(each, list)]
            assert model.requests[-1]["stream"]
        else:
            client.ask(text)
        return client.get("/approvals", params={"status": "pending"}).json()["approvals"]

    asking.messages = []
    return asking
