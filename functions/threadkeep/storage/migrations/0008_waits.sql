-- A node that waits for another run. A row counts only while its lease is the thread's.
CREATE TABLE threadkeep.waits (
    wait_id uuid PRIMARY KEY,
    thread_key text NOT NULL REFERENCES threadkeep.threads ON DELETE CASCADE,
    lease_token uuid NOT NULL,
    run_id uuid NOT NULL                            -- that it waits for
);
CREATE INDEX waits_by_thread ON threadkeep.waits (thread_key);
