-- The views of propagations.

CREATE VIEW @extschema@.dba_propagation AS
SELECT p.name AS propagation_name, p.queue_owner AS source_queue_owner, p.queue_name AS source_queue_name,
       coalesce(streams_catalog.role_name(local_queue.owner), d.destination_queue_owner) AS destination_queue_owner,
       d.destination_queue_name, d.link_name AS destination_dblink,
       p.rule_set_owner, p.rule_set_name, p.negative_rule_set_owner, p.negative_rule_set_name,
       upper(d.queue_to_queue::text) AS queue_to_queue,
       CASE WHEN p.status = 'ENABLED' AND job.state IS DISTINCT FROM 'ENABLED' THEN 'DISABLED'
            ELSE p.status END AS status,
       p.error_message, p.error_date,
       o.original_propagation_name, o.original_source_queue_owner, o.original_source_queue_name,
       progress.low_scn AS acked_scn, o.auto_merge_threshold,
       p.error_number, p.sqlstate, p.failures, p.retry_time, p.status_change_time, d.destination_database
FROM streams_catalog.named_process p
JOIN streams_catalog.propagation d USING (process_id)
LEFT JOIN streams_catalog.job USING (job_id)
LEFT JOIN streams_catalog.progress USING (process_id)
LEFT JOIN streams_catalog.split_origin o USING (process_id)
LEFT JOIN streams_catalog.queue local_queue ON local_queue.queue_id = d.local_queue_id;
COMMENT ON VIEW @extschema@.dba_propagation IS 'Each propagation: its two queues, status, position and last error';
