"""The reply to a wait whose time is up before its run has ended: it sends the client on to the run's `join`.

That is a 303, which the Python SDK does not follow. It does go to `Location` when it cannot read a reply's body,
five times at most. A gateway never sends half a body, so that SDK gets one that is not the gzip it claims to be.
"""

import re
import time
from typing import Literal

from fastapi import Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel

# The Unix time of a wait's first reply.
_SINCE = "waiting_since"
_PYTHON_SDK = re.compile(r"langgraph-sdk-py/(\d{1,4})\.(\d{1,4})\.(\d{1,4})")
_FIRST_TO_RECONNECT = (0, 2, 9)
# From this version on it reads only the first reply in that way. It repeats the join after a 429, and pauses first.
_FIRST_TO_REPEAT = (0, 4, 11)
_RECONNECTS = 5
_ALL_PAUSES_SECONDS = 1 + 2 + 4 + 5 + 5


class StillRunning(BaseModel):
    code: Literal["still_running"]
    detail: str
    thread_id: str
    run_id: str


def reply(request: Request, path: str, thread_id: str, run_id: str, wait_seconds: float) -> Response:
    """`path` is the run's own."""
    detail = f"The run is still going, and nothing is lost. Join it: GET {path}/join"
    body = StillRunning(code="still_running", detail=detail, thread_id=thread_id, run_id=run_id).model_dump()
    headers = {"Content-Location": path}
    sdk = _PYTHON_SDK.match(request.headers.get("user-agent", ""))
    if sdk and (version := tuple(map(int, sdk.groups()))) >= _FIRST_TO_RECONNECT:
        repeats = version >= _FIRST_TO_REPEAT
        given = request.query_params.get(_SINCE, "")
        is_first = not re.fullmatch(r"[0-9]{1,12}", given)
        since = int(time.time() if is_first else given)
        began = time.time() - (time.monotonic() - request.state.began)
        last_begins = since + (_RECONNECTS - 1) * wait_seconds + repeats * _ALL_PAUSES_SECONDS
        # Its last try gets the 303, so that its caller has one error to catch, with the run's id in it.
        if is_first or began < last_begins:
            if repeats and not is_first:
                return JSONResponse(body, 429, headers)
            again = {"Location": f"{path}/join?{_SINCE}={since}", "Content-Encoding": "gzip"}
            return JSONResponse(body, headers=headers | again)
    # Relative, so that it holds behind any stage or base path.
    join = "../" * (request.scope["path"].count("/") - 1) + f"{path[1:]}/join"
    return JSONResponse(body, 303, headers | {"Location": join})
