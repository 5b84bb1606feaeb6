-- dba_streams_status.
--
-- A stream's stages lie in two databases, and each can look healthy while the data differs. This view puts a stream's
-- local stages and the next database's own report in one row, and names the stage that holds it up.
--
-- It shows OK only if nothing is known that could leave the tables unequal: see status_of_tables.sql. It stores
-- nothing.

CREATE FUNCTION streams_catalog.seconds_since(moment timestamptz) RETURNS numeric STRICT LANGUAGE sql
RETURN greatest(0, round(extract(epoch FROM clock_timestamp() - moment), 3));

CREATE VIEW streams_catalog.stage AS
SELECT p.process_id, p.streams_type, p.name, p.error_message, p.error_date, p.status_change_time,
       CASE p.status WHEN 'ENABLED' THEN p.retry_time END AS retry_time,
       -- A clone that waits for its link, and a propagation that waits for a set-up, will start by themselves.
       CASE WHEN p.status = 'DISABLED' AND EXISTS (
                SELECT FROM streams_catalog.live_split
                WHERE cloned_capture_id = p.process_id AND is_automatic AND NOT was_link_up
                UNION ALL
                SELECT FROM streams_catalog.destination WHERE propagation_id = p.process_id AND is_paused) THEN 'PAUSED'
            WHEN p.status <> 'ENABLED' THEN p.status
            WHEN NOT current_setting('pg_streams.enabled')::boolean
              OR streams_catalog.job_obstacle(p.process_id) IS NOT NULL THEN 'DISABLED'
            WHEN p.failures > 0 THEN 'RETRYING'
            WHEN NOT CASE p.streams_type WHEN 'CAPTURE' THEN enqueue_enabled ELSE dequeue_enabled END
              OR job.window_start > clock_timestamp()
              OR p.process_id IN (SELECT capture_id FROM streams_catalog.counted_lane WHERE paused) THEN 'PAUSED'
            WHEN p.process_id IN (SELECT process_id FROM streams_catalog.workers() WHERE pid IS NOT NULL) THEN 'RUNNING'
            ELSE 'STARTING' END AS state
FROM streams_catalog.process p
JOIN streams_catalog.queue USING (queue_id)
LEFT JOIN streams_catalog.propagation USING (process_id)
LEFT JOIN streams_catalog.job USING (job_id);

-- How a propagation or an apply stands in a lane. `waited` is how long the oldest change that it lacks has been here.
CREATE TYPE streams_catalog.reader_report AS (
    streams_type text, name text, state text, scn pg_lsn, is_behind boolean, waited numeric, queued_errors bigint,
    error_message text, error_date timestamptz, status_of_tables text, retry_time timestamptz, blocking_pid int);

CREATE FUNCTION streams_catalog.report_on_reader(lane int, reader int, source_scn pg_lsn DEFAULT NULL)
RETURNS streams_catalog.reader_report LANGUAGE sql AS $$
    SELECT streams_type, name, state, subscription.scn, oldest.arrival IS NOT NULL,
           coalesce(streams_catalog.seconds_since(oldest.arrival), 0),
           CASE streams_type WHEN 'APPLY' THEN
               (SELECT count(*) FROM streams_catalog.apply_error WHERE process_id = reader) END,
           coalesce(stage.error_message, queued.summary, tables.message), coalesce(error_date, queued.creation_time),
           tables.status, stage.retry_time,
           (SELECT (pg_blocking_pids(pid))[1] FROM streams_catalog.workers() AS worker JOIN pg_stat_activity USING (pid)
            WHERE worker.process_id = reader AND wait_event_type = 'Lock')
    FROM streams_catalog.stage
    LEFT JOIN streams_catalog.subscription ON (subscription.lane_id, subscription.process_id) = (lane, reader)
    LEFT JOIN (SELECT summary, creation_time FROM streams_catalog.apply_error
               WHERE process_id = reader ORDER BY error_id DESC LIMIT 1) AS queued ON true,
    LATERAL (SELECT coalesce(
        (SELECT stored_time FROM streams_catalog.stored_batch
         WHERE lane_id = lane AND end_scn > subscription.scn AND messages > 0 ORDER BY log_offset LIMIT 1),
        (SELECT oldest_enqueue_time FROM streams_catalog.subscriber_counters()
         WHERE (lane_id, process_id) = (lane, reader) AND in_log > 0))) AS oldest (arrival),
    streams_catalog.status_of_tables(reader, source_scn) AS tables
    WHERE stage.process_id = reader
