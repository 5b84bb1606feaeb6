-- At the source: choosing, from the entries of a dump, those that an operation is to send.
--
-- A dump can have tens of thousands of entries, of which the planner knows nothing. So these functions forbid nested
-- loops, and join where IN might scan a list for each row. A function that they call for each entry allows such loops
-- again.

CREATE TYPE streams_catalog.dump_entry AS (
    id int, class oid, object oid, kind text, dependencies int[], statements text[]);

-- pg_dump's patterns for the tables that it need not lock, and for the extensions' tables and sequences, whose rows it
-- would read.
CREATE FUNCTION streams_catalog.unwanted_tables(scopes streams_catalog.scope[]) RETURNS SETOF text
STABLE LANGUAGE sql AS $$
    SELECT unnest(ARRAY['streams_catalog.*', 'pgstreams_????????????????.*'])
    UNION ALL
    SELECT format('"%s"."%s"', replace(nspname, '"', '""'), replace(relname, '"', '""'))
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE NOT streams_catalog.is_internal_schema(nspname)
      AND (relkind IN ('r', 'p') AND c.oid NOT IN (SELECT streams_catalog.tables_in(scopes))
           OR c.oid IN (SELECT unnest(extconfig) FROM pg_extension))
$$;

-- An entry is made when its *anchor* is missing at the destination. An index's anchor is its table, a comment's is that
-- of its subject, and a partition's is the table that it is copied with. `ordinal` is the dump's order.
CREATE FUNCTION streams_catalog.anchored_entries(
    dump json, tables oid[], OUT ordinal bigint, OUT entry streams_catalog.dump_entry, OUT class oid, OUT object oid)
RETURNS SETOF record STABLE ROWS 10000 SET enable_nestloop = off LANGUAGE sql AS $$
    WITH listed AS MATERIALIZED (
        SELECT ordinal, json_populate_record(NULL::streams_catalog.dump_entry, item) AS entry
        FROM json_array_elements(dump) WITH ORDINALITY AS items (item, ordinal)
    ), member AS MATERIALIZED (
        SELECT 'pg_class'::regclass::oid AS class, member AS object, root FROM streams_catalog.table_trees(tables)
    ), parent AS MATERIALIZED (
        SELECT ordinal, entry, coalesce((
            SELECT ARRAY[refclassid, refobjid] FROM pg_depend
            WHERE (classid, objid) = ((entry).class, (entry).object) AND deptype IN ('a', 'i')
              AND refclassid IN ('pg_class'::regclass, 'pg_type'::regclass) AND (entry).kind !~ 'TABLE$'
            ORDER BY deptype LIMIT 1), ARRAY[(entry).class, (entry).object]) AS address
        FROM listed WHERE (entry).class <> 0
    ), own AS MATERIALIZED (
        SELECT ordinal, entry, address[1] AS class, coalesce(root, address[2]) AS object, root IS NOT NULL AS is_copied
        FROM parent LEFT JOIN member ON (class, object) = (address[1], address[2]))
    SELECT ordinal, entry, class, object FROM own
    UNION ALL
    (SELECT DISTINCT ON (l.ordinal) l.ordinal, l.entry, own.class, own.object
     FROM (SELECT *, unnest((entry).dependencies) AS needed FROM listed WHERE (entry).class = 0) AS l
     JOIN own ON (own.entry).id = needed
     ORDER BY l.ordinal, own.class = 'pg_class'::regclass DESC, is_copied DESC, own.ordinal DESC)
$$;

-- The extensions whose members an object uses, which a dump does not say.
CREATE FUNCTION streams_catalog.extensions_used_by(class oid, object oid) RETURNS oid[]
STABLE SET enable_nestloop = on LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        SELECT DISTINCT membership.refobjid
        FROM (SELECT class, object
              UNION SELECT classid, objid FROM pg_depend
              WHERE (refclassid, refobjid) = (class, object) AND deptype IN ('a', 'i')) AS part
        JOIN pg_depend used ON (used.classid, used.objid) = (part.class, part.object)
        LEFT JOIN pg_type t ON (t.tableoid, t.oid) = (used.refclassid, used.refobjid) AND typcategory = 'A'
        JOIN pg_depend membership ON (membership.classid, membership.objid, membership.deptype)
                                   = (used.refclassid, coalesce(t.typelem, used.refobjid), 'e'));
END
$$;

-- The schema that an object is in, or is; NULL if none.
CREATE FUNCTION streams_catalog.schema_of(class oid, object oid) RETURNS text
STABLE SET enable_nestloop = on LANGUAGE plpgsql AS $$
BEGIN
    RETURN CASE class
        WHEN 'pg_namespace'::regclass THEN (SELECT nspname FROM pg_namespace WHERE oid = object)
        WHEN 'pg_extension'::regclass THEN (
            SELECT nspname FROM pg_extension e JOIN pg_namespace n ON n.oid = extnamespace WHERE e.oid = object)
        ELSE (parse_ident((pg_identify_object(class, object, 0)).schema))[1] END;
