-- Each term starts with a tag of its user, so a look-up reads that user's entries however many others there are.
CREATE FUNCTION threadkeep.tag(scope text) RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT left(md5(scope), 8)
$$;

-- The cost keeps the planner from ever computing this for each row in place of reading the index.
CREATE FUNCTION threadkeep.tagged(scope text, terms jsonb) RETURNS tsvector LANGUAGE plpgsql IMMUTABLE COST 10000 AS $$
DECLARE
    tag text := threadkeep.tag(scope);
BEGIN
    RETURN array_to_tsvector(ARRAY(SELECT tag || term FROM jsonb_object_keys(terms) AS term));
END
$$;

-- No list of pending entries: each term of each query would read through all of it.
CREATE INDEX memories_by_term ON threadkeep.store_index USING gin (threadkeep.tagged(prefix, terms))
    WITH (fastupdate = off) WHERE left(prefix, 9) = 'memories.';
CREATE INDEX messages_by_term ON threadkeep.messages USING gin (threadkeep.tagged(owner, terms))
    WITH (fastupdate = off);
-- ANALYZE would compute both expressions for 30,000 rows, and no plan needs their statistics.
ALTER INDEX threadkeep.memories_by_term ALTER 1 SET STATISTICS 0;
ALTER INDEX threadkeep.messages_by_term ALTER 1 SET STATISTICS 0;

CREATE INDEX memories_pinned ON store (prefix, created_at, key)
    WHERE value -> 'pinned' = 'true' AND starts_with(prefix, 'memories.');
CREATE INDEX memories_by_age ON store (prefix, created_at, key) WHERE starts_with(prefix, 'memories.');

-- One bit for each dimension. Vectors that point the same way differ in few of them.
CREATE FUNCTION threadkeep.signs(vector real[]) RETURNS varbit LANGUAGE sql IMMUTABLE AS $$
    SELECT array_to_string(ARRAY(SELECT (x > 0)::int FROM unnest(vector) AS x), '')::varbit
$$;

-- Only with EMBEDDING_MODEL. A row with no embedding waits for one.
CREATE TABLE threadkeep.message_vectors (
    id bigint PRIMARY KEY REFERENCES threadkeep.messages ON DELETE CASCADE,
    owner text NOT NULL,
    unembedded_since timestamptz DEFAULT now(),
    signs varbit GENERATED ALWAYS AS (nullif(threadkeep.signs(embedding), '')) STORED,
    embedding real[]
);
ALTER TABLE threadkeep.message_vectors ALTER embedding SET STORAGE EXTERNAL;
CREATE INDEX message_signs ON threadkeep.message_vectors (owner) INCLUDE (id, signs);
CREATE INDEX messages_unembedded ON threadkeep.message_vectors (unembedded_since) WHERE unembedded_since IS NOT NULL;

-- `storage/schema.py` makes this a trigger when there is an embedding model.
CREATE FUNCTION threadkeep.await_vector() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO threadkeep.message_vectors (id, owner) VALUES (NEW.id, NEW.owner);
    RETURN NULL;
END
$$;
