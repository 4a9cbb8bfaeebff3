"""What the engine tells the code inside a graph about the run that it is part of."""

import threading
from collections import Counter
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NoReturn

from langgraph.config import get_config
from langgraph.errors import GraphInterrupt
from langgraph.runtime import get_runtime
from langgraph.types import Interrupt

from threadkeep.approvals.pauses import Pause
from threadkeep.approvals.records import Approval
from threadkeep.authoring.approved_call import ApprovedCall
from threadkeep.errors import Stopped
from threadkeep.identity import Caller
from threadkeep.jobs.backend import Backend
from threadkeep.runs.leases import Claim
from threadkeep.runs.usage.tally import UsageTally
from threadkeep.settings import Settings
from threadkeep.storage.database import Database
from threadkeep.storage.fence import Fence
from threadkeep.storage.serialization.serializer import Serializer

if TYPE_CHECKING:
    from threadkeep.files.prompts import Prompts
    from threadkeep.memory.messages.readable import Readable

_COUNTING = threading.Lock()


@dataclass(eq=False)
class CallScope:
    """One execution of a tool call or, with no `tool_call_id`, of a node."""

    tool_call_id: str | None = None
    args: dict[str, Any] | None = None
    # Set once ApprovalMiddleware has let this call through.
    approved_call: ApprovedCall | None = None
    seen: Counter[str] = field(default_factory=Counter)

    def count(self, what: str) -> int:
        """Tells two identical calls in one scope apart, in the same way on every attempt."""
        with _COUNTING:
            self.seen[what] += 1
            return self.seen[what]

    def reach_gate(self, name: str) -> "GateCall":
        gate_call = GateCall(self, name)
        GATES.set((*GATES.get(), gate_call))
        return gate_call

    def consent_for(self, name: str) -> "GateCall | None":
        """The word on which a `once` acts: the first unspent approval of its name, or else the latest gate's."""
        reached = [each for each in GATES.get() if each.scope is self]
        with _COUNTING:
            for each in reached:
                if each.name == name and each.approval and not each.spent:
                    each.spent = True
                    return each
        return reached[-1] if reached and reached[-1].approval else None


@dataclass
class GateCall:
    """One call of `gate`. It has an approval, and the approved arguments, once the gate has been passed."""

    scope: CallScope
    name: str
    approval: Approval | None = None
    args: dict[str, Any] | None = None
    # Gives the keys of the people whom the gate excludes. A closed approval no longer has them.
    excluded: Callable[[], list[str]] = list
    spent: bool = False


@dataclass
class RunContext:
    backend: Backend
    claim: Claim
    serde: Serializer
    # Asks for the wake-up that rescues this run if its process dies.
    arm_rescue: Callable[[], None]
    rewound: bool = False
    # The `reference` of each memory that the model was given.
    memories_used: list[str] = field(default_factory=list)
    # By interrupt id. Kept apart from the interrupt's value, so that no value can pose as one of ours.
    pauses: dict[str, Pause] = field(default_factory=dict)
    # Closed approvals that this run delivers, and the ids of those that a gate has read.
    answers: list[Approval] = field(default_factory=list)
    answers_read: set[str] = field(default_factory=set)
    usage: UsageTally = field(init=False)
    # Made when a model is first sent a file.
    prompts: "Prompts | None" = None
    # Asks the project's auth handlers, if it has any.
    readable_threads: "Callable[[], Readable] | None" = None
    used_ledger: bool = False
    calls_in_flight: set[str] = field(default_factory=set)
    # Why the attempt must end in an error or a hand-over, however its graph ends.
    fault: Exception | None = None
    _stopped: bool = False
    _lock: threading.Lock = field(default_factory=threading.Lock)
    _nodes: dict[tuple[str, int], CallScope] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.usage = UsageTally(self.backend, self.claim)

    @property
    def db(self) -> Database:
        return self.backend.db

    @property
    def settings(self) -> Settings:
        return self.backend.settings

    @property
    def caller(self) -> Caller:
        return self.claim.caller

    @property
    def fence(self) -> Fence:
        return self.claim.fence

    def pause(self, pause: Pause) -> NoReturn:
        """Interrupts the graph. Unlike `interrupt()`, this leaves the order of a node's other answers alone."""
        self.pauses[pause.interrupt_id] = replace(pause, task=task_path())
        raise GraphInterrupt((Interrupt(pause.value, id=pause.interrupt_id),))

    def scope(self) -> CallScope:
        if (tool := TOOL_CALL.get()) and tool[0] == task_path():
            return tool[1]
        return self._nodes.setdefault((task_path(), node_attempt()), CallScope())

    def fail(self, fault: Exception) -> NoReturn:
        """Ends the attempt from inside a node. One that could catch the fault might take it for a failed payment."""
        self.fault = self.fault or fault
        self.stop()
        raise Stopped

    def raise_if_stopped(self) -> None:
        if self._stopped:
            raise Stopped

    def begin_call(self, token: str) -> None:
        with self._lock:
            self.raise_if_stopped()
            self.calls_in_flight.add(token)

    def end_call(self, token: str) -> None:
        self.calls_in_flight.discard(token)

    def stop(self) -> bool:
        """Lets no more effects start. True once those under way have been recorded."""
        with self._lock:
            self._stopped = True
            return not self.calls_in_flight


RUN: ContextVar[RunContext] = ContextVar("threadkeep_run")
# With its task's path, since the nodes of a graph that a tool calls inherit the variable.
TOOL_CALL: ContextVar[tuple[str, CallScope] | None] = ContextVar("threadkeep_tool_call", default=None)
# Not kept in the CallScope, since a node's parallel coroutines must not see each other's gates and keys.
GATES: ContextVar[tuple[GateCall, ...]] = ContextVar("threadkeep_gates", default=())
# The effect under way: its task's path, its key, and what this call of it has counted.
EFFECT: ContextVar[tuple[str, str, CallScope] | None] = ContextVar("threadkeep_effect", default=None)


def task_path() -> str:
    """Names the running task. A replay or fork gives the same node another path."""
    return str(get_config()["configurable"].get("checkpoint_ns", ""))


def node_attempt() -> int:
    """More than 1 when the node's own retry policy has started it again."""
    info = get_runtime().execution_info
    return info.node_attempt if info else 1


def current_run() -> RunContext:
    try:
        return RUN.get()
    except LookupError:
        raise RuntimeError(
            "This works only inside a graph that Threadkeep is running. Serve the graph with `threadkeep dev`."
        ) from None


def caller() -> Caller:
    """The owner of the thread, as their token described them when the turn began."""
    return current_run().caller
