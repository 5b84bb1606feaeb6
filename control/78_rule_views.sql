-- The views of rules.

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
