-- Privileges, default comments and pg_dump, for whatever the files before this one made. An upgrade script ends with
-- the same call.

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

CREATE FUNCTION streams_catalog.settle_extension() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    members oid[];
    routine regprocedure;
    relation regclass;
    public_views oid[];
BEGIN
    FOR routine IN
        SELECT objid FROM pg_depend JOIN pg_extension e ON refclassid = e.tableoid AND refobjid = e.oid
        WHERE extname = 'pg_streams' AND deptype = 'e' AND classid = 'pg_proc'::regclass
    LOOP
        EXECUTE format('REVOKE ALL ON ROUTINE %s FROM PUBLIC', routine);
    END LOOP;

    members := ARRAY(
        SELECT objid FROM pg_depend JOIN pg_extension e ON refclassid = e.tableoid AND refobjid = e.oid
        WHERE extname = 'pg_streams' AND deptype = 'e' AND classid = 'pg_class'::regclass);
    public_views := ARRAY(
        SELECT oid FROM pg_class
        WHERE oid = ANY (members) AND relkind = 'v' AND relnamespace <> 'streams_catalog'::regnamespace);
    FOREACH relation IN ARRAY public_views LOOP
        EXECUTE format('GRANT SELECT ON %s TO pg_monitor', relation);
    END LOOP;

    -- A view lends its reader the owner's right to tables, but not to functions.
    FOR routine IN
        WITH RECURSIVE used (classid, objid) AS (
            SELECT 'pg_class'::regclass::oid, unnest(public_views)
            UNION
            SELECT d.refclassid, d.refobjid
            FROM used
            JOIN pg_rewrite r ON used.classid = 'pg_class'::regclass AND r.ev_class = used.objid
            JOIN pg_depend d ON d.classid = r.tableoid AND d.objid = r.oid)
        SELECT p.oid FROM used JOIN pg_proc p ON (p.tableoid, p.oid) = (used.classid, used.objid)
        WHERE p.pronamespace = 'streams_catalog'::regnamespace
    LOOP
        EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO pg_monitor', routine);
    END LOOP;

    FOR relation IN
        SELECT oid FROM pg_class WHERE relnamespace = 'streams_catalog'::regnamespace AND relkind IN ('r', 'S')
          AND relname <> 'parameter_definition'
    LOOP
        PERFORM pg_extension_config_dump(relation, '');
        CONTINUE WHEN (SELECT relkind FROM pg_class WHERE oid = relation) = 'S';
        EXECUTE format(
            'CREATE OR REPLACE TRIGGER begin_load BEFORE INSERT ON %1$s EXECUTE FUNCTION streams_catalog.bracket_load();
             CREATE OR REPLACE TRIGGER end_load AFTER INSERT ON %1$s EXECUTE FUNCTION streams_catalog.bracket_load();
             ALTER TABLE %1$s ENABLE ALWAYS TRIGGER begin_load, ENABLE ALWAYS TRIGGER end_load', relation);
    END LOOP;

    PERFORM streams_catalog.mark_internal_objects();
    GRANT USAGE ON SCHEMA streams TO PUBLIC;
    GRANT EXECUTE ON FUNCTION streams.get_tag TO PUBLIC;
    PERFORM streams_catalog.change_access(role, for_links => false, is_granted => true)
    FROM streams_catalog.administrator;
    PERFORM streams_catalog.settle_link_access(role)
    FROM (TABLE streams_catalog.administrator UNION SELECT owner FROM streams_catalog.queue
          UNION SELECT grantee FROM streams_catalog.queue_privilege) AS users;
END
$$;

SELECT streams_catalog.settle_extension();