END
$$;

-- The entries that create `tables`, the other objects in `schemas` (NULL: in all), and what these need. Each has the
-- address of its anchor, by which the destination tells whether it needs it. After the first dump, the schemas bring
-- only what would have been dropped with one of the tables, such as a view.
CREATE FUNCTION streams_catalog.wanted_definitions(
    dump json, tables oid[], schemas text[], is_first boolean, maintained streams_catalog.scope[], renamed oid[])
RETURNS json STABLE SET enable_nestloop = off LANGUAGE sql AS $$
    WITH RECURSIVE anchored AS MATERIALIZED (
        SELECT *, (entry).id FROM streams_catalog.anchored_entries(dump, tables)
        WHERE (entry).kind !~ '^(FOREIGN DATA WRAPPER|PUBLICATION|SERVER|SUBSCRIPTION|USER MAPPING)'
          AND NOT streams_catalog.is_work_object((entry).class, (entry).object)
          -- A foreign key needs its other table to be kept in step too.
          AND ((entry).kind <> 'FK CONSTRAINT' OR (SELECT confrelid FROM pg_constraint WHERE oid = (entry).object)
                                                  IN (SELECT streams_catalog.tables_in(maintained)))
    ), dependency AS MATERIALIZED (
        SELECT a.id, (a.entry).kind, a.class, a.object, b.id AS needed_id, (b.entry).kind AS needed_kind,
               b.class AS needed_class, b.object AS needed_object
        FROM (SELECT *, unnest((entry).dependencies) AS needed FROM anchored) AS a JOIN anchored b ON b.id = needed
    ), edge AS MATERIALIZED (
        SELECT class, object, needed_class, needed_object FROM dependency WHERE kind <> 'FK CONSTRAINT'
        UNION
        SELECT class, object, 'pg_extension'::regclass,
               unnest(streams_catalog.extensions_used_by((entry).class, (entry).object))
        FROM anchored
        WHERE (entry).class <> 0
          AND EXISTS (SELECT FROM pg_extension WHERE extname NOT IN ('plpgsql', 'pg_streams'))
        UNION
        SELECT 'pg_class'::regclass, unnest(extconfig), tableoid, oid FROM pg_extension
    ), copied (class, object) AS MATERIALIZED (
        SELECT 'pg_class'::regclass::oid, unnest(tables)
    ), dependent (class, object) AS (
        TABLE copied
        UNION
        SELECT edge.class, edge.object
        FROM dependent JOIN edge ON (needed_class, needed_object) = (dependent.class, dependent.object)
    ), wanted AS (
        TABLE copied
        UNION
        SELECT class, object FROM anchored
        WHERE ((entry).class, (entry).object) = (class, object) AND (is_first OR (class, object) IN (TABLE dependent))
          AND (schemas IS NULL OR streams_catalog.schema_of(class, object) = ANY (schemas))
        UNION
        SELECT needed_class, needed_object FROM wanted JOIN edge USING (class, object)
    ), for_tables (id) AS (
        -- A default's function may need another table's key.
        SELECT id FROM anchored WHERE (entry).kind = 'TABLE'
        UNION
        SELECT needed_id FROM for_tables JOIN dependency USING (id)
    ), late (id) AS (
        (SELECT id FROM anchored WHERE (entry).kind ~ '^(INDEX|TRIGGER|RULE|POLICY|STATISTICS)|CONSTRAINT$'
         EXCEPT TABLE for_tables)
        UNION
        SELECT dependency.id FROM late JOIN dependency ON needed_id = late.id
    ), deferred (id) AS (
        -- A table's late entries run with its load, unless they need a late entry of something else.
        SELECT id FROM dependency
        WHERE needed_id IN (TABLE late) AND (class, object) <> (needed_class, needed_object) AND kind <> 'FK CONSTRAINT'
        UNION
        SELECT dependency.id FROM deferred JOIN dependency ON needed_id = deferred.id
    ), on_foreign_table (id) AS (
        SELECT id FROM anchored WHERE (entry).kind = 'FOREIGN TABLE'
        UNION
        SELECT dependency.id FROM on_foreign_table JOIN dependency ON needed_id = on_foreign_table.id
    ), chosen AS MATERIALIZED (
        SELECT ordinal, id, entry, class, object, pg_identify_object_as_address(class, object, 0) AS address,
               late.id IS NOT NULL AS is_late, deferred.id IS NOT NULL AS is_deferred,
               on_foreign_table.id IS NOT NULL AS needs_foreign_table
        FROM anchored JOIN wanted USING (class, object)
        LEFT JOIN late USING (id) LEFT JOIN deferred USING (id) LEFT JOIN on_foreign_table USING (id)
        WHERE NOT (class = 'pg_class'::regclass AND object IN (SELECT unnest(renamed)))
          AND (class, object) IS DISTINCT FROM ('pg_extension'::regclass::oid, streams_catalog.own_extension())
    ), described AS (
        SELECT ordinal, false AS is_refresh, address, (entry).statements || ARRAY(
                   -- Without its foreign table, a restrictive policy hides all rows. This fails if the real one is
                   -- made.
                   SELECT streams_catalog.policy_creation(oid, lets_nothing_through => true) FROM pg_policy
                   WHERE (tableoid, oid) = ((entry).class, (entry).object) AND NOT polpermissive
                     AND needs_foreign_table) AS statements, jsonb_build_object(
            'class', (entry).class, 'object', (entry).object,
            'named', streams_catalog.describe_name((entry).class, (entry).object),
            'access', streams_catalog.access_of((entry).class, (entry).object),
            'extension', CASE (entry).kind WHEN 'EXTENSION' THEN (
                SELECT jsonb_build_object('version', extversion, 'owner', pg_get_userbyid(extowner))
                FROM pg_extension WHERE oid = object) END,
            'is_anchor', ((entry).class, (entry).object) = (class, object),
            'is_deferred', nullif(is_deferred, false),
            'necessity', CASE
                WHEN (entry).kind IN ('COMMENT', 'SECURITY LABEL') OR needs_foreign_table
                  OR (entry).kind ~ 'ATTACH$' AND (SELECT relispartition FROM pg_class WHERE oid = object) THEN 'NONE'
                WHEN (entry).kind = 'EVENT TRIGGER' OR (entry).kind = 'EXTENSION' AND object NOT IN (
                    SELECT needed_object FROM edge JOIN wanted USING (class, object)
                    WHERE needed_class = 'pg_extension'::regclass AND class <> needed_class) THEN 'REPORTED' END,
            'phase', CASE
                WHEN (entry).kind = 'FK CONSTRAINT' OR class = 'pg_event_trigger'::regclass
                  OR id IN (SELECT id FROM dependency WHERE needed_kind = 'FK CONSTRAINT') THEN 'FOREIGN KEY'
                WHEN is_late THEN 'AFTER ROWS'
                -- Row security is among these, since a table has its grants by the time that it has rows.
                ELSE 'BEFORE ROWS' END) AS facts
        FROM chosen
        UNION ALL
        SELECT ordinal, true, address,
               ARRAY['REFRESH MATERIALIZED VIEW ' || object::regclass, 'ANALYZE ' || object::regclass],
               jsonb_build_object('necessity', 'NONE', 'phase', 'AFTER ROWS', 'superuser', (
                   SELECT rolname FROM pg_class c JOIN pg_roles r ON r.oid = relowner
                   WHERE c.oid = object AND rolsuper))
        FROM chosen
        WHERE (entry).kind = 'MATERIALIZED VIEW' AND (SELECT relispopulated FROM pg_class WHERE oid = object))
    SELECT coalesce(json_agg((
        jsonb_strip_nulls(facts - 'access' || jsonb_build_object('address', address, 'statements', statements))
        || CASE WHEN facts -> 'access' <> 'null' THEN jsonb_build_object('access', facts -> 'access') ELSE '{}' END
    )::text ORDER BY is_refresh, ordinal), '[]')
    FROM described WHERE (address).object_names IS NOT NULL
