-- What an apply does to rows at the far end of its link that one plain statement cannot. All but the last two are lent
-- there.

CREATE FUNCTION streams_catalog.set_generated(table_name text, column_name text, kind text) RETURNS void
SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('ALTER TABLE %s ALTER %I SET GENERATED %s', table_name, column_name, kind);
END
$$;

-- As a replica the server skips the triggers that check deferrable unique and exclusion constraints. So the apply lists
-- the rows that it writes to such tables, and checks them itself.
CREATE FUNCTION streams_catalog.list_written_rows() RETURNS void SET search_path = pg_catalog, pg_temp
LANGUAGE plpgsql AS $$
BEGIN
    IF to_regclass('pg_temp.written_row') IS NULL THEN
        CREATE TEMPORARY TABLE written_row (table_id oid, place tid) ON COMMIT DELETE ROWS;
    END IF;
END
$$;

CREATE FUNCTION streams_catalog.recheck_written_rows() RETURNS void SET search_path = pg_catalog, pg_temp
LANGUAGE plpgsql AS $$
DECLARE
    checked record;
    is_violated boolean;
BEGIN
    FOR checked IN
        SELECT conname, contype, indrelid, format(
            'SELECT ctid AS place, %s FROM ONLY %s WHERE %s',
            string_agg(format('(%s) AS k%s', pg_get_indexdef(indexrelid, number, false), number), ', '),
            indrelid::regclass,
            coalesce(pg_get_expr(indpred, indrelid), 'true')) AS entries,
            string_agg(format(CASE WHEN to_jsonb(i) -> 'indnullsnotdistinct' = 'true'
                                   THEN '(a.k%1$s OPERATOR(%2$s.%3$s) b.k%1$s OR num_nulls(a.k%1$s, b.k%1$s) = 2)'
                                   ELSE 'a.k%1$s OPERATOR(%2$s.%3$s) b.k%1$s' END,
                              number, oprnamespace::regnamespace, oprname),
                       ' AND ') AS collides
        FROM pg_index i JOIN pg_constraint ON (conrelid, conindid) = (indrelid, indexrelid)
            AND contype IN ('p', 'u', 'x'),
             generate_series(1, indnkeyatts) AS number
        JOIN pg_opclass c ON true JOIN pg_operator o ON true
        WHERE NOT indimmediate AND indrelid IN (SELECT table_id FROM pg_temp.written_row)
          AND c.oid = indclass[number - 1]
          AND o.oid = coalesce(conexclop[number], (
              SELECT amopopr FROM pg_amop
              WHERE (amopfamily, amoplefttype, amoprighttype, amopstrategy) = (opcfamily, opcintype, opcintype, 3)))
        GROUP BY conname, contype, indrelid, indexrelid, pg_get_expr(indpred, indrelid)
    LOOP
        EXECUTE format('SELECT EXISTS (SELECT FROM pg_temp.written_row w JOIN (%1$s) AS a USING (place), '
                       'LATERAL (SELECT FROM (%1$s) AS b WHERE %2$s AND a.place <> b.place LIMIT 1) AS other '
                       'WHERE w.table_id = $1)', checked.entries, checked.collides)
        INTO is_violated USING checked.indrelid;
        IF is_violated THEN
            RAISE USING ERRCODE = CASE checked.contype WHEN 'x' THEN '23P01' ELSE '23505' END,
                MESSAGE = format('two rows of table %s violate constraint "%s"', checked.indrelid::regclass,
                                 checked.conname);
        END IF;
    END LOOP;
    DELETE FROM pg_temp.written_row;
END
$$;

-- For cascades.h: what this connection has done to each table that a foreign key acts on. A row that moves to another
-- partition is not removed.
CREATE VIEW streams_catalog.cascaded_table AS
SELECT id, pg_catalog.pg_stat_get_xact_tuples_deleted(id) - pg_catalog.pg_stat_get_xact_tuples_inserted(id) AS removed,
       pg_catalog.pg_stat_get_xact_tuples_updated(id) AS updated
FROM (SELECT DISTINCT conrelid FROM pg_catalog.pg_constraint
      WHERE contype = 'f' AND (confdeltype IN ('c', 'n', 'd') OR confupdtype IN ('c', 'n', 'd'))) AS acted_on (id);

CREATE FUNCTION streams_catalog.count_cascades() RETURNS void SET search_path = pg_catalog, pg_temp
SET enable_seqscan = on LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config('pg_streams_apply.counts', coalesce(jsonb_agg(t), '[]')::text, true)
    FROM streams_catalog.cascaded_table t WHERE (removed, updated) <> (0, 0);
END
$$;

