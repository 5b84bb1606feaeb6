-- The views of captures.

-- The last three are set for a downstream capture: see runtime/capture_counters.h.
CREATE FUNCTION streams_catalog.capture_counters(
    OUT process_id int, OUT pid int, OUT number int, OUT startup_time timestamptz, OUT state text,
    OUT captured bigint, OUT capture_time timestamptz, OUT scanned_scn pg_lsn, OUT captured_commit_time timestamptz,
    OUT enqueued bigint, OUT enqueue_time timestamptz, OUT enqueued_scn pg_lsn, OUT enqueued_commit_time timestamptz,
    OUT elapsed_capture_time bigint, OUT elapsed_enqueue_time bigint, OUT elapsed_redo_wait_time bigint,
    OUT elapsed_pause_time bigint, OUT state_changed_time timestamptz, OUT enqueued_bytes bigint,
    OUT available_scn pg_lsn, OUT restart_scn pg_lsn, OUT change_scn pg_lsn)
    RETURNS SETOF record LANGUAGE c AS 'MODULE_PATHNAME', 'list_capture_counters';

CREATE VIEW @extschema@.dba_capture AS
SELECT p.name AS capture_name, p.queue_name, p.queue_owner, p.rule_set_name, p.rule_set_owner,
       p.user_name AS capture_user, greatest(c.start_scn, stand.first_scn) AS start_scn, p.status,
       greatest(w.scanned_scn, stand.enqueued_scn, stand.slot_scn) AS captured_scn,
       stand.acked_scn AS applied_scn,
       stand.first_scn, c.source_database, l.system_id AS source_dbid,
       p.negative_rule_set_name, p.negative_rule_set_owner,
       coalesce(stand.restart_lsn, far.restart_scn) AS required_checkpoint_scn, p.status_change_time, p.error_number,
       p.error_message,
       stand.enqueued_scn AS last_enqueued_scn,
       trim_scale(round(extract(epoch FROM c.retention) / 86400, 10)) AS checkpoint_retention_time,
       p.sqlstate, p.error_date, p.failures, p.retry_time, coalesce(stand.slot_name, d.object_name) AS slot_name,
       CASE WHEN d.process_id IS NULL THEN 'LOCAL' ELSE 'DOWNSTREAM' END AS capture_type,
       CASE WHEN d.process_id IS NULL THEN 'NO' ELSE 'YES' END AS use_database_link
FROM streams_catalog.named_process p
LEFT JOIN streams_catalog.downstream d USING (process_id)
JOIN streams_catalog.capture c USING (process_id)
JOIN streams_catalog.capture_position stand USING (process_id)
LEFT JOIN (SELECT process_id, max(scanned_scn) AS scanned_scn FROM streams_catalog.workers() GROUP BY process_id) w
    USING (process_id)
LEFT JOIN streams_catalog.capture_counters() AS far USING (process_id)
LEFT JOIN streams_catalog.lane l ON l.capture_id = c.process_id;
COMMENT ON VIEW @extschema@.dba_capture IS 'Each capture: its configuration, status, positions and last error';

CREATE VIEW @extschema@.dba_capture_parameters AS
SELECT process_name AS capture_name, parameter, value, set_by_user
FROM streams_catalog.parameter_value WHERE streams_type = 'CAPTURE';
COMMENT ON VIEW @extschema@.dba_capture_parameters IS 'Every parameter of each capture, set or not';

CREATE VIEW @extschema@.dba_capture_builds AS
SELECT first_scn, streams_catalog.role_name(owner) AS owner, build_time, expiry_time,
       CASE WHEN wal_status <> 'lost' AND restart_lsn IS NOT NULL THEN 'USABLE' ELSE 'LOST' END AS status,
       CASE WHEN restart_lsn IS NOT NULL THEN (pg_current_wal_lsn() - restart_lsn)::bigint END AS wal_bytes,
       build.slot_name
FROM streams_catalog.build LEFT JOIN pg_replication_slots slot ON slot.slot_name = build.slot_name;
COMMENT ON VIEW @extschema@.dba_capture_builds IS
    'The start points that capture_adm.build has made, and the WAL they hold';


CREATE VIEW @extschema@."v$streams_capture" AS
SELECT pid AS sid, number AS "capture#", name AS capture_name, startup_time, state,
       captured AS total_messages_captured, capture_time, scanned_scn AS capture_message_number,
       captured_commit_time AS capture_message_create_time,
       enqueued AS total_messages_enqueued, enqueue_time, enqueued_scn AS enqueue_message_number,
       enqueued_commit_time AS enqueue_message_create_time,
       CASE WHEN process_id IN (SELECT process_id FROM streams_catalog.downstream) THEN available_scn
            ELSE pg_current_wal_flush_lsn() END AS available_message_number,
       elapsed_capture_time, elapsed_enqueue_time, elapsed_redo_wait_time, elapsed_pause_time, state_changed_time,
       enqueued_bytes AS total_bytes_enqueued
FROM streams_catalog.capture_counters() JOIN streams_catalog.process USING (process_id);
COMMENT ON VIEW @extschema@."v$streams_capture" IS 'What each running capture is doing, and has done since it started';

-- A heartbeat that is overdue counts as lag too. The lag is the slowest apply's or, with no apply here, the fastest
-- propagation's.
CREATE VIEW @extschema@.dba_streams_heartbeat AS
SELECT DISTINCT ON (source_database)
       source_database, beat_time, greatest(arrival_time - beat_time, clock_timestamp() - beat_time - every) AS lag,
       arrival_time, every, scn, streams_type, name AS streams_name
FROM (SELECT DISTINCT ON (process_id, source_database) * FROM streams_catalog.beat_arrival
      ORDER BY process_id, source_database, arrival_time DESC) AS newest
JOIN streams_catalog.process USING (process_id)
WHERE every > '0' AND (streams_type = 'APPLY' OR NOT EXISTS (
    SELECT FROM streams_catalog.capture WHERE capture.source_database = newest.source_database))
ORDER BY source_database, streams_type, CASE streams_type WHEN 'APPLY' THEN beat_time END, beat_time DESC;
COMMENT ON VIEW @extschema@.dba_streams_heartbeat IS 'The newest beat that has come from each source, and the lag';
