-- The views of the global name, queues, rules and instantiation SCNs.

CREATE VIEW @extschema@.global_name AS SELECT streams_catalog.global_name();
COMMENT ON VIEW @extschema@.global_name IS 'The name by which other databases know this one';

CREATE VIEW @extschema@.dba_queues AS
SELECT streams_catalog.role_name(q.owner) AS owner, q.name, q.queue_table, q.queue_id AS qid, q.user_comment,
       coalesce(sum(live.memory_bytes), 0)::bigint AS memory_bytes,
       coalesce(sum(live.spilled_bytes), 0)::bigint AS spilled_bytes,
       coalesce(sum(live.stored_bytes), 0)::bigint AS stored_bytes
FROM streams_catalog.queue q
LEFT JOIN streams_catalog.lanes() live USING (queue_id)
GROUP BY q.queue_id;
COMMENT ON VIEW @extschema@.dba_queues IS 'Each queue, and how much it holds in memory and on disk';

CREATE VIEW @extschema@.dba_streams_rules AS
SELECT p.streams_type, p.name AS streams_name,
       streams_catalog.role_name(s.owner) AS rule_set_owner, s.name AS rule_set_name,
       streams_catalog.role_name(r.owner) AS rule_owner, r.name AS rule_name,
       coalesce(nullif(concat_ws(' AND ',
           ':dml.get_object_owner() = ' || quote_literal(r.schema_name),
           ':dml.get_object_name() = ' || quote_literal(r.object_name),
           CASE WHEN NOT r.include_tagged_lcr THEN ':dml.is_null_tag() = ''Y''' END,
           ':dml.get_source_database_name() = ' || quote_literal(r.source_database)), ''), 'true') AS rule_condition,
       used.rule_set_type,
       CASE WHEN r.object_name IS NOT NULL THEN 'TABLE' WHEN r.schema_name IS NOT NULL THEN 'SCHEMA' ELSE 'GLOBAL' END
           AS streams_rule_type,
       r.schema_name, r.object_name, CASE WHEN r.include_tagged_lcr THEN 'YES' ELSE 'NO' END AS include_tagged_lcr,
       r.source_database
FROM streams_catalog.process p
CROSS JOIN LATERAL (VALUES ('POSITIVE', p.rule_set_id), ('NEGATIVE', p.negative_rule_set_id))
    AS used (rule_set_type, set_id)
JOIN streams_catalog.rule_set s ON s.rule_set_id = used.set_id
JOIN streams_catalog.rule_set_rule member ON member.rule_set_id = s.rule_set_id
JOIN streams_catalog.rule r USING (rule_id);
COMMENT ON VIEW @extschema@.dba_streams_rules IS 'The rules of every capture, propagation and apply';

CREATE VIEW @extschema@.dba_apply_instantiated_objects AS
SELECT source_database, schema_name AS source_object_owner, object_name AS source_object_name, scn AS instantiation_scn
FROM streams_catalog.instantiation
WHERE object_name IS NOT NULL;
COMMENT ON VIEW @extschema@.dba_apply_instantiated_objects IS 'The instantiation SCNs of tables';

CREATE VIEW @extschema@.dba_apply_instantiated_schemas AS
SELECT source_database, schema_name AS source_schema, scn AS instantiation_scn,
       CASE WHEN is_recursive THEN 'YES' ELSE 'NO' END AS recursive
FROM streams_catalog.instantiation
WHERE schema_name IS NOT NULL AND object_name IS NULL;
COMMENT ON VIEW @extschema@.dba_apply_instantiated_schemas IS 'The instantiation SCNs of schemas';

CREATE VIEW @extschema@.dba_apply_instantiated_global AS
SELECT source_database, scn AS instantiation_scn, CASE WHEN is_recursive THEN 'YES' ELSE 'NO' END AS recursive
FROM streams_catalog.instantiation
WHERE schema_name IS NULL;
COMMENT ON VIEW @extschema@.dba_apply_instantiated_global IS 'The instantiation SCNs of whole source databases';
