-- A table's candidate keys, as unique_keys.h defines them. The best has rank 1.
CREATE FUNCTION streams_catalog.unique_keys(table_id oid) RETURNS TABLE (rank int, index_name text, columns text[])
    STABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME';
