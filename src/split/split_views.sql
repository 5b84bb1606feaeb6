-- The view of splits.

-- In seconds. The manager notes behind_since about once a second; whether the lag is 0 is known at once.
CREATE VIEW streams_catalog.split_lag AS
SELECT split_id,
       CASE WHEN progress.low_scn >= live.enqueued_scn THEN 0
            ELSE greatest(0.001, round(extract(epoch FROM clock_timestamp() - behind_since), 3)) END AS lag
FROM streams_catalog.live_split
LEFT JOIN streams_catalog.progress USING (process_id)
LEFT JOIN streams_catalog.lane USING (capture_id)
LEFT JOIN streams_catalog.lanes() AS live USING (lane_id);

CREATE VIEW @extschema@.dba_streams_split_merge AS
SELECT parent.name AS original_capture_name, s.cloned_capture_name, parent.status AS original_capture_status,
       clone.status AS cloned_capture_status, s.original_name AS original_streams_name,
       s.cloned_name AS cloned_streams_name, stream.streams_type,
       CASE WHEN is_splitting THEN 'SPLIT'
            WHEN s.status = 'SPLIT DONE' AND NOT s.is_merge_requested AND t.seconds IS NULL THEN 'SPLIT'
            ELSE 'MERGE' END AS action_type,
       CASE WHEN NOT is_splitting THEN t.seconds WHEN s.is_automatic THEN threshold.number END AS action_threshold,
       CASE WHEN clone.status = 'ABORTED' THEN 'ERROR'
            WHEN s.status = 'SPLIT DONE' AND s.is_merge_requested THEN 'ABOUT TO MERGE'
            ELSE s.status END AS status,
       s.status_update_time, s.creation_time, split_lag.lag,
       CASE WHEN s.job_name IS NOT NULL THEN streams_catalog.role_name(queue.owner) END AS job_owner, s.job_name,
       CASE WHEN s.job_name IS NULL THEN NULL WHEN s.status = 'MERGE DONE' THEN 'COMPLETED'
            WHEN s.status = 'ERROR' OR clone.status = 'ABORTED' THEN 'BROKEN'
            WHEN s.status = 'MERGING' THEN 'RUNNING' ELSE 'SCHEDULED' END AS job_state,
       coalesce(clone.error_number, s.error_number) AS error_number,
       coalesce(clone.error_message, s.error_message) AS error_message,
       coalesce(clone.sqlstate, s.sqlstate) AS sqlstate, cloned_queue.name AS cloned_queue_name, s.schedule_name,
       CASE WHEN s.is_automatic THEN 'YES' ELSE 'NO' END AS automatic
FROM streams_catalog.split s
JOIN streams_catalog.process stream USING (process_id)
JOIN streams_catalog.queue USING (queue_id)
JOIN streams_catalog.merge_threshold t USING (split_id)
LEFT JOIN streams_catalog.split_lag USING (split_id)
JOIN streams_catalog.process parent ON parent.process_id = s.capture_id
JOIN streams_catalog.parameter_value threshold
    ON threshold.process_id = s.capture_id AND threshold.parameter = 'SPLIT_THRESHOLD'
LEFT JOIN streams_catalog.process clone ON clone.process_id = s.cloned_capture_id
LEFT JOIN streams_catalog.queue cloned_queue ON cloned_queue.queue_id = s.cloned_queue_id,
LATERAL (SELECT s.status IN ('NONSPLITTABLE', 'SPLITTING', 'ERROR')) AS stage (is_splitting);
COMMENT ON VIEW @extschema@.dba_streams_split_merge IS
    'Each stream that is split off, that should be but cannot, or that was merged lately';
