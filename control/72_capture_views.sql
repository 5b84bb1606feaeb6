-- The views of captures.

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
