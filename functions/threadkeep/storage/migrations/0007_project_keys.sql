-- The project's `store.index` that the item's vectors are for. Empty: they are for EMBEDDING_MODEL.
ALTER TABLE threadkeep.store_index ADD embedded_by text NOT NULL DEFAULT '';
CREATE INDEX store_items_embedded ON threadkeep.store_index (embedded_by)
    WHERE unembedded_since IS NULL AND fields <> '{}' AND NOT starts_with(prefix, 'memories.');
-- Without EMBEDDING_MODEL, memories stay at the front of `store_unembedded` for ever.
CREATE INDEX store_items_unembedded ON threadkeep.store_index (unembedded_since)
    WHERE unembedded_since IS NOT NULL AND NOT starts_with(prefix, 'memories.');

-- Of any dimensions, so a project can change its index while the earlier code still serves.
CREATE TABLE threadkeep.project_vectors (
    prefix text NOT NULL,
    key text NOT NULL,
    field_name text NOT NULL,
    embedding real[] NOT NULL,
    PRIMARY KEY (prefix, key, field_name),
    FOREIGN KEY (prefix, key) REFERENCES store ON DELETE CASCADE
);
ALTER TABLE threadkeep.project_vectors ALTER embedding SET STORAGE EXTERNAL;

-- For a project with an index, `storage/schema.py` replaces this with pgvector's, which is far quicker.
CREATE FUNCTION threadkeep.cosine(a real[], b real[]) RETURNS float8 LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(sum(x::float8 * y) / nullif(sqrt(sum(x::float8 * x) * sum(y::float8 * y)), 0), 0)
    FROM (SELECT unnest(a) AS x, unnest(b) AS y) pairs
$$;

ALTER TABLE threadkeep.threads
    ADD ttl_minutes double precision,               -- counted from `updated_at`
    ADD ttl_strategy text,                          -- `delete` or `keep_latest`
    ADD pruned_at timestamptz;                      -- the `updated_at` that `keep_latest` last acted on
CREATE INDEX threads_expiring ON threadkeep.threads (updated_at, thread_key)
    WHERE ttl_minutes IS NOT NULL AND pruned_at IS DISTINCT FROM updated_at;

-- When a chore last began, if it is to run less often than the sweep.
CREATE TABLE threadkeep.chores (
    name text PRIMARY KEY,
    began_at timestamptz NOT NULL DEFAULT now()
);

ALTER TABLE threadkeep.runs
    ADD started_at timestamptz;                     -- of its first attempt
