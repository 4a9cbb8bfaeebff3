"""Triggers that keep a record of threads, runs, approvals and checkpoints, which deletes and rollbacks would erase."""

_INSTALL = """
CREATE SCHEMA audit;
CREATE TABLE audit.threads (thread_key text, thread_id text, owner text, copied_from text[]);
CREATE TABLE audit.latest (relation text, id text, fields jsonb, PRIMARY KEY (relation, id));
CREATE INDEX ON audit.latest ((fields ->> 'resumed_run_id'));
CREATE TABLE audit.checkpoints (
    thread_key text, ns text, id text, parent text, source text, run_id text,
    head text,                  -- the newest in its namespace when it was written
    copied boolean,
    removed boolean DEFAULT false   -- from a thread that lived on
);
CREATE INDEX ON audit.checkpoints (id);
-- The checkpoints, writes and blobs that exist now, each with the run that was under way when it was added.
CREATE TABLE audit.parts (relation text, thread_key text, key text, run_id text);
CREATE INDEX ON audit.parts (thread_key, key);

CREATE FUNCTION audit.on_thread() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO audit.threads VALUES (NEW.thread_key, NEW.thread_id, NEW.owner, NEW.copied_from);
    RETURN NULL;
END
$$;

CREATE FUNCTION audit.on_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO audit.latest VALUES (TG_TABLE_NAME, to_jsonb(NEW) ->> TG_ARGV[0], to_jsonb(NEW))
    ON CONFLICT (relation, id) DO UPDATE SET fields = EXCLUDED.fields;
    RETURN NULL;
END
$$;

CREATE FUNCTION audit.on_checkpoint() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_OP = 'INSERT' THEN
        INSERT INTO audit.checkpoints VALUES (
            NEW.thread_id, NEW.checkpoint_ns, NEW.checkpoint_id, NEW.parent_checkpoint_id,
            NEW.metadata ->> 'source', NEW.metadata ->> 'run_id',
            (SELECT max(checkpoint_id) FROM checkpoints WHERE thread_id = NEW.thread_id
                AND checkpoint_ns = NEW.checkpoint_ns AND checkpoint_id <> NEW.checkpoint_id),
            EXISTS (SELECT FROM audit.checkpoints WHERE id = NEW.checkpoint_id AND thread_key <> NEW.thread_id)
        );
    ELSIF EXISTS (SELECT FROM threadkeep.threads WHERE thread_key = OLD.thread_id) THEN
        UPDATE audit.checkpoints SET removed = true WHERE id = OLD.checkpoint_id AND thread_key = OLD.thread_id;
    END IF;
    RETURN NULL;
END
$$;

CREATE FUNCTION audit.on_part() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    part jsonb := to_jsonb(coalesce(NEW, OLD));
    name text := concat_ws(' ', part ->> 'checkpoint_ns', part ->> 'checkpoint_id', part ->> 'task_id',
        part ->> 'idx', part ->> 'channel', part ->> 'version');
BEGIN
    IF TG_OP = 'INSERT' THEN
        INSERT INTO audit.parts SELECT TG_TABLE_NAME, thread_key, name, run_id
        FROM threadkeep.runs WHERE thread_key = NEW.thread_id AND status = 'running';
    ELSE
        DELETE FROM audit.parts WHERE thread_key = OLD.thread_id AND key = name;
    END IF;
    RETURN NULL;
END
$$;

CREATE TRIGGER audit AFTER INSERT ON threadkeep.threads FOR EACH ROW EXECUTE FUNCTION audit.on_thread();
CREATE TRIGGER audit AFTER INSERT OR UPDATE ON threadkeep.runs
    FOR EACH ROW EXECUTE FUNCTION audit.on_change('run_id');
CREATE TRIGGER audit AFTER INSERT OR UPDATE ON threadkeep.approvals
    FOR EACH ROW EXECUTE FUNCTION audit.on_change('id');
CREATE TRIGGER audit AFTER INSERT ON threadkeep.effects
    FOR EACH ROW EXECUTE FUNCTION audit.on_change('effect_key');
CREATE TRIGGER audit AFTER INSERT OR DELETE ON checkpoints FOR EACH ROW EXECUTE FUNCTION audit.on_checkpoint();
CREATE TRIGGER audit_part AFTER INSERT OR DELETE ON checkpoints FOR EACH ROW EXECUTE FUNCTION audit.on_part();
CREATE TRIGGER audit_part AFTER INSERT OR DELETE ON checkpoint_writes FOR EACH ROW EXECUTE FUNCTION audit.on_part();
CREATE TRIGGER audit_part AFTER INSERT OR DELETE ON checkpoint_blobs FOR EACH ROW EXECUTE FUNCTION audit.on_part();
"""

# Asked of the catalogue, so that a table that is added later is searched too.
_THREAD_COLUMNS = """
SELECT table_schema || '.' || table_name AS relation, column_name FROM information_schema.columns
WHERE (table_schema, column_name) IN (('threadkeep', 'thread_key'), ('public', 'thread_id'))
"""


def install(db):
    db.using(lambda connection: connection.execute(_INSTALL))


def threads(db):
    """A row for each time that a thread was made."""
    return db.rows("SELECT * FROM audit.threads")


def latest(db, relation):
    """Each run or approval as it last stood, or each effect as it began, whether or not it still exists."""
    sql = "SELECT fields FROM audit.latest WHERE relation = %(relation)s ORDER BY fields -> 'seq'"
    return [row["fields"] for row in db.rows(sql, relation=relation)]


def approval_resumed_by(db, run_id, interrupt_id):
    row = db.row(
        "SELECT id FROM audit.latest WHERE relation = 'approvals' "
        "AND fields ->> 'resumed_run_id' = %(run_id)s AND fields ->> 'interrupt_id' = %(interrupt_id)s",
        run_id=run_id,
        interrupt_id=interrupt_id,
    )
    return row and row["id"]


def checkpoints(db):
    return db.rows("SELECT * FROM audit.checkpoints ORDER BY id")


def parts_left_by(db, run_ids):
    sql = "SELECT run_id, relation, array_agg(key) AS keys FROM audit.parts WHERE run_id = ANY(%(ids)s) GROUP BY 1, 2"
    return db.rows(sql, ids=list(run_ids))


def rows_of(db, thread_keys):
    """(table, thread key, row) for all that the product still stores about these threads."""
    for table in db.rows(_THREAD_COLUMNS):
        relation, column = table["relation"], table["column_name"]
        sql = f"SELECT to_jsonb(t) AS fields FROM {relation} t WHERE {column} = ANY(%(keys)s)"
        for row in db.rows(sql, keys=list(thread_keys)):
            yield relation, row["fields"][column], row["fields"]
