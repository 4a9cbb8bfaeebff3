"""/mcp: the Model Context Protocol over Streamable HTTP, with no session."""

import base64
import contextlib
from importlib.metadata import version

from anyio import to_thread
from fastapi import APIRouter, Response
from fastapi.responses import JSONResponse
from starlette.datastructures import Headers

from threadkeep.http.agents import json_rpc, mcp_tools
from threadkeep.http.agents.calling_agent import CallingAgent, TheAgent
from threadkeep.http.agents.json_rpc import INVALID_PARAMS, Call, Json, Params, Refusal, RpcError
from threadkeep.http.agents.mcp_calls import ToolCall, call_tool
from threadkeep.http.parameters import IdempotencyKey

router = APIRouter(tags=["agents"])

# A client agrees on one of these with `initialize`.
HANDSHAKE_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
# In these, each request says its own version.
ENVELOPE_VERSIONS = ("2026-07-28",)
HEADER_MISMATCH, UNSUPPORTED_VERSION = -32020, -32022

_META = "io.modelcontextprotocol/"
_CAPABILITIES = {"tools": {"listChanged": False}}
# A list depends on who asks, and an operator may add an assistant at any time.
_NOT_CACHED = {"cacheScope": "private", "ttlMs": 0}
_DOCUMENTED = json_rpc.documented({"method": "tools/list"}, 400, 404)
_DOCUMENTED["responses"][202] = {"description": "A notification was received."}


class Initialize(Params):
    protocol_version: str = ""


class ListTools(Params):
    cursor: str | None = None


@router.post("/mcp/", include_in_schema=False)
@router.post("/mcp", **_DOCUMENTED)
async def serve_mcp(agent: TheAgent, idempotency_key: IdempotencyKey = None) -> Response:
    """Each assistant is a tool."""
    try:
        call = await Call.read(agent.request)
    except RpcError as error:
        return JSONResponse(error.message(None), 400)
    if call.id is None or call.method is None:
        return Response(status_code=202)
    try:
        return JSONResponse(call.result(await _answer(agent, call, idempotency_key)))
    except RpcError as error:
        return error.response(call.id)
    except Exception as error:
        refusal = Refusal.of(error)
        return refusal.as_rpc({"code": refusal.code}).response(call.id)


async def _answer(agent: CallingAgent, call: Call, key: str | None) -> Json:
    in_envelope = _has_envelope(call, agent.request.headers)
    server = {"name": "Threadkeep", "version": version("threadkeep")}
    result: Json
    match call.method:
        case "initialize":
            asked = call.parsed(Initialize).protocol_version
            agreed = asked if asked in HANDSHAKE_VERSIONS else HANDSHAKE_VERSIONS[-1]
            return {"protocolVersion": agreed, "capabilities": _CAPABILITIES, "serverInfo": server}
        case "ping" if not in_envelope:
            return {}
        case "server/discover" if in_envelope:
            result = {"supportedVersions": ENVELOPE_VERSIONS, "capabilities": _CAPABILITIES, **_NOT_CACHED}
        case "tools/list":
            result = await to_thread.run_sync(mcp_tools.page, agent, call.parsed(ListTools).cursor)
            result |= _NOT_CACHED if in_envelope else {}
        case "tools/call":
            result = await call_tool(agent, call.parsed(ToolCall), key, has_rounds=in_envelope)
        case _:
            raise call.unknown_method(404 if in_envelope else 200)
    if not in_envelope:
        return result
    return {
        "resultType": "complete",
        **result,
        "_meta": {**result.get("_meta", {}), f"{_META}serverInfo": server},
    }


def _has_envelope(call: Call, headers: Headers) -> bool:
    """Raises if the headers say something else than the body: a proxy may have let the request pass by those."""
    meta = call.params.get("_meta") if isinstance(call.params, dict) else None
    in_body = meta.get(f"{_META}protocolVersion") if isinstance(meta, dict) else None
    in_header = headers.get("mcp-protocol-version")
    if call.method == "initialize" or {str(each) for each in (in_body, in_header) if each} <= {
        *HANDSHAKE_VERSIONS
    }:
        return False
    if (asked := in_body or in_header) not in ENVELOPE_VERSIONS:
        known = {"supported": [*HANDSHAKE_VERSIONS, *ENVELOPE_VERSIONS], "requested": str(asked)[:100]}
        raise RpcError(
            UNSUPPORTED_VERSION, "This version of the protocol is not supported.", known, status=400
        )
    if in_body is None:
        raise RpcError(INVALID_PARAMS, f"`params._meta` must have `{_META}protocolVersion`.", status=400)
    expected = {"MCP-Protocol-Version": in_body, "Mcp-Method": call.method}
    if call.method == "tools/call":
        expected["Mcp-Name"] = call.params.get("name")
    for name, value in expected.items():
        if _decoded(headers.get(name)) != value:
            raise RpcError(HEADER_MISMATCH, f"The header `{name}` must say what the body says.", status=400)
    return True


def _decoded(header: str | None) -> str | None:
    if header and header.startswith("=?base64?") and header.endswith("?="):
        with contextlib.suppress(ValueError):
            return base64.b64decode(header[len("=?base64?") : -2], validate=True).decode()
    return header
