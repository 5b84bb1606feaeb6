-- What the manager reads for the SplitPlanner, and the work of each step. The manager locks the split, checks its phase
-- and stores the next one: see splitter.cpp.

-- split_threshold = INFINITE also turns off a split_wal_size that nobody chose. A stream must be split off before
-- the server would give up the slot that all destinations share.
CREATE VIEW streams_catalog.capture_facts AS
SELECT capture_id, status = 'ENABLED' AS is_running, live.paused AS is_spill_full, live.enqueued_scn AS head,
       threshold.number AS split_threshold,
       CASE WHEN threshold.number = 'infinity' AND (wal.set_by_user = 'NO' OR wal.number = 'infinity') THEN 'infinity'
            WHEN kept.bytes >= 0 THEN least(wal.number, kept.bytes / 2)
            ELSE wal.number END AS split_wal_size
FROM streams_catalog.lane
JOIN streams_catalog.lanes() AS live USING (lane_id)
JOIN streams_catalog.process ON process_id = capture_id
JOIN streams_catalog.local_capture USING (process_id)
JOIN streams_catalog.parameter_value AS threshold USING (process_id)
JOIN streams_catalog.parameter_value AS wal USING (process_id),
pg_size_bytes(current_setting('max_slot_wal_keep_size')) AS kept (bytes)
WHERE parent_id IS NULL AND threshold.parameter = 'SPLIT_THRESHOLD' AND wal.parameter = 'SPLIT_WAL_SIZE';

-- The lag in seconds at which a split stream merges by itself; NULL if it does not.
CREATE VIEW streams_catalog.merge_threshold AS
SELECT split_id, CASE WHEN chosen.seconds >= 0 THEN chosen.seconds END AS seconds
FROM streams_catalog.split,
LATERAL (SELECT CASE WHEN is_automatic THEN number ELSE auto_merge_threshold::float8 END
         FROM streams_catalog.parameter_value AS setting
         WHERE setting.process_id IN (capture_id, cloned_capture_id) AND parameter = 'MERGE_THRESHOLD'
         ORDER BY set_by_user DESC, setting.process_id = capture_id LIMIT 1) AS chosen (seconds);

-- Each subscriber of a capture or of its clone. `status` is NULL for one that is not split.
CREATE VIEW streams_catalog.stream_facts AS
SELECT coalesce(capture.parent_id, capture.process_id) AS capture_id, stream.process_id,
       stream.streams_type = 'PROPAGATION' AS is_propagation,
       coalesce(link.status, stream.status) = 'ENABLED' AND stream.failures = 0 AS is_up, subscription.scn,
       split.status,
       is_automatic, is_merge_requested, coalesce(merge_threshold.seconds, -1) AS merge_threshold,
       -- One that is started without a slot is about to abort, and must not be stopped before it has said why.
       CASE WHEN clone.status IS NULL THEN 'STOPPED' WHEN clone.status = 'ABORTED' THEN 'ABORTED'
            WHEN EXISTS (SELECT FROM pg_replication_slots
                         WHERE slot_name = streams_catalog.slot_name(clone.process_id) AND wal_status <> 'lost')
            THEN CASE clone.status WHEN 'ENABLED' THEN 'RUNNING' ELSE 'STOPPED' END
            WHEN clone.status = 'ENABLED' THEN 'ABORTED' ELSE 'STOPPED WITHOUT SLOT' END AS clone_state,
       was_link_up, (SELECT scn FROM streams_catalog.subscription WHERE process_id = clone.process_id) AS merge_scn,
       behind_since
FROM streams_catalog.subscription
JOIN streams_catalog.lane USING (lane_id)
JOIN streams_catalog.process AS stream USING (process_id)
JOIN streams_catalog.local_capture AS capture ON capture.process_id = lane.capture_id
LEFT JOIN @extschema@.dba_propagation AS link
    ON stream.streams_type = 'PROPAGATION' AND link.propagation_name = stream.name
LEFT JOIN streams_catalog.split
    ON split.process_id = stream.process_id AND split.capture_id = coalesce(capture.parent_id, capture.process_id)
   AND split.status NOT IN ('MERGE DONE', 'ERROR')
LEFT JOIN streams_catalog.merge_threshold USING (split_id)
LEFT JOIN streams_catalog.process AS clone ON clone.process_id = cloned_capture_id
WHERE stream.streams_type <> 'CAPTURE';

