-- The statements that give an object the access that another database's has, and running them.

CREATE TYPE streams_catalog.access_step AS (
    -- Set for a grant that is not the owner's: it must come from its grantor.
    grantor text,
    statement text,
    takes_from_public boolean
);

CREATE FUNCTION streams_catalog.step_text(step streams_catalog.access_step) RETURNS text IMMUTABLE LANGUAGE sql AS $$
    SELECT CASE WHEN step.grantor IS NULL THEN step.statement || ';'
                ELSE format('SET ROLE %I; %s; RESET ROLE;', step.grantor, step.statement) END
$$;

-- `prefix` and `target` stand before GRANT and after ON. The roles in `kept` lose nothing.
CREATE FUNCTION streams_catalog.grant_steps(
    present jsonb, wanted jsonb, owner text, prefix text, target text, kept text[], ignored_privilege text)
RETURNS SETOF streams_catalog.access_step STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    WITH listed AS (
        SELECT is_wanted, place, g - 4 AS item, g ->> 0 AS column_name, g ->> 1 AS grantor, g ->> 2 AS grantee,
               g ->> 3 AS privilege, (g -> 4)::boolean AS is_grantable
        FROM (VALUES (false, present), (true, wanted)) AS side (is_wanted, grants),
             jsonb_array_elements(grants) WITH ORDINALITY AS items (g, place)
        WHERE g ->> 3 IS DISTINCT FROM ignored_privilege AND g ->> 3 ~ '^[A-Z]+$'
    ), unmatched AS (
        SELECT own.*, other.item IS NOT NULL AS lacks_only_option
        FROM listed own LEFT JOIN listed other ON other.item = own.item AND other.is_wanted <> own.is_wanted
        WHERE (other.item IS NULL OR own.is_grantable AND NOT other.is_grantable)
          AND (own.is_wanted OR (own.grantee = ANY (kept)) IS NOT TRUE)
    ), changed AS (
        TABLE unmatched
        UNION
        -- A REVOKE on a table takes the same privilege on its columns.
        SELECT *, false FROM listed l WHERE is_wanted AND column_name IS NOT NULL AND EXISTS (
            SELECT FROM unmatched u WHERE NOT u.is_wanted AND u.column_name IS NULL AND u.privilege = l.privilege
                                      AND u.grantee IS NOT DISTINCT FROM l.grantee))
    SELECT grantor,
           format(CASE WHEN is_wanted AND with_option THEN '%sGRANT %s ON %s TO %s WITH GRANT OPTION'
                       WHEN is_wanted THEN '%sGRANT %s ON %s TO %s'
                       WHEN with_option THEN '%sREVOKE GRANT OPTION FOR %s ON %s FROM %s CASCADE'
                       ELSE '%sREVOKE %s ON %s FROM %s CASCADE' END,
                  prefix, string_agg(privilege || coalesce(' (' || quote_ident(column_name) || ')', ''), ', '
                                     ORDER BY place),
                  target, CASE grantee WHEN 'public' THEN 'PUBLIC' ELSE quote_ident(coalesce(grantee, owner)) END),
           NOT is_wanted AND grantee IS NOT DISTINCT FROM 'public'
    FROM changed, LATERAL (SELECT CASE WHEN is_wanted THEN is_grantable ELSE lacks_only_option END) AS o (with_option)
    GROUP BY is_wanted, grantor, grantee, with_option
    -- A grant may rest on an earlier one.
    ORDER BY is_wanted, CASE WHEN is_wanted THEN min(place) ELSE -min(place) END;
END
$$;

CREATE FUNCTION streams_catalog.default_privilege_steps(
    present jsonb, wanted jsonb, quoted_schema text, kept text[], ignored_privilege text)
RETURNS SETOF streams_catalog.access_step STABLE LANGUAGE sql AS $$
    SELECT step.grantor, step.statement, false
    FROM jsonb_to_recordset(present) AS has (role text, acl_kind text, grants jsonb)
    FULL JOIN jsonb_to_recordset(wanted) AS needs (role text, acl_kind text, grants jsonb) USING (role, acl_kind),
         -- Those for a schema only add to those for none.
         coalesce(CASE WHEN quoted_schema IS NULL THEN streams_catalog.built_in_grants(acl_kind) END, '[]') AS unset,
         streams_catalog.grant_steps(
             coalesce(has.grants, unset), coalesce(needs.grants, unset), role,
             format('ALTER DEFAULT PRIVILEGES FOR ROLE %I %s', role, 'IN SCHEMA ' || quoted_schema || ' '),
             (ARRAY['TABLES', 'SEQUENCES', 'FUNCTIONS', 'TYPES', 'SCHEMAS',
                    'LARGE OBJECTS'])[strpos('rsfTnL', acl_kind)],
             kept, ignored_privilege) WITH ORDINALITY AS step
    ORDER BY role, acl_kind, ordinality