$$;

-- The access of what a destination may have before anything is copied: the database and its built-in objects, if the
-- scopes are global, and the schemas of the scopes.
CREATE FUNCTION streams_catalog.container_access(scopes streams_catalog.scope[]) RETURNS SETOF jsonb
STABLE LANGUAGE sql AS $$
    WITH whole (is_global) AS (SELECT EXISTS (SELECT FROM unnest(scopes) WHERE schema_name IS NULL))
    SELECT streams_catalog.access_of('pg_database'::regclass, streams_catalog.own_database()) WHERE (TABLE whole)
    UNION ALL
    SELECT streams_catalog.access_of(class, object) - 'owner' FROM streams_catalog.regranted_built_in
    WHERE (TABLE whole)
    UNION ALL
    SELECT streams_catalog.access_of(tableoid, oid) || jsonb_build_object('within', nspname)
    FROM pg_namespace
    WHERE ((TABLE whole) OR nspname::text IN (SELECT schema_name FROM unnest(scopes)))
      AND NOT streams_catalog.is_internal_schema(nspname) AND streams_catalog.extension_of(tableoid, oid) IS NULL
$$;

-- The grants on the members of extensions. Their owners are those that CREATE EXTENSION gives them.
CREATE FUNCTION streams_catalog.member_access(extensions oid[]) RETURNS SETOF jsonb STABLE LANGUAGE sql AS $$
    SELECT access - '{owner,comment}'::text[] || jsonb_build_object('extension', extname, 'within', nspname)
    FROM pg_extension e JOIN pg_namespace n ON n.oid = extnamespace
    JOIN pg_depend ON (refclassid, refobjid, deptype) = (e.tableoid, e.oid, 'e'),
         streams_catalog.access_of(classid, objid) AS access
    WHERE e.oid = ANY (extensions) AND access ? 'acl_kind'
