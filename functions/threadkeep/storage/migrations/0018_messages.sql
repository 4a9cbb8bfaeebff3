-- What a user and their agents have said, on every branch of every thread. It has no secrets and no tool output.
-- A row's text never changes: an edited message gets a new row.
CREATE TABLE threadkeep.messages (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    said_at timestamptz NOT NULL,
    text_digest bigint,                      -- of its owner, its role and its whole text
    id_digest bigint,                        -- of its id or, with none, of its place in its checkpoint
    position integer NOT NULL,               -- in the thread, in the order in which they were said
    length integer NOT NULL,                 -- how many terms it has
    run_id uuid,
    in_copy boolean NOT NULL DEFAULT false,  -- its thread is a copy, so another thread may have it too
    owner text NOT NULL,
    thread_key text NOT NULL REFERENCES threadkeep.threads ON DELETE CASCADE,
    checkpoint_id text,                      -- the first that holds it
    message_id text,
    role text NOT NULL CHECK (role IN ('user', 'assistant')),
    speaker text,                            -- the message's `name`
    terms jsonb NOT NULL,                    -- each term, and how often it occurs
    content text NOT NULL
);
CREATE INDEX messages_by_thread ON threadkeep.messages (thread_key, position);
CREATE INDEX messages_by_owner ON threadkeep.messages (owner);
CREATE UNIQUE INDEX messages_once ON threadkeep.messages (text_digest, id_digest, thread_key);

-- The default marks the threads that are already there, without rewriting one row.
ALTER TABLE threadkeep.threads
    ADD index_due_at timestamptz DEFAULT now(),     -- set while the index may lack some of its messages
    ADD indexed_checkpoint_id text,                 -- how far the indexing job has come
    ADD read_checkpoint_id text;                    -- how far the memory job has come
ALTER TABLE threadkeep.threads ALTER index_due_at DROP DEFAULT;
CREATE INDEX threads_to_index ON threadkeep.threads (index_due_at) WHERE index_due_at IS NOT NULL;

-- Any change of state that `index_messages` has not seen leaves work for the job. That covers the last release, a
-- fault, and the time in which the index was turned off.
CREATE FUNCTION threadkeep.note_unindexed() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.index_due_at := coalesce(NEW.index_due_at, now());
    RETURN NEW;
END
$$;
CREATE TRIGGER note_unindexed_change BEFORE UPDATE OF unread_at, temporary ON threadkeep.threads FOR EACH ROW WHEN (
    (OLD.temporary AND NOT NEW.temporary) OR (
        NEW.unread_at > coalesce(OLD.unread_at, '-infinity')
        AND current_setting('threadkeep.indexed', true) IS DISTINCT FROM NEW.thread_key
    )
) EXECUTE FUNCTION threadkeep.note_unindexed();
CREATE TRIGGER note_unindexed_copy BEFORE INSERT ON threadkeep.threads FOR EACH ROW WHEN (NEW.copied_from <> '{}')
    EXECUTE FUNCTION threadkeep.note_unindexed();

-- Makes a thread's positions dense again, in the order of its checkpoints.
CREATE FUNCTION threadkeep.renumber_messages(key text) RETURNS void LANGUAGE sql AS $$
    UPDATE threadkeep.messages m SET position = place FROM (
        SELECT id, row_number() OVER (ORDER BY checkpoint_id, position) - 1 AS place
        FROM threadkeep.messages WHERE thread_key = key
    ) ordered
    WHERE m.id = ordered.id AND m.thread_key = key AND position <> place
$$;

-- Adds the messages that a thread lacks; `memory/messages/index.py` makes `said`. It needs the thread's lock.
-- A fault undoes only this function's work, and is returned, so that it cannot cost the turn that shares its batch.
-- `thread_key || ''` keeps the planner from reading the whole thread through `messages_by_thread`.
CREATE FUNCTION threadkeep.index_messages(key text, said jsonb) RETURNS text LANGUAGE plpgsql
SET lock_timeout = '1s' SET enable_seqscan = off AS $$
DECLARE
    m record;
    edited record;
    place integer;
    first_new integer;
    next_place integer;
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
        INSERT INTO threadkeep.messages AS stored (
            said_at, text_digest, id_digest, position, length, run_id, in_copy, owner, thread_key, checkpoint_id,
            message_id, role, speaker, terms, content
        )
        SELECT m.said_at, m.text_digest, m.id_digest, coalesce(place, next_place), coalesce(sum(times), 0),
            m.run_id, m.in_copy, m.owner, key, m.checkpoint_id, m.message_id, m.role, m.speaker,
            coalesce(jsonb_object_agg(term, times), '{}'), m.content
        FROM (SELECT term, count(*) AS times FROM threadkeep.terms(string_to_array(m.words, ' ')) term GROUP BY 1) t
        ON CONFLICT (text_digest, id_digest, thread_key) DO NOTHING;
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
