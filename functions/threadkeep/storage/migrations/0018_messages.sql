-- What a user and their agents have said, on every branch of every thread. It has no secrets and no tool output.
CREATE TABLE threadkeep.messages (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    said_at timestamptz NOT NULL,
    position integer NOT NULL,               -- in the thread, in the order in which they were said
    length integer NOT NULL,                 -- how many terms it has
    owner text NOT NULL,
    thread_key text NOT NULL REFERENCES threadkeep.threads ON DELETE CASCADE,
    message_id text,
    role text NOT NULL CHECK (role IN ('user', 'assistant')),
    speaker text,                            -- the message's `name`
    terms jsonb NOT NULL,                    -- each term, and how often it occurs
    content text NOT NULL
);
CREATE INDEX messages_by_thread ON threadkeep.messages (thread_key, position);
CREATE INDEX messages_by_owner ON threadkeep.messages (owner);
