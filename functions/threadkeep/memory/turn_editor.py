"""What the tools `remember` and `forget` do, each dated by the message that it acts on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from threadkeep.errors import Invalid, NotFound
from threadkeep.memory.dialogue import Line
from threadkeep.memory.editing import Memories
from threadkeep.memory.facts import Memory, Origin
from threadkeep.memory.paraphrase import may_reword
from threadkeep.memory.redaction import redact, repeats_a_secret
from threadkeep.memory.timeline import quotes, sources

# How many of the latest messages `remember` looks through for a secret that the model has reworded.
_SCREENED = 40


@dataclass(frozen=True)
class TurnEditor:
    """`lines` is the conversation as this turn sees it."""

    memories: Memories
    thread_key: str
    thread_id: str
    turn_id: str
    lines: Sequence[Line]

    def remember(self, memory: Memory, replaces: str | None) -> Memory:
        """Gives what now holds. The model also sees older messages, and may take a fact from one of those."""
        fact, latest = memory.content, self._latest
        said = [each for each in self.lines if each.role == "user"][-_SCREENED:]
        if any(repeats_a_secret(f"{fact} {memory.scope or ''}", each.text, *each.earlier) for each in said):
            raise Invalid("This holds a secret of the user's, which is never kept as a memory.")
        line = latest and quotes.stated_in(fact, self.lines, latest)
        origin = self._origin(line)
        stones = self.memories.tombstones_about([fact])
        if stones.deleted().forbid(fact, self._exchange(latest), latest.message_id if latest else None):
            raise Invalid("The user deleted this memory. Keep it only if they tell you again.")
        replaced = stones.replaced()
        outdated = replaced.deleted_after(origin.said_at, origin.message_id).match(fact)
        # Other words bring a fact back too, unless the model could have taken it from this thread's past.
        if line and may_reword(fact, line.text, line.text, ""):
            replaced = replaced.said_in(self.thread_key)
        if outdated or replaced.forbid(fact, self._exchange(line), origin.message_id):
            raise Invalid("This no longer holds: the user has said otherwise since.")
        quote = quotes.quote_of(fact, redact(line.text, *line.earlier)) if line else ""
        origin = replace(origin, quote=quote)
        return self.memories.learn(memory, origin, replaces=replaces)

    def forget(self, memory_id: str) -> None:
        origin = self._origin(self._latest)
        try:
            self.memories.delete(memory_id, asked_in=origin)
        except NotFound:
            # The call may be a repeat, after a crash.
            if not self.memories.tombstones_about([], [origin.message_id]).deleted().stones:
                raise

    @property
    def _latest(self) -> Line | None:
        return next((line for line in reversed(self.lines) if line.role == "user"), None)

    def _exchange(self, line: Line | None) -> list[str]:
        return quotes.exchange(self.lines, line) if line else []

    def _origin(self, line: Line | None) -> Origin:
        if line is None:
            return Origin("tool", self.thread_key, self.thread_id)
        said_at = sources.said_at(
            self.memories.db, self.thread_key, self.turn_id, line, latest=line is self._latest
        )
        return Origin("tool", self.thread_key, self.thread_id, line.message_id, said_at)
