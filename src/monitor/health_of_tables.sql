-- health_check: the tables that are captured or applied. Only the system catalogs are read, so no table is locked.

-- The tables here that a process's rules choose from a source. `is_named` if a table or schema rule does. A rule that
-- may send an apply's changes to another table is left out.
CREATE FUNCTION streams_catalog.chosen_tables(chooser_id int, source text)
RETURNS TABLE (table_id oid, is_named boolean, is_subset boolean) STABLE LANGUAGE sql AS $$
    WITH rule AS (
        SELECT r.*, (schema_name, object_name)::streams_catalog.scope AS scope,
               streams_type = 'APPLY' AND (transform_function IS NOT NULL OR EXISTS (
                   SELECT FROM streams_catalog.transformation t
                   WHERE t.rule_id = r.rule_id AND to_schema_name IS NOT NULL)) AS is_diverted
        FROM streams_catalog.effective_rule r JOIN streams_catalog.process USING (process_id)
        WHERE process_id = chooser_id AND coalesce(source_database = source, true) AND rule_type IS DISTINCT FROM 'DDL'
    ), chosen AS MATERIALIZED (
        SELECT ARRAY(SELECT scope FROM rule WHERE NOT is_negative AND NOT is_diverted
                     -- Nothing tells which tables a hand-written condition is about.
                     AND (schema_name IS NOT NULL OR rule_type IS NOT NULL OR bound_condition IS NULL)) AS scopes,
               ARRAY(SELECT scope FROM rule WHERE NOT is_negative AND schema_name IS NOT NULL) AS named,
               ARRAY(SELECT scope FROM rule WHERE subsetting_operation IS NOT NULL) AS subsets,
               ARRAY(SELECT scope FROM rule WHERE is_negative AND bound_condition IS NULL) AS excluded)
    SELECT id, id IN (SELECT streams_catalog.tables_in(named) FROM chosen),
           id IN (SELECT streams_catalog.tables_in(subsets) FROM chosen)
    FROM (SELECT streams_catalog.tables_in(scopes) FROM chosen
          EXCEPT SELECT streams_catalog.tables_in(excluded) FROM chosen) AS kept (id)
$$;

CREATE VIEW streams_catalog.named_table AS
SELECT c.oid AS table_id, nspname::text AS schema_name, relname::text AS object_name,
       format('%I.%I', nspname, relname) AS full_name
FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace;

CREATE VIEW streams_catalog.captured_table AS
SELECT process_id, chosen.*
FROM streams_catalog.local_capture, streams_catalog.chosen_tables(process_id, source_database) AS chosen
WHERE parent_id IS NULL;

-- Under a global rule, or none, a table with no instantiation SCN is taken to be this database's own.
-- A partition goes with its parent, if that is applied too.
CREATE FUNCTION streams_catalog.applied_tables(apply_id int, source text)
RETURNS TABLE (table_id oid, is_instantiated boolean, is_top boolean) STABLE LANGUAGE sql AS $$
    WITH applied AS (
        SELECT table_id, is_named, table_id IN (SELECT streams_catalog.tables_in(ARRAY(
                   SELECT (schema_name, object_name)::streams_catalog.scope FROM streams_catalog.instantiation
                   WHERE source_database = source AND (object_name IS NOT NULL OR is_recursive)))) AS is_instantiated
        FROM streams_catalog.chosen_tables(apply_id, source) WHERE NOT streams_catalog.is_remote(apply_id))
    SELECT table_id, is_instantiated, table_id NOT IN (
        SELECT inhrelid FROM pg_inherits JOIN applied ON inhparent = table_id JOIN pg_class ON oid = inhrelid
        WHERE relispartition AND (is_named OR is_instantiated))
    FROM applied WHERE is_named OR is_instantiated
$$;

CREATE VIEW streams_catalog.applied_table AS
SELECT process_id, source_database, applied.*
FROM streams_catalog.apply, streams_catalog.applied_tables(process_id, source_database) AS applied;

