-- What the manager and the workers read and write of a process.

CREATE FUNCTION streams_catalog.slot_name(process_id int) RETURNS text STABLE LANGUAGE sql
    RETURN (SELECT pg_catalog.format('pg_streams_%s_%s', oid, process_id)
            FROM pg_catalog.pg_database WHERE datname = pg_catalog.current_database());

-- The processes that must not run, because the original of this database may be running them. A promoted standby goes
-- on applying to its own tables, and a capture that lost its slot there runs to report the gap.
CREATE VIEW streams_catalog.copied_process AS
SELECT process_id
FROM streams_catalog.process
JOIN streams_catalog.queue USING (queue_id)
LEFT JOIN streams_catalog.capture USING (process_id)
WHERE home IS DISTINCT FROM streams_catalog.home()
   OR place <> streams_catalog.place() AND process_id NOT IN (SELECT process_id FROM streams_catalog.local_apply)
      AND (first_scn IS NULL OR place LIKE '%:' OR streams_catalog.is_downstream(process_id)
           OR streams_catalog.slot_name(process_id) IN (SELECT slot_name FROM pg_catalog.pg_replication_slots));

-- The processes that should have a worker. A new capture has one, even while stopped, until its slot is made.
-- A cloned capture has none until the manager has given it a slot and a lane.
CREATE VIEW streams_catalog.wanted_process AS
SELECT process.*, queue.identity AS queue_identity
FROM streams_catalog.process
JOIN streams_catalog.queue USING (queue_id)
LEFT JOIN streams_catalog.capture USING (process_id)
WHERE process_id NOT IN (TABLE streams_catalog.copied_process)
  AND CASE status
          WHEN 'ENABLED' THEN NOT EXISTS (SELECT FROM streams_catalog.split
                                          WHERE cloned_capture_id = process.process_id AND status = 'SPLITTING')
          WHEN 'DISABLED' THEN streams_type = 'CAPTURE' AND capture.first_scn IS NULL END;

-- Calls a function that locks several catalog rows, and returns its result. A user's transaction may lock the same rows
-- in any order. So after a short wait the call is rolled back and repeated, long before it could count as a deadlock.
CREATE FUNCTION streams_catalog.retry_on_lock_wait(function regproc, VARIADIC arguments text[] DEFAULT '{}')
RETURNS text SET lock_timeout = '50ms' LANGUAGE plpgsql AS $$
DECLARE
    call text := format('SELECT %s(%s)', function,
                        (SELECT string_agg(quote_nullable(a), ', ') FROM unnest(arguments) a));
    result text;
BEGIN
    LOOP
        BEGIN
            EXECUTE call INTO result;
            RETURN result;
        EXCEPTION WHEN lock_not_available THEN
            PERFORM pg_sleep(0.02);
        END;
    END LOOP;
END
$$;

-- A capture or an apply tries again only after a passing error. A crash restarts the server, so it waits longest.
CREATE FUNCTION streams_catalog.record_failure(
    failed_id int, run_began timestamptz, state text, message text, oracle_number int, is_passing boolean)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    failed streams_catalog.process;
BEGIN
    UPDATE streams_catalog.process
    -- A try that was asked for before its time does not count toward giving up, nor lengthen the back-off.
    SET failures = failures + (retry_time > clock_timestamp() IS NOT TRUE)::int, error_date = clock_timestamp(),
        error_number = nullif(oracle_number, 0),
        sqlstate = state, error_message = message,
        retry_time = CASE WHEN retry_time > clock_timestamp() THEN retry_time ELSE
            clock_timestamp() + interval '1 s' * 2 ^ least(failures, CASE state WHEN '57P02' THEN 8 ELSE 4 END) END
    WHERE process_id = failed_id AND status_change_time = run_began
    RETURNING * INTO failed;

    IF failed.streams_type = 'PROPAGATION' THEN
        PERFORM streams_catalog.after_propagation_failure(failed);
    ELSIF NOT is_passing THEN
        UPDATE streams_catalog.process SET status = 'ABORTED', status_change_time = clock_timestamp()
        WHERE process_id = failed.process_id;
    END IF;
END
$$;

CREATE FUNCTION streams_catalog.clear_failures(mended_id int) RETURNS void LANGUAGE sql
BEGIN ATOMIC
    UPDATE streams_catalog.process
    SET failures = 0, retry_time = NULL, error_date = NULL, error_number = NULL, sqlstate = NULL, error_message = NULL
    WHERE process_id = mended_id AND status <> 'ABORTED';
END;
