-- The views of applies' parameters and running processes.

CREATE VIEW @extschema@.dba_apply_parameters AS
SELECT process_name AS apply_name, parameter, value, set_by_user
FROM streams_catalog.parameter_value
WHERE streams_type = 'APPLY';
COMMENT ON VIEW @extschema@.dba_apply_parameters IS 'Each parameter of each apply, set or not';

CREATE FUNCTION streams_catalog.apply_counters(
    OUT process_id int, OUT pid int, OUT number int, OUT startup_time timestamptz,
    OUT dequeued_messages bigint, OUT dequeued_bytes bigint, OUT dequeue_time timestamptz, OUT dequeued_scn pg_lsn,
    OUT dequeued_commit_time timestamptz, OUT late_messages bigint,
    OUT received bigint, OUT taken bigint, OUT errors bigint, OUT ignored bigint,
    OUT row_waits bigint, OUT commit_waits bigint)
    RETURNS SETOF record LANGUAGE c AS 'MODULE_PATHNAME', 'list_apply_counters';

-- A server that has been dismissed keeps its counts, and has no pid.
CREATE FUNCTION streams_catalog.apply_servers(
    OUT process_id int, OUT number int, OUT server_id int, OUT pid int, OUT state text,
    OUT commit_scn pg_lsn, OUT awaited_scn pg_lsn, OUT assigned bigint, OUT rollbacks bigint,
    OUT applied_messages bigint, OUT apply_time timestamptz, OUT applied_scn pg_lsn,
    OUT applied_commit_time timestamptz)
    RETURNS SETOF record LANGUAGE c AS 'MODULE_PATHNAME', 'list_apply_servers';

CREATE VIEW streams_catalog.running_apply AS
SELECT counters.*, process.name, servers.*
FROM streams_catalog.apply_counters() AS counters
JOIN streams_catalog.process USING (process_id),
LATERAL (SELECT CASE WHEN counters.startup_time IS NULL THEN 'INITIALIZING'
                     WHEN bool_or(commit_scn IS NOT NULL) THEN 'APPLYING' ELSE 'IDLE' END AS state,
                sum(assigned)::bigint AS assigned, sum(rollbacks)::bigint AS rollbacks,
                count(s.pid) FILTER (WHERE server_id > 0)::int AS server_count,
                max(apply_time) AS apply_time, max(applied_scn) AS applied_scn,
                max(applied_commit_time) AS applied_commit_time
         FROM streams_catalog.apply_servers() AS s WHERE s.process_id = counters.process_id) AS servers;

CREATE VIEW @extschema@."v$streams_apply_reader" AS
SELECT pid AS sid, number AS "apply#", name AS apply_name,
       CASE state WHEN 'APPLYING' THEN 'SCHEDULE MESSAGES' ELSE state END AS state,
       dequeued_messages AS total_messages_dequeued, dequeue_time, dequeued_scn AS dequeued_message_number,
       dequeued_commit_time AS dequeued_message_create_time, dequeued_bytes AS capture_bytes_received,
       late_messages AS total_lcrs_with_dep
FROM streams_catalog.running_apply;
COMMENT ON VIEW @extschema@."v$streams_apply_reader" IS 'What each running apply has read since it started';

CREATE VIEW @extschema@."v$streams_apply_coordinator" AS
SELECT pid AS sid, state, number AS "apply#", name AS apply_name, taken - errors AS total_applied,
       row_waits AS total_wait_deps, commit_waits AS total_wait_commits, assigned AS total_assigned,
       received AS total_received, ignored AS total_ignored, rollbacks AS total_rollbacks, errors AS total_errors,
       progress.update_time AS lwm_time, progress.low_scn AS lwm_message_number,
       progress.commit_time AS lwm_message_create_time,
       apply_time AS hwm_time, applied_scn AS hwm_message_number, applied_commit_time AS hwm_message_create_time,
       startup_time, server_count AS active_server_count
FROM streams_catalog.running_apply
LEFT JOIN streams_catalog.progress USING (process_id);
COMMENT ON VIEW @extschema@."v$streams_apply_coordinator" IS
    'The transactions that each running apply has handled since it started';

CREATE VIEW @extschema@."v$streams_apply_server" AS
SELECT pid AS sid, number AS "apply#", name AS apply_name, server_id, state, commit_scn AS commitscn,
       awaited_scn AS dep_commitscn, assigned AS total_assigned, rollbacks AS total_rollbacks,
       applied_messages AS total_messages_applied, apply_time, applied_scn AS applied_message_number,
       applied_commit_time AS applied_message_create_time
FROM streams_catalog.apply_servers()
JOIN streams_catalog.process USING (process_id)
WHERE pid IS NOT NULL;
COMMENT ON VIEW @extschema@."v$streams_apply_server" IS 'What each apply server is doing; server 0 is the coordinator';
