-- A copy of a configured database stays off until a superuser says that it takes the original's place. An upgrade is
-- such a copy. See docs/guides/backup-and-upgrade.md.

-- Whether the configuration was made on an earlier timeline of this database.
CREATE FUNCTION streams_catalog.is_promoted() RETURNS boolean STABLE LANGUAGE sql AS $$
    SELECT EXISTS (SELECT FROM streams_catalog.queue
                   WHERE home = streams_catalog.home()
                     AND split_part(place, ':', 1)::bigint < split_part(streams_catalog.place(), ':', 1)::bigint)
$$;

CREATE FUNCTION streams_catalog.copy_message() RETURNS text IMMUTABLE LANGUAGE sql
RETURN 'this database is a restored, cloned, upgraded or promoted copy of the one that was configured, '
       'or has been prepared for an upgrade';

CREATE FUNCTION streams_catalog.copy_hint() RETURNS text IMMUTABLE LANGUAGE sql
RETURN 'If it takes the original''s place, call streams_adm.adopt_configuration(). '
       'If not, call streams_adm.remove_streams_configuration().';

CREATE FUNCTION streams_catalog.refuse_copy(object text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    RAISE SQLSTATE '55S02' USING
        MESSAGE = format('%s cannot be used: %s', object, streams_catalog.copy_message()),
        HINT = streams_catalog.copy_hint();
END
$$;

CREATE FUNCTION streams_catalog.refuse_start_in_copy() RETURNS trigger LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.refuse_copy(streams_catalog.label(NEW))
    FROM streams_catalog.copied_process WHERE process_id = NEW.process_id;
    RETURN NULL;
END
$$;
CREATE TRIGGER refuse_creation_in_copy AFTER INSERT ON streams_catalog.process
    FOR EACH ROW EXECUTE FUNCTION streams_catalog.refuse_start_in_copy();
CREATE TRIGGER refuse_start_in_copy AFTER UPDATE OF status ON streams_catalog.process
    FOR EACH ROW WHEN (NEW.status = 'ENABLED') EXECUTE FUNCTION streams_catalog.refuse_start_in_copy();

-- The manager's job. The SQLSTATE marks what adopt_configuration starts again.
CREATE FUNCTION streams_catalog.disable_copies() RETURNS void LANGUAGE sql AS $$
    -- The lock waits for an adopt_configuration that is under way, which would not see, and so not restart, what is
    -- disabled here.
    SELECT FROM streams_catalog.queue
    WHERE queue_id IN (SELECT queue_id
                       FROM streams_catalog.process JOIN streams_catalog.copied_process USING (process_id)
                       WHERE status = 'ENABLED')
    FOR NO KEY UPDATE;

    UPDATE streams_catalog.process
    SET status = 'DISABLED', status_change_time = clock_timestamp(), failures = 0, retry_time = NULL,
        error_date = clock_timestamp(), error_number = NULL, sqlstate = '55S02',
        error_message = streams_catalog.copy_message() || E'\nHINT: ' || streams_catalog.copy_hint()
    WHERE status = 'ENABLED' AND process_id IN (TABLE streams_catalog.copied_process);

    -- A queue that only this database's tables get changes from cannot feed anybody twice, so it goes on after a
    -- failover. It must not wait for itself as a standby.
    UPDATE streams_catalog.standby SET is_awaited = false
    WHERE CASE WHEN is_awaited
      AND streams_catalog.is_promoted() THEN slot_name = streams_catalog.former_standby_name() END;
    UPDATE streams_catalog.queue SET place = DEFAULT
    WHERE home = streams_catalog.home() AND place <> streams_catalog.place()
      AND queue_id NOT IN (SELECT queue_id FROM streams_catalog.process
                           WHERE process_id NOT IN (SELECT process_id FROM streams_catalog.local_apply));
$$;

CREATE FUNCTION streams_catalog.check_no_writers() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    writers text;
BEGIN
    PERFORM pg_stat_clear_snapshot();
    SELECT string_agg(writer, ', ' ORDER BY writer) INTO writers FROM (
        SELECT format('process %s', pid) FROM pg_stat_activity
        WHERE datname = current_database() AND backend_type = 'client backend' AND pid <> pg_backend_pid()
          AND NOT starts_with(application_name, 'pg_streams')
        UNION ALL
        SELECT format('prepared transaction %L', gid) FROM pg_prepared_xacts WHERE database = current_database()
        UNION ALL
        SELECT streams_catalog.label(p) FROM streams_catalog.process p
        WHERE streams_type = 'APPLY' AND status = 'ENABLED'
        UNION ALL
        SELECT format('subscription %I', subname) FROM pg_subscription JOIN pg_database d ON d.oid = subdbid
        WHERE subenabled AND datname = current_database()) AS found (writer);
    IF writers IS NOT NULL THEN
        RAISE object_in_use USING
            MESSAGE = format('cannot prepare for an upgrade while others can write: %s', writers),
            HINT = 'End the other connections to this database, and stop its applies.';
    END IF;
END
$$;

-- Makes new connections to this database wait until the transaction ends.
CREATE FUNCTION streams_catalog.block_connections() RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';

-- Returns the end of WAL, once every destination durably has all that was captured up to there.
CREATE FUNCTION streams_catalog.await_acknowledgement(began timestamptz, timeout interval) RETURNS pg_lsn
LANGUAGE plpgsql AS $$
DECLARE
    target pg_lsn := streams_catalog.flush_wal();
BEGIN
    PERFORM streams_catalog.request_mark(target);
    WHILE streams_catalog.as_of_now(
        format('SELECT bool_and(acked_scn >= %L) FROM streams_catalog.capture_position '
               'WHERE NOT streams_catalog.is_downstream(process_id)', target))::boolean IS NOT TRUE
    LOOP
        IF clock_timestamp() > began + timeout THEN
            RAISE lock_not_available USING
                MESSAGE = format('prepare_upgrade timed out after %s: SCN %s is not acknowledged', timeout, target),
                HINT = 'Call it again with a longer timeout.';
        END IF;
        PERFORM streams_catalog.pause(began);
    END LOOP;
    RETURN target;
END
$$;

-- For an upgrade: delivers everything, records the position on the captures, and makes the database read-only.
CREATE FUNCTION streams_catalog.drain_captures(timeout interval) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    began timestamptz := clock_timestamp();
    target pg_lsn;
BEGIN
    IF EXISTS (SELECT FROM streams_catalog.live_split) THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'cannot prepare for an upgrade while a stream is split off',
            HINT = 'Wait until dba_streams_split_merge shows that it has merged.';
    END IF;
    PERFORM streams_catalog.check_no_writers();
    PERFORM streams_adm.wait_for_sync(timeout => timeout);
    -- A client may have come, written and gone meanwhile. The next one finds the database read-only.
    PERFORM streams_catalog.block_connections();
    PERFORM streams_catalog.check_no_writers();
    target := streams_catalog.await_acknowledgement(began, timeout);
    UPDATE streams_catalog.local_capture SET drained_scn = target, resumed_scn = NULL;
    EXECUTE format('ALTER DATABASE %I SET default_transaction_read_only = on', current_database());
END
$$;

CREATE FUNCTION streams_adm.prepare_upgrade(timeout interval DEFAULT '5 min') RETURNS void LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.check_superuser('prepare for an upgrade');
    IF NOT EXISTS (SELECT FROM streams_catalog.queue WHERE home IS NOT NULL) THEN
        RAISE NOTICE 'there is nothing to prepare in this database';
        RETURN;
    ELSIF EXISTS (TABLE streams_catalog.local_capture) THEN
        PERFORM streams_catalog.drain_captures(streams_catalog.required(timeout, 'timeout'));
    END IF;
    UPDATE streams_catalog.queue SET home = NULL;
    PERFORM streams_catalog.disable_copies();
END
$$;
COMMENT ON FUNCTION streams_adm.prepare_upgrade IS
    'Before pg_upgrade of a source: delivers everything, stops all processes and makes the database read-only';

-- Ends the read-only time once every drained capture has a slot again.
CREATE FUNCTION streams_catalog.resume_writing() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM streams_catalog.capture WHERE drained_scn IS NOT NULL AND resumed_scn IS NULL) THEN
        EXECUTE format('ALTER DATABASE %I RESET default_transaction_read_only', current_database());
    END IF;
