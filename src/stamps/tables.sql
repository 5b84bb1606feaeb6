-- The state of automatic conflict resolution, and of groups. docs/internals/active-active.md tells how it is used.

-- tombstones.cpp knows the order of the columns. With a counter, a row is the total of one life of it.
CREATE TABLE streams_catalog.tombstone (
    stamp bigint NOT NULL,
    family regclass NOT NULL,
    key_hash bigint NOT NULL,
    key text[] NOT NULL,
    counter int NOT NULL,
    life bigint NOT NULL,
    total numeric
);
CREATE INDEX tombstone_of_key ON streams_catalog.tombstone (family, key_hash);
CREATE INDEX tombstone_by_age ON streams_catalog.tombstone (stamp);

-- Those that have come with the copy to a new member.
CREATE TABLE streams_catalog.loaded_tombstones (
    schema_name text,
    object_name text,
    tombstones jsonb NOT NULL,
    PRIMARY KEY (schema_name, object_name)
);

-- This database as a writer. clock.cpp knows the first three columns, and purge.sql explains the others.
CREATE TABLE streams_catalog.writer (
    number int NOT NULL,
    floor bigint NOT NULL DEFAULT 1::bigint << 56,
    is_joining boolean NOT NULL DEFAULT false,
    next_promise bigint NOT NULL DEFAULT 0,
    older_transactions xid[] NOT NULL DEFAULT '{}',
    promise bigint NOT NULL DEFAULT 0,
    next_report timestamptz NOT NULL DEFAULT '-infinity',
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row)
) WITH (fillfactor = 10);
CREATE TRIGGER announce_change AFTER INSERT ON streams_catalog.writer
    FOR EACH ROW EXECUTE FUNCTION streams_catalog.announce_change();

-- Always empty. A capture turns each insert with its stream_id into a control message of that kind.
CREATE TABLE streams_catalog.writer_message (stream_id uuid, kind int NOT NULL, payload bytea NOT NULL);

-- What the other writers have said of themselves. `seen` has their applies' positions, by source.
CREATE TABLE streams_catalog.writer_report (
    apply_id int NOT NULL REFERENCES streams_catalog.apply ON DELETE CASCADE,
    scn pg_lsn NOT NULL,
    sent_time timestamptz,
    promise bigint NOT NULL,
    horizon bigint NOT NULL,
    seen jsonb NOT NULL
);
CREATE INDEX ON streams_catalog.writer_report (apply_id, scn);

-- A database is in at most one group.
CREATE TABLE streams_catalog.own_group (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    group_id uuid NOT NULL,
    name text NOT NULL,
    schema_names text[] NOT NULL,
    owner regrole NOT NULL
);

-- This database has a row too, with no link and no processes.
CREATE TABLE streams_catalog.group_member (
    name text PRIMARY KEY,
    number int NOT NULL UNIQUE CHECK (number BETWEEN 0 AND 15),
    state text NOT NULL CHECK (state IN ('JOINING', 'ACTIVE', 'REMOVING')),
    -- Of its queues.
    owner_name text NOT NULL,
    link_name text,
    propagation_id int REFERENCES streams_catalog.process,
    apply_id int REFERENCES streams_catalog.process,
    -- An SCN of this database, after which the member gets all its changes.
    start_scn pg_lsn
);
CREATE TRIGGER announce_change AFTER INSERT OR UPDATE OR DELETE ON streams_catalog.group_member
    FOR EACH ROW EXECUTE FUNCTION streams_catalog.announce_change();

-- Each table as the last DDL left it.
CREATE TABLE streams_catalog.group_table (relation regclass PRIMARY KEY, shape jsonb NOT NULL, made_by xid8);

-- With the increment that the application gave it.
CREATE TABLE streams_catalog.group_sequence (relation regclass PRIMARY KEY, step bigint NOT NULL);

-- What DDL has done here, while changes that a member made without it may still arrive.
CREATE TABLE streams_catalog.unseen_ddl (
    ddl_id bigserial PRIMARY KEY,
    member text NOT NULL REFERENCES streams_catalog.group_member ON DELETE CASCADE,
    -- The member's SCN at which it ran the statement too.
    seen_scn pg_lsn,
    origin text NOT NULL,
    origin_xid bigint NOT NULL,
    -- At or after the commit. It is set later for a statement of this database.
    origin_scn pg_lsn,
    kind text NOT NULL,
    schema_name text NOT NULL,
    object_name text NOT NULL,
    -- The column; or for RENAME TABLE, the new schema.
    part text,
    -- The new name; or for ADD COLUMN, what the existing rows got.
    value text
);

-- Batches that a member has sent here, until all the others have them too.
CREATE TABLE streams_catalog.kept_batch (
    apply_id int REFERENCES streams_catalog.apply ON DELETE CASCADE,
    batch_id bigserial,
    end_scn pg_lsn NOT NULL,
    boundary_scn pg_lsn NOT NULL,
    batch bytea NOT NULL,
    PRIMARY KEY (apply_id, batch_id)
);
ALTER TABLE streams_catalog.kept_batch ALTER batch SET STORAGE EXTERNAL;

CREATE FUNCTION streams.stamp_row() RETURNS trigger LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION streams.stamp_row IS 'The function of the triggers that add_auto_cdr and groups give a table';

CREATE VIEW streams_catalog.other_member AS
SELECT * FROM streams_catalog.group_member WHERE link_name IS NOT NULL;

-- By source: how far each apply has come, and up to where it has no transaction in the error queue.
CREATE VIEW streams_catalog.apply_position AS
SELECT process_id AS apply_id, source_database, scn,
       least(scn, (SELECT pg_catalog.min(commit_scn) - 1 FROM streams_catalog.apply_error e
                   WHERE e.process_id = apply.process_id)) AS complete_scn
FROM streams_catalog.local_apply AS apply,
     LATERAL (SELECT coalesce(pg_catalog.min(scn), '0/0') FROM streams_catalog.subscription s
              WHERE s.process_id = apply.process_id) AS reached (scn);
