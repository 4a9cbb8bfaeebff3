"""Gets an object of a given shape from any chat model, whatever its server can enforce."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, TypeVar

from langchain_core.exceptions import ContextOverflowError, OutputParserException
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from pydantic import BaseModel, ValidationError

from threadkeep.models.provider_errors import from_provider
from threadkeep.models.replies import visible_text

Shape = TypeVar("Shape", bound=BaseModel)

# What each provider's class calls the limit on a reply's tokens.
LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "num_predict")
# How servers refuse a `response_format`.
_REFUSALS = (400, 404, 415, 422, 501)


def ask_for(
    shape: type[Shape], name: str, model: BaseChatModel, instructions: str, text: str, *, max_tokens: int
) -> Shape:
    """Raises `ValidationError` if the reply does not fit `shape`. A model with a limit of its own keeps it."""
    schema = _strict(shape.model_json_schema())
    # Also in words: many servers ignore the format, or enforce it without showing it to the model.
    told = f"{instructions}\n\nReply with one JSON object that follows this schema:\n{json.dumps(schema)}"
    messages = [("system", told), ("user", text)]

    def reply_of(model: BaseChatModel) -> AIMessage:
        if hasattr(model, "use_responses_api"):
            return _in_the_best_format(model, messages, {"name": name, "strict": True, "schema": schema})
        try:
            return model.with_structured_output(shape, include_raw=True).invoke(messages)["raw"]  # type: ignore[index,no-any-return]
        except OutputParserException:
            # A model that thinks first cannot be made to call a tool, and may answer in text.
            return model.invoke(messages)

    capped = _capped(model, max_tokens)
    try:
        return _parsed(shape, reply_of(capped))
    except Exception as error:
        if capped is model or not _has_no_room(error):
            raise
    # The server's own window is smaller than the cap, and bounds the reply.
    return _parsed(shape, reply_of(model))


def _capped(model: BaseChatModel, tokens: int) -> BaseChatModel:
    field = next((each for each in LIMITS if each in type(model).model_fields), None)
    if field is None:
        return model
    # Anthropic refuses a limit that is not above the budget for thinking.
    on_bedrock = (getattr(model, "additional_model_request_fields", None) or {}).get("thinking")
    thinking = (getattr(model, "thinking", None) or on_bedrock or {}).get("budget_tokens", 0)
    own = getattr(model, field) or 0
    # Some classes fill in the most that the model can give, which nobody chose.
    if own > thinking and own != (model.profile or {}).get("max_output_tokens"):
        return model
    return model.model_copy(update={field: tokens + thinking})


def _has_no_room(error: Exception) -> bool:
    # Bedrock's words are "The maximum tokens you requested exceeds the model limit".
    named = any(word in str(error) for word in (*LIMITS, "context", "maximum tokens"))
    return named and (failed := from_provider(error)) is not None and failed.status in _REFUSALS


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
    # What stands in a code fence comes before what the prose around it quotes.
    for part in (text.partition("```")[2], text):
        for found in _objects(part):
            with suppress(ValidationError):
                return shape.model_validate(found)
    return shape.model_validate_json(text)


def _objects(text: str) -> Iterator[Any]:
    """LangChain's own parser completes JSON that was cut off, and "allergic to pea" is not "to peanuts"."""
    decoder, end = json.JSONDecoder(strict=False), 0
    while (start := text.find("{", end)) >= 0:
        try:
            found, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError:
            end = start + 1
        else:
            yield found


def _strict(schema: Any) -> Any:
    """Structured output wants every field required and no defaults. We read replies more leniently."""
    if isinstance(schema, list):
        return [_strict(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    strict = {name: _strict(value) for name, value in schema.items() if name != "default"}
    if "properties" in schema:
        strict |= {"required": list(schema["properties"]), "additionalProperties": False}
    return strict
