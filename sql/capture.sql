-- capture_adm.
\set SHOW_CONTEXT never
\pset format unaligned
CREATE EXTENSION pg_streams;
CREATE ROLE regress_admin SUPERUSER;
SET ROLE regress_admin;
SELECT streams_adm.set_global_name('hq');
SELECT streams_adm.set_up_queue();

SELECT capture_adm.create_capture('missing', 'c');
SELECT capture_adm.create_capture('streams_queue', NULL);
SELECT capture_adm.create_capture('streams_queue', 'c', rule_set_name => 'missing');
SELECT capture_adm.create_capture('streams_queue', 'c', capture_user => 'Regress_Nobody');
SELECT capture_adm.create_capture('streams_queue', 'c', logfile_assignment => 'sometimes');
SELECT capture_adm.create_capture('streams_queue', 'c', source_database => 'east');
SELECT capture_adm.create_capture('streams_queue', 'c', use_database_link => true);
SELECT capture_adm.create_capture('streams_queue', 'c', first_scn => '0/1');
SELECT capture_adm.create_capture('streams_queue', 'c', checkpoint_retention_time => -0.5);
SELECT capture_adm.create_capture('streams_queue', 'c', start_time => '2020-01-01 00:00+00');

-- Nothing takes effect before the commit.
BEGIN;
SELECT capture_adm.create_capture('streams_queue', 'later', '', 'FF/0', 'HQ', logfile_assignment => 'explicit');
SELECT capture_name, start_scn, first_scn FROM dba_capture;
ROLLBACK;

SELECT capture_adm.create_capture('streams_queue', 'Capture_HQ');
SELECT capture_adm.create_capture('streams_queue', '"capture_hq"');
-- On a slow machine it says what it is waiting for.
SET client_min_messages = warning;
SELECT streams.get_system_change_number() AS scn \gset
RESET client_min_messages;
SELECT capture_name, queue_name, queue_owner, capture_user, status, source_database,
       first_scn <= :'scn' AND start_scn = first_scn AS has_start_point, required_checkpoint_scn <= first_scn AS holds_wal
FROM dba_capture;

SELECT streams_adm.set_global_name('HQ');
SELECT streams_adm.set_global_name('other');

SELECT capture_adm.stop_capture('capture_hq');
SELECT capture_adm.start_capture('capture_hq');
SELECT capture_adm.start_capture('capture_hq');
SELECT status, error_message FROM dba_capture;
SELECT capture_adm.stop_capture('capture_hq', force => true);
SELECT status, error_message FROM dba_capture;
SELECT capture_adm.start_capture('missing');

SELECT capture_adm.start_capture('capture_hq');
SELECT capture_adm.drop_capture('capture_hq');
SELECT capture_adm.drop_capture('capture_hq');
SELECT streams_adm.set_global_name('other');

RESET ROLE;
DROP EXTENSION pg_streams;
DROP ROLE regress_admin;
