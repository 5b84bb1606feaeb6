-- The heartbeat: a tiny transaction that the manager commits at intervals, and that every stage lets through.

CREATE TABLE streams_catalog.heartbeat_job (
    process_id int PRIMARY KEY REFERENCES streams_catalog.capture ON DELETE CASCADE,
    -- Zero once removed: a last beat then tells the other databases to expect no more.
    every interval NOT NULL,
    next_beat timestamptz NOT NULL
);
CREATE TRIGGER announce_change AFTER INSERT OR UPDATE OF every ON streams_catalog.heartbeat_job
    FOR EACH ROW EXECUTE FUNCTION streams_catalog.announce_change();

-- Always empty. A capture turns each insert with its stream_id into a control message: SequenceValues if `sequences` is
-- set, and else a heartbeat.
CREATE TABLE streams_catalog.heartbeat (stream_id uuid, every_ms int NOT NULL DEFAULT 0, sequences bytea);
ALTER TABLE streams_catalog.heartbeat REPLICA IDENTITY FULL;

-- The newest beats that have reached each apply and propagation.
CREATE TABLE streams_catalog.beat_arrival (
    process_id int NOT NULL REFERENCES streams_catalog.process ON DELETE CASCADE,
    source_database text NOT NULL,
    scn pg_lsn NOT NULL,
    beat_time timestamptz NOT NULL,
    arrival_time timestamptz NOT NULL,
    every interval NOT NULL
);
ALTER TABLE streams_catalog.beat_arrival REPLICA IDENTITY FULL;

-- Apply servers run side by side, so none waits here for another's row.
CREATE FUNCTION streams_catalog.record_beat(
    reached_id int, source text, beat_scn pg_lsn, sent timestamptz, every_ms int)
RETURNS void LANGUAGE sql AS $$
    DELETE FROM streams_catalog.beat_arrival WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM streams_catalog.beat_arrival
        WHERE process_id = reached_id AND source_database = source AND scn <= beat_scn FOR UPDATE SKIP LOCKED));
    INSERT INTO streams_catalog.beat_arrival
    SELECT process_id, source, beat_scn, sent, clock_timestamp(), every_ms * interval '1 ms'
    FROM streams_catalog.process WHERE process_id = reached_id FOR KEY SHARE SKIP LOCKED;
$$;

-- The milliseconds between a capture's beats, if one is due now. A downstream capture asks this itself.
CREATE FUNCTION streams_catalog.take_due_beat(capture_id int) RETURNS int LANGUAGE plpgsql AS $$
DECLARE
    due interval;
BEGIN
    SELECT every INTO due FROM streams_catalog.heartbeat_job WHERE process_id = capture_id AND next_beat <= now()
    FOR UPDATE SKIP LOCKED;
    DELETE FROM streams_catalog.heartbeat_job WHERE process_id = capture_id AND due = '0';
    UPDATE streams_catalog.heartbeat_job SET next_beat = now() + due WHERE process_id = capture_id AND due > '0';
    RETURN extract(epoch FROM due) * 1000;
END
$$;

-- The manager's job. Returns when it is next due.
CREATE FUNCTION streams_catalog.send_beats() RETURNS timestamptz LANGUAGE plpgsql AS $$
DECLARE
    due record;
BEGIN
    FOR due IN
        SELECT stream_id, every_ms
        FROM streams_catalog.local_capture, streams_catalog.take_due_beat(process_id) AS every_ms
        WHERE first_scn IS NOT NULL AND every_ms IS NOT NULL
    LOOP
        INSERT INTO streams_catalog.heartbeat VALUES (due.stream_id, due.every_ms);
        DELETE FROM streams_catalog.heartbeat;
    END LOOP;
    RETURN (SELECT min(next_beat)
            FROM streams_catalog.heartbeat_job JOIN streams_catalog.local_capture USING (process_id)
            WHERE first_scn IS NOT NULL);
END
$$;

CREATE FUNCTION streams_adm.add_heartbeat(capture_name text, every interval DEFAULT '1 min')
RETURNS void LANGUAGE streams_admin AS $$
DECLARE
    target streams_catalog.process := streams_catalog.own_process('CAPTURE', capture_name);
BEGIN
    IF streams_catalog.required(every, 'every') NOT BETWEEN '100 ms' AND '7 days' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%s cannot have a heartbeat every %s', streams_catalog.label(target), every),
            HINT = 'Use an interval from 100 ms to 7 days.';
    END IF;
    INSERT INTO streams_catalog.heartbeat_job VALUES (target.process_id, add_heartbeat.every, now())
    ON CONFLICT (process_id) DO UPDATE SET every = excluded.every, next_beat = excluded.next_beat;
END
$$;
COMMENT ON FUNCTION streams_adm.add_heartbeat IS
    'Sends a beat through a capture''s streams at an interval, or changes the interval; see dba_streams_heartbeat';

CREATE FUNCTION streams_adm.remove_heartbeat(capture_name text) RETURNS void LANGUAGE streams_admin AS $$
DECLARE
    target streams_catalog.process := streams_catalog.own_process('CAPTURE', capture_name);
BEGIN
    UPDATE streams_catalog.heartbeat_job SET every = '0', next_beat = now()
    WHERE process_id = target.process_id AND every > '0';
    IF NOT FOUND THEN
        RAISE NOTICE '% has no heartbeat', streams_catalog.label(target);
    END IF;
END
$$;
COMMENT ON FUNCTION streams_adm.remove_heartbeat IS 'Ends a capture''s heartbeat, here and wherever it arrives';
