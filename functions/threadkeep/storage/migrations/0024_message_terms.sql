-- A message's `terms` become text: each term as often as it occurs, with spaces between. As jsonb they took more room
-- than all the rest of the row.
DROP INDEX threadkeep.messages_by_term, threadkeep.messages_once;

CREATE FUNCTION threadkeep.spelled_out(counts jsonb) RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(rtrim(string_agg(repeat(key || ' ', value::int), '')), '') FROM jsonb_each(counts)
$$;
ALTER TABLE threadkeep.messages
    ALTER terms TYPE text USING threadkeep.spelled_out(terms),
    -- So that a search need not read the text of its candidates.
    ADD is_question boolean GENERATED ALWAYS AS (right(rtrim(content), 1) IN ('?', U&'\FF1F', U&'\061F')) STORED;
DROP FUNCTION threadkeep.spelled_out;

-- The cost keeps the planner from ever computing this for each row in place of reading the index.
CREATE FUNCTION threadkeep.tagged(scope text, terms text) RETURNS tsvector LANGUAGE plpgsql IMMUTABLE COST 10000 AS $$
DECLARE
    tag text := threadkeep.tag(scope);
BEGIN
    RETURN array_to_tsvector(string_to_array(tag || replace(terms, ' ', ' ' || tag), ' '));
END
$$;

-- No list of pending entries: each term of each query would read through all of it.
CREATE INDEX messages_by_term ON threadkeep.messages USING gin (threadkeep.tagged(owner, terms))
    WITH (fastupdate = off);
ALTER INDEX threadkeep.messages_by_term ALTER 1 SET STATISTICS 0;

-- The key itself would double the size of an entry.
CREATE UNIQUE INDEX messages_once ON threadkeep.messages (text_digest, id_digest, hashtextextended(thread_key, 0));

-- Adds the messages that a thread lacks; `memory/messages/index.py` makes `said`. It needs the thread's lock.
-- A fault undoes only this function's work, and is returned, so that it cannot cost the turn that shares its batch.
-- `thread_key || ''` keeps the planner from reading the whole thread through `messages_by_thread`.
CREATE OR REPLACE FUNCTION threadkeep.index_messages(key text, said jsonb) RETURNS text LANGUAGE plpgsql
SET lock_timeout = '1s' SET enable_seqscan = off AS $$
DECLARE
    m record;
    edited record;
    place integer;
    first_new integer;
    next_place integer;
    stems text[];
    has_gap boolean := false;
BEGIN
    SELECT coalesce(max(position) + 1, 0) INTO first_new FROM threadkeep.messages WHERE thread_key = key;
    next_place := first_new;
    FOR m IN
        SELECT s.*, t.owner, t.copied_from <> '{}' AS in_copy FROM threadkeep.threads t, jsonb_to_recordset(said) AS s (
            text_digest bigint, id_digest bigint, replaces bigint[], keeps_date boolean, may_be_repeat boolean,
            said_at timestamptz, run_id uuid, checkpoint_id text, message_id text, role text, speaker text,
            words text, content text
        ) WHERE t.thread_key = key AND NOT t.temporary
    LOOP
        -- It was never stored, or has been rolled back.
        CONTINUE WHEN NOT EXISTS (
            SELECT FROM checkpoints WHERE thread_id = key AND checkpoint_ns = '' AND checkpoint_id = m.checkpoint_id
        );
        IF m.may_be_repeat THEN
            CONTINUE WHEN EXISTS (
                SELECT FROM threadkeep.messages
                WHERE text_digest = m.text_digest AND thread_key || '' = key AND position < first_new
                    AND checkpoint_id <= m.checkpoint_id
            );
        END IF;
        IF m.said_at IS NULL THEN
            m.said_at := coalesce(
                (SELECT created_at FROM threadkeep.runs WHERE run_id = m.run_id AND m.role = 'user'), now()
            );
        END IF;
        place := NULL;
        IF m.replaces IS NOT NULL THEN
            WITH gone AS (
                DELETE FROM threadkeep.messages
                WHERE text_digest = ANY(m.replaces) AND id_digest = m.id_digest AND thread_key || '' = key
                RETURNING position, said_at, run_id, checkpoint_id
            ) SELECT *, count(*) OVER () AS versions INTO edited FROM gone ORDER BY position LIMIT 1;
            IF FOUND THEN
                m.said_at := CASE WHEN m.keeps_date THEN edited.said_at ELSE m.said_at END;
                m.run_id := edited.run_id;
                m.checkpoint_id := edited.checkpoint_id;
                place := edited.position;
                has_gap := has_gap OR m.content = '' OR edited.versions > 1;
            END IF;
        END IF;
        CONTINUE WHEN m.content = '';
        stems := ARRAY(SELECT * FROM threadkeep.terms(string_to_array(m.words, ' ')));
        INSERT INTO threadkeep.messages (
            said_at, text_digest, id_digest, position, length, run_id, in_copy, owner, thread_key, checkpoint_id,
            message_id, role, speaker, terms, content
        ) VALUES (
            m.said_at, m.text_digest, m.id_digest, coalesce(place, next_place), cardinality(stems), m.run_id, m.in_copy,
            m.owner, key, m.checkpoint_id, m.message_id, m.role, m.speaker, array_to_string(stems, ' '), m.content
        ) ON CONFLICT (text_digest, id_digest, hashtextextended(thread_key, 0)) DO NOTHING;
        IF FOUND THEN
            next_place := next_place + (place IS NULL)::integer;
        ELSE
            has_gap := has_gap OR place IS NOT NULL;
            -- A turn has met it again before the job came to where it was first said.
            UPDATE threadkeep.messages SET said_at = m.said_at, run_id = m.run_id, checkpoint_id = m.checkpoint_id
            WHERE text_digest = m.text_digest AND id_digest = m.id_digest AND thread_key || '' = key
                AND checkpoint_id > m.checkpoint_id;
        END IF;
    END LOOP;
    IF has_gap THEN
        PERFORM threadkeep.renumber_messages(key);
    END IF;
    PERFORM set_config('threadkeep.indexed', key, true);
    RETURN NULL;
EXCEPTION WHEN OTHERS OR query_canceled THEN
    RETURN SQLSTATE;
END
$$;
