-- The views of what is prepared for capture, and of what cannot be captured.

CREATE VIEW streams_catalog.prepared_scope AS
SELECT schema_name, object_name, prepare_time AS "timestamp",
       CASE logging WHEN 'NONE' THEN 'NO' ELSE 'IMPLICIT' END AS supplemental_log_data_pk,
       CASE logging WHEN 'ALL' THEN 'IMPLICIT' ELSE 'NO' END AS supplemental_log_data_all
FROM streams_catalog.preparation;

-- The logging shown is what the table has now, so it follows a later ALTER TABLE. A partitioned table has its leaves'.
CREATE VIEW @extschema@.dba_capture_prepared_tables AS
SELECT schema_name AS table_owner, object_name AS table_name, scn, prepare_time AS "timestamp",
       CASE WHEN NOT logs.keys THEN 'NO' WHEN logging = 'NONE' THEN 'EXPLICIT' ELSE 'IMPLICIT' END
           AS supplemental_log_data_pk,
       CASE WHEN NOT logs.everything THEN 'NO' WHEN logging = 'ALL' THEN 'IMPLICIT' ELSE 'EXPLICIT' END
           AS supplemental_log_data_all
FROM streams_catalog.preparation
JOIN pg_namespace n ON nspname = schema_name::name
JOIN pg_class c ON relnamespace = n.oid AND relname = object_name::name,
LATERAL (
    SELECT coalesce(bool_and(streams_catalog.has_replica_identity(leaf)), logging <> 'NONE'),
           coalesce(bool_and(leaf.relreplident = 'f'), logging = 'ALL')
    FROM pg_class leaf
    WHERE leaf.relkind = 'r' AND leaf.oid = ANY (c.oid || ARRAY(SELECT relid::oid FROM pg_partition_tree(c.oid)))
) AS logs (keys, everything);
COMMENT ON VIEW @extschema@.dba_capture_prepared_tables IS 'The tables prepared for instantiation, and what they log';

CREATE VIEW @extschema@.dba_capture_prepared_schemas AS
SELECT schema_name, "timestamp", supplemental_log_data_pk, supplemental_log_data_all
FROM streams_catalog.prepared_scope WHERE schema_name IS NOT NULL AND object_name IS NULL;
COMMENT ON VIEW @extschema@.dba_capture_prepared_schemas IS 'The schemas prepared for instantiation';

CREATE VIEW @extschema@.dba_capture_prepared_database AS
SELECT "timestamp", supplemental_log_data_pk, supplemental_log_data_all
FROM streams_catalog.prepared_scope WHERE schema_name IS NULL;
COMMENT ON VIEW @extschema@.dba_capture_prepared_database IS
    'One row if the whole database is prepared for instantiation';

CREATE VIEW @extschema@.dba_streams_unsupported AS
SELECT nspname::text AS owner, relname::text AS table_name,
       coalesce(regexp_replace(cause, '^an? ', ''), 'no usable key') AS reason,
       CASE WHEN cause IS NULL THEN 'NO' ELSE 'YES' END AS auto_filtered,
       coalesce(advice, 'Add a primary key, or call capture_adm.prepare_table_instantiation.') AS advice
FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace, streams_catalog.capture_obstacle(c)
WHERE relkind IN ('r', 'm', 'f') AND NOT streams_catalog.is_internal_schema(nspname)
  AND (cause IS NOT NULL OR NOT streams_catalog.has_replica_identity(c));
COMMENT ON VIEW @extschema@.dba_streams_unsupported IS
    'The tables whose changes cannot be captured as they stand, and why';
