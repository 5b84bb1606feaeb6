-- Conditions, subsets, transformations and users' own rules, as far as the catalog goes.
\set SHOW_CONTEXT never
\pset format unaligned
\pset tuples_only on
CREATE EXTENSION pg_streams;
CREATE ROLE regress_admin;
CREATE ROLE regress_other;
SELECT streams_auth.grant_admin_privilege('regress_admin'), streams_auth.grant_admin_privilege('regress_other');
CREATE SCHEMA shop AUTHORIZATION regress_admin;
SET ROLE regress_admin;
SET search_path = shop, public;
CREATE TABLE orders (id int PRIMARY KEY, region text COLLATE "POSIX", made date);
CREATE FUNCTION is_open(streams.lcr) RETURNS boolean STABLE LANGUAGE sql RETURN true;
CREATE FUNCTION same(streams.lcr) RETURNS streams.lcr LANGUAGE sql RETURN $1;
SELECT streams_adm.set_up_queue();

-- Refused when the rule is made.
CREATE FUNCTION try(condition text) RETURNS text LANGUAGE sql
RETURN (streams_adm.add_table_rules('orders', 'capture', 'cap', and_condition => condition)).dml_rule_name;
SELECT try('lcr.tag IS');
SELECT try('true; DROP TABLE orders');
SELECT try('true) OR (true');
SELECT try('true FROM orders');
SELECT try('lcr.object_name');
SELECT try('region = ''east''');
SELECT try(':lcr.get_colour() = ''red''');
SELECT try(':lcr.get_value(''NEW'') IS NULL');
SELECT try(':lcr.get_value(''NEW'', ');
SELECT try('random() < 0.5');
SELECT try('EXISTS (SELECT FROM orders)');
SELECT try('count(*) > 0');
SELECT try('is_open(:lcr)');
SELECT try('current_date > ''2020-01-01''');
SELECT try(repeat('true AND ', 20000) || 'true');
SELECT streams_adm.add_subset_rules('orders', 'colour = 1');
SELECT streams_adm.add_subset_rules('orders', ' ');
SELECT streams_adm.add_subset_rules('missing', 'true');

-- A condition keeps the meaning that it had under its author's settings.
SET datestyle = 'SQL, DMY';
SELECT streams_adm.add_subset_rules('orders', 'made > ''01/02/2020'' AND region > ''e''', 'capture', 'cap');
RESET datestyle;
SELECT streams_adm.add_table_rules('orders', 'apply', 'app', and_condition => 'is_open(:lcr)');
SELECT relreplident FROM pg_class WHERE oid = 'orders'::regclass;
RESET ROLE;
SELECT DISTINCT bound_condition, condition_columns, condition_functions FROM streams_catalog.rule ORDER BY 1;
SET ROLE regress_admin;
SELECT * FROM dba_streams_table_rules ORDER BY rule_name;

-- Transformations.
SELECT rule_name AS rule FROM dba_streams_rules WHERE subsetting_operation = 'INSERT' \gset
SELECT streams_adm.keep_columns(:'rule', 'orders', ARRAY['ID', 'region']),
       streams_adm.rename_column(:'rule', 'orders', 'region', '"Area"'),
       streams_adm.add_column(:'rule', 'orders', 'site', 'it''s'),
       streams_adm.add_column(:'rule', 'orders', 'seen', 'sysdate'),
       streams_adm.rename_table(:'rule', 'orders', 'old.orders', 2);
SELECT streams_adm.delete_column(:'rule', 'orders', 'regoin');
SELECT streams_adm.delete_column(:'rule', 'orders', 'regoin');
SELECT streams_adm.delete_column(:'rule', 'orders', 'regoin', operation => 'remove');
SELECT streams_adm.delete_column(:'rule', 'orders', 'regoin', operation => 'remove');
SELECT streams_adm.delete_column(:'rule', 'orders', 'made', 'both');
SELECT streams_adm.keep_columns(:'rule', 'orders', '');
SELECT streams_adm.rename_schema(:'rule', 'shoop', 'archive');
SELECT streams_adm.set_rule_transform_function(:'rule', 'is_open');
SELECT streams_adm.set_rule_transform_function(:'rule', 'same');
ALTER FUNCTION same IMMUTABLE;
REVOKE EXECUTE ON FUNCTION same FROM PUBLIC, regress_admin;
SELECT streams_adm.set_rule_transform_function(:'rule', 'same');
GRANT EXECUTE ON FUNCTION same TO regress_admin;
SELECT streams_adm.set_rule_transform_function(:'rule', 'Shop.Same');
SELECT * FROM dba_streams_transformations WHERE rule_name = :'rule'
ORDER BY transform_type, step_number, precedence, column_name;
SELECT rule_adm.alter_rule(:'rule', remove_action_context => true);
SELECT transform_type FROM dba_streams_transformations WHERE rule_name = :'rule';

-- Rules and rule sets of one's own.
SELECT rule_adm.create_rule_set('mine', 'SYS.STREAMS$_EVALUATION_CONTEXT', 'a set');
SELECT rule_adm.create_rule_set('Mine');
SELECT rule_adm.create_rule('r', ':dml.get_object_owner() = ''shop'' AND lcr.object_name = ''orders''');
SELECT rule_adm.add_rule('r', 'mine'), capture_adm.alter_capture('cap', negative_rule_set_name => 'mine');
SELECT rule_adm.add_rule('r', 'mine');
SELECT rule_adm.add_rule(:'rule', 'mine');
SELECT * FROM dba_streams_rules WHERE rule_name = 'R';
SELECT rule_adm.alter_rule('r', 'is_open(lcr)');
SELECT rule_adm.drop_rule('r');
SELECT rule_adm.drop_rule_set('mine');
SELECT streams_adm.remove_rule('r', 'capture', 'cap');
SELECT streams_adm.remove_rule('r', 'apply', 'app', inclusion_rule => false);

SET ROLE regress_other;
SELECT rule_adm.alter_rule('regress_admin.r', 'true');
SELECT rule_adm.grant_object_privilege('ALL_ON_RULE', 'regress_admin.r', 'regress_other');
SET ROLE regress_admin;
SELECT rule_adm.grant_object_privilege('dbms_rule_adm.all_on_rule', 'r', 'regress_other');
SELECT * FROM dba_rule_privileges ORDER BY privilege;
SET ROLE regress_other;
-- The rule would run as somebody else.
SELECT rule_adm.alter_rule('regress_admin.r', 'true');
SET ROLE regress_admin;
SELECT streams_adm.remove_rule('r', 'capture', 'cap', drop_unused_rule => false, inclusion_rule => false);
SET ROLE regress_other;
SELECT rule_adm.alter_rule('regress_admin.r', rule_comment => 'seen');
SET ROLE regress_admin;
SELECT streams_adm.remove_rule(NULL, 'capture', 'cap');
SELECT * FROM dba_rules ORDER BY rule_name;
SELECT * FROM dba_rule_set_rules;
SELECT capture_adm.drop_capture('cap'), rule_adm.drop_rule_set('mine'), rule_adm.drop_rule('r');
SELECT * FROM dba_rule_sets ORDER BY rule_set_name;

RESET ROLE;
SET client_min_messages = warning;
DROP SCHEMA shop CASCADE;
DROP EXTENSION pg_streams;
DROP ROLE regress_admin, regress_other;
