-- The views of jobs, and the live counters of both ends of propagations.

CREATE FUNCTION streams_catalog.sender_counters(
    OUT process_id int, OUT since timestamptz, OUT messages bigint, OUT bytes bigint, OUT wire_bytes bigint,
    OUT max_batch_bytes bigint, OUT dequeue_us bigint, OUT rule_us bigint, OUT pickle_us bigint, OUT sending_us bigint,
    OUT high_water_mark pg_lsn, OUT last_commit_time timestamptz, OUT last_send_time timestamptz,
    OUT is_sending boolean, OUT is_refused boolean)
    RETURNS SETOF record LANGUAGE c AS 'MODULE_PATHNAME';

-- Each propagation's counters, over all its lanes.
CREATE VIEW streams_catalog.sender_total AS
SELECT d.process_id, coalesce(sum(messages), 0)::bigint AS messages, coalesce(sum(bytes), 0)::bigint AS bytes,
       coalesce(sum(wire_bytes), 0)::bigint AS wire_bytes, coalesce(max(max_batch_bytes), 0) AS max_batch_bytes,
       coalesce(sum(dequeue_us), 0) AS dequeue_us, coalesce(sum(rule_us), 0) AS rule_us,
       coalesce(sum(pickle_us), 0) AS pickle_us, coalesce(sum(sending_us), 0) AS sending_us,
       min(high_water_mark) AS high_water_mark, max(last_send_time) AS last_send_time,
       (array_agg(last_commit_time ORDER BY last_send_time DESC NULLS LAST))[1] AS last_commit_time,
       bool_or(is_sending) AS is_sending, bool_or(is_refused) AS is_refused
FROM streams_catalog.propagation d
LEFT JOIN streams_catalog.sender_counters() c ON c.process_id = d.process_id AND since = statistics_since
GROUP BY d.process_id;

-- Each job with its propagations' totals, and the last error of any of them.
CREATE VIEW streams_catalog.job_summary AS
SELECT job.*, 'AQ_JOB$_' || job_id AS job_name, members.*,
       CASE WHEN job.state <> 'ENABLED' THEN job.state
            WHEN window_start IS NULL THEN 'COMPLETED'
            WHEN retry_time IS NOT NULL THEN 'RETRY SCHEDULED'
            WHEN window_start <= clock_timestamp() AND pid IS NOT NULL THEN 'RUNNING'
            ELSE 'SCHEDULED' END AS phase,
       CASE WHEN job.state = 'ENABLED' AND window_start <= clock_timestamp() THEN window_start END AS current_start,
       CASE WHEN job.state = 'ENABLED' AND greatest(window_start, retry_time) > clock_timestamp()
            THEN greatest(window_start, retry_time) END AS next_run
FROM streams_catalog.job,
LATERAL (
    SELECT min(queue_owner) AS queue_owner, min(queue_name) AS queue_name,
           min(streams_catalog.job_destination(
               queue_to_queue, destination_queue_owner, destination_queue_name, link_name)) AS destination,
           string_agg(p.name, ', ' ORDER BY p.name) AS propagation_names, min(w.pid) AS pid,
           max(failures) AS failures, min(retry_time) FILTER (WHERE status = 'ENABLED') AS retry_time,
           max(error_date) AS error_date,
           (array_agg(error_message ORDER BY error_date DESC NULLS LAST, length(error_message)))[1] AS error_message,
           min(number) AS max_failures, sum(messages)::bigint AS messages, sum(bytes)::bigint AS bytes,
           sum(sending_us) AS sending_us, sum(dequeue_us) AS dequeue_us, sum(pickle_us) AS pickle_us
    FROM streams_catalog.propagation d
    JOIN streams_catalog.named_process p USING (process_id)
    JOIN streams_catalog.sender_total USING (process_id)
    JOIN streams_catalog.parameter_value v USING (process_id)
    LEFT JOIN streams_catalog.workers() w USING (process_id)
    WHERE d.job_id = job.job_id AND v.parameter = 'MAX_FAILURES') AS members;

CREATE VIEW @extschema@.dba_queue_schedules AS
SELECT queue_owner AS schema, queue_name AS qname, destination,
       start_time AS start_date, to_char(start_time, 'HH24:MI:SS') AS start_time,
       duration AS propagation_window, next_time, latency,
       CASE state WHEN 'ENABLED' THEN 'N' ELSE 'Y' END AS schedule_disabled,
       CASE phase WHEN 'RUNNING' THEN 'J' || to_char(job_id % 1000, 'FM000') END AS process_name,
       CASE phase WHEN 'RUNNING' THEN pid END AS session_id,
       last_window_start AS last_run_date, to_char(last_window_start, 'HH24:MI:SS') AS last_run_time,
       current_start AS current_start_date, to_char(current_start, 'HH24:MI:SS') AS current_start_time,
       next_run AS next_run_date, to_char(next_run, 'HH24:MI:SS') AS next_run_time,
       round(sending_us / 1e6, 3) AS total_time, messages AS total_number, bytes AS total_bytes,
       messages / (finished_windows + (current_start IS NOT NULL OR finished_windows = 0)::int) AS avg_number,
       bytes / nullif(messages, 0) AS avg_size, round(sending_us / 1e6 / nullif(messages, 0), 9) AS avg_time,
       failures, error_date AS last_error_date, to_char(error_date, 'HH24:MI:SS') AS last_error_time,
       error_message AS last_error_msg,
       round(dequeue_us / 1e4, 2) AS elapsed_dequeue_time, round(pickle_us / 1e4, 2) AS elapsed_pickle_time,
       job_name, propagation_names
