-- Every version that has stopped being its assistant's latest, even if it was made the latest again.
CREATE TABLE threadkeep.assistant_versions (
    tenant_key text NOT NULL,
    assistant_id uuid NOT NULL,
    version integer NOT NULL,
    graph_id text NOT NULL,
    name text NOT NULL,
    description text,
    config jsonb NOT NULL,
    context jsonb NOT NULL,
    metadata jsonb NOT NULL,
    created_at timestamptz NOT NULL,
    PRIMARY KEY (tenant_key, assistant_id, version),
    FOREIGN KEY (tenant_key, assistant_id) REFERENCES threadkeep.assistants ON DELETE CASCADE
);

-- Keeps the version that a write replaces. Unless the write restores one, it gets the next number.
-- A trigger, since a release that knows nothing of versions would lose the one, and could repeat the other.
CREATE FUNCTION threadkeep.keep_assistant_version() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO threadkeep.assistant_versions
    VALUES (OLD.tenant_key, OLD.assistant_id, OLD.version, OLD.graph_id, OLD.name, OLD.description, OLD.config,
        OLD.context, OLD.metadata, OLD.updated_at)
    ON CONFLICT DO NOTHING;
    IF NEW.change_token IS DISTINCT FROM NEW.restore_token THEN
        SELECT max(version) + 1 INTO NEW.version FROM threadkeep.assistant_versions
        WHERE tenant_key = OLD.tenant_key AND assistant_id = OLD.assistant_id;
    END IF;
    RETURN NEW;
END
$$;
ALTER TABLE threadkeep.assistants
    ADD restore_token uuid;                         -- the `change_token` of the last write that restored a version
CREATE TRIGGER keep_version BEFORE UPDATE ON threadkeep.assistants
    FOR EACH ROW WHEN (NEW.change_token <> OLD.change_token) EXECUTE FUNCTION threadkeep.keep_assistant_version();

ALTER TABLE threadkeep.threads
    ADD state_updated_at timestamptz;               -- NULL: the same as `updated_at`
CREATE INDEX threads_by_state_change ON threadkeep.threads (owner, coalesce(state_updated_at, updated_at), thread_key);
