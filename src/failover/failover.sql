-- A source's failover: enable_failover, and a promoted standby's takeover.
--
-- A promoted standby can go on with the streams if no destination has anything that it lacks, and if it has a slot from
-- which to decode what they lack. runtime/standbys.h sees to the first. The server's synchronization, or Patroni,
-- copies the slots, and the capture checks a copy before it trusts it. A promotion is one more start in the source's
-- history (see propagation/history.sql), so the destinations then refuse the old primary.
--
-- A slot is confirmed only up to positions that the standbys have in their catalog. So however late a copy of the slot
-- was taken, it is never past the position from which the new primary resumes.

CREATE FUNCTION streams_catalog.slot_names_in(list text[]) RETURNS text[] IMMUTABLE LANGUAGE sql AS $$
    SELECT ARRAY(SELECT DISTINCT name FROM unnest(list) AS typed, lower(btrim(typed, E' \t\n"''') COLLATE "C") AS name
                 WHERE name <> '' ORDER BY 1)
$$;

CREATE FUNCTION streams_catalog.default_standbys() RETURNS text[] LANGUAGE sql AS $$
    SELECT coalesce(
        nullif(streams_catalog.slot_names_in(string_to_array(current_setting('synchronized_standby_slots', true), ',')),
               '{}'),
        ARRAY(SELECT slot_name::text FROM pg_replication_slots JOIN pg_stat_replication ON pid = active_pid
              WHERE slot_type = 'physical' AND sync_state <> 'async' ORDER BY 1))
$$;