CREATE FUNCTION streams_catalog.check_cascades(most_removed text, most_updated text) RETURNS void
SET search_path = pg_catalog, pg_temp SET enable_seqscan = on LANGUAGE plpgsql AS $$
DECLARE
    tables oid[];
BEGIN
    SELECT array_agg(id) INTO tables FROM (
        SELECT id, later.removed - coalesce(earlier.removed, 0), later.updated - coalesce(earlier.updated, 0)
        FROM streams_catalog.cascaded_table later
        LEFT JOIN jsonb_to_recordset(current_setting('pg_streams_apply.counts')::jsonb)
            AS earlier (id oid, removed bigint, updated bigint) USING (id)) AS done (id, removed, updated)
    WHERE (removed, updated) <> (0, 0)
    HAVING sum(removed) > most_removed::bigint OR sum(updated) > most_updated::bigint;
    IF FOUND THEN
        RAISE foreign_key_violation USING
            MESSAGE = format('a foreign key would change rows that the source has left as they are, in %s',
                             streams_catalog.tables_label(tables)),
            HINT = format('Drop the key at the destination, or %s. Then retry the transaction.',
                          streams_catalog.replica_role_remedy());
    END IF;
END
$$;

-- A table as a FROM item, without the tables that inherit from it.
CREATE FUNCTION streams_catalog.own_rows_of(relation oid) RETURNS text STABLE LANGUAGE sql AS $$
    SELECT concat(CASE relkind WHEN 'r' THEN 'ONLY ' END, oid::regclass) FROM pg_class WHERE oid = relation
$$;

CREATE FUNCTION streams_catalog.has_row_meeting(relation oid, condition text) RETURNS boolean LANGUAGE sql AS $$
    SELECT streams_catalog.execute_as(streams_catalog.caller(), format(
        'SELECT EXISTS (SELECT FROM %s AS t WHERE %s)', streams_catalog.own_rows_of(relation), condition))::boolean
$$;

-- The far end's half of Truncation::run. Each part has a table's "name", the "condition" of the rows that go, and
-- perhaps an "obstacle". The tables in `detached` have rows that the source has kept.
CREATE FUNCTION streams_catalog.empty_tables(
    parts jsonb, detached oid[], is_for_copy boolean, is_reload boolean, restarts_identity boolean)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    me regrole := streams_catalog.caller();
    touched oid[] := ARRAY(SELECT t.oid
                           FROM jsonb_to_recordset(parts) AS (name regclass), streams_catalog.table_tree(name) t);
    part record;
    kept regclass;
    whole oid[] := '{}';
    deletions text[] := '{}';
    is_referred_to boolean;
BEGIN
    FOR part IN
        SELECT name::oid AS id, name, string_agg(format('(%s)', condition), ' OR ') AS condition,
            max(obstacle) AS obstacle
        FROM jsonb_to_recordset(parts) AS (name regclass, condition text, obstacle text) GROUP BY name
    LOOP
        EXECUTE format('LOCK %s IN %s MODE', streams_catalog.own_rows_of(part.id),
                       CASE WHEN is_for_copy THEN 'ROW EXCLUSIVE' ELSE 'ACCESS EXCLUSIVE' END);
        IF part.obstacle IS NOT NULL AND streams_catalog.has_row_meeting(part.id, part.condition) THEN
            RAISE object_not_in_prerequisite_state USING
                MESSAGE = format('%s cannot tell the source''s rows in table %s from others: %s',
                                 CASE WHEN is_for_copy THEN 'resync_table' ELSE 'TRUNCATE' END,
                                 part.name, part.obstacle),
                HINT = CASE WHEN is_for_copy
                       THEN 'Move the other rows to another table, empty this one, and call resync_table again.'
                       ELSE 'Delete the source''s rows at the destination. Then retry the transaction with '
                            'apply_adm.execute_error and a user_procedure that returns NULL for this TRUNCATE.' END;
        END IF;
        SELECT oid INTO kept FROM streams_catalog.table_tree(part.id)
        WHERE CASE WHEN oid = ANY (detached) AND oid <> part.id
          THEN streams_catalog.has_row_meeting(oid, part.condition) END;
        IF FOUND THEN
            RAISE object_not_in_prerequisite_state USING
                MESSAGE =
                    format('TRUNCATE of %s would also remove the rows of %s, which the source has detached and kept',
                                 part.name, kept),
                HINT = 'Detach it at the destination too, and retry the transaction with apply_adm.execute_error.';
        ELSIF is_for_copy OR streams_catalog.has_row_meeting(part.id, format('(%s) IS NOT TRUE', part.condition)) THEN
            deletions := deletions
                || format('DELETE FROM %s AS t WHERE %s', streams_catalog.own_rows_of(part.id), part.condition);
        ELSE
            whole := whole || part.id;
        END IF;
    END LOOP;

    -- The server truncates no table that another refers to, but the source has seen to those references.
    SELECT bool_and(is_reload OR child = ANY (touched)) INTO is_referred_to
    FROM unnest(whole) AS emptied, streams_catalog.foreign_keys_around(emptied)
    WHERE NOT is_own AND child NOT IN (SELECT t.oid FROM unnest(whole) AS id, streams_catalog.table_tree(id) t);
    IF is_referred_to THEN
        deletions := deletions
            || ARRAY(SELECT 'DELETE FROM ' || streams_catalog.own_rows_of(id) FROM unnest(whole) AS id);
    ELSIF whole <> '{}' THEN
        PERFORM streams_catalog.execute_as(me, format(
            'TRUNCATE %s %s', string_agg(streams_catalog.own_rows_of(id), ', '),
            CASE WHEN restarts_identity THEN 'RESTART IDENTITY' END))
        FROM unnest(whole) AS id;
    END IF;
    IF deletions = '{}' THEN
        RETURN;
    END IF;
    SELECT name, child::regclass INTO part
    FROM (SELECT DISTINCT name::oid FROM jsonb_to_recordset(parts) AS (name regclass)) AS emptied (id),
         streams_catalog.foreign_keys_around(emptied.id)
    WHERE NOT streams_catalog.is_replica() AND (deletes OR updates) AND child <> ALL (touched)
      AND CASE WHEN NOT is_own THEN streams_catalog.has_row_meeting(child, 'true') END;
    IF FOUND THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('removing the rows would make foreign key %I change those of table %s', part.name,
                             part.child),
            HINT = format('Drop it at the destination for a while, or %s. Then try again.',
                          streams_catalog.replica_role_remedy());
    END IF;
    -- As one statement, so that the foreign keys among them are checked at its end.
    PERFORM streams_catalog.execute_as(
        me, format('WITH %s SELECT 1', string_agg(format('d%s AS (%s)', place, deletion), ', ')))
    FROM unnest(deletions) WITH ORDINALITY AS listed (deletion, place);
