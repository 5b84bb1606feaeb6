-- Where a capture begins, and SCNs that are safe to instantiate at.

CREATE FUNCTION streams_catalog.record_start_point(new_id int, slot_scn pg_lsn, system_id bigint, timeline bigint)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    started streams_catalog.capture := (SELECT capture FROM streams_catalog.capture WHERE process_id = new_id);
BEGIN
    PERFORM streams_catalog.clear_failures(new_id);
    IF started.drained_scn IS NOT NULL THEN
        PERFORM streams_catalog.resume_drained_capture(started, slot_scn, system_id);
        RETURN;
    END IF;
    UPDATE streams_catalog.capture SET first_scn = slot_scn, start_scn = coalesce(start_scn, slot_scn)
    WHERE process_id = new_id RETURNING * INTO started;
    IF started.start_scn < slot_scn THEN
        RAISE SQLSTATE '55S01' USING
            MESSAGE = format('gap in the stream: start_scn %s is before %s, the first SCN that this capture can have',
                             started.start_scn, slot_scn),
            HINT = 'Drop the capture, and create it again without start_scn.';
    END IF;
    INSERT INTO streams_catalog.lane (queue_id, stream_id, route, capture_id, source_database, system_id, timeline,
                                      sender, floor_scn, floor_start_scn)
    SELECT queue_id, started.stream_id, '{}', new_id, started.source_database, system_id, timeline,
           run_as, started.start_scn, started.start_scn
    FROM streams_catalog.process WHERE process_id = new_id;
END
$$;

-- The first value of a query that sees all that has committed, whatever the caller's isolation level.
CREATE FUNCTION streams_catalog.as_of_now(query text) RETURNS text STRICT LANGUAGE c AS 'MODULE_PATHNAME';

-- What an SCN taken now would have to wait for; NULL if nothing. Start points always count; `for_rules` adds the
-- transactions that are older than a capture's rules.
CREATE FUNCTION streams_catalog.scn_blocker(for_rules boolean) RETURNS text STABLE LANGUAGE plpgsql AS $$
DECLARE
    own_xid xid := pg_current_xact_id_if_assigned()::xid;
    capture record;
    blocker text;
BEGIN
    FOR capture IN
        SELECT * FROM streams_catalog.local_capture JOIN streams_catalog.process USING (process_id)
        WHERE process_id NOT IN (TABLE streams_catalog.copied_process) ORDER BY name
    LOOP
        IF for_rules AND (capture.rules_changed OR own_xid = ANY (capture.older_transactions))
           OR capture.first_scn IS NULL AND own_xid IS NOT NULL THEN
            RAISE active_sql_transaction USING
                MESSAGE = format('capture %s is waiting for this transaction to commit', capture.name),
                HINT = 'Commit first, then call this in a transaction of its own.';
        ELSIF capture.first_scn IS NULL AND (capture.failures > 0 AND capture.sqlstate !~ '^(40|57P02|58030)'
                                             OR NOT current_setting('pg_streams.enabled')::boolean) THEN
            RAISE object_not_in_prerequisite_state USING
                MESSAGE = format('capture %s cannot make its start point: %s', capture.name,
                                 coalesce(capture.error_message, 'pg_streams.enabled is off')),
                HINT = 'Fix the cause and start the capture, or drop it.';
        ELSIF capture.first_scn IS NULL THEN
            SELECT coalesce('process ' || holder.pid, 'a prepared transaction')
                   || ' to end transaction ' || holder.transactionid
            INTO blocker
            FROM streams_catalog.workers() AS worker
            JOIN pg_locks AS awaited ON awaited.pid = worker.pid AND NOT awaited.granted
            JOIN pg_locks AS holder ON holder.transactionid = awaited.transactionid AND holder.granted
            WHERE worker.process_id = capture.process_id;
            RETURN format('the start point of capture %s', capture.name)
                   || coalesce(', which waits for ' || blocker, '');
        END IF;
        SELECT description INTO blocker FROM streams_catalog.open_transactions()
        WHERE for_rules AND xid = ANY (capture.older_transactions);
        IF FOUND THEN
            RETURN format('%s, which was open when the rules of capture %s changed', blocker, capture.name);
        END IF;
    END LOOP;
    RETURN NULL;
END
$$;

-- Sleeps longer the longer a wait has lasted. A worker that starts or ends, as at the end of a copy, cuts it short.
CREATE FUNCTION streams_catalog.pause(began timestamptz) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    deadline timestamptz := clock_timestamp() + least('1 s', greatest('5 ms', (clock_timestamp() - began) / 20));
    running int[] := ARRAY(SELECT process_id FROM streams_catalog.workers());
BEGIN
    LOOP
        PERFORM pg_sleep_for(least('20 ms', deadline - clock_timestamp()));
        EXIT WHEN clock_timestamp() >= deadline OR running <> ARRAY(SELECT process_id FROM streams_catalog.workers());
    END LOOP;
END
$$;

CREATE FUNCTION streams.get_system_change_number() RETURNS pg_lsn LANGUAGE streams_admin AS $$
DECLARE
    began timestamptz := clock_timestamp();
    blocker text;
    reported text;
BEGIN
    LOOP
        blocker := streams_catalog.as_of_now('SELECT streams_catalog.scn_blocker(for_rules => true)');
        EXIT WHEN blocker IS NULL;
        IF blocker IS DISTINCT FROM reported AND clock_timestamp() > began + '1 s' THEN
            RAISE NOTICE 'waiting for %', blocker;
            reported := blocker;
        END IF;
        PERFORM streams_catalog.pause(began);
    END LOOP;
    RETURN streams_catalog.flush_wal();
END
$$;
COMMENT ON FUNCTION streams.get_system_change_number() IS
    'Returns an SCN after every commit so far, from which every capture here has all that its rules choose.';
