-- The views of rules, rule sets and transformations.

CREATE VIEW @extschema@.dba_rules AS
SELECT streams_catalog.role_name(r.owner) AS rule_owner, r.name AS rule_name,
       streams_catalog.condition_text(r) AS rule_condition, r.user_comment AS rule_comment
FROM streams_catalog.rule r;
COMMENT ON VIEW @extschema@.dba_rules IS 'Every rule, in a rule set or not';

CREATE VIEW @extschema@.dba_rule_sets AS
SELECT streams_catalog.role_name(owner) AS rule_set_owner, name AS rule_set_name, user_comment AS rule_set_comment
FROM streams_catalog.rule_set;
COMMENT ON VIEW @extschema@.dba_rule_sets IS 'Every rule set, in use or not';

CREATE VIEW @extschema@.dba_rule_set_rules AS
SELECT streams_catalog.role_name(s.owner) AS rule_set_owner, s.name AS rule_set_name,
       streams_catalog.role_name(r.owner) AS rule_owner, r.name AS rule_name, m.user_comment AS rule_set_rule_comment
FROM streams_catalog.rule_set_rule m
JOIN streams_catalog.rule_set s USING (rule_set_id)
JOIN streams_catalog.rule r USING (rule_id);
COMMENT ON VIEW @extschema@.dba_rule_set_rules IS 'The rules in each rule set';

CREATE VIEW @extschema@.dba_rule_privileges AS
SELECT CASE WHEN g.rule_id IS NULL THEN 'RULE SET' ELSE 'RULE' END AS object_type,
       streams_catalog.role_name(coalesce(r.owner, s.owner)) AS object_owner, coalesce(r.name, s.name) AS object_name,
       CASE WHEN g.grantee = 0 THEN 'PUBLIC' ELSE streams_catalog.role_name(g.grantee) END AS grantee, g.privilege,
       CASE WHEN g.is_grantable THEN 'YES' ELSE 'NO' END AS grantable
FROM streams_catalog.rule_privilege g
LEFT JOIN streams_catalog.rule_set s USING (rule_set_id)
LEFT JOIN streams_catalog.rule r USING (rule_id);
COMMENT ON VIEW @extschema@.dba_rule_privileges IS 'The grants on rules and rule sets';

CREATE VIEW @extschema@.dba_streams_rules AS
SELECT p.streams_type, p.name AS streams_name,
       streams_catalog.role_name(s.owner) AS rule_set_owner, s.name AS rule_set_name,
       streams_catalog.role_name(r.owner) AS rule_owner, r.name AS rule_name,
       streams_catalog.condition_text(r) AS rule_condition, used.rule_set_type,
       CASE WHEN r.rule_type IS NULL THEN NULL WHEN r.object_name IS NOT NULL THEN 'TABLE'
            WHEN r.schema_name IS NOT NULL THEN 'SCHEMA' ELSE 'GLOBAL' END AS streams_rule_type,
       r.schema_name, r.object_name, r.subsetting_operation,
       CASE WHEN r.subsetting_operation IS NOT NULL THEN r.condition END AS dml_condition,
       CASE WHEN r.rule_type IS NULL OR r.original_condition IS NOT NULL AND r.subsetting_operation IS NULL THEN NULL
            WHEN r.include_tagged_lcr THEN 'YES' ELSE 'NO' END AS include_tagged_lcr,
       r.source_database, r.rule_type, original.condition AS original_rule_condition,
       CASE original.condition = streams_catalog.condition_text(r) WHEN true THEN 'YES' WHEN false THEN 'NO' END
           AS same_rule_condition
FROM streams_catalog.process p
CROSS JOIN LATERAL (VALUES ('POSITIVE', p.rule_set_id), ('NEGATIVE', p.negative_rule_set_id))
    AS used (rule_set_type, set_id)
JOIN streams_catalog.rule_set s ON s.rule_set_id = used.set_id
JOIN streams_catalog.rule_set_rule member ON member.rule_set_id = s.rule_set_id
JOIN streams_catalog.rule r USING (rule_id)
LEFT JOIN LATERAL (SELECT coalesce(r.original_condition, streams_catalog.condition_text(r))) AS original (condition)
    ON r.rule_type IS NOT NULL;
