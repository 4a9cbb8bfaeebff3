"""Assistants as MCP tools: their names, and the pages of their list."""

import re

from threadkeep import reply_size
from threadkeep.aws.telemetry import log_failure
from threadkeep.graphs.inputs import input_schema
from threadkeep.http.agents.calling_agent import ROOM, CallingAgent
from threadkeep.http.agents.json_rpc import INVALID_PARAMS, Json, RpcError
from threadkeep.http.paging import make_cursor, read_cursor
from threadkeep.service.assistants import Assistant, Fields, assistants_of, of_graph

GET_RESULT = "get_run_result"

_MAX_NAME, _MAX_ASSISTANTS, _PAGE = 128, 10_000, 100
_GET_RESULT_TOOL = {
    "name": GET_RESULT,
    "title": "Get a run's result",
    "description": (
        "Gives the result of an earlier call that was still running, or was waiting for a person. "
        "It starts nothing and decides nothing, so it is safe to call again."
    ),
    "inputSchema": {
        "type": "object",
        "properties": {
            "run_id": {"type": "string", "description": "The `run_id` that the earlier call gave."}
        },
        "required": ["run_id"],
    },
    "annotations": {"readOnlyHint": True, "idempotentHint": True, "openWorldHint": False},
}


def page(agent: CallingAgent, cursor: str | None) -> Json:
    [start] = read_cursor(cursor, int) if cursor else [0]
    named, tools, room = list(_reachable(agent).items()), list[Json](), ROOM
    end = start
    for name, assistant in named[start : start + _PAGE]:
        if tool := _tool(agent, name, assistant):
            room -= reply_size.of_json(tool)
            if tools and room < 0:
                break
            tools.append(tool)
        end += 1
    if end < len(named):
        return {"tools": tools, "nextCursor": make_cursor(end)}
    return {"tools": [*tools, _GET_RESULT_TOOL]}


def assistant_named(agent: CallingAgent, name: str) -> Assistant:
    """A graph's own assistant needs no search, as in a run."""
    found = _graphs_own(agent).get(name) or _reachable(agent).get(name)
    if found is None:
        raise RpcError(INVALID_PARAMS, f"Unknown tool: {name[:_MAX_NAME]}")
    return assistants_of(agent.engine, agent.caller).get(found.assistant_id)


def _reachable(agent: CallingAgent) -> dict[str, Assistant]:
    asked: Json = {"graph_id": None, "name": None, "metadata": {}, "limit": _MAX_ASSISTANTS, "offset": 0}
    found, _ = assistants_of(agent.engine, agent.caller).search(
        Fields(),
        sort_by="created_at",
        descending=False,
        limit=_MAX_ASSISTANTS,
        offset=0,
        select=["name"],
        allowed=agent.access.ask("assistants", "search", asked),
    )
    own = _graphs_own(agent)
    ids, own_ids = {each.assistant_id for each in found}, {each.assistant_id for each in own.values()}
    named = _named([each for each in found if each.assistant_id not in own_ids], own)
    return {name: each for name, each in named.items() if each.assistant_id in ids}


def _graphs_own(agent: CallingAgent) -> dict[str, Assistant]:
    return _named([of_graph(each) for each in agent.engine.graphs.ids], {})


def _named(assistants: list[Assistant], earlier: dict[str, Assistant]) -> dict[str, Assistant]:
    """The oldest keeps a name that several have. The others, and any with no Latin letter or digit, add their id."""
    named = dict(earlier)
    for each in assistants:
        name = re.sub(r"[^A-Za-z0-9_.-]", "", "_".join(each.name.split()))[:_MAX_NAME]
        if name in named or name == GET_RESULT or not name.strip("_.-"):
            suffix = each.assistant_id.replace("-", "")
            # Most providers refuse a name of over 64 characters.
            name = f"{name.strip('_.-')[: 63 - len(suffix)] or 'assistant'}_{suffix}"
        named.setdefault(name, each)
    return named


def _tool(agent: CallingAgent, name: str, listed: Assistant) -> Json | None:
    assistant = assistants_of(agent.engine, agent.caller).get(listed.assistant_id)
    try:
        schema = agent.describe(assistant, input_schema)
    except Exception as error:
        # Its graph has gone, or its factory fails. That must not hide the others.
        log_failure("An assistant was left out of the MCP tools", error)
        return None
    return {
        "name": name,
        "title": assistant.name,
        "description": assistant.description or f"Runs the assistant {assistant.name}.",
        "inputSchema": schema,
        # Whether a graph destroys anything is not known, so that hint is left at the protocol's cautious default.
        "annotations": {"readOnlyHint": False, "idempotentHint": False, "openWorldHint": True},
    }
