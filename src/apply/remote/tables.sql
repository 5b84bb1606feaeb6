-- The state of applies over a link. docs/internals/remote-apply.md tells how the parts work together.

CREATE TABLE streams_catalog.remote_apply (
    process_id int PRIMARY KEY REFERENCES streams_catalog.apply ON DELETE CASCADE,
    link_name text NOT NULL,
    -- Of its schema at the far end, and of its connections.
    object_name text NOT NULL DEFAULT
        'pgstreams_' || pg_catalog.left(pg_catalog.replace(pg_catalog.gen_random_uuid()::text, '-', ''), 16),
    -- The newest source transaction of which something was written out of turn: held, or from the error queue.
    late_scn pg_lsn
);

-- The last source transaction that is known to be written at the far end: see position.h.
CREATE TABLE streams_catalog.remote_position (
    lane_id int,
    process_id int,
    scn pg_lsn NOT NULL,
    PRIMARY KEY (lane_id, process_id),
    FOREIGN KEY (lane_id, process_id) REFERENCES streams_catalog.subscription ON DELETE CASCADE
) WITH (fillfactor = 10);

-- The other work that is known to be done there: see receipts.sql.
CREATE TABLE streams_catalog.remote_receipt (
    process_id int REFERENCES streams_catalog.remote_apply ON DELETE CASCADE,
    receipt_id bigserial,
    subject text NOT NULL,
    load_id int,
    PRIMARY KEY (process_id, receipt_id)
);

CREATE TABLE streams_catalog.remote_key_column (
    link_name text,
    schema_name text,
    object_name text,
    column_name text,
    PRIMARY KEY (link_name, schema_name, object_name, column_name)
);

CREATE FUNCTION streams_catalog.is_remote(apply_id int) RETURNS boolean STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN EXISTS (SELECT FROM streams_catalog.remote_apply WHERE process_id = apply_id);
END
$$;

CREATE FUNCTION streams_catalog.note_late_write(apply_id int, commit_scn pg_lsn) RETURNS void STRICT LANGUAGE sql AS $$
    UPDATE streams_catalog.remote_apply SET late_scn = commit_scn
    WHERE process_id = apply_id AND (late_scn < commit_scn) IS NOT FALSE
$$;

CREATE FUNCTION streams_catalog.has_remote_apply(link text) RETURNS boolean STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN EXISTS (SELECT FROM streams_catalog.remote_apply WHERE link_name = link);
END
$$;

-- Each link's far end has instantiation SCNs of its own. They are stored under this, in place of the source's name,
-- which cannot have a double quote.
CREATE FUNCTION streams_catalog.instantiation_key(source text, link text) RETURNS text IMMUTABLE LANGUAGE sql
RETURN source || coalesce('"' || link, '');

CREATE FUNCTION streams_catalog.source_in_key(key text) RETURNS text IMMUTABLE LANGUAGE sql
RETURN pg_catalog.split_part(key, '"', 1);

CREATE FUNCTION streams_catalog.link_in_key(key text) RETURNS text IMMUTABLE LANGUAGE sql
RETURN nullif(pg_catalog.split_part(key, '"', 2), '');

-- For a join with the instantiation SCNs.
CREATE VIEW streams_catalog.keyed_apply AS
SELECT process_id, streams_catalog.instantiation_key(source_database, link_name) AS source_database
FROM streams_catalog.apply LEFT JOIN streams_catalog.remote_apply USING (process_id);

CREATE VIEW streams_catalog.local_apply AS
SELECT * FROM streams_catalog.apply WHERE process_id NOT IN (SELECT process_id FROM streams_catalog.remote_apply);

-- The propagations into a queue of this database whose applies write over a link. They count as leading there.
CREATE VIEW streams_catalog.remote_sender AS
SELECT DISTINCT propagation.process_id, remote_apply.link_name
FROM streams_catalog.remote_apply JOIN streams_catalog.process USING (process_id)
JOIN streams_catalog.propagation ON local_queue_id = queue_id;
