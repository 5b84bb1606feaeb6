-- A table lacks the changes of a transaction that was deleted from the error queue, until it gets an instantiation SCN
-- that covers them: from a new copy, or from a DBA who has fixed it by hand.

-- The names are the source's. Both are NULL for a transaction that could not be read.
CREATE TABLE streams_catalog.deleted_change (
    change_id bigserial PRIMARY KEY,
    process_id int NOT NULL REFERENCES streams_catalog.apply ON DELETE CASCADE,
    source_database text NOT NULL,
    schema_name text,
    object_name text,
    commit_scn pg_lsn NOT NULL,
    UNIQUE NULLS NOT DISTINCT (process_id, schema_name, object_name)
);

-- The SCN that holds for a table's rows: its own, else its schema's, else the global one.
CREATE FUNCTION streams_catalog.nearest_instantiation_scn(source text, schema_name text, object_name text)
RETURNS pg_lsn STABLE LANGUAGE sql AS $$
    WITH own AS NOT MATERIALIZED (SELECT * FROM streams_catalog.instantiation WHERE source_database = source)
    SELECT coalesce((SELECT scn FROM own WHERE own.schema_name = $2 AND own.object_name = $3),
                    (SELECT scn FROM own WHERE own.schema_name = $2 AND own.object_name IS NULL AND is_recursive),
                    (SELECT scn FROM own WHERE own.schema_name IS NULL AND is_recursive))
$$;

CREATE FUNCTION streams_catalog.forget_covered_changes() RETURNS trigger LANGUAGE streams_admin AS $$
BEGIN
    DELETE FROM streams_catalog.deleted_change
    WHERE commit_scn <= streams_catalog.nearest_instantiation_scn(
        (SELECT a.source_database FROM streams_catalog.keyed_apply a WHERE a.process_id = deleted_change.process_id),
        schema_name, object_name);
    RETURN NULL;
END
$$;
CREATE TRIGGER forget_covered_changes AFTER INSERT OR UPDATE ON streams_catalog.instantiation
    EXECUTE FUNCTION streams_catalog.forget_covered_changes();
CREATE TRIGGER forget_covered_changes AFTER INSERT ON streams_catalog.deleted_change
    EXECUTE FUNCTION streams_catalog.forget_covered_changes();

-- The tables whose rows a queued transaction changes. A TRUNCATE names a partition, but a copy takes the whole table.
CREATE FUNCTION streams_catalog.tables_of_error(id bigint) RETURNS streams_catalog.scope[] LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        SELECT DISTINCT CASE WHEN root IS NULL THEN changed.scope ELSE streams_catalog.scope_of(root) END
        FROM (SELECT DISTINCT (source_owner, source_name)::streams_catalog.scope AS scope, operation
              FROM streams_catalog.error_segment, streams_catalog.list_error_messages(error_id, first_message)
              WHERE error_id = id AND operation IN ('INSERT', 'UPDATE', 'DELETE', 'TRUNCATE')) AS changed,
             pg_partition_root(CASE operation WHEN 'TRUNCATE'
                               THEN to_regclass(streams_catalog.scope_name(changed.scope)) END) AS root);
EXCEPTION WHEN data_corrupted OR data_exception OR feature_not_supported OR undefined_object THEN
    RETURN ARRAY[streams_catalog.global_scope()];
END
$$;

CREATE FUNCTION streams_catalog.delete_error(error streams_catalog.owned_error) RETURNS void LANGUAGE sql AS $$
    INSERT INTO streams_catalog.deleted_change AS known
        (process_id, source_database, schema_name, object_name, commit_scn)
    SELECT error.process_id, error.source_database, schema_name, object_name, error.commit_scn
    FROM unnest(streams_catalog.tables_of_error(error.error_id))
    ON CONFLICT (process_id, schema_name, object_name)
        DO UPDATE SET commit_scn = greatest(known.commit_scn, excluded.commit_scn);
    SELECT streams_catalog.remove_error(error.error_id);
$$;
