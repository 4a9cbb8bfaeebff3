"""The public API, as a careful client calls it."""

import json
import time
import uuid
from collections.abc import Callable
from typing import Any
from urllib.parse import quote

import httpx

from threadkeep.errors import ThreadkeepError, Unavailable

Json = dict[str, Any]

PATIENCE_SECONDS = 120
_TRY_AGAIN = (429, 502, 503, 504)
_MOST_RESTARTS = 3


class Problem(ThreadkeepError):
    """The server's refusal. `document` is its problem document."""

    def __init__(self, status: int, document: Json) -> None:
        # A gateway that refuses a request itself says only "message".
        said = document.get("detail") or document.get("message") or "it gave no reason"
        known = "code" in document
        super().__init__(
            str(said) if known else f"The server answered {status}: {said}.", code=document.get("code")
        )
        self.status = status
        self.document = document


class ApiClient:
    def __init__(self, http: httpx.Client, progress: Callable[[str], None]) -> None:
        self._http = http
        self._progress = progress
        self._reached = False

    def ask(self, thread_id: str, question: str, graph: str | None) -> Json:
        body = {"thread_id": thread_id, "question": question, **({"graph": graph} if graph else {})}
        return self._send("POST", "/chat/ask", json=body)

    def follow(self, turn: Json) -> Json:
        """The turn once it has ended or paused."""
        while turn["status"] == "running":
            self._progress("Still running")
            started = time.monotonic()
            turn = self.turn(turn["run_id"], wait=20)
            if turn["status"] == "running":
                time.sleep(max(0.0, started + 0.5 - time.monotonic()))
        return turn

    def turn(self, run_id: str, wait: int = 0) -> Json:
        return self._send("GET", f"/chat/runs/{quote(run_id, safe='')}", params={"wait": wait})

    def history(self, thread_id: str, limit: int) -> list[Json]:
        return self._list("/chat/history", "messages", thread_id=thread_id, limit=limit)

    def pending(self, thread_id: str) -> list[Json]:
        return self._list("/approvals", "approvals", thread_id=thread_id, status="pending")

    def approval(self, approval_id: str) -> Json:
        return self._send("GET", f"/approvals/{quote(approval_id, safe='')}")

    def decide(self, approval_id: str, decision: Json) -> Json:
        return self._send("POST", f"/approvals/{quote(approval_id, safe='')}", json=decision)

    def withdraw(self, approval_id: str) -> Json:
        return self._send("POST", f"/approvals/{quote(approval_id, safe='')}/cancel")

    def _list(self, path: str, key: str, **params: str | int) -> list[Json]:
        try:
            return list(self._send("GET", path, params=params)[key])
        except Problem as problem:
            if problem.code == "thread_not_found":
                return []
            raise

    def _send(self, method: str, path: str, **content: Any) -> Json:
        """The whole reply, even where the server could not send it at once."""
        try:
            document = self._request(method, path, **content)
        except Problem as problem:
            if problem.code != "reply_too_large":
                raise
            return self._in_parts(path, content.get("params", {}))
        if "omitted" in document and "answer" in document:
            return self._in_parts(f"/chat/runs/{quote(document['run_id'], safe='')}", {})
        return document

    def _in_parts(self, path: str, params: Json) -> Json:
        texts: list[str] = []
        following, restarts = "first", 0
        while following:
            try:
                part = self._request("GET", path, params={**params, "reply_part": following})
            except Problem as problem:
                if problem.code != "reply_changed" or restarts == _MOST_RESTARTS:
                    raise
                texts, following, restarts = [], "first", restarts + 1
            else:
                texts.append(part["text"])
                following = part["next"]
        return dict(json.loads("".join(texts)))

    def _request(self, method: str, path: str, **content: Any) -> Json:
        # One key for all tries: the server may have accepted a request whose reply we never saw.
        headers = {"Idempotency-Key": str(uuid.uuid4())} if method == "POST" else {}
        give_up, pause = time.monotonic() + PATIENCE_SECONDS, 0.25
        while True:
            failure: ThreadkeepError
            wait = pause = min(2 * pause, 5)
            try:
                response = self._http.request(method, path, headers=headers, **content)
            except httpx.TransportError as error:
                failure = Unavailable(f"No answer from {self._http.base_url} ({error or 'timed out'}).")
                if not self._reached:
                    raise failure from error
            else:
                self._reached = True
                document = _document(response)
                if response.is_success and document:
                    return document
                failure = Problem(response.status_code, document or {"message": "not a Threadkeep reply"})
                if response.status_code not in _TRY_AGAIN:
                    raise failure
                if (asked := response.headers.get("Retry-After", "")).isdecimal():
                    wait = int(asked)
            if time.monotonic() + wait > give_up:
                raise failure
            self._progress(f"{failure.detail} Retrying")
            time.sleep(wait)


def _document(response: httpx.Response) -> Json:
    try:
        document = response.json()
    except ValueError:
        return {}
    return document if isinstance(document, dict) else {}
