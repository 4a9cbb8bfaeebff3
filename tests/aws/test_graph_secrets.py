import json
import os
import uuid

import pytest

from threadkeep.aws import secrets
from threadkeep.errors import Misconfigured
from threadkeep.graphs.registry import Graphs
from threadkeep.settings import Settings

GRAPH = """
import os
from langgraph.graph import MessagesState, StateGraph
assert (os.environ["OPENAI_API_KEY"], os.environ["SHOP_KEY"]) == ("sk-real", "shop-secret")
graph = StateGraph(MessagesState).add_node("idle", lambda state: {}).set_entry_point("idle")
"""


@pytest.fixture
def store(aws, monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ.copy())
    secrets._provider.cache_clear()
    yield lambda text: aws.client("secretsmanager").create_secret(Name=uuid.uuid4().hex, SecretString=text)[
        "ARN"
    ]
    secrets._provider.cache_clear()


def test_a_graph_finds_secret_values_in_its_environment_when_it_is_imported(store, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "keyed_graph.py").write_text(GRAPH)
    (tmp_path / "langgraph.json").write_text(json.dumps({"graphs": {"shop": "./keyed_graph.py:graph"}}))
    os.environ["OPENAI_API_KEY"] = store("sk-real")
    settings = Settings(
        config=tmp_path / "langgraph.json", environment_secret=store('{"SHOP_KEY": "shop-secret"}')
    )
    assert Graphs.load(settings).ids == ["shop"]


def test_an_environment_secret_that_is_not_an_object_is_refused_without_quoting_it(store):
    with pytest.raises(Misconfigured, match="must hold a JSON object") as refusal:
        secrets.export_for_graphs(Settings(environment_secret=store("SHOP_KEY=hunter2")))
    assert "hunter2" not in str(refusal.value)
