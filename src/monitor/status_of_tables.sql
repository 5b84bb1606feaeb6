-- What keeps an apply's tables from being known to equal the source's, however well the processes run.

-- The tables that an apply writes to, but for partitions. Over a link, they are those that its rules and its SCNs name.
CREATE FUNCTION streams_catalog.applied_names(apply_id int, source text)
RETURNS TABLE (schema_name text, object_name text, is_instantiated boolean) STABLE LANGUAGE plpgsql AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY
    SELECT schema_name COLLATE "default", object_name COLLATE "default", is_instantiated
    FROM streams_catalog.applied_tables(apply_id, source) JOIN streams_catalog.named_table USING (table_id) WHERE is_top
    UNION ALL
    SELECT *, streams_catalog.nearest_instantiation_scn(source, schema_name, object_name) IS NOT NULL FROM (
        SELECT schema_name, object_name FROM streams_catalog.instantiation
        WHERE source_database = source AND (object_name IS NOT NULL OR is_recursive)
        UNION
        SELECT schema_name, object_name FROM streams_catalog.effective_rule
        WHERE process_id = apply_id AND NOT is_negative AND object_name IS NOT NULL) AS named
    WHERE streams_catalog.is_remote(apply_id);
END
$$;

-- The tables that nothing shows to be equal. With `equal_scn`, the stream is whole after that SCN.
-- `source_scn` is the source's end of WAL, or NULL if that is not known.
CREATE FUNCTION streams_catalog.unverified_tables(apply_id int, source_scn pg_lsn)
RETURNS TABLE (scope streams_catalog.scope, cause text, equal_scn pg_lsn) STABLE LANGUAGE plpgsql AS $$
DECLARE
    source text := (SELECT source_database FROM streams_catalog.keyed_apply WHERE process_id = apply_id);
    -- Any of the source's applies and lanes may be the one that brings a table.
    first_scn pg_lsn := (SELECT min(start_scn) FROM streams_catalog.subscription
                         JOIN streams_catalog.keyed_apply USING (process_id) WHERE source_database = source);
BEGIN
    RETURN QUERY
    SELECT (schema_name, object_name)::streams_catalog.scope,
           'may lack changes that were deleted from the error queue', commit_scn
    FROM streams_catalog.deleted_change WHERE process_id = apply_id;
    -- The apply itself finds such a gap only with the table's next change, and passes over the others in silence.
    IF EXISTS (SELECT FROM streams_catalog.instantiation
               WHERE source_database = source AND (scn < first_scn OR scn > source_scn)) THEN
        RETURN QUERY
        SELECT (schema_name, object_name)::streams_catalog.scope,
               format('has instantiation SCN %s, %s', scn,
                      CASE WHEN scn < first_scn THEN 'but its changes arrive only from ' || first_scn
                           ELSE 'which the source has not reached, so its changes are skipped' END),
               NULL::pg_lsn
        FROM streams_catalog.applied_names(apply_id, source),
             streams_catalog.nearest_instantiation_scn(source, schema_name, object_name) AS scn
        WHERE (scn < first_scn OR scn > source_scn);
    END IF;
END
$$;

-- The tables that an apply's rules name, and that nobody has declared copied.
CREATE FUNCTION streams_catalog.uninstantiated_tables(apply_id int) RETURNS SETOF streams_catalog.scope
STABLE LANGUAGE plpgsql AS $$
DECLARE
    source text := (SELECT source_database FROM streams_catalog.keyed_apply WHERE process_id = apply_id);
BEGIN
    -- Usually each rule has an SCN that covers it, and the tables need not be listed.
    PERFORM FROM (SELECT schema_name, object_name FROM streams_catalog.effective_rule
                  WHERE process_id = apply_id AND NOT is_negative AND schema_name IS NOT NULL
                  EXCEPT
                  SELECT schema_name, object_name FROM streams_catalog.instantiation
                  WHERE source_database = source AND object_name IS NOT NULL) AS named
    WHERE source IS NOT NULL AND streams_catalog.nearest_instantiation_scn(source, schema_name, object_name) IS NULL;
    IF FOUND THEN
        RETURN QUERY
        SELECT schema_name, object_name
        FROM streams_catalog.applied_names(apply_id, source) WHERE NOT is_instantiated;
    END IF;
END
$$;

CREATE FUNCTION streams_catalog.table_label(scope streams_catalog.scope) RETURNS text STABLE LANGUAGE sql
RETURN coalesce('table ' || streams_catalog.scope_name(scope), 'any table');

-- The status that the worst of an apply's tables gives its stream; NULL if all are well.
CREATE FUNCTION streams_catalog.status_of_tables(apply_id int, source_scn pg_lsn, OUT status text, OUT message text)
STABLE LANGUAGE sql AS $$
    SELECT * FROM (
        SELECT CASE state WHEN 'FAILED' THEN 'FAILED' ELSE 'COPYING' END,
               CASE state WHEN 'FAILED' THEN streams_catalog.table_label((schema_name, object_name))
                                             || ' could not be copied: see dba_streams_instantiation at the source' END
        FROM streams_catalog.load WHERE load.apply_id = $1 AND state <> 'DONE'
        UNION ALL
        SELECT 'FAILED', message FROM streams_catalog.out_of_step_message($1) AS message WHERE message IS NOT NULL
        UNION ALL
        SELECT 'UNVERIFIED', streams_catalog.table_label(scope) || ' ' || cause
        FROM streams_catalog.unverified_tables($1, source_scn)
        UNION ALL
        SELECT 'UNVERIFIED', streams_catalog.table_label(scope) || ' has no instantiation SCN'
        FROM streams_catalog.uninstantiated_tables($1) AS scope) AS troubles (status, message)
    ORDER BY array_position('{FAILED,COPYING,UNVERIFIED}', status), message LIMIT 1
$$;
