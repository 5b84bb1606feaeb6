-- Whether the name of something that a set-up is to make belongs to something else at the destination.

-- For an object whose name is unique in its schema among other kinds of object, or among other tables' parts: its
-- name, its kind, and the table that it is a part of. NULL for any other. A key goes by its index.
CREATE FUNCTION streams_catalog.describe_name(class oid, object oid) RETURNS jsonb
STABLE SET enable_nestloop = on LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        SELECT jsonb_build_object('catalog', catalog, 'schema', nspname, 'name', name, 'kind', kind,
                                  'table', streams_catalog.scope_name(streams_catalog.scope_of(table_id)))
        FROM (SELECT 'pg_class', relnamespace, relname,
                     CASE WHEN relkind IN ('r', 'p') THEN 'table' WHEN relkind IN ('i', 'I') THEN 'index'
                          WHEN relkind = 'S' AND deptype = 'i' THEN 'identity sequence'
                          ELSE (pg_identify_object(c.tableoid, c.oid, 0)).type END,
                     coalesce((SELECT indrelid FROM pg_index WHERE indexrelid = c.oid), refobjid)
              FROM pg_class c LEFT JOIN pg_depend ON (classid, objid, objsubid) = (c.tableoid, c.oid, 0)
                  AND refclassid = c.tableoid AND deptype IN ('a', 'i') AND relkind IN ('r', 'p', 'S')
              WHERE c.oid = CASE class WHEN 'pg_class'::regclass THEN object WHEN 'pg_constraint'::regclass THEN (
                  SELECT conindid FROM pg_constraint WHERE oid = object AND contype IN ('p', 'u', 'x')) END
              UNION ALL
              SELECT 'pg_statistic_ext', stxnamespace, stxname, 'statistics object', stxrelid
              FROM pg_statistic_ext WHERE (tableoid, oid) = (class, object)
              UNION ALL
              SELECT 'pg_type', typnamespace, typname,
                     CASE typtype WHEN 'd' THEN 'domain' WHEN 'e' THEN 'enum' WHEN 'r' THEN 'range type'
                                  WHEN 'c' THEN (pg_identify_object('pg_class'::regclass, typrelid, 0)).type
                                      ELSE 'type' END,
                     NULL
              FROM pg_type WHERE (tableoid, oid) = (class, object) AND typisdefined AND typcategory <> 'A'
        ) AS found (catalog, namespace, name, kind, table_id)
        JOIN pg_namespace n ON n.oid = namespace
        LIMIT 1);
END
$$;

-- The same for the partitions, indexes, sequences and statistics of a table.
CREATE FUNCTION streams_catalog.describe_parts(root oid) RETURNS jsonb STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        SELECT jsonb_agg(named) FROM (
            SELECT DISTINCT classid, objid FROM streams_catalog.table_tree(root) t
            JOIN pg_depend ON (refclassid, refobjid) = ('pg_class'::regclass, t.oid) AND deptype IN ('a', 'i')
            WHERE classid IN ('pg_class'::regclass, 'pg_constraint'::regclass, 'pg_statistic_ext'::regclass)
              AND objid <> reltoastrelid) AS part,
            streams_catalog.describe_name(classid, objid) AS named
        WHERE named IS NOT NULL);
END
$$;

-- What has the name here, and how to free it. NULL if nothing has, or something that will do in its place.
CREATE FUNCTION streams_catalog.name_finding(named jsonb) RETURNS text STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        SELECT format('the name of %s %I.%I is taken by %s: rename or drop that', named ->> 'kind', nspname,
                      named ->> 'name',
                      concat('an existing ', here ->> 'kind', ' of table ' || (here ->> 'table')))
        FROM pg_namespace n, LATERAL (
            SELECT tableoid, oid FROM pg_class
            WHERE (relname, relnamespace) = ((named ->> 'name')::name, n.oid) AND named ->> 'catalog' = 'pg_class'
            UNION ALL
            SELECT tableoid, oid FROM pg_statistic_ext
            WHERE (stxname, stxnamespace) = ((named ->> 'name')::name, n.oid)
              AND named ->> 'catalog' = 'pg_statistic_ext'
            UNION ALL
            SELECT tableoid, oid FROM pg_type
            WHERE (typname, typnamespace) = ((named ->> 'name')::name, n.oid)
              AND (named ->> 'catalog' = 'pg_type' OR named ->> 'kind' ~ 'table|view' AND typrelid = 0)
        ) AS holder (class, object), streams_catalog.describe_name(class, object) AS here
        WHERE nspname = (named ->> 'schema')::name
          AND (here ->> 'kind' <> named ->> 'kind' OR here ->> 'table' <> named ->> 'table'));
END
$$;
