-- Comparing the roles that a stream's objects name.

-- At the destination: how the roles differ that describe_roles has described at the source. The streams' own roles may
-- have more than at the source.
CREATE FUNCTION streams_catalog.receiver_compare_roles(roles jsonb) RETURNS jsonb LANGUAGE streams_admin AS $$
DECLARE
    kept text[] := streams_catalog.stream_roles(streams_catalog.caller());
BEGIN
    PERFORM streams_catalog.check_is_administrator();
    RETURN (
        SELECT coalesce(jsonb_agg(to_jsonb(unequal) || jsonb_build_object('name', role ->> 'name')), '[]')
        FROM jsonb_array_elements(roles) AS role LEFT JOIN pg_authid ON rolname = (role ->> 'name')::name,
             LATERAL (SELECT (role -> 'can_login')::boolean,
                             (role -> 'has_password')::boolean AND rolpassword IS NULL AND rolname <> ALL (kept)
                               OR oid IS NULL AND (role -> 'has_password')::boolean) AS login (is_wanted,
                                                                                               lacks_password),
        LATERAL (
            SELECT 1, 'does not exist at the destination', streams_catalog.role_creation(role) || ';', false
            WHERE oid IS NULL
            UNION ALL
            SELECT 2, 'cannot log in at the destination', format('ALTER ROLE %I LOGIN;', role ->> 'name'),
                   lacks_password
            WHERE is_wanted AND (rolcanlogin IS NOT TRUE OR lacks_password)
            UNION ALL
            SELECT 2, format('%s at the %s only', words, CASE WHEN there THEN 'source' ELSE 'destination' END),
                   format('ALTER ROLE %I %s%s;', role ->> 'name', CASE WHEN NOT there THEN 'NO' END, attribute), false
            FROM (VALUES ('is a superuser', 'SUPERUSER', (role -> 'is_superuser')::boolean, rolsuper),
                         ('bypasses row security', 'BYPASSRLS', (role -> 'bypasses_rls')::boolean, rolbypassrls),
                         ('can log in', 'LOGIN', is_wanted, is_wanted OR rolcanlogin)) AS a (words,
                                                                                             attribute, there, here)
            WHERE there <> (here IS TRUE) AND role ->> 'name' <> ALL (kept)
              AND (attribute <> 'BYPASSRLS' OR NOT (role -> 'is_superuser')::boolean)
            UNION ALL
            SELECT 3, format('is no member of role %I at the destination', group_name),
                   CASE WHEN gives_more THEN '-- That role gives a superuser''s rights there, but not at the source. '
                                             'Take them from it first.' ELSE statement || ';' END, false
            FROM streams_catalog.missing_memberships(role)
            UNION ALL
            SELECT 3, 'has other settings at the destination', script, false
            FROM streams_catalog.script_of(ARRAY(SELECT streams_catalog.setting_steps(
                CASE WHEN oid IS NULL THEN '[]'
                    ELSE streams_catalog.settings_in(0, oid) END, role -> 'settings', NULL))) AS script
            WHERE script IS NOT NULL
        ) AS unequal (place, difference, statements, needs_password)
    ) || (
        -- Only the groups count that have rights in this database.
        WITH described AS MATERIALIZED (
            SELECT * FROM jsonb_to_recordset(roles) AS (name name, groups jsonb, has_all_members boolean))
        SELECT coalesce(jsonb_agg(jsonb_build_object(
            'name', m.rolname, 'place', 3, 'needs_password', false,
            'difference', format('is a member of role %I at the destination only', g.rolname),
            'statements', format('REVOKE %I FROM %I;', g.rolname, m.rolname))), '[]')
        FROM streams_catalog.membership JOIN pg_roles m ON m.oid = member JOIN pg_roles g ON g.oid = roleid
        LEFT JOIN described as_member ON as_member.name = m.rolname
        LEFT JOIN described as_group ON as_group.name = g.rolname
        WHERE m.rolname <> ALL (kept) AND NOT m.rolsuper AND CASE
            WHEN as_member.name IS NULL THEN as_group.has_all_members
            ELSE (as_group.name IS NOT NULL OR starts_with(g.rolname, 'pg_') OR streams_catalog.is_mighty(g.oid))
                 AND NOT as_member.groups @> jsonb_build_array(jsonb_build_object('name', g.rolname)) END);
END
$$;

-- Only a superuser, who could read it anyway, is given a password's verifier.
CREATE FUNCTION streams_catalog.role_differences(source streams_catalog.source, server oid, named oid[])
RETURNS SETOF streams_catalog.difference LANGUAGE sql AS $$
    SELECT place, 'role', quote_ident(name), difference, streams_catalog.advice_at_destination(
               statements || CASE WHEN NOT needs_password THEN ''
                   ELSE format(E'\nALTER ROLE %I PASSWORD %s;', name, coalesce(
                   (SELECT quote_literal(rolpassword) FROM pg_authid
                    WHERE rolname = name::name AND source.server = 0
                      AND roles @> jsonb_build_array(jsonb_build_object('name', name))
                      AND streams_catalog.is_superuser(streams_catalog.caller())), ':''password''')) END, '{}'), true
    FROM CAST(streams_catalog.ask_source(
             source, 'SELECT streams_catalog.describe_roles($1::oid[], with_members => true)', named::text) AS jsonb)
                 AS roles,
         jsonb_to_recordset(streams_catalog.ask_destination(
             server, streams_catalog.caller(), 'SELECT streams_catalog.receiver_compare_roles($1::jsonb)',
             roles::text)::jsonb)
         AS (name text, place int, difference text, statements text, needs_password boolean)
$$;
