-- What a copy must know of the tables of a downstream capture's source, to read them with COPY.

-- Of the columns that hold values, each with its base type.
CREATE FUNCTION streams_catalog.stored_columns(relation oid) RETURNS jsonb STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        WITH RECURSIVE typed AS (
            SELECT attnum, attname, attgenerated, atttypid AS type_id, atttypmod AS modifier FROM pg_attribute
            WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped AND attgenerated <> 'v'
            UNION ALL
            SELECT attnum, attname, attgenerated, typbasetype, typtypmod FROM typed JOIN pg_type t ON t.oid = type_id
            WHERE typtype = 'd')
        SELECT coalesce(jsonb_agg(jsonb_build_object(
            'name', attname, 'type_schema', nspname, 'type_name', typname, 'type_modifier', modifier,
            'is_generated', attgenerated <> '') ORDER BY attnum), '[]')
        FROM typed JOIN pg_type t ON t.oid = type_id JOIN pg_namespace n ON n.oid = typnamespace WHERE typtype <> 'd');
END
$$;

-- For each table, the "facts" of its tree and its "leaves".
CREATE FUNCTION streams_catalog.describe_trees(roots oid[]) RETURNS jsonb STABLE LANGUAGE sql AS $$
    SELECT jsonb_agg(jsonb_build_object('facts', streams_catalog.facts_of(
        ARRAY(SELECT oid FROM streams_catalog.table_tree(root)), ''), 'leaves', ARRAY(
        SELECT jsonb_build_object(
            'id', t.oid, 'schema_name', schema_name, 'object_name', object_name,
            'pages', coalesce(pg_relation_size(t.oid) / current_setting('block_size')::int, 0),
            'filter', streams_catalog.configuration_filter(t.oid), 'columns', streams_catalog.stored_columns(t.oid),
            'outline', (SELECT string_agg(concat(attname, ' ', atttypid), ',' ORDER BY attnum) FROM pg_attribute
                        WHERE attrelid = t.oid AND attnum > 0 AND NOT attisdropped))
        FROM streams_catalog.table_tree(root) t, streams_catalog.scope_of(t.oid)
        WHERE relkind = 'r' ORDER BY t.oid)) ORDER BY place)
    FROM unnest(roots) WITH ORDINALITY AS listed (root, place)
$$;

-- The same here, with the names by which the capture's rules still know the tables.
CREATE FUNCTION streams_catalog.source_trees(capture_id int, snapshot text, roots oid[]) RETURNS SETOF jsonb
STABLE LANGUAGE sql AS $$
    SELECT tree || jsonb_build_object('facts', (
        SELECT coalesce(jsonb_object_agg(key, value || coalesce((
            SELECT jsonb_strip_nulls(jsonb_build_object('former_names', facts -> 'former_names'))
            FROM streams_catalog.source_table WHERE (process_id, table_id) = (capture_id, key::oid)
            ORDER BY valid_from DESC LIMIT 1), '{}')), '{}')
        FROM jsonb_each(tree -> 'facts') WHERE value <> 'null'))
    FROM jsonb_array_elements(streams_catalog.ask_source(
        streams_catalog.source_of(capture_id, snapshot), 'SELECT streams_catalog.describe_trees($1::oid[])',
        roots::text)::jsonb) AS tree
$$;
