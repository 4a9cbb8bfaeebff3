"""The parameters and dependencies that routes share."""

import base64
import json
from typing import Annotated, Any
from uuid import UUID

from fastapi import Depends, Header, Query, Request
from fastapi.security import HTTPBearer
from pydantic import BeforeValidator

from threadkeep.engine.engine import Engine
from threadkeep.errors import Invalid, NotFound
from threadkeep.identity import Caller, needs_operator
from threadkeep.text import normal_thread_id, scrub

# Only describes the scheme in OpenAPI. `http.request_guard` has already checked the token.
_BEARER = HTTPBearer(auto_error=False, bearerFormat="JWT")


async def _engine(request: Request) -> Engine:
    engine: Engine = request.app.state.engine
    return engine


async def _caller(request: Request, _: Annotated[Any, Depends(_BEARER)]) -> Caller:
    caller: Caller = request.state.caller
    return caller


async def _began(request: Request) -> float:
    return float(request.state.began)


def _thread_id(given: Any) -> Any:
    return normal_thread_id(given) if isinstance(given, str) else given


TheEngine = Annotated[Engine, Depends(_engine)]
TheCaller = Annotated[Caller, Depends(_caller)]
Began = Annotated[float, Depends(_began)]
FreeText = Annotated[str, BeforeValidator(scrub)]
ThreadId = Annotated[str, BeforeValidator(_thread_id)]
Limit = Annotated[int, Query(ge=1, le=200)]
Cursor = Annotated[str | None, Query(description="The `next` of the page before.")]
IdempotencyKey = Annotated[
    str | None, Header(max_length=255, description="The same request with the same key gives the same run.")
]


async def _thread_in_query(
    thread_id: Annotated[str | None, Query(description="`threadId` is accepted too.")] = None,
    camel: Annotated[str | None, Query(alias="threadId", include_in_schema=False)] = None,
) -> str | None:
    given = camel if thread_id is None else thread_id
    return None if given is None else normal_thread_id(given)


ThreadInQuery = Annotated[str | None, Depends(_thread_in_query)]


def require_operator(engine: Engine, caller: Caller, action: str) -> None:
    if not caller.operator:
        raise needs_operator(engine.settings.operator_role, action)


def known_id(given: str, kind: str) -> str:
    """An id that cannot be one of ours is as unknown as any other."""
    try:
        return str(UUID(given))
    except ValueError:
        raise NotFound(f"You have no {kind} with this id.", code=f"{kind}_not_found") from None


def make_cursor(*parts: str | int) -> str:
    return base64.urlsafe_b64encode(json.dumps(parts).encode()).decode().rstrip("=")


def read_cursor(cursor: str, *types: type) -> list[Any]:
    try:
        parts = json.loads(base64.urlsafe_b64decode(cursor + "=="))
    except (ValueError, RecursionError):
        parts = None
    fits = isinstance(parts, list) and tuple(map(type, parts)) == types and scrub(parts) == parts
    if not fits or any(type(part) is int and not 0 <= part < 2**63 for part in parts):
        raise Invalid("`cursor` must be the `next` of an earlier page of this list.", code="invalid_cursor")
    return list(parts)
