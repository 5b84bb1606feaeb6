-- Which history of its source a stream belongs to.
--
-- A source that is set back to a copy of its files writes other changes at the same SCNs, so a position alone proves
-- nothing. Each start of the source's server has a random token, and the source knows where in its WAL every earlier
-- start ended. A destination keeps the token under which it got its changes. It may go on if the source knows that
-- token, and the destination has nothing from beyond that start's end. A promotion is one more start.
--
-- A history travels as {"token": the present start, "ends": {each earlier token: its last SCN}}. A database that
-- forwards a lane passes on the history that it was told, so every hop makes the same check. The source itself adds
-- "ages": for each earlier token, the seconds since the next start. They need no common clock.

-- At the source.

CREATE TABLE streams_catalog.server_start (
    token uuid PRIMARY KEY,
    -- A place in this start's WAL, from which its end is looked for.
    seen_scn pg_lsn NOT NULL,
    -- NULL for the newest.
    end_scn pg_lsn,
    -- No later than the next start.
    end_time timestamptz
);

CREATE FUNCTION streams_catalog.start_token() RETURNS uuid STABLE LANGUAGE c AS 'MODULE_PATHNAME';

-- Stands for all the starts before the first that was noted. It is the token of whatever release 1.0 has sent.
CREATE FUNCTION streams_catalog.first_token() RETURNS uuid IMMUTABLE LANGUAGE sql
RETURN '00000000-0000-0000-0000-000000000000'::uuid;

-- Where the WAL after the SCN first shows that the server has stopped; NULL if it does not.
CREATE FUNCTION streams_catalog.next_stop_in_wal(after_scn pg_lsn) RETURNS pg_lsn
    STRICT LANGUAGE c AS 'MODULE_PATHNAME';

-- A slot that was copied to a standby may be older than all the WAL there. Its capture then reports the gap.
CREATE FUNCTION streams_catalog.next_stop_if_held(after_scn pg_lsn) RETURNS pg_lsn LANGUAGE plpgsql AS $$
BEGIN
    RETURN streams_catalog.next_stop_in_wal(after_scn);
EXCEPTION WHEN undefined_file THEN
    RETURN NULL;
END
$$;

-- The manager's job, before it starts any worker. The last start's end is read from WAL, because the server may have
-- run in between with no manager, or without the library.
CREATE FUNCTION streams_catalog.note_server_start() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    longest_search constant bigint := 256 * 1024 * 1024;
    present pg_lsn := pg_current_wal_insert_lsn();
    held_from pg_lsn;
BEGIN
    IF NOT EXISTS (SELECT FROM streams_catalog.process JOIN streams_catalog.queue USING (queue_id)
                   WHERE streams_type = 'CAPTURE' AND home = streams_catalog.home()) THEN
        RETURN;
    END IF;
    -- The token must be on disk before anybody hears of it, but the manager must not wait for a standby.
    SET LOCAL synchronous_commit = local;
    IF EXISTS (SELECT FROM streams_catalog.server_start WHERE token = streams_catalog.start_token()) THEN
        UPDATE streams_catalog.server_start SET seen_scn = present
        WHERE token = streams_catalog.start_token() AND present - seen_scn > longest_search;
        RETURN;
    END IF;

    -- A capture moves its slot only in a start that is noted. With no slot there is a gap anyway, or an upgrade.
    SELECT max(confirmed_flush_lsn) INTO held_from
    FROM streams_catalog.capture JOIN pg_replication_slots ON slot_name = streams_catalog.slot_name(process_id)
    WHERE first_scn IS NOT NULL AND wal_status <> 'lost' AND restart_lsn IS NOT NULL;
    UPDATE streams_catalog.server_start
    SET end_scn = coalesce(
        CASE WHEN held_from IS NOT NULL
            THEN streams_catalog.next_stop_if_held(greatest(seen_scn, held_from)) END, present),
        end_time = pg_postmaster_start_time()
    WHERE end_scn IS NULL;
    INSERT INTO streams_catalog.server_start
    VALUES (streams_catalog.first_token(), present, present), (streams_catalog.start_token(), present, NULL)
    ON CONFLICT DO NOTHING;
END
$$;

-- At a destination.

