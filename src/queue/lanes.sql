-- Lanes, their subscriptions and the queue table.

-- A received lane whose sender no longer has it. See propagation/ended_lanes.sql.
CREATE TABLE streams_catalog.ended_lane (
    lane_id int PRIMARY KEY REFERENCES streams_catalog.lane ON DELETE CASCADE,
    -- The receiver that was told so.
    receiver_pid int NOT NULL,
    is_closed boolean NOT NULL DEFAULT false
);
CREATE TRIGGER announce_change AFTER INSERT OR UPDATE OR DELETE ON streams_catalog.ended_lane
    FOR EACH ROW EXECUTE FUNCTION streams_catalog.announce_change();

CREATE VIEW streams_catalog.open_lane AS
SELECT * FROM streams_catalog.lane
WHERE NOT EXISTS (SELECT FROM streams_catalog.ended_lane ended WHERE ended.lane_id = lane.lane_id AND is_closed);

-- The lanes that are in shared memory. Those of a copied queue stay out, since a restore may still be loading them.
CREATE VIEW streams_catalog.lane_outline AS
SELECT lane_id, incarnation, queue_id, capture_id IS NULL AS is_received,
       coalesce((SELECT pg_catalog.min(scn) FROM streams_catalog.subscription s WHERE s.lane_id = lane.lane_id),
                lane.floor_scn) AS floor_scn,
       newest.boundary_scn AS stored_scn,
       coalesce(newest.end_offset, 0) AS stored_end,
       coalesce(newest.end_offset - (SELECT pg_catalog.min(log_offset) FROM streams_catalog.stored_batch b
                                     WHERE b.lane_id = lane.lane_id), 0) AS stored_bytes
FROM streams_catalog.open_lane AS lane
LEFT JOIN LATERAL (
    SELECT boundary_scn, log_offset + pg_catalog.octet_length(batch) AS end_offset
    FROM streams_catalog.stored_batch b WHERE b.lane_id = lane.lane_id ORDER BY log_offset DESC LIMIT 1
) AS newest ON true
WHERE queue_id IN (SELECT queue_id FROM streams_catalog.queue WHERE home = streams_catalog.home());

-- Where a new subscriber begins: where the slowest one stands. Call suspend_queue_release() before reading it.
CREATE VIEW streams_catalog.lane_start AS
SELECT lane_id, greatest(outline.floor_scn, live.released_scn) AS scn
FROM streams_catalog.lane_outline AS outline
-- An old snapshot may not show how far the lane has been released.
LEFT JOIN streams_catalog.lanes() AS live USING (lane_id);

-- Who should read which lane. No propagation takes a lane to a queue that it has passed, so a ring does not circulate.
-- One that is split off reads the clone's lane in place of the capture's.
CREATE VIEW streams_catalog.wanted_subscription AS
SELECT coalesce((SELECT clone.lane_id FROM streams_catalog.live_split AS split
                 JOIN streams_catalog.lane AS clone ON clone.capture_id = split.cloned_capture_id
                 WHERE split.process_id = process.process_id AND split.capture_id = lane.capture_id
                   AND split.status <> 'SPLITTING'),
                lane.lane_id) AS lane_id,
       process.process_id
FROM streams_catalog.open_lane AS lane
JOIN streams_catalog.process USING (queue_id)
LEFT JOIN streams_catalog.apply USING (process_id)
LEFT JOIN streams_catalog.propagation USING (process_id)
WHERE apply.source_database = lane.source_database
   OR propagation.process_id IS NOT NULL AND (propagation.destination_identity = ANY (lane.route)) IS NOT TRUE;

