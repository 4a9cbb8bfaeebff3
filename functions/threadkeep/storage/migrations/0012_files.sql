CREATE TABLE threadkeep.files (
    file_id text PRIMARY KEY,
    owner text NOT NULL,
    content_type text NOT NULL,
    size integer NOT NULL,
    filename text NOT NULL,
    sealed boolean NOT NULL DEFAULT false,          -- its bytes have been checked, and put where no upload reaches
    created_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX files_by_owner ON threadkeep.files (owner, file_id);

-- The threads that hold a file. A row outlives its file, since the thread's messages still name it.
CREATE TABLE threadkeep.attachments (
    thread_key text NOT NULL REFERENCES threadkeep.threads ON DELETE CASCADE,
    file_id text NOT NULL,
    refused boolean NOT NULL DEFAULT false,         -- a model refused a request in which this was the newest file
    PRIMARY KEY (thread_key, file_id)
);
CREATE INDEX attachments_by_file ON threadkeep.attachments (file_id);

-- Deleted files whose objects may still exist. No owner, so that erasing the user leaves these rows.
CREATE TABLE threadkeep.deleted_files (
    file_id text PRIMARY KEY,
    due_at timestamptz NOT NULL DEFAULT now(),
    erased_once boolean NOT NULL DEFAULT false
);
CREATE INDEX deleted_files_due ON threadkeep.deleted_files (due_at);

-- Triggers, so that no way of deleting a thread or a user can forget a file: not even an earlier release's.
CREATE FUNCTION threadkeep.delete_unattached_file() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    -- Without the lock, two threads that share a file and go at once would each leave it to the other.
    PERFORM FROM threadkeep.files WHERE file_id = OLD.file_id FOR UPDATE;
    DELETE FROM threadkeep.files WHERE file_id = OLD.file_id
        AND NOT EXISTS (SELECT FROM threadkeep.attachments WHERE file_id = OLD.file_id);
    RETURN NULL;
END
$$;
CREATE TRIGGER delete_unattached_file AFTER DELETE ON threadkeep.attachments
    FOR EACH ROW EXECUTE FUNCTION threadkeep.delete_unattached_file();

CREATE FUNCTION threadkeep.note_deleted_file() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO threadkeep.deleted_files (file_id) VALUES (OLD.file_id) ON CONFLICT DO NOTHING;
    RETURN NULL;
END
$$;
CREATE TRIGGER note_deleted_file AFTER DELETE ON threadkeep.files
    FOR EACH ROW EXECUTE FUNCTION threadkeep.note_deleted_file();
