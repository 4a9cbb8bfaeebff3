"""Runs a project's `@auth.authenticate` and `@auth.on` handlers, on the loop that its graphs run on."""

import asyncio
import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, cast, get_args

from fastapi import FastAPI, params
from langgraph_sdk import Auth
from starlette.authentication import AuthenticationError
from starlette.exceptions import HTTPException
from starlette.requests import Request

from threadkeep.compat import sdk_client
from threadkeep.engine.profile import Profile
from threadkeep.engine.run_config import User
from threadkeep.errors import Denied, Invalid, Misconfigured
from threadkeep.graphs import project
from threadkeep.graphs.config_file import ConfigFile
from threadkeep.graphs.event_loop import await_on_loop, run_on_loop
from threadkeep.http.project.users import profile_from
from threadkeep.http.sign_in import Identify, authorization_of
from threadkeep.settings import Settings
from threadkeep.storage.metadata_filter import MetadataFilter

_ARGUMENTS: dict[str, Callable[[Request], Any]] = {
    "request": lambda request: request,
    "scope": lambda request: request.scope,
    "authorization": lambda request: request.headers.get("authorization"),
    "headers": lambda request: dict(request.scope["headers"]),
    "method": lambda request: request.method,
    "path": lambda request: request.scope["path"],
    "path_params": lambda request: request.path_params,
    "query_params": lambda request: request.query_params,
    "user": lambda request: request.scope.get("user"),
    "scopes": lambda request: [],
}


def load_auth(config: ConfigFile, settings: Settings) -> tuple[Identify | None, Callable[..., Any] | None]:
    """How to tell who is calling, and how to ask the `@auth.on` handlers. Each is None if the project has none."""
    auth = project.load(config, "`auth.path`", config.section("auth")["path"])
    if not isinstance(auth, Auth):
        raise Misconfigured(
            f"{config.path}: `auth.path` must name a langgraph_sdk.Auth, not a {type(auth).__name__}."
        )
    function = sdk_client.authenticator(auth)
    handlers = partial(_ask, auth) if sdk_client.has_handlers(auth) else None
    return function and _Authenticator(function, settings), handlers


class _Authenticator:
    def __init__(self, function: Callable[..., Any], settings: Settings) -> None:
        self._function, self._settings = function, settings
        self._parameters = inspect.signature(function).parameters
        self._solver = _dependency_solver(function)
        # One that does may have a use of its own for `X-Api-Key`.
        self._sees_headers = bool(self._solver or self._parameters.keys() & {"request", "scope", "headers"})
        known = {*_ARGUMENTS, "body", *(self._solver.state.names if self._solver else ())}
        for name, parameter in self._parameters.items():
            if (
                name not in known
                and parameter.default is parameter.empty
                and parameter.kind < parameter.VAR_KEYWORD
            ):
                raise Misconfigured(
                    f"`@auth.authenticate` takes `{name}`, and may take only: {', '.join(sorted(known))}."
                )

    async def __call__(self, request: Request) -> Profile:
        with _refusals(401):
            arguments = {
                name: _ARGUMENTS[name](request) for name in self._parameters.keys() & _ARGUMENTS.keys()
            }
            if "authorization" in arguments and not self._sees_headers:
                arguments["authorization"] = authorization_of(request.headers)
            if self._parameters.keys() & {"request", "body"}:
                # On this loop, where alone the body can be read. The request keeps it.
                body = await request.body()
                if "body" in self._parameters:
                    arguments["body"] = await _json_in(request) if body else {}
            returned = await await_on_loop(self._call(request, arguments))
        return profile_from(returned, self._settings, request.headers)

    async def _call(self, request: Request, arguments: dict[str, Any]) -> Any:
        if self._solver:
            arguments |= await _solved(self._solver, request)
        if inspect.iscoroutinefunction(self._function):
            return await self._function(**arguments)
        returned = await asyncio.to_thread(self._function, **arguments)
        return await returned if inspect.isawaitable(returned) else returned


async def _json_in(request: Request) -> Any:
    try:
        return await request.json()
    except (ValueError, RecursionError):
        raise Invalid("The body is not valid UTF-8 JSON.", code="invalid_json") from None


def _dependency_solver(function: Callable[..., Any]) -> FastAPI | None:
    """FastAPI solves a `Depends` only for a route, so this is an app of one route with just those parameters."""
    try:
        parameters = inspect.signature(function, eval_str=True).parameters
    except NameError:
        parameters = inspect.signature(function).parameters
    wanted = [
        each.replace(kind=each.KEYWORD_ONLY)
        for each in parameters.values()
        if any(isinstance(mark, params.Depends) for mark in (each.default, *get_args(each.annotation)))
    ]
    if not wanted:
        return None

    async def keep(threadkeep_request: Request, **values: Any) -> None:
        threadkeep_request.scope["solved"].update(values)

    async def raise_again(request: Request, error: Exception) -> Any:
        raise error if isinstance(error, HTTPException) else HTTPException(401)

    request, _ = inspect.signature(keep).parameters.values()
    cast(Any, keep).__signature__ = inspect.Signature([request, *wanted])
    app = FastAPI(openapi_url=None)
    app.exception_handlers = dict.fromkeys(app.exception_handlers, raise_again)
    app.add_api_route(
        "/{path:path}", keep, methods=["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"]
    )
    app.state.names = [each.name for each in wanted]
    return app


async def _solved(solver: FastAPI, request: Request) -> dict[str, Any]:
    async def no_body() -> dict[str, Any]:
        return {"type": "http.request"}

    async def discard(message: Mapping[str, Any]) -> None: ...

    solved: dict[str, Any] = {}
    await solver({**request.scope, "solved": solved}, no_body, discard)
    return solved


def _ask(
    auth: Auth, profile: Profile, resource: Any, action: Any, value: dict[str, Any]
) -> MetadataFilter | None:
    if (handler := sdk_client.handler_for(auth, resource, action)) is None:
        return None
    user: Any = User(profile.caller, profile)
    context = Auth.types.AuthContext(user.permissions, user, resource, action)

    async def call() -> Any:
        return await handler(ctx=context, value=value)

    with _refusals(403):
        result = run_on_loop(call())
    if result is False:
        raise Denied(403, f"You may not do this: `{action}` on {resource}.")
    if not (result is None or result is True or isinstance(result, Mapping)):
        raise Misconfigured(
            f"An `@auth.on` handler returned a {type(result).__name__}: not None, a bool or a filter."
        )
    return result if isinstance(result, Mapping) else None


@contextmanager
def _refusals(status: int) -> Iterator[None]:
    """The ways in which a handler says no. Any other error is a 500, and so lets nobody in either."""
    try:
        yield
    except (Auth.exceptions.HTTPException, HTTPException) as error:
        raise Denied(error.status_code, str(error.detail), error.headers) from None
    except (AssertionError, AuthenticationError) as error:
        raise Denied(status, str(error) or "The project's auth handler has refused this request.") from None
