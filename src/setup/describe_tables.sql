-- What a set-up needs to know of the source's tables.

CREATE FUNCTION streams_catalog.scope_name(scope streams_catalog.scope) RETURNS text IMMUTABLE LANGUAGE sql
RETURN nullif(concat_ws('.', quote_ident(scope.schema_name), quote_ident(scope.object_name)), '');

CREATE FUNCTION streams_catalog.scope_level(scope streams_catalog.scope) RETURNS text IMMUTABLE LANGUAGE sql
RETURN (ARRAY['table', 'schema', 'global'])[num_nulls(scope.schema_name, scope.object_name) + 1];

CREATE FUNCTION streams_catalog.scope_of(relation oid) RETURNS streams_catalog.scope STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT (nspname::text, relname::text)::streams_catalog.scope
            FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = relation);
END
$$;

-- For a table that holds an extension's configuration, the clause that picks the rows which users have added. It may be
-- empty. NULL for any other table.
CREATE FUNCTION streams_catalog.configuration_filter(relation oid) RETURNS text STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT extcondition[array_position(extconfig, relation)] FROM pg_extension
            WHERE relation = ANY (extconfig) AND extname <> 'pg_streams');
END
$$;

-- Such a clause as a condition on the table's rows.
CREATE FUNCTION streams_catalog.configuration_condition(table_name text, filter text) RETURNS text
IMMUTABLE LANGUAGE sql
RETURN 'ctid IN (SELECT ctid FROM ONLY ' || table_name || ' ' || filter || ')';

CREATE FUNCTION streams_catalog.configuration_rows(relation regclass) RETURNS text STABLE LANGUAGE sql
RETURN streams_catalog.configuration_condition(relation::text, streams_catalog.configuration_filter(relation));

CREATE FUNCTION streams_catalog.configuration_places(reader regrole, relation regclass) RETURNS SETOF bigint
LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    SELECT (place[0] * 65536 + place[1])::bigint FROM unnest(streams_catalog.execute_as(reader, format(
        'SELECT ARRAY(SELECT ctid::text::point FROM ONLY %s %s)', relation,
        streams_catalog.configuration_filter(relation)))::point[]) AS place;
END
$$;

-- The tables of the scopes that are copied, each with its partitions. An extension's tables are left out, except its
-- configuration tables.
CREATE FUNCTION streams_catalog.copied_tables(scopes streams_catalog.scope[]) RETURNS SETOF oid
STABLE SET enable_nestloop = off LANGUAGE sql AS $$
    WITH covered (oid) AS MATERIALIZED (SELECT streams_catalog.tables_in(scopes))
    SELECT oid FROM covered JOIN pg_class c USING (oid)
    WHERE (streams_catalog.capture_obstacle(c)).cause IS NULL
      AND NOT (relispartition AND oid IN (SELECT inhrelid FROM pg_inherits JOIN covered ON inhparent = covered.oid))
      AND (streams_catalog.extension_of(c.tableoid, oid) IS NULL
             OR streams_catalog.configuration_filter(oid) IS NOT NULL)
$$;

-- A table and its partitions, as the query's snapshot shows them, which pg_partition_tree does not heed.
CREATE FUNCTION streams_catalog.table_tree(root oid) RETURNS SETOF pg_class
STABLE ROWS 3 SET enable_nestloop = on LANGUAGE plpgsql AS $$
DECLARE
    member pg_class := (SELECT c FROM pg_class c WHERE oid = root);
BEGIN
    IF member.oid IS NOT NULL THEN
        RETURN NEXT member;
    END IF;
    IF member.relkind = 'p' THEN
        RETURN QUERY SELECT t.* FROM pg_inherits, streams_catalog.table_tree(inhrelid) t WHERE inhparent = root;
    END IF;
END
$$;

CREATE FUNCTION streams_catalog.table_trees(roots oid[], OUT root oid, OUT member oid) RETURNS SETOF record
STABLE SET enable_nestloop = on LANGUAGE sql AS $$
    SELECT id, t.oid FROM unnest(roots) AS id, streams_catalog.table_tree(id) t
$$;

-- Those of the table and its partitions that may have rows. It keeps no lock.
CREATE FUNCTION streams_catalog.nonempty_leaves(root oid) RETURNS oid[] LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(SELECT oid FROM streams_catalog.table_tree(root) WHERE relkind = 'r' AND pg_relation_size(oid) > 0);
END
$$;

CREATE FUNCTION streams_catalog.column_outline(relation oid) RETURNS text STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        SELECT string_agg(format('%I %s %s %s', attname, atttypid, atttypmod, attnotnull), ',' ORDER BY attnum)
        FROM pg_attribute WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped);
