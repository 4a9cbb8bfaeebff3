"""Gives a reply of the Responses API a string as its `content`, as a reply of Chat Completions has.

Graphs and clients read `content` as text, and other servers refuse these items. So the items ride in
`additional_kwargs`, and are put back only for the server that gave them.
"""

import json
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from threadkeep.models.reasoning import ITEMS, SERVER


def set_aside(reply: BaseMessage) -> None:
    """Also for each chunk of a stream: lists add up by `index` wherever they are."""
    if not isinstance(reply.content, list):
        return
    items, reply.content = reply.content, str(reply.text)
    if items:
        reply.additional_kwargs[ITEMS] = items
    if refusal := "".join(each.get("refusal") or "" for each in items if isinstance(each, dict)):
        reply.additional_kwargs["refusal"] = refusal


def put_back(message: BaseMessage, server: str) -> BaseMessage:
    """The text and the calls are the message's own, which may have been edited or shortened since."""
    items: list[Any] = message.additional_kwargs.get(ITEMS) or []
    if not (items and isinstance(message, AIMessage) and message.response_metadata.get(SERVER) == server):
        return message
    content = [each for each in items if each.get("type") != "function_call"]
    if "".join(each.get("text") or "" for each in content if each.get("type") == "text") != message.text:
        content = [each for each in content if each.get("type") not in ("text", "refusal")]
        content += [{"type": "text", "text": str(message.text)}] if message.text else []
    given = {each.get("call_id"): each for each in items if each.get("type") == "function_call"}
    for call in message.tool_calls:
        if item := given.get(call["id"]):
            arguments = json.dumps(call["args"], ensure_ascii=False)
            content.append({**item, "name": call["name"], "arguments": arguments})
    return message.model_copy(update={"content": content, "additional_kwargs": {}})
