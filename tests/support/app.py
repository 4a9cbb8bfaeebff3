"""The API in the test's own process, under uvicorn on loopback. Far quicker to start than `deploy`.

    def test_something(serve, payments):
        app = serve({"shop": builder_or_graph}, wait_seconds=2)     # no graphs: the shipped agent
        alice = app.client("alice")                                 # httpx, with a token and shortcuts
        turn = alice.ask("Transfer 300 to 张三", "thread-1")        # the JSON of a 200 or 202
        turn = alice.decide(turn, "approve")                        # its first approval; or give an approval
        alice.history("thread-1")                                   # every message, oldest first

The `app` fixture is `serve()`. Call `serve` again for another deployment on the same database.

Wake-ups wait in `app.wakes` until `app.work()` hands those that are due to the worker's code. With
`worker=True` a thread does that all the time. `app.engine`, `app.db` and `app.url` are there too.
"""

import socket
import threading
import time
from contextlib import ExitStack

import httpx
import uvicorn

from tests.support.environment import NOWHERE
from tests.support.tokens import JWT_SECRET, auth
from tests.support.waiting import eventually, in_background
from threadkeep.engine.engine import Engine
from threadkeep.http.app import create_app
from threadkeep.settings import Settings
from threadkeep.worker import dispatch

QUICK = {"jwt_secret": JWT_SECRET, "retry_seconds": 0.02, "geocoding_url": NOWHERE, "forecast_url": NOWHERE}


class Wakes:
    delivers = True

    def __init__(self):
        self.waiting = []
        self._lock = threading.Lock()

    def wake(self, message, delay=0):
        with self._lock:
            self.waiting.append((time.monotonic() + delay, message))

    def take_due(self):
        with self._lock:
            now = time.monotonic()
            due = [message for at, message in self.waiting if at <= now]
            self.waiting = [(at, message) for at, message in self.waiting if at > now]
        return due


class Client(httpx.Client):
    def ask(self, question, thread_id="t", **more):
        return _json(self.post("/chat/ask", json={"question": question, "thread_id": thread_id, **more}))

    def decide(self, pending, decision, **more):
        approval = pending["approvals"][0] if "approvals" in pending else pending
        return _json(self.post(f"/approvals/{approval['id']}", json={"decision": decision, **more}))

    def upload(self, data, content_type="image/png", **more):
        """Gives the file's id."""
        made = self.post("/files", json={"content_type": content_type, "size": len(data), **more})
        assert made.status_code == 201, made.text
        assert put(made.json(), data).status_code == 200
        return made.json()["id"]

    def turn(self, turn, wait=0):
        return _json(self.get(f"/chat/runs/{turn['run_id']}", params={"wait": wait}))

    def history(self, thread_id="t", limit=200):
        messages, params = [], {"thread_id": thread_id, "limit": limit}
        while True:
            page = _json(self.get("/chat/history", params=params))
            messages = page["messages"] + messages
            if not page["next"]:
                return messages
            params["cursor"] = page["next"]


def put(file, data, **headers):
    """Uploads as a client would: with no token."""
    upload = file["upload"]
    return httpx.put(
        upload["url"], content=data, headers=upload["headers"] | headers, trust_env=False, verify=False
    )


def _json(reply):
    assert reply.status_code in (200, 202), reply.text
    return reply.json()


def client_for(url, user="alice", **claims):
    headers = {} if user is None else auth(user, **claims)
    # Plain HTTP only, so loading certificates would be wasted time.
    return Client(base_url=url, headers=headers, timeout=170, trust_env=False, verify=False)


class ServedApp:
    def __init__(self, graphs=None, *, worker=False, **settings):
        self.wakes = Wakes()
        self.engine = Engine(Settings(**{**QUICK, **settings}), waker=self.wakes, graphs=graphs)
        self.db = self.engine.db
        self._stack = ExitStack()
        self._closed = threading.Event()
        listener = self._stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self.api = create_app(self.engine)
        self._stack.callback(self.api.close)
        self._server = uvicorn.Server(uvicorn.Config(self.api, log_level="error", lifespan="off"))
        self._serving = in_background(self._server.run, [listener])
        eventually(lambda: self._server.started, interval=0.005)
        if worker:
            in_background(self._work_for_ever)

    def client(self, user="alice", **claims):
        return self._stack.enter_context(client_for(self.url, user, **claims))

    def work(self):
        while due := self.wakes.take_due():
            for message in due:
                dispatch.handle(self.engine, message)

    def _work_for_ever(self):
        while not self._closed.wait(0.01):
            for message in self.wakes.take_due():
                in_background(dispatch.handle, self.engine, message)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._closed.set()
        self._server.should_exit = self._server.force_exit = True
        self._serving.result(30)
        self._stack.close()
        self.db.close()
