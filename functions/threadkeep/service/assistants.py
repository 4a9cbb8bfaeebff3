"""Assistants: a graph with a saved config. Each graph has its own, and a tenant's operators may add more."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal
from uuid import UUID, uuid4, uuid5

from threadkeep.engine.engine import Engine
from threadkeep.errors import Conflict, NotFound
from threadkeep.identity import Caller
from threadkeep.runs import crons
from threadkeep.runs.requests import RunRequest
from threadkeep.service.policies import metadata_limit
from threadkeep.storage import metadata_filter, page_bytes
from threadkeep.storage.database import Database, Statement, to_json
from threadkeep.storage.metadata_filter import MetadataFilter

SortBy = Literal["assistant_id", "graph_id", "name", "created_at", "updated_at"]

# The one that LangGraph's own server uses, so that an id written into a front end still names its graph.
_NAMESPACE = UUID("6ba7b821-9dad-11d1-80b4-00c04fd430c8")
_ALWAYS = datetime(1970, 1, 1, tzinfo=UTC)

_COLUMNS = "assistant_id::text, graph_id, name, description, config, context, metadata, version, created_at, updated_at"
_ALWAYS_READ = ("assistant_id", "graph_id", "name", "version", "created_at", "updated_at")
_LONG = ("description", "config", "context", "metadata")
_MINE = "tenant_key = %(tenant)s AND assistant_id = %(id)s"
_GET = f"SELECT {_COLUMNS} FROM threadkeep.assistants WHERE {_MINE}"
_CREATE = """
INSERT INTO threadkeep.assistants
    (tenant_key, assistant_id, graph_id, name, description, config, context, metadata, change_token)
VALUES (%(tenant)s, %(id)s, %(graph_id)s, coalesce(%(name)s, 'Untitled'), %(description)s,
    coalesce(%(config)s::jsonb, '{}'), coalesce(%(context)s::jsonb, '{}'), %(metadata)s, %(token)s)
ON CONFLICT (tenant_key, assistant_id) DO UPDATE SET version = assistants.version
RETURNING change_token = %(token)s AS made
"""
# Of `context` and `configurable`, the one that an update leaves out takes the other's values for the keys that it has.
_FOLLOWING = """{0} || (
    SELECT coalesce(jsonb_object_agg(key, value), '{{}}') FROM jsonb_each(%(settings)s::jsonb) WHERE {0} ? key
)"""
# The table's trigger numbers the new version.
_UPDATE = f"""
UPDATE threadkeep.assistants
SET graph_id = coalesce(%(graph_id)s, graph_id), name = coalesce(%(name)s, name),
    description = coalesce(%(description)s, description),
    config = coalesce(
        %(config)s::jsonb, jsonb_set(config, '{{configurable}}', {_FOLLOWING.format("(config -> 'configurable')")}),
        config
    ),
    context = coalesce(%(context)s::jsonb, {_FOLLOWING.format("context")}),
    metadata = metadata || %(metadata)s::jsonb, updated_at = now(), change_token = %(token)s
WHERE {_MINE} AND change_token <> %(token)s
"""
_MATCHING = f"""
FROM (
    SELECT {_COLUMNS} FROM threadkeep.assistants WHERE tenant_key = %(tenant)s
    UNION ALL SELECT {_COLUMNS} FROM jsonb_populate_recordset(NULL::threadkeep.assistants, %(built_in)s)
) a
WHERE graph_id = coalesce(%(graph_id)s, graph_id) AND strpos(lower(name), lower(coalesce(%(name)s, ''))) > 0
    AND metadata @> %(metadata)s::jsonb
