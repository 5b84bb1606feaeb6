-- alter_apply, set_dml_handler, and execute_lcr outside a handler.
\set SHOW_CONTEXT never
\pset format unaligned
\pset tuples_only on
CREATE EXTENSION pg_streams;
CREATE ROLE regress_admin SUPERUSER;
CREATE ROLE regress_clerk;
SET ROLE regress_admin;
SELECT streams_adm.set_up_queue();
CREATE TABLE item (id int PRIMARY KEY, stock int, day date DEFAULT '2030-01-01');
CREATE FUNCTION "Take"(streams.lcr) RETURNS void LANGUAGE sql AS '';
CREATE FUNCTION mend(streams.lcr, text, text) RETURNS void LANGUAGE sql AS '';
CREATE FUNCTION ending(pg_lsn) RETURNS void LANGUAGE sql AS '';

SELECT apply_adm.create_apply('streams_queue', 'a', apply_tag => NULL, precommit_handler => ' ENDING ');
CREATE TEMP VIEW settings AS SELECT apply_user, apply_tag, ddl_handler, precommit_handler FROM dba_apply;
TABLE settings;
SELECT apply_adm.alter_apply('A', apply_user => 'Regress_Clerk', apply_tag => '\x17', ddl_handler => 'public."Take"');
SELECT apply_adm.alter_apply('a', apply_user => '', precommit_handler => '');
TABLE settings;
SELECT apply_adm.alter_apply('a', apply_user => 'nobody');
SELECT apply_adm.alter_apply('a', apply_tag => '\x01', remove_apply_tag => true);
SELECT apply_adm.alter_apply('a', precommit_handler => 'ending', remove_precommit_handler => true);
SELECT apply_adm.alter_apply('a', precommit_handler => 'mend');
SELECT apply_adm.alter_apply('a', remove_apply_tag => true, remove_ddl_handler => true,
                             remove_precommit_handler => true);
TABLE settings;

SELECT apply_adm.set_dml_handler('ITEM', 'table', ' insert ', false, '"Take"(streams.lcr)', assemble_lobs => false);
SELECT apply_adm.set_dml_handler('item', 'TABLE', 'DEFAULT', true, 'Mend', apply_name => 'a');
SELECT apply_adm.set_dml_handler('item', 'TABLE', 'INSERT', false, 'take');
SELECT apply_adm.set_dml_handler('item', 'TABLE', 'INSERT', true, '"Take"');
SELECT apply_adm.set_dml_handler('item', 'TABLE', 'MERGE', false, '"Take"');
SELECT apply_adm.set_dml_handler('item', 'TABLE', 'TRUNCATE', true, 'mend');
SELECT apply_adm.set_dml_handler('item', 'TABLE', 'LOB_UPDATE', false, '"Take"');
SELECT * FROM dba_apply_dml_handlers ORDER BY operation_name;
SELECT apply_adm.drop_apply('a');
SELECT apply_adm.set_dml_handler('item', 'TABLE', 'INSERT');
TABLE dba_apply_dml_handlers;

CREATE FUNCTION change(command text, old jsonb, new jsonb) RETURNS streams.lcr LANGUAGE sql AS $$
    SELECT jsonb_populate_record(NULL::streams.lcr, jsonb_build_object(
        'command_type', command, 'object_owner', 'public', 'object_name', 'item', 'old_values', old, 'new_values', new))
$$;
SET DateStyle = 'ISO, DMY';
SELECT streams.execute_lcr(change('INSERT', NULL, jsonb_build_object('id', id, 'stock', '10')))
FROM generate_series(1, 3) AS id;
SELECT streams.execute_lcr(change('UPDATE', '{"id": "1"}', '{"stock": null, "day": "2031-02-03"}'));
SELECT streams.execute_lcr(change('DELETE', '{"id": "2"}', NULL));
SELECT * FROM item ORDER BY id;

SELECT apply_adm.set_update_conflict_handler('item', 'DELTA', 'stock', 'stock');
SELECT streams.execute_lcr(change('UPDATE', '{"id": "3", "stock": "1"}', '{"stock": "6"}'), false);
SELECT streams.execute_lcr(change('UPDATE', '{"id": "3", "stock": "1"}', '{"stock": "6"}'));
SELECT streams.execute_lcr(NULL);
SELECT streams.execute_lcr(change('MERGE', NULL, NULL));
SELECT streams.execute_lcr(change('DELETE', NULL, NULL));
SELECT streams.execute_lcr(change('DELETE', '{}', NULL));
SELECT streams.execute_lcr(change('DELETE', '{"id": "2"}', NULL));
SELECT streams.execute_lcr(change('INSERT', NULL, '{"id": "one"}'));
SELECT streams.execute_lcr(change('INSERT', NULL, '{"id": "4", "colour": "red"}'));
BEGIN READ ONLY;
SELECT streams.execute_lcr(change('TRUNCATE', NULL, NULL));
ROLLBACK;
GRANT EXECUTE ON FUNCTION streams.execute_lcr TO regress_clerk;
SET ROLE regress_clerk;
SELECT streams.execute_lcr(change('TRUNCATE', NULL, NULL));
SET ROLE regress_admin;
SELECT * FROM item ORDER BY id;
SELECT streams.execute_lcr(change('TRUNCATE', NULL, NULL));
TABLE item;

RESET ROLE;
DROP OWNED BY regress_admin, regress_clerk;
DROP EXTENSION pg_streams;
DROP ROLE regress_admin, regress_clerk;
