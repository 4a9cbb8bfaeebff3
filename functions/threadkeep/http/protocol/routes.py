"""All of the protocol's routes."""

from importlib.metadata import version

from fastapi import APIRouter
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

public = APIRouter(tags=["service"])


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
]
