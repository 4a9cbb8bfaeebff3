"""Tells what was said from how each checkpoint's messages differ from its parent's.

A turn gives it the checkpoints that it makes, and the jobs those that are stored, so both come to the same result.
"""

from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import dropwhile, islice
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage

from threadkeep.memory.dialogue import role_of
from threadkeep.memory.messages.state import as_message, content_of, id_of, with_writes
from threadkeep.models.replies import visible_text
from threadkeep.text import scrub

_USERS_NODES = {"user", "human"}


@dataclass(frozen=True)
class Step:
    """A checkpoint of the root graph. It has its whole list of `messages`, or the `writes` that changed the list."""

    checkpoint_id: str
    source: str
    messages: list[Any] | None = None
    writes: Sequence[Any] = ()
    # Its parent was not the thread's head.
    forks: bool = False
    run_id: str | None = None
    # A node started its run, so neither its input nor its answer passed between the user and the agent.
    by_graph: bool = False
    # When its run was asked for, and when it was made. The database knows both for a turn that is settling.
    sent_at: datetime | None = None
    made_at: datetime | None = None
    # The names of the nodes that have run.
    nodes: Collection[str] = ()


class Branch(NamedTuple):
    """Where a checkpoint leaves the conversation. `forks` and `replays` last until the next input or update."""

    messages: list[Any]
    source: str = "loop"
    forks: bool = False
    replays: bool = False


@dataclass(frozen=True)
class Said:
    """A message of the user's, the agent's or a tool's."""

    message: BaseMessage
    role: str
    text: str
    # Its id or, with none, its place.
    key: str
    checkpoint_id: str
    run_id: str | None
    said_at: datetime | None
    # It counts only if the thread has not had this text before.
    may_be_repeat: bool = False
    # The texts that it had before it was edited. An edit by the graph does not move the date of those.
    replaces: tuple[str, ...] = ()
    keeps_date: bool = False
    # The two texts before it on its branch, nearest first. One may ask for a secret that this one gives.
    earlier: tuple[str, ...] = ()


class _Change(NamedTuple):
    place: int
    message: BaseMessage
    role: str
    text: str
    # What the same id stood for in the parent.
    old_text: str | None


@dataclass
class Conversation:
    """Collects what is said in the steps that it is given, oldest first."""

    said: list[Said] = field(default_factory=list)
    _places: dict[tuple[str, str], int] = field(default_factory=dict)
    _texts: set[tuple[str, str]] = field(default_factory=set)

    def add(self, step: Step, parent: Branch) -> Branch:
        begins = step.source in ("input", "update")
        messages = step.messages
        if messages is None:
            messages = with_writes(parent.messages, step.writes) if step.writes else parent.messages
        branch = Branch(
            messages,
            step.source,
            forks=step.forks or (parent.forks and not begins),
            replays=step.source == "fork" or (parent.replays and not begins),
        )
        if messages is not parent.messages and not step.by_graph:
            # All are found first: the same words twice in one input are not a repeat of an earlier one.
            for place, said in list(self._said_in(step, parent, branch)):
                self.note(said, messages, place)
        return branch

    def add_unfinished(self, step: Step, head: Branch) -> None:
        """What the head's finished tasks wrote."""
        known = [
            [item for item in (value if isinstance(value, list) else [value]) if _is_settled(item)]
            for value in step.writes
        ]
        self.add(replace(step, writes=[each for each in known if each]), head)

    def note(self, said: Said, messages: list[Any], place: int) -> None:
        """`said` stands at `place` among `messages`."""
        self._texts.add((said.role, said.text))
        at = self._places.pop((said.key, said.replaces[0]), None) if said.replaces else None
        if at is not None:
            first = self.said[at]
            self.said[at] = replace(
                said,
                checkpoint_id=first.checkpoint_id,
                run_id=first.run_id,
                said_at=first.said_at if said.keeps_date else said.said_at,
                replaces=tuple(text for text in (*said.replaces, *first.replaces) if text != said.text),
                keeps_date=said.keeps_date and (first.keeps_date or not first.replaces),
            )
            self._places[said.key, said.text] = at
        elif (said.key, said.text) not in self._places:
            self._places[said.key, said.text] = len(self.said)
            self.said.append(said)

    def _said_in(self, step: Step, parent: Branch, branch: Branch) -> Iterator[tuple[int, Said]]:
        # A graph's first step only enters its input.
        by_client = step.source == "update" or "input" in (step.source, parent.source)
        changes, summary_ends = _changes(parent.messages, branch.messages, by_client)
        # Some clients send the whole conversation again, with no ids or with new ones, before their new message.
        history_ends = max((each.place for each in changes if by_client and each.role == "user"), default=0)
        if changes and changes[0].place < history_ends:
            changes = _without_history(changes, history_ends, parent.messages)
        for change in changes:
            place, message, role, text, old_text = change
            is_new = old_text is None
            if is_new and not by_client and (place < summary_ends or isinstance(branch.messages[place], str)):
                continue
            if message.additional_kwargs.get("lc_source") == "summarization":
                continue
            # In a team of agents, each reports to the others as a user would, under its node's name.
            if role == "user" and not by_client and message.name in {*step.nodes} - _USERS_NODES:
                role = "assistant"
            may_be_repeat = is_new and (place < history_ends or (branch.replays and role == "user"))
            if may_be_repeat and role != "tool" and (role, text) in self._texts:
                continue
            # A client that edits a message on a new branch has still said the old one.
            replaces = () if old_text is None or (by_client and branch.forks) else (old_text,)
            said = Said(
                message,
                role,
                text,
                message.id or f"{step.checkpoint_id}:{place}",
                step.checkpoint_id,
                step.run_id,
                step.sent_at if role == "user" else step.made_at,
                may_be_repeat,
                replaces,
                keeps_date=not by_client,
                earlier=() if role == "tool" else spoken_before(branch.messages, place),
            )
            yield place, said