CREATE FUNCTION streams_catalog.split_automatically(parent int, stream_id int, since timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    stream streams_catalog.process;
    obstacle record;
    plan streams_catalog.split;
BEGIN
    SELECT * INTO stream FROM streams_catalog.process WHERE process_id = stream_id FOR UPDATE;
    -- A user may have dropped it, or split it by hand.
    IF NOT FOUND OR EXISTS (SELECT FROM streams_catalog.live_split
                            WHERE process_id = stream_id AND capture_id = parent) THEN
        RETURN;
    END IF;
    obstacle := streams_catalog.split_obstacle(stream);
    IF obstacle.cause IS NULL THEN
        plan.is_automatic := true;
        plan.behind_since := since;
        PERFORM streams_catalog.begin_split(stream, plan, NULL);
        RAISE LOG 'splitting % off from its capture', streams_catalog.label(stream);
        RETURN;
    END IF;
    obstacle.cause := obstacle.cause || E'\nHINT: ' || obstacle.hint;
    DELETE FROM streams_catalog.split
    WHERE (capture_id, process_id, status) = (parent, stream.process_id, 'NONSPLITTABLE')
      AND error_message <> obstacle.cause;
    INSERT INTO streams_catalog.split
        (capture_id, process_id, original_name, status, is_automatic, error_number, sqlstate, error_message)
    SELECT parent, stream.process_id, stream.name, 'NONSPLITTABLE', true, obstacle.oracle_number, obstacle.state,
           obstacle.cause
    WHERE NOT EXISTS (SELECT FROM streams_catalog.split
                      WHERE (capture_id, process_id, status) = (parent, stream.process_id, 'NONSPLITTABLE'));
END
$$;

-- The stream still subscribes to the parent's lane, so the parent's slot stands at or before it, and so will the copy.
CREATE FUNCTION streams_catalog.copy_parent_slot(stream_id int) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    split streams_catalog.split;
    copy text;
BEGIN
    SELECT * INTO split FROM streams_catalog.split WHERE process_id = stream_id AND status = 'SPLITTING';
    copy := streams_catalog.slot_name(split.cloned_capture_id);
    IF FOUND AND NOT EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = copy) THEN
        PERFORM pg_copy_logical_replication_slot(streams_catalog.slot_name(split.capture_id), copy, false);
    END IF;
END
$$;

-- The running worker will fail to find its subscription. The new status_change_time keeps that from counting as a
-- failure.
CREATE FUNCTION streams_catalog.move_subscription(stream_id int, from_capture int, to_capture int) RETURNS void
LANGUAGE sql AS $$
    UPDATE streams_catalog.process SET status_change_time = clock_timestamp() WHERE process_id = stream_id;
    UPDATE streams_catalog.subscription
    SET lane_id = (SELECT lane_id FROM streams_catalog.lane WHERE capture_id = to_capture)
    WHERE process_id = stream_id
      AND lane_id = (SELECT lane_id FROM streams_catalog.lane WHERE capture_id = from_capture)
$$;

CREATE FUNCTION streams_catalog.detach_stream(split streams_catalog.split) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    parent streams_catalog.lane := (SELECT lane FROM streams_catalog.lane WHERE capture_id = split.capture_id);
    reached streams_catalog.subscription;
BEGIN
    SELECT * INTO STRICT reached FROM streams_catalog.subscription
    WHERE lane_id = parent.lane_id AND process_id = split.process_id FOR UPDATE;
    INSERT INTO streams_catalog.lane (queue_id, stream_id, route, capture_id, source_database, system_id, timeline,
                                      former_system_ids, sender, floor_scn, floor_start_scn)
    VALUES (split.cloned_queue_id, parent.stream_id, parent.route, split.cloned_capture_id, parent.source_database,
            parent.system_id, parent.timeline, parent.former_system_ids, parent.sender, reached.scn, reached.start_scn);

    -- If the others have been dropped meanwhile, this is the last subscriber to leave, and sets where the next begins.
    PERFORM FROM streams_catalog.subscription JOIN streams_catalog.process USING (process_id)
    WHERE lane_id = parent.lane_id AND process_id <> split.process_id FOR KEY SHARE OF process;
    IF NOT FOUND THEN
        UPDATE streams_catalog.lane SET floor_scn = reached.scn, floor_start_scn = reached.scn
        WHERE lane_id = parent.lane_id AND floor_scn < reached.scn;
    END IF;
    PERFORM streams_catalog.move_subscription(split.process_id, split.capture_id, split.cloned_capture_id);
END
$$;

-- Makes the parent's lane keep its changes for the stream's return. The clone subscribes there, and reads nothing.
CREATE FUNCTION streams_catalog.reserve_parent_lane(split streams_catalog.split) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM streams_catalog.suspend_queue_release();
    INSERT INTO streams_catalog.subscription (lane_id, process_id, start_scn, scn)
    SELECT lane_id, split.cloned_capture_id, scn, scn
    FROM streams_catalog.lane JOIN streams_catalog.lane_start USING (lane_id) WHERE capture_id = split.capture_id;
    -- An idle clone would otherwise take seconds to say how far it has come.
    PERFORM streams_catalog.request_mark(streams_catalog.flush_wal());
END
$$;

-- Returns whether the stream has reached the reserved place, from where the parent's lane has everything.
CREATE FUNCTION streams_catalog.rejoin_stream(split streams_catalog.split) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM streams_catalog.subscription JOIN streams_catalog.lane USING (lane_id)
    WHERE process_id = split.process_id AND capture_id = split.cloned_capture_id
      AND scn >= (SELECT scn FROM streams_catalog.subscription WHERE process_id = split.cloned_capture_id)
    FOR UPDATE OF subscription;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    PERFORM streams_catalog.move_subscription(split.process_id, split.cloned_capture_id, split.capture_id);
    RAISE LOG 'merging propagation % back into its capture', split.merged_name;
    RETURN true;
END
$$;

-- An automatic split's clone runs only while its link works.
CREATE FUNCTION streams_catalog.set_clone_running(changed int, is_link_up boolean) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    clone streams_catalog.process;
BEGIN
    SELECT * INTO clone FROM streams_catalog.process
    WHERE process_id = (SELECT cloned_capture_id FROM streams_catalog.split WHERE split_id = changed) FOR NO KEY UPDATE;
    PERFORM streams_catalog.set_status(clone, CASE WHEN is_link_up THEN 'ENABLED' ELSE 'DISABLED' END)
    WHERE clone.status <> 'ABORTED';
    UPDATE streams_catalog.split SET was_link_up = is_link_up WHERE split_id = changed;
END
$$;
