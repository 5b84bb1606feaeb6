-- What a set-up needs to know of the source's tables.

CREATE FUNCTION streams_catalog.scope_name(scope streams_catalog.scope) RETURNS text IMMUTABLE LANGUAGE sql
RETURN nullif(concat_ws('.', quote_ident(scope.schema_name), quote_ident(scope.object_name)), '');

CREATE FUNCTION streams_catalog.scope_of(relation oid) RETURNS streams_catalog.scope STABLE LANGUAGE sql AS $$
    SELECT nspname::text, relname::text FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE c.oid = relation
$$;

-- The tables of the scopes that are copied, each with its partitions. An extension fills its own.
CREATE FUNCTION streams_catalog.copied_tables(scopes streams_catalog.scope[]) RETURNS SETOF oid
STABLE LANGUAGE sql AS $$
    WITH covered (oid) AS (SELECT streams_catalog.tables_in(scopes))
    SELECT oid FROM covered JOIN pg_class c USING (oid)
    WHERE (streams_catalog.capture_obstacle(c)).cause IS NULL
      AND NOT (relispartition AND EXISTS (SELECT FROM pg_inherits WHERE inhrelid = oid AND inhparent IN (TABLE covered)))
      AND NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = ('pg_class'::regclass, oid, 'e'))
$$;

-- A table and its partitions, as the query's snapshot shows them, which pg_partition_tree does not heed.
CREATE FUNCTION streams_catalog.table_tree(root oid) RETURNS SETOF pg_class STABLE LANGUAGE sql AS $$
    WITH RECURSIVE tree AS (
        SELECT c AS member FROM pg_class c WHERE oid = root
        UNION ALL
        SELECT c FROM tree JOIN pg_inherits ON inhparent = (member).oid JOIN pg_class c ON c.oid = inhrelid
        WHERE c.relispartition)
    SELECT member FROM tree
$$;

CREATE FUNCTION streams_catalog.column_outline(relation oid) RETURNS text STABLE LANGUAGE sql AS $$
    SELECT string_agg(format('%I %s %s %s', attname, atttypid, atttypmod, attnotnull), ',' ORDER BY attnum)
    FROM pg_attribute WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped
$$;

-- Changes when an older snapshot can no longer read the table as it was: TRUNCATE and rewrites ignore snapshots.
CREATE FUNCTION streams_catalog.storage_digest(relation oid) RETURNS text STABLE LANGUAGE sql AS $$
    WITH RECURSIVE lineage (oid) AS (
        SELECT relation
        UNION ALL
        SELECT inhparent FROM lineage JOIN pg_inherits ON inhrelid = oid JOIN pg_class USING (oid) WHERE relispartition)
    SELECT md5(concat_ws(' ', relfilenode, streams_catalog.column_outline(oid),
                         ARRAY(SELECT streams_catalog.scope_of(lineage.oid) FROM lineage)))
    FROM pg_class WHERE oid = relation
$$;

-- Changes when the table would be created otherwise.
CREATE FUNCTION streams_catalog.definition_digest(root oid) RETURNS text STABLE LANGUAGE sql AS $$
    SELECT md5(string_agg(
        concat_ws(' ', t.oid, relname, streams_catalog.column_outline(t.oid),
                  ARRAY(SELECT (classid, objid) FROM pg_depend
                        WHERE (refclassid, refobjid, deptype) = ('pg_class'::regclass, t.oid, 'a') ORDER BY 1)),
        ',' ORDER BY t.oid))
    FROM streams_catalog.table_tree(root) t
$$;

-- An estimate that takes no lock.
CREATE FUNCTION streams_catalog.estimated_pages(root oid) RETURNS bigint STABLE LANGUAGE sql AS $$
    SELECT coalesce(sum(greatest(relpages, 1)), 0) FROM streams_catalog.table_tree(root) WHERE relkind = 'r'
$$;

-- What the destination checks a table against.
CREATE FUNCTION streams_catalog.describe_table(relation oid, options jsonb) RETURNS jsonb STABLE LANGUAGE sql AS $$
    SELECT to_jsonb(streams_catalog.scope_of(relation)) || jsonb_build_object(
        'owner', rolname, 'owner_is_superuser', rolsuper,
        'columns', (SELECT coalesce(jsonb_agg(jsonb_build_object(
                        'name', attname, 'type', format_type(atttypid, NULL), 'category', typcategory)), '[]')
                    FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
                    WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped))
    FROM pg_class c JOIN pg_roles r ON r.oid = relowner WHERE c.oid = relation
$$;
