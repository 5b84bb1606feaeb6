-- wait_for_sync follows each stream to its ends, asking every database on the way afresh.
--
-- A failed transaction's message may quote its rows. `shows_values` stays true only while each caller on the way has
-- the rights of the next propagation's user, and so could ask over that link directly.

-- How one end of a stream stands against an SCN. If the end cannot be reached, `is_end` is false and `database` is as
-- far as the way is known.
CREATE TYPE streams_catalog.sync_report AS (database text, is_end boolean, state text, detail text);

-- The state is FAILED if the process will not go on by itself, and else WAITING.
CREATE FUNCTION streams_catalog.stalled_at(process streams_catalog.process, database text, is_end boolean, doing text)
RETURNS streams_catalog.sync_report STABLE LANGUAGE sql AS $$
    SELECT database, is_end, CASE WHEN process.status = 'ENABLED' AND off IS NULL THEN 'WAITING' ELSE 'FAILED' END,
           format('%s at %s %s', streams_catalog.label(process), streams_catalog.global_name(),
                  CASE process.status WHEN 'DISABLED' THEN 'is stopped'
                                      WHEN 'ABORTED' THEN 'has aborted: ' || process.error_message
                                      ELSE coalesce(off, 'is retrying after: ' || process.error_message, doing) END)
    FROM streams_catalog.job_obstacle(process.process_id) AS off
$$;

-- NULL if the apply has none.
CREATE FUNCTION streams_catalog.queued_errors(apply streams_catalog.process, shows_values boolean) RETURNS text
STABLE LANGUAGE sql AS $$
    SELECT format('%s at %s has %s in the error queue (see dba_apply_error there), first transaction %s: %s',
                  streams_catalog.label(apply), streams_catalog.global_name(),
                  CASE count(*) OVER () WHEN 1 THEN '1 transaction' ELSE count(*) OVER () || ' transactions' END,
                  error_id,
                  CASE WHEN shows_values AND streams_catalog.owns_error(streams_catalog.caller(), owner, queue_owner)
                       THEN error_message ELSE summary END)
    FROM streams_catalog.owned_error WHERE process_id = apply.process_id ORDER BY error_id LIMIT 1
$$;

-- The global name at a link's far end, if some propagation has learnt it; else the argument.
CREATE FUNCTION streams_catalog.database_behind(link text) RETURNS text STABLE LANGUAGE sql
RETURN coalesce((SELECT min(destination_database) FROM streams_catalog.propagation WHERE link_name = link), link);

CREATE FUNCTION streams_catalog.next_stop(propagation streams_catalog.propagation) RETURNS text STABLE LANGUAGE sql
RETURN coalesce((SELECT min(link_name) FROM streams_catalog.remote_sender WHERE process_id = propagation.process_id),
                propagation.destination_database, streams_catalog.database_behind(propagation.link_name));

CREATE FUNCTION streams_catalog.sync_reports_beyond(
    sender streams_catalog.process, lane streams_catalog.lane, target pg_lsn, wanted text, shows_values boolean)
RETURNS SETOF streams_catalog.sync_report STABLE LANGUAGE plpgsql AS $$
DECLARE
    propagation streams_catalog.propagation :=
        (SELECT p FROM streams_catalog.propagation p WHERE process_id = sender.process_id);
    next_stop text := streams_catalog.next_stop(propagation);
    request jsonb :=
        streams_catalog.describe_lane(lane.lane_id, propagation.destination_identity, target, lane.timeline)
        || jsonb_build_object(
            'shows_values', shows_values AND pg_has_role(streams_catalog.caller(), sender.run_as, 'USAGE'));
    reports streams_catalog.sync_report[];
    answer jsonb;
BEGIN
    IF sender.status = 'ENABLED' AND sender.failures = 0 AND propagation.destination_identity IS NOT NULL THEN
        BEGIN
            answer := CASE WHEN propagation.link_name IS NULL THEN streams_catalog.sync_answer(request, wanted)::text
                           ELSE streams_catalog.query_link(
                               streams_catalog.find_link(propagation.link_name), sender.run_as,
                               'SELECT streams_catalog.receiver_sync_state($1::jsonb, $2)', request::text, wanted) END;
        EXCEPTION
            WHEN query_canceled THEN
                RAISE;
            WHEN connection_exception OR operator_intervention OR too_many_connections OR undefined_object THEN
                RETURN NEXT streams_catalog.stalled_at(sender, next_stop, false, 'cannot be followed: ' || SQLERRM);
                RETURN;
        END;
    END IF;
    reports := ARRAY(SELECT r FROM jsonb_populate_recordset(NULL::streams_catalog.sync_report, answer) AS r);
    IF cardinality(reports) = 0 THEN
        RETURN NEXT streams_catalog.stalled_at(sender, next_stop, false, 'is connecting');
    END IF;
    -- What has not been sent by now will not be, while the job is off.
    IF streams_catalog.job_obstacle(sender.process_id) IS NOT NULL
       AND EXISTS (SELECT FROM unnest(reports) WHERE state <> 'DONE') THEN
        RETURN NEXT streams_catalog.stalled_at(sender, next_stop, false, NULL);
        RETURN;
    END IF;
    RETURN QUERY SELECT * FROM unnest(reports);
