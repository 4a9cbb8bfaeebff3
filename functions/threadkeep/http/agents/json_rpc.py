"""JSON-RPC 2.0, as both protocols use it: one request in each POST."""

import json
from dataclasses import dataclass
from typing import Any, TypeVar

from fastapi import Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic.alias_generators import to_camel

from threadkeep.http import problems
from threadkeep.text import scrub

Json = dict[str, Any]
RequestId = str | int | float | None

PARSE_ERROR, INVALID_REQUEST, METHOD_NOT_FOUND = -32700, -32600, -32601
INVALID_PARAMS, INTERNAL_ERROR = -32602, -32603

_MAX_ID = 1000
_MESSAGE = {"schema": {"type": "object", "required": ["jsonrpc"]}}
_REQUEST = {
    "type": "object",
    "required": ["jsonrpc", "method"],
    "properties": {
        "jsonrpc": {"const": "2.0"},
        "id": {"type": ["string", "integer"]},
        "method": {"type": "string"},
        "params": {"type": "object"},
    },
}


def documented(example: Json, *statuses: int) -> Json:
    """The arguments of a route that takes JSON-RPC, and may send an error of its own with these statuses."""
    content = {"application/json": {"schema": _REQUEST, "example": {"jsonrpc": "2.0", "id": 1, **example}}}
    error = {"description": "A JSON-RPC error.", "content": {"application/json": _MESSAGE}}
    result = {"description": "A JSON-RPC result or error.", "content": {"application/json": _MESSAGE}}
    return {
        "openapi_extra": {"requestBody": {"required": True, "content": content}},
        "responses": {200: result, **dict.fromkeys((*statuses, 403, 429, 500, 503), error)},
    }


class RpcError(Exception):
    def __init__(
        self, code: int, message: str, data: Any = None, *, status: int = 200, headers: Json | None = None
    ) -> None:
        super().__init__(message)
        self.code, self.data, self.status, self.headers = code, data, status, headers

    def message(self, request_id: RequestId) -> Json:
        data = {} if self.data is None else {"data": self.data}
        return scrub(
            {"jsonrpc": "2.0", "id": request_id, "error": {"code": self.code, "message": str(self), **data}}
        )

    def response(self, request_id: RequestId) -> JSONResponse:
        return JSONResponse(self.message(request_id), self.status, self.headers)


@dataclass(frozen=True)
class Refusal:
    """Any error, as the other routes would have put it."""

    status: int
    code: str
    detail: str
    headers: dict[str, str]

    @classmethod
    def of(cls, error: Exception) -> "Refusal":
        response = problems.response_for(error)
        problem = json.loads(bytes(response.body))
        headers = {name: value for name, value in response.headers.items() if not name.startswith("content-")}
        return cls(response.status_code, problem["code"], problem["detail"], headers)

    def as_rpc(self, data: Any) -> RpcError:
        """What is not about the parameters keeps its HTTP status, which clients and proxies act on."""
        if self.status in (404, 409, 410, 422):
            return RpcError(INVALID_PARAMS, self.detail, data)
        code = INTERNAL_ERROR if self.status == 429 or self.status >= 500 else INVALID_REQUEST
        return RpcError(code, self.detail, data, status=self.status, headers=self.headers)


class Params(BaseModel):
    """Unknown fields are ignored, since a later revision of the protocol may add some."""

    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True)

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, data: Any) -> Any:
        return (
            {key: each for key, each in data.items() if each is not None} if isinstance(data, dict) else data
        )


Shape = TypeVar("Shape", bound=Params)


@dataclass(frozen=True)
class Call:
    """With no `id`, a notification. With no `method`, a response."""

    id: RequestId
    method: str | None
    params: Any

    @classmethod
    async def read(cls, request: Request) -> "Call":
        """`http.request_guard` has checked that a body is JSON."""
        if not (body := await request.body()):
            raise RpcError(PARSE_ERROR, "The body is empty. Send one JSON-RPC request.")
        message = scrub(json.loads(body))
        if not isinstance(message, dict) or message.get("jsonrpc") != "2.0":
            raise RpcError(INVALID_REQUEST, 'Send one JSON-RPC request: an object with "jsonrpc": "2.0".')
        request_id, method = message.get("id"), message.get("method")
        if type(request_id) not in (str, int, float, type(None)) or len(str(request_id)) > _MAX_ID:
            raise RpcError(INVALID_REQUEST, f"`id` must be a number, or text of up to {_MAX_ID} characters.")
        if not (isinstance(method, str) or (method is None and message.keys() & {"result", "error"})):
            raise RpcError(INVALID_REQUEST, "`method` must be the name of a method.")
        return cls(request_id, method, {} if message.get("params") is None else message["params"])

    def parsed(self, shape: type[Shape]) -> Shape:
        try:
            return shape.model_validate(self.params)
        except ValidationError as error:
            causes = [
                f"{'.'.join(map(str, ('params', *each['loc'])))[:100]}: {each['msg'].removeprefix('Value error, ')}"
                for each in error.errors()[:10]
            ]
            raise RpcError(INVALID_PARAMS, "; ".join(causes)) from None

    def result(self, result: Json) -> Json:
        return {"jsonrpc": "2.0", "id": self.id, "result": result}

    def unknown_method(self, status: int = 200) -> RpcError:
        return RpcError(METHOD_NOT_FOUND, f"There is no method {str(self.method)[:100]!r}.", status=status)