-- The history that a received lane's sender last told. A lane without a row has the first token.
CREATE TABLE streams_catalog.lane_history (
    lane_id int PRIMARY KEY REFERENCES streams_catalog.lane ON DELETE CASCADE,
    token uuid NOT NULL,
    ends jsonb NOT NULL,
    -- The newest snapshot from which tables were copied here. It may be ahead of the lane.
    copied_scn pg_lsn
);
-- A propagation must tell the next hop of a new token before it forwards anything of that start.
CREATE TRIGGER announce_change AFTER INSERT OR UPDATE OF token ON streams_catalog.lane_history
    FOR EACH ROW EXECUTE FUNCTION streams_catalog.announce_change();

-- NULL for a capture's lane until the manager has noted the server's start.
CREATE FUNCTION streams_catalog.history_of(lane streams_catalog.lane) RETURNS jsonb STABLE LANGUAGE plpgsql AS $$
BEGIN
    -- A downstream capture itself makes sure that its source keeps to one history.
    IF lane.capture_id IS NULL OR streams_catalog.is_downstream(lane.capture_id) THEN
        RETURN coalesce(
            (SELECT jsonb_build_object('token', token, 'ends', ends) FROM streams_catalog.lane_history
             WHERE lane_id = lane.lane_id),
            jsonb_build_object('token', streams_catalog.first_token(), 'ends', '{}'::jsonb));
    END IF;
    RETURN (SELECT jsonb_build_object('token', streams_catalog.start_token(), 'ends', jsonb_object_agg(token, end_scn),
                                      'ages', jsonb_object_agg(token, extract(epoch FROM clock_timestamp() - end_time)))
            FROM streams_catalog.server_start WHERE end_scn IS NOT NULL
            HAVING streams_catalog.start_token() IN (SELECT token FROM streams_catalog.server_start));
END
$$;