CREATE FUNCTION streams_catalog.set_standbys(wanted text[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM streams_catalog.check_owns_database();
    -- It must be possible to take a synchronous standby off the list while it is away.
    SET LOCAL synchronous_commit = local;
    LOCK streams_catalog.standby IN SHARE ROW EXCLUSIVE MODE;
    DELETE FROM streams_catalog.standby WHERE slot_name <> ALL (wanted);
    INSERT INTO streams_catalog.standby
    SELECT name, name IN (SELECT slot_name FROM pg_replication_slots WHERE restart_lsn IS NOT NULL)
    FROM unnest(wanted) AS name ON CONFLICT DO NOTHING;
END
$$;

CREATE FUNCTION streams_adm.enable_failover(standby_slots text[]) RETURNS void LANGUAGE streams_admin AS $$
DECLARE
    wanted text[] := coalesce(nullif(streams_catalog.slot_names_in(standby_slots), '{}'),
                              streams_catalog.default_standbys());
    physical text[] := ARRAY(SELECT slot_name FROM pg_replication_slots WHERE slot_type = 'physical' ORDER BY 1);
    listing text := coalesce('This server''s physical slots are: '
                             || nullif(array_to_string(physical, ', '), '') || '.',
                             'Create one for each standby with pg_create_physical_replication_slot, and set '
                             'primary_slot_name there.');
    wrong text := (SELECT min(name) FROM unnest(wanted) AS name
                   WHERE name !~ '^[a-z0-9_]{1,63}$'
                      OR name IN (SELECT slot_name FROM pg_replication_slots WHERE slot_type = 'logical'));
    missing text := (SELECT string_agg(name, ', ') FROM unnest(wanted) AS name WHERE name <> ALL (physical));
BEGIN
    IF wanted = '{}' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'no standby is named, and no synchronous standby uses a slot',
                HINT = 'Pass standby_slots. ' || listing;
    ELSIF cardinality(wanted) > 16 THEN
        RAISE program_limit_exceeded USING MESSAGE = 'at most 16 standbys can be listed';
    ELSIF wrong IS NOT NULL OR NOT wanted && physical THEN
        RAISE undefined_object USING
            MESSAGE = format('there is no physical replication slot "%s"', coalesce(wrong, wanted[1])), HINT = listing;
    ELSIF missing IS NOT NULL THEN
        RAISE NOTICE 'these have no slot here, and count from their first connection on: %', missing
            USING HINT = 'That is right for the name that this server will have as a standby. ' || listing;
    END IF;
    PERFORM streams_catalog.set_standbys(wanted);
END
$$;
COMMENT ON FUNCTION streams_adm.enable_failover(text[]) IS 'enable_failover, with the slots as an array';

CREATE FUNCTION streams_adm.enable_failover(standby_slots text DEFAULT NULL) RETURNS void LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_adm.enable_failover(streams_catalog.name_list(standby_slots));
END
$$;
COMMENT ON FUNCTION streams_adm.enable_failover(text) IS
    'Keeps every destination behind these standbys, and lets one that is promoted go on with the streams';

CREATE FUNCTION streams_adm.disable_failover() RETURNS void LANGUAGE streams_admin AS $$
BEGIN
    IF NOT EXISTS (TABLE streams_catalog.standby) THEN
        RAISE NOTICE 'failover is not enabled';
    END IF;
    PERFORM streams_catalog.set_standbys('{}');
END
$$;
COMMENT ON FUNCTION streams_adm.disable_failover IS 'Stops waiting for standbys; one that is promoted then stays off';

-- The manager's job.
CREATE FUNCTION streams_catalog.follow_standbys() RETURNS SETOF streams_catalog.standby LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (TABLE streams_catalog.standby) THEN
        SET LOCAL synchronous_commit = local;
        UPDATE streams_catalog.standby SET is_awaited = true WHERE slot_name IN (
            SELECT slot_name FROM streams_catalog.standby
            WHERE NOT is_awaited AND slot_name IN (SELECT slot_name FROM pg_replication_slots WHERE active)
            FOR UPDATE SKIP LOCKED);
        -- A database that was made from a template, or upgraded, has other standbys, if any.
        RETURN QUERY SELECT * FROM streams_catalog.standby
                     WHERE NOT EXISTS (SELECT FROM streams_catalog.queue WHERE home <> streams_catalog.home());
    END IF;
END
$$;

-- The manager's job. A copy that is promoted for a test is not listed, or has no slots, and must stay off.
CREATE FUNCTION streams_catalog.take_over() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    own_name text;
    usable text[];
BEGIN
    IF NOT EXISTS (TABLE streams_catalog.standby) OR NOT streams_catalog.is_promoted() THEN
        RETURN;
    END IF;
    own_name := streams_catalog.former_standby_name();
    IF (own_name = '*' OR own_name IN (SELECT slot_name FROM streams_catalog.standby)) IS NOT TRUE THEN
        RETURN;
    END IF;
    usable := ARRAY(SELECT slot_name FROM pg_replication_slots WHERE wal_status <> 'lost' AND restart_lsn IS NOT NULL);
    IF NOT coalesce(
        (SELECT bool_or(streams_catalog.slot_name(process_id) = ANY (usable)) FROM streams_catalog.local_capture
         WHERE first_scn IS NOT NULL),
        own_name <> '*' OR EXISTS (SELECT FROM streams_catalog.standby
                                   WHERE slot_name IN (SELECT slot_name FROM pg_replication_slots))) THEN
        RETURN;
    END IF;
    -- A parent's slot stays behind its clones', which Patroni does not know.
    PERFORM pg_copy_logical_replication_slot(streams_catalog.slot_name(parent_id),
                                             streams_catalog.slot_name(process_id), false)
    FROM streams_catalog.capture
    WHERE streams_catalog.slot_name(parent_id) = ANY (usable)
      AND streams_catalog.slot_name(process_id) NOT IN (SELECT slot_name FROM pg_replication_slots)
      AND streams_catalog.spare_slots() >= 0;
    SET LOCAL synchronous_commit = local;
    PERFORM streams_catalog.adopt_configuration();
    RAISE LOG 'this database has been promoted, and takes over its streams';
END
$$;

-- At a destination: whether the described lane now comes from a standby that has been promoted in its sender's place.
CREATE FUNCTION streams_catalog.receiver_has_successor(request jsonb) RETURNS boolean LANGUAGE streams_admin AS $$
DECLARE
    asked streams_catalog.lane := jsonb_populate_record(NULL::streams_catalog.lane, request);
    queue streams_catalog.queue := (SELECT q FROM streams_catalog.queue q WHERE identity = (request ->> 'queue')::uuid);
BEGIN
    PERFORM streams_catalog.check_may_enqueue(queue);
    RETURN EXISTS (SELECT FROM streams_catalog.lane
                   WHERE (queue_id, stream_id, route, system_id) = (queue.queue_id, asked.stream_id, asked.route,
                                                                    asked.system_id)
                     AND timeline > asked.timeline AND NOT streams_catalog.shares_history(lane, request));
END
$$;

-- At an old primary that has learnt of its successor. With no directory in its place, it is a copy that owns no slot.
-- The word comes from a propagation's destination, so it counts only if that propagation's user could drop everything.
CREATE FUNCTION streams_catalog.step_down(told_user regrole) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM streams_catalog.queue WHERE NOT pg_has_role(told_user, owner, 'USAGE'))
       OR EXISTS (SELECT FROM streams_catalog.build WHERE NOT pg_has_role(told_user, owner, 'USAGE')) THEN
        RETURN false;
    END IF;
    SET LOCAL synchronous_commit = local;
    UPDATE streams_catalog.queue SET place = split_part(place, ':', 1) || ':';
    PERFORM streams_catalog.disable_copies();
    RAISE WARNING 'a standby has taken over this database''s streams, so they end here and their slots are dropped';
    RETURN true;
END
$$;
