ALTER TABLE threadkeep.jobs
    ADD woken_for timestamptz,                      -- the `not_before` that a wake-up has been sent for
    ADD waits boolean NOT NULL DEFAULT false,       -- its wake-up came while it was not its turn
    ADD deaths integer NOT NULL DEFAULT 0;          -- claims in a row that ran out

ALTER TABLE threadkeep.runs
    ADD delayed boolean NOT NULL DEFAULT false,     -- has not joined its thread's queue
    ADD background boolean NOT NULL DEFAULT false;  -- its caller did not stay for it

-- The threads that hold, or wait for, one of their user's places on the worker. Empty unless there is a cap.
CREATE TABLE threadkeep.slots (
    thread_key text PRIMARY KEY REFERENCES threadkeep.threads ON DELETE CASCADE,
    owner text NOT NULL,
    lease_token uuid,                               -- holds the place while this is the thread's lease; NULL waits
    resumes boolean NOT NULL DEFAULT false,         -- waits to act on a decision
    since timestamptz NOT NULL DEFAULT now(),
    woken boolean NOT NULL DEFAULT false
);
CREATE INDEX slots_held ON threadkeep.slots (owner) WHERE lease_token IS NOT NULL;
CREATE INDEX slots_in_line ON threadkeep.slots (owner, resumes DESC, since);

CREATE TABLE threadkeep.crons (
    cron_id uuid PRIMARY KEY,
    owner text NOT NULL,
    tenant_key text NOT NULL,
    caller jsonb NOT NULL,
    thread_key text REFERENCES threadkeep.threads ON DELETE CASCADE,    -- NULL: each tick has a new thread
    thread_id text,
    assistant_id uuid NOT NULL,
    schedule text NOT NULL,
    timezone text,
    end_time timestamptz,
    enabled boolean NOT NULL,
    on_run_completed text,
    payload json NOT NULL,                          -- the body of a request for a run, as the client sent it
    request json NOT NULL,                          -- the same as a run stores it. Not jsonb, which sorts keys
    metadata jsonb NOT NULL,
    next_run_date timestamptz,                      -- NULL: disabled, or past its end
    last_run_id uuid,
    last_error text,                                -- why the last tick started no run
    change_token uuid NOT NULL,                     -- of the last write, by a tick or a client
    created_at timestamptz NOT NULL DEFAULT now(),
    updated_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX crons_by_owner ON threadkeep.crons (owner);
CREATE INDEX crons_by_thread ON threadkeep.crons (thread_key) WHERE thread_key IS NOT NULL;
CREATE INDEX crons_by_assistant ON threadkeep.crons (tenant_key, assistant_id);
