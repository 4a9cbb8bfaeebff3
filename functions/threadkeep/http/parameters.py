"""The parameters and dependencies that routes share."""

from functools import partial
from typing import Annotated, Any
from uuid import UUID

from fastapi import Depends, Header, Query, Request
from fastapi.security import HTTPBearer
from pydantic import BeforeValidator

from threadkeep.engine.engine import Engine
from threadkeep.errors import NotFound
from threadkeep.http.access import Access
from threadkeep.http.sign_in import SIGNED_IN
from threadkeep.identity import Caller, needs_operator
from threadkeep.text import normal_thread_id, scrub


class _SignedIn(HTTPBearer):
    """Its base class only describes the scheme in OpenAPI. `http.request_guard` has already checked the token."""

    async def __call__(self, request: Request) -> Access:  # type: ignore[override]
        state, profile = request.app.state, request.scope[SIGNED_IN]
        return Access(state.engine, profile.caller, state.handlers and partial(state.handlers, profile))


TheAccess = Annotated[Access, Depends(_SignedIn(scheme_name="HTTPBearer", bearerFormat="JWT"))]


async def _engine(request: Request) -> Engine:
    engine: Engine = request.app.state.engine
    return engine


async def _caller(access: TheAccess) -> Caller:
    return access.caller


async def _began(request: Request) -> float:
    return float(request.state.began)


def _thread_id(given: Any) -> Any:
    return normal_thread_id(given) if isinstance(given, str) else given


TheEngine = Annotated[Engine, Depends(_engine)]
TheCaller = Annotated[Caller, Depends(_caller)]
Began = Annotated[float, Depends(_began)]
FreeText = Annotated[str, BeforeValidator(scrub)]
ThreadId = Annotated[str, BeforeValidator(_thread_id)]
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
