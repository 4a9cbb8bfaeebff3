"""Reads a chat front end's input as its user meant it, before the input policy judges it."""

from typing import Any

from threadkeep.approvals import records
from threadkeep.graphs import js_blocks
from threadkeep.graphs.messages import without_echoes
from threadkeep.identity import Caller
from threadkeep.runs.requests import RunRequest
from threadkeep.service.policies import input_policy
from threadkeep.service.threads.state_read import CheckpointAddress, ThreadState

Input = dict[str, Any]

# agent-chat-ui begins the ids of its placeholders so, and hides them.
_PLACEHOLDER = "do-not-render-"
_USER = ("human", "user")


def as_meant(
    state: ThreadState, caller: Caller, given: Input, request: RunRequest, place: CheckpointAddress
) -> Any:
    kept = given
    # Many front ends send the whole conversation with each new message.
    if not caller.operator and input_policy.may_steer(given):
        kept = state.inspect(
            lambda graph, config: without_echoes(graph, place.within(config), given), request=request
        )
    return js_blocks.readable(_without_placeholders(state, caller, kept))


def _without_placeholders(state: ThreadState, caller: Caller, given: Input) -> Input:
    """Leaves out the results that a client has made up for open calls, so that it may send a user's message.

    The engine closes those calls itself, with what really became of them.
    """
    messages = given.get("messages")
    if not (isinstance(messages, list) and messages and _role(messages[-1]) in _USER):
        return given
    others = [each for each in messages if _role(each) not in _USER]
    if not others or any(_role(each) != "tool" for each in others):
        return given
    marked = all(str(each.get("id")).startswith(_PLACEHOLDER) for each in others)
    # An operator may give a call its result. An end user who tries to, when nothing waits, is told that they cannot.
    if marked or (not caller.operator and records.waiting_on(state.engine.db, state.thread.key)):
        return {**given, "messages": [each for each in messages if _role(each) in _USER]}
    return given


def _role(message: Any) -> Any:
    return message.get("role", message.get("type")) if isinstance(message, dict) else None
