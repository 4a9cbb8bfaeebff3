"""The scripted model's /v1/responses: OpenAI's Responses API, for a model that reasons before each reply."""

import json
import uuid

from tests.support.loopback import Response
from tests.support.providers import current_turn, pieces


def as_messages(items):
    """The input, in the form of Chat Completions, so that rules read both APIs alike."""
    messages = []
    for item in items:
        match item["type"]:
            case "message":
                messages.append({"role": item["role"], "content": item["content"]})
            case "function_call":
                if messages[-1]["role"] != "assistant":
                    messages.append({"role": "assistant", "content": None})
                function = {"name": item["name"], "arguments": item["arguments"]}
                messages[-1].setdefault("tool_calls", []).append(
                    {"id": item["call_id"], "function": function}
                )
            case "function_call_output":
                messages.append({"role": "tool", "tool_call_id": item["call_id"], "content": item["output"]})
    return messages


class ResponsesApi:
    def __init__(self):
        self._encrypted = {}  # By the reasoning item's id.
        self._reasoning_of = {}  # By the call's id.

    def refusal(self, request):
        items = request["input"]
        ids = [each["call_id"] for each in items if each["type"] == "function_call"]
        if len(set(ids)) < len(ids):
            return "Duplicate function call id in 'input'."
        sent = {each["id"]: each.get("encrypted_content") for each in items if each["type"] == "reasoning"}
        if any(self._encrypted.get(name) != content for name, content in sent.items()):
            return "The encrypted content could not be verified."
        for item in current_turn(items):
            if (needed := self._reasoning_of.get(item.get("call_id"))) and needed not in sent:
                return "A 'function_call' was provided without its required 'reasoning' item."
        return None

    def reply(self, request, message, usage):
        thought = {"type": "reasoning", "id": _new("rs"), "summary": [], "encrypted_content": _new("secret")}
        self._encrypted[thought["id"]] = thought["encrypted_content"]
        output = [thought]
        if message["content"] or message.get("refusal"):
            part = {"type": "output_text", "text": message["content"], "annotations": []}
            if message.get("refusal"):
                part = {"type": "refusal", "refusal": message["refusal"]}
            said = {"id": _new("msg"), "role": "assistant", "status": "completed", "content": [part]}
            output.append({"type": "message", **said})
        for call in message.get("tool_calls", []):
            self._reasoning_of[call["id"]] = thought["id"]
            output.append(
                {"type": "function_call", "id": _new("fc"), "call_id": call["id"], **call["function"]}
            )
        whole = {
            "id": _new("resp"),
            "object": "response",
            "created_at": 1700000000,
            "model": request["model"],
            "status": "completed",
            "text": request.get("text", {"format": {"type": "text"}}),
            "output": output,
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": {
                "input_tokens": usage["prompt_tokens"],
                "output_tokens": usage["completion_tokens"],
                "total_tokens": usage["total_tokens"],
                "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
                "output_tokens_details": {"reasoning_tokens": 1},
            },
        }
        return event_stream(_events(whole)) if request.get("stream") else Response.json(whole)


def event_stream(events):
    numbered = (each | {"sequence_number": number} for number, each in enumerate(events))
    lines = (f"event: {each['type']}\ndata: {json.dumps(each)}\n\n".encode() for each in numbered)
    return Response(200, lines, {"Content-Type": "text/event-stream"})


def _events(whole):
    yield {"type": "response.created", "response": {**whole, "status": "in_progress", "output": []}}
    blanks = {"reasoning": {"encrypted_content": "part"}, "message": {"content": []}}
    for index, item in enumerate(whole["output"]):
        at = {"output_index": index, "item_id": item["id"]}
        blank = blanks.get(item["type"], {"arguments": ""})
        yield {"type": "response.output_item.added", "output_index": index, "item": item | blank}
        for part in item.get("content", []):
            within = {**at, "content_index": 0, "logprobs": []}
            for piece in pieces(part.get("text", "")):
                yield {"type": "response.output_text.delta", **within, "delta": piece}
            kind = "response.refusal.done" if part["type"] == "refusal" else "response.output_text.done"
            yield {**part, "type": kind, **within}
        for piece in pieces(item.get("arguments", "")):
            yield {"type": "response.function_call_arguments.delta", **at, "delta": piece}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": "response.completed", "response": whole}


def _new(kind):
    return f"{kind}_{uuid.uuid4().hex}"
