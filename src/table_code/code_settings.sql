-- The settings under which tables' own code runs, which src/table_code/code_settings.h describes, and what a set-up and
-- the health check say of them.

-- What a new connection to this database has. The search_path is that of the role, or of no role if it is 0.
CREATE FUNCTION streams_catalog.default_settings(role oid) RETURNS TABLE (name text, setting text)
    STABLE STRICT ROWS 17 LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION streams_catalog.safe_search_path(owner oid, schema_id oid) RETURNS text
    STABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME';

-- The schemas that this path lacks, each with a role that can create objects there. 0 is PUBLIC.
CREATE FUNCTION streams_catalog.left_out_schemas(owner oid, schema_id oid) RETURNS TABLE (left_out oid, creator oid)
    STABLE STRICT ROWS 1 LANGUAGE c AS 'MODULE_PATHNAME';

-- Of the checks, generated columns, indexes, domains and partition keys of a table and its partitions.
CREATE FUNCTION streams_catalog.code_dependence(table_id oid, OUT on_settings boolean, OUT on_path boolean)
    STABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME';

-- What lower(), upper() and comparisons of text go by, where no collation is named. No setting changes it.
CREATE FUNCTION streams_catalog.database_locale() RETURNS text STABLE LANGUAGE sql AS $$
    SELECT coalesce(to_jsonb(d) ->> 'datlocale', to_jsonb(d) ->> 'daticulocale',
                    CASE datcollate WHEN datctype THEN datctype ELSE datcollate || '/' || datctype END)
    FROM pg_database d WHERE datname = current_database()
$$;

CREATE FUNCTION streams_catalog.locale_remedy() RETURNS text IMMUTABLE LANGUAGE sql
RETURN 'Create the destination database with the source''s locale, or name a collation in the expression.';

CREATE FUNCTION streams_catalog.code_settings(role oid) RETURNS jsonb STABLE LANGUAGE sql AS $$
    SELECT jsonb_object_agg(name, setting) FROM streams_catalog.default_settings(role)
$$;

-- Such as "tables public.a, public.b, public.c and 7 more".
CREATE FUNCTION streams_catalog.tables_label(tables oid[]) RETURNS text STABLE LANGUAGE sql AS $$
    SELECT format('table%s %s%s', CASE WHEN cardinality(tables) > 1 THEN 's' END, string_agg(name, ', ' ORDER BY name),
                  CASE WHEN cardinality(tables) > 3 THEN format(' and %s more', cardinality(tables) - 3) END)
    FROM (SELECT unnest(tables)::regclass::text ORDER BY 1 LIMIT 3) AS first (name)
$$;

-- At the destination.

-- For each owner and schema of the request: the settings, and the schemas that are left out of the path.
CREATE FUNCTION streams_catalog.receiver_code_settings(request jsonb) RETURNS jsonb LANGUAGE streams_admin AS $$
BEGIN
    RETURN (
        SELECT jsonb_agg(jsonb_build_object(
            'owner', owner, 'schema_name', schema_name, 'settings', streams_catalog.code_settings(role),
            'locale', streams_catalog.database_locale(),
            'left_out', ARRAY(
                SELECT DISTINCT nspname FROM pg_namespace n JOIN streams_catalog.left_out_schemas(
                    role, coalesce(to_regnamespace(quote_ident(schema_name)), 0)) ON left_out = n.oid)))
        FROM jsonb_to_recordset(request) AS asked (owner text, schema_name text),
             coalesce(to_regrole(quote_ident(owner)), streams_catalog.caller()) AS role);
END
$$;

-- At the source.

-- Those of the tables whose code depends on settings or on the locale, and what those are here.
CREATE FUNCTION streams_catalog.coded_tables(candidates oid[]) RETURNS jsonb LANGUAGE sql AS $$
    WITH coded AS MATERIALIZED (
        SELECT c.oid AS id, pg_get_userbyid(relowner) AS owner, nspname AS schema_name, on_settings, on_path, on_locale
        FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace, streams_catalog.code_dependence(c.oid),
             LATERAL (SELECT EXISTS (
                 SELECT FROM pg_attrdef JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum)
                 WHERE adrelid = c.oid AND attgenerated <> '' AND adbin::text ~ ':inputcollid 100 ')
             ) AS generated (on_locale)
        WHERE c.oid IN (SELECT unnest(candidates)) AND (on_settings OR on_locale))
    SELECT jsonb_build_object(
        'tables', (SELECT jsonb_agg(coded) FROM coded), 'locale', streams_catalog.database_locale(),
        'settings', (SELECT jsonb_object_agg(owner, streams_catalog.code_settings(to_regrole(quote_ident(owner))))
                     FROM (SELECT DISTINCT owner FROM coded) AS owners),
        'own_settings', streams_catalog.settings_in(streams_catalog.own_database()))
$$;

