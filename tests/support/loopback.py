"""The base of the small HTTP servers that stand in for outside services.

    class Clock(LoopbackServer):
        def handle(self, request):
            return Response.json({"zone": request.query["zone"]})

    with Clock() as clock:
        httpx.get(clock.url, params={"zone": "UTC"})

`handle` runs on a thread per connection and may block. It returns a `Response`, or None to drop the
connection. If it raises, the client gets 500 and leaving the `with` block raises the error, so a broken
stand-in fails its test.

A `Hold` parks the requests that meet it:

    hold.wait_until_reached()     # or hold.reached, an Event; hold.arrivals counts them
    hold.release()                # closing the server releases it too
"""

import json
import socket
import threading
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl


class Hold:
    def __init__(self):
        self.reached = threading.Event()
        self.arrivals = 0
        self._released = threading.Event()
        self._changed = threading.Condition()

    def park(self):
        with self._changed:
            self.arrivals += 1
            self.reached.set()
            self._changed.notify_all()
        self._released.wait()

    def wait_until_reached(self, arrivals=1, timeout=90):
        with self._changed:
            reached = self._changed.wait_for(lambda: self.arrivals >= arrivals, timeout)
        assert reached, f"{self.arrivals} of {arrivals} requests reached the hold in {timeout} s"

    def release(self):
        self._released.set()


@dataclass
class Request:
    method: str
    path: str  # As sent, not decoded.
    raw_query: str
    headers: Message  # Ignores case; a missing header is None.
    body: bytes

    @property
    def query(self):
        return dict(parse_qsl(self.raw_query, keep_blank_values=True))

    def json(self):
        return json.loads(self.body)


@dataclass
class Response:
    status: int = 200
    body: bytes | Iterable[bytes] = b""  # An iterable is sent in chunks, each as it comes.
    headers: dict = field(default_factory=dict)  # A list as a value repeats the header.

    @classmethod
    def json(cls, value, status=200, headers=None):
        return cls(
            status, json.dumps(value).encode(), {"Content-Type": "application/json", **(headers or {})}
        )


class LoopbackListener:
    """Listens on a free loopback port from the moment it is made, and calls `serve` for each connection."""

    def __init__(self):
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=256)
        self.port = self._listener.getsockname()[1]
        self._sockets = set()
        self._holds = set()
        self._errors = []
        self.closed = False
        threading.Thread(target=self._accept, daemon=True).start()

    def serve(self, connection):
        raise NotImplementedError

    def park(self, hold):
        self._holds.add(hold)
        if not self.closed:
            hold.park()

    def drop_connections(self):
        for connection in list(self._sockets):
            hang_up(connection)

    def close(self):
        self.closed = True
        hang_up(self._listener)
        self._listener.close()
        self.drop_connections()
        for hold in list(self._holds):
            hold.release()
        if self._errors:
            raise self._errors.pop(0)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                connection, _ = self._listener.accept()
                self._sockets.add(connection)
                threading.Thread(target=self._attend, args=(connection,), daemon=True).start()

    def _attend(self, connection):
        # Clients are killed on purpose, so a broken socket is no error.
        with connection, suppress(OSError):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.serve(connection)
        self._sockets.discard(connection)


def hang_up(connection):
    """Unlike `close`, this wakes a thread that is blocked on the socket."""
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


class LoopbackServer(LoopbackListener):
    """HTTP/1.1 with keep-alive. `origin` is its address; `url` adds `base_path`."""

    base_path = ""

    @property
    def origin(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def url(self):
        return self.origin + self.base_path

    def handle(self, request):
        raise NotImplementedError

    def serve(self, connection):
        _Exchange(connection, connection.getpeername(), self)

    def _answer(self, request):
        try:
            return self.handle(request)
        except Exception as error:
            if not self.closed:
                self._errors.append(error)
            return Response.json({"message": f"The stand-in failed: {error!r}"}, 500)


class Hanging(LoopbackServer):
    """Answers no request until `held` is released."""

    def __init__(self):
        super().__init__()
        self.held, self.answered = Hold(), []

    def handle(self, request):
        self.park(self.held)
        self.answered.append(request)
        return Response.json({})


class _Exchange(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1  # Headers and body leave in one packet.

    def respond(self):
        path, _, query = self.path.partition("?")
        response = self.server._answer(Request(self.command, path, query, self.headers, self._read_body()))
        if response is None:
            self.close_connection = True
            return
        self.send_response_only(response.status)
        for name, values in response.headers.items():
            for value in values if isinstance(values, list) else [values]:
                self.send_header(name, str(value))
        whole = isinstance(response.body, bytes)
        if not whole:
            self.send_header("Transfer-Encoding", "chunked")
        elif response.status != 204:
            self.send_header("Content-Length", str(len(response.body)))
        self.end_headers()
        if self.command == "HEAD" or response.status in (204, 304):
            return
        if whole:
            self.wfile.write(response.body)
            return
        for chunk in filter(None, response.body):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
            self.wfile.flush()
        self.wfile.write(b"0\r\n\r\n")

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = respond

    def _read_body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self._read(int(self.headers["Content-Length"] or 0))
        body = b""
        while size := int(self.rfile.readline().strip() or b"0", 16):
            body += self._read(size + 2)[:-2]
        self._read(2)
        return body

    def _read(self, size):
        data = self.rfile.read(size)
        if len(data) < size:
            raise ConnectionError("The client went away in mid-request")
        return data

    def handle_expect_100(self):
        super().handle_expect_100()
        self.wfile.flush()
        return True

    def log_message(self, *_):
        pass
