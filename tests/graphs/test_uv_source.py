from tests.support.packages import package
from threadkeep.aws.telemetry import logger
from threadkeep.graphs.registry import Graphs
from threadkeep.settings import Settings

GRAPH = """
from langgraph.graph import START, StateGraph
from shop_rules import NAME

graph = StateGraph(dict).add_node("a", lambda state: state).add_edge(START, "a").compile(name=NAME)
"""


def test_a_workspace_member_and_the_members_that_it_needs_are_importable(project, monkeypatch):
    warnings = []
    monkeypatch.setattr(logger, "warning", warnings.append)
    files = {
        "pyproject.toml": "[tool.uv.workspace]\nmembers = ['apps/*', 'libs/*']",
        **package("shop_app", "Shop-Rules>=1", folder="apps/shop", code=GRAPH),
        **package("shop_rules", folder="libs/rules", code="NAME = 'from the rules'"),
    }
    config = {"graphs": {"agent": "shop_app:graph"}, "source": {"kind": "uv", "package": "shop-app"}}
    served = Graphs.load(Settings(config=project(config | {"pip_installer": "uv"}, files)))
    assert (served._graphs["agent"].name, warnings) == ("from the rules", [])
