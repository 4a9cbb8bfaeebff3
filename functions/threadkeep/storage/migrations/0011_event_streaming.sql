-- What a run has emitted for the thread-centric protocol, numbered from 1 with no gaps.
CREATE TABLE threadkeep.channel_events (
    run_id uuid NOT NULL REFERENCES threadkeep.runs ON DELETE CASCADE,
    id integer NOT NULL,
    name text NOT NULL,                             -- a JSON list: the channel, then the namespace
    data text NOT NULL,                             -- JSON: the event's `params`, as they are sent
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (run_id, id)
);
CREATE INDEX channel_events_by_age ON threadkeep.channel_events (created_at);

ALTER TABLE threadkeep.threads
    ADD watched_since timestamptz,                  -- when clients began to ask for the events of the idle thread
    ADD watched_at timestamptz;                     -- roughly when one last did