$$;

-- The server stores some settings as a list of quoted names, which one literal would turn into a single name.
CREATE FUNCTION streams_catalog.set_clause(name text, value text) RETURNS text STABLE LANGUAGE sql AS $$
    SELECT format('SET %I TO %s', name, CASE
        WHEN name ~* '^(search_path|temp_tablespaces|\w+_preload_libraries)$' THEN coalesce((
            SELECT string_agg(quote_literal(CASE WHEN item ~ '^".*"$'
                                                 THEN replace(substr(item, 2, length(item) - 2), '""', '"')
                                                     ELSE item END), ', ')
            FROM unnest(streams_catalog.name_list(value)) AS typed, btrim(typed) AS item), $sql$''$sql$)
        ELSE quote_literal(value) END)
$$;

-- With no database, the settings are those that roles have in all.
CREATE FUNCTION streams_catalog.setting_steps(present jsonb, wanted jsonb, quoted_database text)
RETURNS SETOF streams_catalog.access_step STABLE LANGUAGE sql AS $$
    SELECT NULL, format('%s %s',
                        CASE WHEN role IS NULL THEN 'ALTER DATABASE ' || quoted_database
                             ELSE format('ALTER ROLE %I%s', role, ' IN DATABASE ' || quoted_database) END,
                        CASE WHEN needs IS NULL THEN format('RESET %I', has ->> 1)
                             ELSE streams_catalog.set_clause(needs ->> 1, needs ->> 2) END), false
    FROM jsonb_array_elements(present) AS old (has)
    FULL JOIN jsonb_array_elements(wanted) WITH ORDINALITY AS new (needs, place) ON has - 2 = needs - 2,
         coalesce(has ->> 0, needs ->> 0) AS role
    WHERE has IS DISTINCT FROM needs ORDER BY place NULLS FIRST
$$;

-- Both are results of access_of. What `wanted` has no key for stays as it is, apart from the grants.
CREATE FUNCTION streams_catalog.access_steps(present jsonb, wanted jsonb, kept text[])
RETURNS SETOF streams_catalog.access_step STABLE LANGUAGE plpgsql AS $$
DECLARE
    identity text := present ->> 'identity';
    target text := present ->> 'keyword' || ' ' || identity;
    -- It came with PostgreSQL 17.
    ignored text := CASE WHEN least((present -> 'major')::int, (wanted -> 'major')::int) < 17 THEN 'MAINTAIN' END;
    built_in jsonb;
BEGIN
    IF present ->> 'owner' <> wanted ->> 'owner' THEN
        RETURN NEXT (NULL::text, format('ALTER %s OWNER TO %I', target, wanted ->> 'owner'), false);
    END IF;
    IF present -> 'grants' IS DISTINCT FROM wanted -> 'grants' THEN
        built_in := streams_catalog.built_in_grants(present ->> 'acl_kind');
        RETURN QUERY SELECT * FROM streams_catalog.grant_steps(
            coalesce(present -> 'grants', built_in), coalesce(wanted -> 'grants', built_in),
            coalesce(wanted ->> 'owner', present ->> 'owner'), '', target, kept, ignored);
    END IF;
    IF present -> 'defaults' <> wanted -> 'defaults' THEN
        RETURN QUERY SELECT * FROM streams_catalog.default_privilege_steps(
            present -> 'defaults', wanted -> 'defaults', CASE present ->> 'keyword'
                WHEN 'SCHEMA' THEN identity END, kept,
            ignored);
    END IF;
    IF present -> 'settings' <> wanted -> 'settings' THEN
        RETURN QUERY SELECT * FROM streams_catalog.setting_steps(present -> 'settings', wanted -> 'settings', identity);
    END IF;
    IF present -> 'connection_limit' <> wanted -> 'connection_limit' THEN
        RETURN NEXT (NULL::text,
                     format('ALTER %s CONNECTION LIMIT %s', target, (wanted -> 'connection_limit')::int), false);
    END IF;
    IF present -> 'comment' <> wanted -> 'comment' THEN
        RETURN NEXT (NULL::text, format('COMMENT ON %s IS %L', target, wanted ->> 'comment'), false);
    END IF;