$$;

CREATE FUNCTION streams_catalog.bare_report(state text, error_message text DEFAULT NULL)
RETURNS streams_catalog.reader_report LANGUAGE sql
RETURN (NULL, NULL, state, NULL, NULL, NULL, NULL, error_message,
        CASE WHEN error_message IS NOT NULL THEN clock_timestamp() END, NULL, NULL,
        NULL)::streams_catalog.reader_report;

-- The apply that is worst off in the lane that describe_lane described; NULL if the lane has not arrived here yet.
CREATE FUNCTION streams_catalog.status_answer(request jsonb) RETURNS jsonb LANGUAGE sql AS $$
    SELECT to_jsonb(CASE report.streams_type WHEN 'APPLY' THEN report
                                             WHEN 'PROPAGATION' THEN streams_catalog.bare_report('FORWARDED')
                                             ELSE streams_catalog.bare_report('MISSING') END)
    FROM streams_catalog.described_lane(request) AS lane
    LEFT JOIN streams_catalog.wanted_subscription AS reader ON reader.lane_id = lane.lane_id,
    streams_catalog.report_on_reader(lane.lane_id, reader.process_id, (request ->> 'start_scn')::pg_lsn) AS report
    ORDER BY report.streams_type, report.queued_errors > 0 OR report.state = 'ABORTED' DESC,
             report.status_of_tables IS DISTINCT FROM 'FAILED',
             array_position('{DISABLED,RETRYING}', report.state), report.status_of_tables, report.waited DESC,
             report.state = 'RUNNING'
    LIMIT 1
$$;

CREATE FUNCTION streams_catalog.receiver_status(request jsonb) RETURNS jsonb LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.check_may_enqueue(
        (SELECT queue FROM streams_catalog.queue WHERE identity = (request ->> 'queue')::uuid));
    RETURN streams_catalog.status_answer(request);
END
$$;

-- The apply at the end of a lane's reader. A link is tried only while its propagation finds it working.
CREATE FUNCTION streams_catalog.report_on_apply(lane int, reader_id int, reader streams_catalog.reader_report)
RETURNS streams_catalog.reader_report LANGUAGE plpgsql AS $$
DECLARE
    source_scn pg_lsn := (SELECT pg_current_wal_insert_lsn() FROM streams_catalog.lane
                          WHERE lane_id = report_on_apply.lane
                            AND capture_id IN (SELECT process_id FROM streams_catalog.local_capture));
    answer jsonb;
BEGIN
    IF reader_id IS NULL THEN
        RETURN streams_catalog.bare_report('MISSING');
    ELSIF reader.streams_type = 'APPLY' THEN
        RETURN reader;
    END IF;
    SELECT CASE WHEN link_name IS NULL THEN streams_catalog.status_answer(request)
                ELSE streams_catalog.probe_link(
                    streams_catalog.find_link(link_name), run_as,
                    'SELECT streams_catalog.receiver_status($1::jsonb)', request::text)::jsonb END
    INTO answer
    FROM streams_catalog.propagation JOIN streams_catalog.process USING (process_id),
         streams_catalog.describe_lane(lane, destination_identity, source_scn, NULL) AS request
    WHERE process_id = reader_id AND destination_identity IS NOT NULL AND request IS NOT NULL
      AND (link_name IS NULL OR reader.state IN ('RUNNING', 'PAUSED'));
    RETURN jsonb_populate_record(streams_catalog.bare_report('UNKNOWN'), coalesce(answer, '{}'));
EXCEPTION WHEN OTHERS THEN
    RETURN streams_catalog.bare_report('UNKNOWN', SQLERRM);
