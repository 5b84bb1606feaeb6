-- Builds: slots that stand still, so that a capture made later can begin with a copy of one.

CREATE TABLE streams_catalog.build (
    slot_name text PRIMARY KEY,
    first_scn pg_lsn NOT NULL,
    owner regrole NOT NULL,
    build_time timestamptz NOT NULL,
    expiry_time timestamptz NOT NULL
);
CREATE TRIGGER announce_change AFTER INSERT OR DELETE ON streams_catalog.build
    FOR EACH ROW EXECUTE FUNCTION streams_catalog.announce_change();

-- The slots that the manager must keep, of those that it saw before this call.
CREATE FUNCTION streams_catalog.owned_slots() RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    -- A standby has taken over: see step_down.
    IF EXISTS (SELECT FROM streams_catalog.queue WHERE place LIKE '%:') THEN
        RETURN;
    END IF;
    -- A build's slot exists before its row has committed, so the lock is looked for first.
    RETURN QUERY
    SELECT slot_name::text FROM pg_replication_slots
    WHERE starts_with(slot_name, streams_catalog.slot_name(NULL) || 'build_') AND EXISTS (
        SELECT FROM pg_locks
        WHERE pg_locks.database = datoid AND relation = 'streams_catalog.build'::regclass
          AND mode = 'RowExclusiveLock' AND pid <> pg_backend_pid());
    RETURN QUERY
    SELECT slot_name FROM streams_catalog.build
    UNION ALL SELECT streams_catalog.slot_name(process_id) FROM streams_catalog.capture
    UNION ALL SELECT source_slot FROM streams_catalog.capture WHERE first_scn IS NULL AND source_slot IS NOT NULL;
END
$$;

-- Returns the SCN after which the copy has every commit. The transaction must not have written.
CREATE FUNCTION streams_catalog.copy_slot(source text, name text) RETURNS pg_lsn LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_replication_slots
                   WHERE slot_name = source AND wal_status <> 'lost' AND restart_lsn IS NOT NULL) THEN
        RAISE SQLSTATE '55S01' USING
            MESSAGE = format('gap in the stream: replication slot "%s" is gone or has been invalidated', source),
            HINT = 'Drop the capture, and create it again from a newer build or without first_scn.';
    END IF;
    -- An earlier attempt may have left one.
    PERFORM pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = name;
    RETURN (pg_copy_logical_replication_slot(source, name, false)).lsn;
END
$$;

-- The newest build from which a capture can have all that committed after the SCN.
CREATE FUNCTION streams_catalog.build_for(wanted pg_lsn) RETURNS streams_catalog.build LANGUAGE plpgsql AS $$
DECLARE
    result streams_catalog.build;
BEGIN
    SELECT build.* INTO result
    FROM streams_catalog.build JOIN pg_replication_slots AS slot ON slot.slot_name = build.slot_name
    WHERE first_scn <= wanted AND wal_status <> 'lost' AND restart_lsn IS NOT NULL
    ORDER BY first_scn DESC LIMIT 1 FOR KEY SHARE OF build;
    IF NOT FOUND THEN
        RAISE undefined_object USING
            MESSAGE = format('no build holds the changes from first_scn %s on', wanted),
            HINT = 'Pass a first_scn from dba_capture_builds. A build must be made ahead, with capture_adm.build().';
    END IF;
    RETURN result;
END
$$;

-- A capture made from a build has decoded nothing before its first start, so the rules that it has by then can hold
-- from the build on. This runs at commit, after the transaction's own changes of rules have been dated.
CREATE FUNCTION streams_catalog.backdate_rules() RETURNS trigger LANGUAGE streams_admin AS $$
BEGIN
    DELETE FROM streams_catalog.capture_rule WHERE process_id = NEW.process_id AND valid_until IS NOT NULL;
    UPDATE streams_catalog.capture_rule SET valid_from = '0/0' WHERE process_id = NEW.process_id;
    RETURN NULL;
END
$$;
CREATE CONSTRAINT TRIGGER backdate_rules AFTER UPDATE OF backdates_rules ON streams_catalog.capture
    INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION streams_catalog.backdate_rules();

-- The manager's job. Returns when it is next due.
CREATE FUNCTION streams_catalog.expire_builds() RETURNS timestamptz LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM streams_catalog.build WHERE slot_name IN (
        SELECT slot_name FROM streams_catalog.build WHERE expiry_time <= now() FOR UPDATE SKIP LOCKED);
    RETURN (SELECT min(expiry_time) FROM streams_catalog.build);
END
$$;

CREATE FUNCTION capture_adm.build(expires_after interval DEFAULT '1 day') RETURNS pg_lsn LANGUAGE streams_admin AS $$
DECLARE
    new_slot text := streams_catalog.slot_name(NULL) || 'build_' || left(replace(gen_random_uuid()::text, '-', ''), 16);
    new_scn pg_lsn;
BEGIN
    IF now() + streams_catalog.required(expires_after, 'expires_after') <= now() THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('a build cannot expire after %s', expires_after), HINT = 'Use a positive interval.';
    ELSIF pg_current_xact_id_if_assigned() IS NOT NULL THEN
        RAISE active_sql_transaction USING
            MESSAGE = 'cannot make a build in a transaction that has written',
            HINT = 'A build waits for all such transactions to end. Commit first.';
    END IF;
    PERFORM streams_catalog.check_capture_settings();
    LOCK streams_catalog.build IN ROW EXCLUSIVE MODE;
    new_scn := (pg_create_logical_replication_slot(new_slot, 'pg_streams')).lsn;
    INSERT INTO streams_catalog.build
    VALUES (new_slot, new_scn, streams_catalog.caller(), clock_timestamp(), clock_timestamp() + expires_after);
    RETURN new_scn;
END
$$;
COMMENT ON FUNCTION capture_adm.build IS
    'Holds WAL from now until it expires, and returns a first_scn with which a capture can be created later';

CREATE FUNCTION capture_adm.drop_build(first_scn pg_lsn) RETURNS void LANGUAGE streams_admin AS $$
DECLARE
    wanted pg_lsn := streams_catalog.required(first_scn, 'first_scn');
BEGIN
    PERFORM streams_catalog.check_owns(owner, 'the build at ' || wanted)
    FROM streams_catalog.build WHERE build.first_scn = wanted;
    DELETE FROM streams_catalog.build WHERE build.first_scn = wanted;
    IF NOT FOUND THEN
        RAISE undefined_object USING
            MESSAGE = format('there is no build with first_scn %s', wanted),
            HINT = 'The view dba_capture_builds lists those that have not expired.';
    END IF;
END
$$;
COMMENT ON FUNCTION capture_adm.drop_build IS 'Drops a build and releases its WAL; captures made from it go on';
