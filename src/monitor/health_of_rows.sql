-- health_check: tables that are out of step, and rows that the source has shed. Only a destination knows of them, so
-- a source asks the next database.

CREATE VIEW streams_catalog.row_finding AS
SELECT apply_id, schema_name, object_name, kind, 'ERROR' AS severity, scn,
       format('is out of step at %s, since at the source %s', streams_catalog.target_database(apply_id),
              cause) AS finding,
       streams_catalog.out_of_step_remedy(apply_id, kind, 'streams_adm.resync_table') AS remedy, NULL AS statement
FROM streams_catalog.out_of_step_table
UNION ALL
SELECT apply_id, schema_name, object_name, kind, 'WARNING', scn,
       format('keeps rows at %s, though at the source %s', streams_catalog.target_database(apply_id),
              event ->> 'cause'),
       CASE WHEN relation IS NULL THEN 'Unless they are wanted, call streams_adm.resync_table for it at the source.'
            WHEN is_detached THEN 'Detach the partition at the destination too.'
            ELSE 'Unless they are wanted, drop that table at the destination too.' END,
       CASE WHEN relation IS NULL OR streams_catalog.is_remote(apply_id) THEN NULL
            WHEN is_detached THEN (SELECT format('ALTER TABLE %s DETACH PARTITION %s;', inhparent::regclass, relation)
                                   FROM pg_inherits WHERE inhrelid = relation)
            ELSE format(E'SELECT %L WHERE :is_unwanted \\gexec', 'DROP TABLE ' || relation) END
FROM streams_catalog.shed_rows, LATERAL (SELECT part <> '' AND event ->> 'is_detached' = 'true') AS how (is_detached);

CREATE FUNCTION streams_catalog.row_findings_in(queue_identity uuid, source text) RETURNS jsonb
STABLE LANGUAGE sql AS $$
    SELECT jsonb_agg(to_jsonb(f) - 'statement')
    FROM streams_catalog.row_finding f JOIN streams_catalog.apply ON process_id = apply_id
    JOIN streams_catalog.process USING (process_id) JOIN streams_catalog.queue USING (queue_id)
    WHERE identity = queue_identity AND source_database = source
$$;

CREATE FUNCTION streams_catalog.receiver_row_findings(queue_identity uuid, source text) RETURNS jsonb
LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.check_may_enqueue(
        (SELECT queue FROM streams_catalog.queue WHERE identity = queue_identity));
    RETURN streams_catalog.row_findings_in(queue_identity, source);
END
$$;

-- A link that does not work has findings of its own.
CREATE FUNCTION streams_catalog.row_findings_beyond(sender streams_catalog.propagation, role regrole)
RETURNS SETOF streams_catalog.row_finding LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY SELECT * FROM jsonb_populate_recordset(NULL::streams_catalog.row_finding, streams_catalog.probe_link(
        streams_catalog.find_link(sender.link_name), role, 'SELECT streams_catalog.receiver_row_findings($1::uuid, $2)',
        sender.destination_identity::text, streams_catalog.global_name())::jsonb);
EXCEPTION WHEN OTHERS THEN
    RETURN;
END
$$;

-- The call that copies a table again, given the name under which it arrives; NULL if maintain_* did not set it up.
CREATE FUNCTION streams_catalog.resync_call(sender_id int, arriving streams_catalog.scope) RETURNS text
STABLE LANGUAGE sql AS $$
    SELECT format('SELECT streams_adm.resync_table(%L, %L);', streams_catalog.scope_name(own), quote_ident(link_name))
    FROM streams_catalog.destination d,
         coalesce(CASE WHEN streams_catalog.missing_object(arriving) IS NOT NULL THEN (
             SELECT (c.schema_name, c.object_name)::streams_catalog.scope
             FROM streams_catalog.table_copy c JOIN streams_catalog.operation USING (operation_id)
             WHERE c.propagation_id = sender_id
               AND streams_catalog.arriving_name(options, (c.schema_name, c.object_name)) = arriving LIMIT 1) END,
             arriving) AS own
    WHERE propagation_id = sender_id AND streams_catalog.any_covers(streams_catalog.maintained_scopes(sender_id), own)
$$;

CREATE FUNCTION streams_catalog.row_findings() RETURNS SETOF streams_catalog.finding LANGUAGE sql AS $$
    SELECT severity, format('table %I.%I', schema_name, object_name), finding, streams_catalog.remark(
        remedy, coalesce(CASE WHEN statement IS NOT NULL THEN streams_catalog.locally(statement) END,
                         streams_catalog.remark(
            'Or make its rows those that the source had at this SCN, and set is_equal to true.',
            format('SELECT apply_adm.set_table_instantiation_scn(%L, %L, %L) WHERE :is_equal;',
                   format('%I.%I', schema_name, object_name), source_database, scn))))
    FROM streams_catalog.row_finding JOIN streams_catalog.local_apply ON process_id = apply_id
    UNION ALL
    SELECT severity, format('table %I.%I', schema_name, f.object_name), finding,
        streams_catalog.remark(remedy, coalesce(
               (SELECT min(streams_catalog.resync_call(propagation_id, (schema_name, f.object_name)))
                FROM streams_catalog.destination WHERE apply_name = name AND kind NOT IN ('SHED', 'UNLOGGED')), ''))
    FROM streams_catalog.row_finding f JOIN streams_catalog.process ON process_id = apply_id
    WHERE streams_catalog.is_remote(apply_id)
    UNION ALL
    SELECT severity, format('table %I.%I', schema_name, object_name), finding, streams_catalog.remark(remedy, coalesce(
        CASE WHEN kind NOT IN ('SHED', 'UNLOGGED')
             THEN streams_catalog.resync_call(p.process_id, (schema_name, object_name)) END,
        '-- health_check at the destination has more.'))
    FROM streams_catalog.propagation p JOIN streams_catalog.process USING (process_id),
         streams_catalog.row_findings_beyond(p, run_as)
    WHERE link_name IS NOT NULL AND destination_identity IS NOT NULL AND status = 'ENABLED' AND failures = 0
$$;
