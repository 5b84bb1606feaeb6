-- At the destination: its half of resync_destination. row_digest.h says how the rows that differ are found.

CREATE FUNCTION streams_catalog.sum_rows(target regclass, terms bytea)
RETURNS bytea STRICT LANGUAGE c AS 'MODULE_PATHNAME';

-- Of the rows that the TRUNCATEs stand for, keeps those that the source has. Inserts the load's other rows.
CREATE FUNCTION streams_catalog.repair_rows(
    apply_id int, load_id int, target regclass, truncates bytea, terms bytea, OUT inserted bigint, OUT deleted bigint)
    STRICT LANGUAGE c AS 'MODULE_PATHNAME';

-- NULL if it is too early, and empty if all rows are needed: where the apply changes what it gets, a row here that
-- equals a sent one may still be wrong.
CREATE FUNCTION streams_catalog.receiver_sum_rows(load_id int, snapshot_scn pg_lsn, terms bytea) RETURNS bytea
LANGUAGE streams_admin AS $$
DECLARE
    the_load streams_catalog.load := streams_catalog.current_load(load_id, snapshot_scn);
    target regclass := streams_catalog.target_of(the_load);
BEGIN
    IF streams_catalog.is_worker_behind(the_load.apply_id) THEN
        PERFORM pg_sleep(0.02);
        RETURN NULL;
    -- Over a link, summing the rows would mean fetching them.
    ELSIF target IS NULL OR NOT the_load.is_replacement OR streams_catalog.read_obstacle(target) IS NOT NULL
       OR streams_catalog.configuration_filter(target) IS NOT NULL
       OR EXISTS (SELECT FROM streams_catalog.effective_rule r
                  WHERE process_id = the_load.apply_id AND (steps IS NOT NULL OR transform_function IS NOT NULL)
                    AND streams_catalog.covers((r.schema_name, r.object_name), the_load.schema_name,
                                               the_load.object_name))
       OR EXISTS (SELECT FROM streams_catalog.handler h, streams_catalog.scope_of(target) AS scope
                  WHERE (h.schema_name, h.object_name) = (scope.schema_name, scope.object_name)) THEN
        RETURN '';
    END IF;
    RETURN streams_catalog.sum_rows(target, terms);
END
$$;

