-- pg_monitor may call health_check from 1.1 on. A GRANT here makes all of an object's privileges initial ones, which
-- pg_dump leaves out. So those that users have granted are taken away first, and given back from outside the script.
DO $$
DECLARE
    object record;
    item record;
BEGIN
    FOR object IN
        SELECT 'USAGE ON SCHEMA streams_adm' AS privilege, nspacl AS acl, nspowner AS owner
        FROM pg_namespace WHERE nspname = 'streams_adm'
        UNION ALL
        SELECT 'EXECUTE ON FUNCTION streams_adm.health_check', proacl, proowner
        FROM pg_proc WHERE oid = 'streams_adm.health_check'::regproc
    LOOP
        FOR item IN
            SELECT step, coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC') AS role, is_grantable
            FROM aclexplode(object.acl), unnest('{1, 3}'::int[]) AS step
            WHERE grantee <> object.owner AND starts_with(object.privilege, privilege_type)
            UNION ALL
            SELECT 2, 'pg_monitor', false ORDER BY 1
        LOOP
            IF item.step = 1 THEN
                EXECUTE format('REVOKE %s FROM %s CASCADE', object.privilege, item.role);
            ELSIF item.step = 2 THEN
                EXECUTE format('GRANT %s TO %s', object.privilege, item.role);
            ELSE
                PERFORM streams_upgrade.execute_outside_script(format(
                    'GRANT %s TO %s %s', object.privilege, item.role,
                    CASE WHEN item.is_grantable THEN 'WITH GRANT OPTION' END));
            END IF;
        END LOOP;
    END LOOP;
END
$$;
