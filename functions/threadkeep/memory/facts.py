"""What a memory is, and the statements that store one. Every way in goes through `Memory.checked`."""

import uuid
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from threadkeep.errors import Invalid
from threadkeep.memory.redaction import refuse_secrets
from threadkeep.memory.similarity import same_words
from threadkeep.storage.database import Statement
from threadkeep.storage.scoping import memory_prefix
from threadkeep.storage.store_items import Entry
from threadkeep.text import digest, scrub

Kind = Literal["fact", "preference", "plan", "summary"]
Via = Literal["api", "tool", "schedule"]

MAX_CONTENT = 2000
MAX_SCOPE = 200
PLAN_LIFETIME = timedelta(days=30)


def now() -> datetime:
    return datetime.now(UTC)


def new_id() -> str:
    """Short, since the model reads these and writes them back. It need only be unique for one user."""
    return digest(str(uuid.uuid4()))[:16]


def summary_id(thread_key: str) -> str:
    return digest("summary", thread_key)[:16]


def _is_unset(value: object) -> bool:
    return not value


class Source(BaseModel):
    """The fields after `said_at` are never stored in a memory: `timeline.sources.cited` adds them."""

    via: Via
    thread_id: str | None = None
    message_id: str | None = None
    said_at: AwareDatetime | None = Field(
        None, exclude_if=_is_unset, description="When the message was sent."
    )
    quote: str | None = Field(
        None, exclude_if=_is_unset, description="The user's words, while their thread exists."
    )
    checkpoint_id: str | None = Field(
        None, exclude_if=_is_unset, description="Leads to the message, in a thread that has several branches."
    )
    thread_deleted: bool = Field(False, exclude_if=_is_unset)


@dataclass(frozen=True)
class Origin:
    """Where and when something was said, and in which words. No time means now."""

    via: Via
    thread_key: str = ""
    thread_id: str | None = None
    message_id: str | None = None
    said_at: datetime | None = None
    quote: str = ""

    @property
    def time(self) -> datetime:
        return (self.said_at or now()).astimezone(UTC)

    @property
    def source(self) -> Source:
        return Source(
            via=self.via, thread_id=self.thread_id, message_id=scrub(self.message_id), said_at=self.time
        )


FROM_API = Origin("api")


class Memory(BaseModel):
    """Its JSON is both the stored form and, with more about its source, the public one."""

    model_config = ConfigDict(frozen=True, json_schema_serialization_defaults_required=True)

    id: str = Field(default_factory=new_id)
    content: str
    kind: Kind = "fact"
    pinned: bool = False
    scope: str | None = None
    source: Source = Source(via="api")
    created_at: AwareDatetime = Field(default_factory=now)
    updated_at: AwareDatetime = Field(default_factory=lambda given: given["created_at"])
    expires_at: AwareDatetime | None = None

    @property
    def said_at(self) -> datetime:
        return self.source.said_at or self.updated_at

    @property
    def reference(self) -> str:
        """Names the memory as it is now, for a run's record of what its model was given."""
        return f"{self.updated_at.isoformat()} {self.id}"

    def changed(self, **changes: Any) -> "Memory":
        """Its next state, which keeps its date unless it gets a new source."""
        dated = self.source.model_copy(update={"said_at": self.said_at})
        return self.model_copy(update={"source": dated, **changes, "updated_at": now()})

    def checked(self) -> "Memory":
        """The memory as it may be stored."""
        content, scope = scrub(self.content).strip(), scrub(self.scope or "").strip()
        if not 1 <= len(content) <= MAX_CONTENT:
            raise Invalid(f"content must have 1 to {MAX_CONTENT} characters, and not be blank.")
        if len(scope) > MAX_SCOPE:
            raise Invalid(f"scope may have at most {MAX_SCOPE} characters.")
        # A label in one field may name a value in the other.
        for text in (f"{content}: {scope}", f"{scope}: {content}") if scope else (content,):
            refuse_secrets(text)
        expires_at = self.expires_at or (now() + PLAN_LIFETIME if self.kind == "plan" else None)
        if expires_at is not None and not now() < expires_at < now() + timedelta(days=36500):
            raise Invalid("expires_at must be in the future, and within 100 years.")
        expires_at = expires_at and expires_at.astimezone(UTC)
        return self.model_copy(update={"content": content, "scope": scope or None, "expires_at": expires_at})

    def says_the_same_as(self, other: "Memory") -> bool:
        return same_words(self.content, other.content) and same_words(self.scope, other.scope)

    def entry(self, owner: str) -> Entry:
        value = self.model_dump(mode="json")
        return Entry(memory_prefix(owner), self.id, value, ("content", "scope"), expires_at=self.expires_at)


def delete_statement(owner: str, memory_id: str) -> Statement:
    sql = "DELETE FROM store WHERE prefix = %(prefix)s AND key = %(key)s"
    return Statement(sql, {"prefix": memory_prefix(owner), "key": memory_id})
