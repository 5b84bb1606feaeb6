-- Preparing tables for instantiation: their supplemental logging, and the record that they have it.

-- A table, a schema or the whole database, told apart as rules are.
CREATE TABLE streams_catalog.preparation (
    schema_name text,
    object_name text CHECK (object_name IS NULL OR schema_name IS NOT NULL),
    logging text NOT NULL CHECK (logging IN ('NONE', 'KEYS', 'ALL')),
    scn pg_lsn NOT NULL,
    prepare_time timestamptz NOT NULL,
    owner regrole NOT NULL,
    UNIQUE NULLS NOT DISTINCT (schema_name, object_name)
);
ALTER TABLE streams_catalog.preparation REPLICA IDENTITY FULL;

-- Preparing again never lowers the logging, and keeps the SCN unless the logging rises.
CREATE FUNCTION streams_catalog.record_preparation(scope streams_catalog.scope, tables oid[], new_logging text)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO streams_catalog.preparation AS known
    SELECT schema_name, object_name, new_logging, pg_current_wal_insert_lsn(), now(), streams_catalog.caller()
    FROM (SELECT nspname::text, relname::text FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
          WHERE c.oid = ANY (tables)
          UNION ALL
          SELECT scope.schema_name, NULL WHERE scope.object_name IS NULL) AS prepared (schema_name, object_name)
    ORDER BY schema_name, object_name
    ON CONFLICT (schema_name, object_name) DO UPDATE
    SET logging = excluded.logging, scn = excluded.scn, prepare_time = excluded.prepare_time
    WHERE array_position('{NONE,KEYS,ALL}', excluded.logging) > array_position('{NONE,KEYS,ALL}', known.logging);
END
$$;

CREATE FUNCTION streams_catalog.prepare_instantiation(scope streams_catalog.scope, supplemental_logging text)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    logging text := streams_catalog.choice(
        coalesce(nullif(supplemental_logging, ''), 'KEYS'), 'supplemental_logging', '{NONE, KEYS, ALL}');
    missing text := streams_catalog.missing_object(scope);
BEGIN
    IF missing IS NOT NULL THEN
        RAISE USING
            ERRCODE = CASE WHEN scope.object_name IS NULL THEN 'invalid_schema_name' ELSE 'undefined_table' END,
            MESSAGE = missing || ' does not exist', HINT = 'Names are folded to lower case unless they are quoted.';
    END IF;
    PERFORM streams_catalog.prepare_tables(scope, '{}', logging);
END
$$;

-- The replica identity stays: a capture, or a publication, may depend on it.
CREATE FUNCTION streams_catalog.abort_instantiation(scope streams_catalog.scope) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    owners regrole[];
BEGIN
    WITH aborted AS (
        DELETE FROM streams_catalog.preparation
        WHERE streams_catalog.covers(scope, schema_name, object_name)
           OR scope.object_name IS NOT NULL AND (schema_name, object_name) IN (
               SELECT nspname, relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
               WHERE c.oid IN (SELECT streams_catalog.tables_in(ARRAY[scope])))
        RETURNING owner)
    SELECT array_agg(DISTINCT owner) INTO owners FROM aborted;
    PERFORM streams_catalog.check_owns(owner, 'the preparation') FROM unnest(owners) AS owner;
    IF owners IS NULL THEN
        RAISE NOTICE '% is not prepared',
            coalesce(nullif(concat_ws('.', quote_ident(scope.schema_name), quote_ident(scope.object_name)), ''),
                     'the database');
    END IF;
END
$$;

CREATE FUNCTION capture_adm.prepare_table_instantiation(table_name text, supplemental_logging text DEFAULT 'KEYS')
RETURNS void LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.prepare_instantiation(
        streams_catalog.table_scope(table_name, 'table_name'), supplemental_logging);
END
$$;
COMMENT ON FUNCTION capture_adm.prepare_table_instantiation IS
    'Makes WAL hold a table''s keys, or all its old values, from now on';

CREATE FUNCTION capture_adm.prepare_schema_instantiation(schema_name text, supplemental_logging text DEFAULT 'KEYS')
RETURNS void LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.prepare_instantiation(
        streams_catalog.schema_scope(schema_name, 'schema_name'), supplemental_logging);
END
$$;
COMMENT ON FUNCTION capture_adm.prepare_schema_instantiation IS 'Prepares every table that a schema has now';

CREATE FUNCTION capture_adm.prepare_global_instantiation(supplemental_logging text DEFAULT 'KEYS')
RETURNS void LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.prepare_instantiation(streams_catalog.global_scope(), supplemental_logging);
END
$$;
COMMENT ON FUNCTION capture_adm.prepare_global_instantiation IS 'Prepares every table that the database has now';

CREATE FUNCTION capture_adm.abort_table_instantiation(table_name text) RETURNS void LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.abort_instantiation(streams_catalog.table_scope(table_name, 'table_name'));
END
$$;
COMMENT ON FUNCTION capture_adm.abort_table_instantiation IS
    'Forgets that a table is prepared; its replica identity stays';

CREATE FUNCTION capture_adm.abort_schema_instantiation(schema_name text) RETURNS void LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.abort_instantiation(streams_catalog.schema_scope(schema_name, 'schema_name'));
END
$$;
COMMENT ON FUNCTION capture_adm.abort_schema_instantiation IS 'Forgets that a schema and its tables are prepared';

CREATE FUNCTION capture_adm.abort_global_instantiation() RETURNS void LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.abort_instantiation(streams_catalog.global_scope());
END
$$;
COMMENT ON FUNCTION capture_adm.abort_global_instantiation IS 'Forgets every preparation in the database';