END
$$;

-- A drained capture goes on in its old lane from a new slot, since nothing was written between the two.
CREATE FUNCTION streams_catalog.resume_drained_capture(drained streams_catalog.capture, slot_scn pg_lsn,
                                                       new_system bigint)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF slot_scn < drained.drained_scn THEN
        RAISE SQLSTATE '55S01' USING
            MESSAGE = format('gap in the stream: this server''s WAL is at %s, but the capture had reached %s',
                             slot_scn, drained.drained_scn),
            HINT = 'Only pg_upgrade and a switchover keep SCNs growing. ' || streams_catalog.gap_hint();
    END IF;
    UPDATE streams_catalog.capture SET first_scn = slot_scn, start_scn = slot_scn, resumed_scn = slot_scn
    WHERE process_id = drained.process_id;
    UPDATE streams_catalog.lane SET former_system_ids = former_system_ids || system_id, system_id = new_system
    WHERE capture_id = drained.process_id;
    PERFORM streams_catalog.resume_writing();
END
$$;

-- False if there is nothing to adopt.
CREATE FUNCTION streams_catalog.adopt_configuration() RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    is_other_database boolean := EXISTS (SELECT FROM streams_catalog.queue WHERE home <> streams_catalog.home());
    own_slots text[] := ARRAY(SELECT slot_name FROM pg_replication_slots WHERE database = current_database());
    drained streams_catalog.capture;