FROM streams_catalog.job_summary;
COMMENT ON VIEW @extschema@.dba_queue_schedules IS 'The schedule of each job, what it has sent, and its failures';

CREATE VIEW @extschema@.dba_scheduler_jobs AS
SELECT streams_catalog.role_name(owner) AS owner, job_name, start_time AS start_date, next_time AS repeat_interval,
       'AQ$_PROPAGATION_JOB_CLASS'::text AS job_class, upper((state = 'ENABLED')::text) AS enabled, phase AS state,
       finished_windows AS run_count, failures AS failure_count,
       nullif(max_failures, 'infinity')::bigint AS max_failures,
       coalesce(current_start, last_window_start) AS last_start_date,
       last_window_end - last_window_start AS last_run_duration, next_run AS next_run_date,
       'Propagation ' || propagation_names AS comments
FROM streams_catalog.job_summary;
COMMENT ON VIEW @extschema@.dba_scheduler_jobs IS 'The jobs of propagations, and the state of each';

CREATE VIEW @extschema@.dba_propagation_parameters AS
SELECT process_name AS propagation_name, parameter, value, set_by_user
FROM streams_catalog.parameter_value WHERE streams_type = 'PROPAGATION';
COMMENT ON VIEW @extschema@.dba_propagation_parameters IS 'Each propagation''s parameters';

CREATE VIEW @extschema@.v$propagation_sender AS
SELECT p.queue_id, p.queue_owner AS queue_schema, p.queue_name, d.destination_queue_owner AS dst_queue_schema,
       d.destination_queue_name AS dst_queue_name,
       greatest(d.statistics_since, pg_postmaster_start_time()) AS startup_time, d.link_name AS dblink,
       t.high_water_mark, progress.low_scn AS acknowledgement,
       CASE job.state WHEN 'ENABLED' THEN 'SCHEDULE ENABLED' ELSE 'SCHEDULE DISABLED' END AS schedule_status,
       t.messages AS total_msgs, t.bytes AS total_bytes, round(t.dequeue_us / 1e4, 2) AS elapsed_dequeue_time,
       round(t.pickle_us / 1e4, 2) AS elapsed_pickle_time, round(t.sending_us / 1e4, 2) AS elapsed_propagation_time,
       round(t.rule_us / 1e4, 2) AS elapsed_rule_time, t.max_batch_bytes AS max_size,
       extract(epoch FROM t.last_send_time - t.last_commit_time) AS last_lcr_latency,
       t.last_commit_time AS last_lcr_creation_time, t.last_send_time AS last_lcr_propagation_time,
       d.destination_database AS dst_database_name, w.pid AS session_id, w.pid AS spid, p.name AS propagation_name,
       CASE WHEN p.status <> 'ENABLED' OR job.state IS DISTINCT FROM 'ENABLED'
            THEN 'Waiting for propagation to be enabled'
            WHEN (job.window_start <= clock_timestamp()) IS NOT TRUE THEN 'Waiting for the next window'
            WHEN p.failures > 0 THEN 'Waiting for apply database to start'
            WHEN w.pid IS NULL OR d.destination_identity IS NULL THEN 'Initializing'
            WHEN NOT queue.dequeue_enabled THEN 'Waiting for the queue to be started'
            WHEN t.is_refused THEN 'Waiting for apply to read'
            WHEN t.is_sending THEN 'Sending LCRs'
            ELSE 'Waiting on empty queue' END AS state,
       w.process_name, t.wire_bytes AS total_wire_bytes
FROM streams_catalog.named_process p
JOIN streams_catalog.propagation d USING (process_id)
JOIN streams_catalog.queue USING (queue_id)
JOIN streams_catalog.sender_total t USING (process_id)
LEFT JOIN streams_catalog.job USING (job_id)
LEFT JOIN streams_catalog.progress USING (process_id)
LEFT JOIN streams_catalog.workers() w USING (process_id);
COMMENT ON VIEW @extschema@.v$propagation_sender IS 'What each propagation has sent, and what it is doing';

CREATE VIEW @extschema@.v$propagation_receiver AS
SELECT origin ->> 'queue_owner' AS src_queue_schema, origin ->> 'queue' AS src_queue_name,
       origin ->> 'database' AS src_dbname, queue_schema AS dst_queue_schema, queue_name AS dst_queue_name,
       startup_time, enqueued_scn AS high_water_mark, acked_scn AS acknowledgement, enqueued AS total_msgs,
       round(unpickle_us / 1e4, 2) AS elapsed_unpickle_time, round(enqueue_us / 1e4, 2) AS elapsed_enqueue_time,
       backend.pid AS session_id, backend.pid AS spid, origin ->> 'propagation' AS propagation_name,
       CASE WHEN backend.pid IS NULL THEN 'Waiting for propagation sender to connect'
            WHEN NOT enqueue_enabled THEN 'Waiting for the queue to be started'
            WHEN paused THEN 'Waiting for apply to read'
            WHEN last_enqueue_time > clock_timestamp() - interval '1 s' THEN 'Receiving LCRs'
            ELSE 'Waiting for message from propagation sender' END AS state,
       source_database, received_bytes AS total_bytes, wire_bytes AS total_wire_bytes
FROM streams_catalog.counted_lane LEFT JOIN pg_stat_activity backend ON backend.pid = publisher_pid
WHERE capture_id IS NULL;
COMMENT ON VIEW @extschema@.v$propagation_receiver IS 'What has arrived of each source by each propagation';
