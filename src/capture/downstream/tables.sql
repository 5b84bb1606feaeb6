-- The state of downstream captures. docs/internals/downstream-capture.md tells how the parts work together.

CREATE TABLE streams_catalog.downstream (
    process_id int PRIMARY KEY REFERENCES streams_catalog.capture ON DELETE CASCADE,
    link_name text NOT NULL,
    -- While the link leads to a standby: the link to its primary, where all is done that writes.
    primary_link_name text,
    -- Of its slot, its publication and its helper at the source.
    object_name text NOT NULL DEFAULT
        'pgstreams_' || pg_catalog.left(pg_catalog.replace(pg_catalog.gen_random_uuid()::text, '-', ''), 16),
    -- What it was to publish when it last found nothing left to do: see wanted_tables.
    published jsonb,
    -- Whether DDL may have passed the helper by, so that every table must be looked at.
    needs_inspection boolean NOT NULL DEFAULT true,
    -- Set once it has met a column whose binary form means nothing here.
    needs_text boolean NOT NULL DEFAULT false,
    -- What it waits for meanwhile, and why some table cannot be published.
    waiting_for text,
    trouble text,
    -- Every table's changes after synced_scn are captured, and all that the source committed before synced_time has an
    -- earlier SCN.
    synced_scn pg_lsn,
    synced_time timestamptz,
    -- What shows, after a start of the source's server, that it has the same history: the last transaction with a
    -- change up to witness_until.
    server_start bigint,
    witness_scn pg_lsn,
    witness_time bigint,
    witness_until pg_lsn
);

-- What pgoutput does not say of a table, as table_facts gives it. A row holds from its SCN on.
CREATE TABLE streams_catalog.source_table (
    process_id int REFERENCES streams_catalog.downstream ON DELETE CASCADE,
    table_id oid,
    valid_from pg_lsn,
    -- NULL once it is dropped, or no longer captured.
    facts jsonb,
    -- Where it came from. An INSPECTION's is made into table events when the stream gets there. A FALLBACK is one too,
    -- unless the helper's JOURNAL has told of the table by then. A row that is CARRIED over from the last slot has only
    -- the table's name and former_names, and stands for no facts.
    origin text NOT NULL CHECK (origin IN ('INSPECTION', 'FALLBACK', 'JOURNAL', 'CARRIED')),
    PRIMARY KEY (process_id, table_id, valid_from)
);

CREATE VIEW streams_catalog.newest_source_table AS
SELECT DISTINCT ON (process_id, table_id) * FROM streams_catalog.source_table
ORDER BY process_id, table_id, valid_from DESC;

-- Rules go on matching a table or a schema after a replicated rename: see former_names.sql.
CREATE VIEW streams_catalog.renamed_source_table AS
SELECT process_id, (facts ->> 'schema_name', facts ->> 'object_name')::streams_catalog.scope AS scope,
       (former ->> 0, former ->> 1)::streams_catalog.scope AS former_scope
FROM streams_catalog.newest_source_table, pg_catalog.jsonb_array_elements(facts -> 'former_names') AS former
UNION ALL
SELECT process_id, (key, NULL)::streams_catalog.scope, (former, NULL)::streams_catalog.scope
FROM streams_catalog.newest_source_table, pg_catalog.jsonb_each(facts -> 'renamed_schemas'),
     pg_catalog.jsonb_array_elements_text(value) AS former
WHERE table_id = 'pg_catalog.pg_namespace'::regclass;

CREATE VIEW streams_catalog.local_capture AS
SELECT * FROM streams_catalog.capture WHERE process_id NOT IN (SELECT process_id FROM streams_catalog.downstream);

CREATE FUNCTION streams_catalog.is_downstream(capture_id int) RETURNS boolean STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN EXISTS (SELECT FROM streams_catalog.downstream WHERE process_id = capture_id);
END
$$;

-- The propagations that take a downstream capture's changes to this database's tables.
CREATE VIEW streams_catalog.inward_propagation AS
SELECT sender.process_id, capture.process_id AS capture_id, downstream.link_name AS source_database
FROM streams_catalog.downstream JOIN streams_catalog.process capture USING (process_id)
JOIN streams_catalog.process sender USING (queue_id)
JOIN streams_catalog.propagation ON propagation.process_id = sender.process_id
WHERE local_queue_id IS NOT NULL AND sender.process_id NOT IN (SELECT process_id FROM streams_catalog.remote_sender);
