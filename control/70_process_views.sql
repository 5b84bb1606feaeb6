-- The views of captures, propagations and applies. Oracle's columns come first, in its order; ours follow.

-- A view binds its functions and operators now, and others may be able to create objects in the extension's schema.
SET LOCAL search_path = pg_catalog, pg_temp;

-- Each process, with names in place of references.
CREATE VIEW streams_catalog.named_process AS
SELECT p.*, streams_catalog.role_name(p.run_as) AS user_name,
       q.name AS queue_name, streams_catalog.role_name(q.owner) AS queue_owner,
       positive.name AS rule_set_name, streams_catalog.role_name(positive.owner) AS rule_set_owner,
       negative.name AS negative_rule_set_name, streams_catalog.role_name(negative.owner) AS negative_rule_set_owner
FROM streams_catalog.process p
JOIN streams_catalog.queue q USING (queue_id)
LEFT JOIN streams_catalog.rule_set positive ON positive.rule_set_id = p.rule_set_id
LEFT JOIN streams_catalog.rule_set negative ON negative.rule_set_id = p.negative_rule_set_id;

-- How far each propagation and apply has come, over all its lanes.
CREATE VIEW streams_catalog.progress AS
SELECT process_id, min(scn) AS low_scn, max(scn) AS high_scn,
       max(update_time) AS update_time, max(commit_time) AS commit_time
FROM streams_catalog.subscription
GROUP BY process_id;

-- Shared memory knows nothing of a capture that has not run since the server started, but its slot does.
CREATE VIEW @extschema@.dba_capture AS
SELECT p.name AS capture_name, p.queue_name, p.queue_owner, p.rule_set_name, p.rule_set_owner,
       p.user_name AS capture_user, c.start_scn, p.status,
       greatest(w.scanned_scn, live.enqueued_scn, slot.confirmed_flush_lsn) AS captured_scn,
       coalesce(live.acked_scn, slot.confirmed_flush_lsn) AS applied_scn,
       c.first_scn, c.source_database, l.system_id AS source_dbid, p.negative_rule_set_name, p.negative_rule_set_owner,
       slot.restart_lsn AS required_checkpoint_scn, p.status_change_time, p.error_number, p.error_message,
       live.enqueued_scn AS last_enqueued_scn,
       p.sqlstate, p.error_date, p.failures, p.retry_time, slot.slot_name::text
FROM streams_catalog.named_process p
JOIN streams_catalog.capture c USING (process_id)
LEFT JOIN (SELECT process_id, max(scanned_scn) AS scanned_scn FROM streams_catalog.workers() GROUP BY process_id) w
    USING (process_id)
LEFT JOIN streams_catalog.lane l ON l.capture_id = c.process_id
LEFT JOIN streams_catalog.lanes() live USING (lane_id)
LEFT JOIN pg_replication_slots slot ON slot.slot_name = streams_catalog.slot_name(c.process_id);
COMMENT ON VIEW @extschema@.dba_capture IS 'Each capture: its configuration, status, positions and last error';

CREATE VIEW @extschema@.dba_propagation AS
SELECT p.name AS propagation_name, p.queue_owner AS source_queue_owner, p.queue_name AS source_queue_name,
       coalesce(streams_catalog.role_name(local_queue.owner), d.destination_queue_owner) AS destination_queue_owner,
       d.destination_queue_name, d.link_name AS destination_dblink,
       p.rule_set_owner, p.rule_set_name, p.negative_rule_set_owner, p.negative_rule_set_name,
       upper(d.queue_to_queue::text) AS queue_to_queue, p.status, p.error_message, p.error_date,
       progress.low_scn AS acked_scn,
       p.error_number, p.sqlstate, p.failures, p.retry_time, p.status_change_time, d.destination_database
FROM streams_catalog.named_process p
JOIN streams_catalog.propagation d USING (process_id)
LEFT JOIN streams_catalog.progress USING (process_id)
LEFT JOIN streams_catalog.queue local_queue ON local_queue.queue_id = d.local_queue_id;
COMMENT ON VIEW @extschema@.dba_propagation IS 'Each propagation: its two queues, status, position and last error';

CREATE VIEW @extschema@.dba_apply AS
SELECT p.name AS apply_name, p.queue_name, p.queue_owner, p.rule_set_name, p.rule_set_owner, p.user_name AS apply_user,
       p.status, progress.high_scn AS max_applied_message_number, p.negative_rule_set_name, p.negative_rule_set_owner,
       p.status_change_time, p.error_number, p.error_message,
       p.sqlstate, p.error_date, p.failures, p.retry_time, a.source_database
FROM streams_catalog.named_process p
JOIN streams_catalog.apply a USING (process_id)
LEFT JOIN streams_catalog.progress USING (process_id);
COMMENT ON VIEW @extschema@.dba_apply IS 'Each apply: its configuration, status and last error';

CREATE VIEW @extschema@.dba_apply_progress AS
SELECT p.name AS apply_name, a.source_database, progress.low_scn AS applied_message_number,
       progress.update_time AS apply_time, progress.commit_time AS applied_message_create_time
FROM streams_catalog.process p
JOIN streams_catalog.apply a USING (process_id)
LEFT JOIN streams_catalog.progress USING (process_id);
COMMENT ON VIEW @extschema@.dba_apply_progress IS 'The source SCN up to which each apply has applied everything';
