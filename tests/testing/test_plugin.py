"""The plugin in a pytest of its own, as an adopter runs it."""

import json
import os
import subprocess
import sys

import psycopg
import pytest

from tests.support.environment import NOWHERE

AGENT = """
import os
from langchain.agents import create_agent
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI

@tool
def region() -> str:
    "Where the shop is."
    return os.environ["REGION"]

graph = create_agent(ChatOpenAI(), [region])
"""
TESTS = """
import os
from pathlib import Path
import pytest
import agent
from threadkeep.settings import get_settings
from threadkeep.testing import call

@pytest.mark.parametrize("time", [1, 2])
def test_the_project(threadkeep, time):
    with pytest.raises(TypeError, match="Record agent.region.func"):
        threadkeep.record("agent.region")
    threadkeep.record("agent.region.func")
    threadkeep.model.script(call("region"), "Found.")
    assert threadkeep.user().ask("Where?").answer == "Found."
    assert threadkeep.model.requests[-1].texts[-1] == "north"
    assert threadkeep.calls == ["region()"]
    assert get_settings().compact_state
    Path(f"database-{time}").write_text(os.environ["DATABASE_URL"])

def test_without_the_fixture():
    assert not {"REGION", "OPENAI_API_KEY", "DATABASE_URL"} & os.environ.keys()
"""


def run_pytest(folder, files, *arguments, **environment):
    for name, text in {"tests/conftest.py": 'pytest_plugins = ["threadkeep.testing"]', **files}.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    command = [sys.executable, "-m", "pytest", "-q", "--disable-plugin-autoload", *arguments]
    return subprocess.run(
        command, cwd=folder, env=inherited | environment, capture_output=True, text=True
    ).stdout


def test_a_projects_tests_pass_under_xdist_apart_from_its_real_settings_and_leave_no_postgres(tmp_path):
    config = {"graphs": {"shop": "./agent.py:graph"}, "env": ".env"}
    real = f"REGION=north\nDATABASE_URL=postgresql://127.0.0.1:0/real\nTHREADKEEP_QUEUE_URL={NOWHERE}\n"
    files = {"langgraph.json": json.dumps(config), ".env": real, "agent.py": AGENT, "tests/test_it.py": TESTS}
    files["threadkeep.env"] = "THREADKEEP_COMPACT_STATE=true\nDATABASE_URL=postgresql://127.0.0.1:0/shared\n"

    printed = run_pytest(
        tmp_path, files, "-pxdist", "-n2", OPENAI_BASE_URL=NOWHERE, THREADKEEP_JWKS_URL=NOWHERE
    )

    assert "3 passed in" in printed, printed
    for file in ("database-1", "database-2"):
        with pytest.raises(psycopg.OperationalError, match="refused"):
            psycopg.connect((tmp_path / file).read_text())


def test_a_run_that_does_not_use_the_fixture_loads_nothing_slow(tmp_path):
    test = "import sys\ndef test_it(): assert not {'psycopg', 'langgraph', 'fastapi', 'openai'} & set(sys.modules)"

    printed = run_pytest(tmp_path, {"tests/test_it.py": test})

    assert "1 passed in" in printed, printed
