"""LangGraph's conformance suite for checkpointers, run on what Threadkeep stores threads with."""

import asyncio
from types import SimpleNamespace

import pytest
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.conformance import checkpointer_test, validate

from threadkeep.identity import Caller
from threadkeep.runs import leases, rollback, threads, transaction
from threadkeep.runs.threads import Thread
from threadkeep.service.threads import thread_create, thread_prune
from threadkeep.service.threads.thread_copy import copy_thread
from threadkeep.storage.fence import Fence
from threadkeep.storage.saver import ThreadSaver
from threadkeep.storage.scoping import thread_key

ALICE = Caller("alice")
_RUNS = """
SELECT DISTINCT t.thread_id, c.metadata ->> 'run_id' AS id
FROM checkpoints c JOIN threadkeep.threads t ON t.thread_key = c.thread_id WHERE c.metadata ->> 'run_id' = ANY(%(ids)s)
"""


class AllThreads(BaseCheckpointSaver):
    """The suite wants one saver for every thread, where a `ThreadSaver` is bound to one, under its lease.

    So this gives each thread a saver, and sends what no graph may do to the code behind the API's routes.
    """

    def __init__(self, backend, *, settles_first):
        super().__init__()
        self._backend, self._settles_first, self._writers = backend, settles_first, {}

    def _saver(self, config, *, writes=False):
        thread_id, db = config["configurable"]["thread_id"], self._backend.db
        key = thread_key(ALICE, thread_id)
        if self._settles_first and not writes:
            self._settle()
        if writes and key not in self._writers:
            thread_create.create(db, ALICE, Thread(key, thread_id, None), {}, may_exist=True)
            db.batch(leases.take(fence := Fence(key), 60))
            self._writers[key] = (
                ThreadSaver(db, key, fence=fence, compact=self._backend.settings.compact_state),
                fence,
            )
        return self._writers[key][0] if key in self._writers else ThreadSaver(db, key)

    def _settle(self):
        while self._writers:
            key, (saver, fence) = self._writers.popitem()
            saver.buffer.release_all()
            transaction.commit(self._backend, key, leases.release(fence), saver=saver)

    async def aput(self, config, *args):
        return await self._saver(config, writes=True).aput(config, *args)

    async def aput_writes(self, config, *args, **options):
        await self._saver(config, writes=True).aput_writes(config, *args, **options)

    async def aget_tuple(self, config):
        return await self._saver(config).aget_tuple(config)

    def alist(self, config, **options):
        return self._saver(config).alist(config, **options)

    async def adelete_thread(self, thread_id):
        self._settle()
        threads.delete(self._backend, [thread_key(ALICE, thread_id)])

    async def acopy_thread(self, source_thread_id, target_thread_id):
        self._settle()
        copy_thread(self._backend, ALICE, source_thread_id, target_thread_id)

    async def aprune(self, thread_ids, *, strategy="keep_latest"):
        self._settle()
        thread_prune.prune(self._backend, ALICE, thread_ids, strategy, until=float("inf"))

    async def adelete_for_runs(self, run_ids):
        for row in self._backend.db.rows(_RUNS, ids=[*run_ids]):
            saver = self._saver({"configurable": row}, writes=True)
            claim = SimpleNamespace(fence=self._writers[saver.thread_key][1], run_id=row["id"], resumes=False)
            saver.commit(*rollback.statements(claim))
        self._settle()


@pytest.mark.parametrize(
    ("settles_first", "differences"),
    # An interrupt is stored only with its approval, when its run settles.
    [(True, set()), (False, {"test_put_writes_special_channels"})],
    ids=["after a run", "during a run"],
)
@pytest.mark.parametrize("compact", [False, True], ids=["stock", "compact"])
def test_the_suite_passes_but_for_the_documented_difference(serve, settles_first, differences, compact):
    app = serve(compact_state=compact)
    if compact:
        # These delete a run that later ones rest on. A rollback only ever deletes a thread's last run.
        differences = differences | {"test_delete_for_runs_single", "test_delete_for_runs_multiple"}

    @checkpointer_test(name="threadkeep")
    async def saver():
        yield AllThreads(app.engine.backend, settles_first=settles_first)

    results = asyncio.run(validate(saver)).results.values()
    failures = [failure for each in results for failure in each.failures]
    assert all(each.detected for each in results)
    assert {each.partition(":")[0] for each in failures} == differences, failures
    assert sum(each.tests_passed for each in results) >= 81 - len(differences)
