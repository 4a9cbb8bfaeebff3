"""Sees every tool call of a run begin, whatever graph or middleware makes it."""

from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.tools import ToolException
from langgraph.prebuilt.tool_node import ToolInvocationError

from threadkeep.approvals import resume_plan
from threadkeep.approvals.records import Approval
from threadkeep.authoring import gate
from threadkeep.authoring.context import TOOL_CALL, CallScope, RunContext, task_path


class NotRun(ToolInvocationError):
    """Ends a tool call with an error result. `ToolNode` does that for this class, and fails the run for others."""

    def __init__(self, message: str) -> None:
        ToolException.__init__(self, message)
        self.message = message


def refusal(name: str, reason: str | None) -> str:
    because = f" Reason: {reason}" if reason else ""
    return (
        f"The call to `{name}` was rejected and did not run.{because}\nDo not retry it unless the user asks."
    )


def outcome_of(approval: Approval) -> str:
    """What to tell the model about a call that may not run as the model made it."""
    verdict, name = resume_plan.verdict(approval), (approval.action or {})["name"]
    if verdict["type"] == "edit":
        return refusal(name, "the approver changed its arguments, and the change could not be applied.")
    if verdict["type"] == "respond":
        return refusal(name, f"the approver answered in its place: {resume_plan.as_text(verdict['value'])}")
    return refusal(name, verdict.get("message"))


class ToolCallback(BaseCallbackHandler):
    """Tells `gate` and `once` which tool call they are in, and holds back calls that have slipped past a person."""

    run_inline = True
    raise_error = True
    ignore_llm = ignore_chat_model = ignore_chain = ignore_retriever = ignore_retry = ignore_custom_event = (
        True
    )

    def __init__(self, run: RunContext) -> None:
        self._run = run

    def on_tool_start(self, serialized: dict[str, Any], input_str: str, **details: Any) -> None:
        tool_call_id, args = details.get("tool_call_id"), details.get("inputs")
        if tool_call_id is None:
            return
        current = TOOL_CALL.get()
        if (
            current
            and (approved_call := current[1].approved_call)
            and (current[0], current[1].tool_call_id) == (task_path(), tool_call_id)
        ):
            if not approved_call.admits(serialized.get("name"), args, details.get("parent_run_id")):
                raise NotRun("The call did not run, because a middleware changed it after it was approved.")
            return
        action = {"name": serialized.get("name"), "args": args}
        self._hold_back_if_refused(tool_call_id, action)
        if self._run.rewound:
            self._ask_if_replayed(tool_call_id, action)
        TOOL_CALL.set((task_path(), CallScope(tool_call_id, args)))

    def _hold_back_if_refused(self, tool_call_id: str, action: dict[str, Any]) -> None:
        """Such a call gets this far only if a deployment removed its middleware while it waited."""
        # A batched interrupt does not give the ids of its calls.
        answers = [
            each
            for each in self._run.answers
            if each.origin in ("middleware", "batch", "per_call")
            and each.action == action
            and each.tool_call_id in (None, tool_call_id)
        ]
        verdicts = [resume_plan.verdict(each) for each in answers]
        if answers and not any(
            each["type"] == "approve" or each.get("args") == action["args"] for each in verdicts
        ):
            raise NotRun(outcome_of(answers[0]))

    def _ask_if_replayed(self, tool_call_id: str, action: dict[str, Any]) -> None:
        """LangChain's batched middleware asks a step before the tool runs, so a branch can start in between."""
        name, args = action["name"], action["args"] or {}
        if resume_plan.lacks_batch_approval(self._run.db, self._run.claim, name, args):
            decision = gate.ask(
                CallScope(tool_call_id).reach_gate(name), "ledger", args, None, ("approve", "reject")
            )
            if not decision:
                raise NotRun(refusal(name, decision.message))
