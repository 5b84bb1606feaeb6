-- The add_*_rules routines, and the processes that they find or create.
\set SHOW_CONTEXT never
\pset format unaligned
CREATE EXTENSION pg_streams;
CREATE ROLE regress_admin SUPERUSER;
SET ROLE regress_admin;
CREATE TABLE orders (id int PRIMARY KEY);
SELECT streams_adm.set_global_name('hq');
SELECT streams_adm.set_up_queue();
SELECT streams_adm.set_up_queue(queue_name => 'inbox');

SELECT * FROM streams_adm.add_table_rules('orders', 'Capture');
SELECT * FROM streams_adm.add_schema_rules('public', 'capture', include_tagged_lcr => true, source_database => 'hq');
SELECT * FROM streams_adm.add_table_rules('"Orders"', 'capture', inclusion_rule => false);
SELECT * FROM streams_adm.add_schema_rules('later', 'capture', '', and_condition => '');

SELECT * FROM streams_adm.add_global_rules('apply', 'from_hq', 'inbox', source_database => 'hq');
SELECT * FROM streams_adm.add_table_rules('"O''Neil"."a.b @ c"', 'apply', NULL, 'inbox', source_database => 'east');
SELECT * FROM streams_adm.add_table_rules(repeat('x', 63), 'apply', NULL, 'inbox', source_database => 'HQ');

SELECT * FROM streams_adm.add_table_propagation_rules('orders', NULL, 'streams_queue', 'inbox');
SELECT * FROM streams_adm.add_schema_propagation_rules('hr', NULL, 'streams_queue', 'inbox', inclusion_rule => false);
SELECT * FROM streams_adm.add_global_propagation_rules(NULL, 'streams_queue', 'inbox', include_tagged_lcr => true);

SELECT streams_type, streams_name, rule_set_name, rule_set_type, streams_rule_type, schema_name, object_name,
       include_tagged_lcr, source_database
FROM dba_streams_rules ORDER BY 1, 2, 3, rule_name;
SELECT rule_name, rule_condition FROM dba_streams_rules ORDER BY 1;
SELECT capture_name, status, rule_set_owner, rule_set_name, negative_rule_set_name FROM dba_capture;
SELECT propagation_name, status, rule_set_name, negative_rule_set_name FROM dba_propagation;
SELECT apply_name, status, rule_set_name, negative_rule_set_name, source_database FROM dba_apply ORDER BY 1;

SELECT streams_adm.add_global_rules('propagation');
SELECT streams_adm.add_global_rules(NULL);
SELECT streams_adm.add_global_rules('capture', queue_name => 'missing');
SELECT streams_adm.add_global_rules('capture', include_dml => false);
SELECT streams_adm.add_global_rules('capture', inclusion_rule => NULL);
SELECT streams_adm.add_global_rules('capture', source_database => 'east');
SELECT streams_adm.add_global_rules('apply', queue_name => 'inbox');
SELECT streams_adm.add_global_rules('apply', 'from_hq');
SELECT streams_adm.add_global_rules('apply', 'from_hq', 'inbox', source_database => 'east');
SELECT streams_adm.add_global_propagation_rules(source_queue_name => 'streams_queue');
SELECT streams_adm.add_global_propagation_rules('second', 'streams_queue', 'inbox');
SELECT streams_adm.add_global_propagation_rules(propagation_name, 'inbox', 'streams_queue') FROM dba_propagation;
SELECT streams_adm.add_global_propagation_rules(NULL, 'streams_queue', 'inbox', queue_to_queue => true);

-- A rule set outlives its process unless asked, and stays while another process shares it.
SELECT rule_set_name AS shared FROM dba_apply WHERE apply_name = 'FROM_HQ' \gset
SELECT apply_adm.drop_apply('from_hq');
SELECT apply_adm.create_apply('inbox', 'both', :'shared', negative_rule_set_name => :'shared');
SELECT apply_adm.create_apply('inbox', 'one', :'shared');
SELECT apply_adm.create_apply('inbox', 'two', negative_rule_set_name => 'regress_admin.' || :'shared');
SELECT apply_adm.drop_apply('one', drop_unused_rule_sets => true);
SELECT streams_name, rule_set_type, count(*) FROM dba_streams_rules WHERE rule_set_name = :'shared' GROUP BY 1, 2;
SELECT apply_adm.drop_apply('two', drop_unused_rule_sets => true);
SELECT apply_adm.create_apply('inbox', 'three', :'shared');
SELECT (SELECT count(*) FROM streams_catalog.rule) = (SELECT count(*) FROM dba_streams_rules) AS no_stray_rules;

SELECT capture_adm.drop_capture(capture_name) FROM dba_capture;
RESET ROLE;
DROP EXTENSION pg_streams;
DROP TABLE orders;
DROP ROLE regress_admin;
