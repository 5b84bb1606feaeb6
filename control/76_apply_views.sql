-- The views of applies.

CREATE VIEW @extschema@.dba_apply AS
SELECT p.name AS apply_name, p.queue_name, p.queue_owner, p.rule_set_name, p.rule_set_owner, p.user_name AS apply_user,
       a.tag AS apply_tag, p.status, progress.high_scn AS max_applied_message_number,
       p.negative_rule_set_name, p.negative_rule_set_owner,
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
