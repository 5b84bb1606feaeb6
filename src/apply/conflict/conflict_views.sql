-- The views of conflicts and of the settings that govern them.

CREATE VIEW @extschema@.dba_apply_key_columns AS
SELECT schema_name AS object_owner, object_name, column_name, NULL AS apply_database_link
FROM streams_catalog.key_column
UNION ALL
SELECT schema_name, object_name, column_name, link_name FROM streams_catalog.remote_key_column;
COMMENT ON VIEW @extschema@.dba_apply_key_columns IS 'The columns of set_key_columns, by which applies find rows';

CREATE VIEW @extschema@.dba_apply_conflict_columns AS
SELECT schema_name AS object_owner, object_name, method_name, resolution_column, column_name
FROM streams_catalog.conflict_column;
COMMENT ON VIEW @extschema@.dba_apply_conflict_columns IS 'The columns of each update conflict handler';

CREATE VIEW @extschema@.dba_apply_table_columns AS
SELECT schema_name AS object_owner, object_name, column_name,
       CASE WHEN on_delete THEN 'YES' ELSE 'NO' END AS compare_old_on_delete,
       CASE WHEN on_update THEN 'YES' ELSE 'NO' END AS compare_old_on_update
FROM streams_catalog.compared_column;
COMMENT ON VIEW @extschema@.dba_apply_table_columns IS 'The columns whose old values are not always compared';

CREATE VIEW @extschema@.dba_apply_conflicts WITH (security_barrier) AS
SELECT c.conflict_id, c.conflict_time, c.apply_name, c.source_database, c.source_transaction_id, c.source_commit_scn,
       c.schema_name AS object_owner, c.object_name, c.method_name, c.resolution_column, c.winner, readable.*
FROM streams_catalog.resolved_conflict c
LEFT JOIN LATERAL (
    SELECT c.key_values, c.old_values, c.new_values, c.local_values
    FROM pg_class t JOIN pg_namespace n ON n.oid = t.relnamespace
    WHERE n.nspname = c.schema_name::name AND t.relname = c.object_name::name
      AND has_table_privilege(t.oid, 'SELECT') AND NOT row_security_active(t.oid)) AS readable ON true;
COMMENT ON VIEW @extschema@.dba_apply_conflicts IS
    'The last 100,000 resolved update conflicts. Only those who may read all of a table see its values';
