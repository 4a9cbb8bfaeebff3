"""Which of a thread's events a client has asked for."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from threadkeep.runs.channel_events import Namespace, Topic

# They say how a run stands, and carry none of its content.
STATUS_CHANNELS = frozenset({"lifecycle", "input"})


@dataclass(frozen=True)
class Subscription:
    channels: Collection[str]
    # Prefixes. With none, every namespace.
    namespaces: Sequence[Sequence[str]] = ()
    # How far below its prefix an event may be.
    depth: int | None = None

    @property
    def is_status_only(self) -> bool:
        return STATUS_CHANNELS.issuperset(self.channels)

    def wants(self, topic: Topic) -> bool:
        if topic.channel not in self.channels and topic.channel.partition(":")[0] not in self.channels:
            return False
        return not self.namespaces or any(self._is_below(topic.namespace, each) for each in self.namespaces)

    def _is_below(self, namespace: Namespace, prefix: Sequence[str]) -> bool:
        """A prefix may name a node without the id of its task."""
        below = len(namespace) - len(prefix)
        if below < 0 or (self.depth is not None and below > self.depth):
            return False
        pairs = zip(namespace, prefix, strict=False)
        return all(wanted in (part, part.partition(":")[0]) for part, wanted in pairs)
