-- health_check: tables that are sent to a database from which they are also applied.

CREATE VIEW streams_catalog.two_way_table AS
WITH sent AS (
    SELECT destination_database AS peer, sender.process_id AS sender_id, table_id
    FROM streams_catalog.propagation
    JOIN streams_catalog.process sender USING (process_id)
    JOIN streams_catalog.process capture USING (queue_id),
    LATERAL (SELECT table_id FROM streams_catalog.captured_table WHERE process_id = capture.process_id
             INTERSECT
             SELECT table_id FROM streams_catalog.chosen_tables(sender.process_id, streams_catalog.global_name())) AS t
    WHERE capture.streams_type = 'CAPTURE' AND link_name IS NOT NULL
      AND destination_database IN (SELECT source_database FROM streams_catalog.apply))
SELECT table_id, is_top, peer, sender_id,
       -- Each writer counts the peers whose names sort before its own, which gives it a distinct offset.
       count(*) FILTER (WHERE peer < streams_catalog.global_name() COLLATE "C") OVER writers AS writer_number,
       count(*) OVER writers + 1 AS writer_count
FROM (SELECT table_id, peer, bool_or(is_top) AS is_top, min(sender_id) AS sender_id
      FROM sent JOIN streams_catalog.applied_table USING (table_id)
      WHERE source_database = peer GROUP BY table_id, peer) AS pair
WINDOW writers AS (PARTITION BY table_id);

-- No method that sees only values always makes both ends agree. With DISCARD at one end and OVERWRITE at the other, a
-- value that both have written hides a conflict from one of them. With no handler, a conflict stops at least one apply.
CREATE FUNCTION streams_catalog.conflict_findings() RETURNS SETOF streams_catalog.finding LANGUAGE sql AS $$
    WITH two_way AS (
        SELECT DISTINCT schema_name, object_name, full_name
        FROM streams_catalog.two_way_table JOIN streams_catalog.named_table USING (table_id)
        WHERE is_top AND NOT streams_catalog.is_stamped(table_id))
    SELECT 'INFO', 'table ' || full_name,
           'is replicated both ways, but has no conflict handler, so rival changes go to the error queue',
           streams_catalog.remark(
               'Stop its writers, wait for the streams, and run this at each end. The later write then wins.',
                                  format('SELECT apply_adm.add_auto_cdr(%L);', full_name))
    FROM two_way
    WHERE (schema_name, object_name) NOT IN (
        SELECT schema_name, object_name FROM streams_catalog.conflict_column
        UNION ALL SELECT schema_name, object_name FROM streams_catalog.handler WHERE object_name IS NOT NULL)
    UNION ALL
    SELECT DISTINCT 'WARNING', 'table ' || full_name,
           format('is replicated both ways, and its %s handler can leave the two ends different with no error',
                  method_name),
           streams_catalog.remark(
               'Do the same at the other end, and compare the table. Then follow the next advice.',
               format('SELECT apply_adm.set_update_conflict_handler(%L, NULL, %L, NULL::text);',
                      full_name, quote_ident(resolution_column)))
    FROM two_way JOIN streams_catalog.conflict_column USING (schema_name, object_name)
    WHERE method_name IN ('DISCARD', 'OVERWRITE')
$$;

-- Describes the sequences of $1, an array of names, by the values that they can still give. It runs at either end.
CREATE FUNCTION streams_catalog.sequence_query() RETURNS text IMMUTABLE LANGUAGE sql RETURN $$
    SELECT jsonb_agg(jsonb_build_object(
               'name', name, 'step', seqincrement, 'value', value, 'start', seqstart,
               'low', CASE WHEN seqincrement > 0 AND NOT seqcycle THEN value ELSE seqmin END,
               'high', CASE WHEN seqincrement < 0 AND NOT seqcycle THEN value ELSE seqmax END))
    FROM pg_sequence JOIN pg_class c ON c.oid = seqrelid JOIN pg_namespace n ON n.oid = relnamespace,
         format('%I.%I', nspname, relname) AS name,
         LATERAL (SELECT CASE WHEN name = ANY ($1::text[]) AND has_sequence_privilege(seqrelid, 'SELECT, USAGE')
                              THEN coalesce(pg_sequence_last_value(seqrelid), seqstart) END) AS position (value)
    WHERE value IS NOT NULL