"""


@dataclass(frozen=True)
class Assistant:
    assistant_id: str
    graph_id: str
    name: str
    description: str | None = None
    config: dict[str, Any] = field(default_factory=dict)
    context: dict[str, Any] = field(default_factory=dict)
    metadata: dict[str, Any] = field(default_factory=dict)
    version: int = 1
    created_at: datetime = _ALWAYS
    updated_at: datetime = _ALWAYS

    def applied_to(self, request: RunRequest) -> RunRequest:
        """The request's settings over the assistant's, whichever of `context` and `configurable` each has used."""
        merged: RunRequest = {**request, "assistant_id": self.assistant_id}
        config, context = request.get("config", {}), request.get("context", {})
        saved, given = self.config.get("configurable", {}), config.get("configurable", {})
        if self.config:
            configurable = {name: context.get(name, value) for name, value in saved.items()} | given
            merged["config"] = {**self.config, **config, "configurable": configurable}
        if self.context or context:
            merged["context"] = {**(self.context or saved), **(context or given)}
        return merged


@dataclass(frozen=True)
class Fields:
    """What to write, or to search for. None leaves a field alone; metadata is merged."""

    graph_id: str | None = None
    name: str | None = None
    description: str | None = None
    config: dict[str, Any] | None = None
    context: dict[str, Any] | None = None
    metadata: dict[str, Any] | None = None

    def params(self) -> dict[str, Any]:
        given = {**vars(self), "metadata": self.metadata or {}}
        return {name: to_json(value) if isinstance(value, dict) else value for name, value in given.items()}


def of_graph(graph_id: str, description: str | None = None) -> Assistant:
    assistant_id = str(uuid5(_NAMESPACE, graph_id))
    return Assistant(assistant_id, graph_id, graph_id, description, metadata={"created_by": "system"})


class Assistants:
    """Those that one caller's tenant has. Wherever an id is taken, a graph's name stands for its own assistant."""

    def __init__(self, db: Database, caller: Caller, built_in: Sequence[Assistant]) -> None:
        self._db, self._tenant, self._built_in = db, caller.tenant_key, built_in

    def get(self, name: str) -> Assistant:
        return self._own(name) or self._stored(name)

    def create(
        self, assistant_id: str, fields: Fields, *, may_exist: bool, allowed: MetadataFilter | None = None
    ) -> Assistant:
        """`allowed` is a filter on the one that may exist."""
        made = not self._own(assistant_id) and self._write(_CREATE, assistant_id, fields)[0]["made"]
        assistant = self.get(assistant_id)
        if not (made or (may_exist and metadata_filter.admits(self._db, allowed, assistant.metadata))):
            raise Conflict(
                'An assistant has this id. Send "if_exists": "do_nothing" to get it.', code="assistant_exists"
            )
        return assistant

    def update(self, name: str, fields: Fields) -> Assistant:
        settings = fields.context or (fields.config or {}).get("configurable", {})
        params = {**self._params(self.changeable(name), fields), "settings": to_json(settings)}
        row = Statement(f"threadkeep.assistants WHERE {_MINE}", params)
        metadata_limit.merging(self._db, row, fields.metadata or {}, Statement(_UPDATE, params))
        return self._stored(name)

    def delete(self, name: str) -> None:
        """Its crons go with it, whoever made them."""
        params = {"tenant": self._tenant, "id": self.changeable(name)}
        itself = Statement(f"DELETE FROM threadkeep.assistants WHERE {_MINE}", params)
        self._db.batch(*crons.deleting(_MINE, **params), itself)

    def search(
        self,
        wanted: Fields,
        *,
        sort_by: SortBy,
        descending: bool,
        limit: int,
        offset: int,
        select: Sequence[str] | None = None,
        allowed: MetadataFilter | None = None,
    ) -> tuple[list[Assistant], int]:
        """A page, and the number of all that match. `name` matches any part of a name, in either case.

        With `select`, the long fields that it does not name are not loaded.
        """
        built_in = [{**vars(each), "created_at": "epoch", "updated_at": "epoch"} for each in self._built_in]
        condition = metadata_filter.condition(allowed)
        matching = f"{_MATCHING} AND {condition.sql}"
        params = {
            **wanted.params(),
            **condition.params,
            "tenant": self._tenant,
            "built_in": to_json(built_in),
        }
        key = f"lower({sort_by})" if sort_by in ("name", "graph_id") else sort_by
        order = f"{key} {'DESC' if descending else 'ASC'}, assistant_id"
        columns = [*_ALWAYS_READ, *(name for name in _LONG if not select or name in select)]
        if {"config", "context"} & set(columns):
            columns = sorted({*columns, "config", "context"})  # Each is shown in the other's place.
        page = f"SELECT {', '.join(columns)} {matching} ORDER BY {order} LIMIT {limit:d} OFFSET {offset:d}"
        rows, [total] = self._db.batch(
            Statement(page_bytes.limited(page), params),
            Statement(f"SELECT count(*) {matching}", params),
        )
        return [Assistant(**row) for row in page_bytes.whole(rows)], total["count"]

    def changeable(self, name: str) -> str:
        """Its id, unless it is a graph's own."""
        if self._own(name):
            raise Conflict(
                "A graph's own assistant cannot be changed. Create another for that graph.",
                code="assistant_built_in",
            )
        return self._stored(name).assistant_id

    def missing(self, name: str) -> NotFound:
        graphs = ", ".join(each.graph_id for each in self._built_in)
        return NotFound(
            f"There is no assistant or graph {name[:200]!r}. This deployment serves: {graphs}.",
            code="assistant_not_found",
        )

    def _own(self, name: str) -> Assistant | None:
        return next((each for each in self._built_in if name in (each.graph_id, each.assistant_id)), None)

    def _stored(self, name: str) -> Assistant:
        try:
            assistant_id = str(UUID(name))
        except ValueError:
            row = None
        else:
            row = self._db.row(_GET, tenant=self._tenant, id=assistant_id)
        if row is None:
            raise self.missing(name)
        return Assistant(**row)

    def _write(self, sql: str, assistant_id: str, fields: Fields) -> list[dict[str, Any]]:
        return self._db.rows(sql, **self._params(assistant_id, fields))

    def _params(self, assistant_id: str, fields: Fields) -> dict[str, Any]:
        return {"tenant": self._tenant, "id": assistant_id, "token": str(uuid4()), **fields.params()}


def assistants_of(engine: Engine, caller: Caller) -> Assistants:
    graphs = engine.graphs
    return Assistants(
        engine.db, caller, [of_graph(each, graphs.descriptions.get(each)) for each in graphs.ids]
    )
