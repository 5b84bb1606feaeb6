-- apply_adm: processes and instantiation SCNs.
\set SHOW_CONTEXT never
\pset format unaligned
CREATE EXTENSION pg_streams;
CREATE ROLE regress_admin SUPERUSER;
SET ROLE regress_admin;
SELECT streams_adm.set_up_queue();

SELECT apply_adm.create_apply('streams_queue', 'a', message_handler => 'f');
SELECT apply_adm.create_apply('streams_queue', 'a', ddl_handler => 'f');
SELECT apply_adm.create_apply('streams_queue', 'a', precommit_handler => 'f');
SELECT apply_adm.create_apply('streams_queue', 'a', apply_database_link => 'nowhere');
SELECT apply_adm.create_apply('streams_queue', 'a', apply_tag => repeat('x', 2001)::bytea);
SELECT apply_adm.create_apply('streams_queue', 'a', apply_captured => false);

SELECT apply_adm.create_apply('streams_queue', 'from_hq', '', '', '', 'PG_MONITOR', source_database => 'hq');
SELECT apply_adm.create_apply('streams_queue', 'from_any');
SELECT apply_adm.create_apply('streams_queue', 'FROM_ANY');
SELECT apply_adm.start_apply('from_any');
SELECT apply_adm.start_apply('from_any');
SELECT apply_adm.stop_apply('from_hq');
SELECT apply_name, queue_name, queue_owner, apply_user, status, source_database FROM dba_apply ORDER BY 1;
SELECT * FROM dba_apply_progress ORDER BY 1;
SELECT apply_adm.stop_apply('from_any', force => true);
SELECT apply_adm.drop_apply('from_any');
SELECT apply_adm.start_apply('from_any');

SELECT apply_adm.set_table_instantiation_scn('sales.orders', 'hq', '0/10');
SELECT apply_adm.set_table_instantiation_scn('SALES.ORDERS', 'HQ', '0/20');
SELECT apply_adm.set_table_instantiation_scn('sales.orders', 'east', '0/30');
SELECT apply_adm.set_schema_instantiation_scn('Sales', 'hq', '0/40', recursive => true);
SELECT apply_adm.set_global_instantiation_scn('hq', '0/50');
SELECT * FROM dba_apply_instantiated_objects ORDER BY 1;
TABLE dba_apply_instantiated_schemas;
TABLE dba_apply_instantiated_global;
SELECT apply_adm.set_global_instantiation_scn('', '0/50');
SELECT apply_adm.set_global_instantiation_scn('hq', '0/50', 'nowhere');

-- An SCN frees the routes of just the tables that it holds for.
BEGIN;
INSERT INTO streams_catalog.lane
    (queue_id, stream_id, route, source_database, system_id, timeline, sender, floor_scn, floor_start_scn)
SELECT qid, gen_random_uuid(), '{}', 'HQ', 1, 1, 'regress_admin', '0/1', '0/1' FROM dba_queues;
INSERT INTO streams_catalog.table_route (process_id, schema_name, object_name, lane_id)
SELECT process_id, schema_name, object_name, lane_id
FROM streams_catalog.apply, streams_catalog.lane,
     (VALUES ('sales', 'orders'), ('sales', 'lines'), ('hr', 'staff')) AS routed (schema_name, object_name);
CREATE TEMP VIEW routed AS SELECT array_agg(object_name ORDER BY object_name) FROM streams_catalog.table_route;
SELECT apply_adm.set_global_instantiation_scn('hq', '0/60');
SELECT apply_adm.set_global_instantiation_scn('east', '0/60', recursive => true);
TABLE routed;
SELECT apply_adm.set_global_instantiation_scn('hq', '0/60', recursive => true);
TABLE routed;
SELECT apply_adm.set_schema_instantiation_scn('sales', 'hq', NULL);
TABLE routed;
SELECT apply_adm.set_table_instantiation_scn('sales.orders', 'hq', '0/70');
TABLE routed;
ROLLBACK;

-- NULL removes one entry.
SELECT apply_adm.set_table_instantiation_scn('sales.orders', 'hq', NULL);
SELECT apply_adm.set_global_instantiation_scn('hq', NULL);
TABLE dba_apply_instantiated_objects;
TABLE dba_apply_instantiated_schemas;
TABLE dba_apply_instantiated_global;

RESET ROLE;
DROP EXTENSION pg_streams;
DROP ROLE regress_admin;
