"""One contender on the bench: its own database, behind a proxy that adds 1 ms to each round trip."""

import json
import os
import random
import string
import time
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from statistics import quantiles

import psycopg
from langgraph.checkpoint.postgres import PostgresSaver

from tests.support.databases import temporary_database
from tests.support.deployment import settings_env
from tests.support.gateway import http_event
from tests.support.model import call
from tests.support.sandbox import Sandbox
from tests.support.tokens import JWT_SECRET, auth
from tests.support.wire import Wire
from threadkeep.approvals import records
from threadkeep.channels import links
from threadkeep.jobs.backend import Backend
from threadkeep.jobs.wakeups import QueueWaker
from threadkeep.settings import Settings
from threadkeep.storage.database import Database
from threadkeep.storage.schema import migrate

MEMORIES = 20
LATENCY = 0.001
PLAIN = Path(__file__).with_name("plain.json")

# Random words, which Postgres cannot compress away as it would a repeated sentence.
_random = random.Random(0)
WORDS = ["".join(_random.choices(string.ascii_lowercase, k=_random.randint(3, 9))) for _ in range(400)]


def prose(characters):
    return " ".join(_random.choices(WORDS, k=characters // 4))[: characters - 1] + "."


def stored_bytes(db):
    """Every table, with its indexes and whatever dead rows autovacuum has left."""
    sql = "SELECT sum(pg_total_relation_size(relid))::bigint AS bytes FROM pg_stat_user_tables"
    return db.row(sql)["bytes"]


def cpu_ms(pid):
    """Of every thread that the process has had."""
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) * 1000 / os.sysconf("SC_CLK_TCK")


@cache
def proxy_sleep(postgres_url):
    """The sleep that makes the proxy add `LATENCY` in all. Its own time would count against more round trips."""

    def seconds(connection, _):
        began = time.perf_counter()
        connection.execute("SELECT 1")
        return time.perf_counter() - began

    with (
        Wire(postgres_url) as wire,
        psycopg.connect(postgres_url, autocommit=True) as near,
        psycopg.connect(wire.url, autocommit=True) as far,
    ):
        wire.latency = LATENCY
        times = interleaved([near, far], 200, seconds)
    # The first decile, and a floor, since a busy machine makes the proxy seem slower than it is.
    direct, proxied = (quantiles(each, n=10)[0] for each in times)
    return max(LATENCY / 2, LATENCY - (proxied - direct - LATENCY))


class Contender(ExitStack):
    """A subclass has the process `api`, gives a `pool` of them, and takes a `turn`."""

    def __init__(self, postgres):
        super().__init__()
        self.url = self.enter_context(temporary_database(postgres))
        self.db = Database(self.url)
        self.callback(self.db.close)
        self.wire = self.enter_context(Wire(self.url))
        self.wire.latency = proxy_sleep(postgres.url)

    def memory_mb(self, field):
        """`VmRSS` is the present size of the api process, and `VmHWM` its peak."""
        status = Path(f"/proc/{self.api.pid}/status").read_text()
        return int(status.split(f"{field}:")[1].split()[0]) / 1000


class Rig(Contender):
    """The baseline or, with `ours`, Threadkeep as a new project has it: with the shipped agent or the `plain` graph."""

    def __init__(self, postgres, model, *, ours, plain=False, **settings):
        super().__init__(postgres)
        self.ours, self.plain = ours, plain or not ours
        settings = {"compact_state": True, **({"config": PLAIN} if plain else {}), **settings}
        if ours:
            migrate(Settings(database_url=self.url, **settings))
        else:
            with PostgresSaver.from_conn_string(self.url) as saver:
                saver.setup()
        # The rate limit is on, but out of reach.
        self.env = model.env | settings_env(
            database_url=self.wire.url, jwt_secret=JWT_SECRET, runs_per_minute=10**6, **settings
        )
        self.api = self.sandbox()
        if not self.plain:
            self.remember("alice")

    def sandbox(self, name="api"):
        """Threadkeep's function of that name; or the baseline, which has one more called `in_memory`."""
        if self.ours:
            return self.enter_context(Sandbox(f"threadkeep.handlers.{name}.handler", env=self.env))
        module = "baseline" if name == "api" else name
        return self.enter_context(Sandbox(f"{module}.handler", env=self.env, task_root=Path(__file__).parent))

    def pool(self, size):
        self.api.kill()
        return [self.sandbox() for _ in range(size)]

    def remember(self, user):
        for _ in range(MEMORIES):
            self.request("POST", "/memories", {"content": prose(60)}, user=user)

    def request(self, method, target, body=None, *, user="alice", sandbox=None):
        """Seconds until the invocation ends, which is what Lambda bills, and the reply's body."""
        sandbox = sandbox or self.api
        event = http_event(method, target, json=body, headers=auth(user))
        seconds, reply = timed(sandbox, event)
        assert reply["statusCode"] in (200, 201), (reply, sandbox.logs[-2000:])
        return seconds, reply["body"]

    def turn(self, thread_id, **where):
        seconds, body = self.request(
            "POST", "/chat/ask", {"question": prose(100), "thread_id": thread_id}, **where
        )
        assert json.loads(body)["status"] == "success", body
        return seconds

    def pause(self, thread_id, model):
        model.script(call("transfer", to="B", amount=5))
        self.request("POST", "/chat/ask", {"question": "pay", "thread_id": thread_id})

    def pending_link(self, model):
        self.pause("link", model)
        [approval] = records.select(self.db, "status = 'pending'")
        backend = Backend(Settings(), self.db, QueueWaker(""))
        return links.mint(backend, approval, holder="alice", owner=approval.owner, address=None, decides=True)


def timed(sandbox, event):
    began = time.perf_counter()
    invocation = sandbox.send(event)
    invocation.wait_until_ended()
    return time.perf_counter() - began, invocation.result()


def interleaved(contenders, rounds, measure):
    """A list of results for each contender, in a list or by name, as they were given.

    Each pair of rounds has a new order and then its reverse, so that none always follows the same one.
    """
    if isinstance(contenders, dict):
        return dict(zip(contenders, interleaved(list(contenders.values()), rounds, measure), strict=True))
    results = [[] for _ in contenders]
    order, shuffle = list(range(len(contenders))), random.Random(0).shuffle
    for number in range(rounds):
        if number % 2:
            order.reverse()
        else:
            shuffle(order)
        for index in order:
            results[index].append(measure(contenders[index], number))
    return results
