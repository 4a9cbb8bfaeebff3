"""Groups what was found by its cause, and says what to do. It keeps a count and a few examples of each."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

EXAMPLES = 5

_OR_END = "or first let these turns end, or cancel them."
# By kind: what is missing, and what follows from that.
_WORDS = {
    "graph": (
        "The graph {graph} is not served",
        f"Their runs would end in `graph_not_found`. Serve it under that name, {_OR_END}",
    ),
    "cron": (
        "The graph {graph} is not served",
        "Their ticks would start no run. Serve it under that name, or delete or disable them.",
    ),
    "node": (
        "{graph} has no node {name}{within}",
        f"Their runs could not go on from there. Keep a node of that name, {_OR_END}",
    ),
    "task": (
        "{graph}: a @task that {node} has called is gone, or has another name",
        "Its result or its answer would be lost, and the renamed task would run again. "
        f'Keep the old name, as with @task(name="..."), {_OR_END}',
    ),
    "tool": (
        "{graph} has no tool {name}{within}",
        f"An approved call would not be made. Keep a tool of that name, {_OR_END}",
    ),
    "gate": (
        "{graph}: the node {node} no longer calls gate({name})",
        f"The node would go on whatever the answer is. Keep the gate under that name, {_OR_END}",
    ),
    "interrupt": (
        "{graph}: the node {node} no longer calls interrupt()",
        f"The node would go on whatever the answer is. Keep the call, {_OR_END}",
    ),
    "middleware": (
        "{graph}: the approval middleware no longer lists the tool {name}",
        "A rejection would still stop the call, but an edit would be lost, and a crash could repeat an approved "
        f"call. Keep the tool listed, {_OR_END}",
    ),
    "class": (
        "{graph}: a stored value does not load",
        "{detail} If the class was moved or renamed, put it back.",
    ),
}
_DOUBTS = {
    "node": "{graph} still has the node {name}{within}",
    "task": "{graph} still has each @task that {node} has called",
    "tool": "{graph} still has the tool {name}",
    "gate": "the node {node} of {graph} still calls gate({name})",
    "interrupt": "the node {node} of {graph} still calls interrupt()",
    "middleware": "the approval middleware of {graph} still lists the tool {name}",
    "error": "{graph} can carry them on: reading them raised {name}",
}


class Cause(NamedTuple):
    kind: str
    graph: str
    name: str = ""
    # The nodes that it is in, from the outermost.
    path: tuple[str, ...] = ()
    # False if it could not be told.
    certain: bool = True

    def filled_in(self, words: str) -> str:
        node = _quoted(" > ".join(self.path))
        within = f" in {node}" if self.path else ""
        graph, name = _quoted(self.graph), _quoted(self.name)
        return words.format(graph=graph, name=name, node=node, within=within, detail=self.name)


@dataclass
class Group:
    count: int = 0
    examples: list[str] = field(default_factory=list)


@dataclass
class Report:
    threads: int = 0
    crons: int = 0
    stranded_threads: int = 0
    groups: dict[Cause, Group] = field(default_factory=dict)

    @property
    def strands(self) -> bool:
        return any(cause.certain for cause in self.groups)

    def add_thread(self, thread_id: str, user: str, causes: set[Cause]) -> None:
        self.threads += 1
        self.stranded_threads += any(cause.certain for cause in causes)
        for cause in causes:
            self.add(cause, 1, [f"{_quoted(thread_id)} of {_quoted(user)}"])

    def add(self, cause: Cause, count: int, examples: list[str]) -> None:
        group = self.groups.setdefault(cause, Group())
        group.count += count
        group.examples = [*group.examples, *examples][:EXAMPLES]

    def __str__(self) -> str:
        return "\n\n".join([*self._findings(), self._summary()])

    def _findings(self) -> Iterator[str]:
        for cause, group in sorted(self.groups.items(), key=lambda each: (each[0].certain, each[0])):
            counted = _counted(group.count, "cron" if cause.kind == "cron" else "thread")
            more = f", and {rest:,} more" if (rest := group.count - len(group.examples)) else ""
            which = f"  {counted}: {', '.join(group.examples)}{more}"
            if cause.certain:
                missing, advice = map(cause.filled_in, _WORDS[cause.kind])
                yield f"{missing}.\n{which}\n  {advice}"
            else:
                yield f"Note: could not tell whether {cause.filled_in(_DOUBTS[cause.kind])}.\n{which}"

    def _summary(self) -> str:
        if not (self.threads or self.crons):
            return "No thread is waiting, and no cron is set."
        crons = sum(group.count for cause, group in self.groups.items() if cause.kind == "cron")
        totals = [
            (self.stranded_threads, _counted(self.threads, "waiting thread")),
            *([(crons, _counted(self.crons, "cron"))] if self.crons else []),
        ]
        if self.strands:
            return f"This code would strand {' and '.join(f'{part:,} of {whole}' for part, whole in totals)}."
        return f"Checked {' and '.join(whole for _, whole in totals)}, and found none that would be stranded."


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _quoted(name: str) -> str:
    """A thread's id is a user's text, and may hold a terminal's control codes."""
    return repr(name[:100])
