-- The views of applies.

CREATE VIEW streams_catalog.named_handler AS
SELECT *, quote_ident(function_schema) || '.' || quote_ident(function_name) AS user_procedure
FROM streams_catalog.handler;

CREATE VIEW @extschema@.dba_apply AS
SELECT p.name AS apply_name, p.queue_name, p.queue_owner, p.rule_set_name, p.rule_set_owner, p.user_name AS apply_user,
       a.tag AS apply_tag, ddl.user_procedure AS ddl_handler, precommit.user_procedure AS precommit_handler,
       p.status, progress.high_scn AS max_applied_message_number,
       p.negative_rule_set_name, p.negative_rule_set_owner,
       p.status_change_time, p.error_number, p.error_message,
       p.sqlstate, p.error_date, p.failures, p.retry_time, a.source_database, remote.link_name AS apply_database_link
FROM streams_catalog.named_process p
JOIN streams_catalog.apply a USING (process_id)
LEFT JOIN streams_catalog.progress USING (process_id)
LEFT JOIN streams_catalog.remote_apply remote USING (process_id)
LEFT JOIN (SELECT process_id, user_procedure FROM streams_catalog.named_handler WHERE operation_name = 'DDL')
    AS ddl USING (process_id)
LEFT JOIN (SELECT process_id, user_procedure FROM streams_catalog.named_handler WHERE operation_name = 'PRECOMMIT')
    AS precommit USING (process_id);
COMMENT ON VIEW @extschema@.dba_apply IS 'Each apply: its configuration, status and last error';

CREATE VIEW @extschema@.dba_apply_progress AS
SELECT p.name AS apply_name, a.source_database, progress.low_scn AS applied_message_number,
       progress.update_time AS apply_time, progress.commit_time AS applied_message_create_time
FROM streams_catalog.process p
JOIN streams_catalog.apply a USING (process_id)
LEFT JOIN streams_catalog.progress USING (process_id);
COMMENT ON VIEW @extschema@.dba_apply_progress IS 'The source SCN up to which each apply has applied everything';

CREATE VIEW @extschema@.dba_apply_dml_handlers AS
SELECT h.schema_name AS object_owner, h.object_name, h.operation_name, h.user_procedure,
       CASE WHEN h.is_error_handler THEN 'Y' ELSE 'N' END AS error_handler, p.name AS apply_name,
       CASE WHEN h.assembles_lobs THEN 'Y' ELSE 'N' END AS assemble_lobs,
       CASE WHEN h.is_error_handler THEN 'ERROR HANDLER' ELSE 'PROCEDURE HANDLER' END AS handler_type,
       streams_catalog.role_name(h.set_by) AS set_by
FROM streams_catalog.named_handler h
LEFT JOIN streams_catalog.process p USING (process_id)
WHERE h.object_name IS NOT NULL;
COMMENT ON VIEW @extschema@.dba_apply_dml_handlers IS 'Each DML and error handler; without apply_name, of every apply';
