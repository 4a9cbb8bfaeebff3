"""The embeddings client, for any server that speaks OpenAI's `/embeddings`."""

import math
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING

from langchain_core.embeddings import Embeddings

from threadkeep.aws.secrets import reveal
from threadkeep.aws.telemetry import logger
from threadkeep.compat.chat_models import on_response
from threadkeep.errors import Misconfigured
from threadkeep.models.deadline import Deadline, allow_hanging_up
from threadkeep.settings import PREFIX, Settings

if TYPE_CHECKING:
    from openai import OpenAI

# A turn waits for its query's vector, and can do without it.
QUERY_SECONDS = 3.0
DOCUMENT_SECONDS = 8.0
# A token is at least a byte, so this fits a limit of 8,192 tokens with no tokenizer to download.
_MOST_BYTES = 8000
_BATCH = 32


class Embedder(Embeddings):
    def __init__(self, settings: Settings, *, checks_dims: bool = True) -> None:
        self._settings, self._checks_dims = settings, checks_dims

    @cached_property
    def _client(self) -> "OpenAI":
        from openai import OpenAI

        key = reveal(self._settings.openai_api_key) or "none"
        client = OpenAI(api_key=key, base_url=self._settings.openai_base_url or None, max_retries=0)
        on_response(client, allow_hanging_up)
        return client

    def embed_query(self, text: str) -> list[float]:
        return self._request([text], QUERY_SECONDS)[0]

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        batches = (texts[start : start + _BATCH] for start in range(0, len(texts), _BATCH))
        return [vector for batch in batches for vector in self._request(batch, DOCUMENT_SECONDS)]

    def _request(self, texts: list[str], timeout: float) -> list[list[float]]:
        model, dims = self._settings.embedding_model, self._settings.embedding_dims
        request = partial(
            self._client.embeddings.create,
            model=model,
            # An empty text is refused.
            input=[text.encode()[:_MOST_BYTES].decode(errors="ignore") or " " for text in texts],
            # Models that cannot shorten their vectors refuse this option.
            extra_body={"dimensions": dims} if "text-embedding-3" in model else None,
            timeout=timeout,
        )
        late = TimeoutError(f"{model} did not finish in {timeout:g} seconds.")
        reply = Deadline(timeout, late).run(request)
        vectors = [item.embedding for item in sorted(reply.data, key=lambda item: item.index)]
        if len(vectors) != len(texts) or not all(math.isfinite(sum(vector)) for vector in vectors):
            raise ValueError("The embeddings service did not give one finite vector for each text.")
        for vector in vectors:
            if self._checks_dims and len(vector) != dims:
                problem = f"{model} gives {len(vector)} dimensions, but {PREFIX}EMBEDDING_DIMS is {dims}."
                logger.error(problem)
                raise Misconfigured(problem)
        return vectors


@cache
def embedder(settings: Settings) -> Embeddings | None:
    """None when no model is set: search is then by keywords alone."""
    return Embedder(settings) if settings.embedding_model else None