END
$$;

-- Runs a statement with the role's rights and no others, and returns its first value. Triggers and foreign keys act
-- as they do for an apply if `as_replica`.
CREATE FUNCTION streams_catalog.execute_as(role regrole, statement text, as_replica boolean DEFAULT false) RETURNS text
    STRICT LANGUAGE c AS 'MODULE_PATHNAME';

-- For DDL that repeats a source's. The event triggers that came from a source have seen it there.
CREATE FUNCTION streams_catalog.define_as(role regrole, statement text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM streams_catalog.execute_as(role, statement, EXISTS (
        SELECT FROM streams_catalog.trigger_property WHERE table_id = 0::regclass AND origin = 'RECEIVED'));
END
$$;

-- The same. Returns the error, unless the statement has succeeded or may do so if its transaction is repeated.
CREATE FUNCTION streams_catalog.try_as(role regrole, statement text) RETURNS text
SET client_min_messages = error LANGUAGE plpgsql AS $$
BEGIN
    PERFORM streams_catalog.define_as(role, statement);
    RETURN NULL;
EXCEPTION
    WHEN transaction_rollback OR insufficient_resources OR lock_not_available THEN RAISE;
    WHEN OTHERS THEN RETURN SQLERRM;
END
$$;

-- The streams' own roles keep what they were granted here, or the streams would stop.
CREATE FUNCTION streams_catalog.stream_roles(actor regrole) RETURNS text[] STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(SELECT pg_get_userbyid(role)::text
                 FROM (SELECT actor UNION SELECT run_as FROM streams_catalog.process) AS users (role));
END
$$;

-- The steps toward `wanted` for the object that it describes; none if that is missing.
CREATE FUNCTION streams_catalog.steps_toward(wanted jsonb, actor regrole) RETURNS streams_catalog.access_step[]
LANGUAGE plpgsql AS $$
DECLARE
    here record := streams_catalog.find_object(wanted -> 'address');
BEGIN
    RETURN ARRAY(SELECT streams_catalog.access_steps(
                     streams_catalog.access_of(here.class, here.object), wanted, streams_catalog.stream_roles(actor))
                 WHERE here.object IS NOT NULL);
END
$$;

-- Takes the steps that `actor` may, and returns the others. A GRANT that is not allowed may only warn, so the catalog
-- tells what has worked.
CREATE FUNCTION streams_catalog.take_allowed_steps(wanted jsonb, actor regrole) RETURNS streams_catalog.access_step[]
LANGUAGE plpgsql AS $$
DECLARE
    steps streams_catalog.access_step[];
    tried streams_catalog.access_step[] := '{}';
    step streams_catalog.access_step;
    runner regrole;
BEGIN
    FOR pass IN 1..10 LOOP
        steps := streams_catalog.steps_toward(wanted, actor);
        EXIT WHEN steps = '{}' OR steps = tried;
        FOREACH step IN ARRAY steps LOOP
            runner := CASE WHEN step.grantor IS NULL THEN actor ELSE to_regrole(quote_ident(step.grantor)) END;
            IF streams_catalog.can_become(actor, runner) THEN
                PERFORM streams_catalog.try_as(runner, step.statement);
            END IF;
        END LOOP;
        tried := steps;
    END LOOP;
    RETURN steps;
END
$$;

-- The same, except that an object that runs with its owner's rights is closed to others while it has the wrong owner.
CREATE FUNCTION streams_catalog.take_access(wanted jsonb, actor regrole) RETURNS streams_catalog.access_step[]
LANGUAGE plpgsql AS $$
DECLARE
    undone streams_catalog.access_step[] := streams_catalog.take_allowed_steps(wanted, actor);
    here record;
BEGIN
    IF undone = '{}' THEN
        RETURN undone;
    END IF;
    here := streams_catalog.find_object(wanted -> 'address');
    IF streams_catalog.access_of(here.class, here.object) ->> 'owner' <> wanted ->> 'owner' AND (
        wanted #>> '{address,type}' ~ 'view$'
        OR EXISTS (SELECT FROM pg_proc WHERE (tableoid, oid) = (here.class, here.object) AND prosecdef)) THEN
        PERFORM streams_catalog.take_allowed_steps(wanted || jsonb_build_object('grants', jsonb_path_query_array(
            streams_catalog.built_in_grants(wanted ->> 'acl_kind'), 'strict $[*] ? (@[2] == null)')), actor);
        RETURN streams_catalog.steps_toward(wanted, actor);
    END IF;
    RETURN undone;
END
$$;
