"""/assistants: saved configs, their versions, and what each graph looks like."""

from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any, Literal, cast, get_args
from uuid import UUID, uuid4

from fastapi import APIRouter, Depends, Query, Request, Response
from pydantic import Field
from typing_extensions import TypedDict

from threadkeep import reply_size
from threadkeep.engine.engine import Engine
from threadkeep.graphs import describe
from threadkeep.graphs.factories import Graph
from threadkeep.http.access import Access, tags_in
from threadkeep.http.parameters import TheAccess, TheCaller, TheEngine, require_operator
from threadkeep.http.problems import documented
from threadkeep.http.protocol.bodies import Body, Config, Json, Offset, PageSize, selected
from threadkeep.http.sign_in import PARENT_RUN
from threadkeep.identity import Caller
from threadkeep.runs.threads import Thread
from threadkeep.service import assistant_versions, child_runs
from threadkeep.service.assistants import Assistant, Assistants, Fields, SortBy, assistants_of
from threadkeep.service.policies.config_policy import admitted
from threadkeep.service.threads import thread_prune
from threadkeep.service.threads.state_read import ThreadState
from threadkeep.storage.metadata_filter import MetadataFilter
from threadkeep.storage.scoping import thread_key
from threadkeep.text import scrub

router = APIRouter(prefix="/assistants", tags=["assistants"], responses=documented(404))

AssistantField = Literal[
    "assistant_id", "graph_id", "name", "description", "config", "context", "created_at", "updated_at",
    "metadata", "version",
]  # fmt: skip
_WRITES = documented(403, 409)


class AssistantView(TypedDict, total=False):
    assistant_id: str
    graph_id: str
    name: str
    description: str | None
    config: Json
    context: Json
    metadata: Json
    version: int
    created_at: datetime
    updated_at: datetime


class Drawing(TypedDict):
    nodes: list[Json]
    edges: list[Json]


class Schemas(TypedDict):
    graph_id: str
    input_schema: Json | None
    output_schema: Json | None
    state_schema: Json | None
    config_schema: Json | None
    context_schema: Json | None


class AssistantChange(Body):
    graph_id: str | None = None
    name: str | None = None
    description: str | None = None
    config: Config | None = None
    context: Json | None = None
    metadata: Json = Field({}, description="Merged into the assistant's.")

    def for_handlers(self) -> Json:
        return self.model_dump(
            include={"graph_id", "name", "config", "context", "metadata"}, exclude_none=True
        )

    def checked(self, engine: Engine, metadata: Json) -> Fields:
        if self.graph_id is not None:
            engine.graphs.require(self.graph_id)
        config = self.config.stored() if self.config else None
        context = self.context and admitted(self.context, "context")
        return Fields(self.graph_id, self.name, self.description, config, context, metadata)


class NewAssistant(AssistantChange):
    graph_id: str
    assistant_id: UUID | None = None
    if_exists: Literal["raise", "do_nothing"] = "raise"


class AssistantCount(Body):
    graph_id: str | None = None
    name: str | None = Field(None, description="Any part of it, in either case.")
    metadata: Json = {}


class AssistantSearch(AssistantCount):
    limit: PageSize = 10
    offset: Offset = 0
    sort_by: SortBy = "created_at"
    sort_order: Literal["asc", "desc"] = "desc"
    select: list[AssistantField] | None = None


class VersionSearch(Body):
    metadata: Json = {}
    limit: PageSize = 10
    offset: Offset = 0


class VersionChoice(Body):
    version: int = Field(ge=-(2**31), lt=2**31)


def _assistants(engine: TheEngine, caller: TheCaller) -> Assistants:
    return assistants_of(engine, caller)


TheAssistants = Annotated[Assistants, Depends(_assistants)]


def _named(assistant_id: str, assistants: TheAssistants) -> Assistant:
    return assistants.get(scrub(assistant_id))


Named = Annotated[Assistant, Depends(_named)]


def _readable(assistant: Named, access: TheAccess) -> Assistant:
    access.to_assistant("read", assistant)
    return assistant


TheAssistant = Annotated[Assistant, Depends(_readable)]


def _allowed(access: Access, body: AssistantCount, limit: int = 0, offset: int = 0) -> MetadataFilter | None:
    """A handler may add to the metadata that is searched for."""
    value = {"graph_id": body.graph_id, "metadata": body.metadata, "limit": limit, "offset": offset}
    return access.ask("assistants", "search", value)


def _view(assistant: Assistant) -> AssistantView:
    """A run takes `context` for `configurable`, or the reverse, if only one is set. So both show it."""
    config, context = assistant.config, assistant.context or assistant.config.get("configurable", {})
    if context and not config.get("configurable"):
        config = {**config, "configurable": context}
    return cast(AssistantView, {**vars(assistant), "config": config, "context": context})


@router.post("", responses=_WRITES)
def create_assistant(
    body: NewAssistant, assistants: TheAssistants, engine: TheEngine, access: TheAccess
) -> AssistantView:
    require_operator(engine, access.caller, "Creating an assistant")
    assistant_id = body.assistant_id or uuid4()
    value = {**body.for_handlers(), "assistant_id": assistant_id, "if_exists": body.if_exists}
    allowed = access.ask("assistants", "create", value)
    fields = body.checked(engine, tags_in(value))
    may_exist = body.if_exists == "do_nothing"
    return _view(assistants.create(str(assistant_id), fields, may_exist=may_exist, allowed=allowed))


