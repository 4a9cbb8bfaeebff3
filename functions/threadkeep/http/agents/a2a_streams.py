"""A task as a stream: the task, its progress, its artifact and its last status."""

import json
import time
from collections.abc import AsyncIterator
from dataclasses import replace

from anyio import to_thread
from fastapi import Response
from fastapi.responses import StreamingResponse
from langchain_core.messages import AIMessage
from starlette.types import Receive, Scope, Send

from threadkeep.graphs.client_json import as_text
from threadkeep.http.agents import a2a_errors
from threadkeep.http.agents.a2a_requests import WithHistory
from threadkeep.http.agents.a2a_tasks import Tasks
from threadkeep.http.agents.a2a_views import TaskView
from threadkeep.http.agents.calling_agent import leave, looks
from threadkeep.http.agents.json_rpc import Call, Json
from threadkeep.http.protocol.run_responses import EVENT_STREAM
from threadkeep.models.replies import visible_text
from threadkeep.runs.events import Event
from threadkeep.service.agent_tasks import TaskFollower
from threadkeep.service.submit import Accepted

_KEEP_ALIVE_SECONDS = 5.0


async def stream(tasks: Tasks, call: Call, run: Accepted, wanted: WithHistory) -> Response:
    """Behind API Gateway it is one reply, which ends with the task still `working` if the time runs out."""
    agent = tasks.agent
    follower = TaskFollower(agent.engine, agent.caller, run, agent.until, streams=not agent.is_buffered)
    frames = _frames(tasks, call, follower, wanted)
    if not agent.is_buffered:
        return _Live(frames, follower)
    try:
        return Response(b"".join([each async for each in frames]), media_type=EVENT_STREAM)
    finally:
        await leave(follower)


async def _frames(
    tasks: Tasks, call: Call, follower: TaskFollower, wanted: WithHistory
) -> AsyncIterator[bytes]:
    def framed(event: Json) -> bytes:
        return f"data: {as_text(call.result(event))}\n\n".encode()

    task_id, draft = follower.run.run_id, _Draft()
    try:
        task, turn = await to_thread.run_sync(tasks.read, task_id)
        view = TaskView(task, tasks.is_legacy)
        # A client stops reading at a state that ends the task, so that must come after the artifact.
        begun, its_turn = (replace(task, status="running"), None) if task.ended else (task, turn)
        opening = await to_thread.run_sync(tasks.shown, begun, its_turn, wanted)
        if not tasks.agent.is_buffered:
            yield framed(view.as_event(opening))
        spoke = time.monotonic()
        async for new in looks(follower):
            if draft.add(new):
                yield framed(view.status_update(view.progress(draft.number, draft.text)))
            elif follower.streams and time.monotonic() - spoke > _KEEP_ALIVE_SECONDS:
                yield b": alive\n\n"
                spoke = time.monotonic()
        task, turn = await to_thread.run_sync(tasks.read, task_id)
        last = await to_thread.run_sync(tasks.shown, task, turn, WithHistory(history_length=0))
        if tasks.agent.is_buffered:
            if not tasks.agent.fits([opening, last]):
                opening.pop("history", None)
            yield framed(view.as_event(opening))
        for artifact in last.get("artifacts", []):
            yield framed(view.artifact_update(artifact))
        yield framed(view.status_update(last["status"], final=turn.status != "running"))
    except Exception as error:
        yield f"data: {as_text(a2a_errors.as_rpc(error).message(call.id))}\n\n".encode()


class _Draft:
    """The text so far of the message that the graph is writing, as a person may see it."""

    def __init__(self) -> None:
        self.text, self.number = "", 0
        self._written: dict[str | None, str] = {}

    def add(self, events: list[Event]) -> bool:
        """Whether there is new text to show."""
        newest = None
        for event in events:
            if event.name == "metadata":
                # The step is running again.
                self._written, newest = {}, None
            elif event.name == "messages":
                message = json.loads(event.data)[0]
                if isinstance(message, dict) and message.get("type") in ("ai", "AIMessageChunk"):
                    before = "" if message["type"] == "ai" else self._written.get(message["id"], "")
                    newest = self._written[message["id"]] = before + AIMessage(message["content"]).text
        text = visible_text(AIMessage(newest)) if newest else ""
        if not text or text == self.text:
            return False
        self.text, self.number = text, self.number + 1
        return True


class _Live(StreamingResponse):
    """Leaves the task to the worker however the stream ends, even if the caller goes before its first byte."""

    def __init__(self, frames: AsyncIterator[bytes], follower: TaskFollower) -> None:
        super().__init__(frames, media_type=EVENT_STREAM, headers={"X-Accel-Buffering": "no"})
        self._follower = follower

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            await leave(self._follower)
