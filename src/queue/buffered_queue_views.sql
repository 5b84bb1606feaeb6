-- The live counters of queues. They begin when the server starts, and elapsed times are in hundredths of a second.

CREATE FUNCTION streams_catalog.lane_counters(
    OUT lane_id int, OUT startup_time timestamptz, OUT publisher_pid int, OUT enqueued bigint, OUT in_log bigint,
    OUT in_files bigint, OUT ever_spilled bigint, OUT oldest_enqueue_time timestamptz,
    OUT last_enqueue_time timestamptz, OUT enqueue_us bigint, OUT received_bytes bigint, OUT wire_bytes bigint,
    OUT unpickle_us bigint)
    RETURNS SETOF record LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION streams_catalog.subscriber_counters(
    OUT lane_id int, OUT process_id int, OUT in_log bigint, OUT unread bigint, OUT oldest_enqueue_time timestamptz,
    OUT dequeued bigint, OUT last_dequeue_time timestamptz)
    RETURNS SETOF record LANGUAGE c AS 'MODULE_PATHNAME';

CREATE VIEW streams_catalog.counted_lane AS
SELECT lane.lane_id, lane.queue_id, streams_catalog.role_name(queue.owner) AS queue_schema, queue.name AS queue_name,
       queue.enqueue_enabled, lane.capture_id, lane.source_database, lane.sender, lane.origin,
       live.memory_bytes, live.spilled_bytes + live.stored_bytes AS disk_bytes, live.enqueued_scn, live.paused,
       greatest(live.acked_scn, live.released_scn) AS acked_scn,
       counted.startup_time, counted.publisher_pid, counted.enqueued, counted.in_log + stored.messages AS held,
       counted.in_files + stored.messages AS on_disk, counted.ever_spilled, counted.oldest_enqueue_time,
       counted.last_enqueue_time, counted.enqueue_us, counted.received_bytes, counted.wire_bytes, counted.unpickle_us
FROM streams_catalog.lane
JOIN streams_catalog.queue USING (queue_id)
JOIN streams_catalog.lanes() AS live USING (lane_id)
JOIN streams_catalog.lane_counters() AS counted USING (lane_id),
LATERAL (SELECT coalesce(sum(messages), 0) FROM streams_catalog.stored_batch b
         WHERE b.lane_id = lane.lane_id AND end_scn > coalesce(live.released_scn, '0/0')) AS stored (messages);

CREATE VIEW @extschema@.v$buffered_queues AS
SELECT queue_id, streams_catalog.role_name(owner) AS queue_schema, name AS queue_name,
       min(startup_time) AS startup_time,
       coalesce(sum(held), 0)::bigint AS num_msgs, coalesce(sum(on_disk), 0)::bigint AS spill_msgs,
       coalesce(sum(enqueued), 0)::bigint AS cnum_msgs, coalesce(sum(ever_spilled), 0)::bigint AS cspill_msgs,
       min(oldest_enqueue_time) AS oldest_msg_enqtm,
       round(coalesce(sum(enqueue_us), 0) / 1e4, 2) AS elapsed_enqueue_time,
       max(last_enqueue_time) AS last_enqueue_time,
       (SELECT max(last_dequeue_time) FROM streams_catalog.subscriber_counters() s
        WHERE s.lane_id = ANY (array_agg(l.lane_id))) AS last_dequeue_time,
       coalesce(sum(memory_bytes), 0)::bigint AS queue_size, coalesce(sum(disk_bytes), 0)::bigint AS spill_size
FROM streams_catalog.queue LEFT JOIN streams_catalog.counted_lane l USING (queue_id)
GROUP BY queue.queue_id;
COMMENT ON VIEW @extschema@.v$buffered_queues IS 'How many LCRs each queue holds, has spilled, and has ever taken';

CREATE VIEW @extschema@.v$buffered_subscribers AS
SELECT l.queue_id, l.queue_schema, l.queue_name, process_id AS subscriber_id, process.name AS subscriber_name,
       CASE WHEN streams_type = 'PROPAGATION' THEN streams_catalog.job_destination(
           true, destination_queue_owner, destination_queue_name, link_name) END AS subscriber_address,
       CASE streams_type WHEN 'PROPAGATION' THEN 'PROXY' ELSE 'SUBSCRIBER' END AS subscriber_type,
       min(l.startup_time) AS startup_time, min(subscription.scn) AS last_dequeued_num,
       sum(s.in_log + stored.messages)::bigint AS num_msgs, sum(l.enqueued)::bigint AS cnum_msgs,
       sum(s.dequeued)::bigint AS total_dequeued_msg, sum(l.ever_spilled)::bigint AS total_spilled_msg,
       sum(s.unread + stored.messages)::bigint AS message_lag, max(s.last_dequeue_time) AS last_dequeue_time,
       min(s.oldest_enqueue_time) AS oldest_msg_enqtm
FROM streams_catalog.subscription
JOIN streams_catalog.counted_lane l USING (lane_id)
JOIN streams_catalog.subscriber_counters() s USING (lane_id, process_id)
JOIN streams_catalog.process USING (process_id)
LEFT JOIN streams_catalog.propagation USING (process_id),
LATERAL (SELECT coalesce(sum(messages), 0) FROM streams_catalog.stored_batch b
         WHERE b.lane_id = l.lane_id AND end_scn > subscription.scn) AS stored (messages)
WHERE streams_type <> 'CAPTURE'
GROUP BY 1, 2, 3, 4, 5, 6, 7;
COMMENT ON VIEW @extschema@.v$buffered_subscribers IS
    'How many LCRs each propagation and apply has read and still lacks';

CREATE VIEW @extschema@.v$buffered_publishers AS
SELECT l.queue_id, queue_schema, queue_name, coalesce(capture.name, origin ->> 'propagation') AS sender_name,
       streams_catalog.job_destination(true, origin ->> 'queue_owner', origin ->> 'queue', origin ->> 'database')
           AS sender_address,
       held AS num_msgs, enqueued AS cnum_msgs, enqueued_scn AS last_enqueued_msg,
       (SELECT max(unread) FROM streams_catalog.subscriber_counters() s WHERE s.lane_id = l.lane_id) AS unbrowsed_msgs,
       on_disk AS overspilled_msgs, memory_bytes AS memory_usage, round(enqueue_us / 1e4, 2) AS elapsed_enqueue_time,
       last_enqueue_time,
       CASE WHEN NOT enqueue_enabled THEN 'IN FLOW CONTROL: QUEUE STOPPED'
            WHEN paused THEN 'IN FLOW CONTROL: OVERSPILLED MESSAGES'
            ELSE 'PUBLISHING MESSAGES' END AS publisher_state,
       source_database, streams_catalog.role_name(sender) AS sender_user
FROM streams_catalog.counted_lane l LEFT JOIN streams_catalog.process capture ON capture.process_id = capture_id;
COMMENT ON VIEW @extschema@.v$buffered_publishers IS 'Each capture and propagation that feeds a queue, by source';
