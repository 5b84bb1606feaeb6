-- Keeping WAL that has been acknowledged, and going back into it.
--
-- With a retention time the worker confirms its slot only up to capture.first_scn. The manager moves that on.

-- Every subscriber had acknowledged the SCN at that time.
CREATE TABLE streams_catalog.checkpoint (
    process_id int REFERENCES streams_catalog.capture ON DELETE CASCADE,
    scn pg_lsn,
    checkpoint_time timestamptz NOT NULL,
    PRIMARY KEY (process_id, scn)
);

CREATE TRIGGER announce_change AFTER UPDATE OF first_scn, retention ON streams_catalog.capture
    FOR EACH ROW WHEN (OLD.first_scn <> NEW.first_scn OR OLD.retention <> NEW.retention)
    EXECUTE FUNCTION streams_catalog.announce_change();

CREATE TRIGGER announce_incarnation AFTER UPDATE OF incarnation ON streams_catalog.lane
    FOR EACH ROW EXECUTE FUNCTION streams_catalog.announce_change();

-- Where each capture stands. Shared memory knows nothing of one that has not run since the server started.
CREATE VIEW streams_catalog.capture_position AS
SELECT capture.process_id, lane.lane_id, slot.restart_lsn, live.enqueued_scn, live.released_scn,
       greatest(capture.first_scn, CASE WHEN capture.first_scn IS NOT NULL THEN slot.confirmed_flush_lsn END)
           AS first_scn,
       slot.confirmed_flush_lsn AS slot_scn, slot.active AS is_running, slot.slot_name::text,
       coalesce(live.acked_scn, slot.confirmed_flush_lsn) AS acked_scn
FROM streams_catalog.capture
LEFT JOIN streams_catalog.lane ON lane.capture_id = capture.process_id
LEFT JOIN streams_catalog.lanes() AS live USING (lane_id)
LEFT JOIN pg_catalog.pg_replication_slots AS slot ON slot.slot_name = streams_catalog.slot_name(capture.process_id);

CREATE FUNCTION streams_catalog.retention_of(days numeric) RETURNS interval LANGUAGE plpgsql AS $$
BEGIN
    IF days NOT BETWEEN 0 AND 36500 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('invalid checkpoint_retention_time %s', days),
            HINT = 'Use a number of days from 0 to 36500. Fractions are allowed: 1/24.0 is an hour.';
    END IF;
    RETURN make_interval(secs => days * 86400);
END
$$;

-- The manager's job: a hundred checkpoints or so span the retention time. Returns when it is next due.
CREATE FUNCTION streams_catalog.age_checkpoints() RETURNS timestamptz LANGUAGE plpgsql AS $$
DECLARE
    retained record;
    aged_scn pg_lsn;
BEGIN
    FOR retained IN
        SELECT * FROM streams_catalog.capture WHERE retention > '0' AND first_scn IS NOT NULL
        FOR NO KEY UPDATE SKIP LOCKED
    LOOP
        INSERT INTO streams_catalog.checkpoint
        SELECT process_id, acked_scn, clock_timestamp() FROM streams_catalog.capture_position
        WHERE process_id = retained.process_id AND acked_scn > retained.first_scn AND NOT EXISTS (
            SELECT FROM streams_catalog.checkpoint
            WHERE process_id = retained.process_id
              AND (scn >= acked_scn OR checkpoint_time > now() - retained.retention / 100));
        WITH aged AS (
            DELETE FROM streams_catalog.checkpoint
            WHERE process_id = retained.process_id AND checkpoint_time <= now() - retained.retention RETURNING scn)
        SELECT max(scn) INTO aged_scn FROM aged;
        UPDATE streams_catalog.capture SET first_scn = aged_scn
        WHERE process_id = retained.process_id AND first_scn < aged_scn;
    END LOOP;
    RETURN (SELECT now() + greatest(min(retention) / 100, '1 s') FROM streams_catalog.capture WHERE retention > '0'
            HAVING count(*) > 0);
END
$$;

-- The manager's periodic work for captures. Returns the milliseconds until it is next due; NULL if there is none.
CREATE FUNCTION streams_catalog.run_capture_jobs() RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    due timestamptz;
BEGIN
    -- The manager must not wait for a standby.
    SET LOCAL synchronous_commit = local;
    due := least(streams_catalog.send_beats(), streams_catalog.age_checkpoints(), streams_catalog.expire_builds(),
                 streams_catalog.send_sequences(), streams_catalog.report_and_purge());
    -- What is overdue is locked by a user's transaction.
    RETURN CASE WHEN due <= now() THEN 100 ELSE ceil(extract(epoch FROM due - clock_timestamp()) * 1000) END;
END
$$;

-- Reads WAL from the start of a record to the first commit at or after the time, and returns the SCN before that.
CREATE FUNCTION streams_catalog.scn_at_time(from_record pg_lsn, wanted timestamptz) RETURNS pg_lsn
    STRICT LANGUAGE c AS 'MODULE_PATHNAME';

