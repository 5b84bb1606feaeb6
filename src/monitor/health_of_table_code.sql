-- health_check: settings that can change what a table's code gives at a destination, and triggers that may fire twice.

-- Whether a trigger that fires for an apply, or a default, calls a user's function.
CREATE FUNCTION streams_catalog.has_local_code(table_id oid) RETURNS boolean STABLE LANGUAGE sql AS $$
    SELECT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = table_id AND tgenabled IN ('A', 'R'))
        OR EXISTS (SELECT FROM pg_attrdef a
                   JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum) AND attgenerated = ''
                   JOIN pg_depend ON (classid, objid, refclassid) = (a.tableoid, a.oid, 'pg_proc'::regclass)
                   WHERE adrelid = table_id)
$$;

-- Nothing tells whether the source has a trigger that was made here, perhaps from its dump.
CREATE FUNCTION streams_catalog.trigger_findings() RETURNS SETOF streams_catalog.finding LANGUAGE sql AS $$
    SELECT 'WARNING', format('table %I.%I', schema_name, table_name),
           format('has trigger %I, which fires under apply, and so twice if the source has it too', trigger_name),
           streams_catalog.remark(
               'Set is_at_source to whether it has. If so, compare the tables that the trigger writes to.',
               format('SELECT apply_adm.set_trigger_firing_property(%L, %L, :is_at_source, %L);',
                      quote_ident(schema_name), quote_ident(trigger_name), quote_ident(table_name)))
    FROM streams_catalog.users_trigger t
    WHERE enabled = 'A' AND table_id IN (SELECT table_id FROM streams_catalog.applied_table)
      AND NOT streams_catalog.fires_once(table_id, trigger_name, NULL)
      AND NOT EXISTS (SELECT FROM streams_catalog.trigger_property p
                      WHERE (p.table_id::oid, p.trigger_name) = (t.table_id, t.trigger_name) AND fire_once IS NOT NULL)
$$;

CREATE FUNCTION streams_catalog.left_out_schema_findings() RETURNS SETOF streams_catalog.finding LANGUAGE sql AS $$
    WITH coded AS MATERIALIZED (
        SELECT relowner, relnamespace, array_agg(oid) AS tables FROM pg_class
        WHERE oid IN (SELECT table_id FROM streams_catalog.applied_table)
          AND ((streams_catalog.code_dependence(oid)).on_path OR streams_catalog.has_local_code(oid))
        GROUP BY relowner, relnamespace)
    SELECT 'WARNING', format('schema %I', nspname),
           format('is left out of the search_path for the code of %s, since %s can create objects there and lacks '
                  'the rights of role %s', streams_catalog.tables_label(tables), grantee, relowner::regrole),
           streams_catalog.remark(
               'Unless that code qualifies its names, or its functions set their own search_path:',
               CASE WHEN creator = nspowner THEN format('ALTER SCHEMA %I OWNER TO %s;', nspname, relowner::regrole)
                    ELSE format('REVOKE CREATE ON SCHEMA %I FROM %s CASCADE;', nspname, grantee) END)
    FROM coded, streams_catalog.left_out_schemas(relowner, relnamespace) JOIN pg_namespace n ON n.oid = left_out,
         coalesce(nullif(creator, 0)::regrole::text, 'PUBLIC') AS grantee
    WHERE EXISTS (SELECT FROM pg_depend WHERE (refclassid, refobjid) = (n.tableoid, n.oid))
$$;

CREATE FUNCTION streams_catalog.code_setting_findings() RETURNS SETOF streams_catalog.finding LANGUAGE sql AS $$
    SELECT 'WARNING', streams_catalog.label(p),
           format('%s, so the code of %s may give other results there', difference,
                  streams_catalog.tables_label(tables)),
           CASE setting_name WHEN 'locale' THEN '-- ' || streams_catalog.locale_remedy() ELSE streams_catalog.remark(
               'Give the destination the same value with ALTER DATABASE, and set is_set_at_destination to true.',
               (SELECT string_agg(CASE WHEN is_maintained
                    THEN format('SELECT streams_adm.resync_table(%L, %L) WHERE :is_set_at_destination;',
                                name, link_name)
                    ELSE format('SELECT %L AS copy_again WHERE :is_set_at_destination;', name) END, E'\n' ORDER BY name)
                FROM (SELECT unnest(tables)::regclass::text) AS affected (name))) END
    FROM (SELECT process_id, link_name, process_id IN (SELECT propagation_id FROM streams_catalog.destination)
          FROM streams_catalog.propagation WHERE link_name IS NOT NULL) AS linked (process_id, link_name, is_maintained)
    JOIN streams_catalog.process p USING (process_id),
    streams_catalog.code_differences(link_name, run_as, streams_catalog.coded_tables(ARRAY(
        WITH captured AS (
            SELECT table_id FROM streams_catalog.captured_table JOIN streams_catalog.process c USING (process_id)
            WHERE c.queue_id = p.queue_id AND (NOT is_maintained OR table_id IN (
                SELECT streams_catalog.tables_in(scopes) FROM streams_catalog.operation
                WHERE propagation_id = p.process_id)))
        TABLE captured EXCEPT
        SELECT inhrelid FROM pg_inherits JOIN pg_class ON oid = inhrelid
        WHERE relispartition AND inhparent IN (TABLE captured))))
    WHERE setting_name IS NOT NULL
    UNION ALL
    SELECT * FROM streams_catalog.left_out_schema_findings()
$$;
