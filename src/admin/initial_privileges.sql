-- Privileges, default comments, replica identities and pg_dump, for whatever the files before this one made.

CREATE FUNCTION streams_catalog.bracket_load() RETURNS trigger LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION streams_catalog.mark_internal_objects() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    object text;
BEGIN
    FOR object IN
        SELECT 'ROUTINE ' || oid::regprocedure FROM pg_proc WHERE pronamespace = 'streams_catalog'::regnamespace
        UNION ALL
        SELECT 'VIEW ' || oid::regclass FROM pg_class
        WHERE relnamespace = 'streams_catalog'::regnamespace AND relkind = 'v'
    LOOP
        EXECUTE format('COMMENT ON %s IS %L', object, 'Internal to pg_streams; any release may change it');
    END LOOP;
END
$$;

CREATE FUNCTION streams_catalog.extension_members(catalog regclass) RETURNS SETOF oid STABLE LANGUAGE sql AS $$
    SELECT objid FROM pg_depend JOIN pg_extension e ON refclassid = e.tableoid AND refobjid = e.oid
    WHERE extname = 'pg_streams' AND deptype = 'e' AND classid = catalog
$$;

-- In an extension's script, a GRANT or REVOKE makes all of the object's privileges initial ones, which pg_dump leaves
-- out. So an upgrade must not repeat one on an object that users may have granted since.
CREATE FUNCTION streams_catalog.has_initial_privileges(catalog regclass, object oid, role oid DEFAULT NULL)
RETURNS boolean STABLE LANGUAGE sql AS $$
    SELECT EXISTS (SELECT FROM pg_init_privs, aclexplode(initprivs)
                   WHERE (classoid, objoid) = (catalog, object) AND grantee = coalesce(role, grantee))
$$;

CREATE FUNCTION streams_catalog.set_initial_privileges() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    monitor constant regrole := 'pg_monitor';
    public_views constant oid[] := ARRAY(
        SELECT oid FROM pg_class WHERE oid IN (SELECT streams_catalog.extension_members('pg_class'))
          AND relkind = 'v' AND relnamespace::regnamespace::text NOT IN ('streams_catalog', 'streams_upgrade'));
    called oid[];
    grantees text;
    routine regprocedure;
    relation regclass;
BEGIN
    FOR routine IN
        SELECT id FROM streams_catalog.extension_members('pg_proc') id
        WHERE NOT streams_catalog.has_initial_privileges('pg_proc', id)
    LOOP
        EXECUTE format('REVOKE ALL ON ROUTINE %s FROM PUBLIC', routine);
    END LOOP;

    FOR relation IN
        SELECT id FROM unnest(public_views) id WHERE NOT streams_catalog.has_initial_privileges('pg_class', id, monitor)
    LOOP
        EXECUTE format('GRANT SELECT ON %s TO pg_monitor', relation);
    END LOOP;

    -- A view lends its reader the owner's right to tables, but not to functions.
    called := ARRAY(
        WITH RECURSIVE used (classid, objid) AS (
            SELECT 'pg_class'::regclass::oid, unnest(public_views)
            UNION
            SELECT d.refclassid, d.refobjid
            FROM used
            LEFT JOIN pg_rewrite r ON used.classid = 'pg_class'::regclass AND r.ev_class = used.objid
            JOIN pg_depend d ON (d.classid, d.objid) = (coalesce(r.tableoid, used.classid), coalesce(r.oid, used.objid))
            WHERE d.classid IN ('pg_rewrite'::regclass, 'pg_proc'::regclass))
        SELECT p.oid FROM used JOIN pg_proc p ON (p.tableoid, p.oid) = (used.classid, used.objid)
        WHERE p.pronamespace = 'streams_catalog'::regnamespace);
    FOR routine IN
        SELECT id FROM unnest(called) AS id WHERE NOT streams_catalog.has_initial_privileges('pg_proc', id, monitor)
    LOOP
        EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO pg_monitor', routine);
    END LOOP;
    -- Those that only an earlier release's views called.
    FOR routine, grantees IN
        SELECT oid, string_agg(coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC'), ', ')
        FROM pg_proc, aclexplode(proacl)
        WHERE pronamespace = 'streams_catalog'::regnamespace AND oid <> ALL (called) AND grantee <> proowner
        GROUP BY oid HAVING bool_or(grantee = monitor)
    LOOP
        EXECUTE format('REVOKE ALL ON FUNCTION %s FROM %s CASCADE', routine, grantees);
    END LOOP;

    IF NOT streams_catalog.has_initial_privileges('pg_namespace', 'streams_adm'::regnamespace, monitor) THEN
        GRANT USAGE ON SCHEMA streams_adm TO pg_monitor;
        GRANT EXECUTE ON FUNCTION streams_adm.health_check TO pg_monitor;
    END IF;

    IF NOT streams_catalog.has_initial_privileges('pg_namespace', 'streams'::regnamespace) THEN
        GRANT USAGE ON SCHEMA streams TO PUBLIC;
        GRANT EXECUTE ON FUNCTION streams.get_tag TO PUBLIC;
    END IF;
    -- A table's owner makes its triggers.
    IF NOT streams_catalog.has_initial_privileges('pg_proc', 'streams.stamp_row'::regproc, 0) THEN
        GRANT EXECUTE ON FUNCTION streams.stamp_row TO PUBLIC;
    END IF;
END
$$;

CREATE FUNCTION streams_catalog.settle_tables() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    relation regclass;
BEGIN
    FOR relation IN
        SELECT oid FROM pg_class WHERE relnamespace = 'streams_catalog'::regnamespace AND relkind IN ('r', 'S')
    LOOP
        -- A fence would stop the restore of its own dump, and a writer would have its DDL checked.
        -- The standbys are the server's, and not the database's.
        PERFORM pg_extension_config_dump(relation, CASE WHEN relation::text ~ '\.(fence|cut_over|standby|writer)$'
                                         THEN 'WHERE false' ELSE '' END);
        CONTINUE WHEN (SELECT relkind FROM pg_class WHERE oid = relation) = 'S';
        EXECUTE format(
            'CREATE TRIGGER begin_load BEFORE INSERT ON %1$s EXECUTE FUNCTION streams_catalog.bracket_load();
             CREATE TRIGGER end_load AFTER INSERT ON %1$s EXECUTE FUNCTION streams_catalog.bracket_load();
             ALTER TABLE %1$s ENABLE ALWAYS TRIGGER begin_load, ENABLE ALWAYS TRIGGER end_load', relation);
        -- Under a publication of all tables, the server refuses to update a table that has no replica identity.
        IF pg_get_replica_identity_index(relation) IS NULL THEN
            EXECUTE format('ALTER TABLE %s REPLICA IDENTITY FULL', relation);
        END IF;
    END LOOP;
END
$$;

DO $$
BEGIN
    PERFORM streams_catalog.set_initial_privileges(), streams_catalog.settle_tables(),
            streams_catalog.mark_internal_objects();
END
$$;