END
$$;

-- `wanted` is a global name, or NULL for every end.
CREATE FUNCTION streams_catalog.sync_reports(lane streams_catalog.lane, target pg_lsn, wanted text,
                                             shows_values boolean)
RETURNS SETOF streams_catalog.sync_report STABLE LANGUAGE plpgsql AS $$
DECLARE
    here text := streams_catalog.global_name();
    next_stops text[] := ARRAY(
        SELECT streams_catalog.next_stop(propagation) FROM streams_catalog.propagation
        JOIN streams_catalog.subscription USING (process_id)
        -- This lane, and those of its clones or its parent.
        JOIN streams_catalog.lane AS kin USING (lane_id)
        WHERE (kin.stream_id, kin.route) = (lane.stream_id, lane.route)
          AND streams_catalog.route_identity(kin.queue_id) = streams_catalog.route_identity(lane.queue_id));
    subscriber record;
BEGIN
    FOR subscriber IN
        SELECT process, scn, link_name, streams_catalog.next_stop(propagation) AS next_stop,
               streams_catalog.target_database(process_id) AS target
        FROM streams_catalog.wanted_subscription
        JOIN streams_catalog.process USING (process_id)
        LEFT JOIN streams_catalog.subscription USING (lane_id, process_id)
        LEFT JOIN streams_catalog.propagation USING (process_id)
        WHERE lane_id = lane.lane_id ORDER BY name
    LOOP
        IF (subscriber.process).streams_type = 'PROPAGATION' THEN
            -- Other branches matter only while the wanted database is not known to be near.
            CONTINUE WHEN subscriber.link_name IS NOT NULL AND subscriber.next_stop <> wanted
                          AND wanted = ANY (here || next_stops);
            RETURN QUERY
            SELECT * FROM streams_catalog.sync_reports_beyond(subscriber.process, lane, target, wanted, shows_values);
        ELSIF EXISTS (SELECT FROM streams_catalog.apply_error WHERE process_id = (subscriber.process).process_id) THEN
            RETURN NEXT (subscriber.target, true, 'FAILED'::text,
                         streams_catalog.queued_errors(subscriber.process, shows_values));
        ELSIF EXISTS (SELECT FROM streams_catalog.other_member, streams_catalog.writer
                      WHERE is_joining AND apply_id = (subscriber.process).process_id
                        AND (subscriber.process).status = 'DISABLED') THEN
            RETURN NEXT (subscriber.target, true, 'WAITING'::text, subscriber.target || ' is joining its group');
        ELSIF subscriber.scn >= target THEN
            RETURN QUERY SELECT subscriber.target, true,
                                CASE WHEN message IS NULL THEN 'DONE' ELSE 'FAILED' END, message
                         FROM streams_catalog.out_of_step_message((subscriber.process).process_id) AS message;
        ELSE
            RETURN NEXT streams_catalog.stalled_at(
                subscriber.process, subscriber.target, true, 'has reached SCN ' || subscriber.scn);
        END IF;
    END LOOP;
    IF NOT FOUND AND NOT EXISTS (SELECT FROM streams_catalog.live_split WHERE capture_id = lane.capture_id) THEN
        RETURN QUERY
        SELECT here, true, 'FAILED', format('queue %s at %s has no apply or propagation for the changes of %s',
                                            streams_catalog.full_name(owner, name), here, lane.source_database)
        FROM streams_catalog.queue WHERE queue_id = lane.queue_id;
    END IF;
END
$$;

-- The reports of the lane that describe_lane described; NULL if it has not arrived here yet.
CREATE FUNCTION streams_catalog.sync_answer(request jsonb, wanted text) RETURNS jsonb STABLE LANGUAGE sql AS $$
    SELECT jsonb_agg(report)
    FROM streams_catalog.described_lane(request) AS lane,
    streams_catalog.sync_reports(lane, (request ->> 'start_scn')::pg_lsn, wanted,
                                 request @> '{"shows_values": true}') AS report
