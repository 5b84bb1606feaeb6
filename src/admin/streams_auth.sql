-- The streams_auth package, and the server's grants that let a role call us.

CREATE SCHEMA streams_auth;

CREATE TABLE streams_catalog.administrator (role regrole PRIMARY KEY);

-- The role that a grantee argument names, by PostgreSQL's rules. PUBLIC is zero.
CREATE FUNCTION streams_catalog.grantee(argument text, parameter text, allows_public boolean) RETURNS regrole
LANGUAGE plpgsql AS $$
DECLARE
    name text := streams_catalog.identifier(streams_catalog.required(argument, parameter), parameter);
BEGIN
    IF name = 'public' AND NOT allows_public THEN
        RAISE invalid_grant_operation USING
            MESSAGE = format('%s cannot be PUBLIC here', parameter), HINT = 'Name a role.';
    END IF;
    RETURN CASE name WHEN 'public' THEN 0::regrole ELSE quote_ident(name)::regrole END;
END
$$;

-- What an administrator is granted, found afresh at each call. A link's user needs the rows with `is_for_links`.
CREATE FUNCTION streams_catalog.grantable_objects(OUT privilege text, OUT is_for_links boolean) RETURNS SETOF record
STABLE LANGUAGE sql AS $$
    WITH member AS (
        SELECT classid, objid FROM pg_depend JOIN pg_extension e ON refclassid = e.tableoid AND refobjid = e.oid
        WHERE extname = 'pg_streams' AND deptype = 'e')
    SELECT 'USAGE ON SCHEMA ' || quote_ident(nspname), nspname = 'streams_catalog'
    FROM member JOIN pg_namespace n ON (classid, objid) = (n.tableoid, n.oid) WHERE nspname <> 'streams_auth'
    UNION ALL
    SELECT 'SELECT ON ' || c.oid::regclass, false
    FROM member JOIN pg_class c ON (classid, objid) = (c.tableoid, c.oid)
    WHERE relkind = 'v' AND relnamespace <> 'streams_catalog'::regnamespace
    UNION ALL
    SELECT 'EXECUTE ON ROUTINE ' || p.oid::regprocedure, is_receiver
    FROM member JOIN pg_proc p ON (classid, objid) = (p.tableoid, p.oid),
         LATERAL (SELECT pronamespace = 'streams_catalog'::regnamespace AND proname ~ '^receive(r_|$)')
             AS kind (is_receiver)
    WHERE pronamespace NOT IN ('streams_catalog'::regnamespace, 'streams_auth'::regnamespace) OR is_receiver
       -- Those that the views call.
       OR 'pg_monitor'::regrole IN (SELECT grantee FROM aclexplode(proacl))
          AND pronamespace = 'streams_catalog'::regnamespace
    UNION ALL
    SELECT 'USAGE ON FOREIGN DATA WRAPPER pg_streams', false
$$;

CREATE FUNCTION streams_catalog.change_access(role regrole, for_links boolean, is_granted boolean) RETURNS void
SET client_min_messages = error LANGUAGE plpgsql AS $$
DECLARE
    privilege text;
BEGIN
    -- The server fails a GRANT that meets another on the same object, rather than wait.
    LOCK streams_catalog.administrator IN SHARE UPDATE EXCLUSIVE MODE;
    FOR privilege IN SELECT o.privilege FROM streams_catalog.grantable_objects() o WHERE is_for_links = for_links LOOP
        EXECUTE format(CASE WHEN is_granted THEN 'GRANT %s TO %s' ELSE 'REVOKE %s FROM %s' END,
                       privilege, CASE WHEN role = 0 THEN 'PUBLIC' ELSE role::text END);
    END LOOP;
END
$$;