-- What could make those tables' code give other results at a destination. With no `setting_name`, it is a schema that
-- the path there lacks. A destination that does not answer gives no row, and the status reports it.
CREATE FUNCTION streams_catalog.code_differences(link text, role regrole, source jsonb)
RETURNS TABLE (setting_name text, difference text, tables oid[]) LANGUAGE plpgsql AS $$
DECLARE
    coded jsonb := nullif(source -> 'tables', 'null');
    question constant text := 'SELECT streams_catalog.receiver_code_settings($1::jsonb)';
    request text := (SELECT jsonb_agg(DISTINCT entry - '{id,on_settings,on_path,on_locale}'::text[])
                     FROM jsonb_array_elements(coded) AS entry);
    answer jsonb;
BEGIN
    IF coded IS NULL THEN
        RETURN;
    END IF;
    BEGIN
        answer := CASE WHEN streams_catalog.has_remote_apply(link)
                       THEN streams_catalog.query_bare(streams_catalog.find_link(link), role, question, '', request)
                       ELSE streams_catalog.probe_link(streams_catalog.find_destination(link), role, question,
                                                       request) END;
    EXCEPTION WHEN OTHERS THEN
        RETURN;
    END;
    RETURN QUERY
    SELECT found.name, found.words, array_agg(DISTINCT id)
    FROM jsonb_to_recordset(answer) AS far (owner text, schema_name text, settings jsonb, locale text, left_out text[])
    CROSS JOIN LATERAL (
        SELECT name, format('%s is %L at the source but %L at %s', name, setting, settings ->> name, link)
        FROM jsonb_each_text(source -> 'settings' -> owner) AS own (name, setting)
        WHERE streams_catalog.setting_meaning(name, setting) <> streams_catalog.setting_meaning(name, settings ->> name)
        UNION ALL
        SELECT 'locale', format('the database''s locale is %L at the source but %L at %s', own, locale, link)
        FROM jsonb_extract_path_text(source, 'locale') AS own
        WHERE streams_catalog.setting_meaning('lc_all', own) <> streams_catalog.setting_meaning('lc_all', locale)
           OR own = 'C' AND locale <> 'C' OR own <> 'C' AND locale = 'C'
        UNION ALL
        SELECT NULL, format('schema %I is left out of the search_path at %s, where a role that lacks the rights of the '
                            'owner can create objects in it', unnest(left_out), link)
    ) AS found (name, words)
    JOIN jsonb_to_recordset(coded)
        AS near (id oid, owner text, schema_name text, on_settings boolean, on_path boolean, on_locale boolean)
        USING (owner, schema_name)
    WHERE CASE WHEN found.name = 'locale' THEN on_locale WHEN found.name <> 'search_path' THEN on_settings
        ELSE on_path END
    GROUP BY found.name, found.words;
END
$$;

-- Equal for the usual spellings of one value.
CREATE FUNCTION streams_catalog.setting_meaning(name text, setting text) RETURNS text IMMUTABLE LANGUAGE sql AS $$
    SELECT CASE WHEN name = 'timezone' THEN regexp_replace(setting, '^(Etc/)?(UTC|UCT|GMT|Universal|Zulu)$', 'UTC')
                WHEN starts_with(name, 'lc_')
                THEN regexp_replace(regexp_replace(setting, '\.utf-?8$', '', 'i'), '^POSIX$', 'C')
                WHEN name = 'search_path' THEN replace(setting, ', ', ',')
                ELSE setting END
$$;

-- Warns of settings that differ at the destination. With `sends_settings` it skips this database's own, which the copy
-- is about to set there.
CREATE FUNCTION streams_catalog.warn_of_code_settings(
    source streams_catalog.source, candidates oid[], link text, sends_settings boolean)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    coded jsonb := streams_catalog.ask_source(source, 'SELECT streams_catalog.coded_tables($1::oid[])',
                                              candidates::text);
    found record;
BEGIN
    FOR found IN
        SELECT * FROM streams_catalog.code_differences(link, streams_catalog.caller(), coded)
        WHERE (sends_settings AND setting_name IN (
            SELECT lower(item ->> 1) FROM jsonb_array_elements(coded -> 'own_settings') AS item)) IS NOT TRUE
        ORDER BY 2
    LOOP
        RAISE WARNING '%, so the code of % may give other results there', found.difference,
            streams_catalog.ask_source(source, 'SELECT streams_catalog.tables_label($1::oid[])', found.tables::text)
            USING HINT = CASE WHEN found.setting_name IS NULL
                THEN 'Follow the advice of streams_adm.health_check there.'
                              WHEN found.setting_name = 'locale' THEN streams_catalog.locale_remedy()
                              ELSE 'Give the destination the same value with ALTER DATABASE. Then call '
                                   'streams_adm.resync_table for each table that was copied before that.' END;
    END LOOP;
END
$$;
