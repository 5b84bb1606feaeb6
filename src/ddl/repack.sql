-- What pg_repack makes while it works, which is neither captured nor copied. See src/ddl/repack.h.

CREATE FUNCTION streams_catalog.is_repack_schema(schema_id oid) RETURNS boolean
    STABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME';
CREATE FUNCTION streams_catalog.is_repack_work_on_table(table_id oid, part name) RETURNS boolean
    STABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION streams_catalog.is_of_repack(class oid, object oid) RETURNS boolean STABLE LANGUAGE sql AS $$
    SELECT CASE WHEN to_regnamespace('repack') IS NULL THEN false
        WHEN class = 'pg_class'::regclass THEN (
            SELECT streams_catalog.is_repack_schema(relnamespace)
                   OR streams_catalog.is_repack_work_on_table(indrelid, relname)
            FROM pg_class LEFT JOIN pg_index ON indexrelid = oid WHERE oid = object)
        WHEN class = 'pg_type'::regclass THEN (
            SELECT streams_catalog.is_repack_schema(typnamespace) FROM pg_type WHERE oid = object)
        WHEN class = 'pg_trigger'::regclass THEN (
            SELECT streams_catalog.is_repack_work_on_table(tgrelid, tgname) FROM pg_trigger WHERE oid = object)
        END IS TRUE
$$;