$$;

-- The roles that own the objects, have privileges on them or are named in the policies.
CREATE FUNCTION streams_catalog.roles_of(accesses jsonb, policies oid[]) RETURNS oid[] STABLE LANGUAGE sql AS $$
    SELECT streams_catalog.roles_named(ARRAY(
               SELECT DISTINCT streams_catalog.roles_in(access) FROM jsonb_array_elements(accesses) AS access))
           || ARRAY(SELECT DISTINCT unnest(polroles) FROM pg_policy WHERE oid IN (SELECT unnest(policies)))
$$;

-- Each entry travels as a JSON string and is parsed by itself, since parsing all at once takes ten times their size.
CREATE FUNCTION streams_catalog.each_entry(entries jsonb) RETURNS SETOF jsonb IMMUTABLE ROWS 10000 LANGUAGE sql AS $$
    SELECT jsonb_array_elements_text(entries)::jsonb
$$;

-- At the source, in the dump's snapshot. `request` has the "scopes", the "maintained" ones, the "tables", those of them
-- that are "renamed", and whether this "is_first" dump.
CREATE FUNCTION streams_catalog.chosen_definitions(request jsonb, dump json) RETURNS json STABLE LANGUAGE plpgsql AS $$
DECLARE
    scopes streams_catalog.scope[] := streams_catalog.scopes_from(request -> 'scopes');
    is_first boolean := request -> 'is_first';
    entries jsonb := streams_catalog.wanted_definitions(
        dump, ARRAY(SELECT jsonb_array_elements_text(request -> 'tables')::oid),
        CASE WHEN NOT EXISTS (SELECT FROM unnest(scopes) WHERE schema_name IS NULL)
             THEN ARRAY(SELECT schema_name FROM unnest(scopes) WHERE object_name IS NULL) END,
        is_first, streams_catalog.scopes_from(request -> 'maintained'),
        ARRAY(SELECT jsonb_array_elements_text(request -> 'renamed')::oid));
    containers jsonb := to_jsonb(ARRAY(SELECT streams_catalog.container_access(scopes) WHERE is_first));
    members jsonb := to_jsonb(ARRAY(SELECT streams_catalog.member_access(ARRAY(
        SELECT (entry ->> 'object')::oid FROM streams_catalog.each_entry(entries) AS entry
        WHERE entry ? 'extension'))));
BEGIN
    RETURN json_build_object(
        'apply_name', request -> 'apply_name',
        'entries', entries, 'containers', containers, 'members', members,
        'roles', streams_catalog.describe_roles(with_members => true, named => streams_catalog.roles_of(
            to_jsonb(ARRAY(SELECT DISTINCT coalesce((entry -> 'access') - '{address,identity}'::text[],
                                                    entry -> 'extension')
                           FROM streams_catalog.each_entry(entries) AS entry))
                               || containers || members,
            ARRAY(SELECT (entry ->> 'object')::oid FROM streams_catalog.each_entry(entries) AS entry
                  WHERE (entry ->> 'class')::oid = 'pg_policy'::regclass))));
END
$$;

-- The argument of receiver_owe_definitions.
CREATE FUNCTION streams_catalog.definitions_request(
    wanted int, snapshot text, dump text, schema_names text[], object_names text[], relations oid[])
RETURNS text STABLE LANGUAGE sql AS $$
    SELECT streams_catalog.ask_source(
        streams_catalog.source_in(options, snapshot), 'SELECT streams_catalog.chosen_definitions($1::jsonb, $2::json)',
        jsonb_build_object(
            'apply_name', apply_name, 'scopes', scopes, 'maintained', streams_catalog.maintained_scopes(propagation_id),
            'is_first', step = 'DEFINE' AND NOT options ? 'is_repair', 'tables', relations,
            'renamed', ARRAY(SELECT relation
                             FROM unnest(schema_names, object_names, relations) AS t (schema, name, relation)
                             WHERE streams_catalog.arriving_name(options, (schema, name))
                                   <> (schema, name)::streams_catalog.scope))::text, dump)
    FROM streams_catalog.operation JOIN streams_catalog.destination USING (propagation_id) WHERE operation_id = wanted
$$;