BEGIN
    PERFORM streams_catalog.settle_access();
    UPDATE streams_catalog.cut_over SET home = streams_catalog.home(), place = streams_catalog.place()
    WHERE end_time IS NULL AND home IS NOT NULL;
    UPDATE streams_catalog.queue SET home = DEFAULT, place = DEFAULT
    WHERE (home, place) IS DISTINCT FROM (streams_catalog.home(), streams_catalog.place());
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    UPDATE streams_catalog.standby SET is_awaited = false
    WHERE is_other_database OR slot_name = streams_catalog.former_standby_name();
    DELETE FROM streams_catalog.build WHERE slot_name <> ALL (own_slots);
    UPDATE streams_catalog.capture SET older_transactions = '{}';
    FOR drained IN SELECT * FROM streams_catalog.capture WHERE drained_scn IS NOT NULL AND resumed_scn IS NULL LOOP
        IF streams_catalog.slot_name(drained.process_id) = ANY (own_slots) THEN
            UPDATE streams_catalog.capture SET drained_scn = NULL WHERE process_id = drained.process_id;
            PERFORM streams_catalog.resume_writing();
        ELSE
            PERFORM streams_catalog.check_capture_settings();
            UPDATE streams_catalog.capture SET first_scn = NULL, source_slot = NULL
            WHERE process_id = drained.process_id;
        END IF;
    END LOOP;
    PERFORM streams_catalog.start_process(process) FROM streams_catalog.process
    WHERE status = 'DISABLED' AND sqlstate = '55S02';
    RETURN true;
END
$$;

CREATE FUNCTION streams_adm.adopt_configuration() RETURNS void LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.check_superuser('adopt a configuration');
    IF NOT streams_catalog.adopt_configuration() THEN
        RAISE NOTICE 'the configuration already belongs to this database';
    END IF;
END
$$;
COMMENT ON FUNCTION streams_adm.adopt_configuration IS
    'Says that this restored, upgraded or promoted database takes the original''s place, and starts what ran there';