-- SET LOGGED sends the rows only where DDL travels. Elsewhere a copy must follow, and one copy takes all partitions.
CREATE FUNCTION streams_catalog.unlogged_findings() RETURNS SETOF streams_catalog.finding LANGUAGE sql AS $$
    WITH captured AS (SELECT DISTINCT table_id FROM streams_catalog.captured_table), unlogged AS (
        SELECT top, bool_and(top = oid) AS is_whole,
               string_agg(format('ALTER TABLE %s SET LOGGED;', full_name), E'\n' ORDER BY full_name) AS statements
        FROM captured JOIN pg_class ON oid = table_id JOIN streams_catalog.named_table USING (table_id),
             coalesce((SELECT id::oid FROM pg_partition_ancestors(oid) WITH ORDINALITY AS above (id, height)
                       WHERE id IN (TABLE captured) ORDER BY height DESC LIMIT 1), oid) AS top
        WHERE relkind = 'r' AND relpersistence = 'u' GROUP BY top)
    SELECT 'WARNING', 'table ' || full_name,
           CASE WHEN is_whole THEN ''
               ELSE 'has a partition that ' END || 'is unlogged, so its changes are not captured',
           concat_ws(E'\n', statements, (
               SELECT string_agg(streams_catalog.resync_call(d.propagation_id, (schema_name, object_name)), E'\n')
               FROM streams_catalog.destination d
               WHERE NOT EXISTS (
                   SELECT FROM streams_catalog.operation o
                   WHERE o.propagation_id = d.propagation_id AND (options -> 'include_ddl')::boolean
                     AND streams_catalog.any_covers(scopes, (schema_name, object_name)))))
    FROM unlogged JOIN streams_catalog.named_table ON table_id = top
$$;

CREATE FUNCTION streams_catalog.logging_findings() RETURNS SETOF streams_catalog.finding LANGUAGE sql AS $$
    SELECT severity, 'table ' || full_name, finding, format(statement, full_name)
    FROM streams_catalog.captured_table
    JOIN streams_catalog.named_table USING (table_id)
    JOIN pg_class c ON c.oid = table_id
    LEFT JOIN streams_catalog.preparation USING (schema_name, object_name),
    LATERAL (VALUES
        (relpersistence = 'p' AND NOT streams_catalog.has_replica_identity(c),
         'ERROR', 'logs no key, so its updates and deletes cannot be applied', 'ALTER TABLE %s REPLICA IDENTITY FULL;'),
        (relreplident <> 'f' AND streams_catalog.has_replica_identity(c)
         AND (is_subset OR logging = 'ALL' OR table_id IN (SELECT table_id FROM streams_catalog.two_way_table)),
         'WARNING', 'does not log all old values, which subset rules and the detection of conflicts need',
         'ALTER TABLE %s REPLICA IDENTITY FULL;')
    ) AS checks (is_found, severity, finding, statement)
    WHERE is_found AND relkind = 'r'
    UNION ALL
    SELECT * FROM streams_catalog.unlogged_findings()
$$;

CREATE FUNCTION streams_catalog.instantiation_findings() RETURNS SETOF streams_catalog.finding LANGUAGE sql AS $$
    WITH missing (component, source_database, call) AS (
        SELECT 'table ' || full_name, source_database,
               format('set_table_instantiation_scn(%L, %L, :''source_scn'')', full_name, source_database)
        FROM streams_catalog.applied_table JOIN streams_catalog.named_table t USING (table_id)
        WHERE is_top AND NOT is_instantiated AND NOT EXISTS (
            SELECT FROM streams_catalog.load l WHERE apply_id = process_id AND state <> 'DONE'
              AND streams_catalog.covers((l.schema_name, l.object_name), t.schema_name, t.object_name))
        UNION ALL
        SELECT streams_catalog.label(p), source_database,
               format('set_global_instantiation_scn(%L, :''source_scn'', %srecursive => true)', source_database,
                      quote_literal(link_name) || ', ')
        FROM streams_catalog.apply JOIN streams_catalog.process p USING (process_id)
        LEFT JOIN streams_catalog.remote_apply USING (process_id)
        WHERE streams_catalog.instantiation_key(source_database, link_name) NOT IN (
                  SELECT source_database FROM streams_catalog.instantiation)
          AND process_id NOT IN (SELECT process_id FROM streams_catalog.applied_table
                                 UNION ALL SELECT apply_id FROM streams_catalog.load))
    SELECT 'ERROR', component,
           format('has no instantiation SCN for %s, so a change from there aborts the apply', source_database),
           streams_catalog.remark('Set source_scn to the SCN of the source as of which the rows here were copied.',
                                  format('SELECT apply_adm.%s;', call))
    FROM missing WHERE source_database IS NOT NULL
