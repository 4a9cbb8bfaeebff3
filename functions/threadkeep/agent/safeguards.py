"""Keeps a misbehaving model from spoiling a thread."""

from collections.abc import Awaitable, Callable
from itertools import takewhile
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_function

from threadkeep.errors import Unavailable
from threadkeep.models.replies import is_cut_off, visible_text
from threadkeep.text import scrub

MAX_MODEL_CALLS = 25
OUT_OF_CALLS = (
    f"I stopped because this turn reached its limit of {MAX_MODEL_CALLS} model calls. Ask me to go on."
)


class Safeguards(AgentMiddleware):
    """Only wraps calls: a `before_*` or `after_*` hook would add a node, and a checkpoint to every turn."""

    def __init__(self) -> None:
        super().__init__()
        self._shown: dict[str, BaseTool] = {}

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any] | AIMessage:
        turn = takewhile(
            lambda message: not isinstance(message, HumanMessage), reversed(request.state["messages"])
        )
        if sum(isinstance(message, AIMessage) for message in turn) >= MAX_MODEL_CALLS:
            return AIMessage(OUT_OF_CALLS)
        response = await handler(request.override(tools=[self._as_shown(each) for each in request.tools]))
        for reply in response.result:
            if isinstance(reply, AIMessage):
                _make_storable(reply)
        return response

    def _as_shown(self, tool: BaseTool | dict[str, Any]) -> BaseTool | dict[str, Any]:
        """llama.cpp refuses a request whose `pattern` it cannot compile. The tool itself still checks its own."""
        if not isinstance(tool, BaseTool):
            return tool
        if tool.name not in self._shown:
            schema = _without_patterns(convert_to_openai_function(tool)["parameters"])
            self._shown[tool.name] = tool.model_copy(update={"args_schema": schema})
        return self._shown[tool.name]


def _without_patterns(schema: Any) -> Any:
    if isinstance(schema, list):
        return [_without_patterns(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    # Under `properties`, "pattern" is an argument's name, and its value is a schema.
    kept = (pair for pair in schema.items() if not (pair[0] == "pattern" and isinstance(pair[1], str)))
    return {name: _without_patterns(value) for name, value in kept}


def _make_storable(reply: AIMessage) -> None:
    """Raises for a reply of no use, so that the step is tried again and nothing of it is stored."""
    if reply.invalid_tool_calls or (reply.tool_calls and is_cut_off(reply)):
        raise Unavailable("The model's tool call was malformed.", code="model_bad_reply")
    if not reply.tool_calls and not visible_text(reply).strip():
        reply.content = _refusal(reply)
        if not reply.content:
            raise Unavailable("The model's reply was empty.", code="model_bad_reply")
    reply.content, reply.tool_calls = scrub(reply.content), scrub(reply.tool_calls)
    reply.additional_kwargs = scrub(reply.additional_kwargs)


def _refusal(reply: AIMessage) -> str:
    """Chat Completions has a field for it, and the Responses API a block."""
    places = [reply.additional_kwargs, *(each for each in reply.content if isinstance(each, dict))]
    return "".join(each.get("refusal") or "" for each in places)
