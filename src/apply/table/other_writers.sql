-- At the destination: who else puts rows into a table, so that one source's TRUNCATE or resync must not empty it.

-- The tables here, of `family`, that each apply writes to. A name counts once its changes have arrived or are being
-- copied, or if it has an SCN of its own.
CREATE FUNCTION streams_catalog.applies_into(family oid[])
RETURNS TABLE (apply_id int, source text, arriving streams_catalog.scope, target regclass, has_arrived boolean)
STABLE LANGUAGE sql AS $$
    WITH named AS (
        SELECT process_id, schema_name, object_name, true AS has_arrived FROM streams_catalog.table_route
        UNION ALL
        SELECT apply_id, schema_name, object_name, false FROM streams_catalog.load WHERE state = 'LOADING'
        UNION ALL
        SELECT process_id, schema_name, object_name, false
        FROM streams_catalog.instantiation JOIN streams_catalog.local_apply USING (source_database)
    ), likely AS MATERIALIZED (
        -- Asking the rules is slow.
        SELECT process_id, (schema_name, object_name)::streams_catalog.scope AS name,
               bool_or(has_arrived) AS has_arrived
        FROM named
        WHERE object_name IN (SELECT relname::text FROM pg_class WHERE oid = ANY (family)
                              UNION ALL SELECT object_name FROM streams_catalog.transformation)
        GROUP BY process_id, schema_name, object_name)
    SELECT process_id, source_database, name, target, has_arrived
    FROM likely JOIN streams_catalog.apply USING (process_id), streams_catalog.target_of(process_id, name) AS target
    WHERE target::oid = ANY (family)
      AND (has_arrived OR NOT (streams_catalog.apply_ruling(process_id, name)).is_discarded)
$$;

-- A row for each other way in which rows get into the table or its partitions. They lie in `tables`, and meet `subset`
-- if there is one. This database's own users count only with `counts_own`, and only where the source gets their rows.
CREATE FUNCTION streams_catalog.other_writers(own_source text, relation oid, counts_own boolean)
RETURNS TABLE (cause text, prevention text, tables oid[], subset text, subset_columns text[])
STABLE LANGUAGE plpgsql AS $$
DECLARE
    tree oid[] := ARRAY(SELECT oid FROM streams_catalog.table_tree(relation));
    family oid[] := tree || ARRAY(SELECT relid::oid FROM pg_partition_ancestors(relation));
BEGIN
    IF counts_own AND EXISTS (SELECT FROM streams_catalog.propagation WHERE destination_database = own_source)
       AND NOT EXISTS (TABLE streams_catalog.fence) THEN
        RETURN QUERY
        SELECT 'it is replicated both ways, so it may have rows that the source had not got yet',
               'To empty such a table, use DELETE.', array_agg(table_id::oid), NULL, NULL::text[]
        FROM streams_catalog.two_way_table WHERE peer = own_source AND table_id = ANY (tree) HAVING count(*) > 0;
    END IF;
    IF (SELECT count(*) FROM streams_catalog.apply) < 2 AND NOT EXISTS (SELECT FROM streams_catalog.transformation) THEN
        RETURN;
    END IF;
    RETURN QUERY
    WITH writer AS (
        SELECT * FROM streams_catalog.applies_into(family)
    ), chooser AS (
        SELECT DISTINCT w.apply_id, bound_condition, condition_columns,
               subsetting_operation IS NOT NULL AND steps IS NULL AND transform_function IS NULL AS is_subset
        FROM writer w JOIN streams_catalog.effective_rule r ON r.process_id = w.apply_id
        WHERE NOT is_negative AND rule_type IS DISTINCT FROM 'DDL' AND coalesce(r.source_database = source, true)
          AND streams_catalog.covers((r.schema_name, r.object_name), (arriving).schema_name, (arriving).object_name))
    SELECT DISTINCT format('it also gets rows from %s', source),
           'To tell the sources apart, give each one''s apply the table only by streams_adm.add_subset_rules.',
           ARRAY(SELECT oid FROM streams_catalog.table_tree(target)),
           CASE WHEN is_subset THEN bound_condition END, CASE WHEN is_subset THEN condition_columns END
    FROM writer LEFT JOIN chooser USING (apply_id) WHERE source <> own_source
    UNION ALL
    SELECT 'rules give it the rows of several tables', NULL, ARRAY(SELECT oid FROM streams_catalog.table_tree(target)),
           NULL, NULL
    FROM writer WHERE source = own_source GROUP BY target
    HAVING count(DISTINCT arriving) FILTER (WHERE has_arrived OR (apply_id, arriving) IN (
        SELECT apply_id, (schema_name, object_name)::streams_catalog.scope FROM streams_catalog.load)) > 1;
END
$$;
