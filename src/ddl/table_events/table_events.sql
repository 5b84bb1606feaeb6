-- At the source: telling the destinations that DDL has changed a table's rows. See src/ddl/table_events/table_watch.h.

CREATE TABLE streams_catalog.table_event (description bytea NOT NULL);

-- A scan of the table would make serializable transactions fail each other.
CREATE FUNCTION streams_catalog.log_table_event(description bytea) RETURNS void
SET enable_seqscan = off SET enable_tidscan = on LANGUAGE plpgsql AS $$
DECLARE
    written tid;
BEGIN
    INSERT INTO streams_catalog.table_event VALUES (description) RETURNING ctid INTO written;
    DELETE FROM streams_catalog.table_event WHERE ctid = written;
END
$$;

-- Also inside domains, arrays, ranges and composite types.
CREATE FUNCTION streams_catalog.tables_using_type(type_id oid) RETURNS SETOF oid STABLE LANGUAGE sql AS $$
    WITH RECURSIVE dependent (type_id, table_id) AS (
        SELECT type_id, NULL::oid
        UNION
        SELECT coalesce(reltype, objid), CASE relkind WHEN 'r' THEN oid END
        FROM dependent JOIN pg_depend ON (refclassid, refobjid) = ('pg_type'::regclass, dependent.type_id)
        LEFT JOIN pg_class ON (classid, objid) = ('pg_class'::regclass, oid)
        WHERE classid = 'pg_type'::regclass OR classid = 'pg_class'::regclass AND objsubid > 0)
    SELECT table_id FROM dependent WHERE table_id IS NOT NULL
$$;

-- Runs a query for one value, with the settings under which both ends print values alike.
CREATE FUNCTION streams_catalog.printed_value(query text) RETURNS text STABLE
SET timezone = 'UTC' SET datestyle = 'ISO' SET intervalstyle = 'postgres' SET extra_float_digits = 3
SET bytea_output = 'hex' LANGUAGE plpgsql AS $$
DECLARE
    result text;
BEGIN
    EXECUTE query INTO result;
    RETURN result;
END
$$;

-- What the rows that are older than a column have in it. `value` is there if all have the same, which is not recorded
-- once the table is rewritten. `generation` is a generated column's expression.
CREATE FUNCTION streams_catalog.column_fill(table_id oid, column_name text, is_rewritten boolean) RETURNS jsonb
STABLE LANGUAGE sql AS $$
    SELECT CASE
        WHEN attgenerated <> '' THEN jsonb_build_object('generation', pg_get_expr(adbin, adrelid))
        WHEN is_rewritten AND (atthasdef OR attidentity <> '' OR typdefaultbin IS NOT NULL) THEN '{}'
        ELSE jsonb_build_object('value', streams_catalog.printed_value(format(
            'SELECT (attmissingval::text::text[])[1] FROM pg_attribute WHERE attrelid = %s AND attnum = %s',
            attrelid, attnum))) END
    FROM pg_attribute JOIN pg_type t ON t.oid = atttypid LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
    WHERE attrelid = table_id AND attname = column_name::name
$$;
