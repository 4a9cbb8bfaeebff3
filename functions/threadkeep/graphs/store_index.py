"""Loads the embedding function or model that `store.index.embed` names."""

import asyncio
import inspect
import math
import os
from array import array
from collections.abc import Iterable
from typing import Any

from langchain_core.embeddings import Embeddings
from langgraph.store.base import ensure_embeddings

from threadkeep.aws.telemetry import logger
from threadkeep.errors import Misconfigured
from threadkeep.graphs.config_file import ConfigFile
from threadkeep.graphs.event_loop import graph_loop, run_on_loop
from threadkeep.graphs.imports import find_object
from threadkeep.graphs.storage_keys import IndexKeys
from threadkeep.models.embeddings import Embedder
from threadkeep.settings import Settings
from threadkeep.storage.store_items import WHOLE_VALUE, BadEmbedder, StoreIndex
from threadkeep.thread_pool import inner_queue


def load_index(config: ConfigFile, keys: IndexKeys, settings: Settings) -> StoreIndex:
    """Call it once the project's variables and folders are in place."""
    try:
        source = _source(config, keys, settings)
    except (Exception, SystemExit) as error:
        cause = error if isinstance(error, Misconfigured) else f"{type(error).__name__}: {error}"
        raise Misconfigured(
            f"{config.path}: `store.index.embed` ({keys.embed}) did not load: {cause}"
        ) from error
    embedder = None if source is None else ProjectEmbedder(source, keys.dims)
    return StoreIndex(embedder, keys.name, keys.fields or WHOLE_VALUE)


def _source(config: ConfigFile, keys: IndexKeys, settings: Settings) -> Any:
    embed = keys.embed.strip()
    if ".py:" in embed:
        found = find_object(config.path.resolve().parent, embed)
        if isinstance(found, type) or not (isinstance(found, Embeddings) or callable(found)):
            raise Misconfigured("it must be a function from texts to vectors, or an Embeddings object.")
        return found
    provider, _, model = embed.partition(":")
    if provider != "openai" or not model:
        from langchain.embeddings import init_embeddings

        return init_embeddings(embed)
    # LangChain's own client would download a tokenizer at every cold start.
    key = settings.openai_api_key or os.environ.get("OPENAI_API_KEY", "")
    url = (
        settings.openai_base_url or os.environ.get("OPENAI_BASE_URL") or os.environ.get("OPENAI_API_BASE", "")
    )
    if not (key or url):
        logger.warning(
            f"{config.path}: `store.index.embed` needs OPENAI_API_KEY. Until it is set, search is by keywords"
        )
        return None
    own = {
        "openai_api_key": key,
        "openai_base_url": url,
        "embedding_model": model,
        "embedding_dims": keys.dims,
    }
    return Embedder(settings.model_copy(update=own), checks_dims=False)


class ProjectEmbedder(Embeddings):
    """Calls the async methods, as LangGraph's server does, on the loop that the project's clients are tied to."""

    def __init__(self, source: Any, dims: int) -> None:
        self._embeddings, self._dims = ensure_embeddings(source), dims
        self._only_async = inspect.iscoroutinefunction(source)

    def embed_query(self, text: str) -> list[float]:
        return self._checked([self._call("embed_query", text)], 1)[0]

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return self._checked(self._call("embed_documents", texts), len(texts))

    def _call(self, method: str, argument: Any) -> Any:
        if not _on_event_loop():
            # The caller holds a thread while it waits, so the call must not queue behind more such callers.
            with inner_queue("embeddings"):
                return run_on_loop(getattr(self._embeddings, f"a{method}")(argument))
        if self._only_async:
            raise BadEmbedder("`store.index.embed` is async, so an async node must use `aput` and `asearch`.")
        return getattr(self._embeddings, method)(argument)

    def _checked(self, given: Iterable[Iterable[float]], count: int) -> list[list[float]]:
        try:
            # Rounded here, since Postgres refuses a number that is too small for its `real`.
            vectors = [array("f", vector).tolist() for vector in given]
        except (TypeError, ValueError):
            vectors = []
        if len(vectors) != count or not all(math.isfinite(sum(vector)) for vector in vectors):
            raise BadEmbedder("`store.index.embed` must return one list of finite numbers for each text.")
        for vector in vectors:
            if len(vector) != self._dims:
                raise BadEmbedder(
                    f"`store.index.dims` is {self._dims}, but `store.index.embed` gives {len(vector)} dimensions."
                )
        return vectors


def _on_event_loop() -> bool:
    try:
        return asyncio.get_running_loop() is graph_loop()
    except RuntimeError:
        return False