END
$$;

-- Changes when an older snapshot can no longer read the table as it was: TRUNCATE and rewrites ignore snapshots.
CREATE FUNCTION streams_catalog.storage_digest(relation oid) RETURNS text STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        WITH RECURSIVE lineage (oid) AS (
            SELECT relation
            UNION ALL
            SELECT inhparent FROM lineage JOIN pg_inherits ON inhrelid = oid JOIN pg_class USING (oid)
            WHERE relispartition)
        SELECT md5(concat_ws(' ', relfilenode, streams_catalog.column_outline(oid),
                             ARRAY(SELECT streams_catalog.scope_of(lineage.oid) FROM lineage)))
        FROM pg_class WHERE oid = relation);
END
$$;

-- Changes when the table would be created otherwise.
CREATE FUNCTION streams_catalog.definition_digest(root oid) RETURNS text STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        SELECT md5(string_agg(
            concat_ws(' ', t.oid, relname, relowner, relacl, relrowsecurity, relforcerowsecurity,
                      relreplident, reloptions,
                      ARRAY(SELECT xmin::text FROM pg_attribute WHERE attrelid = t.oid AND attnum > 0
                            UNION SELECT xmin::text FROM pg_constraint WHERE conrelid = t.oid
                            UNION SELECT xmin::text FROM pg_trigger WHERE tgrelid = t.oid AND NOT tgisinternal
                            UNION SELECT xmin::text FROM pg_policy WHERE polrelid = t.oid
                            UNION SELECT xmin::text FROM pg_description
                                  WHERE (classoid, objoid) = ('pg_class'::regclass, t.oid) ORDER BY 1),
                      ARRAY(SELECT (classid, objid) FROM pg_depend
                            WHERE (refclassid, refobjid, deptype) = ('pg_class'::regclass, t.oid, 'a') ORDER BY 1)),
            ',' ORDER BY t.oid))
        FROM streams_catalog.table_tree(root) t);
END
$$;

-- An estimate that takes no lock.
CREATE FUNCTION streams_catalog.estimated_pages(root oid) RETURNS bigint STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        SELECT coalesce(sum(greatest(relpages, 1)), 0) FROM streams_catalog.table_tree(root) WHERE relkind = 'r');
END
$$;

-- A table that is copied, with its partitions as `members`.
CREATE TYPE streams_catalog.listed_table AS (
    relation oid, schema_name text, object_name text, members oid[], pages bigint, is_left_out boolean);

CREATE FUNCTION streams_catalog.list_tables(scopes jsonb, left_out jsonb) RETURNS json STABLE LANGUAGE sql AS $$
    SELECT json_agg((copied, s.schema_name, s.object_name, ARRAY(SELECT oid FROM streams_catalog.table_tree(copied)),
                     streams_catalog.estimated_pages(copied),
                     copied IN (SELECT streams_catalog.tables_in(streams_catalog.scopes_from(left_out)))
                    )::streams_catalog.listed_table)
    FROM streams_catalog.copied_tables(streams_catalog.scopes_from(scopes)) AS copied,
         streams_catalog.scope_of(copied) AS s
$$;

-- The source's tables in the scopes. Those in `left_out` are marked.
CREATE FUNCTION streams_catalog.source_tables(
    source streams_catalog.source, scopes streams_catalog.scope[], left_out streams_catalog.scope[] DEFAULT '{}')
RETURNS SETOF streams_catalog.listed_table STABLE LANGUAGE sql AS $$
    SELECT * FROM json_populate_recordset(NULL::streams_catalog.listed_table, streams_catalog.ask_source(
        source, 'SELECT streams_catalog.list_tables($1::jsonb, $2::jsonb)', to_jsonb(scopes)::text,
        to_jsonb(left_out)::text)::json)
$$;

-- What a set-up's options say of a capture's source.
CREATE FUNCTION streams_catalog.source_options(capture_id int) RETURNS jsonb STABLE LANGUAGE sql AS $$
    SELECT jsonb_strip_nulls(jsonb_build_object('capture_id', capture_id, 'downstream_link', (
        SELECT link_name FROM streams_catalog.downstream WHERE process_id = capture_id)))
$$;

CREATE FUNCTION streams_catalog.source_name(options jsonb) RETURNS text STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN coalesce(options ->> 'downstream_link', streams_catalog.global_name());
END
$$;

