-- Replicating DDL: its journals, and what must be remembered of the tables that it makes and renames.

-- Rows are deleted as soon as they are written. What counts is their trace in WAL, which only we can leave.
CREATE TABLE streams_catalog.ddl_statement (description bytea, record bytea);
CREATE TABLE streams_catalog.resent_row (table_id oid, command int, changed_columns bytea, image bytea);

-- A capture reads it as it was at the change being decoded.
CREATE TABLE streams_catalog.former_name (
    table_id regclass,
    -- By name, since pg_upgrade does not keep a schema's OID.
    present_schema text CHECK ((table_id IS NULL) <> (present_schema IS NULL)),
    schema_name text NOT NULL,
    object_name text NOT NULL
) WITH (user_catalog_table = true);

-- Tables that we gave REPLICA IDENTITY FULL because they had no key.
CREATE TABLE streams_catalog.keyless_table (table_id regclass NOT NULL);
CREATE INDEX ON streams_catalog.keyless_table (table_id);

-- A publication of all tables would refuse their deletes otherwise.
ALTER TABLE streams_catalog.former_name REPLICA IDENTITY FULL;
ALTER TABLE streams_catalog.keyless_table REPLICA IDENTITY FULL;

CREATE FUNCTION streams_catalog.forget_dropped_tables() RETURNS void LANGUAGE sql AS $$
    DELETE FROM streams_catalog.former_name
    WHERE NOT EXISTS (SELECT FROM pg_class WHERE oid = table_id)
      AND NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = present_schema::name);
    DELETE FROM streams_catalog.keyless_table WHERE NOT EXISTS (SELECT FROM pg_class WHERE oid = table_id);
$$;

-- With no capture, nothing would notice that a table is dropped.
CREATE FUNCTION streams_catalog.forget_tables_with_last_capture() RETURNS trigger LANGUAGE streams_admin AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM streams_catalog.capture) THEN
        DELETE FROM streams_catalog.former_name;
        DELETE FROM streams_catalog.keyless_table;
    END IF;
    RETURN NULL;
END
$$;
CREATE TRIGGER forget_tables AFTER DELETE ON streams_catalog.capture
    FOR EACH ROW EXECUTE FUNCTION streams_catalog.forget_tables_with_last_capture();

-- The captures' rules, as far as they can be judged without a change. A NULL rule_type stands for both kinds.
CREATE VIEW streams_catalog.capture_scope AS
SELECT p.process_id, used.is_negative, r.schema_name, r.object_name, r.rule_type, r.include_tagged_lcr
FROM streams_catalog.local_capture c JOIN streams_catalog.process p USING (process_id),
     LATERAL (VALUES (p.rule_set_id, false), (p.negative_rule_set_id, true)) AS used (rule_set_id, is_negative)
JOIN streams_catalog.rule_set_rule USING (rule_set_id)
JOIN streams_catalog.rule r USING (rule_id)
WHERE coalesce(r.source_database = c.source_database, true) AND NOT (used.is_negative AND r.condition IS NOT NULL)
UNION ALL
SELECT process_id, false, NULL, NULL, NULL, true
FROM streams_catalog.local_capture JOIN streams_catalog.process USING (process_id) WHERE rule_set_id IS NULL;

CREATE FUNCTION streams_catalog.may_be_captured(kind text, schemas text[], objects text[], is_tagged boolean)
RETURNS boolean STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM streams_catalog.capture_scope s, unnest(schemas, objects) AS named (schema_name, object_name)
        WHERE streams_catalog.covers((s.schema_name, s.object_name), named.schema_name, named.object_name)
          AND coalesce(s.rule_type, kind) = kind AND (s.include_tagged_lcr OR NOT is_tagged)
        GROUP BY s.process_id HAVING NOT bool_or(s.is_negative));
END
$$;

-- The replica identity to give a captured table that a statement has made or changed; NULL if its own will do.
CREATE FUNCTION streams_catalog.needed_identity(id oid) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    relation pg_class := (SELECT c FROM pg_class c WHERE oid = id);
    has_none boolean := relation.relreplident = 'n';
    needs_all boolean := EXISTS (
        SELECT FROM streams_catalog.preparation p, pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE p.logging = 'ALL' AND c.oid = ANY (id || ARRAY(SELECT pg_partition_ancestors(id)::oid))
          AND streams_catalog.covers((p.schema_name, p.object_name), n.nspname, c.relname));
BEGIN
    IF relation.relreplident IN ('d', 'i') THEN
        RETURN CASE WHEN needs_all OR NOT streams_catalog.has_replica_identity(relation) THEN 'FULL' END;
    END IF;
    relation.relreplident := 'd';
    IF needs_all OR NOT streams_catalog.has_replica_identity(relation) THEN
        RETURN CASE WHEN has_none THEN 'FULL' END;
    END IF;
    RETURN CASE WHEN has_none OR id IN (SELECT table_id FROM streams_catalog.keyless_table) THEN 'DEFAULT' END;
END
$$;

-- What a replicated statement has made is complete from its own transaction on.
CREATE FUNCTION streams_catalog.instantiate_new(source text, new_schema text, new_table text, new_scn pg_lsn)
RETURNS void LANGUAGE sql AS $$
    INSERT INTO streams_catalog.instantiation (source_database, schema_name, object_name, scn, is_recursive)
    VALUES (source, new_schema, new_table, new_scn, new_table IS NULL)
    ON CONFLICT (source_database, schema_name, object_name)
        DO UPDATE SET scn = excluded.scn, is_recursive = excluded.is_recursive
$$;

-- Gives a table's new name the SCN that its rows had; or, with no table, a schema's new name all that the old had.
-- The old name keeps its own, for the error queue and for a table that takes its place.
CREATE FUNCTION streams_catalog.carry_instantiation(
    source text, old_schema text, old_table text, new_schema text, new_table text)
RETURNS void LANGUAGE sql AS $$
    INSERT INTO streams_catalog.instantiation AS known (source_database, schema_name, object_name, scn, is_recursive)
    SELECT source, new_schema, object_name, scn, is_recursive FROM streams_catalog.instantiation
    WHERE old_table IS NULL AND source_database = source AND schema_name = old_schema
    UNION ALL
    (SELECT source, new_schema, new_table, scn, false FROM streams_catalog.instantiation
     WHERE old_table IS NOT NULL AND source_database = source AND (object_name IS NOT NULL OR is_recursive)
       AND streams_catalog.covers((schema_name, object_name), old_schema, old_table)
     ORDER BY num_nulls(schema_name, object_name) LIMIT 1)
    ON CONFLICT (source_database, schema_name, object_name) DO UPDATE
    SET scn = greatest(known.scn, excluded.scn), is_recursive = known.is_recursive OR excluded.is_recursive
$$;

-- A dropped table's SCN stays only if no wider one would let the table be made again.
CREATE FUNCTION streams_catalog.forget_instantiation(source text, old_schema text, old_table text) RETURNS void
LANGUAGE sql AS $$
    DELETE FROM streams_catalog.instantiation
    WHERE (source_database, schema_name, object_name) = (source, old_schema, old_table)
      AND EXISTS (SELECT FROM streams_catalog.instantiation
                  WHERE source_database = source AND object_name IS NULL AND coalesce(schema_name = old_schema, true))
$$;
