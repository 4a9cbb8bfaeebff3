"""/chat/search: find what was said in the caller's threads."""

from datetime import datetime
from functools import partial
from itertools import chain, islice
from typing import Annotated, Literal

from fastapi import APIRouter, Query
from pydantic import BaseModel

from threadkeep import reply_size
from threadkeep.errors import Invalid, NotFound
from threadkeep.http.paging import Cursor, Limit, invalid_cursor, make_cursor, read_cursor
from threadkeep.http.parameters import FreeText, TheAccess, ThreadInQuery
from threadkeep.http.problems import documented
from threadkeep.http.search.access import readable
from threadkeep.memory.messages.readable import Readable
from threadkeep.memory.messages.search import search
from threadkeep.memory.messages.span import span
from threadkeep.runs import threads

MAX_QUERY = 2000
# How far down the ranking one request goes, when a project's handlers refuse thread after thread.
MOST_SCANNED = 1000
_BATCH = 200
_PAGE_BYTES = 2_000_000
_DEEPEST = 2**31

router = APIRouter(prefix="/chat", tags=["chat"])

Bound = Annotated[
    str | None,
    Query(
        max_length=64,
        description="A year, a month, a date or a time, which is included. UTC if it has no zone.",
        examples=["2026-03-01"],
    ),
]


class FoundMessage(BaseModel):
    thread_id: str
    message_id: str | None
    role: Literal["user", "assistant"]
    content: str
    said_at: datetime


class FoundMessages(BaseModel):
    results: list[FoundMessage]
    next: str | None


@router.get("/search", responses=documented(404))
def search_messages(
    query: Annotated[FreeText, Query(max_length=MAX_QUERY, description="Its last word may be unfinished.")],
    thread_id: ThreadInQuery,
    access: TheAccess,
    since: Bound = None,
    until: Bound = None,
    limit: Limit = 50,
    cursor: Cursor = None,
) -> FoundMessages:
    """The caller's messages and their answers, best first. A page of long messages holds fewer than `limit`."""
    engine, caller = access.engine, access.caller
    if not engine.settings.index_messages:
        raise NotFound(
            "This deployment keeps no index of messages, so it cannot search them.", code="search_disabled"
        )
    if not query.strip():
        raise Invalid("query: say what to look for, as /chat/search?query=...")
    start, end = span(since, until)
    [offset] = read_cursor(cursor, int) if cursor else [0]
    if offset > _DEEPEST:
        raise invalid_cursor()
    if thread_id is None:
        within, key = readable(access), None
    else:
        access.to_thread("read", thread_id)
        within, key = Readable(), threads.find(engine.db, caller, thread_id).key
    ranked = partial(
        search,
        engine.db,
        caller.owner,
        engine.embedder,
        query,
        thread_key=key,
        since=start,
        until=end,
        as_typed=True,
    )
    size = max(limit + 1, _BATCH) if access.handlers else limit + 1
    scan = within.scan(ranked, size, offset, MOST_SCANNED)
    found = list(islice(chain.from_iterable(scan), limit + 1))
    shown = reply_size.leading((vars(hit) for _, hit in found[:limit]), _PAGE_BYTES)
    following = found[len(shown)][0] if len(found) > len(shown) else scan.stopped_at
    return FoundMessages(
        results=[FoundMessage.model_validate(each) for each in shown],
        next=None if following is None else make_cursor(following),
    )