def spoken_before(messages: list[Any], place: int) -> tuple[str, ...]:
    spoken = filter(None, (_spoken(messages[each]) for each in reversed(range(max(0, place - 50), place))))
    return tuple(islice((text for role, text in spoken if role != "tool" and text), 2))


def _changes(before: list[Any], after: list[Any], by_client: bool) -> tuple[list[_Change], int]:
    """What is new or edited; and the place before which a new message stands in for some that were dropped."""
    same = next(
        (place for place, (old, new) in enumerate(zip(before, after, strict=False)) if old is not new),
        min(len(before), len(after)),
    )
    by_id: dict[str, int] = {}
    ids_after = set(map(id_of, after[same:]))
    # Messages without an id are matched in order, so that the same words said again are new. So are those that a
    # node drops and puts back under new ids.
    by_text: dict[tuple[str, str] | None, list[int]] = {}
    for place in range(same, len(before)):
        if (message_id := id_of(before[place])) and (by_client or message_id in ids_after):
            by_id[message_id] = place
        else:
            by_text.setdefault(_spoken(before[place]), []).append(place)
    changes, kept, last_kept, matched_to = [], same, 0, 0
    for place in range(same, len(after)):
        item = after[place]
        old_place = by_id.get(id_of(item) or "")
        if old_place is None:
            message = as_message(item)
            spoken = _spoken(message)
            places = [] if by_client and id_of(item) else by_text.get(spoken, [])
            if (next_place := bisect_left(places, matched_to)) < len(places):
                matched_to, last_kept = places[next_place] + 1, place
                kept += 1
            elif message is not None and spoken:
                changes.append(_Change(place, message, *spoken, None))
            continue
        old, matched_to, last_kept = before[old_place], max(matched_to, old_place + 1), place
        kept += 1
        if content_of(old) != content_of(item) and (message := as_message(item)) is not None:
            spoken, was = _spoken(message), _spoken(old)
            if spoken and spoken != was:
                changes.append(_Change(place, message, *spoken, was[1] if was else None))
    return changes, last_kept if kept < len(before) else 0


def _is_settled(item: Any) -> bool:
    """Whether it will be the same message once its step ends. One may gain an id then, or prove to be a node's."""
    message = as_message(item)
    return bool(id_of(item)) and not (message and message.type == "human" and message.name)


def _without_history(changes: list[_Change], ends: int, before: list[Any]) -> list[_Change]:
    known = set(map(_spoken, before))
    return list(dropwhile(lambda each: each.place < ends and (each.role, each.text) in known, changes))


def _spoken(item: Any) -> tuple[str, str] | None:
    message = as_message(item)
    if message is None or (role := role_of(message)) is None:
        return None
    return role, scrub(visible_text(message))
