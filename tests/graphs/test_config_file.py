"""Loading a `langgraph.json`, and the kinds of graph that it may name."""

import json
import os
import sys
from contextlib import asynccontextmanager, contextmanager
from datetime import date
from textwrap import dedent

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_config, get_store
from langgraph.func import entrypoint, task
from langgraph.graph import MessagesState
from langgraph.types import interrupt
from langgraph_sdk import get_client
from langgraph_sdk.runtime import ServerRuntime
from pydantic import BaseModel

from tests.http.protocol import graphs
from tests.support.sdk import refused, resume, run, says, sdk
from threadkeep.aws.telemetry import logger
from threadkeep.errors import Misconfigured
from threadkeep.graphs.registry import Graphs
from threadkeep.settings import Settings

GRAPH = """
from langgraph.graph import StateGraph
graph = StateGraph(dict).add_node(NAME, lambda state: state).add_edge("__start__", NAME).compile(name=NAME)
"""
ONE = {"graphs": {"小助手": "./agent.py:graph"}}


def named(name):
    return f"NAME = {name!r}{GRAPH}"


def load(config):
    served = Graphs.load(Settings(config=config))
    return {graph_id: served._graphs[graph_id].name for graph_id in served.ids}


def test_entries_may_be_files_packages_and_modules(project):
    config = project(
        {
            "dependencies": ["langchain_openai", "./plugins"],
            "graphs": {
                "first": "./a/graph.py:graph",
                "second": "b\\graph.py:graph",
                "packaged": {"path": "./src/shop/flows/graph.py:graph", "description": "Sells"},
                "module": "shop.flows.graph:graph",
                "library_name": "./json.py:graph",
                "top_level": "./top.py:graph",
                "odd_folder": "./v1.2/my-graph.py:graph",
                "dependent": "./uses_plugin.py:graph",
            },
        },
        {
            "a/graph.py": f"from .names import NAME{GRAPH}",
            "a/names.py": "NAME = 'a'",
            "b/graph.py": named("b"),
            "src/shop/__init__.py": "",
            "src/shop/names.py": "NAME = 'shop'",
            "src/shop/flows/__init__.py": "",
            "src/shop/flows/graph.py": f"from ..names import NAME\nimport shop.names{GRAPH}",
            "json.py": named("json"),
            "top.py": f"from .b.graph import NAME{GRAPH}",
            "v1.2/my-graph.py": named("odd"),
            "plugins/plugin.py": "NAME = 'plugin'",
            "uses_plugin.py": f"from plugin import NAME{GRAPH}",
        },
    )
    assert list(load(config).values()) == ["a", "b", "shop", "shop", "json", "b", "odd", "plugin"]
    assert sys.modules["json"] is json
    # Checkpoints name classes by module, so the name may not depend on where the project lies.
    assert sys.modules["shop.flows.graph"].NAME == "shop"
    assert Graphs.load(Settings(config=config.parent)).descriptions == {"packaged": "Sells"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_the_file_is_read_however_an_editor_saved_it(project, encoding):
    config = project({}, {"agent.py": named("one")})
    config.write_bytes(json.dumps(ONE, indent=2, ensure_ascii=False).replace("\n", "\r\n").encode(encoding))
    assert load(config) == {"小助手": "one"}


@pytest.mark.parametrize("env", ["./secrets.env", {"GREETING": "你好", "SET_ALREADY": "file"}])
def test_env_is_loaded_before_the_graphs_and_overrides_nothing(project, env):
    os.environ["SET_ALREADY"] = "outside"
    files = {
        "secrets.env": '\ufeffGREETING="你好"\r\nSET_ALREADY=file\r\n',
        "agent.py": f"import os\nNAME = os.environ['GREETING'] + os.environ['SET_ALREADY']{GRAPH}",
    }
    assert load(project({**ONE, "env": env}, files)) == {"小助手": "你好outside"}


@pytest.fixture
def warnings(monkeypatch):
    logged = []
    monkeypatch.setattr(logger, "warning", logged.append)
    return logged


def test_keys_that_are_not_honoured_are_named(project, warnings):
    ignored = {"encryption": {"path": "./e.py:e"}, "ui": {"a": "./ui.tsx"}, "graph": "typo", "env": ".env"}
    load(project({**ONE, **ignored}, {"agent.py": named("one")}))
    assert [key in each for key, each in zip(ignored, warnings, strict=True)] == [True] * 4
    assert "stored as it is" in warnings[0]


def test_keys_for_the_build_and_empty_keys_cause_no_warning(project, warnings):
    built = {"python_version": "3.12", "image_distro": "wolfi", "pip_config_file": "pip.conf", "$schema": "x"}
    empty = {"dockerfile_lines": [], "ui": {}, "encryption": None, "store": {}, "http": None, "auth": None}
    load(project({**ONE, **built, **empty}, {"agent.py": named("one")}))
    assert warnings == []


@pytest.mark.parametrize(
    ("config", "code", "cause"),
    [
        (ONE, "import nothing_of_the_kind", "'小助手'.*No module named 'nothing_of_the_kind'"),
        (ONE, "def broken(:", "'小助手'.*SyntaxError"),
        (ONE, "raise SystemExit(1)", "'小助手'.*SystemExit"),
        (ONE, "other = 1", "'小助手'.*has no `graph`"),
        (ONE, "graph = 1", "'小助手'.*not int"),
        (ONE, "def graph(): raise KeyError('KEY')", "'小助手'.*KeyError"),
        (ONE, "async def graph(): return None", "'小助手'.*not NoneType"),
        (ONE, "def graph(model, tools): pass", "'小助手'.*a factory may take"),
        (ONE, "from langgraph.graph import StateGraph\ngraph = StateGraph(dict)", "'小助手'.*entrypoint"),
        ({"graphs": {"lost": "./lost.py:graph"}}, "", "'lost'.*no Python file"),
        ({"graphs": {"bare": "./agent.py"}}, "", "'bare'.*write it as"),
        ({"graphs": {"js": "./agent.ts:graph"}}, "", "'js'.*only Python"),
        ({"graphs": {}}, "", "must name at least one"),
        ({**ONE, "dependencies": ["./gone"]}, "", "./gone does not exist"),
        ('{"graphs": {"a": "./agent.py:graph",\n}}', "", "line [12]"),
        ('{"graphs": {"a": "x:y", "a": "x:z"}}', "", "`a` is given twice"),
        ("[]", "", "must hold a JSON object"),
    ],
)
def test_a_broken_config_fails_at_start_and_names_the_cause(project, config, code, cause):
    with pytest.raises(Misconfigured, match=cause):
        load(project(config, {"agent.py": dedent(code)}))


def answering(value):
    def answer(state):
        return {"answer": value}

    return graphs.chain(graphs.Review, answer)


def test_factories_of_every_kind_are_served(serve):
    calls = []

    def once_only():
        calls.append("built")
        return answering("plain").compile(checkpointer=InMemorySaver())

    async def once_only_async():
        return answering("async")

    def by_config(config):
        return answering(config["configurable"].get("tone"))

    async def by_runtime(server: ServerRuntime, config):
        return answering(
            [server.ensure_user().identity, server.access_context, server.execution_runtime is not None]
        )

    @asynccontextmanager
    async def managed(config):
        calls.append("opened")
        yield answering("managed")
        calls.append("closed")

    @contextmanager
    def managed_sync():
        yield answering("sync")

    factories = (once_only, once_only_async, by_config, by_runtime, managed, managed_sync)
    alice = sdk(serve({each.__name__: each for each in factories}))
    config = {"configurable": {"tone": "dry"}}
    answers = [run(alice, each.__name__, {}, each.__name__, config=config)["answer"] for each in factories]
    assert answers == ["plain", "async", "dry", ["alice", "threads.create_run", True], "managed", "sync"]
    assert calls.count("built") == 1 and calls.count("opened") == calls.count("closed") > 0
    assert len(alice.threads.get_history("once_only")) == 3


def test_a_factory_is_told_of_a_run_and_reaches_the_callers_store(serve):
    def by_flag(config):
        return answering("real" if config["configurable"]["__is_for_execution__"] else "empty")

    async def by_store(config):
        assert get_config()["configurable"]["thread_id"] == config["configurable"]["thread_id"]
        if not config["configurable"]["__is_for_execution__"]:
            return answering("empty")
        await get_store().aput(("settings",), "tone", {"is": "dry"})
        return answering((await get_client().store.get_item(["settings"], "tone"))["value"])

    alice = sdk(serve({"by_flag": by_flag, "by_store": by_store}))
    assert run(alice, "by_flag", {})["answer"] == "real"
    assert run(alice, "by_store", {}, "u")["answer"] == {"is": "dry"}
    assert alice.threads.get_state("u")["values"] == {"answer": {"is": "dry"}}


def test_a_factory_that_needs_its_config_gets_it_for_every_read(serve):
    def echo(config):
        prefix = config["configurable"]["prefix"]
        return graphs.chain(MessagesState, lambda state: {"messages": [("ai", prefix)]})

    app = serve({"echo": echo})
    with refused(422, "graph_not_built"):
        run(sdk(app), "echo", says("hi"))
    run(sdk(app), "echo", says("hi"), config={"configurable": {"prefix": "喂"}})
    assert sdk(app).threads.get("t")["values"]["messages"][-1]["content"] == "喂"
    assert [each["content"] for each in app.client().history()] == ["hi", "喂"]
    assert len(app.client().get("/me/export").json()["messages"]) == 2


class Item(BaseModel):
    name: str
    due: date


class Basket(BaseModel):
    items: list[Item] = []
    label: str = ""


def test_pydantic_state_and_the_functional_api_survive_a_pause(serve):
    def fill(state):
        return {"items": [Item(name="茶", due=date(2027, 1, 2))]}

    async def label(state):
        return {"label": f"{interrupt('Label?')} {state.items[0].due.year}"}

    @task
    def double(number):
        return number * 2

    @entrypoint()
    def workflow(number):
        return [double(number).result(), interrupt("And?")]

    served = {"basket": graphs.chain(Basket, fill, label), "workflow": workflow}
    alice = sdk(serve(served))
    run(alice, "basket", {})
    run(alice, "workflow", 21, "w")
    later = sdk(serve(served))
    assert resume(later, "basket", "礼物") == {
        "items": [{"name": "茶", "due": "2027-01-02"}],
        "label": "礼物 2027",
    }
    assert resume(later, "workflow", "是", "w") == [42, "是"]


def test_the_projects_own_classes_come_back_from_a_pause_as_themselves(serve, project):
    models = """
        import dataclasses, enum, pydantic

        class Quote(pydantic.BaseModel):
            amount: int

        @dataclasses.dataclass
        class Receipt:
            number: int

        class Size(enum.Enum):
            LARGE = "l"
    """
    flow = """
        from langgraph.func import entrypoint, task
        from langgraph.types import interrupt
        from quoting import Quote, Receipt, Size
        from threadkeep import once

        @task
        def quote():
            return [Quote(amount=5), Size.LARGE]

        @entrypoint()
        def flow(order):
            (quoted, size), receipt = quote().result(), once("pay", lambda: Receipt(7), key=order)
            return [interrupt("Ship?"), quoted.amount, size.name, receipt.number]
    """
    files = {"quoting.py": dedent(models), "flow.py": dedent(flow)}
    alice = sdk(serve(config=project({"graphs": {"flow": "./flow.py:flow"}}, files)))
    run(alice, "flow", "A-1")
    assert resume(alice, "flow", "yes") == ["yes", 5, "LARGE", 7]
