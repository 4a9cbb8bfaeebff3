import json
import os

import pytest

from threadkeep.local.data_folder import DataFolder
from threadkeep.local.environment import adopt_model_of, local_environment

OWN = {"OPENAI_API_KEY": "mine", "DATABASE_URL": "postgresql://127.0.0.1/another-app"}


@pytest.mark.parametrize(
    ("config", "before", "after"),
    [
        ({"env": ".env.local"}, {}, {"OPENAI_API_KEY": "mine"}),
        ({"env": OWN}, {}, {"OPENAI_API_KEY": "mine"}),
        ({"env": OWN}, {"OPENAI_API_KEY": ""}, {"OPENAI_API_KEY": ""}),
        ({"env": "missing"}, {}, {}),
        ({"env": 1}, {}, {}),
        ([], {}, {}),
    ],
)
def test_a_model_named_by_langgraph_json_comes_before_the_demo(tmp_path, monkeypatch, config, before, after):
    (tmp_path / ".env.local").write_text("".join(f"{name}={value}\n" for name, value in OWN.items()))
    (tmp_path / "langgraph.json").write_text(json.dumps(config), encoding="utf-8-sig")
    with monkeypatch.context() as patch:
        patch.setattr(os, "environ", environment := dict(before))
        adopt_model_of(tmp_path)

    assert environment == after


@pytest.mark.parametrize(("model", "demo"), [("anthropic:claude-sonnet-4-5", False), ("llama3:8b", True)])
def test_the_demo_model_stands_in_for_no_other_provider(tmp_path, monkeypatch, model, demo):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", {"THREADKEEP_MODEL": model, "DATABASE_URL": OWN["DATABASE_URL"]})
    with local_environment(0, DataFolder(tmp_path)) as local:
        assert (local.demo_model, bool(local.settings.openai_base_url)) == (demo, demo)
