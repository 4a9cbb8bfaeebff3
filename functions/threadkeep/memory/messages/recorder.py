"""Notes the checkpoints of an attempt or a state update as they pass, so that indexing them needs no query.

While the graph runs it only keeps references. All that could fail happens in the `statements` methods.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from langchain_core.messages import AIMessage
from langgraph.checkpoint.base import ChannelVersions, Checkpoint, CheckpointTuple, DeltaChannelHistory

from threadkeep.aws.telemetry import log_failure
from threadkeep.compat.checkpoints import NULL_TASK_ID
from threadkeep.memory.messages import index
from threadkeep.memory.messages.changes import Branch, Conversation, Step
from threadkeep.memory.messages.state import CHANNELS, MESSAGES, messages_in, with_writes
from threadkeep.runs.leases import Claim
from threadkeep.storage.database import Database, Statement
from threadkeep.storage.write_buffer import CUT_OFF

# What one turn indexes itself. Its caller waits for that.
MOST_MESSAGES, MOST_BYTES = 1000, 300_000


@dataclass
class Loaded:
    """A checkpoint that was there already. A delta channel's value is `messages` with `writes` applied."""

    source: str
    messages: list[Any]
    writes: list[Any] = field(default_factory=list)

    @classmethod
    def of(cls, saved: CheckpointTuple) -> "Loaded":
        return cls(saved.metadata.get("source", ""), messages_in(saved.checkpoint["channel_values"]) or [])

    def take_history(self, history: DeltaChannelHistory) -> None:
        self.messages = messages_in({MESSAGES: history.get("seed")}) or []
        self.writes = [value for _, _, value in history["writes"]]

    def branch(self) -> Branch:
        messages = with_writes(self.messages, self.writes) if self.writes else self.messages
        return Branch(messages, self.source, replays=self.source == "fork")


def cut_off_as_write(texts: Mapping[str, str]) -> list[AIMessage]:
    return [AIMessage(text, id=key) for key, text in texts.items()]


class Recorder:
    """The `Observer` of a `ThreadSaver`."""

    def __init__(self) -> None:
        self._head: str | None = None
        self._loaded: dict[str, Loaded] = {}
        # Each with its parent's id, and whether it changed the messages.
        self._steps: list[tuple[Step, str | None, bool]] = []
        # By checkpoint, and then by the task's path and id.
        self._writes: dict[str, dict[tuple[str, str], list[Any]]] = {}

    def loaded(self, saved: CheckpointTuple, newest_id: str) -> None:
        checkpoint_id = saved.checkpoint["id"]
        self._head = max(self._head or "", newest_id)
        self._loaded[checkpoint_id] = Loaded.of(saved)
        if checkpoint_id not in self._writes:
            tasks = self._writes[checkpoint_id] = {}
            for task_id, channel, value in saved.pending_writes or ():
                if channel == MESSAGES:
                    tasks.setdefault(("", task_id), []).append(value)

    def rebuilt(self, checkpoint_id: str, histories: Mapping[str, DeltaChannelHistory]) -> None:
        if MESSAGES in histories and checkpoint_id in self._loaded:
            self._loaded[checkpoint_id].take_history(histories[MESSAGES])

    def wrote(self, checkpoint_id: str, task: tuple[str, str], writes: Sequence[tuple[str, Any]]) -> None:
        if values := [value for channel, value in writes if channel in (MESSAGES, CUT_OFF)]:
            tasks = self._writes.setdefault(checkpoint_id, {})
            tasks.pop(("", task[1]), None)
            tasks[task] = values

    def saved(
        self, parent_id: str | None, checkpoint: Checkpoint, source: str, changed: ChannelVersions
    ) -> None:
        is_changed = not changed.keys().isdisjoint(CHANNELS)
        messages = messages_in(checkpoint["channel_values"]) if is_changed else None
        nodes = list(checkpoint["versions_seen"])
        step = Step(checkpoint["id"], source, messages, forks=parent_id != self._head, nodes=nodes)
        self._steps.append((step, parent_id, is_changed))
        self._head = checkpoint["id"]

    def clear(self) -> None:
        """Frees the messages now. The garbage collector would take milliseconds a turn to find a long thread's."""
        self._loaded, self._steps, self._writes = {}, [], {}

    def statements_for_run(self, db: Database, claim: Claim) -> list[Statement]:
        """For the batch that settles the attempt, ahead of the lease's release."""

        def find(conversation: Conversation) -> None:
            if "parent_thread" in claim.request:
                return
            if claim.rescued:
                # The attempt that died has stored checkpoints, and has not settled.
                from threadkeep.memory.messages.stored import add_run

                add_run(conversation, db, claim.fence.thread_key, claim.run_id)
            self._add_steps(conversation, claim.run_id)

        return _statements(claim.fence.thread_key, claim.caller.owner, find)

    def statements_for_update(self, thread_key: str, owner: str) -> list[Statement]:
        return _statements(thread_key, owner, lambda conversation: self._add_steps(conversation, None))

    def _add_steps(self, conversation: Conversation, run_id: str | None) -> None:
        branches: dict[str | None, Branch] = {None: Branch([])}

        def branch_at(checkpoint_id: str | None) -> Branch:
            if checkpoint_id not in branches:
                loaded = self._loaded.get(checkpoint_id or "")
                branches[checkpoint_id] = loaded.branch() if loaded else Branch([])
            return branches[checkpoint_id]

        for step, parent_id, is_changed in list(self._steps):
            writes = self._written_on(parent_id, but=CUT_OFF) if is_changed and step.messages is None else ()
            step = replace(step, run_id=run_id, writes=writes)
            branches[step.checkpoint_id] = conversation.add(step, branch_at(parent_id))
        if self._head and (writes := self._written_on(self._head, but=NULL_TASK_ID)):
            conversation.add_unfinished(
                Step(self._head, "loop", writes=writes, run_id=run_id), branch_at(self._head)
            )

    def _written_on(self, checkpoint_id: str | None, *, but: str) -> list[Any]:
        tasks = dict(self._writes.get(checkpoint_id or "", {}))
        return [
            cut_off_as_write(value) if task[1] == CUT_OFF else value
            for task in sorted(tasks)
            if task[1] != but
            for value in tasks[task]
        ]


def _statements(thread_key: str, owner: str, find: Callable[[Conversation], None]) -> list[Statement]:
    """None after a fault, or for too much text. The thread's change then leaves the work for the job."""
    try:
        find(conversation := Conversation())
        sizes = [
            len(each.text[: index.MAX_CHARACTERS].encode())
            for each in conversation.said
            if each.role != "tool"
        ]
        if len(sizes) > MOST_MESSAGES or sum(sizes) > MOST_BYTES:
            return []
        return [index.adding(thread_key, owner, conversation.said)]
    except Exception as error:
        log_failure("Could not index messages; the job will", error, thread_key=thread_key)
        return []
