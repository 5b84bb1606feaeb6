-- Stand-ins for the routines that a bare server cannot run: see lending.sql. Each is lent under its name without
-- "bare_". Everything there runs with the rights of the link's user.

CREATE FUNCTION streams_catalog.bare_caller() RETURNS regrole STABLE LANGUAGE sql AS $$
    SELECT quote_ident(current_user)::regrole
$$;

CREATE FUNCTION streams_catalog.bare_global_name() RETURNS text
STABLE LANGUAGE sql AS $$ SELECT current_database()::text $$;

CREATE FUNCTION streams_catalog.bare_check_is_administrator() RETURNS void LANGUAGE sql AS $$ SELECT NULL::void $$;

-- The tables' own code needs the database's search_path. A connection is a replica if it may be.
CREATE FUNCTION streams_catalog.bare_execute_as(role regrole, statement text, as_replica boolean DEFAULT false,
                                                OUT value text)
STRICT SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
DECLARE
    gives_rows boolean := statement ~ '^\s*(SELECT|WITH)\M';
    is_other boolean := role <> streams_catalog.caller();
    path text := (SELECT concat_ws(', ', nullif(reset_val, ''), 'pg_temp') FROM pg_settings WHERE name = 'search_path');
BEGIN
    PERFORM set_config('role', pg_get_userbyid(role), true) WHERE is_other;
    PERFORM set_config('search_path', path, true);
    IF gives_rows THEN
        EXECUTE statement INTO value;
    ELSE
        EXECUTE statement;
    END IF;
    PERFORM pg_catalog.set_config('search_path', 'pg_catalog, pg_temp', true);
    PERFORM set_config('role', 'none', true) WHERE is_other;
END
$$;

CREATE FUNCTION streams_catalog.bare_has_row_where(table_id oid, condition text) RETURNS boolean STRICT
SET timezone = 'UTC' SET datestyle = 'ISO' SET intervalstyle = 'postgres' SET extra_float_digits = 3
SET bytea_output = 'hex' LANGUAGE plpgsql AS $$
BEGIN
    RETURN streams_catalog.has_row_meeting(table_id, condition);
END
$$;

-- It has no applies. The database that writes to it asks other_far_writer.
CREATE FUNCTION streams_catalog.bare_other_writers(own_source text, relation oid, counts_own boolean)
RETURNS TABLE (cause text, prevention text, tables oid[], subset text, subset_columns text[]) STABLE LANGUAGE sql AS $$
    SELECT NULL::text, NULL::text, NULL::oid[], NULL::text, NULL::text[] WHERE false
$$;

-- There, `origin` is the schema of the apply that has brought them.
CREATE FUNCTION streams_catalog.bare_received_large_objects(origin text, among oid[]) RETURNS SETOF oid
STABLE LANGUAGE plpgsql AS $$
BEGIN
    IF streams_catalog.is_helpers_name(origin) THEN
        RETURN QUERY EXECUTE format('SELECT id FROM %I.large_object WHERE $1 IS NULL OR id = ANY ($1)',
                                    origin) USING among;
    END IF;
END
$$;

CREATE FUNCTION streams_catalog.bare_note_large_objects(origin text, ids oid[], are_received boolean) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format(CASE WHEN are_received THEN 'INSERT INTO %I.large_object SELECT unnest($1) ON CONFLICT DO NOTHING'
                        ELSE 'DELETE FROM %I.large_object WHERE id = ANY ($1)' END, origin) USING ids;
END
$$;

CREATE FUNCTION streams_catalog.bare_left_out_schemas(owner oid, schema_id oid)
RETURNS TABLE (left_out oid, creator oid)
STABLE LANGUAGE sql AS $$ SELECT NULL::oid, NULL::oid WHERE false $$;

CREATE FUNCTION streams_catalog.bare_read_sequence(
    sequence oid, may_wait boolean, OUT last_value bigint, OUT is_called boolean)
STRICT SET lock_timeout = 0 LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config('lock_timeout', '1ms', true) WHERE NOT may_wait;
    EXECUTE format('SELECT last_value, is_called FROM %s', sequence::regclass) INTO last_value, is_called;
    -- Rolling back frees the lock.
    RAISE SQLSTATE '55S99';
EXCEPTION WHEN SQLSTATE '55S99' OR lock_not_available OR syntax_error_or_access_rule_violation THEN
    RETURN;
END
$$;

CREATE FUNCTION streams_catalog.bare_unique_keys(table_id oid)
RETURNS TABLE (rank int, index_name text, columns text[]) STABLE LANGUAGE sql AS $$
    SELECT row_number() OVER (ORDER BY indisprimary DESC, indisreplident DESC, indnkeyatts, indexrelid)::int,
           relname::text, names
    FROM pg_index JOIN pg_class c ON c.oid = indexrelid, LATERAL (
        SELECT array_agg(attname::text ORDER BY place), bool_and(attnotnull IS TRUE)
        FROM unnest(indkey::int2[]) WITH ORDINALITY AS listed (number, place)
        LEFT JOIN pg_attribute ON (attrelid, attnum) = (indrelid, number)
        WHERE place <= indnkeyatts) AS key (names, is_never_null)
    WHERE indrelid = table_id AND indisunique AND indisvalid AND indpred IS NULL AND is_never_null
$$;

CREATE FUNCTION streams_catalog.bare_is_repack_schema(schema_id oid) RETURNS boolean STABLE STRICT LANGUAGE sql AS $$
    SELECT EXISTS (SELECT FROM pg_depend JOIN pg_extension e ON (refclassid, refobjid) = (e.tableoid, e.oid)
                   WHERE (classid, objid, deptype) = ('pg_namespace'::regclass, schema_id, 'e')
                     AND extname = 'pg_repack')
$$;

CREATE FUNCTION streams_catalog.bare_is_repack_work_on_table(table_id oid, part name) RETURNS boolean
STABLE STRICT LANGUAGE sql AS $$
    SELECT part = 'repack_trigger' OR part IN (SELECT 'index_' || indexrelid FROM pg_index WHERE indrelid = table_id)
$$;

CREATE FUNCTION streams_catalog.bare_default_settings(role oid) RETURNS TABLE (name text, setting text)
STABLE LANGUAGE sql AS $$
    SELECT lower(name), reset_val FROM pg_settings
    WHERE name ~* ('^(search_path|timezone|datestyle|intervalstyle|lc_(monetary|numeric|time)|bytea_output'
                   || '|extra_float_digits|default_text_search_config|xml(binary|option))$')
$$;

-- The link's user runs nothing there that its own queries would not.
CREATE FUNCTION streams_catalog.bare_safe_search_path(owner oid, schema_id oid) RETURNS text STABLE LANGUAGE sql AS $$
    SELECT concat_ws(', ', nullif(reset_val, ''), schema_id::regnamespace) FROM pg_settings WHERE name = 'search_path'
$$;

-- Any function of the users' counts as depending on both.
CREATE FUNCTION streams_catalog.bare_code_dependence(table_id oid, OUT on_settings boolean, OUT on_path boolean)
STABLE LANGUAGE sql AS $$
    SELECT count(*) > 0, count(*) > 0
    FROM streams_catalog.table_tree(table_id) t
    JOIN pg_depend part ON (part.refclassid, part.refobjid) = ('pg_class'::regclass, t.oid)
    JOIN pg_depend used ON (used.classid, used.objid, used.refclassid) = (part.classid, part.objid, 'pg_proc'::regclass)
    WHERE part.classid <> 'pg_trigger'::regclass
      AND streams_catalog.extension_of(used.refclassid, used.refobjid) IS NULL
$$;