END
$$;

-- Here: why a table at the far end may have rows that did not come from the source's one table; NULL if nothing shows
-- that. As other_writers, but it knows only this database's applies.
CREATE FUNCTION streams_catalog.other_far_writer(own_id int, table_name text) RETURNS text STABLE LANGUAGE sql AS $$
    WITH peer AS (
        SELECT process_id, source_database
        FROM streams_catalog.remote_apply JOIN streams_catalog.keyed_apply USING (process_id)
        WHERE link_name = streams_catalog.target_database(own_id)
    ), named AS (
        SELECT process_id, schema_name, object_name FROM streams_catalog.table_route
        UNION SELECT apply_id, schema_name, object_name FROM streams_catalog.load WHERE state = 'LOADING'
        UNION SELECT process_id, schema_name, object_name
        FROM streams_catalog.instantiation JOIN peer USING (source_database)
              WHERE process_id <> own_id
    ), writer AS (
        SELECT process_id, source_database FROM named JOIN peer USING (process_id)
        WHERE CASE WHEN (SELECT count(*) FROM peer) > 1 OR EXISTS (TABLE streams_catalog.transformation)
                   THEN streams_catalog.target_name(process_id, (schema_name, object_name)) = table_name END)
    SELECT coalesce(min('it also gets rows from ' || streams_catalog.source_in_key(source_database)) FILTER (
                        WHERE source_database <> (SELECT source_database FROM peer WHERE process_id = own_id)),
                    CASE WHEN count(*) FILTER (WHERE process_id = own_id) > 1
                         THEN 'rules give it the rows of several tables' END)
    FROM writer
$$;

CREATE FUNCTION streams_catalog.remove_far_rows(
    apply_id int, tables text[], conditions text[], obstacles text[], is_for_copy boolean, is_reload boolean,
    restarts_identity boolean)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM streams_catalog.write_target(
        apply_id, 'SELECT streams_catalog.empty_tables($1::jsonb, $2::oid[], $3::boolean, $4::boolean, $5::boolean)',
        jsonb_agg(jsonb_build_object('name', name, 'condition', condition, 'obstacle', coalesce(
            nullif(obstacle, ''), streams_catalog.other_far_writer(apply_id, name))))::text,
        ARRAY(SELECT relation::oid FROM streams_catalog.table_note n
              WHERE n.apply_id = $1 AND kind = 'SHED' AND part <> '' AND event ->> 'is_detached' = 'true'
                AND relation IS NOT NULL AND NOT is_for_copy)::text,
        is_for_copy::text, is_reload::text, restarts_identity::text)
    FROM unnest(tables, conditions, obstacles) AS part (name, condition, obstacle) HAVING count(*) > 0;
END
$$;
