"""Agent Inbox's forms of an interrupt and of its answer, and what they mean in ours.

Such an interrupt is stored as a question whose answer is the inbox's list, and `records` shows it as the approval
of a call. Version 0.1.0 can deliver that, but of several requests it gives the graph only the first one's answer.
"""

import json
from typing import Any

Json = dict[str, Any]

_FLAGS = {
    "approve": "allow_accept",
    "reject": "allow_ignore",
    "edit": "allow_edit",
    "respond": "allow_respond",
}
_DECISIONS = {"accept": "approve", "ignore": "reject", "edit": "edit", "response": "respond"}
_UNANSWERED = "Left unanswered: the graph got fewer responses than it had requests."


def requests_in(value: Any) -> list[Json]:
    """Empty unless the whole of an interrupt's value is in the inbox's form."""
    requests = value if isinstance(value, list) else [value]
    return requests if all(map(_is_request, requests)) else []


def _is_request(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    asked, config = value.get("action_request"), value.get("config")
    return (
        isinstance(asked, dict)
        and isinstance(asked.get("action"), str)
        and isinstance(asked.get("args"), dict | None)
        and isinstance(config, dict)
        # Nobody could decide it otherwise.
        and any(map(config.get, _FLAGS.values()))
    )


def action_of(request: Json) -> Json:
    return {"name": request["action_request"]["action"], "args": request["action_request"].get("args") or {}}


def with_arguments(interrupt: Json) -> Json:
    """The inbox also shows the calls of LangChain's middleware, but looks for their `args` under `arguments`."""
    value = interrupt.get("value")
    calls = value.get("action_requests") if isinstance(value, dict) else None
    if not (isinstance(calls, list) and calls and isinstance(calls[0], dict) and "args" in calls[0]):
        return interrupt
    # It shows only the first.
    calls = [{"arguments": calls[0]["args"], **calls[0]}, *calls[1:]]
    return {**interrupt, "value": {**interrupt["value"], "action_requests": calls}}


def shown(row: Json) -> Json:
    """The fields in which a stored approval differs from how it is shown."""
    if row["origin"] != "interrupt" or row["answer_schema"] or not (requests := requests_in(row["value"])):
        return {}
    # An earlier version stored one approval, with no action, for any number of requests.
    if len(requests) > 1 and not row["action"]:
        return {}
    request = requests[row["position"]]
    description = request.get("description")
    return {
        "kind": "tool",
        "from_inbox": True,
        "action": row["action"] or action_of(request),
        "description": description if isinstance(description, str) and description else None,
        "allowed_decisions": [name for name, flag in _FLAGS.items() if request["config"].get(flag)],
        "decision": row["decision"] and _decision_in(row["decision"]),
    }


def _decision_in(stored: Json) -> Json:
    if stored["value"] == []:
        return {"type": "reject", "message": _UNANSWERED}
    if not (responses := responses_in(stored["value"])):
        return stored
    reason = {"message": stored["message"]} if "message" in stored else {}
    return {**as_decision(responses[0]), **reason}


def responses_in(answer: Any) -> list[Json]:
    """Whatever a graph could take for one of the inbox's responses."""
    items = answer if isinstance(answer, list) else [answer]
    return [each for each in items if isinstance(each, dict) and str(each.get("type")) in _DECISIONS]


def as_decision(response: Json) -> Json:
    kind, given = _DECISIONS[response["type"]], response.get("args")
    if kind == "edit":
        args = given.get("args") if isinstance(given, dict) else None
        return {"type": kind, "args": args if isinstance(args, dict) else {}}
    return {"type": kind, "value": given} if kind == "respond" else {"type": kind}


def as_response(action: Json, decision: Json) -> Json:
    kind = decision["type"]
    if kind == "reject":
        return {"type": "ignore", "args": None}
    if kind == "respond":
        said = decision["value"]
        return {
            "type": "response",
            "args": said if isinstance(said, str) else json.dumps(said, ensure_ascii=False),
        }
    request = {"action": action["name"], "args": decision.get("args", action["args"])}
    return {"type": "accept" if kind == "approve" else "edit", "args": request}
