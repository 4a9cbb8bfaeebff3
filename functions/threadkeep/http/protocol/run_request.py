"""The body of a request that starts a run."""

from typing import Annotated, Any, ClassVar, Literal, cast
from uuid import UUID

from pydantic import BaseModel, ConfigDict, Field

from threadkeep.errors import Invalid
from threadkeep.http.protocol.bodies import Body, CheckpointRef, Config, Json, place_of
from threadkeep.runs.delayed_runs import MAX_SECONDS
from threadkeep.runs.events import WHOLE_MESSAGES
from threadkeep.runs.requests import RunRequest
from threadkeep.service.policies.config_policy import admitted
from threadkeep.service.threads.state_read import CheckpointAddress

StreamMode = Literal[
    "values", "updates", "messages-tuple", "custom", "events", "tasks", "checkpoints", "debug", "tools",
    "messages", "lifecycle",
]  # fmt: skip
Nodes = Literal["*"] | list[str] | None


def stream_modes(given: StreamMode | list[StreamMode]) -> list[str]:
    """As LangGraph names them, and so as events are named."""
    modes = [given] if isinstance(given, str) else given
    # As on Agent Server, a client that names both gets the tuples alone.
    names = {
        "messages-tuple": "messages",
        "messages": "messages" if "messages-tuple" in modes else WHOLE_MESSAGES,
    }
    return sorted({names.get(mode, mode) for mode in modes})


class Send(Body):
    node: str
    input: Any = None


class Command(BaseModel):
    # Not a `Body`: null is an answer like any other.
    model_config = ConfigDict(extra="forbid")

    resume: Any = Field(None, description="The answer, or a map from interrupt id to answer.")
    update: Json | list[tuple[str, Any]] | None = None
    goto: str | Send | list[str | Send] | None = None

    def stored(self) -> Json:
        given = self.model_dump(mode="json")
        goto = given["goto"] if isinstance(given["goto"], list) else [given["goto"]] if given["goto"] else []
        steering = {name: value for name, value in (("update", given["update"]), ("goto", goto)) if value}
        if steering and self.resume is not None:
            return {**steering, "resume": self.resume}
        if not steering and "resume" not in self.model_fields_set:
            raise Invalid("`command` needs `resume`, `update` or `goto`. For null, resume by interrupt id.")
        return steering or {"resume": self.resume}


class Tracer(Body):
    project_name: Annotated[str, Field(min_length=1, max_length=200)] | None = None
    example_id: UUID | None = None


class RunBody(Body):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {"assistant_id": "agent", "input": {"messages": [{"role": "user", "content": "你好"}]}}
            ]
        }
    )
    lacking: ClassVar = {
        "feedback_keys": "Only LangSmith can sign a feedback link. Ask its client for one, with the run's id."
    }

    assistant_id: str = Field(description="An assistant's id, or a graph's name.")
    input: Any = Field(None, description="With none, the graph goes on from its checkpoint.")
    command: Command | None = None
    checkpoint: CheckpointRef | None = None
    checkpoint_id: str | None = None
    config: Config | None = None
    context: Json | None = None
    metadata: Json | None = None
    interrupt_before: Nodes = None
    interrupt_after: Nodes = None
    stream_mode: StreamMode | list[StreamMode] = "values"
    stream_subgraphs: bool = False
    stream_resumable: Annotated[bool, Field(description="Has a background run store its `values`.")] = False
    multitask_strategy: Literal["reject", "interrupt", "rollback", "enqueue"] = "enqueue"
    if_not_exists: Literal["create", "reject"] = "reject"
    on_completion: Annotated[Literal["delete", "keep"] | None, Field(description="Of a stateless run.")] = (
        None
    )
    on_disconnect: Literal["cancel", "continue"] = "continue"
    durability: Annotated[Literal["sync", "async", "exit"], Field(description="Always `sync`.")] = "sync"
    checkpoint_during: Annotated[bool, Field(description="Always true.")] = True
    after_seconds: Annotated[float, Field(ge=0, le=MAX_SECONDS, description="Starts the run later.")] = 0
    webhook: Annotated[
        str | None, Field(description="Called when the run ends, if the project allows it.")
    ] = None
    langsmith_tracer: Tracer | None = Field(None, description="Where else to trace it, if tracing is on.")
    # Older Python SDKs send it, though it is the client that acts on it.
    raise_error: Annotated[bool, Field(exclude=True)] = True
    strict_resume: Annotated[bool, Field(description="Always true.")] = True

    @property
    def place(self) -> CheckpointAddress:
        configurable = (self.config and self.config.configurable) or {}
        in_config = configurable.get("checkpoint_id")
        return place_of(
            self.checkpoint, self.checkpoint_id or (in_config if isinstance(in_config, str) else None)
        )

    def fingerprint(self) -> Json:
        """Its digest is stored with an idempotency key, so a new field may appear here only when it is used."""
        newer = ("after_seconds", "webhook", "langsmith_tracer")
        return self.model_dump(mode="json", exclude={name for name in newer if not getattr(self, name)})

    def request(self, how: Literal["create", "wait", "stream"]) -> RunRequest:
        # `useStream` sends an empty input beside a command.
        if self.command and self.input not in (None, {}):
            raise Invalid("Send `input` or `command`, not both.")
        modes = stream_modes(self.stream_mode) or ["values"]
        # The SDKs name `values` for every background run, whether or not anyone will join it.
        followed = self.stream_resumable or self.stream_subgraphs or modes != ["values"]
        streamed = how == "stream" or (how == "create" and followed)
        tracer = self.langsmith_tracer and self.langsmith_tracer.model_dump(mode="json", exclude_unset=True)
        parts = {
            "input": None if self.command else self.input,
            "command": self.command and self.command.stored(),
            "config": (self.config and self.config.stored()) or None,
            "context": admitted(self.context or {}, "context") or None,
            "metadata": admitted(self.metadata or {}, "metadata") or None,
            "interrupt_before": self.interrupt_before,
            "interrupt_after": self.interrupt_after,
            "multitask_strategy": self.multitask_strategy,
            "stream": {"modes": modes, "subgraphs": self.stream_subgraphs} if streamed else None,
            "webhook": self.webhook or None,
            "langsmith_tracer": tracer or None,
        }
        return cast(RunRequest, {name: part for name, part in parts.items() if part is not None})
