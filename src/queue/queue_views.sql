-- The views of queues.

CREATE VIEW @extschema@.dba_queues AS
SELECT streams_catalog.role_name(q.owner) AS owner, q.name, q.queue_table, q.queue_id AS qid,
       CASE WHEN q.enqueue_enabled THEN 'YES' ELSE 'NO' END AS enqueue_enabled,
       CASE WHEN q.dequeue_enabled THEN 'YES' ELSE 'NO' END AS dequeue_enabled, q.user_comment,
       coalesce(sum(live.memory_bytes), 0)::bigint AS memory_bytes,
       coalesce(sum(live.spilled_bytes), 0)::bigint AS spilled_bytes,
       coalesce(sum(live.stored_bytes), 0)::bigint AS stored_bytes
FROM streams_catalog.queue q
LEFT JOIN streams_catalog.lanes() live USING (queue_id)
GROUP BY q.queue_id;
COMMENT ON VIEW @extschema@.dba_queues IS 'Each queue, and how much it holds in memory and on disk';
