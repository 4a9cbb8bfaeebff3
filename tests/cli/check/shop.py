"""A project with one graph for each way to wait. `CHANGES` are the edits that a later deployment has made."""

import functools
from dataclasses import dataclass
from typing import Annotated, Any, TypedDict

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, HumanInTheLoopMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.channels.delta import DeltaChannel
from langgraph.func import entrypoint, task
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.types import Send, interrupt
from langgraph_sdk.runtime import ServerRuntime

import threadkeep
from threadkeep import ApprovalMiddleware, agate, gate

CHANGES = set()
RAN = []


def line(name, node, state=MessagesState, **options):
    return StateGraph(state).add_node(name, node).add_edge(START, name).compile(**options)


def renamed(name):
    return f"{name}_2" if name in CHANGES else name


def idle(state):
    RAN.append("idle")


def asks(state):
    RAN.append("asks")
    gate("pay", {"note": "SECRET"})


def asks_another(state):
    gate("refund", {})


def questions(state):
    interrupt("SECRET?")


def gated(node):
    return idle if "gates" in CHANGES else node


plain = line(renamed("node"), gated(asks))
question = line("ask", gated(questions))
other_gate = line("pay", asks_another if "gates" in CHANGES else asks)
stop = line(renamed("node"), idle, interrupt_before=[renamed("node")])
nested = line("outer", line("middle", plain))
stateful = line("outer", line(renamed("node"), gated(asks), checkpointer=True))
called = line("outer", lambda state: plain.invoke(state))
sent = StateGraph(MessagesState).add_node(renamed("node"), gated(asks))
sent.add_conditional_edges(START, lambda state: [Send(renamed("node"), state)] * 2)
beside = StateGraph(MessagesState).add_node("a", gated(asks)).add_node("b", asks)
beside.add_edge(START, "a").add_edge(START, "b")


def per_config(config):
    return line(renamed("node"), gated(asks))


def per_runtime(runtime: ServerRuntime):
    return line("pay", asks if runtime.execution_runtime else idle)


def unbuildable(config):
    if "gates" in CHANGES:
        raise KeyError("SECRET")
    return line("pay", asks)


@dataclass
class Order:
    count: int
    if "fields" in CHANGES:
        currency: str


class Ordered(TypedDict):
    order: Any


class Logged(TypedDict):
    order: Annotated[list, DeltaChannel(lambda old, new: [*(old or []), *new])]


def holding(state):
    steps = [("take", lambda state: {"order": Order(1)}), ("rest", idle), ("pay", lambda state: asks(state))]
    return StateGraph(state).add_sequence(steps).add_edge(START, "take").compile()


typed, delta, typed_inside = holding(Ordered), holding(Logged), line("outer", holding(Ordered))
if "class" in CHANGES:
    del Order


@task(name=renamed("task"))
def reserve():
    RAN.append("reserve")
    return 1


@task
def confirm():
    return interrupt("SECRET?")


def flow(given):
    reserve().result()
    return confirm().result()


flow.__name__ = renamed("flow")
functional = entrypoint()(flow)
functional_inside = line("outer", functional)
tasks_in_node = line("outer", line("n", lambda state: flow({}) and None, checkpointer=True))


class Model(BaseChatModel):
    @property
    def _llm_type(self):
        return "calls pay"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *arguments, **options):
        calls = [{"name": "pay", "args": {"note": "SECRET"}, "id": "1"}] if len(messages) == 1 else []
        return ChatResult(generations=[ChatGeneration(message=AIMessage("Done", tool_calls=calls))])


@tool(renamed("pay"))
def pay(note: str) -> str:
    """Pays."""
    RAN.append("pay")
    return "paid"


@tool(renamed("pay"))
def pay_with_gate(note: str) -> str:
    """Pays."""
    return str(ASKS({}))


class Supplies(AgentMiddleware):
    async def awrap_tool_call(self, request, handler):
        return await handler(request.override(tool=tool("pay")(pay.func)))


ASKS = gated(asks)
LISTED = ["refund"] if "gates" in CHANGES else [renamed("pay")]
ours = create_agent(Model(), [pay], middleware=[ApprovalMiddleware(LISTED)])
batch = create_agent(Model(), [pay], middleware=[HumanInTheLoopMiddleware(dict.fromkeys(LISTED, True))])
per_call = create_agent(
    Model(),
    [pay],
    middleware=[HumanInTheLoopMiddleware(dict.fromkeys(LISTED, True), interrupt_mode="per_call")],
)
in_tool = create_agent(Model(), [pay_with_gate])
supplied = create_agent(Model(), [], middleware=[Supplies(), ApprovalMiddleware(["pay"])])


# Each of these reaches its gate in a way of its own, and never changes.
def by_module(state):
    threadkeep.gate(name="pay", args={})


def by_local_import(state):
    from threadkeep import gate as check

    check("pay", {})


def by_computed_name(state):
    gate("p" + "ay"[: len(state) + 5], {})


def by_globals(state):
    globals()["as" + "ks"[: len(state) + 5]](state)


async def by_coroutine(state):
    await agate("pay", {})


def decorated(node):
    @functools.wraps(node)
    def wrapper(state):
        asks(state)
        return node(state)

    return wrapper


@dataclass
class Clerk:
    def approve(self):
        return gate("pay", {})

    def __call__(self, state):
        self.approve()


TABLE = {"key": [asks]}
by_decorator = line("n", decorated(idle))
by_object = line("n", Clerk())
by_partial = line("n", functools.partial(lambda check, state: check(state), asks))
by_table = line("n", lambda state: TABLE["key"][0](state))
by_edge = StateGraph(MessagesState).add_node("n", idle).add_edge(START, "n")
by_edge.add_conditional_edges("n", lambda state: asks(state) or END)
by_state = StateGraph(Ordered).add_edge(START, "hire")
by_state.add_sequence(
    [("hire", lambda state: {"order": Clerk()}), ("n", lambda state: state["order"].approve() and None)]
)
by_new_graph = line("n", lambda state: line("inner", asks).invoke(state))
by_module, by_local_import, by_computed_name, by_globals, by_coroutine = (
    line("n", each) for each in (by_module, by_local_import, by_computed_name, by_globals, by_coroutine)
)
