-- Roles belong to the server and not to the database, yet a database's objects name them. A destination makes those
-- that it lacks, with no login and no attribute. It never changes a role that it has, except to join it with a new one.

-- Who has whose rights. From PostgreSQL 16 on, a role's creator is a member that has none.
CREATE VIEW streams_catalog.membership AS
SELECT member, roleid, pg_catalog.bool_or(admin_option) AS is_admin,
       pg_catalog.bool_or(inherits) AS inherits, pg_catalog.bool_or(may_set) AS may_set
FROM pg_catalog.pg_auth_members m,
     pg_catalog.jsonb_to_record(pg_catalog.to_jsonb(m) OPERATOR(pg_catalog.-) ARRAY['admin_option'])
         AS options (inherit_option boolean, set_option boolean),
     LATERAL (SELECT options.inherit_option, options.set_option) AS named (inherits, may_set)
WHERE (inherits OR may_set) IS NOT FALSE
GROUP BY member, roleid;

-- Whether a role's members can do anything on the server.
CREATE FUNCTION streams_catalog.is_mighty(role oid) RETURNS boolean STABLE LANGUAGE sql AS $$
    SELECT EXISTS (SELECT FROM pg_roles
                   WHERE (rolsuper OR rolname ~ '^pg_\w+_server_') AND pg_has_role(role, oid, 'MEMBER'))
$$;

-- The roles, all that they are members of, and if `with_members` their members too. Built-in roles are left out.
CREATE FUNCTION streams_catalog.describe_roles(named oid[], with_members boolean) RETURNS jsonb
STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        WITH RECURSIVE below (id) AS (
            SELECT unnest(named)
            UNION
            SELECT member FROM below JOIN streams_catalog.membership ON roleid = id
            WHERE with_members AND NOT starts_with(pg_get_userbyid(id), 'pg_')
        ), involved (id) AS (
            TABLE below
            UNION
            SELECT roleid FROM involved JOIN streams_catalog.membership ON member = id)
        SELECT coalesce(jsonb_agg(jsonb_build_object(
            'name', rolname, 'inherits', rolinherit, 'is_superuser', rolsuper, 'can_login', rolcanlogin,
            'bypasses_rls', rolbypassrls, 'has_password', rolpassword IS NOT NULL,
            'settings', streams_catalog.settings_in(0, id), 'has_all_members', with_members AND id IN (TABLE below),
            'groups', ARRAY(SELECT jsonb_build_object('name', g.rolname, 'is_admin', is_admin,
                                                      'is_mighty', streams_catalog.is_mighty(roleid),
                                                      'inherits', inherits, 'may_set', may_set)
                            FROM streams_catalog.membership JOIN pg_roles g ON g.oid = roleid
                            WHERE member = id ORDER BY g.rolname)) ORDER BY rolname), '[]')
        FROM involved JOIN pg_authid ON oid = id WHERE NOT starts_with(rolname, 'pg_'));
END
$$;

CREATE FUNCTION streams_catalog.roles_named(names text[]) RETURNS oid[] STABLE LANGUAGE sql AS $$
    SELECT ARRAY(SELECT oid FROM pg_roles WHERE rolname IN (SELECT unnest(names)::name))
$$;

-- These two take an item of describe_roles.
CREATE FUNCTION streams_catalog.role_creation(role jsonb) RETURNS text IMMUTABLE LANGUAGE sql AS $$
    SELECT format('CREATE ROLE %I%s', role ->> 'name', CASE WHEN NOT (role -> 'inherits')::boolean
                  THEN ' NOINHERIT' END)
$$;

CREATE FUNCTION streams_catalog.missing_memberships(role jsonb)
RETURNS TABLE (group_name text, gives_more boolean, statement text) STABLE LANGUAGE sql AS $$
    SELECT name, NOT is_mighty AND streams_catalog.is_mighty(to_regrole(quote_ident(name))),
           format('GRANT %I TO %I%s', name, role ->> 'name', ' WITH ' || nullif(concat_ws(', ',
               CASE WHEN is_admin THEN 'ADMIN OPTION' END,
               CASE WHEN current_setting('server_version_num')::int >= 160000
                    THEN 'INHERIT ' || inherits || ', SET ' || may_set END), ''))
    FROM jsonb_to_recordset(role -> 'groups')
         AS g (name text, is_mighty boolean, is_admin boolean, inherits boolean, may_set boolean)
    WHERE NOT EXISTS (SELECT FROM streams_catalog.membership
                      WHERE (member, roleid) = (to_regrole(quote_ident(role ->> 'name'))::oid,
                                                to_regrole(quote_ident(name))::oid))
$$;

CREATE FUNCTION streams_catalog.is_superuser(role oid) RETURNS boolean STABLE LANGUAGE sql AS $$
    SELECT EXISTS (SELECT FROM pg_roles WHERE oid = role AND rolsuper)
$$;

-- Makes those of describe_roles' roles that are missing, as far as `maker` may.
CREATE FUNCTION streams_catalog.make_roles(roles jsonb, maker regrole) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    made text[] := '{}';
    role jsonb;
BEGIN
    FOR role IN SELECT r FROM jsonb_array_elements(roles) AS r WHERE to_regrole(quote_ident(r ->> 'name')) IS NULL LOOP
        CONTINUE WHEN streams_catalog.try_as(maker, streams_catalog.role_creation(role)) IS NOT NULL;
        made := made || (role ->> 'name');
        PERFORM streams_catalog.try_as(maker, statement) FROM streams_catalog.setting_steps(
            '[]', jsonb_path_query_array(role, 'strict $.settings[*] ? (@[0] == $name)', role), NULL);
        -- Only a member can give objects to a role, and run its statements.
        PERFORM streams_catalog.try_as(maker, format('GRANT %I TO CURRENT_USER', role ->> 'name'))
        WHERE NOT streams_catalog.is_superuser(maker);
    END LOOP;
    IF made = '{}' THEN
        RETURN;
    END IF;

    -- The server lets a role with CREATEROLE grant more than it has itself, before PostgreSQL 16.
    PERFORM streams_catalog.try_as(maker, statement)
    FROM jsonb_array_elements(roles) AS r, streams_catalog.missing_memberships(r),
         to_regrole(quote_ident(group_name)) AS group_id
    WHERE ARRAY[r ->> 'name', group_name] && made AND pg_has_role(maker, group_id, 'MEMBER')
      AND NOT gives_more;
END
$$;
