-- What a capture's rules do to their tables, and the tables that they refuse. The capture is never committed.
\set SHOW_CONTEXT never
\pset format unaligned
CREATE EXTENSION pg_streams;
CREATE ROLE regress_admin SUPERUSER;
SET ROLE regress_admin;
SELECT streams_adm.set_up_queue();
\set ON_ERROR_ROLLBACK on
BEGIN;

CREATE SCHEMA s;
CREATE TABLE s.keyed (id int PRIMARY KEY);
CREATE TABLE s.indexed (id int NOT NULL CONSTRAINT indexed_key UNIQUE);
ALTER TABLE s.indexed REPLICA IDENTITY USING INDEX indexed_key;
CREATE TABLE s."No ""key""" (id int UNIQUE);
CREATE TABLE s.deferred (id int PRIMARY KEY DEFERRABLE);
CREATE TABLE s.nothing (id int PRIMARY KEY);
ALTER TABLE s.nothing REPLICA IDENTITY NOTHING;
CREATE TABLE s.lost_index (id int NOT NULL CONSTRAINT lost_key UNIQUE);
ALTER TABLE s.lost_index REPLICA IDENTITY USING INDEX lost_key;
ALTER TABLE s.lost_index DROP CONSTRAINT lost_key;
CREATE TABLE s.excluded (id int);
CREATE TABLE s.parted (id int) PARTITION BY LIST (id);
CREATE TABLE s.middle PARTITION OF s.parted DEFAULT PARTITION BY LIST (id);
CREATE TABLE public.leaf PARTITION OF s.middle DEFAULT;
CREATE TABLE public.outside (id int);
CREATE UNLOGGED TABLE s.scratch (id int PRIMARY KEY);
CREATE VIEW s.a_view AS SELECT 1 AS one;
CREATE SEQUENCE s.a_sequence;
CREATE TEMP TABLE passing (id int);

SELECT FROM streams_adm.add_table_rules('s.scratch', 'capture');
SELECT FROM streams_adm.add_table_rules('s.a_view', 'capture');
SELECT FROM streams_adm.add_table_rules('s.a_sequence', 'capture');
SELECT FROM streams_adm.add_table_rules('passing', 'capture');
SELECT FROM streams_adm.add_table_rules('pg_class', 'capture');
SELECT FROM streams_adm.add_schema_rules('streams_catalog', 'capture');

-- Negative rules and other stages leave tables alone.
SELECT FROM streams_adm.add_schema_rules('s', 'apply');
SELECT FROM streams_adm.add_table_rules('s.excluded', 'capture', inclusion_rule => false);

SELECT FROM streams_adm.add_table_rules('s.parted', 'capture');
SELECT FROM streams_adm.add_schema_rules('s', 'capture');
SELECT FROM streams_adm.add_table_rules('s.scratch', 'capture', inclusion_rule => false);
SELECT FROM streams_adm.add_global_rules('capture');
SELECT relname FROM pg_class WHERE relreplident = 'f' AND relnamespace <> 'streams_catalog'::regnamespace ORDER BY 1;

-- A capture that is given an existing rule set prepares its tables too.
CREATE TABLE s.newcomer (id int);
ALTER TABLE s.newcomer REPLICA IDENTITY DEFAULT;
UPDATE pg_class SET relreplident = 'd' WHERE oid = 's.newcomer'::regclass;
SELECT capture_adm.create_capture('streams_queue', 'second', rule_set_name,
                                  negative_rule_set_name => negative_rule_set_name)
FROM dba_capture;
ROLLBACK;

-- A table with a key is not even locked.
CREATE TABLE keyed (id int PRIMARY KEY);
BEGIN;
SELECT FROM streams_adm.add_table_rules('keyed', 'capture');
SELECT mode FROM pg_locks WHERE relation = 'keyed'::regclass AND pid = pg_backend_pid();
ROLLBACK;

RESET ROLE;
DROP EXTENSION pg_streams;
DROP TABLE keyed;
DROP ROLE regress_admin;