$$;

CREATE TYPE streams_catalog.sequence_course AS (
    name text, step numeric, value numeric, low numeric, high numeric, start numeric);

-- Nothing if the caller may not use the propagation's link, or if that does not answer.
CREATE FUNCTION streams_catalog.far_sequences(sender_id int, names text[]) RETURNS SETOF streams_catalog.sequence_course
LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    SELECT * FROM jsonb_populate_recordset(NULL::streams_catalog.sequence_course, (
        SELECT streams_catalog.probe_link(
            streams_catalog.find_link(link_name), run_as, streams_catalog.sequence_query(), names::text)::jsonb
        FROM streams_catalog.propagation JOIN streams_catalog.process USING (process_id)
        WHERE process_id = sender_id AND pg_has_role(streams_catalog.caller(), run_as, 'USAGE')));
EXCEPTION WHEN OTHERS THEN
    RETURN;
END
$$;

CREATE FUNCTION streams_catalog.sequence_findings() RETURNS SETOF streams_catalog.finding LANGUAGE plpgsql AS $$
DECLARE
    way record;
    own jsonb;
BEGIN
    FOR way IN
        SELECT sender_id, peer, writer_number, writer_count, array_agg(DISTINCT s.full_name) AS names
        FROM streams_catalog.two_way_table t
        JOIN (SELECT objid, refobjid, refobjsubid FROM pg_depend
              WHERE classid = 'pg_class'::regclass AND refclassid = classid AND deptype = 'i'
              UNION ALL
              SELECT refobjid, adrelid, adnum FROM pg_depend JOIN pg_attrdef d ON (classid, objid) = (d.tableoid, d.oid)
              WHERE refclassid = 'pg_class'::regclass) AS feeds (sequence_id, table_id, column_number) USING (table_id)
        JOIN pg_sequence ON seqrelid = sequence_id
        JOIN streams_catalog.named_table s ON s.table_id = sequence_id
        JOIN pg_index ON indrelid = t.table_id AND indisunique AND column_number = ANY (indkey)
        GROUP BY 1, 2, 3, 4
    LOOP
        EXECUTE streams_catalog.sequence_query() INTO own USING way.names;
        RETURN QUERY
        SELECT CASE WHEN far.name IS NULL THEN 'INFO' ELSE 'WARNING' END, 'sequence ' || name,
               format(CASE WHEN far.name IS NULL THEN 'fills a key of a two-way table, and cannot be read at %s'
                           ELSE 'fills a key of a two-way table, and can give the same values at %s' END, way.peer),
               CASE WHEN far.name IS NULL THEN streams_catalog.remark(
                   'The link must work, and you must have the rights of its propagation''s user. At the far end:',
                   streams_catalog.locally(format('GRANT SELECT ON SEQUENCE %s TO :"link_user";', name)))
               ELSE streams_catalog.remark('Follow the advice of health_check at the other databases too.',
                   streams_catalog.locally(format(
                       E'ALTER SEQUENCE %1$s INCREMENT %2$s;\n'
                        'SELECT setval(%1$L, (%3$s(nextval(%1$L), %4$s) / %2$s + 2) * %2$s + %5$s);',
                       name, way.writer_count * sign(near.step),
                       CASE WHEN near.step > 0 THEN 'greatest' ELSE 'least' END, far.value, way.writer_number))) END
        FROM jsonb_populate_recordset(NULL::streams_catalog.sequence_course, own) AS near
        LEFT JOIN streams_catalog.far_sequences(way.sender_id, way.names) AS far USING (name)
        WHERE far.name IS NULL
           OR near.low <= far.high AND far.low <= near.high AND (near.value - far.value) % gcd(near.step, far.step) = 0
           -- The other end already used this value, before its increment was changed.
           OR near.value = far.start AND far.value <> far.start;
    END LOOP;
END
$$;