CREATE FUNCTION streams_catalog.source_in(options jsonb, snapshot text DEFAULT '') RETURNS streams_catalog.source
STABLE LANGUAGE plpgsql AS $$
BEGIN
    IF options ? 'capture_id' OR NOT options ? 'downstream_link' THEN
        RETURN streams_catalog.source_of((options -> 'capture_id')::int, snapshot);
    END IF;
    RETURN (options ->> 'downstream_link',
            streams_catalog.find_link(coalesce(options ->> 'primary_link', options ->> 'downstream_link')),
            streams_catalog.caller(), snapshot);
END
$$;

-- What a process's rules do with a table's inserts, and the name that they give it.
CREATE TYPE streams_catalog.ruling AS (schema_name text, object_name text, is_discarded boolean, is_evaluated boolean);
CREATE FUNCTION streams_catalog.name_after_rules(process_id int, source text, schema_name text, object_name text)
    RETURNS streams_catalog.ruling STABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME';

-- The same for an operation's capture and propagation together, as far as they exist.
CREATE FUNCTION streams_catalog.source_ruling(options jsonb, scope streams_catalog.scope)
RETURNS streams_catalog.ruling STABLE LANGUAGE plpgsql AS $$
DECLARE
    result streams_catalog.ruling := (scope.schema_name, scope.object_name, false, false);
    stage streams_catalog.ruling;
    process int;
BEGIN
    FOREACH process IN ARRAY ARRAY[options -> 'capture_id', options -> 'propagation_id']::int[] LOOP
        stage := streams_catalog.name_after_rules(
            process, streams_catalog.source_name(options), result.schema_name, result.object_name);
        CONTINUE WHEN stage IS NULL;
        result := (stage.schema_name, stage.object_name, result.is_discarded OR stage.is_discarded,
                   result.is_evaluated OR stage.is_evaluated);
    END LOOP;
    RETURN result;
END
$$;

-- The name under which a table's changes reach the destination's apply.
CREATE FUNCTION streams_catalog.arriving_name(options jsonb, scope streams_catalog.scope) RETURNS streams_catalog.scope
STABLE LANGUAGE plpgsql AS $$
BEGIN
    -- Asking the rules is slow.
    IF NOT EXISTS (TABLE streams_catalog.transformation) THEN
        RETURN scope;
    END IF;
    RETURN (SELECT (schema_name, object_name)::streams_catalog.scope
            FROM streams_catalog.source_ruling(options, scope));
END
$$;

-- What the destination checks a table against. Before PostgreSQL 18, pgoutput leaves a generated column "unsent".
CREATE FUNCTION streams_catalog.describe_table(relation oid, is_downstream boolean) RETURNS jsonb
STABLE LANGUAGE sql AS $$
    SELECT jsonb_strip_nulls(jsonb_build_object(
        'schema_name', scope.schema_name, 'object_name', scope.object_name,
        'owner', rolname, 'owner_is_superuser', rolsuper, 'parts', streams_catalog.describe_parts(relation),
        'extension', (SELECT extname FROM pg_extension WHERE oid = streams_catalog.extension_of(c.tableoid, c.oid)),
        'has_configuration', CASE WHEN streams_catalog.configuration_filter(relation) IS NOT NULL
                                   AND has_table_privilege(streams_catalog.caller(), relation, 'SELECT')
                                  THEN streams_catalog.has_rows(relation) END,
        'unlogged', (SELECT jsonb_agg(streams_catalog.scope_name(streams_catalog.scope_of(t.oid)))
                     FROM streams_catalog.table_tree(relation) t WHERE t.relpersistence = 'u'),
        'columns', (SELECT jsonb_agg(jsonb_build_object(
                        'name', attname, 'type', format_type(atttypid, NULL), 'category', typcategory,
                        'is_unsent', nullif(is_downstream AND attgenerated <> ''
                                            AND current_setting('server_version_num')::int < 180000, false)))
                    FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
                    WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped)))
    FROM pg_class c JOIN pg_roles r ON r.oid = relowner, streams_catalog.scope_of(relation) AS scope
    WHERE c.oid = relation
$$;

-- The same after the source's rules. Where those may change its columns, they are left out.
CREATE FUNCTION streams_catalog.ruled_description(described jsonb, options jsonb) RETURNS jsonb
STABLE LANGUAGE sql AS $$
    SELECT CASE WHEN is_evaluated THEN described - 'columns' ELSE described END || jsonb_build_object(
        'schema_name', ruled.schema_name, 'object_name', ruled.object_name,
        'is_renamed', (ruled.schema_name, ruled.object_name) <> (scope.schema_name, scope.object_name))
    FROM jsonb_populate_record(NULL::streams_catalog.scope, described) AS scope,
         streams_catalog.source_ruling(options, scope) AS ruled
$$;
