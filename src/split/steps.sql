-- What the manager reads for core::SplitPlanner, and the steps that it takes. Each step checks its own precondition,
-- so it may be repeated, or come after a user has changed the split.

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
JOIN streams_catalog.capture USING (process_id)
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

-- `phase` and `clone_state` are the numbers of core::SplitPhase and core::CloneState.
CREATE VIEW streams_catalog.stream_facts AS
SELECT coalesce(capture.parent_id, capture.process_id) AS capture_id, stream.process_id,
       stream.streams_type = 'PROPAGATION' AS is_propagation,
       coalesce(link.status, stream.status) = 'ENABLED' AND stream.failures = 0 AS is_up, subscription.scn,
       coalesce(array_position('{NONSPLITTABLE, SPLITTING, SPLIT DONE, MERGING}', split.status), 0) AS phase,
       is_automatic, is_merge_requested, coalesce(merge_threshold.seconds, -1) AS merge_threshold,
       -- One that is started without a slot is about to abort, and must not be stopped before it has said why.
       CASE WHEN clone.status IS NULL THEN 0 WHEN clone.status = 'ABORTED' THEN 2
            WHEN EXISTS (SELECT FROM pg_replication_slots
                         WHERE slot_name = streams_catalog.slot_name(clone.process_id) AND wal_status <> 'lost')
            THEN (clone.status = 'ENABLED')::int
            WHEN clone.status = 'ENABLED' THEN 2 ELSE 3 END AS clone_state,
       was_link_up, (SELECT scn FROM streams_catalog.subscription WHERE process_id = clone.process_id) AS hold_scn,
       behind_since
FROM streams_catalog.subscription
JOIN streams_catalog.lane USING (lane_id)
JOIN streams_catalog.process AS stream USING (process_id)
JOIN streams_catalog.capture ON capture.process_id = lane.capture_id
LEFT JOIN @extschema@.dba_propagation AS link
    ON stream.streams_type = 'PROPAGATION' AND link.propagation_name = stream.name
LEFT JOIN streams_catalog.split
    ON split.process_id = stream.process_id AND split.capture_id = coalesce(capture.parent_id, capture.process_id)
   AND split.status NOT IN ('MERGE DONE', 'ERROR')
LEFT JOIN streams_catalog.merge_threshold USING (split_id)
LEFT JOIN streams_catalog.process AS clone ON clone.process_id = cloned_capture_id
WHERE stream.streams_type <> 'CAPTURE';

CREATE FUNCTION streams_catalog.split_automatically(parent int, stream streams_catalog.process, since timestamptz)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    obstacle record := streams_catalog.split_obstacle(stream);
    plan streams_catalog.split;
BEGIN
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

-- The new status_change_time keeps the worker's stumble over its moved subscription from counting as a failure.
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

-- Subscribes the clone, which reads nothing, to its parent's lane at the earliest place that the lane still has.
CREATE FUNCTION streams_catalog.hold_parent_lane(split streams_catalog.split) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM streams_catalog.hold_queues();
    INSERT INTO streams_catalog.subscription (lane_id, process_id, start_scn, scn)
    SELECT lane_id, split.cloned_capture_id, scn, scn
    FROM streams_catalog.lane JOIN streams_catalog.lane_start USING (lane_id) WHERE capture_id = split.capture_id;
    -- An idle clone would otherwise take seconds to say how far it has come.
    PERFORM streams_catalog.request_mark(streams_catalog.flush_wal());
END
$$;

-- Returns whether the stream has come as far as the hold, from where the parent's lane has everything.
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

-- The manager serves the whole database, so it waits for no user's transaction.
CREATE FUNCTION streams_catalog.take_split_step(step text, parent int, stream_id int, since timestamptz) RETURNS void
SET lock_timeout = '50ms' LANGUAGE plpgsql AS $$
DECLARE
    stream streams_catalog.process;
    split streams_catalog.split;
    clone streams_catalog.process;
BEGIN
    IF step = 'begin' THEN
        SELECT * INTO stream FROM streams_catalog.process WHERE process_id = stream_id FOR UPDATE;
    END IF;
    SELECT * INTO split FROM streams_catalog.live_split WHERE process_id = stream_id AND capture_id = parent FOR UPDATE;
    IF NOT FOUND THEN
        IF step = 'forget' THEN
            DELETE FROM streams_catalog.split
            WHERE (capture_id, process_id, status) = (parent, stream_id, 'NONSPLITTABLE');
        ELSIF stream.process_id IS NOT NULL THEN
            PERFORM streams_catalog.split_automatically(parent, stream, since);
        END IF;
        RETURN;
    END IF;

    IF step IN ('start clone', 'stop clone') THEN
        split.was_link_up := step = 'start clone';
        SELECT * INTO clone FROM streams_catalog.process WHERE process_id = split.cloned_capture_id FOR NO KEY UPDATE;
        PERFORM streams_catalog.set_status(clone, CASE WHEN split.was_link_up THEN 'ENABLED' ELSE 'DISABLED' END)
        WHERE clone.status <> 'ABORTED';
    ELSIF step = 'detach' AND split.status = 'SPLITTING' THEN
        PERFORM streams_catalog.detach_stream(split);
        split.status := 'SPLIT DONE';
    ELSIF step = 'hold' AND split.status = 'SPLIT DONE' THEN
        PERFORM streams_catalog.hold_parent_lane(split);
        split.status := 'MERGING';
    ELSIF step = 'let go' AND split.status = 'MERGING' THEN
        DELETE FROM streams_catalog.subscription WHERE process_id = split.cloned_capture_id;
        split.status := 'SPLIT DONE';
    ELSIF step = 'rejoin' AND split.status = 'MERGING' THEN
        IF streams_catalog.rejoin_stream(split) THEN
            split.status := 'MERGE DONE';
            split.cloned_capture_id := NULL;
        END IF;
    END IF;
    UPDATE streams_catalog.split AS stored
    SET status = split.status, cloned_capture_id = split.cloned_capture_id, was_link_up = split.was_link_up,
        behind_since = since, sqlstate = NULL, error_message = NULL
    WHERE stored.split_id = split.split_id;
END
$$;

-- A split that cannot get its slot is undone, which costs nothing: the stream has not left the parent's lane yet.
CREATE FUNCTION streams_catalog.record_split_failure(stream_id int, state text, message text, is_passing boolean)
RETURNS void SET lock_timeout = '50ms' LANGUAGE plpgsql AS $$
BEGIN
    UPDATE streams_catalog.live_split SET sqlstate = state, error_message = message WHERE process_id = stream_id;
    UPDATE streams_catalog.split SET status = 'ERROR', cloned_capture_id = NULL
    WHERE process_id = stream_id AND status = 'SPLITTING' AND (state = '53400' OR NOT is_passing);
EXCEPTION WHEN lock_not_available THEN
    -- The step will fail again.
    RETURN;
END
$$;
