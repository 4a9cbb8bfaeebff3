"""All of the protocol's routes, and a plain refusal at those that we do not serve."""

from importlib.metadata import version

from fastapi import APIRouter, Request
from typing_extensions import TypedDict

from threadkeep.http.protocol import (
    assistants,
    crons,
    run_cancel,
    run_start,
    runs,
    state,
    store,
    thread_lists,
    thread_stream,
    threads,
)
from threadkeep.http.protocol.bodies import unsupported

public = APIRouter(tags=["service"])
_refusals = APIRouter(include_in_schema=False)

_NO_THREAD_STREAMS = ("streams of a whole thread", "Use `runs.stream` and `runs.join_stream`.")
_NOT_SERVED = {
    "POST /threads/{thread_id}/stream/events": _NO_THREAD_STREAMS,
    "POST /threads/{thread_id}/commands": _NO_THREAD_STREAMS,
}


class Info(TypedDict):
    version: str
    langgraph_py_version: str
    flags: dict[str, bool]
    host: dict[str, str]


@public.get("/info")
def info() -> Info:
    return {
        "version": version("threadkeep"),
        "langgraph_py_version": version("langgraph"),
        "flags": {"assistants": True, "crons": True, "langsmith": False, "strict_resume": True},
        "host": {"kind": "self-hosted"},
    }


def _refuse(route: str, what: str, advice: str) -> None:
    async def refuse(request: Request) -> None:
        raise unsupported(what, advice)

    methods, path = route.split()
    _refusals.add_route(path, refuse, methods.split(","), include_in_schema=False)  # type: ignore[arg-type]


for _route, _why in _NOT_SERVED.items():
    _refuse(_route, *_why)

ROUTERS = [
    assistants.router,
    thread_lists.router,
    threads.router,
    state.router,
    crons.router,
    thread_stream.router,
    run_start.router,
    run_cancel.router,
    runs.router,
    store.router,
    _refusals,
]