$$;

CREATE FUNCTION streams_catalog.privilege_findings() RETURNS SETOF streams_catalog.finding LANGUAGE sql AS $$
    WITH needed (process_id, table_id, privilege) AS (
        SELECT process_id, table_id, 'SELECT' FROM streams_catalog.captured_table
        JOIN pg_class ON oid = table_id WHERE NOT relispartition
        UNION ALL
        SELECT process_id, table_id, privilege
        FROM streams_catalog.applied_table a JOIN streams_catalog.named_table t USING (table_id),
             unnest('{INSERT,UPDATE,DELETE,TRUNCATE}'::text[]) AS privilege
        WHERE is_top AND NOT EXISTS (
            SELECT FROM streams_catalog.handler h
            WHERE (h.schema_name, h.object_name) = (t.schema_name, t.object_name) AND NOT is_error_handler
              AND operation_name IN (privilege, 'DEFAULT') AND coalesce(h.process_id = a.process_id, true))
    ), lacking AS (
        SELECT process_id, table_id,
               string_agg(privilege, ', ' ORDER BY privilege)
                   FILTER (WHERE NOT has_table_privilege(run_as, table_id, privilege)) AS privileges
        FROM needed JOIN streams_catalog.process USING (process_id) GROUP BY process_id, table_id)
    SELECT 'ERROR', streams_catalog.label(p), format('runs as %s, which lacks %s', run_as, lack), advice
    FROM lacking
    JOIN streams_catalog.process p USING (process_id)
    JOIN streams_catalog.named_table USING (table_id)
    JOIN pg_class c ON c.oid = table_id
    JOIN pg_roles r ON r.oid = run_as,
    LATERAL (SELECT CASE streams_type WHEN 'CAPTURE' THEN 'ENQUEUE' ELSE 'DEQUEUE' END) AS used (queue_right),
    LATERAL (VALUES
        (privileges IS NOT NULL, format('%s on table %s', privileges, full_name),
         format('GRANT %s ON %s TO %s;', privileges, full_name, run_as)),
        (NOT streams_catalog.has_queue_privilege(run_as, queue_id, queue_right),
         format('%s on %s', queue_right, streams_catalog.queue_label(queue_id)),
         (SELECT format('SELECT aqadm.grant_queue_privilege(%L, %L, %L);',
                        queue_right, streams_catalog.full_name(q.owner, q.name), run_as)
          FROM streams_catalog.queue q WHERE q.queue_id = p.queue_id)),
        (streams_type = 'CAPTURE' AND NOT has_schema_privilege(run_as, relnamespace, 'USAGE'),
         format('USAGE on schema %I', schema_name), format('GRANT USAGE ON SCHEMA %I TO %s;', schema_name, run_as)),
        (relrowsecurity AND NOT (rolsuper OR rolbypassrls)
         AND (relforcerowsecurity OR NOT pg_has_role(run_as, relowner, 'USAGE')),
         format('BYPASSRLS for table %s', full_name), format('ALTER ROLE %s BYPASSRLS;', run_as))
    ) AS checks (is_found, lack, advice)
    WHERE is_found
$$;

-- An apply neither checks a foreign key nor cascades, so one holds only if the source keeps both of its tables.
CREATE FUNCTION streams_catalog.foreign_key_findings() RETURNS SETOF streams_catalog.finding LANGUAGE sql AS $$
    WITH applied AS (SELECT table_id FROM streams_catalog.applied_table)
    SELECT 'WARNING', 'table ' || child.full_name,
           format('has foreign key %I to %s, but only one of the two tables is replicated, so applies can break it',
                  conname, parent.full_name),
           streams_catalog.remark('Replicate the other table too, or else:',
                                  format('ALTER TABLE %s DROP CONSTRAINT %I;', child.full_name, conname))
    FROM pg_constraint
    JOIN streams_catalog.named_table child ON child.table_id = conrelid
    JOIN streams_catalog.named_table parent ON parent.table_id = confrelid
    WHERE contype = 'f' AND conparentid = 0 AND (conrelid IN (TABLE applied)) <> (confrelid IN (TABLE applied))
$$;