END
$$;

-- The propagations whose destination's tables are not all copied.
CREATE VIEW streams_catalog.unfinished_copy AS
SELECT d.propagation_id, link_name, worker.status = 'ABORTED' AS has_aborted, worker.error_date,
       coalesce(worker.error_message, failed.error_message) AS error_message,
       CASE WHEN worker.status = 'ABORTED' OR failed.copy_id IS NOT NULL THEN 'ABORTED'
            WHEN worker.failures > 0 THEN 'RETRYING' ELSE 'RUNNING' END AS state
FROM streams_catalog.destination d
LEFT JOIN streams_catalog.process worker ON process_id = worker_id
LEFT JOIN LATERAL (SELECT * FROM streams_catalog.table_copy c WHERE c.propagation_id = d.propagation_id
                   AND status = 'ERROR' ORDER BY copy_id LIMIT 1) AS failed ON true
WHERE failed.copy_id IS NOT NULL
   OR d.propagation_id IN (SELECT propagation_id FROM streams_catalog.operation WHERE step <> 'DONE');

-- A row for each lane and subscriber, and one for each lane with no subscriber or process with no lane.
CREATE VIEW streams_catalog.stream AS
SELECT lane_id, capture_id, process_id AS reader_id
FROM streams_catalog.open_lane AS lane LEFT JOIN streams_catalog.wanted_subscription USING (lane_id)
WHERE (process_id IS NOT NULL OR NOT EXISTS (
    SELECT FROM streams_catalog.live_split s WHERE lane.capture_id IN (s.capture_id, s.cloned_capture_id)))
  -- The sender's row tells of that apply too.
  AND NOT EXISTS (
    SELECT FROM streams_catalog.inward_propagation sender JOIN streams_catalog.propagation USING (process_id)
    JOIN streams_catalog.apply ON apply.process_id = wanted_subscription.process_id
    WHERE (local_queue_id, sender.source_database) = (lane.queue_id, lane.source_database))
  AND NOT EXISTS (
    SELECT FROM streams_catalog.remote_sender JOIN streams_catalog.propagation USING (process_id)
    WHERE local_queue_id = lane.queue_id AND streams_catalog.is_remote(wanted_subscription.process_id))
UNION ALL
SELECT NULL, process_id, NULL FROM streams_catalog.capture
WHERE parent_id IS NULL AND NOT EXISTS (SELECT FROM streams_catalog.lane WHERE capture_id = process_id)
UNION ALL
SELECT NULL, NULL, process_id FROM streams_catalog.process
WHERE streams_type IN ('PROPAGATION', 'APPLY')
  AND process_id NOT IN (SELECT process_id FROM streams_catalog.wanted_subscription)
  AND NOT (streams_catalog.is_remote(process_id) AND queue_id IN (
      SELECT local_queue_id FROM streams_catalog.propagation WHERE local_queue_id IS NOT NULL));

