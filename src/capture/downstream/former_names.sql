-- The names by which a downstream capture's rules go on matching tables and schemas after a replicated rename.
--
-- A table has its own in its facts. Those of all schemas are kept as the facts of pg_namespace, so that they too change
-- with a transaction and hold from an SCN on: {"renamed_schemas": {present name: [former names]}}.

-- NULL if no schema has been renamed.
CREATE FUNCTION streams_catalog.schema_facts(capture_id int) RETURNS jsonb STABLE LANGUAGE sql AS $$
    SELECT facts FROM streams_catalog.newest_source_table
    WHERE (process_id, table_id) = (capture_id, 'pg_namespace'::regclass)
$$;

-- With no `new_name`, the schema has been dropped.
CREATE FUNCTION streams_catalog.next_schema_facts(before jsonb, old_name text, new_name text) RETURNS jsonb
IMMUTABLE LANGUAGE sql AS $$
    SELECT jsonb_build_object('renamed_schemas', renamed - old_name || CASE WHEN new_name IS NULL THEN '{}' ELSE
        jsonb_build_object(new_name, (coalesce(renamed -> old_name, '[]') || to_jsonb(old_name)) - new_name) END)
    FROM coalesce(before -> 'renamed_schemas', '{}') AS renamed
$$;

-- The former names that a table, or whatever has its "schema_name" and "object_name", has through its schema.
CREATE FUNCTION streams_catalog.names_in_former_schemas(schema_facts jsonb, named jsonb) RETURNS jsonb
IMMUTABLE LANGUAGE sql AS $$
    SELECT coalesce(jsonb_agg(jsonb_build_array(former, named -> 'object_name')), '[]')
    FROM jsonb_array_elements(schema_facts -> 'renamed_schemas' -> (named ->> 'schema_name')) AS former
$$;

-- Those, and the ones that it had under the last slot.
CREATE FUNCTION streams_catalog.inherited_names(capture_id int, schema_facts jsonb, id oid, named jsonb) RETURNS jsonb
STABLE LANGUAGE sql AS $$
    SELECT streams_catalog.names_in_former_schemas(schema_facts, named) || coalesce((
        SELECT facts -> 'former_names' FROM streams_catalog.source_table
        WHERE (process_id, table_id, origin) = (capture_id, id, 'CARRIED')), '[]')
$$;

-- Before a new slot. Of all that the capture knew, only the former names still hold. The source may be another server
-- now, so it is asked for the tables' OIDs.
CREATE FUNCTION streams_catalog.forget_source_tables(capture_id int) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    schemas jsonb := streams_catalog.schema_facts(capture_id);
    renamed jsonb := (
        SELECT jsonb_agg(jsonb_build_object(
            'schema_name', facts -> 'schema_name', 'object_name', facts -> 'object_name',
            'former_names', facts -> 'former_names'))
        FROM streams_catalog.newest_source_table WHERE process_id = capture_id AND facts ? 'former_names');
BEGIN
    IF renamed IS NOT NULL THEN
        renamed := streams_catalog.ask_source(streams_catalog.source_of(capture_id), $sql$
            SELECT jsonb_object_agg(c.oid, names) FROM jsonb_array_elements($1::jsonb) AS names
            JOIN pg_namespace n ON nspname = names ->> 'schema_name'
            JOIN pg_class c ON relnamespace = n.oid AND relname = names ->> 'object_name'$sql$, renamed::text);
    END IF;
    DELETE FROM streams_catalog.source_table WHERE process_id = capture_id;
    INSERT INTO streams_catalog.source_table
    SELECT capture_id, key::oid, '0/0'::pg_lsn, value, 'CARRIED' FROM jsonb_each(renamed)
    UNION ALL
    SELECT capture_id, 'pg_namespace'::regclass, '0/0', schemas, 'JOURNAL' WHERE schemas IS NOT NULL;
    UPDATE streams_catalog.downstream
    SET (published, needs_inspection, synced_scn, synced_time, server_start) = (NULL, true, NULL, NULL, NULL)
    WHERE process_id = capture_id;
END
$$;