CREATE FUNCTION streams_catalog.subscribe_missing() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE streams_catalog.apply
    SET source_database = first_lane.source_database
    FROM streams_catalog.process,
         LATERAL (SELECT source_database FROM streams_catalog.open_lane AS lane
                  WHERE lane.queue_id = process.queue_id ORDER BY lane_id LIMIT 1) AS first_lane
    WHERE process.process_id = apply.process_id AND apply.source_database IS NULL;

    PERFORM lane_id, process_id
    FROM streams_catalog.wanted_subscription JOIN streams_catalog.lane_outline USING (lane_id)
    EXCEPT SELECT lane_id, process_id FROM streams_catalog.subscription;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    PERFORM streams_catalog.suspend_queue_release();
    INSERT INTO streams_catalog.subscription (lane_id, process_id, start_scn, scn)
    SELECT lane_id, process_id, CASE start.scn WHEN lane.floor_scn THEN lane.floor_start_scn
        ELSE start.scn END, start.scn
    FROM streams_catalog.wanted_subscription
    JOIN streams_catalog.lane USING (lane_id)
    JOIN streams_catalog.lane_start AS start USING (lane_id)
    WHERE (lane_id, process_id) NOT IN (SELECT lane_id, process_id FROM streams_catalog.subscription)
    ON CONFLICT DO NOTHING;
END
$$;

CREATE FUNCTION streams_catalog.on_new_subscriber() RETURNS trigger LANGUAGE streams_admin AS $$
DECLARE
    crowded text;
BEGIN
    SELECT queue.name INTO crowded
    FROM streams_catalog.process JOIN streams_catalog.queue USING (queue_id)
    WHERE streams_type IN ('PROPAGATION', 'APPLY') GROUP BY queue.queue_id HAVING count(*) > 64;
    IF FOUND THEN
        RAISE 'queue % would have more than 64 subscribers', crowded
            USING ERRCODE = 'program_limit_exceeded', HINT = 'Propagate to a second queue and subscribe there.';
    END IF;
    PERFORM streams_catalog.subscribe_missing();
    RETURN NULL;
END
$$;

CREATE TRIGGER subscribe AFTER INSERT ON streams_catalog.propagation
    EXECUTE FUNCTION streams_catalog.on_new_subscriber();
CREATE TRIGGER subscribe AFTER INSERT OR UPDATE OF source_database ON streams_catalog.apply
    FOR EACH ROW EXECUTE FUNCTION streams_catalog.on_new_subscriber();
CREATE TRIGGER subscribe AFTER INSERT ON streams_catalog.lane
    FOR EACH ROW EXECUTE FUNCTION streams_catalog.on_new_subscriber();

-- When a lane's last subscriber is dropped, its position becomes the place where the next one begins. An apply's
-- changes remain in the tables, so a new apply also inherits its start_scn.
CREATE FUNCTION streams_catalog.leave_floor() RETURNS trigger LANGUAGE streams_admin AS $$
BEGIN
    -- Of two that leave at once, the second must see that it is the last.
    PERFORM FROM streams_catalog.lane JOIN streams_catalog.subscription USING (lane_id)
    WHERE process_id = OLD.process_id ORDER BY lane_id FOR NO KEY UPDATE OF lane;
    UPDATE streams_catalog.lane
    SET floor_scn = mine.scn,
        floor_start_scn = CASE WHEN OLD.streams_type = 'APPLY' THEN mine.start_scn ELSE mine.scn END
    FROM (SELECT * FROM streams_catalog.subscription WHERE process_id = OLD.process_id FOR UPDATE) AS mine
    WHERE lane.lane_id = mine.lane_id AND mine.scn > lane.floor_scn
      AND NOT EXISTS (SELECT FROM streams_catalog.subscription AS other
                      WHERE other.lane_id = lane.lane_id AND other.process_id <> OLD.process_id);
    RETURN OLD;
END
$$;
CREATE TRIGGER leave_floor BEFORE DELETE ON streams_catalog.process
    FOR EACH ROW EXECUTE FUNCTION streams_catalog.leave_floor();

-- Deletes the oldest stored batches that every subscriber has had, and returns how many.
CREATE FUNCTION streams_catalog.trim_queue_table(trimmed_lane int, released_scn pg_lsn, most int) RETURNS bigint
LANGUAGE sql
BEGIN ATOMIC
    WITH oldest AS (
        SELECT log_offset, end_scn FROM streams_catalog.stored_batch
        WHERE lane_id = trimmed_lane ORDER BY log_offset LIMIT most
    ), deleted AS (
        DELETE FROM streams_catalog.stored_batch
        WHERE lane_id = trimmed_lane
          AND log_offset = ANY (ARRAY(SELECT log_offset FROM oldest WHERE end_scn <= released_scn))
        RETURNING 1
    )
    SELECT pg_catalog.count(*) FROM deleted;
END;
