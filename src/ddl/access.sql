-- The roles and privileges that a replicated statement depends on, and objects that a destination need not have.

-- At the source: what travels with a statement that `runner` runs, and that names these roles.
CREATE FUNCTION streams_catalog.statement_access(runner oid, named oid[]) RETURNS jsonb STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN jsonb_build_object(
        'roles', streams_catalog.describe_roles(with_members => false, named => runner || named || ARRAY(
            SELECT grantee FROM pg_default_acl, aclexplode(defaclacl) WHERE defaclrole = ANY (runner || named))),
        'runner', pg_get_userbyid(runner), 'major', current_setting('server_version_num')::int / 10000,
        'defaults', (SELECT jsonb_object_agg(rolname, streams_catalog.defaults_by_schema(oid))
                     FROM pg_roles WHERE oid = ANY (runner || named)));
END
$$;

-- A role's default privileges. Those for no schema are under the empty name.
CREATE FUNCTION streams_catalog.defaults_by_schema(role oid) RETURNS jsonb STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT coalesce(jsonb_object_agg(coalesce(nspname, ''), streams_catalog.default_privileges(id, role)), '{}')
            FROM (SELECT DISTINCT defaclnamespace FROM pg_default_acl WHERE defaclrole = role) AS used (id)
            LEFT JOIN pg_namespace ON oid = id);
END
$$;

-- The grants that a new object gets under such default privileges.
CREATE FUNCTION streams_catalog.initial_grants(defaults jsonb, schema_name text, kind text) RETURNS jsonb
STABLE LANGUAGE sql AS $$
    WITH given AS (
        SELECT key, grants FROM jsonb_each(defaults), jsonb_to_recordset(value) AS (acl_kind text, grants jsonb)
        WHERE key IN ('', schema_name) AND acl_kind = kind)
    SELECT coalesce(jsonb_agg(item || to_jsonb(is_grantable) ORDER BY place), '[]') FROM (
        SELECT g - 4, bool_or((g -> 4)::boolean), min(place)
        FROM jsonb_array_elements(
            coalesce((SELECT grants FROM given WHERE key = ''), streams_catalog.built_in_grants(kind))
                                  || coalesce((SELECT grants FROM given WHERE key <> ''), '[]'))
             WITH ORDINALITY AS listed (g, place)
        GROUP BY 1) AS merged (item, is_grantable, place)
$$;

-- At the destination: gives what a statement has made the grants that it got at the source, where default privileges
-- differ. An object whose grants the statement has changed itself keeps them.
CREATE FUNCTION streams_catalog.take_source_defaults(access jsonb, runner regrole, classes oid[], objects oid[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    owner text;
    wanted jsonb;
    own jsonb;
BEGIN
    -- CREATE SCHEMA can make objects for another role. The runner stands in for a role that it cannot become.
    FOR owner, wanted, own IN
        SELECT pg_get_userbyid(role), value, streams_catalog.defaults_by_schema(role)
        FROM jsonb_each(access -> 'defaults'),
             coalesce(CASE WHEN key = access ->> 'runner' THEN runner END, to_regrole(quote_ident(key))) AS role
        WHERE role IS NOT NULL
    LOOP
        CONTINUE WHEN own = wanted;
        PERFORM streams_catalog.take_access(jsonb_build_object(
            'address', present -> 'address', 'major', access -> 'major',
            'grants', streams_catalog.initial_grants(wanted, schema_name, present ->> 'acl_kind')), runner)
        FROM unnest(classes, objects) AS made (class, object), streams_catalog.access_of(class, object) AS present,
             LATERAL (SELECT (parse_ident(schema))[1] FROM pg_identify_object(class, object, 0)) AS place (schema_name)
        WHERE present ->> 'owner' = owner AND NOT EXISTS (
            SELECT FROM streams_catalog.access_steps(present, jsonb_build_object(
                'grants', streams_catalog.initial_grants(own, schema_name, present ->> 'acl_kind')), '{}'));
    END LOOP;
END
$$;

-- A role that was made in place of a source's superuser is none. For that superuser's statement it becomes one, unseen
-- outside the transaction, so that the statement can do, and owns, what it did at the source.
CREATE FUNCTION streams_catalog.set_superuser(role regrole, is_on boolean) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('ALTER ROLE %s %sSUPERUSER', role, CASE WHEN NOT is_on THEN 'NO' END);
END
$$;

-- Foreign tables and all that depends on them. A destination has them only if it has their server. It must have a
-- restrictive policy all the same.
CREATE VIEW streams_catalog.foreign_object AS
WITH RECURSIVE dependent (class, object) AS (
    SELECT 'pg_catalog.pg_class'::regclass::oid, ftrelid FROM pg_catalog.pg_foreign_table
    UNION
    SELECT step.* FROM dependent, LATERAL (
        SELECT classid, objid FROM pg_catalog.pg_depend WHERE (refclassid, refobjid) = (class, object)
        UNION ALL
        SELECT 'pg_catalog.pg_class'::regclass::oid, ev_class FROM pg_catalog.pg_rewrite
        WHERE class = 'pg_catalog.pg_rewrite'::regclass::oid AND oid = object AND rulename = '_RETURN') AS step
    WHERE step.classid <> 'pg_catalog.pg_class'::regclass::oid
       OR (SELECT relkind FROM pg_catalog.pg_class WHERE oid = step.objid) NOT IN ('r', 'p'))
TABLE dependent EXCEPT SELECT tableoid, oid FROM pg_catalog.pg_policy WHERE NOT polpermissive;
