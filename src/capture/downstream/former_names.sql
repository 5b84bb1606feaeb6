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

-- Whether the rules take DDL on something of this name and these former names. With no statement at hand, a condition is
-- taken to choose it.
CREATE FUNCTION streams_catalog.takes_ddl_on(capture_id int, name streams_catalog.scope, former_names jsonb)
RETURNS boolean STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT coalesce(bool_and(NOT is_negative), false)
            FROM streams_catalog.effective_rule r,
                 (SELECT name.schema_name, name.object_name UNION ALL
                  SELECT former ->> 0, former ->> 1 FROM jsonb_array_elements(former_names) AS former) AS subject
            WHERE process_id = capture_id AND rule_type = 'DDL' AND (NOT is_negative OR bound_condition IS NULL)
              AND streams_catalog.covers((r.schema_name, r.object_name), subject.schema_name, subject.object_name));
END
$$;

-- A table whose name at the source is not the one in its newest facts. `old_schema_now` is the present name of the
-- schema that it was in. The flags say which of the two renames a DDL rule would have replicated.
CREATE TYPE streams_catalog.unread_rename AS (
    table_id oid, old streams_catalog.scope, new streams_catalog.scope, old_schema_now text, follows_table boolean,
    follows_schema boolean);

-- The source may be another server, or have another history. So an OID counts as the same table only if one of its
-- columns was also made by the same transaction.
CREATE FUNCTION streams_catalog.unread_renames(capture_id int) RETURNS SETOF streams_catalog.unread_rename
STABLE LANGUAGE plpgsql AS $$
DECLARE
    schemas jsonb := streams_catalog.schema_facts(capture_id);
    answer jsonb := (
        SELECT streams_catalog.ask_source(streams_catalog.source_of(capture_id), $sql$
            SELECT jsonb_agg(known - 'versions' || jsonb_build_object(
                'new', jsonb_build_object('schema_name', nspname, 'object_name', relname),
                'old_schema_now', (SELECT nspname FROM pg_namespace WHERE oid = (known ->> 'schema_id')::oid)))
            FROM jsonb_array_elements($1::jsonb) AS known
            JOIN pg_class c ON c.oid = (known ->> 'table_id')::oid JOIN pg_namespace n ON n.oid = relnamespace
            WHERE (nspname, relname) <> (known #>> '{old,schema_name}', known #>> '{old,object_name}')
              AND EXISTS (SELECT FROM pg_attribute a
                          WHERE attrelid = c.oid AND attnum > 0 AND known -> 'versions' ? a.xmin::text)$sql$,
            jsonb_agg(jsonb_strip_nulls(jsonb_build_object(
                'table_id', table_id, 'schema_id', facts -> 'schema_id', 'former_names', facts -> 'former_names',
                'old', jsonb_populate_record(NULL::streams_catalog.scope, facts),
                'versions', jsonb_path_query_array(facts, '$.columns.*.version'))))::text)
        FROM streams_catalog.newest_source_table WHERE process_id = capture_id AND facts ? 'columns'
        HAVING count(*) > 0);
BEGIN
    RETURN QUERY
    WITH renamed AS MATERIALIZED (
        SELECT * FROM jsonb_to_recordset(answer) AS (
            table_id oid, old streams_catalog.scope, new streams_catalog.scope, old_schema_now text, former_names jsonb)
    ), followed_schema AS MATERIALIZED (
        SELECT name FROM (SELECT DISTINCT (old).schema_name FROM renamed
                          WHERE old_schema_now <> (old).schema_name OFFSET 0) AS each_schema (name)
        WHERE streams_catalog.takes_ddl_on(capture_id, (name, NULL), streams_catalog.names_in_former_schemas(
            schemas, jsonb_build_object('schema_name', name))))
    SELECT table_id, old, new, old_schema_now,
           new IS DISTINCT FROM (old_schema_now, (old).object_name)::streams_catalog.scope
               AND streams_catalog.takes_ddl_on(capture_id, old, former_names),
           (old).schema_name IN (TABLE followed_schema)
    FROM renamed;
END
$$;

-- Takes the place of the statements that a lost slot will never deliver. It rewrites facts, so it is only for a capture
-- that is about to get a new slot.
CREATE FUNCTION streams_catalog.take_unread_renames(capture_id int) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    renames streams_catalog.unread_rename[] := ARRAY(SELECT streams_catalog.unread_renames(capture_id));
    schemas jsonb := coalesce(streams_catalog.schema_facts(capture_id) -> 'renamed_schemas', '{}');
BEGIN
    UPDATE streams_catalog.source_table t
    SET facts = t.facts || to_jsonb(new) || CASE WHEN follows_table OR follows_schema THEN jsonb_build_object(
        'former_names', coalesce(t.facts -> 'former_names', '[]')
                        || jsonb_build_array(ARRAY[(old).schema_name, (old).object_name])) ELSE '{}' END
    FROM unnest(renames) JOIN streams_catalog.newest_source_table newest USING (table_id)
    WHERE (t.process_id, t.table_id, t.valid_from) = (capture_id, newest.table_id, newest.valid_from)
      AND newest.process_id = capture_id;

    -- All at once, since two schemas may have swapped their names.
    SELECT schemas - array_agg(old_name) || jsonb_object_agg(
               new_name, (coalesce(schemas -> old_name, '[]') || to_jsonb(old_name)) - new_name)
    INTO schemas
    FROM (SELECT DISTINCT (old).schema_name, old_schema_now FROM unnest(renames) WHERE follows_schema)
         AS renamed (old_name, new_name);
    IF schemas IS NOT NULL THEN
        DELETE FROM streams_catalog.source_table WHERE (process_id, table_id) = (capture_id, 'pg_namespace'::regclass);
        INSERT INTO streams_catalog.source_table
        VALUES (capture_id, 'pg_namespace'::regclass, '0/0', jsonb_build_object('renamed_schemas', schemas), 'JOURNAL');
    END IF;
END
$$;

-- For a new slot. Of all that the capture knew, only the former names still hold. The source may be another server
-- now, so it is asked for the tables' OIDs.
CREATE FUNCTION streams_catalog.forget_source_tables(capture_id int) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    schemas jsonb;
    renamed jsonb;
BEGIN
    PERFORM streams_catalog.take_unread_renames(capture_id);
    schemas := streams_catalog.schema_facts(capture_id);
    IF schemas IS NOT NULL THEN
        schemas := streams_catalog.ask_source(streams_catalog.source_of(capture_id), $sql$
            SELECT jsonb_build_object('renamed_schemas', coalesce(jsonb_object_agg(key, value), '{}'))
            FROM jsonb_each($1::jsonb -> 'renamed_schemas') JOIN pg_namespace ON nspname = key$sql$, schemas::text);
    END IF;
    renamed := (
        SELECT jsonb_agg(jsonb_build_object(
            'schema_name', facts -> 'schema_name', 'object_name', facts -> 'object_name',
            'former_names', facts -> 'former_names'))
        FROM streams_catalog.newest_source_table WHERE process_id = capture_id AND facts ? 'former_names');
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