$$;

CREATE FUNCTION streams_catalog.receiver_sync_state(request jsonb, wanted text) RETURNS jsonb
STABLE LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.check_may_enqueue(
        (SELECT queue FROM streams_catalog.queue WHERE identity = (request ->> 'queue')::uuid));
    RETURN streams_catalog.sync_answer(request, wanted);
END
$$;

-- The downstream captures that a destination may depend on.
CREATE FUNCTION streams_catalog.downstream_captures_for(destination text) RETURNS SETOF streams_catalog.downstream
STABLE LANGUAGE sql AS $$
    WITH fed AS (SELECT queue_id
                 FROM streams_catalog.senders_to(destination) JOIN streams_catalog.process USING (process_id))
    SELECT d.* FROM streams_catalog.downstream d JOIN streams_catalog.process USING (process_id)
    WHERE destination IS NULL OR queue_id IN (TABLE fed)
       OR NOT EXISTS (TABLE fed) AND (d.link_name = destination OR destination NOT IN (
           SELECT link_name FROM streams_catalog.downstream))
$$;

-- What must happen before it is known up to which SCNs a destination needs the changes that committed before `since`.
CREATE FUNCTION streams_catalog.target_blocker(destination text, since timestamptz) RETURNS text
STABLE LANGUAGE plpgsql AS $$
DECLARE
    blocker text := coalesce(streams_catalog.scn_blocker(for_rules => false), (
        SELECT min(streams_catalog.downstream_blocker(process_id, since))
        FROM streams_catalog.downstream_captures_for(destination)));
    trouble text := (SELECT min('at ' || link_name || ', ' || d.trouble)
                     FROM streams_catalog.downstream_captures_for(destination) AS d);
BEGIN
    IF blocker IS NULL AND trouble IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = trouble, HINT = 'The capture then goes on by itself.';
    END IF;
    RETURN blocker;
END
$$;

-- The newest SCN that each downstream capture has been asked to reach, by its id.
CREATE FUNCTION streams_catalog.far_targets(destination text) RETURNS jsonb STABLE LANGUAGE sql AS $$
    SELECT coalesce(jsonb_object_agg(process_id, synced_scn), '{}')
    FROM streams_catalog.downstream_captures_for(destination)
$$;

-- Changes when one of those captures reads a rename that its rules follow.
CREATE FUNCTION streams_catalog.far_renames(destination text) RETURNS text STABLE LANGUAGE sql AS $$
    SELECT concat(count(*), ' ', sum(hashtext(renamed::text)))
    FROM streams_catalog.downstream_captures_for(destination)
    JOIN streams_catalog.renamed_source_table AS renamed USING (process_id)
$$;

-- What the destination still waits for; NULL once it has everything up to the targets. Raises if it never will.
CREATE FUNCTION streams_catalog.sync_obstacle(
    target pg_lsn, far_targets jsonb, destination text, shows_values boolean DEFAULT false)
RETURNS text STABLE LANGUAGE plpgsql AS $$
DECLARE
    -- A downstream capture's source stands for this database, and for that capture alone.
    is_source boolean := EXISTS (SELECT FROM streams_catalog.downstream WHERE link_name = destination)
                         AND NOT EXISTS (SELECT FROM streams_catalog.propagation WHERE link_name = destination)
        AND NOT streams_catalog.has_remote_apply(destination);
    -- If it only passes through, it stands for all that it feeds.
    wanted text := CASE WHEN NOT is_source THEN streams_catalog.database_behind(destination)
                        WHEN NOT EXISTS (SELECT FROM streams_catalog.apply
                                         JOIN streams_catalog.remote_apply USING (process_id)
                                         WHERE source_database = destination) THEN streams_catalog.global_name() END;
    worst streams_catalog.sync_report;
