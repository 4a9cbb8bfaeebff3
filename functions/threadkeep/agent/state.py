"""The shipped agent's state. Stored threads depend on these channels and their reducers."""

from typing import Annotated, NotRequired, Required, TypedDict

from langchain.agents import AgentState
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.messages import AnyMessage
from langgraph.channels.delta import DeltaChannel

from threadkeep.compat.pregel import messages_delta_reducer

# A step stores only its new messages; the whole window is stored after this many changes.
SNAPSHOT_EVERY = 50


class Earlier(TypedDict):
    """What has left the window: the first `count` messages of a checkpoint on this branch, and all before."""

    summary: str
    checkpoint_id: str
    count: int


class State(AgentState[None]):
    messages: Required[
        Annotated[list[AnyMessage], DeltaChannel(messages_delta_reducer, snapshot_frequency=SNAPSHOT_EVERY)]
    ]
    earlier_messages: NotRequired[Annotated[Earlier, PrivateStateAttr]]
