-- Lending our routines to a *bare* server: one that has no pg_streams.
--
-- Most of what a set-up or a comparison asks of a database is plain SQL over the system catalogs. A bare server runs
-- the very same routines, which are created there as temporary ones, so nothing stays behind. Our tables become empty
-- views, since it has no configuration. For a routine in C, or one that needs a superuser, bare_routines.sql has a
-- stand-in.
--
-- What is lent must run on PostgreSQL 12.

-- Runs a statement after lending what it calls. `snapshot` is an exported one, or empty.
CREATE FUNCTION streams_catalog.query_bare(
    server oid, role regrole, statement text, snapshot text, VARIADIC parameters text[])
    RETURNS text STRICT STABLE LANGUAGE c AS 'MODULE_PATHNAME';

-- The same in a transaction there that ends as this one does: see joined_transaction.h.
CREATE FUNCTION streams_catalog.query_joined(
    server oid, role regrole, statement text, connection_name text, writes boolean, VARIADIC parameters text[])
    RETURNS text STRICT LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION streams_catalog.lent_text(own_text text, far_schema text) RETURNS text IMMUTABLE LANGUAGE sql
RETURN pg_catalog.regexp_replace(own_text, 'streams_catalog\.(?=\w)', far_schema || '.', 'g');

CREATE FUNCTION streams_catalog.routine_creation(name name, routine pg_proc) RETURNS text STABLE LANGUAGE sql AS $$
    SELECT format('CREATE OR REPLACE FUNCTION streams_catalog.%I(%s) RETURNS %s %s LANGUAGE %s AS %L',
                  name, pg_get_function_arguments(routine.oid), pg_get_function_result(routine.oid),
                  concat_ws(' ', CASE routine.provolatile WHEN 'i' THEN 'IMMUTABLE' WHEN 's' THEN 'STABLE' END,
                            CASE WHEN routine.proisstrict THEN 'STRICT' END,
                            CASE WHEN routine.proretset THEN 'ROWS ' || routine.prorows END,
                            (SELECT string_agg(streams_catalog.set_clause(option_name, option_value), ' ')
                             FROM pg_options_to_table(routine.proconfig))),
                  CASE lanname WHEN 'sql' THEN 'sql' ELSE 'plpgsql' END,
                  coalesce('SELECT' || substr(pg_get_function_sqlbody(routine.oid), length('RETURN') + 1),
                           routine.prosrc))
    FROM pg_language WHERE oid = routine.prolang AND lanname <> 'c'
$$;

-- The statements that make what has the name. They work in the order of `kind`, and then of `id`.
CREATE FUNCTION streams_catalog.lent_definitions(wanted name)
RETURNS TABLE (kind int, id oid, statement text) STABLE LANGUAGE plpgsql AS $$
DECLARE
    home constant oid := 'streams_catalog'::regnamespace;
    stand_in name := (SELECT proname FROM pg_proc WHERE (proname, pronamespace) = (('bare_' || wanted)::name, home));
BEGIN
    RETURN QUERY
    SELECT 2, oid, streams_catalog.routine_creation(wanted, p) FROM pg_proc p
    WHERE (proname, pronamespace) = (coalesce(stand_in, wanted), home)
    UNION ALL
    SELECT CASE relkind WHEN 'c' THEN 1 WHEN 'r' THEN 1 ELSE 3 END, c.oid, format(
               CASE relkind WHEN 'c' THEN 'CREATE TYPE streams_catalog.%1$I AS (%2$s)'
                            WHEN 'r' THEN 'CREATE VIEW streams_catalog.%1$I AS SELECT %3$s WHERE false'
                            ELSE 'CREATE VIEW streams_catalog.%1$I AS %4$s' END,
               wanted, string_agg(format('%I %s', attname, format_type(atttypid, NULL)), ', ' ORDER BY attnum),
               string_agg(format('NULL::%s AS %I', format_type(atttypid, NULL), attname), ', ' ORDER BY attnum),
               CASE relkind WHEN 'v' THEN rtrim(pg_get_viewdef(c.oid), ';') END)
    FROM pg_class c JOIN pg_attribute ON attrelid = c.oid AND attnum > 0 AND NOT attisdropped
    WHERE (relname, relnamespace) = (wanted, home) AND relkind IN ('c', 'r', 'v')
    GROUP BY c.oid, relkind;
END
$$;

-- The columns and catalogs that an older server lacks, and those that only a superuser may read.
CREATE FUNCTION streams_catalog.for_bare_server(statement text, major int) RETURNS text IMMUTABLE LANGUAGE plpgsql AS $$
DECLARE
    swap record;
BEGIN
    FOR swap IN
        SELECT * FROM (VALUES
            (NULL, '\mpg_authid\M', 'pg_roles'),
            (15, '\mpg_publication_namespace\M', 'pg_publication_rel'),
            (15, '\mpg_database_collation_actual_version\(oid\)', 'NULL::text'),
            (14, '\(t\.typsubscript\)::oid = \([^)]*\)::oid', 't.typlen = -1'),
            (14, '\mpg_get_statisticsobjdef_columns\(oid\)', 'NULL::text'),
            (13, '\mtgparentid = 0', 'true')) AS swaps (since, pattern, replacement)
        WHERE (major < since) IS NOT FALSE
    LOOP
        statement := regexp_replace(statement, swap.pattern, swap.replacement, 'g');
    END LOOP;
    RETURN statement;
END
$$;

-- One statement that makes, in a schema of a bare server, all that `statement` needs and that is not `lent` yet.
CREATE FUNCTION streams_catalog.loan_for(
    statement text, lent text[], far_schema text, major int, OUT script text, OUT names text[])
STABLE SET jit = off LANGUAGE plpgsql AS $$
DECLARE
    unread text := statement;
    statements text[] := '{}';
    places bigint[] := '{}';
    added text[];
BEGIN
    names := lent;
    LOOP
        added := ARRAY(SELECT name[1] FROM regexp_matches(unread, 'streams_catalog\.(\w+)', 'g') AS name
                       EXCEPT SELECT unnest(names));
        EXIT WHEN added = '{}';
        names := names || added;
        SELECT string_agg(d.statement, ' '), statements || array_agg(d.statement),
               places || array_agg((kind::bigint << 32) + id::bigint)
        INTO unread, statements, places
        FROM unnest(added) AS name, streams_catalog.lent_definitions(name) AS d;
    END LOOP;
    SELECT 'DO ' || quote_literal('BEGIN SET LOCAL check_function_bodies = off; EXECUTE ' || quote_literal(
        streams_catalog.for_bare_server(streams_catalog.lent_text(string_agg(each, E';\n' ORDER BY place), far_schema),
                                        major)) || '; END')
    INTO script FROM unnest(statements, places) AS definitions (each, place);
END
$$;