-- The start that a call asks for by either parameter, in the WAL that a slot holds; NULL if it asks for none.
CREATE FUNCTION streams_catalog.asked_start(start_scn pg_lsn, start_time timestamptz, slot text) RETURNS pg_lsn
LANGUAGE plpgsql AS $$
DECLARE
    oldest pg_lsn := (SELECT restart_lsn FROM pg_replication_slots WHERE slot_name = slot AND wal_status <> 'lost');
BEGIN
    IF start_time IS NULL THEN
        RETURN start_scn;
    ELSIF start_scn IS NOT NULL THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'start_scn and start_time are both given', HINT = 'Leave one of the two out.';
    ELSIF start_time > clock_timestamp() THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('start_time %s is in the future', start_time),
            HINT = 'Call this once that time has passed.';
    ELSIF oldest IS NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('no WAL is held for start_time %s', start_time),
            HINT = 'A new capture can start in the past only with the first_scn of an earlier capture_adm.build().';
    END IF;
    RETURN streams_catalog.scn_at_time(oldest, start_time);
END
$$;

CREATE FUNCTION streams_catalog.check_start(start_scn pg_lsn, start_time timestamptz, first_scn pg_lsn, capture text)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF start_scn < first_scn THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%s is before first_scn %s of %s',
                             coalesce('start_time ' || start_time, 'start_scn ' || start_scn), first_scn, capture),
            DETAIL = 'The changes up to first_scn are no longer held.',
            HINT = 'Copy the tables again. To be able to go back further in future, raise checkpoint_retention_time.';
    END IF;
END
$$;

-- A new incarnation empties the lane, and the capture fills it again from its slowest subscriber's position. An apply
-- never goes back, since its position belongs to the data in its tables.
CREATE FUNCTION streams_catalog.move_start(target streams_catalog.process, asked_scn pg_lsn, asked_time timestamptz)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    stand streams_catalog.capture_position;
    retains boolean;
    new_scn pg_lsn;
    reached pg_lsn;
BEGIN
    SELECT retention > '0' INTO retains
    FROM streams_catalog.capture WHERE process_id = target.process_id FOR NO KEY UPDATE;
    -- From here on nothing more is acknowledged, so a slot with no retention stops at released_scn.
    PERFORM streams_catalog.suspend_queue_release();
    SELECT * INTO stand FROM streams_catalog.capture_position WHERE process_id = target.process_id;
    new_scn := streams_catalog.asked_start(asked_scn, asked_time, stand.slot_name);
    PERFORM streams_catalog.check_start(
        new_scn, asked_time,
        greatest(stand.first_scn, CASE WHEN stand.is_running AND NOT retains THEN stand.released_scn END),
        streams_catalog.label(target));
    UPDATE streams_catalog.capture SET start_scn = new_scn WHERE process_id = target.process_id;
    DELETE FROM streams_catalog.checkpoint WHERE process_id = target.process_id AND scn > new_scn;

    SELECT greatest(max(scn), stand.enqueued_scn) INTO reached
    FROM (SELECT scn FROM streams_catalog.subscription WHERE lane_id = stand.lane_id FOR UPDATE) AS locked;
    IF new_scn > reached THEN
        RAISE WARNING '% skips what committed after SCN % and up to %', streams_catalog.label(target), reached, new_scn
            USING HINT = 'A destination that has had this stream will report a gap.';
    END IF;
    UPDATE streams_catalog.subscription AS moved
    SET scn = new_scn, start_scn = CASE WHEN new_scn > reached THEN new_scn ELSE least(start_scn, new_scn) END
    WHERE lane_id = stand.lane_id AND (new_scn > reached OR scn > new_scn AND EXISTS (
        SELECT FROM streams_catalog.propagation WHERE process_id = moved.process_id));
    UPDATE streams_catalog.lane SET incarnation = DEFAULT, floor_scn = new_scn, floor_start_scn = new_scn
    WHERE lane_id = stand.lane_id;
END
$$;

CREATE FUNCTION streams_catalog.move_first_scn(target streams_catalog.process, new_scn pg_lsn) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    stand streams_catalog.capture_position :=
        (SELECT p FROM streams_catalog.capture_position p WHERE process_id = target.process_id);
    -- start_scn may have been set back in this very transaction.
    needed pg_lsn := least(stand.acked_scn,
                          (SELECT floor_scn FROM streams_catalog.lane_outline WHERE lane_id = stand.lane_id));
BEGIN
    IF (new_scn BETWEEN stand.first_scn AND greatest(stand.first_scn, needed)) IS NOT TRUE THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%s cannot have first_scn %s', streams_catalog.label(target), new_scn),
            DETAIL = 'first_scn only moves forward, and not past what every subscriber has acknowledged.',
            HINT = 'Use an SCN from first_scn to applied_scn of dba_capture.';
    END IF;
    UPDATE streams_catalog.capture SET first_scn = new_scn WHERE process_id = target.process_id;
END
$$;
