-- resync_table of a table that is replicated both ways.
--
-- A change that the destination's users make before the rows are replaced is lost there, unless the snapshot has it,
-- and yet it reaches the source. So the source first applies what they have written so far, and the replacement fails
-- if they have written since. The apply holds back its own changes meanwhile, so any new row version is theirs.

-- Changes with every insert, update and delete.
CREATE FUNCTION streams_catalog.row_versions(relation regclass) RETURNS text LANGUAGE sql AS $$
    SELECT streams_catalog.execute_as(streams_catalog.caller(), format(
        'SELECT coalesce(sum(hashtextextended(xmin::text, 0)), 0) FROM %s %s', CASE relkind WHEN 'r' THEN 'ONLY' END,
        relation))
    FROM pg_class WHERE oid = relation
$$;

-- At the destination, before the snapshot. Returns this database's name and the SCN up to which the source must apply
-- its changes first: an empty object if no such table is to be replaced, and NULL if it cannot tell yet.
CREATE FUNCTION streams_catalog.receiver_note_row_versions(request jsonb) RETURNS jsonb LANGUAGE streams_admin AS $$
DECLARE
    the_apply streams_catalog.process := streams_catalog.managed_apply(request ->> 'apply_name');
    two_way oid[] := ARRAY(SELECT table_id FROM streams_catalog.two_way_table
                           WHERE peer = request ->> 'source_database');
    written_scn pg_lsn;
BEGIN
    IF two_way <> '{}' AND streams_catalog.is_worker_behind(the_apply.process_id) THEN
        RETURN NULL;
    END IF;
    UPDATE streams_catalog.load l
    SET row_versions = CASE WHEN EXISTS (SELECT FROM streams_catalog.table_tree(streams_catalog.target_of(l))
                                         WHERE oid = ANY (two_way))
                            THEN streams_catalog.row_versions(streams_catalog.target_of(l)) END
    WHERE apply_id = the_apply.process_id AND state = 'LOADING' AND is_replacement;
    IF NOT EXISTS (SELECT FROM streams_catalog.load WHERE apply_id = the_apply.process_id AND state = 'LOADING'
                                                      AND is_replacement AND row_versions IS NOT NULL) THEN
        RETURN '{}';
    END IF;
    written_scn := streams_catalog.flush_wal();
    PERFORM streams_catalog.request_mark(written_scn);
    RETURN jsonb_build_object('database', streams_catalog.global_name(), 'scn', written_scn);
END
$$;

-- At the source, for that function's answer: what is still awaited, if anything.
CREATE FUNCTION streams_catalog.way_back_obstacle(answer jsonb) RETURNS text STABLE LANGUAGE sql AS $$
    SELECT format('%s to %s, so that the copy has the rows that were written at %s', streams_catalog.label(p),
                  CASE WHEN s.scn < (answer ->> 'scn')::pg_lsn THEN 'reach SCN ' || (answer ->> 'scn')
                       ELSE 'have an empty error queue' END, source_database)
    FROM streams_catalog.subscription s JOIN streams_catalog.lane USING (lane_id)
    JOIN streams_catalog.process p USING (process_id)
    WHERE streams_type = 'APPLY' AND source_database = answer ->> 'database'
      AND (s.scn < (answer ->> 'scn')::pg_lsn OR process_id IN (SELECT process_id FROM streams_catalog.apply_error))
    LIMIT 1
$$;

-- At the destination, in the transaction that replaces the rows.
CREATE FUNCTION streams_catalog.check_not_written(the_load streams_catalog.load) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    target regclass := streams_catalog.target_of(the_load);
BEGIN
    IF the_load.row_versions IS NULL OR target IS NULL THEN
        RETURN;
    END IF;
    PERFORM streams_catalog.execute_as(streams_catalog.caller(), format('LOCK %s IN EXCLUSIVE MODE', target));
    IF streams_catalog.row_versions(target) <> the_load.row_versions THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('table %s is replicated both ways, and was written at the destination while it was being '
                             'copied, so it keeps its rows', target),
            HINT = 'Stop its writers there, and call streams_adm.resync_table again.';
    END IF;
END
$$;