BEGIN
    WITH found AS (
        SELECT process, report.*
        FROM streams_catalog.lane JOIN streams_catalog.process ON process_id = capture_id,
             streams_catalog.sync_reports(lane, coalesce((far_targets ->> capture_id::text)::pg_lsn, target), wanted,
                                          shows_values) AS report
        WHERE far_targets ? capture_id::text OR NOT is_source AND NOT streams_catalog.is_downstream(capture_id)
    ), relevant AS (
        -- The wanted database may lie beyond a way that is blocked.
        SELECT * FROM found
        WHERE wanted IS NULL OR database = wanted
           OR NOT is_end AND NOT EXISTS (SELECT FROM found WHERE database = wanted)
    ), causes AS (
        SELECT 1 AS stage, held.* FROM relevant, streams_catalog.stalled_at(process, database, false, NULL) AS held
        WHERE relevant.state <> 'DONE' AND ((process).status <> 'ENABLED' OR (process).failures > 0)
          -- A clone that waits for its link will start by itself.
          AND NOT EXISTS (SELECT FROM streams_catalog.live_split
                          WHERE cloned_capture_id = (process).process_id AND (process).status = 'DISABLED'
                            AND is_automatic AND NOT was_link_up)
        UNION ALL
        SELECT 2, database, is_end, state, detail FROM relevant
    )
    SELECT database, is_end, state, detail INTO worst FROM causes
    ORDER BY array_position('{FAILED,WAITING,DONE}', state), stage LIMIT 1;

    IF NOT FOUND THEN
        RAISE undefined_object USING
            MESSAGE = coalesce('no stream leads from this database to ' || destination, 'this database has no capture'),
            HINT = 'Call wait_for_sync where the capture is, with a link''s name or a destination''s global name.';
    ELSIF worst.state = 'FAILED' THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = worst.detail,
            HINT = 'Follow the advice of streams_adm.health_check() in that database, and call wait_for_sync again.';
    END IF;
    RETURN worst.detail;
END
$$;

CREATE FUNCTION streams_adm.wait_for_sync(destination_database text DEFAULT NULL, timeout interval DEFAULT '5 min')
RETURNS void LANGUAGE streams_admin AS $$
DECLARE
    began timestamptz := clock_timestamp();
    next_notice timestamptz := began + '5 s';
    destination text := streams_catalog.streams_name(destination_database);
    -- Empty until the copies are done.
    since timestamptz;
    target pg_lsn;
    far_targets jsonb;
    obstacle text;
    renames_query text := format('SELECT streams_catalog.far_renames(%L)', destination);
    -- Empty in a second round.
    renames text := streams_catalog.as_of_now(renames_query);
BEGIN
    PERFORM streams_catalog.required(timeout, 'timeout'), streams_catalog.request_retry();
    LOOP
        IF since IS NULL THEN
            obstacle := streams_catalog.as_of_now(format('SELECT streams_catalog.copy_obstacle(%L)', destination));
            since := CASE WHEN obstacle IS NULL THEN clock_timestamp() END;
            PERFORM streams_catalog.request_mark('0/0') WHERE since IS NOT NULL;
        END IF;
        IF since IS NOT NULL AND target IS NULL THEN
            obstacle := streams_catalog.as_of_now(
                format('SELECT streams_catalog.target_blocker(%L, %L)', destination, since));
            IF obstacle IS NULL THEN
                far_targets := streams_catalog.as_of_now(format('SELECT streams_catalog.far_targets(%L)', destination));
                target := streams_catalog.flush_wal();
                PERFORM streams_catalog.request_mark(target);
            END IF;
        END IF;
        IF target IS NOT NULL THEN
            obstacle := streams_catalog.as_of_now(
                format('SELECT streams_catalog.sync_obstacle(%L, %L, %L, shows_values => true)', target, far_targets,
                       destination));
            -- A downstream capture that was behind has looked for sequences and new tables under outdated names.
            IF obstacle IS NULL AND renames <> streams_catalog.as_of_now(renames_query) THEN
                SELECT NULL, NULL, NULL INTO renames, since, target;
                CONTINUE;
            END IF;
            EXIT WHEN obstacle IS NULL;
        END IF;
        obstacle := obstacle
            || coalesce('; changes are held back for standby ' || streams_catalog.awaited_standby(), '');
        IF clock_timestamp() >= began + timeout THEN
            RAISE lock_not_available USING
                MESSAGE = format('wait_for_sync timed out after %s: %s', timeout, obstacle),
                HINT = 'Call it again with a longer timeout, or see the bottleneck in dba_streams_status.';
        ELSIF clock_timestamp() >= next_notice THEN
            RAISE NOTICE 'waiting for %',
                concat('SCN ' || CASE far_targets WHEN '{}' THEN target END || ': ', obstacle);
            next_notice := clock_timestamp() + '5 s';
            PERFORM streams_catalog.request_retry();
        END IF;
        -- What follows a long copy may be short.
        PERFORM streams_catalog.pause(coalesce(since, began));
    END LOOP;
END
$$;
COMMENT ON FUNCTION streams_adm.wait_for_sync IS
    'At the source: returns once all that committed before the call is applied at the destination, or at all of them.';
