-- The views of the global name and the instantiation SCNs.

CREATE VIEW @extschema@.global_name AS SELECT streams_catalog.global_name();
COMMENT ON VIEW @extschema@.global_name IS 'The name by which other databases know this one';

CREATE VIEW @extschema@.dba_apply_instantiated_objects AS
SELECT streams_catalog.source_in_key(source_database) AS source_database, schema_name AS source_object_owner,
       object_name AS source_object_name, scn AS instantiation_scn,
       streams_catalog.link_in_key(source_database) AS apply_database_link
FROM streams_catalog.instantiation
WHERE object_name IS NOT NULL;
COMMENT ON VIEW @extschema@.dba_apply_instantiated_objects IS 'The instantiation SCNs of tables';

CREATE VIEW @extschema@.dba_apply_instantiated_schemas AS
SELECT streams_catalog.source_in_key(source_database) AS source_database, schema_name AS source_schema,
       scn AS instantiation_scn, CASE WHEN is_recursive THEN 'YES' ELSE 'NO' END AS recursive,
       streams_catalog.link_in_key(source_database) AS apply_database_link
FROM streams_catalog.instantiation
WHERE schema_name IS NOT NULL AND object_name IS NULL;
COMMENT ON VIEW @extschema@.dba_apply_instantiated_schemas IS 'The instantiation SCNs of schemas';

CREATE VIEW @extschema@.dba_apply_instantiated_global AS
SELECT streams_catalog.source_in_key(source_database) AS source_database, scn AS instantiation_scn,
       CASE WHEN is_recursive THEN 'YES' ELSE 'NO' END AS recursive,
       streams_catalog.link_in_key(source_database) AS apply_database_link
FROM streams_catalog.instantiation
WHERE schema_name IS NULL;
COMMENT ON VIEW @extschema@.dba_apply_instantiated_global IS 'The instantiation SCNs of whole source databases';