-- What feeds each stream: a capture here, or a remote sender, which is known only by its connection and its heartbeats.
CREATE VIEW streams_catalog.stream_feed AS
SELECT stream.*, coalesce(lane.source_database, capture.source_database, apply.source_database) AS source_database,
       stage.name AS capture_name, coalesce(stage.state, 'UNKNOWN') AS capture_state,
       coalesce(stage.error_message, trouble) AS error_message, trouble IS NOT NULL AS has_trouble,
       downstream.process_id IS NOT NULL AND (published IS NULL OR downstream.waiting_for IS NOT NULL) AS is_publishing,
       stage.error_date, stage.retry_time, lane.origin ->> 'propagation' AS sender_name,
       CASE WHEN stream.capture_id IS NOT NULL THEN NULL
            WHEN live.publisher_pid IN (SELECT pid FROM pg_stat_activity) THEN 'CONNECTED'
            ELSE 'DISCONNECTED' END AS sender_state,
       greatest(counters.scanned_scn, live.enqueued_scn, stand.slot_scn) AS reached_scn,
       CASE WHEN stream.capture_id IS NULL THEN live.enqueued_scn WHEN downstream.process_id IS NULL
            THEN pg_current_wal_flush_lsn() ELSE counters.available_scn END AS newest_scn,
       coalesce(pg_current_wal_flush_lsn() - stand.restart_lsn, counters.available_scn - counters.restart_scn)::bigint
           AS wal_held_bytes,
       CASE WHEN stream.capture_id IS NULL THEN (
                SELECT streams_catalog.seconds_since(max(beat_time + every)) FROM streams_catalog.beat_arrival beat
                WHERE beat.process_id = reader_id AND beat.source_database = lane.source_database AND every > '0')
            WHEN stage.state IN ('DISABLED', 'ABORTED') THEN streams_catalog.seconds_since(stage.status_change_time)
            WHEN counters.state IS NULL
                THEN streams_catalog.seconds_since(coalesce(subscription.update_time, stage.status_change_time))
            WHEN counters.state = 'WAITING FOR REDO' THEN 0
            -- The longer of the time that it has been busy, and the age of the transactions that it is reading.
            ELSE greatest(streams_catalog.seconds_since(state_changed_time),
                          CASE WHEN capture_time > clock_timestamp() - interval '1 s'
                               THEN streams_catalog.seconds_since(captured_commit_time) END) END AS waited
FROM streams_catalog.stream
LEFT JOIN streams_catalog.lane USING (lane_id)
LEFT JOIN streams_catalog.counted_lane live USING (lane_id)
LEFT JOIN streams_catalog.subscription ON (subscription.lane_id, subscription.process_id) = (stream.lane_id, reader_id)
LEFT JOIN streams_catalog.apply ON apply.process_id = reader_id
LEFT JOIN streams_catalog.capture ON capture.process_id = stream.capture_id
LEFT JOIN streams_catalog.downstream ON downstream.process_id = stream.capture_id
LEFT JOIN streams_catalog.stage ON stage.process_id = stream.capture_id
LEFT JOIN streams_catalog.capture_position stand ON stand.process_id = stream.capture_id
LEFT JOIN streams_catalog.capture_counters() counters ON counters.process_id = stream.capture_id;

CREATE FUNCTION streams_catalog.stream_status() RETURNS TABLE (
    source_database text, destination_database text, status text, bottleneck text, lag_seconds numeric,
    lag_bytes bigint, wal_held_bytes bigint, capture_name text, capture_state text, propagation_name text,
    propagation_state text, apply_name text, apply_state text, queued_errors bigint, error_message text,
    error_date timestamptz, db_link text, next_retry_time timestamptz, apply_blocked_by int, cut_over_status text)
LANGUAGE streams_admin AS $$
#variable_conflict use_column
DECLARE
    tolerated_seconds constant numeric := 5;
    blocked constant text[] := '{ABORTED,DISABLED,MISSING,RETRYING}';
    standby text := streams_catalog.awaited_standby();
    is_standby_away boolean := standby NOT IN (SELECT slot_name FROM pg_replication_slots WHERE active);
