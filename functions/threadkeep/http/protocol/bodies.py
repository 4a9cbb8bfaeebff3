"""What the protocol's requests and replies have in common."""

from collections.abc import Collection, Iterable, Mapping
from typing import Annotated, Any, ClassVar

from fastapi import Depends, Path, Query
from pydantic import BaseModel, ConfigDict, Field, model_validator

from threadkeep.errors import Invalid
from threadkeep.http.parameters import TheAccess
from threadkeep.runs import threads
from threadkeep.service.policies.config_policy import admitted
from threadkeep.service.threads.state_read import CheckpointAddress, ThreadState
from threadkeep.text import normal_thread_id, scrub

MAX_PAGE = 1000
PageSize = Annotated[int, Field(ge=1, le=MAX_PAGE)]
PageLimit = Annotated[int, Query(ge=1, le=MAX_PAGE)]
Offset = Annotated[int, Field(ge=0, le=10**9)]
Json = dict[str, Any]


def unsupported(what: str, advice: str = "") -> Invalid:
    return Invalid(f"Threadkeep does not support {what}. {advice}".strip(), code="unsupported")


class Body(BaseModel):
    """Clients send null for what they leave out. An option that we do not know is refused, never ignored."""

    model_config = ConfigDict(extra="forbid")
    # Options of the protocol that we lack, and what to do instead.
    lacking: ClassVar[Mapping[str, str]] = {}
    # Fields for which null says something.
    nullable: ClassVar[Collection[str]] = ()

    @model_validator(mode="before")
    @classmethod
    def _given(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        for name, advice in cls.lacking.items():
            if data.get(name):
                raise unsupported(f"`{name}`", advice)
        return {
            name: value
            for name, value in scrub(data).items()
            if (value is not None or name in cls.nullable) and name not in cls.lacking
        }


class CheckpointRef(Body):
    """The thread is always the one in the path, and the map is read from the checkpoint itself."""

    checkpoint_id: str | None = Field(None, description="By default, the newest.")
    checkpoint_ns: str = Field("", description="Of a subgraph.")
    thread_id: str | None = None
    checkpoint_map: Json | None = None


def place_of(checkpoint: CheckpointRef | None, checkpoint_id: str | None = None) -> CheckpointAddress:
    checkpoint = checkpoint or CheckpointRef()
    return CheckpointAddress(checkpoint.checkpoint_id or checkpoint_id or None, checkpoint.checkpoint_ns)


class Config(Body):
    configurable: Json | None = None
    tags: list[str] | None = None
    metadata: Json | None = None
    recursion_limit: Annotated[int, Field(ge=1, le=100_000)] | None = None
    max_concurrency: Annotated[int, Field(ge=1, le=100_000)] | None = None
    run_name: str | None = None

    def stored(self) -> Json:
        given = self.model_dump(exclude_unset=True)
        parts = ("configurable", "metadata")
        return given | {name: admitted(given[name], f"config.{name}") for name in parts if name in given}


async def _thread_id(thread_id: Annotated[str, Path(examples=["用户-小张"])]) -> str:
    return normal_thread_id(thread_id)


ThreadInPath = Annotated[str, Depends(_thread_id)]


def thread_state(action: str) -> Any:
    """The thread in the path, if the caller may do this to it."""

    def find(thread_id: ThreadInPath, access: TheAccess) -> ThreadState:
        access.to_thread(action, thread_id, metadata={})
        return ThreadState(
            access.engine, threads.find(access.engine.db, access.caller, thread_id), access.caller
        )

    return Depends(find)


TheState = Annotated[ThreadState, thread_state("read")]


def selected(record: Mapping[str, Any], names: Iterable[str] | None) -> Any:
    return {name: record[name] for name in names} if names else dict(record)
