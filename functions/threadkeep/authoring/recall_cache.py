"""Recalls for a run: once for each question, and before the graph asks if it is likely to.

That early recall goes in the batch that claims the run if it can, and is otherwise sent while the graph is starting.
"""

import asyncio
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from threadkeep.authoring.context import RunContext
from threadkeep.memory.recall import Recollection, queries, recall, recollection
from threadkeep.settings import Settings
from threadkeep.storage.database import Row, Statement
from threadkeep.storage.fence import Fence

# A graph that takes longer to reach its model could miss a memory that was changed meanwhile.
FRESH_SECONDS = 0.25

# The question, and the budget in tokens.
_Key = tuple[str, int | None]


@dataclass
class _Start:
    """A run's input, and its early recall: either the `rows` that its claim read, or one for a guessed budget."""

    question: str | None
    at: float
    rows: Sequence[list[Row]] = ()
    budget: int | None = None
    under_way: Future[Recollection] | None = None


# For as long as the attempt lasts: a turn recalls once, however many times it calls the model.
_recalled: WeakKeyDictionary[Fence, dict[_Key, Recollection]] = WeakKeyDictionary()
_starts: WeakKeyDictionary[Fence, _Start] = WeakKeyDictionary()
# The budget of each graph whose last turn in this process began by recalling for its input.
_habits: dict[str, int | None] = {}
_threads = ThreadPoolExecutor(16, thread_name_prefix="recall")


def queries_for_claim(
    settings: Settings, graph_ids: Iterable[str], owner: str, thread_key: str, given: Any
) -> list[Statement]:
    """For a run with this input, of one of these graphs. A claim never waits for an embedding model."""
    question = _question_in(given)
    if question is None or settings.embedding_model or not all(each in _habits for each in graph_ids):
        return []
    # The claim holds the thread's lock meanwhile, and a later result would not be used.
    limit = Statement(f"SET LOCAL statement_timeout = {round(FRESH_SECONDS * 1000)}")
    return [each._replace(optional=True) for each in (limit, *queries(settings, owner, question, thread_key))]


def keep(fence: Fence, given: Any, rows: Sequence[list[Row]], sent_at: float) -> None:
    """Takes the rows of `queries_for_claim`, if the claim was for the run that they were meant for."""
    # None at all means that the claim had to go without them.
    if any(rows):
        _starts[fence] = _Start(_question_in(given), sent_at, rows[1:])


def begin(run: RunContext, given: Any) -> None:
    """Called with a run's input, just before the graph is."""
    if (question := _question_in(given)) is None:
        return
    graph_id, start = run.claim.graph_id, _starts.get(run.fence)
    is_likely, budget = graph_id in _habits, _habits.pop(graph_id, None)
    if start and _serves(start, question):
        return
    start = _starts[run.fence] = _Start(question, time.monotonic(), budget=budget)
    if is_likely:
        start.under_way = _threads.submit(_fetch, run, (question, budget))
        # Lets go of the interpreter so that the query is sent. Its thread would otherwise wait 5 ms for it.
        time.sleep(0.0005)


def for_question(run: RunContext, question: str, budget: int | None) -> Recollection:
    known, key = _recalled.setdefault(run.fence, {}), (question, budget)
    if key not in known:
        early = _take_early(run, key)
        known[key] = early.result() if isinstance(early, Future) else early or _fetch(run, key)
    return known[key]


async def afor_question(run: RunContext, question: str, budget: int | None) -> Recollection:
    known, key = _recalled.setdefault(run.fence, {}), (question, budget)
    if key not in known:
        early = _take_early(run, key)
        if isinstance(early, Future):
            early = await asyncio.wrap_future(early)
        known[key] = early or await asyncio.to_thread(_fetch, run, key)
    return known[key]


def first(run: RunContext) -> Recollection | None:
    return next(iter(_recalled.get(run.fence, {}).values()), None)


def discard(run: RunContext) -> None:
    """The run has changed a memory."""
    _recalled.pop(run.fence, None)
    _starts.pop(run.fence, None)


def _question_in(given: Any) -> str | None:
    match given:
        case {"messages": [*_, {"content": str(question)}]}:
            return question
    return None


def _serves(start: _Start, question: str) -> bool:
    return start.question == question and time.monotonic() - start.at <= FRESH_SECONDS


def _take_early(run: RunContext, key: _Key) -> Recollection | Future[Recollection] | None:
    question, budget = key
    start = _starts.pop(run.fence, None)
    if not (start and _serves(start, question)):
        return None
    _habits[run.claim.graph_id] = budget
    if start.rows:
        return recollection(run.settings, run.caller.owner, start.rows, budget)
    return start.under_way if start.budget == budget else None


def _fetch(run: RunContext, key: _Key) -> Recollection:
    question, budget = key
    return recall(
        run.db, run.settings, run.caller.owner, question, thread_key=run.fence.thread_key, budget=budget
    )
