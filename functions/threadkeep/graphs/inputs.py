"""What a graph takes as input, in a form that a model can fill in."""

import json
from dataclasses import dataclass
from typing import Any

from threadkeep.graphs import describe
from threadkeep.graphs.factories import Graph
from threadkeep.graphs.messages import converts_messages

Schema = dict[str, Any]

# The one argument of a graph whose input is not an object.
WHOLE = "input"


@dataclass(frozen=True)
class Inputs:
    # None if the input has no fields of its own, as with a plain `dict` or the functional API.
    fields: frozenset[str] | None
    # Those whose reducer makes messages of what it is given.
    message_fields: frozenset[str] = frozenset()
    is_object: bool = True

    @property
    def takes_messages(self) -> bool:
        return self.is_object and (self.fields is None or "messages" in self.fields)

    def unknown(self, given: dict[str, Any]) -> list[str]:
        """The keys that LangGraph would drop without a word."""
        known = self.fields if self.is_object else {WHOLE}
        return [] if known is None else [name for name in given if name not in known]

    def of(self, given: dict[str, Any]) -> Any:
        """The graph's input, from an object that follows `input_schema`."""
        if not self.is_object:
            return given.get(WHOLE)
        return {
            name: [{"role": "user", "content": value}]
            if name in self.message_fields and isinstance(value, str)
            else value
            for name, value in given.items()
        }


def inputs_of(graph: Graph) -> Inputs:
    builder = getattr(graph, "builder", None)
    if builder is None or "__root__" in (fields := builder.schemas[builder.input_schema]):
        return Inputs(None, is_object=_is_object(describe.input_schema(graph) or {}))
    with_messages = (name for name in fields if converts_messages(graph.channels.get(name)))
    return Inputs(frozenset(fields), frozenset(with_messages))


def input_schema(graph: Graph) -> Schema:
    """Always of an object. A list of LangChain's messages, whose own schema fills pages, is one user's message."""
    inputs = inputs_of(graph)
    schema = describe.input_schema(graph) or {
        "properties": {name: {} for name in sorted(inputs.fields or ())}
    }
    definitions = schema.pop("$defs", {})
    if not inputs.is_object:
        schema = {"properties": {WHOLE: schema}, "required": [WHOLE]}
    for name, field in schema.get("properties", {}).items():
        if name in inputs.message_fields and _refers_to(field, "HumanMessage"):
            text = {"type": "string", "title": field.get("title", name)}
            schema["properties"][name] = {**text, "description": "What the user says to the agent."}
    used: Schema = {}
    while more := [name for name in definitions if _refers_to([schema, used], name)]:
        used |= {name: definitions.pop(name) for name in more}
    return {**schema, "type": "object", **({"$defs": used} if used else {})}


def _is_object(schema: Schema) -> bool:
    return schema.get("type", "object") == "object" and "anyOf" not in schema


def _refers_to(part: Any, definition: str) -> bool:
    return json.dumps(f"#/$defs/{definition}") in json.dumps(part)