-- An earlier release's dump grants administrators internal routines that they no longer need.
CREATE FUNCTION streams_catalog.revoke_outdated_access() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    statement text;
BEGIN
    FOR statement IN
        SELECT format('REVOKE %s FROM %s', privilege, role)
        FROM pg_proc, aclexplode(proacl) JOIN streams_catalog.administrator ON role = grantee,
             concat('EXECUTE ON ROUTINE ', oid::regprocedure) AS privilege
        WHERE pronamespace = 'streams_catalog'::regnamespace AND grantee <> proowner
          AND privilege NOT IN (SELECT o.privilege FROM streams_catalog.grantable_objects() AS o)
    LOOP
        EXECUTE statement;
    END LOOP;
END
$$;

-- A role can call the receiver's functions while it is an administrator, owns a queue or has ENQUEUE on one.
CREATE FUNCTION streams_catalog.settle_link_access(role regrole) RETURNS void LANGUAGE sql AS $$
    SELECT streams_catalog.change_access(role, true, role IN (
        TABLE streams_catalog.administrator
        UNION ALL SELECT owner FROM streams_catalog.queue JOIN pg_roles r ON r.oid = owner WHERE NOT rolsuper
        UNION ALL SELECT grantee FROM streams_catalog.queue_privilege WHERE privilege = 'ENQUEUE'))
    WHERE role = 0 OR EXISTS (SELECT FROM pg_roles WHERE oid = role AND rolname <> current_user)
$$;

-- For grants that were made under an older release, which had fewer objects.
CREATE FUNCTION streams_catalog.settle_access() RETURNS void LANGUAGE sql AS $$
    SELECT streams_catalog.revoke_outdated_access();
    SELECT streams_catalog.change_access(role, for_links => false, is_granted => true)
    FROM streams_catalog.administrator JOIN pg_roles r ON r.oid = role;
    SELECT streams_catalog.settle_link_access(role)
    FROM (TABLE streams_catalog.administrator UNION SELECT owner FROM streams_catalog.queue
          UNION SELECT grantee FROM streams_catalog.queue_privilege) AS users
$$;

CREATE FUNCTION streams_catalog.set_administrator(
    grantee text, is_administrator boolean, acts_now boolean, file_name text, directory_name text)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    named regrole := streams_catalog.grantee(grantee, 'grantee', allows_public => false);
BEGIN
    PERFORM streams_catalog.check_superuser('make or unmake an administrator');
    PERFORM streams_catalog.refuse_unsupported(acts_now IS FALSE OR file_name <> '', 'writing a script of the grants');
    PERFORM streams_catalog.note_ignored(directory_name <> '', 'directory_name', 'no script is written');
    IF is_administrator THEN
        INSERT INTO streams_catalog.administrator VALUES (named) ON CONFLICT DO NOTHING;
    ELSE
        DELETE FROM streams_catalog.administrator WHERE role = named;
        IF NOT FOUND THEN
            RAISE NOTICE 'role % is not an administrator', named;
            RETURN;
        END IF;
    END IF;
    PERFORM streams_catalog.change_access(named, false, is_administrator);
    PERFORM streams_catalog.settle_link_access(named);
END
$$;

CREATE FUNCTION streams_auth.grant_admin_privilege(
    grantee text, grant_privileges boolean DEFAULT true, file_name text DEFAULT NULL, directory_name text DEFAULT NULL)
RETURNS void LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.set_administrator(grantee, true, grant_privileges, file_name, directory_name);
END
$$;
COMMENT ON FUNCTION streams_auth.grant_admin_privilege IS
    'Lets a role call the packages, read the views and make database links';

CREATE FUNCTION streams_auth.revoke_admin_privilege(
    grantee text, revoke_privileges boolean DEFAULT true, file_name text DEFAULT NULL, directory_name text DEFAULT NULL)
RETURNS void LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.set_administrator(grantee, false, revoke_privileges, file_name, directory_name);
END
$$;
COMMENT ON FUNCTION streams_auth.revoke_admin_privilege IS
    'Takes back what grant_admin_privilege gave; the role keeps its queues and links';
