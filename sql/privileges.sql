-- Who may call and see what.
\set SHOW_CONTEXT never
\pset format unaligned
CREATE EXTENSION pg_streams;
CREATE ROLE regress_ann;
CREATE ROLE regress_bob;

CREATE TEMP VIEW routine AS
SELECT oid, pronamespace::regnamespace::text AS schema FROM pg_proc
WHERE pronamespace::regnamespace::text ~ '^streams|_adm$';
SELECT oid::regproc::text AS open_to_all FROM routine WHERE has_function_privilege('regress_ann', oid, 'EXECUTE')
ORDER BY 1;
SELECT oid::regproc AS not_described FROM routine
WHERE schema <> 'streams_catalog' AND obj_description(oid, 'pg_proc') IS NULL;
SELECT oid::regclass AS not_dumped FROM pg_class
WHERE relnamespace = 'streams_catalog'::regnamespace AND relkind IN ('r', 'S')
  AND oid NOT IN (SELECT unnest(extconfig) FROM pg_extension);

-- Members of pg_monitor read every view, and nothing else.
SELECT streams_adm.set_up_queue(queue_name => 'regress_bob.theirs');
SELECT apply_adm.create_apply('regress_bob.theirs', 'their_apply', apply_user => 'regress_bob', source_database => 'hq');
SET ROLE regress_ann;
TABLE dba_apply;
SET ROLE pg_monitor;
SELECT count(*) > 0 AS has_views, bool_and(query_to_xml(format('TABLE %I', relname), true, false, '') IS NOT NULL),
       string_agg(relname, ', ') FILTER (WHERE obj_description(oid, 'pg_class') IS NULL) AS not_described
FROM pg_class WHERE relkind = 'v' AND relnamespace = 'public'::regnamespace;
SELECT apply_adm.start_apply('their_apply');
RESET ROLE;

-- With the right to call the routines, a role manages what is its own.
GRANT USAGE ON SCHEMA streams_adm, apply_adm, propagation_adm TO regress_ann;
GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA streams_adm, apply_adm, propagation_adm TO regress_ann;
CREATE SCHEMA AUTHORIZATION regress_ann;
CREATE TABLE keyless (id int);
GRANT SELECT ON keyless TO PUBLIC;
ALTER TABLE keyless OWNER TO regress_bob;
SET ROLE regress_ann;
SELECT streams_adm.set_up_queue();
SELECT dml_rule_name FROM streams_adm.add_table_rules('mine', 'apply', 'my_apply');
SELECT streams_adm.set_up_queue(queue_name => 'regress_bob.q');
SELECT streams_adm.remove_queue('regress_bob.theirs', cascade => true);
SELECT propagation_adm.create_propagation('p', 'streams_queue', 'regress_bob.theirs');
SELECT propagation_adm.create_propagation('p', 'regress_bob.theirs', 'streams_queue');
SELECT apply_adm.start_apply('their_apply');
SELECT apply_adm.set_table_instantiation_scn('public.keyless', 'hq', '0/1');
SELECT apply_adm.create_apply('streams_queue', 'a', apply_user => 'regress_bob');
SELECT streams_adm.add_table_rules('keyless', 'capture');
RESET ROLE;
SELECT rule_set_owner, rule_owner, schema_name, object_name FROM dba_streams_rules;

-- Owning the queue is not enough to steer a process that runs as somebody else.
SELECT apply_adm.create_apply('regress_ann.streams_queue', 'lent', apply_user => 'regress_bob');
SET ROLE regress_ann;
SELECT streams_adm.add_global_rules('apply', 'lent');
RESET ROLE;
GRANT regress_bob TO regress_ann;
SET ROLE regress_ann;
SELECT FROM streams_adm.add_global_rules('apply', 'lent');
SELECT apply_adm.drop_apply('their_apply');
RESET ROLE;

DROP EXTENSION pg_streams;
DROP TABLE keyless;
DROP SCHEMA regress_ann;
DROP ROLE regress_ann, regress_bob;
