-- Preparing tables, altering captures, their parameters, builds and heartbeats.
\set SHOW_CONTEXT never
\pset format unaligned
\pset tuples_only on
CREATE EXTENSION pg_streams;
CREATE ROLE regress_admin SUPERUSER;
CREATE ROLE regress_reader;
SET ROLE regress_admin;
SELECT streams_adm.set_up_queue();
CREATE SCHEMA s;
CREATE TABLE s.keyed (id int PRIMARY KEY);
CREATE TABLE s.keyless (id int);
CREATE TABLE s.parted (id int PRIMARY KEY) PARTITION BY RANGE (id);
CREATE TABLE s.part PARTITION OF s.parted DEFAULT;
CREATE UNLOGGED TABLE s.fleeting (id int PRIMARY KEY);
CREATE MATERIALIZED VIEW s.summary AS SELECT 1;
CREATE VIEW prepared AS
SELECT table_name, supplemental_log_data_pk, supplemental_log_data_all FROM dba_capture_prepared_tables ORDER BY 1;
SELECT owner, table_name, reason, auto_filtered FROM dba_streams_unsupported ORDER BY 2;

SELECT capture_adm.prepare_table_instantiation('s.missing');
SELECT capture_adm.prepare_schema_instantiation('missing');
SELECT capture_adm.prepare_table_instantiation('s.keyed', 'some');
SELECT capture_adm.prepare_table_instantiation('s.fleeting');
SELECT capture_adm.prepare_schema_instantiation('S', ' none ');
TABLE prepared;
SELECT capture_adm.prepare_table_instantiation('s.parted', 'all');
SELECT capture_adm.prepare_global_instantiation();
TABLE prepared;
SELECT schema_name, supplemental_log_data_pk, supplemental_log_data_all FROM dba_capture_prepared_schemas;
SELECT supplemental_log_data_pk, supplemental_log_data_all FROM dba_capture_prepared_database;
SELECT table_name FROM dba_streams_unsupported ORDER BY 1;

-- A table that logs enough already is not locked.
BEGIN;
SELECT capture_adm.prepare_table_instantiation('s.keyed'), capture_adm.prepare_table_instantiation('s.part', 'ALL');
SELECT count(*) FROM pg_locks WHERE relation IN ('s.keyed'::regclass, 's.part'::regclass) AND pid = pg_backend_pid();
COMMIT;

SELECT capture_adm.abort_table_instantiation('s.parted');
SELECT capture_adm.abort_table_instantiation('s.parted');
TABLE prepared;
SELECT capture_adm.abort_schema_instantiation('s');
SELECT (SELECT count(*) FROM prepared), (SELECT count(*) FROM dba_capture_prepared_database);
SELECT capture_adm.abort_global_instantiation();
SELECT count(*) FROM dba_capture_prepared_database;

-- Rules prepare too.
SELECT FROM streams_adm.add_table_rules('s.keyed', 'capture', 'c');
TABLE prepared;
SELECT rule_set_name AS positive FROM dba_capture \gset
SELECT capture_adm.alter_capture('c', rule_set_name => :'positive', remove_rule_set => true);
SELECT capture_adm.alter_capture('c', negative_rule_set_name => :'positive');
SELECT capture_adm.alter_capture('c', negative_rule_set_name => :'positive', remove_rule_set => true);
SELECT rule_set_name, negative_rule_set_name = :'positive' FROM dba_capture;
SELECT capture_adm.alter_capture('c', :'positive', remove_negative_rule_set => true, checkpoint_retention_time => 0.25);
SELECT capture_adm.alter_capture('c', capture_user => 'regress_reader');
GRANT USAGE ON SCHEMA s TO regress_reader;
GRANT SELECT ON s.keyed TO regress_reader;
SELECT capture_adm.alter_capture('c', capture_user => 'regress_reader');
SELECT rule_set_name = :'positive', negative_rule_set_name, capture_user, checkpoint_retention_time FROM dba_capture;
SELECT capture_adm.alter_capture('c', checkpoint_retention_time => 'NaN');
SELECT capture_adm.alter_capture('c', start_scn => '0/1', start_time => now());
SELECT capture_adm.alter_capture('c', start_time => 'infinity');

SELECT capture_adm.set_parameter('c', 'message_limit', '0');
SELECT capture_adm.set_parameter('c', 'maximum_scn', '12345');
SELECT capture_adm.set_parameter('c', ' Time_Limit ', '90'), capture_adm.set_parameter('c', 'disable_on_limit', 'on'),
       capture_adm.set_parameter('c', 'ignore_transaction', '7'),
       capture_adm.set_parameter('c', 'ignore_transaction', '9');
SELECT * FROM dba_capture_parameters WHERE set_by_user = 'YES' OR parameter = 'MAXIMUM_SCN' ORDER BY parameter;

SELECT streams_adm.add_heartbeat('c', '0');
SELECT streams_adm.add_heartbeat('c', NULL);
SELECT streams_adm.remove_heartbeat('c');

SELECT capture_adm.build('-1 h');
SELECT capture_adm.drop_build('0/1');
BEGIN;
INSERT INTO s.keyed VALUES (1);
SELECT capture_adm.build();
ROLLBACK;

RESET ROLE;
SET client_min_messages = warning;
DROP EXTENSION pg_streams CASCADE;
DROP SCHEMA s CASCADE;
DROP ROLE regress_admin, regress_reader;
