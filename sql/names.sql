-- How names are read: Streams names, queue owners, and tables.
\set SHOW_CONTEXT never
\pset format unaligned
CREATE EXTENSION pg_streams;

SELECT global_name ~ '^CONTRIB_REGRESSION\.[0-9A-F]+\.[0-9]+$' AS is_default FROM global_name;
SELECT streams_adm.set_global_name(' "hq".Example.com ');
TABLE global_name;
SELECT streams_adm.set_global_name('');
SELECT streams_adm.set_global_name('hq..com');
SELECT streams_adm.set_global_name('"hq');
SELECT streams_adm.set_global_name('hq@east');
SELECT streams_adm.set_global_name(repeat('x', 64));

-- An owner is matched exactly, else ignoring case.
CREATE ROLE regress_admin;
SELECT streams_adm.set_up_queue(queue_name => '"REGRESS_ADMIN"."Q$1"');
CREATE ROLE "Regress_Admin";
SELECT streams_adm.set_up_queue(queue_name => 'Regress_Admin.q$1');
SELECT streams_adm.set_up_queue(queue_name => 'regress_admin . "hq.com$capq"');
SELECT owner, name FROM dba_queues ORDER BY qid;
SELECT streams_adm.remove_queue('REGRESS_ADMIN.q$1');
SELECT streams_adm.remove_queue('regress_nobody.q');
SELECT streams_adm.remove_queue('a.b.c');
SELECT streams_adm.remove_queue('q@east');
SELECT streams_adm.remove_queue('regress_admin."hq.com"');

-- Tables follow PostgreSQL's rules and the caller's search_path, and need not exist.
CREATE SCHEMA "Odd, name";
CREATE TABLE public.here (id int PRIMARY KEY);
SET search_path = missing, "Odd, name", public;
SELECT count(apply_adm.set_table_instantiation_scn(name, 'east', '0/1'))
FROM unnest(ARRAY['HERE', 'elsewhere', ' Sales . "Order ""Lines""" ', 'sales."a.b"', 'sales.' || repeat('x', 70),
                  'sales."''; DROP TABLE here; --"']) AS name;
RESET search_path;
SELECT source_object_owner, source_object_name FROM dba_apply_instantiated_objects ORDER BY 1, 2;
SELECT apply_adm.set_table_instantiation_scn('a.b.c', 'east', '0/1');
SELECT apply_adm.set_table_instantiation_scn('orders, lines', 'east', '0/1');
SELECT apply_adm.set_table_instantiation_scn('', 'east', '0/1');
SELECT apply_adm.set_schema_instantiation_scn('sales.orders', 'east', '0/1');
SET search_path = '';
SELECT apply_adm.set_table_instantiation_scn('here', 'east', '0/1');
RESET search_path;

DROP EXTENSION pg_streams;
DROP TABLE here;
DROP SCHEMA "Odd, name";
DROP ROLE regress_admin, "Regress_Admin";
