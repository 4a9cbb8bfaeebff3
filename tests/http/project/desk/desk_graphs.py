from langgraph.graph import START, MessagesState, StateGraph

from threadkeep import Approver, gate


class State(MessagesState, total=False):
    user: dict
    has_token: bool


def look(state, config):
    user = config["configurable"]["langgraph_auth_user"]
    return {"user": user, "has_token": user.get("github_token") is not None}


def ask(state):
    gate("refund", {"amount": 5}, Approver(group="supervisors") if len(state["messages"]) > 1 else None)


whoami = StateGraph(State).add_node(look).add_edge(START, "look")
refund = StateGraph(State).add_sequence([ask, look]).add_edge(START, "ask")
