"""Gets an object of a given shape from any chat model, whatever its server can enforce."""

import json
from contextlib import suppress
from typing import Any, TypeVar

from langchain_core.exceptions import ContextOverflowError
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.utils.json import parse_json_markdown
from pydantic import BaseModel, ValidationError

from threadkeep.models.replies import visible_text

Shape = TypeVar("Shape", bound=BaseModel)

# What each provider's class calls the limit on a reply's tokens.
_LIMITS = ("max_tokens", "max_output_tokens", "num_predict")
# How servers refuse a `response_format`.
_REFUSALS = (400, 404, 415, 422, 501)


def ask_for(
    shape: type[Shape], name: str, model: BaseChatModel, instructions: str, text: str, *, max_tokens: int
) -> Shape:
    """Raises `ValidationError` if the reply does not fit `shape`. A model with a larger `max_tokens` keeps it."""
    schema = _strict(shape.model_json_schema())
    # Also in words: many servers ignore the format, or enforce it without showing it to the model.
    told = f"{instructions}\n\nReply with one JSON object that follows this schema:\n{json.dumps(schema)}"
    messages, model = [("system", told), ("user", text)], _limited(model, max_tokens)
    reply: AIMessage
    if hasattr(model, "use_responses_api"):
        reply = _in_the_best_format(model, messages, {"name": name, "strict": True, "schema": schema})
    else:
        reply = model.with_structured_output(shape, include_raw=True).invoke(messages)["raw"]  # type: ignore[index]
    return _parsed(shape, reply)


def _limited(model: BaseChatModel, tokens: int) -> BaseChatModel:
    field = next((each for each in _LIMITS if each in type(model).model_fields), None)
    if field is None:
        return model
    own = getattr(model, field) or 0
    # Some classes fill in the most that the model can give, which nobody chose.
    chosen = 0 if own == (model.profile or {}).get("max_output_tokens") else own
    return model.model_copy(update={field: max(chosen, tokens)})


def _in_the_best_format(
    model: BaseChatModel, messages: list[tuple[str, str]], schema: dict[str, Any]
) -> AIMessage:
    """For OpenAI's client and those built on it. A refusal costs no tokens, so none is remembered."""
    for wanted in ({"type": "json_schema", "json_schema": schema}, {"type": "json_object"}):
        try:
            return model.invoke(messages, response_format=wanted)
        except Exception as error:
            if isinstance(error, ContextOverflowError) or getattr(error, "status_code", 0) not in _REFUSALS:
                raise
            if "max_completion_tokens" in str(error) and getattr(model, "plain_max_tokens", False):
                # One of OpenAI's models, under a name that a gateway gave it.
                renamed = model.model_copy(update={"plain_max_tokens": False})
                return _in_the_best_format(renamed, messages, schema)
    return model.invoke(messages)


def _parsed(shape: type[Shape], reply: AIMessage) -> Shape:
    if reply.tool_calls:
        return shape.model_validate(reply.tool_calls[0]["args"])
    with suppress(ValidationError):
        # Bare JSON is taken as it is, whatever tags its strings hold.
        return shape.model_validate_json(reply.text)
    text = visible_text(reply)
    with suppress(json.JSONDecodeError):
        text = json.dumps(parse_json_markdown(text, parser=_first_object))
    return shape.model_validate_json(text)


def _first_object(text: str) -> Any:
    """LangChain's own parser completes JSON that was cut off, and "allergic to pea" is not "to peanuts"."""
    found, _ = json.JSONDecoder(strict=False).raw_decode(text, max(text.find("{"), 0))
    if not (found and isinstance(found, dict)):
        raise json.JSONDecodeError("Not an object", text, 0)
    return found


def _strict(schema: Any) -> Any:
    """Structured output wants every field required and no defaults. We read replies more leniently."""
    if isinstance(schema, list):
        return [_strict(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    closed = (
        {"required": list(schema["properties"]), "additionalProperties": False}
        if "properties" in schema
        else {}
    )
    return {name: _strict(value) for name, value in schema.items() if name != "default"} | closed
