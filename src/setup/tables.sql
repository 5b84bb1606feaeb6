-- The state of the one-call set-up. docs/internals/copy.md tells how its parts work together.

-- At the source.

-- A stream that maintain_* looks after.
CREATE TABLE streams_catalog.destination (
    propagation_id int PRIMARY KEY REFERENCES streams_catalog.propagation ON DELETE CASCADE,
    capture_id int NOT NULL REFERENCES streams_catalog.capture ON DELETE CASCADE,
    link_name text NOT NULL,
    owner regrole NOT NULL,
    -- NULL until the destination has named it.
    apply_name text,
    -- The process that carries out the operations. There is one only while there is work.
    worker_id int UNIQUE REFERENCES streams_catalog.process ON DELETE SET NULL,
    -- Whether the propagation is stopped only until the destination is ready for the newest operation's changes.
    is_paused boolean NOT NULL DEFAULT false,
    waiting_for text
);

-- One call of maintain_*, resync_table or resync_destination.
CREATE TABLE streams_catalog.operation (
    operation_id serial PRIMARY KEY,
    propagation_id int NOT NULL REFERENCES streams_catalog.destination ON DELETE CASCADE,
    scopes streams_catalog.scope[] NOT NULL,
    mode text NOT NULL CHECK (mode IN ('SINGLE_SCN', 'ONE_BY_ONE', 'RESETLOGS', 'DDL_ONLY', 'NONE', 'RESYNC')),
    -- The call's other arguments, by name.
    options jsonb NOT NULL,
    step text NOT NULL DEFAULT 'PREPARE' CHECK (step IN ('PREPARE', 'DEFINE', 'COPY', 'FINISH', 'CATCH UP', 'DONE')),
    -- The SCN at which the tables in `scopes` were listed.
    scn pg_lsn,
    -- When the first rows were read.
    copy_began timestamptz
);

-- A partitioned table is copied as one with its partitions.
CREATE TABLE streams_catalog.table_copy (
    copy_id serial PRIMARY KEY,
    propagation_id int NOT NULL REFERENCES streams_catalog.destination ON DELETE CASCADE,
    operation_id int NOT NULL REFERENCES streams_catalog.operation ON DELETE CASCADE,
    relation regclass NOT NULL,
    -- The table and every partition that it has had meanwhile. One that is detached must be copied by itself.
    members regclass[] NOT NULL,
    schema_name text NOT NULL,
    object_name text NOT NULL,
    status text NOT NULL DEFAULT 'PENDING' CHECK (status IN ('PENDING', 'COPYING', 'DONE', 'ERROR')),
    rows_copied bigint NOT NULL DEFAULT 0,
    bytes_copied bigint NOT NULL DEFAULT 0,
    pages_copied bigint NOT NULL DEFAULT 0,
    pages bigint NOT NULL,
    scn pg_lsn,
    waiting_for text,
    error_message text,
    -- What a repair has changed at the destination.
    rows_inserted bigint,
    rows_deleted bigint,
    UNIQUE (propagation_id, schema_name, object_name)
);
CREATE INDEX ON streams_catalog.table_copy (operation_id);

-- At both ends: what a set-up made, and so may drop again.

CREATE TABLE streams_catalog.made_queue (queue_id int PRIMARY KEY REFERENCES streams_catalog.queue ON DELETE CASCADE);

CREATE TABLE streams_catalog.made_process (
    process_id int PRIMARY KEY REFERENCES streams_catalog.process ON DELETE CASCADE,
    -- An apply is first started when its first tables are filled.
    awaits_start boolean NOT NULL DEFAULT false
);

-- At the destination.