COMMENT ON VIEW @extschema@.dba_streams_rules IS 'The rules of every capture, propagation and apply';

CREATE VIEW @extschema@.dba_streams_table_rules AS
SELECT streams_name, streams_type, schema_name AS table_owner, object_name AS table_name, rule_type, dml_condition,
       subsetting_operation, include_tagged_lcr, source_database, rule_name, rule_owner, rule_condition, rule_set_type
FROM @extschema@.dba_streams_rules WHERE streams_rule_type = 'TABLE';
COMMENT ON VIEW @extschema@.dba_streams_table_rules IS 'The table and subset rules that streams_adm has made';

CREATE VIEW @extschema@.dba_streams_schema_rules AS
SELECT streams_name, streams_type, schema_name, rule_type, include_tagged_lcr, source_database, rule_name, rule_owner,
       rule_condition, rule_set_type
FROM @extschema@.dba_streams_rules WHERE streams_rule_type = 'SCHEMA';
COMMENT ON VIEW @extschema@.dba_streams_schema_rules IS 'The schema rules that streams_adm has made';

CREATE VIEW @extschema@.dba_streams_global_rules AS
SELECT streams_name, streams_type, rule_type, include_tagged_lcr, source_database, rule_name, rule_owner,
       rule_condition, rule_set_type
FROM @extschema@.dba_streams_rules WHERE streams_rule_type = 'GLOBAL';
COMMENT ON VIEW @extschema@.dba_streams_global_rules IS 'The global rules that streams_adm has made';

CREATE VIEW @extschema@.dba_streams_transformations AS
SELECT streams_catalog.role_name(r.owner) AS rule_owner, r.name AS rule_name, part.transform_type,
       CASE WHEN t.to_schema_name IS NOT NULL THEN t.schema_name END AS from_schema_name, t.to_schema_name,
       CASE WHEN t.to_schema_name IS NOT NULL THEN t.object_name END AS from_table_name,
       t.to_object_name AS to_table_name,
       CASE WHEN part.is_subset THEN r.schema_name WHEN t.to_schema_name IS NULL THEN t.schema_name END AS schema_name,
       CASE WHEN part.is_subset THEN r.object_name WHEN t.to_schema_name IS NULL THEN t.object_name END AS table_name,
       CASE kind WHEN 'RENAME COLUMN' THEN t.column_names[1] END AS from_column_name,
       CASE kind WHEN 'RENAME COLUMN' THEN t.column_names[2] END AS to_column_name, listed.column_name,
       t.column_value, t.type_name AS column_type, t.column_function, t.value_type,
       CASE part.transform_type WHEN 'CUSTOM TRANSFORMATION' THEN r.transform_function END AS user_function_name,
       CASE WHEN part.is_subset THEN r.subsetting_operation END AS subsetting_operation,
       CASE WHEN part.is_subset THEN r.condition END AS dml_condition,
       kind AS declarative_type, t.precedence, t.step_number
FROM streams_catalog.rule r
CROSS JOIN LATERAL (
    SELECT 'SUBSET RULE', true, NULL::int WHERE r.subsetting_operation IS NOT NULL
    UNION ALL
    SELECT 'DECLARATIVE TRANSFORMATION', false, transformation_id FROM streams_catalog.transformation
    WHERE rule_id = r.rule_id
    UNION ALL
    SELECT 'CUSTOM TRANSFORMATION', false, NULL WHERE r.transform_function IS NOT NULL
) AS part (transform_type, is_subset, transformation_id)
LEFT JOIN streams_catalog.transformation t USING (transformation_id)
CROSS JOIN LATERAL (SELECT (streams_catalog.declarative_types())[t.precedence]) AS declared (kind)
LEFT JOIN pg_catalog.unnest(t.column_names) AS listed (column_name) ON kind <> 'RENAME COLUMN';
COMMENT ON VIEW @extschema@.dba_streams_transformations IS
    'The row migration, declarative steps and function of each rule; keep_columns has a row for each column';
