-- Making and removing queues.
\set SHOW_CONTEXT never
\pset format unaligned
CREATE EXTENSION pg_streams;
CREATE ROLE regress_admin SUPERUSER;
SET ROLE regress_admin;

SELECT streams_adm.set_up_queue();
SELECT streams_adm.set_up_queue();
SELECT streams_adm.set_up_queue('regress_admin.inbox_table', 'TABLESPACE big', 'inbox', '', 'From the branches');
SELECT * FROM dba_queues ORDER BY name;
SELECT streams_adm.set_up_queue(queue_name => '');
SELECT streams_adm.set_up_queue(queue_name => 'q', queue_user => 'regress_nobody');
SELECT streams_adm.set_up_queue(queue_name => 'q', queue_table => 'pg_monitor.t');

SELECT streams_adm.remove_queue('missing');
RESET ROLE;
SELECT streams_adm.set_up_queue(queue_name => 'pg_monitor.theirs');
SET ROLE regress_admin;
SELECT streams_adm.remove_queue('theirs');
SELECT streams_adm.remove_queue('pg_monitor.theirs', drop_unused_queue_table => false);

-- The processes at both of a queue's ends depend on it.
SELECT propagation_adm.create_propagation('feed', 'streams_queue', 'inbox');
SELECT streams_adm.add_global_rules('apply', 'taker', 'inbox');
SELECT streams_adm.remove_queue('inbox');
SELECT streams_adm.remove_queue('inbox', cascade => true);
SELECT name FROM dba_queues;
SELECT (SELECT count(*) FROM dba_propagation) AS propagations, (SELECT count(*) FROM dba_apply) AS applies,
       (SELECT count(*) FROM streams_catalog.rule) AS rules;

RESET ROLE;
DROP EXTENSION pg_streams;
DROP ROLE regress_admin;
