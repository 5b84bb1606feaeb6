-- The end of a received lane whose capture has been dropped, or lost with its server.
--
-- A propagation tells its destination which streams it still has. The others end there, and are closed once every
-- subscriber has had their changes: they leave shared memory and the views, and the next hop is told in turn. A closed
-- lane keeps its row, and with it its position and its tables' routes. So nothing is lost or applied twice if its
-- sender comes back after all, which opens it again.

-- At the sender: the lanes of the propagation's queue, and the streams that this database captures into any queue.
CREATE FUNCTION streams_catalog.list_streams(sender_id int) RETURNS jsonb STABLE LANGUAGE sql AS $$
    SELECT jsonb_build_object(
        'queue', streams_catalog.route_identity(queue_id),
        'lanes', ARRAY(SELECT jsonb_build_array(stream_id, route) FROM streams_catalog.open_lane lane
                       WHERE lane.queue_id = process.queue_id ORDER BY lane_id),
        'database', streams_catalog.global_name(),
        'captured', ARRAY(SELECT DISTINCT stream_id FROM streams_catalog.capture ORDER BY 1))
    FROM streams_catalog.process WHERE process_id = sender_id
$$;

-- At the receiver. A source that is set up anew may send from another queue, so its name counts too.
CREATE FUNCTION streams_catalog.end_other_lanes(queue int, listed jsonb) RETURNS void LANGUAGE sql AS $$
    INSERT INTO streams_catalog.ended_lane (lane_id, receiver_pid)
    SELECT lane_id, pg_backend_pid() FROM streams_catalog.open_lane
    WHERE queue_id = queue AND capture_id IS NULL AND pg_has_role(streams_catalog.caller(), sender, 'USAGE')
      AND CASE WHEN route[cardinality(route)] = (listed ->> 'queue')::uuid
               THEN jsonb_build_array(stream_id, route[:cardinality(route) - 1])
                    NOT IN (SELECT jsonb_array_elements(listed -> 'lanes'))
               ELSE cardinality(route) = 1 AND source_database = listed ->> 'database'
                    AND NOT listed -> 'captured' ? stream_id::text END
    ON CONFLICT DO NOTHING
$$;

-- The manager's job. Returns whether any is left to close.
CREATE FUNCTION streams_catalog.close_ended_lanes() RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    ended record;
BEGIN
    FOR ended IN
        SELECT lane_id, start.scn
        FROM streams_catalog.ended_lane
        JOIN streams_catalog.lane USING (lane_id)
        JOIN streams_catalog.lane_start AS start USING (lane_id)
        JOIN streams_catalog.counted_lane AS live USING (lane_id)
        WHERE NOT is_closed AND start.scn >= live.enqueued_scn
          -- Another database of the same name may be sending it.
          AND NOT EXISTS (SELECT FROM pg_stat_activity WHERE pid = live.publisher_pid AND pid <> receiver_pid)
        FOR UPDATE OF lane, ended_lane SKIP LOCKED
    LOOP
        UPDATE streams_catalog.ended_lane SET is_closed = true WHERE lane_id = ended.lane_id;
        WITH gone AS (DELETE FROM streams_catalog.subscription WHERE lane_id = ended.lane_id RETURNING start_scn)
        UPDATE streams_catalog.lane
        SET floor_scn = ended.scn, floor_start_scn = greatest(floor_start_scn, (SELECT max(start_scn) FROM gone))
        WHERE lane_id = ended.lane_id;
        DELETE FROM streams_catalog.stored_batch WHERE lane_id = ended.lane_id;
    END LOOP;
    RETURN EXISTS (SELECT FROM streams_catalog.ended_lane WHERE NOT is_closed);
END
$$;