-- The token in a lane's description. Release 1.0 sends no history.
CREATE FUNCTION streams_catalog.told_token(request jsonb) RETURNS uuid IMMUTABLE LANGUAGE sql
RETURN CASE WHEN request ? 'history' THEN (request #>> '{history,token}')::uuid ELSE streams_catalog.first_token() END;

-- The newest SCN of which this database has anything; NULL if there is none. Where the lane began does not count, since
-- that may be in the future.
CREATE FUNCTION streams_catalog.newest_received(lane streams_catalog.lane) RETURNS pg_lsn STABLE LANGUAGE sql AS $$
    SELECT greatest(max(scn), (SELECT copied_scn FROM streams_catalog.lane_history WHERE lane_id = lane.lane_id))
    FROM (SELECT lane.floor_scn
          UNION ALL SELECT enqueued_scn FROM streams_catalog.lanes() WHERE lane_id = lane.lane_id
          UNION ALL SELECT stored_scn FROM streams_catalog.lane_outline WHERE lane_id = lane.lane_id
          UNION ALL SELECT scn FROM streams_catalog.subscription WHERE lane_id = lane.lane_id
          UNION ALL SELECT end_scn FROM streams_catalog.early_commit WHERE lane_id = lane.lane_id) AS reached (scn)
    WHERE scn > lane.floor_start_scn
$$;

-- As newest_received, but also counting instantiation SCNs that were set by hand before the source's next start. One
-- set later may belong to that start.
CREATE FUNCTION streams_catalog.newest_held(lane streams_catalog.lane, request jsonb, token text) RETURNS pg_lsn
STABLE LANGUAGE sql AS $$
    SELECT greatest(streams_catalog.newest_received(lane), max(scn)) FROM streams_catalog.instantiation
    WHERE source_database = lane.source_database
      AND set_time < statement_timestamp() - make_interval(
          secs => (request #>> ARRAY['history', 'ages', token])::float8)
$$;

-- Whether all that this database has of the lane belongs to the history that its description tells.
CREATE FUNCTION streams_catalog.shares_history(lane streams_catalog.lane, request jsonb) RETURNS boolean
STABLE LANGUAGE sql AS $$
    SELECT (token = streams_catalog.told_token(request)::text
            OR (request #>> ARRAY['history', 'ends', token])::pg_lsn
               >= coalesce(streams_catalog.newest_held(lane, request, token), '0/0')) IS TRUE
    FROM (SELECT streams_catalog.history_of(lane) ->> 'token') AS known (token)
$$;

CREATE FUNCTION streams_catalog.gap_hint() RETURNS text IMMUTABLE LANGUAGE sql
RETURN 'At the source, call streams_adm.resync_destination. It starts the stream afresh, and repairs the rows '
       'that differ.';

CREATE FUNCTION streams_catalog.check_history(lane streams_catalog.lane, request jsonb) RETURNS void
STABLE LANGUAGE plpgsql AS $$
DECLARE
    known jsonb := streams_catalog.history_of(lane);
    shared_until text := request #>> ARRAY['history', 'ends', known ->> 'token'];
BEGIN
    IF streams_catalog.shares_history(lane, request) THEN
        RETURN;
    ELSIF known -> 'ends' ? streams_catalog.told_token(request)::text AND request -> 'is_own_history' = 'false' THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('the sender has yet to hear of a start of %s that %s knows of',
                             lane.source_database, streams_catalog.queue_label(lane.queue_id)),
            HINT = 'It goes on once it receives from that source again. Look at the propagation that leads to it.';
    END IF;
    RAISE SQLSTATE '55S01' USING
        MESSAGE = format('gap in the stream: %s has changes from another history of %s',
                         streams_catalog.queue_label(lane.queue_id), lane.source_database),
        DETAIL = format(
            'The source has been set back to a copy of its files, or two copies of them have been started: %s. '
            'In a copy that is not to take the original''s place, call streams_adm.remove_streams_configuration().',
            CASE WHEN shared_until IS NULL THEN 'the changes came after a start of its server that it does not know'
                 ELSE format('the changes go up to SCN %s, but its WAL is the same only up to %s',
                             streams_catalog.newest_held(lane, request, known ->> 'token'), shared_until) END),
        HINT = streams_catalog.gap_hint();
END
$$;

-- A source may be restored to a time before its stream was replaced by a new one. The old stream then returns, and its
-- own lane shows nothing wrong. It is recognised by starting before the two histories part, which a stream set up after
-- the gap does not.
CREATE FUNCTION streams_catalog.check_other_lanes(lane streams_catalog.lane, request jsonb) RETURNS void
STABLE LANGUAGE sql AS $$
    SELECT streams_catalog.check_history(other, request)
    FROM streams_catalog.lane AS other, streams_catalog.history_of(other) AS known
    WHERE (other.queue_id, other.source_database, other.system_id) = (lane.queue_id, lane.source_database,
                                                                      lane.system_id)
      AND other.lane_id <> lane.lane_id AND other.capture_id IS NULL
      AND other.lane_id NOT IN (SELECT lane_id FROM streams_catalog.ended_lane)
      AND (request ->> 'start_scn')::pg_lsn <= (
          SELECT max(least(told.scn::pg_lsn, (known #>> ARRAY['ends', token])::pg_lsn))
          FROM jsonb_each_text(request #> '{history,ends}') AS told (token, scn)
          WHERE token = known ->> 'token' OR known -> 'ends' ? token)
$$;

-- Makes the described history the lane's, or raises. The caller has locked the lane's row, or has just made it.
CREATE FUNCTION streams_catalog.take_history(lane streams_catalog.lane, request jsonb, is_new boolean) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    told uuid := streams_catalog.told_token(request);
    is_other boolean := told::text IS DISTINCT FROM streams_catalog.history_of(lane) ->> 'token';
BEGIN
    IF is_other AND jsonb_typeof(request #> '{history,ends}') <> 'object' OR told IS NULL THEN
        RAISE protocol_violation USING MESSAGE = 'the stream''s history is not valid';
    ELSIF is_other AND NOT is_new THEN
        PERFORM streams_catalog.check_history(lane, request);
        -- A sender of the old start may still be publishing. Attaching displaces it, so that the lane's end no longer
        -- moves.
        PERFORM streams_catalog.attach_receiver(lane_id, lane.incarnation, streams_catalog.caller())
        FROM streams_catalog.lanes() WHERE lane_id = lane.lane_id;
        PERFORM streams_catalog.check_history(lane, request);
    END IF;
    IF is_new OR lane.lane_id IN (SELECT lane_id FROM streams_catalog.ended_lane) THEN
        PERFORM streams_catalog.check_other_lanes(lane, request);
    END IF;
    IF is_other THEN
        INSERT INTO streams_catalog.lane_history VALUES (lane.lane_id, told, request #> '{history,ends}')
        ON CONFLICT (lane_id) DO UPDATE SET token = excluded.token, ends = excluded.ends;
        UPDATE streams_catalog.lane l SET timeline = (request ->> 'timeline')::bigint
        WHERE l.lane_id = (take_history.lane).lane_id AND timeline <> (request ->> 'timeline')::bigint;
    END IF;
    UPDATE streams_catalog.lane_history SET copied_scn = greatest(copied_scn, (request ->> 'copied_scn')::pg_lsn)
    WHERE lane_id = lane.lane_id AND request ->> 'copied_scn' IS NOT NULL;
END
$$;
