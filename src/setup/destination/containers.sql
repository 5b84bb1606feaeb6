-- At the destination: the database and the schemas that are there before a set-up. One that is empty takes the access
-- of the source's. One that holds objects of its own keeps its own, and each difference is named.

-- With no name, the database. What extensions have made does not count.
CREATE FUNCTION streams_catalog.is_empty(schema_name text) RETURNS boolean STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN NOT EXISTS (
        SELECT FROM pg_namespace n JOIN pg_depend d ON (refclassid, refobjid) = (n.tableoid, n.oid)
        WHERE nspname = coalesce(schema_name::name, nspname) AND NOT streams_catalog.is_internal_schema(nspname)
          AND classid NOT IN ('pg_extension'::regclass, 'pg_default_acl'::regclass,
                              'pg_publication_namespace'::regclass)
          AND NOT EXISTS (SELECT FROM pg_depend e WHERE (e.classid, e.objid, e.deptype) = (d.classid, d.objid, 'e')));
END
$$;

-- Those of the descriptions whose `within` is empty.
CREATE FUNCTION streams_catalog.in_empty_containers(accesses jsonb) RETURNS SETOF jsonb STABLE LANGUAGE sql AS $$
    WITH named (name) AS MATERIALIZED (
        SELECT DISTINCT a ->> 'within' FROM jsonb_array_elements(accesses) AS a
    ), place AS MATERIALIZED (
        SELECT name FROM named WHERE streams_catalog.is_empty(nullif(name, 'pg_catalog')))
    SELECT access FROM jsonb_array_elements(accesses) WITH ORDINALITY AS listed (access, ordinality)
    WHERE coalesce(access ->> 'within', '') IN (SELECT coalesce(name, '') FROM place) ORDER BY ordinality
$$;

-- What a set-up will leave different. It is refused if that would leave PUBLIC with more than it has at the source.
CREATE FUNCTION streams_catalog.container_findings(containers jsonb)
RETURNS TABLE (is_refusal boolean, finding text) LANGUAGE sql AS $$
    SELECT is_taken AND (step).takes_from_public,
           format('%s %s %s: %s', lower(access ->> 'keyword'), (pg_identify_object(class, object, 0)).identity,
                  CASE WHEN NOT is_taken
                      THEN 'keeps its own owner, privileges and settings. To give it the source''s, run'
                       ELSE format('%s, and role %s may not change that. Have role %s run',
                                   CASE WHEN (step).takes_from_public THEN 'is more open than at the source'
                                        ELSE 'differs from the source''s' END, streams_catalog.caller(),
                                            owner::regrole) END,
                  string_agg(streams_catalog.step_text(step), ' '))
    FROM jsonb_array_elements(containers) AS access
    CROSS JOIN streams_catalog.find_object(access -> 'address') JOIN streams_catalog.owned_object USING (class, object),
         streams_catalog.is_empty(access ->> 'within') AS is_taken,
         LATERAL (SELECT s FROM unnest(streams_catalog.steps_toward(access, streams_catalog.caller())) AS s)
             AS steps (step)
    WHERE NOT (is_taken AND pg_has_role(streams_catalog.caller(), owner, 'USAGE'))
    GROUP BY access, class, object, owner, is_taken, (step).takes_from_public AND is_taken, (step).takes_from_public
$$;
