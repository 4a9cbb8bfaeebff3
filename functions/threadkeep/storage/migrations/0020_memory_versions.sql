-- A memory's past. Its present is its row of `store`, so one that has never changed has no row here.
CREATE TABLE threadkeep.memory_versions (
    owner text NOT NULL,
    key text NOT NULL,
    updated_at timestamptz NOT NULL,         -- the value's own, by which a run names what it was given
    said_at timestamptz NOT NULL,            -- its place in the history
    was_current boolean NOT NULL,            -- false for a repetition, or a statement that was read too late
    value jsonb,                             -- NULL: from `said_at` on, the memory no longer held
    PRIMARY KEY (owner, key, updated_at)
);

-- The user's words. They are kept apart from the memory, so that they go with their thread and reach no prompt.
CREATE TABLE threadkeep.memory_quotes (
    owner text NOT NULL,
    key text NOT NULL,
    said_at timestamptz NOT NULL,
    content text NOT NULL,                   -- the md5 of the version's content
    thread_key text NOT NULL REFERENCES threadkeep.threads ON DELETE CASCADE,
    message text NOT NULL,                   -- a digest of its id
    quote text NOT NULL,                     -- empty if its words told of a deleted fact
    PRIMARY KEY (owner, key, said_at, content)
);
CREATE INDEX memory_quotes_by_thread ON threadkeep.memory_quotes (thread_key);

-- `deleted_at` is when the fact stopped holding, and `noted_at` when we learned of that.
ALTER TABLE threadkeep.memory_tombstones
    ADD COLUMN replaced_in text,             -- the memory's key, if the fact was replaced or retired and not deleted
    ADD COLUMN threads text[] NOT NULL DEFAULT '{}',    -- where a replaced fact was said
    ADD COLUMN noted_at timestamptz;
CREATE INDEX memory_tombstones_by_notice ON threadkeep.memory_tombstones (owner, coalesce(noted_at, deleted_at));

-- For each memory that the model was given: its `updated_at`, a space, and its id.
ALTER TABLE threadkeep.runs ADD COLUMN memories_given text[];

-- The same for two texts that differ only in case, spacing and a last full stop.
CREATE FUNCTION threadkeep.wording(content text) RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT md5(lower(regexp_replace(rtrim(content, U&'.\3002 '), '\s+', ' ', 'g')))
$$;
CREATE INDEX facts_by_wording ON store (prefix, threadkeep.wording(value ->> 'content'))
    WHERE starts_with(prefix, 'memories.') AND value ->> 'kind' <> 'summary';
CREATE INDEX facts_by_change ON store (prefix, updated_at)
    WHERE starts_with(prefix, 'memories.') AND value ->> 'kind' <> 'summary';
CREATE INDEX summaries_by_owner ON store (prefix)
    WHERE starts_with(prefix, 'memories.') AND value ->> 'kind' = 'summary';

