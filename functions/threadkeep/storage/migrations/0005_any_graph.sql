ALTER TABLE threadkeep.threads
    ADD create_token uuid,                              -- of the request that made it, which a reconnect may repeat
    ADD copied_at timestamptz;                          -- when the last copy of it was made
UPDATE threadkeep.threads SET copied_at = copies.newest
FROM (
    SELECT copied_from[cardinality(copied_from)] AS original, max(created_at) AS newest
    FROM threadkeep.threads WHERE copied_from <> '{}' GROUP BY 1
) copies WHERE thread_key = original;
CREATE INDEX threads_by_original ON threadkeep.threads USING gin (copied_from) WHERE copied_from <> '{}';

-- jsonb sorts an object's keys and respells large numbers. Where that would show, the JSON is also kept as text.
ALTER TABLE threadkeep.runs
    ADD request_texts jsonb,                            -- by key of `request`
    ADD added_writes jsonb;                             -- while open: what it wrote on other runs' checkpoints
ALTER TABLE threadkeep.approvals
    ADD decision_text text;

ALTER TABLE threadkeep.effects
    ADD site text,                                      -- the place in a turn's code that made the latest call
    ADD failures jsonb NOT NULL DEFAULT '[]';           -- earlier calls with this key that certainly had no effect

-- What a thread must still know of its original, or of a copy, that was deleted.
CREATE TABLE threadkeep.inherited_calls (
    thread_key text NOT NULL REFERENCES threadkeep.threads ON DELETE CASCADE,
    name text NOT NULL,
    args jsonb,
    state text NOT NULL,                                -- a ledger row's; for LangChain's middleware, the approval's origin
    started_at timestamptz NOT NULL
);
CREATE INDEX inherited_calls_by_thread ON threadkeep.inherited_calls (thread_key);
