-- The error queue's tables: source transactions that an apply could not apply, and the rows that they block.
--
-- A transaction's own row is written last, so the other tables refer to it without a foreign key.

CREATE SEQUENCE streams_catalog.error_number;

CREATE TABLE streams_catalog.apply_error (
    -- Grows in the order in which an apply met its transactions.
    error_id bigint PRIMARY KEY,
    process_id int NOT NULL REFERENCES streams_catalog.apply,
    -- The transaction may outlive its lane.
    lane_id int NOT NULL,
    lane_start_scn pg_lsn,
    source_database text NOT NULL,
    source_xid bigint NOT NULL,
    commit_scn pg_lsn NOT NULL,
    commit_time timestamptz,
    message_count bigint NOT NULL,
    message_number bigint NOT NULL,
    error_number int,
    sqlstate text NOT NULL,
    error_message text NOT NULL,
    -- The message without any row's values, for those who do not own the queue.
    summary text NOT NULL,
    creation_time timestamptz NOT NULL
);
CREATE INDEX apply_error_of_process ON streams_catalog.apply_error (process_id, error_id);

-- A run of messages whose batches can be read without any earlier ones.
CREATE TABLE streams_catalog.error_segment (
    error_id bigint,
    first_message bigint,
    last_message bigint NOT NULL,
    -- Each message's table before the apply's transformations, which is what instantiation SCNs go by.
    sources bytea NOT NULL,
    PRIMARY KEY (error_id, first_message)
);

CREATE TABLE streams_catalog.error_batch (
    error_id bigint,
    first_message bigint,
    part int,
    batch bytea NOT NULL,
    PRIMARY KEY (error_id, first_message, part)
);
ALTER TABLE streams_catalog.error_batch ALTER batch SET STORAGE EXTERNAL;

-- The tables that a queued transaction touches. key_shape identifies the key columns from which the hashes in held_row
-- were made, and is 0 if the transaction blocks the whole table.
CREATE TABLE streams_catalog.held_table (
    table_hash bigint,
    key_shape bigint CHECK (key_shape >= 0),
    error_id bigint,
    PRIMARY KEY (table_hash, key_shape, error_id)
);
CREATE INDEX ON streams_catalog.held_table (error_id);

CREATE TABLE streams_catalog.held_row (
    row_hash bigint,
    error_id bigint,
    PRIMARY KEY (row_hash, error_id)
);
CREATE INDEX ON streams_catalog.held_row (error_id);



-- The columns that name a row of a table here; NULL if there are none, or no such table.
CREATE FUNCTION streams_catalog.row_key(schema text, name text) RETURNS text[] STABLE LANGUAGE sql AS $$
    SELECT coalesce(
        (SELECT array_agg(column_name) FROM streams_catalog.key_column
         WHERE schema_name = schema AND object_name = row_key.name),
        (SELECT columns FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace, streams_catalog.unique_keys(c.oid)
         WHERE nspname = schema::name AND relname = row_key.name::name AND rank = 1))
$$;

-- These tables go from empty to huge in one commit, so their statistics must not choose the plans.

-- error_id is a queued transaction that blocks the whole table for keys of this shape. has_rows is whether one blocks
-- single rows by such keys.
CREATE FUNCTION streams_catalog.block_on_table(wanted bigint, shape bigint, OUT error_id bigint, OUT has_rows boolean)
STABLE SET enable_seqscan = off LANGUAGE sql AS $$
    SELECT coalesce(
               (SELECT error_id FROM streams_catalog.held_table
                WHERE table_hash = wanted AND key_shape < greatest(shape, 1) ORDER BY key_shape, error_id LIMIT 1),
               (SELECT error_id FROM streams_catalog.held_table
                WHERE table_hash = wanted AND key_shape > shape ORDER BY key_shape, error_id LIMIT 1)),
           EXISTS (SELECT FROM streams_catalog.held_table WHERE table_hash = wanted AND key_shape = shape)
$$;

CREATE FUNCTION streams_catalog.first_blocked_row(hashes bigint[]) RETURNS TABLE (place bigint, error_id bigint)
STABLE SET enable_seqscan = off LANGUAGE sql AS $$
    SELECT place, error_id
    FROM unnest(hashes) WITH ORDINALITY AS wanted (hash, place),
         LATERAL (SELECT min(error_id) FROM streams_catalog.held_row WHERE row_hash = hash) AS held (error_id)
    WHERE error_id IS NOT NULL ORDER BY place LIMIT 1
$$;

-- The earliest queued transaction that touches the same rows and came before this one.
CREATE FUNCTION streams_catalog.error_ahead_of(id bigint) RETURNS bigint
STABLE SET enable_seqscan = off SET jit = off LANGUAGE sql AS $$
    SELECT least(
        (SELECT min(other.error_id)
         FROM streams_catalog.held_table mine JOIN streams_catalog.held_table other USING (table_hash)
         WHERE mine.error_id = id AND other.error_id < id
           AND (mine.key_shape = 0 OR other.key_shape <> mine.key_shape)),
        (SELECT min((SELECT min(error_id) FROM streams_catalog.held_row
                     WHERE row_hash = mine.row_hash AND error_id < id))
         FROM streams_catalog.held_row mine WHERE error_id = id))
$$;

-- Called by the apply just before it commits. The apply is stopped in that same commit, so that it cannot run on after
-- a crash.
CREATE FUNCTION streams_catalog.queue_error(error streams_catalog.apply_error, stops_apply boolean) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    apply streams_catalog.process;
BEGIN
    -- The lock orders this against a drop_apply. If that came first, the apply cannot save its position.
    SELECT * INTO apply FROM streams_catalog.process WHERE process_id = error.process_id FOR NO KEY UPDATE;
    INSERT INTO streams_catalog.apply_error SELECT error.*;
    IF stops_apply AND apply.status = 'ENABLED' THEN
        PERFORM streams_catalog.record_failure(
            apply.process_id, apply.status_change_time, error.sqlstate,
            format(E'transaction %s is in the error queue: %s\nHINT: Read its error in dba_apply_error, fix the '
                   'cause, call apply_adm.execute_all_errors, and start the apply.', error.error_id, error.summary),
            26714, false);
    END IF;
END
$$;

CREATE FUNCTION streams_catalog.remove_error(id bigint) RETURNS void SET enable_seqscan = off LANGUAGE sql AS $$
    DELETE FROM streams_catalog.apply_error WHERE error_id = id;
    DELETE FROM streams_catalog.error_segment WHERE error_id = id;
    DELETE FROM streams_catalog.error_batch WHERE error_id = id;
    DELETE FROM streams_catalog.held_table WHERE error_id = id;
    DELETE FROM streams_catalog.held_row WHERE error_id = id;
$$;

-- The error queue has the only copy of its transactions, so no routine may drop their apply.
CREATE FUNCTION streams_catalog.refuse_to_drop_errors() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM streams_catalog.apply_error WHERE process_id = OLD.process_id) THEN
        RAISE dependent_objects_still_exist USING
            MESSAGE = format('%s has transactions in the error queue', streams_catalog.label(OLD)),
            HINT = 'Apply them with apply_adm.execute_all_errors, or give them up with apply_adm.delete_all_errors.';
    END IF;
    RETURN OLD;
END
$$;
CREATE TRIGGER refuse_to_drop_errors BEFORE DELETE ON streams_catalog.process
    FOR EACH ROW EXECUTE FUNCTION streams_catalog.refuse_to_drop_errors();
