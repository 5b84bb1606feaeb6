-- At the destination: a crash empties an unlogged table, so no apply may write to one.

-- The table and its partitions, but for those that are unlogged at the source too, which sends no rows of them.
CREATE FUNCTION streams_catalog.unlogged_findings(relation oid, unlogged_at_source jsonb) RETURNS SETOF text
STABLE LANGUAGE sql AS $$
    SELECT format('table %1$s is unlogged, so a crash would empty it: run ALTER TABLE %1$s SET LOGGED', name)
    FROM streams_catalog.table_tree(relation), streams_catalog.scope_name(streams_catalog.scope_of(oid)) AS name
    WHERE relkind = 'r' AND relpersistence = 'u' AND (unlogged_at_source ? name) IS NOT TRUE
$$;

-- Called before ALTER TABLE ... SET UNLOGGED.
CREATE FUNCTION streams_catalog.check_may_be_unlogged(relation oid) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    own streams_catalog.scope := streams_catalog.scope_of(relation);
    writer text := (
        SELECT streams_catalog.label(p)
        FROM streams_catalog.applies_into(relation || ARRAY(SELECT relid::oid FROM pg_partition_ancestors(relation)))
        JOIN streams_catalog.process p ON process_id = apply_id
        WHERE NOT (streams_catalog.apply_ruling(apply_id, arriving)).is_discarded
          AND (target::oid = relation OR NOT EXISTS (
              SELECT FROM streams_catalog.effective_rule r
              WHERE r.process_id = apply_id AND is_negative AND bound_condition IS NULL
                AND rule_type IS DISTINCT FROM 'DDL'
                AND (r.schema_name, r.object_name) = (own.schema_name, own.object_name)))
        ORDER BY 1 LIMIT 1);
BEGIN
    IF writer IS NOT NULL AND (SELECT (relkind, relpersistence) = ('r', 'p') FROM pg_class WHERE oid = relation) THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('table %s must stay logged, since %s writes to it',
                             streams_catalog.scope_name(own), writer),
            DETAIL = 'A crash would empty it, and its rows would not be sent again.',
            HINT = 'To stop replicating it, give that apply a negative rule for the table.';
    END IF;
END
$$;