CREATE FUNCTION threadkeep.said_at(memory jsonb) RETURNS timestamptz LANGUAGE sql STABLE AS $$
    SELECT coalesce(memory #>> '{source,said_at}', memory ->> 'updated_at')::timestamptz
$$;

-- `thread_key` of storage/scoping.py, which digests JSON with all but ASCII escaped.
CREATE FUNCTION threadkeep.thread_key(owner text, thread_id text) RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    name text := to_json(thread_id)::text;
BEGIN
    IF octet_length(name) > length(name) THEN
        SELECT string_agg(CASE
            WHEN code < 128 THEN letter
            WHEN code < 65536 THEN '\u' || lpad(to_hex(code), 4, '0')
            ELSE '\u' || to_hex(55232 + code / 1024) || '\u' || to_hex(56320 + code % 1024)
        END, '' ORDER BY place) INTO name
        FROM unnest(string_to_array(name, NULL)) WITH ORDINALITY AS letters (letter, place), ascii(letter) AS code;
    END IF;
    RETURN left(encode(sha256(convert_to(format('["thread","%s",%s]', owner, name), 'UTF8')), 'hex'), 32);
END
$$;

-- A stored memory as its owner is shown it: with the words and the time of its source, and whether its thread is gone.
CREATE FUNCTION threadkeep.cited(whose text, memory jsonb) RETURNS jsonb LANGUAGE plpgsql STABLE STRICT
SET enable_seqscan = off                     -- a plan that is made while the tables are small is kept
AS $$
DECLARE
    source jsonb := memory -> 'source';
    said timestamptz := threadkeep.said_at(memory);
    key_of_thread text;
    words text;
    thread record;
    message record;
    added jsonb := '{}';
BEGIN
    IF source ->> 'thread_id' IS NULL THEN
        RETURN memory #- '{source,said_at}';
    END IF;
    SELECT quote, thread_key INTO words, key_of_thread FROM threadkeep.memory_quotes
    WHERE (owner, key, said_at, content) = (whose, memory ->> 'id', said, md5(memory ->> 'content'));
    key_of_thread := coalesce(key_of_thread, threadkeep.thread_key(whose, source ->> 'thread_id'));
    -- A later thread of the same name is another thread.
    SELECT rewound_at IS NOT NULL AS may_branch INTO thread FROM threadkeep.threads
    WHERE thread_key = key_of_thread
        AND (words IS NOT NULL OR created_at <= greatest(said, (memory ->> 'updated_at')::timestamptz));
    IF NOT FOUND THEN
        added := '{"thread_deleted": true}';
    ELSIF thread.may_branch OR (words IS NULL AND memory ->> 'kind' <> 'summary') THEN
        SELECT said_at, checkpoint_id, content INTO message FROM threadkeep.messages
        WHERE thread_key = key_of_thread AND message_id = source ->> 'message_id' AND said_at <= said
        ORDER BY said_at DESC LIMIT 1;
        added := jsonb_build_object('checkpoint_id', CASE WHEN thread.may_branch THEN message.checkpoint_id END);
        -- Stored before quotes were. A short message stands in, unless it could hold a fact deleted since.
        IF words IS NULL AND memory ->> 'kind' <> 'summary' THEN
            said := coalesce(message.said_at, said);
            IF length(message.content) <= 200 AND NOT EXISTS (
                SELECT FROM threadkeep.memory_tombstones
                WHERE owner = whose AND coalesce(noted_at, deleted_at) >= said AND replaced_in IS NULL
            ) THEN
                words := message.content;
            END IF;
        END IF;
    END IF;
    RETURN jsonb_set(memory, '{source}', source || jsonb_strip_nulls(added || jsonb_build_object(
        'quote', nullif(words, ''),
        'said_at', replace(to_char(said AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"'), '.000000', '')
    )));
END
$$;

-- Triggers, so that an earlier release's changes are kept, and its deletions leave nothing behind.
CREATE FUNCTION threadkeep.keep_memory_version() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    whose text := substr(OLD.prefix, length('memories.') + 1);
BEGIN
    -- Only an earlier release changes a memory without dating it.
    IF NEW.value #> '{source,said_at}' IS NULL THEN
        IF (NEW.value -> 'content', NEW.value -> 'scope') = (OLD.value -> 'content', OLD.value -> 'scope') THEN
            NEW.value := jsonb_set(
                NEW.value, '{source,said_at}', coalesce(OLD.value #> '{source,said_at}', OLD.value -> 'updated_at')
            );
        ELSIF OLD.value ->> 'kind' = 'summary' THEN
            RETURN NEW;                      -- it may be taking a deleted fact out
        ELSIF NEW.value -> 'source' = (OLD.value -> 'source') - 'said_at' THEN
            NEW.value := jsonb_set(NEW.value, '{source}', '{"via": "api", "thread_id": null, "message_id": null}');
        END IF;
    END IF;
    INSERT INTO threadkeep.memory_versions
    VALUES (whose, OLD.key, (OLD.value ->> 'updated_at')::timestamptz, threadkeep.said_at(OLD.value), true, OLD.value)
    ON CONFLICT DO NOTHING;
    -- An undated version counts from when it was stored, which may be after its successor was said.
    UPDATE threadkeep.memory_versions SET said_at = threadkeep.said_at(NEW.value)
    WHERE owner = whose AND key = OLD.key AND was_current AND said_at > threadkeep.said_at(NEW.value);
    RETURN NEW;
END
$$;
CREATE TRIGGER keep_memory_version BEFORE UPDATE OF value ON store FOR EACH ROW
    WHEN (starts_with(OLD.prefix, 'memories.') AND OLD.value -> 'updated_at' <> NEW.value -> 'updated_at')
    EXECUTE FUNCTION threadkeep.keep_memory_version();

-- A memory that has expired keeps its past. Any other was deleted, and its past goes with it.
CREATE FUNCTION threadkeep.end_memories() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM gone WHERE starts_with(prefix, 'memories.')) THEN
        RETURN NULL;
    END IF;
    WITH memories AS (
        SELECT substr(prefix, length('memories.') + 1) AS owner, key, value, expires_at,
            coalesce(expires_at <= now(), false) AS expired
        FROM gone WHERE starts_with(prefix, 'memories.')
    ), versions AS (
        DELETE FROM threadkeep.memory_versions v USING memories m
        WHERE (v.owner, v.key) = (m.owner, m.key) AND NOT expired
    ), quotes AS (
        DELETE FROM threadkeep.memory_quotes q USING memories m
        WHERE (q.owner, q.key) = (m.owner, m.key) AND NOT expired
    )
    INSERT INTO threadkeep.memory_versions
    SELECT owner, key, last.* FROM memories, CAST(value ->> 'updated_at' AS timestamptz) AS stored, LATERAL (
        VALUES (stored, least(threadkeep.said_at(value), expires_at), true, value),
            (greatest(clock_timestamp(), stored + interval '1 microsecond'), expires_at, false, NULL)
    ) AS last WHERE expired
    ON CONFLICT DO NOTHING;
    RETURN NULL;
END
$$;
CREATE TRIGGER end_memories AFTER DELETE ON store REFERENCING OLD TABLE AS gone
    FOR EACH STATEMENT EXECUTE FUNCTION threadkeep.end_memories();

-- An earlier release cannot take a deleted fact out of these, so whatever might hold it goes.
CREATE FUNCTION threadkeep.drop_possible_copies() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM threadkeep.memory_versions WHERE owner = NEW.owner AND value ->> 'kind' = 'summary';
    UPDATE threadkeep.memory_quotes SET quote = '' WHERE owner = NEW.owner AND message = ANY(NEW.messages);
    RETURN NULL;
END
$$;
CREATE TRIGGER drop_possible_copies AFTER INSERT ON threadkeep.memory_tombstones FOR EACH ROW
    WHEN (NEW.noted_at IS NULL) EXECUTE FUNCTION threadkeep.drop_possible_copies();
