-- Why the memory job last failed on a thread. The row goes when the thread has been read.
CREATE TABLE threadkeep.memory_failures (
    thread_key text PRIMARY KEY REFERENCES threadkeep.threads ON DELETE CASCADE,
    owner text NOT NULL,
    failed_at timestamptz NOT NULL,
    read_until timestamptz,                  -- the thread's, at that time. Once that moves, the failure is over
    code text NOT NULL,
    detail text NOT NULL                     -- in our own words, never a provider's
);
CREATE INDEX memory_failures_by_owner ON threadkeep.memory_failures (owner, failed_at);