@router.post("/search")
def search_assistants(
    body: AssistantSearch, assistants: TheAssistants, access: TheAccess, response: Response
) -> list[AssistantView]:
    allowed = _allowed(access, body, body.limit, body.offset)
    found, total = assistants.search(
        Fields(body.graph_id, body.name, metadata=body.metadata),
        sort_by=body.sort_by,
        descending=body.sort_order == "desc",
        limit=body.limit,
        offset=body.offset,
        select=body.select,
        allowed=allowed,
    )
    response.headers["X-Pagination-Total"] = str(total)
    if body.offset + body.limit < total:
        response.headers["X-Pagination-Next"] = str(body.offset + body.limit)
    return reply_size.whole_page((selected(_view(each), body.select) for each in found), len(found))


@router.post("/count")
def count_assistants(body: AssistantCount, assistants: TheAssistants, access: TheAccess) -> int:
    allowed = _allowed(access, body)
    wanted = Fields(body.graph_id, body.name, metadata=body.metadata)
    return assistants.search(wanted, sort_by="name", descending=False, limit=0, offset=0, allowed=allowed)[1]


@router.get("/{assistant_id}")
def get_assistant(assistant: TheAssistant) -> AssistantView:
    return _view(assistant)


@router.patch("/{assistant_id}", responses=_WRITES)
def update_assistant(
    assistant: Named,
    body: AssistantChange,
    assistants: TheAssistants,
    engine: TheEngine,
    access: TheAccess,
) -> AssistantView:
    require_operator(engine, access.caller, "Changing an assistant")
    metadata = tags_in(access.to_assistant("update", assistant, **body.for_handlers()))
    return _view(assistants.update(assistant.assistant_id, body.checked(engine, metadata)))


@router.delete("/{assistant_id}", status_code=204, responses=_WRITES)
def delete_assistant(
    assistant: Named,
    assistants: TheAssistants,
    engine: TheEngine,
    access: TheAccess,
    request: Request,
    delete_threads: Annotated[
        bool, Query(description="Also the caller's own threads that it was the last to run on.")
    ] = False,
) -> None:
    require_operator(engine, access.caller, "Deleting an assistant")
    access.to_assistant("delete", assistant)

    def may_delete(thread_id: str) -> bool:
        if parent := request.scope.get(PARENT_RUN):
            child_runs.refuse_if_paused(parent, thread_key(access.caller, thread_id))
        return access.allows_thread("delete", thread_id)

    # The threads go first, so that a request that is cut short can be sent again.
    if delete_threads:
        assistant_id = assistants.changeable(assistant.assistant_id)
        thread_prune.delete_with_assistant(engine.backend, access.caller, assistant_id, may_delete)
    assistants.delete(assistant.assistant_id)


@router.post("/{assistant_id}/versions")
def search_assistant_versions(
    assistant: Named,
    engine: TheEngine,
    access: TheAccess,
    body: VersionSearch = VersionSearch(),  # noqa: B008
) -> list[AssistantView]:
    """Highest number first."""
    allowed = access.to_versions(assistant)
    found = assistant_versions.page(engine.db, access.caller, assistant, **body.model_dump(), allowed=allowed)
    fields = [name for name in get_args(AssistantField) if name != "updated_at"]
    return reply_size.whole_page((selected(_view(each), fields) for each in found), len(found))


@router.post("/{assistant_id}/latest", responses=documented(403))
def set_latest_version(
    assistant: Named, body: VersionChoice, assistants: TheAssistants, engine: TheEngine, access: TheAccess
) -> AssistantView:
    """New runs use that version. The next update starts from it, and gets a number of its own."""
    require_operator(engine, access.caller, "Changing an assistant")
    access.to_assistant("update", assistant, version=body.version, metadata={})
    assistant_versions.restore(engine.db, access.caller, assistant, body.version)
    return _view(assistants.get(assistant.assistant_id))


def _described(engine: Engine, caller: Caller, assistant: Assistant, describe: Callable[[Graph], Any]) -> Any:
    async def look(graph: Graph, _: Any) -> Any:
        return describe(graph)

    request: Any = {"config": assistant.config, "context": assistant.context}
    nowhere = ThreadState(engine, Thread("", "", assistant.graph_id), caller)
    return nowhere.inspect(look, request=request, access="assistants.read")


@router.get("/{assistant_id}/graph")
def get_graph(
    assistant: TheAssistant,
    engine: TheEngine,
    caller: TheCaller,
    xray: Annotated[int | bool, Query(description="Draws subgraphs too: all, or this many levels.")] = False,
) -> Drawing:
    return cast(Drawing, _described(engine, caller, assistant, lambda graph: describe.drawing(graph, xray)))


@router.get("/{assistant_id}/schemas")
def get_schemas(assistant: TheAssistant, engine: TheEngine, caller: TheCaller) -> Schemas:
    """A schema is null where the graph's types have no JSON Schema."""
    found = _described(engine, caller, assistant, lambda graph: describe.schemas(graph, assistant.graph_id))
    return cast(Schemas, found)


@router.get("/{assistant_id}/subgraphs/{namespace}")
def get_subgraph(
    assistant: TheAssistant, namespace: str, engine: TheEngine, caller: TheCaller, recurse: bool = False
) -> dict[str, Schemas]:
    def of_subgraphs(graph: Graph) -> Any:
        parts = graph.get_subgraphs(namespace=namespace or None, recurse=recurse)
        return {name: describe.schemas(part, assistant.graph_id) for name, part in parts}

    return cast(dict[str, Schemas], _described(engine, caller, assistant, of_subgraphs))


@router.get("/{assistant_id}/subgraphs")
def get_subgraphs(
    assistant: TheAssistant, engine: TheEngine, caller: TheCaller, recurse: bool = False
) -> dict[str, Schemas]:
    return get_subgraph(assistant, "", engine, caller, recurse)