BEGIN
    IF pg_is_in_recovery() THEN
        RETURN;
    END IF;
    RETURN QUERY
    WITH feed AS MATERIALIZED (TABLE streams_catalog.stream_feed)
    SELECT feed.source_database,
           CASE WHEN far.link_name IS NOT NULL THEN far.link_name
                WHEN reader.streams_type = 'APPLY' OR way.local_queue_id IS NOT NULL THEN streams_catalog.global_name()
                ELSE coalesce(way.destination_database, way.link_name) END,
           CASE WHEN 'ABORTED' = ANY (states) OR apply.queued_errors > 0 OR apply.status_of_tables = 'FAILED'
                    OR has_trouble THEN 'FAILED'
                WHEN states && '{DISABLED,MISSING}' THEN 'STOPPED'
                WHEN 'RETRYING' = ANY (states) THEN 'RETRYING'
                WHEN copy.state IS NOT NULL THEN 'COPYING'
                WHEN apply.status_of_tables IS NOT NULL THEN apply.status_of_tables
                WHEN lag >= tolerated_seconds OR is_publishing THEN 'BEHIND'
                WHEN apply.state = 'UNKNOWN' OR sender_state = 'DISCONNECTED' THEN 'UNKNOWN'
                ELSE 'OK' END,
           -- A stage holds up those before it, so the last one to be in trouble is the cause.
           CASE WHEN apply.state = ANY (blocked) OR apply.queued_errors > 0 THEN 'APPLY'
                WHEN reader.state = ANY (blocked) THEN 'PROPAGATION'
                WHEN feed.capture_state = ANY (blocked) OR has_trouble THEN 'CAPTURE'
                WHEN sender_state = 'DISCONNECTED' THEN 'UPSTREAM'
                WHEN standby IS NOT NULL AND (lag >= tolerated_seconds OR is_standby_away) THEN 'STANDBY ' || standby
                WHEN copy.state IS NOT NULL OR apply.status_of_tables IN ('FAILED', 'COPYING') THEN 'COPY'
                WHEN is_publishing THEN 'CAPTURE'
                WHEN lag < tolerated_seconds THEN NULL
                WHEN apply.waited * 2 >= lag THEN 'APPLY'
                WHEN reader.waited * 2 >= lag THEN 'PROPAGATION'
                WHEN capture_id IS NULL THEN 'UPSTREAM'
                ELSE 'CAPTURE' END,
           CASE WHEN lag > 0 OR feed.waited IS NOT NULL OR sender_state = 'CONNECTED' THEN lag END,
           (greatest(newest_scn, done_scn) - done_scn)::bigint,
           feed.wal_held_bytes, feed.capture_name, feed.capture_state,
           CASE reader.streams_type WHEN 'PROPAGATION' THEN reader.name ELSE sender_name END,
           CASE reader.streams_type WHEN 'PROPAGATION' THEN reader.state ELSE sender_state END,
           apply.name, apply.state, apply.queued_errors, error.message, error.moment,
           coalesce(way.link_name, far.link_name),
           least(feed.retry_time, reader.retry_time, apply.retry_time), apply.blocking_pid,
           (SELECT state FROM streams_catalog.cut_over ORDER BY start_time DESC LIMIT 1)
    FROM feed
    LEFT JOIN streams_catalog.propagation way ON way.process_id = reader_id
    LEFT JOIN (SELECT process_id, min(link_name) FROM streams_catalog.remote_sender GROUP BY process_id
               UNION ALL SELECT process_id, link_name FROM streams_catalog.remote_apply) AS far (process_id, link_name)
        ON far.process_id = reader_id
    LEFT JOIN streams_catalog.unfinished_copy copy ON copy.propagation_id = reader_id
    CROSS JOIN streams_catalog.report_on_reader(lane_id, reader_id) AS reader
    CROSS JOIN streams_catalog.report_on_apply(lane_id, reader_id, reader) AS apply
    CROSS JOIN LATERAL (
        SELECT ARRAY[feed.capture_state, reader.state, apply.state, copy.state],
               greatest(feed.waited, reader.waited, apply.waited),
               CASE WHEN apply.is_behind THEN apply.scn
                    WHEN reader.is_behind THEN greatest(reader.scn, apply.scn)
                    WHEN reader_id IS NOT NULL THEN reached_scn END) AS whole (states, lag, done_scn)
    LEFT JOIN LATERAL (
        SELECT * FROM (VALUES (feed.error_message, feed.error_date), (reader.error_message, reader.error_date),
                              (apply.error_message, apply.error_date), (copy.error_message, copy.error_date)
        ) AS each_stage (message, moment)
        WHERE message IS NOT NULL ORDER BY moment DESC NULLS LAST LIMIT 1) AS error ON true
    ORDER BY 1, 2, reader.name;
END
$$;

CREATE VIEW @extschema@.dba_streams_status AS SELECT * FROM streams_catalog.stream_status();
COMMENT ON VIEW @extschema@.dba_streams_status IS
    'Each stream: whether it is healthy, how far behind it is, and which stage holds it up';
