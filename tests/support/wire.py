"""A TCP proxy in front of Postgres, to count and to break things. The `wire` fixture fronts `database_url`.

    stack = deploy(database_url=wire.url)         # or Database(wire.url), or Wire(any_url) in a `with`

    wire.reset()                                  # zeroes the next four
    wire.round_trips                              # a login takes several
    wire.connections                              # opened; wire.open_connections is how many are open now
    wire.sent                                     # what clients sent in the last 1,000 round trips, as bytes
    wire.received                                 # the last 1,000 pieces of Postgres's replies
    wire.latency = 0.001                          # seconds added to each round trip

    wire.drop_connections()
    wire.refuse(seconds=2)                        # new connections are closed at once
    wire.stall(seconds=2)                         # new connections hang, then go through: a database waking
    wire.restore()                                # ends either; without `seconds`, only this does

Each of these catches the next message that contains the bytes, once, and returns a `Hold`:

    lost = wire.lose_reply(b"INSERT INTO")        # Postgres commits it; the client sees the connection close
    lost.wait_until_reached()
    held = wire.hold_message(b"INSERT INTO")      # parked before Postgres sees it, until held.release()
    held = wire.hold_reply(b"INSERT INTO")        # Postgres commits it; the reply is parked

`skip=2` lets two such messages pass first, and `wire.disarm(hold)` takes a trap back. Once it is reached,
`hold.application` is the session's application name and `hold.message` is what it sent. Set
`hold.discard` before releasing a held message, and the connection breaks in its place.
"""

import math
import re
import socket
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from tests.support.databases import with_port
from tests.support.loopback import Hold, LoopbackListener, hang_up

_READY_FOR_QUERY = b"Z\x00\x00\x00\x05"
_APPLICATION = re.compile(rb"\0application_name\0([^\0]*)\0")


class WireHold(Hold):
    application = message = None
    discard = False


@dataclass
class _Trap:
    kind: str
    marker: bytes
    skip: int
    hold: WireHold = field(default_factory=WireHold)


@dataclass
class _Session:
    client: socket.socket
    server: socket.socket
    answered: bool = True
    application: str | None = None
    reply_trap: _Trap | None = None


class Wire(LoopbackListener):
    def __init__(self, database_url):
        super().__init__()
        self.url = with_port(database_url, self.port)
        self.latency = 0
        self.open_connections = 0
        self._upstream = ("127.0.0.1", urlsplit(database_url).port)
        self._changed = threading.Condition()
        self._traps = []
        self.reset()
        self.restore()

    def reset(self):
        self.round_trips = self.connections = 0
        self.sent = deque(maxlen=1000)
        self.received = deque(maxlen=1000)

    def refuse(self, seconds=math.inf):
        self._refuse_until = time.monotonic() + seconds

    def stall(self, seconds=math.inf):
        self._stall_until = time.monotonic() + seconds

    def restore(self):
        with self._changed:
            self._refuse_until = self._stall_until = 0
            self._changed.notify_all()

    def lose_reply(self, marker, *, skip=0):
        hold = self._set_trap("lose_reply", marker, skip)
        hold.release()
        return hold

    def hold_message(self, marker, *, skip=0):
        return self._set_trap("hold_message", marker, skip)

    def hold_reply(self, marker, *, skip=0):
        return self._set_trap("hold_reply", marker, skip)

    def disarm(self, hold):
        with self._changed:
            self._traps = [trap for trap in self._traps if trap.hold is not hold]
        hold.release()

    def close(self):
        self.restore()
        super().close()

    def serve(self, connection):
        if time.monotonic() < self._refuse_until:
            return
        with self._changed:
            while (left := self._stall_until - time.monotonic()) > 0:
                self._changed.wait(min(left, 60))
        with socket.create_connection(self._upstream) as server:
            server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            session = _Session(connection, server)
            with self._changed:
                self.connections += 1
                self.open_connections += 1
            threading.Thread(target=self._carry_replies, args=(session,), daemon=True).start()
            try:
                self._carry_messages(session)
            finally:
                hang_up(server)
                with self._changed:
                    self.open_connections -= 1

    def _set_trap(self, kind, marker, skip):
        with self._changed:
            self._traps.append(trap := _Trap(kind, marker, skip))
        return trap.hold

    def _spring(self, message, seen):
        """A long message comes in pieces, and meets a trap only in the piece that completes the marker."""
        for trap in self._traps:
            if trap.marker in message and trap.marker not in message[:seen]:
                if trap.skip == 0:
                    self._traps.remove(trap)
                    return trap
                trap.skip -= 1
        return None

    def _carry_messages(self, session):
        while data := session.client.recv(1 << 20):
            begins, session.answered = session.answered, False
            with self._changed:
                if begins:
                    message = bytearray()
                    self.round_trips += 1
                    self.sent.append(message)
                message += data
                if session.application is None and (named := _APPLICATION.search(data)):
                    session.application = named[1].decode()
                if trap := self._spring(message, len(message) - len(data)):
                    trap.hold.application, trap.hold.message = session.application, message
            if begins and self.latency:
                time.sleep(self.latency)
            if trap and trap.kind == "hold_message":
                self.park(trap.hold)
                if trap.hold.discard:
                    return
            elif trap:
                session.reply_trap = trap
            session.server.sendall(data)

    def _carry_replies(self, session):
        reply = b""
        with suppress(OSError):
            while data := session.server.recv(1 << 20):
                reply += data
                if trap := session.reply_trap:
                    # Rows can arrive before the commit. Only this last message comes after it.
                    if reply[-6:-1] != _READY_FOR_QUERY:
                        continue
                    session.reply_trap = None
                    self.park(trap.hold)
                    if trap.kind == "lose_reply":
                        break
                session.answered = True
                self.received.append(reply)
                session.client.sendall(reply)
                reply = b""
        hang_up(session.client)
