"""Recalls for a run: once for each question, and while the graph is still starting if it is likely to be wanted."""

import asyncio
import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from threadkeep.authoring.context import RunContext
from threadkeep.memory.recall import Recollection, recall
from threadkeep.storage.fence import Fence

# A graph that takes longer to reach its model could miss a memory that was changed meanwhile.
FRESH_SECONDS = 0.25

# The question, and the budget in tokens.
_Key = tuple[str, int | None]


@dataclass
class _Start:
    """A run's input and, if recall for it is under way, the budget that was guessed."""

    question: str
    at: float
    budget: int | None = None
    under_way: Future[Recollection] | None = None


# For as long as the attempt lasts: a turn recalls once, however many times it calls the model.
_recalled: WeakKeyDictionary[Fence, dict[_Key, Recollection]] = WeakKeyDictionary()
_starts: WeakKeyDictionary[Fence, _Start] = WeakKeyDictionary()
# The budget of each graph whose last turn in this process began by recalling for its input.
_habits: dict[str, int | None] = {}
_threads = ThreadPoolExecutor(16, thread_name_prefix="recall")


def begin(run: RunContext, given: Any) -> None:
    """Called with a run's input, just before the graph is."""
    match given:
        case {"messages": [*_, {"content": str(question)}]}:
            start = _starts[run.fence] = _Start(question, time.monotonic())
            if run.claim.graph_id not in _habits:
                return
            start.budget = _habits.pop(run.claim.graph_id)
            start.under_way = _threads.submit(_fetch, run, (question, start.budget))
            # Lets go of the interpreter so that the query is sent. Its thread would otherwise wait 5 ms for it.
            time.sleep(0.0005)


def for_question(run: RunContext, question: str, budget: int | None) -> Recollection:
    known, key = _recalled.setdefault(run.fence, {}), (question, budget)
    if key not in known:
        under_way = _take_ahead(run, key)
        known[key] = under_way.result() if under_way else _fetch(run, key)
    return known[key]


async def afor_question(run: RunContext, question: str, budget: int | None) -> Recollection:
    known, key = _recalled.setdefault(run.fence, {}), (question, budget)
    if key not in known:
        under_way = _take_ahead(run, key)
        known[key] = await (
            asyncio.wrap_future(under_way) if under_way else asyncio.to_thread(_fetch, run, key)
        )
    return known[key]


def first(run: RunContext) -> Recollection | None:
    return next(iter(_recalled.get(run.fence, {}).values()), None)


def discard(run: RunContext) -> None:
    """The run has changed a memory."""
    _recalled.pop(run.fence, None)
    _starts.pop(run.fence, None)


def _take_ahead(run: RunContext, key: _Key) -> Future[Recollection] | None:
    question, budget = key
    start = _starts.pop(run.fence, None)
    if start is None or start.question != question or time.monotonic() - start.at > FRESH_SECONDS:
        return None
    _habits[run.claim.graph_id] = budget
    return start.under_way if start.budget == budget else None


def _fetch(run: RunContext, key: _Key) -> Recollection:
    question, budget = key
    return recall(
        run.db, run.settings, run.caller.owner, question, thread_key=run.fence.thread_key, budget=budget
    )
