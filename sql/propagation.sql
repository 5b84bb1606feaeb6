-- propagation_adm.
\set SHOW_CONTEXT never
\pset format unaligned
CREATE EXTENSION pg_streams;
CREATE ROLE regress_admin SUPERUSER;
SET ROLE regress_admin;
SELECT count(streams_adm.set_up_queue(queue_name => name)) FROM unnest('{outbox, inbox}'::text[]) AS name;

SELECT propagation_adm.create_propagation('p', 'missing', 'inbox');
SELECT propagation_adm.create_propagation('p', 'outbox', 'missing');
SELECT propagation_adm.create_propagation('p', 'outbox', 'regress_admin.OUTBOX');
SELECT propagation_adm.create_propagation('p', 'outbox', 'inbox', 'missing.example.com');
SELECT propagation_adm.create_propagation('p', 'outbox', 'inbox@east', 'west');
SELECT propagation_adm.create_propagation('p', 'outbox', 'inbox', original_propagation_name => 'o');
SELECT propagation_adm.create_propagation('p', 'outbox', 'inbox', auto_merge_threshold => 60);

SELECT propagation_adm.create_propagation('near', 'outbox', 'inbox', '');
SELECT propagation_adm.create_propagation('near', 'inbox', 'outbox');
SELECT propagation_adm.create_propagation('again', 'outbox', 'inbox');

-- Rolled back, so that nothing connects.
\set ON_ERROR_ROLLBACK on
BEGIN;
SELECT streams_adm.create_database_link('east.example.com', 'host=127.0.0.1 dbname=east');
SELECT propagation_adm.create_propagation('far', 'outbox', '"STRMADMIN"."INBOX"', 'East.Example.com',
                                          queue_to_queue => true);
SELECT propagation_adm.create_propagation('again', 'outbox', 'strmadmin.inbox@east.example.com');
SELECT propagation_adm.create_propagation('again', 'outbox', 'inbox@east.example.com');
SELECT propagation_adm.create_propagation('other', 'outbox', 'archive@east.example.com');
SELECT propagation_name, source_queue_owner, source_queue_name, destination_queue_owner, destination_queue_name,
       destination_dblink, queue_to_queue, status
FROM dba_propagation ORDER BY 1;
ROLLBACK;

SELECT propagation_adm.start_propagation('near');
SELECT propagation_adm.stop_propagation('near');
SELECT propagation_adm.stop_propagation('near');
SELECT status FROM dba_propagation;

-- What starts and stops do to a record of failures.
BEGIN;
CREATE TEMP VIEW state AS SELECT status, failures, retry_time IS NOT NULL AS waits, error_message FROM dba_propagation;
UPDATE streams_catalog.process SET status = 'ENABLED', failures = 3, retry_time = 'infinity', error_message = 'down';
SAVEPOINT failing;
SELECT propagation_adm.start_propagation('near');
TABLE state;
ROLLBACK TO failing;
SELECT propagation_adm.stop_propagation('near');
TABLE state;
SELECT propagation_adm.stop_propagation('near', force => true);
TABLE state;
ROLLBACK TO failing;
UPDATE streams_catalog.process SET status = 'ABORTED';
SELECT propagation_adm.start_propagation('near');
TABLE state;
ROLLBACK;

SELECT propagation_adm.drop_propagation('near');
SELECT propagation_adm.stop_propagation('near');

RESET ROLE;
DROP EXTENSION pg_streams;
DROP ROLE regress_admin;
