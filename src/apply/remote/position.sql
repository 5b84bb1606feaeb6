-- An apply's position at the far end of its link: see position.h.

-- These are lent to the far end. `home` is the apply's schema there.

CREATE FUNCTION streams_catalog.make_apply_schema(home text) RETURNS void SET client_min_messages = error
LANGUAGE plpgsql AS $$
BEGIN
    IF to_regnamespace(home) IS NOT NULL THEN
        RETURN;
    END IF;
    EXECUTE format($sql$
        CREATE SCHEMA %1$I;
        REVOKE ALL ON SCHEMA %1$I FROM PUBLIC;
        COMMENT ON SCHEMA %1$I IS 'What an apply of pg_streams has written to this database';
        CREATE TABLE %1$I.position (lane_id int PRIMARY KEY, scn pg_lsn NOT NULL, commit_time bigint NOT NULL,
                                    former_scn pg_lsn NOT NULL) WITH (fillfactor = 10);
        CREATE TABLE %1$I.receipt (subject text COLLATE "C" PRIMARY KEY, note text NOT NULL);
        CREATE TABLE %1$I.large_object (id oid PRIMARY KEY);$sql$, home);
END
$$;

CREATE FUNCTION streams_catalog.refuse_set_back(cause text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    RAISE SQLSTATE '55S01' USING MESSAGE = 'changes are missing: ' || cause, HINT = streams_catalog.gap_hint();
END
$$;

-- By lane, once every commit that is on its way has arrived.
CREATE FUNCTION streams_catalog.read_positions(home text) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    positions jsonb;
BEGIN
    EXECUTE format('LOCK %I.position IN SHARE MODE', home);
    EXECUTE format('SELECT jsonb_object_agg(lane_id, to_jsonb(p)) FROM %I.position AS p', home) INTO positions;
    -- Rolling back frees the lock.
    RAISE SQLSTATE '55S99';
EXCEPTION WHEN SQLSTATE '55S99' THEN
    RETURN coalesce(positions, '{}');
END
$$;

-- An earlier connection of the apply's worker would keep its locks until the server found out that it is lost.
CREATE FUNCTION streams_catalog.end_apply_connections(home text) RETURNS void LANGUAGE sql AS $$
    SELECT pg_stat_clear_snapshot();
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE application_name = home || ' apply' AND pid <> pg_backend_pid() AND pg_has_role(usesysid, 'USAGE');
$$;

CREATE FUNCTION streams_catalog.take_over_positions(home text, receipts text[]) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    IF pg_is_in_recovery() THEN
        RAISE cannot_connect_now USING MESSAGE = 'the server is a standby';
    END IF;
    PERFORM streams_catalog.end_apply_connections(home);
    PERFORM set_config('application_name', home || ' apply', false);
    PERFORM streams_catalog.check_receipts(home, receipts);
    RETURN streams_catalog.read_positions(home);
END
$$;

-- The parameters are text, since the apply sends them as binary.
CREATE FUNCTION streams_catalog.move_position(
    home text, lane text, expected text, new_scn text, commit_time text, former_scn text)
RETURNS void SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
DECLARE
    present pg_lsn;
BEGIN
    EXECUTE format('SELECT scn FROM %I.position WHERE lane_id = $1 %s', home,
                   CASE WHEN new_scn <> expected THEN 'FOR UPDATE' END) INTO present USING lane::int;
    IF coalesce(present, '0/0') <> expected::pg_lsn THEN
        RAISE serialization_failure USING MESSAGE = 'the apply''s position has been changed by another connection';
    ELSIF new_scn = expected AND former_scn <> expected THEN
        -- The lost commit may not have reached a synchronous standby. This one waits for that only if it writes.
        EXECUTE format('UPDATE %I.position SET scn = scn WHERE lane_id = $1', home) USING lane::int;
    ELSIF new_scn <> expected THEN
        EXECUTE format(CASE WHEN present IS NULL THEN 'INSERT INTO %I.position VALUES ($1, $2, $3, $4)' ELSE
                       'UPDATE %I.position SET (scn, commit_time, former_scn) = ($2, $3, $4) WHERE lane_id = $1' END,
                       home)
        USING lane::int, new_scn::pg_lsn, commit_time::bigint, former_scn::pg_lsn;
    END IF;
END
$$;

-- Here.

-- Has the stream begin again after an SCN. False unless the capture is here and still has those changes, and nothing
-- has been done since that would not simply be done again.
CREATE FUNCTION streams_catalog.set_stream_back(apply_id int, own_lane streams_catalog.lane, wanted pg_lsn)
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    first_lane int;
BEGIN
    PERFORM streams_catalog.suspend_queue_release();
    SELECT lane_id INTO first_lane FROM streams_catalog.lane JOIN streams_catalog.lane_start USING (lane_id)
    WHERE stream_id = own_lane.stream_id AND capture_id IS NOT NULL AND cardinality(own_lane.route) <= 1
      AND scn <= wanted
      AND NOT EXISTS (TABLE streams_catalog.live_split);
    IF NOT FOUND OR wanted < ANY (
        SELECT commit_scn FROM streams_catalog.apply_error WHERE process_id = apply_id
        UNION ALL SELECT commit_scn FROM streams_catalog.deleted_change WHERE process_id = apply_id
        UNION ALL SELECT scn FROM streams_catalog.table_note n WHERE n.apply_id = $1
        UNION ALL SELECT commit_scn FROM streams_catalog.held_change JOIN streams_catalog.load l USING (load_id)
                  WHERE l.apply_id = $1
        UNION ALL SELECT scn FROM streams_catalog.instantiation JOIN streams_catalog.keyed_apply USING (source_database)
                  WHERE process_id = apply_id
        UNION ALL SELECT late_scn FROM streams_catalog.remote_apply WHERE process_id = apply_id
    ) THEN
        RETURN false;
    END IF;
    UPDATE streams_catalog.subscription s SET scn = least(scn, wanted)
    WHERE (lane_id, process_id) = (own_lane.lane_id, apply_id) OR lane_id = first_lane AND process_id IN (
        SELECT process_id FROM streams_catalog.propagation WHERE local_queue_id = own_lane.queue_id);
    DELETE FROM streams_catalog.stored_batch WHERE lane_id = own_lane.lane_id;
    -- Shared memory takes a subscriber's position from the catalog only for a new lane.
    UPDATE streams_catalog.lane SET incarnation = DEFAULT WHERE lane_id IN (first_lane, own_lane.lane_id);
    RETURN true;
END
$$;

CREATE FUNCTION streams_catalog.reconcile_positions(
    apply_id int, wanted_lane int, OUT far_scn pg_lsn, OUT far_commit_time bigint, OUT own_scn pg_lsn,
    OUT is_set_back boolean)
LANGUAGE plpgsql AS $$
DECLARE
    link text := streams_catalog.target_database(apply_id);
    far jsonb := streams_catalog.ask_target(
        apply_id, 'SELECT streams_catalog.take_over_positions($1, $2::text[])', streams_catalog.far_schema(apply_id),
        streams_catalog.newest_receipts(apply_id)::text)::jsonb -> wanted_lane::text;
BEGIN
    far_scn := coalesce(far ->> 'scn', '0/0');
    far_commit_time := far ->> 'commit_time';
    own_scn := coalesce((SELECT scn FROM streams_catalog.remote_position
                         WHERE (lane_id, process_id) = (wanted_lane, apply_id)), '0/0');
    is_set_back := far_scn < own_scn;
    IF far_scn > own_scn AND (far ->> 'former_scn')::pg_lsn <> own_scn THEN
        PERFORM streams_catalog.refuse_set_back(format(
            '%s has the changes up to SCN %s, but this database was set back, and knows only of those up to %s',
            link, far_scn, own_scn));
    ELSIF is_set_back THEN
        PERFORM streams_catalog.refuse_set_back(format(
            '%s was set back, and has lost the changes after SCN %s', link, greatest(far_scn, start_scn)))
        FROM streams_catalog.lane JOIN streams_catalog.subscription USING (lane_id)
        WHERE (lane_id, process_id) = (wanted_lane, apply_id)
          AND CASE WHEN process_id = apply_id
                   THEN NOT streams_catalog.set_stream_back(apply_id, lane, greatest(far_scn, start_scn)) END;
        UPDATE streams_catalog.remote_position SET scn = far_scn WHERE (lane_id, process_id) = (wanted_lane, apply_id);
    END IF;
END
$$;

-- Whether the apply has yet to take again what it has written. Some of those transactions' changes may have been held
-- for a load, and are not held now. So no load may end.
CREATE FUNCTION streams_catalog.is_far_end_ahead(apply_id int) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    positions jsonb;
BEGIN
    IF NOT streams_catalog.is_remote(apply_id) THEN
        RETURN false;
    END IF;
    positions := streams_catalog.ask_target(apply_id, 'SELECT streams_catalog.read_positions($1)',
                                            streams_catalog.far_schema(apply_id));
    RETURN EXISTS (
        SELECT FROM streams_catalog.subscription s
        LEFT JOIN streams_catalog.remote_position own USING (lane_id, process_id)
        WHERE process_id = apply_id AND (positions -> lane_id::text ->> 'scn')::pg_lsn > coalesce(own.scn, '0/0'));
END
$$;
