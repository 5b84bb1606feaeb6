-- The names of dropped objects, by which a regclass or other such value that refers to one finds its row elsewhere.

-- A capture reads it as of the change that it decodes.
CREATE TABLE streams_catalog.dropped_object (
    drop_id bigserial PRIMARY KEY,
    catalog_id oid NOT NULL,
    object_id oid NOT NULL,
    schema_name name NOT NULL,
    object_name name NOT NULL
) WITH (user_catalog_table = true);
CREATE INDEX dropped_object_by_id ON streams_catalog.dropped_object (object_id, drop_id);
CREATE INDEX dropped_object_by_name ON streams_catalog.dropped_object (object_name, drop_id);

-- The reg* types that users' rows can hold. None while the database is in no stream.
CREATE FUNCTION streams_catalog.stored_reference_types() RETURNS SETOF oid STABLE LANGUAGE sql AS $$
    WITH reference AS MATERIALIZED (
        SELECT oid, typarray FROM pg_type WHERE typname ^@ 'reg' AND typnamespace = 'pg_catalog'::regnamespace),
    used (type_id) AS (
        SELECT atttypid FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
        WHERE atttypid = ANY (ARRAY(SELECT unnest(ARRAY[oid, typarray]) FROM reference)) AND relkind IN ('r', 'c')
          AND relnamespace NOT IN ('pg_catalog'::regnamespace, 'streams_catalog'::regnamespace)
        UNION
        SELECT typbasetype FROM pg_type WHERE typtype = 'd')
    SELECT oid FROM reference JOIN used ON type_id IN (oid, typarray) WHERE EXISTS (TABLE streams_catalog.process)
$$;

-- Keeps the last 100,000.
CREATE FUNCTION streams_catalog.note_dropped_object(its_catalog oid, its_id oid, its_schema text, its_name text)
RETURNS void LANGUAGE sql AS $$
    WITH noted AS (
        INSERT INTO streams_catalog.dropped_object VALUES (DEFAULT, its_catalog, its_id, its_schema, its_name)
        RETURNING drop_id)
    DELETE FROM streams_catalog.dropped_object WHERE drop_id = ANY (ARRAY(
        SELECT drop_id FROM streams_catalog.dropped_object
        WHERE drop_id <= (SELECT drop_id - 100000 FROM noted) FOR UPDATE SKIP LOCKED))
$$;