-- A table that is being filled, by the name under which its changes arrive. A schema, or the database, has a row until
-- its tables are known. The apply holds back the changes of what is LOADING, and drops those of what has FAILED.
CREATE TABLE streams_catalog.load (
    load_id serial PRIMARY KEY,
    apply_id int NOT NULL REFERENCES streams_catalog.apply ON DELETE CASCADE,
    schema_name text,
    object_name text,
    state text NOT NULL DEFAULT 'LOADING' CHECK (state IN ('LOADING', 'DONE', 'FAILED')),
    -- Of the snapshot that the rows come from.
    scn pg_lsn,
    -- Whether the rows wait in loaded_range, to replace the table's all at once.
    is_replacement boolean NOT NULL DEFAULT false,
    -- Whether the table was empty when this load began to write to it.
    owns_rows boolean NOT NULL DEFAULT false,
    -- Whether the table has the snapshot's rows, and lacks only the held changes.
    is_filled boolean NOT NULL DEFAULT false,
    -- A digest of the source's definition, if this load made the table.
    definition text,
    -- Whether it replaces the rows of a table whose definition may be older than its SCN.
    keeps_definition boolean NOT NULL DEFAULT false,
    -- For the replacement of a two-way table's rows: its row_versions before the source took the snapshot.
    row_versions text,
    -- What a repair has changed.
    rows_inserted bigint,
    rows_deleted bigint,
    -- Whether the snapshot shows the table and all its partitions as logged. NULL if it lacks the table.
    is_logged boolean,
    -- Tells the receipts of one snapshot's rows from those of an earlier one.
    attempt uuid,
    UNIQUE NULLS NOT DISTINCT (apply_id, schema_name, object_name)
);
CREATE TRIGGER announce_change AFTER INSERT OR DELETE OR UPDATE OF state ON streams_catalog.load
    FOR EACH ROW EXECUTE FUNCTION streams_catalog.announce_change();

-- A row commits with its range's rows, so that no range is loaded twice. Negative numbers are no ranges: -1 has the
-- TRUNCATEs that say which rows a replacement removes, and the xmin of each lower one identifies a transaction that
-- wrote held changes.
CREATE TABLE streams_catalog.loaded_range (
    load_id int REFERENCES streams_catalog.load ON DELETE CASCADE,
    range_number int,
    batches bytea,
    PRIMARY KEY (load_id, range_number)
);
ALTER TABLE streams_catalog.loaded_range ALTER batches SET STORAGE EXTERNAL;

CREATE TABLE streams_catalog.held_change (
    load_id int REFERENCES streams_catalog.load ON DELETE CASCADE,
    commit_scn pg_lsn,
    change_number bigserial,
    lane_id int NOT NULL,
    lane_start_scn pg_lsn NOT NULL,
    batches bytea NOT NULL,
    PRIMARY KEY (load_id, commit_scn, change_number)
);

-- Definitions that are still to be made. Each row is deleted by the transaction that runs it.
CREATE TABLE streams_catalog.owed_statement (
    statement_id bigserial PRIMARY KEY,
    apply_id int NOT NULL REFERENCES streams_catalog.apply ON DELETE CASCADE,
    load_id int REFERENCES streams_catalog.load ON DELETE CASCADE,
    phase text NOT NULL CHECK (phase IN ('BEFORE ROWS', 'AFTER ROWS', 'FOREIGN KEY')),
    statement text NOT NULL,
    -- Whether the set-up goes on if it fails.
    is_optional boolean NOT NULL DEFAULT false,
    error_message text,
    -- What it makes, as describe_name gives it, if something else could take that name.
    named jsonb,
    -- The owner and grants of what it makes, as access_of gives them. With an empty statement, of what is there.
    access jsonb,
    -- Who is to try it before the link's user does, for an object whose owner cannot be changed later.
    run_as regrole,
    -- Set for an optional statement whose failure is a finding: the address of what it makes.
    reported_address jsonb
);
CREATE INDEX ON streams_catalog.owed_statement (load_id, phase, statement_id);
CREATE INDEX ON streams_catalog.owed_statement (phase, statement_id);
CREATE INDEX ON streams_catalog.owed_statement (load_id) WHERE error_message IS NOT NULL;

-- What the link's user could not do, for health_check: give an object its `access`, or else make it.
CREATE TABLE streams_catalog.undone_definition (
    apply_id int NOT NULL REFERENCES streams_catalog.apply ON DELETE CASCADE,
    actor regrole NOT NULL,
    address jsonb NOT NULL,
    access jsonb,
    statements text[] NOT NULL,
    error_message text
);
