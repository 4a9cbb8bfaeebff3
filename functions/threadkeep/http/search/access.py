"""Which threads a search may read: those that are both in the caller's list of threads and open to them."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

from threadkeep.authoring.context import current_run
from threadkeep.engine.engine import Engine
from threadkeep.engine.profile import profile_of_run
from threadkeep.errors import Denied
from threadkeep.graphs.client_json import as_json
from threadkeep.http.access import Access, Value, as_uuid
from threadkeep.memory.messages.readable import Readable
from threadkeep.service.threads.thread_search import Filter
from threadkeep.storage.scoping import thread_key

_HIDDEN = "SELECT thread_key FROM threadkeep.threads t WHERE owner = %(owner)s AND ({where}) IS NOT TRUE"


def readable(access: Access) -> Readable:
    """Raises `Denied` if the caller may not list threads. Each distinct filter costs one query."""
    if not access.handlers:
        return Readable()
    known: dict[str, set[str]] = {}

    def hidden_by(wanted: Filter) -> set[str]:
        if repr(wanted) not in known and (wanted.allowed or wanted.metadata):
            where = wanted.where(access.caller)
            rows = access.engine.db.rows(_HIDDEN.format(where=where.sql), **where.params)
            known[repr(wanted)] = {row["thread_key"] for row in rows}
        return known.get(repr(wanted), set())

    @cache
    def allows(thread_id: str) -> bool:
        try:
            allowed = access.ask("threads", "read", {"thread_id": as_uuid(thread_id)})
        except Denied:
            return False
        return thread_key(access.caller, thread_id) not in hidden_by(Filter(allowed=allowed))

    # As in a list of threads, a handler may narrow the search by returning a filter or by changing `metadata`.
    value: Value = {"metadata": {}, "values": {}, "status": None, "limit": 1000, "offset": 0}
    allowed = access.ask("threads", "search", value)
    return Readable(hidden_by(Filter(as_json(value["metadata"]), allowed=allowed)), allows)


def of_run(engine: Engine, handlers: Callable[..., Any] | None) -> Readable:
    """For the run's caller, as `@auth.authenticate` described them when the turn began."""
    run = current_run()
    profile = profile_of_run(run.caller, run.claim.request)
    return readable(Access(engine, run.caller, handlers and partial(handlers, profile)))