-- Drops all that the apply has of the old stream, whose SCNs may be of another history. The sender's next connection
-- makes a new lane. The request's "start_scn" is where that begins.
CREATE FUNCTION streams_catalog.forget_stream(the_apply streams_catalog.process, request jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    source text := request ->> 'source_database';
    scopes streams_catalog.scope[] := streams_catalog.scopes_from(request -> 'scopes');
    key text := (SELECT source_database FROM streams_catalog.keyed_apply WHERE process_id = the_apply.process_id);
    start pg_lsn := request ->> 'start_scn';
BEGIN
    PERFORM streams_catalog.managed_apply(the_apply.name),
            streams_catalog.check_source_name(the_apply.queue_id, source, streams_catalog.caller());
    DELETE FROM streams_catalog.remote_receipt WHERE process_id = the_apply.process_id;
    UPDATE streams_catalog.remote_apply SET late_scn = NULL WHERE process_id = the_apply.process_id;
    -- The running worker will miss its lane. The new time keeps that from counting as a failure.
    UPDATE streams_catalog.process SET status_change_time = clock_timestamp() WHERE process_id = the_apply.process_id;
    DELETE FROM streams_catalog.lane
    WHERE (queue_id, source_database) = (the_apply.queue_id, source) AND cardinality(route) = 1
      AND NOT request -> 'other_streams' ? stream_id::text;
    PERFORM streams_catalog.remove_error(error_id) FROM streams_catalog.apply_error
    WHERE process_id = the_apply.process_id AND lane_id NOT IN (SELECT lane_id FROM streams_catalog.lane);
    DELETE FROM streams_catalog.held_change
    WHERE load_id IN (SELECT load_id FROM streams_catalog.load WHERE apply_id = the_apply.process_id)
      AND lane_id NOT IN (SELECT lane_id FROM streams_catalog.lane);
    DELETE FROM streams_catalog.deleted_change
    WHERE process_id = the_apply.process_id
      AND (object_name IS NULL OR streams_catalog.any_covers(scopes, (schema_name, object_name)));
    -- Each table's new SCN then settles those of its notes that a copy settles.
    UPDATE streams_catalog.table_note SET scn = start WHERE apply_id = the_apply.process_id AND scn > start;
    DELETE FROM streams_catalog.load
    WHERE apply_id = the_apply.process_id AND state <> 'LOADING'
      AND streams_catalog.any_covers(scopes, (schema_name, object_name));

    -- Tables that are created from now on arrive with the stream.
    DELETE FROM streams_catalog.instantiation
    WHERE source_database = key AND object_name IS NOT NULL
      AND streams_catalog.any_covers(scopes, (schema_name, object_name))
      AND NOT streams_catalog.any_covers(streams_catalog.scopes_from(request -> 'left_out'),
                                         (schema_name, object_name));
    UPDATE streams_catalog.instantiation SET (scn, set_time) = (start, NULL)
    WHERE source_database = key AND object_name IS NULL AND streams_catalog.any_covers(scopes, (schema_name, NULL));
    INSERT INTO streams_catalog.instantiation
    SELECT key, schema_name, NULL, start, true FROM unnest(streams_catalog.scopes_from(request -> 'set_up'))
    WHERE object_name IS NULL ON CONFLICT DO NOTHING;
    PERFORM streams_catalog.start_process(the_apply) WHERE the_apply.status = 'ABORTED';
END
$$;

-- For a stream that was made by hand, the apply that it leads to; and what stands in the way of a repair.
CREATE FUNCTION streams_catalog.receiver_plan_repair(request jsonb) RETURNS jsonb LANGUAGE streams_admin AS $$
DECLARE
    source text := request ->> 'source_database';
    applies text[];
BEGIN
    PERFORM streams_catalog.check_is_administrator();
    -- A source that was set back may name an apply that has been replaced, and a destination may have lost its own.
    applies := ARRAY(
        SELECT name FROM streams_catalog.process JOIN streams_catalog.apply USING (process_id)
        WHERE queue_id = (streams_catalog.existing_queue(request ->> 'apply_queue_name', 'apply_queue_name')).queue_id
          AND source_database = source);
    IF request ->> 'apply_name' = ANY (applies) OR applies = '{}' AND request -> 'is_set_up' = 'true' THEN
        applies := ARRAY[request ->> 'apply_name'];
    END IF;
    RETURN jsonb_build_object('apply_name', applies[1], 'findings', ARRAY(
        SELECT format('queue %s has %s applies for the changes of %s, and a repair needs exactly one',
                      request ->> 'apply_queue_name', cardinality(applies), source)
        WHERE cardinality(applies) <> 1
        UNION ALL
        SELECT streams_catalog.copy_message() || '. ' || rtrim(streams_catalog.copy_hint(), '.')
        WHERE EXISTS (SELECT FROM streams_catalog.queue WHERE home IS DISTINCT FROM streams_catalog.home())
        UNION ALL
        SELECT format(
            '%s, which leads back, has a gap too, so rows that were written only there would be removed. Save '
                      'them, stop the writers there, and call propagation_adm.drop_propagation(%L) there. After the '
                      'repair, set the way back up again with instantiation => ''none''',
                      streams_catalog.label(back), back.name)
        FROM streams_catalog.process back JOIN streams_catalog.propagation USING (process_id)
        WHERE destination_database = source AND EXISTS (
            SELECT FROM streams_catalog.process p
            WHERE p.sqlstate = '55S01' AND (p.process_id = back.process_id
                                            OR p.queue_id = back.queue_id AND p.streams_type = 'CAPTURE'))));
END
$$;

CREATE FUNCTION streams_catalog.receiver_count_repairs(request jsonb) RETURNS jsonb LANGUAGE streams_admin AS $$
DECLARE
    the_apply streams_catalog.process := streams_catalog.managed_apply(request ->> 'apply_name');
BEGIN
    RETURN to_jsonb(ARRAY(
        SELECT counts FROM (SELECT schema_name, object_name, rows_inserted, rows_deleted FROM streams_catalog.load
                            WHERE apply_id = the_apply.process_id AND state = 'DONE'
                              AND rows_inserted IS NOT NULL) AS counts));
END
$$;
