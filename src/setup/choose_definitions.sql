-- Choosing, from the entries of a dump, those that the destination lacks.

CREATE TYPE streams_catalog.dump_entry AS (
    id int, class oid, object oid, kind text, dependencies int[], statements text[]);

-- pg_dump's patterns for the tables that it need not lock, and the extensions' sequences, which it would read.
CREATE FUNCTION streams_catalog.unwanted_tables(scopes streams_catalog.scope[]) RETURNS SETOF text
STABLE LANGUAGE sql AS $$
    WITH known AS (
        SELECT nspname, relname, c.oid IN (SELECT streams_catalog.tables_in(scopes)) AS is_wanted
        FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
        WHERE (relkind IN ('r', 'p') OR c.oid IN (SELECT unnest(extconfig) FROM pg_extension))
          AND NOT streams_catalog.is_internal_schema(nspname))
    SELECT 'streams_catalog.*'
    UNION ALL
    SELECT format('"%s"."%s"', replace(nspname, '"', '""'), replace(relname, '"', '""')) FROM known WHERE NOT is_wanted
$$;

-- An entry is made when its anchor is missing: an index's anchor is its table, a comment's that of its subject, and a
-- partition's the table that it is copied with. `ordinal` is the dump's order.
CREATE FUNCTION streams_catalog.anchored_entries(
    dump jsonb, tables oid[], OUT ordinal bigint, OUT entry streams_catalog.dump_entry, OUT class oid, OUT object oid)
RETURNS SETOF record STABLE LANGUAGE sql AS $$
    WITH listed AS (
        SELECT ordinal, jsonb_populate_record(NULL::streams_catalog.dump_entry, item) AS entry
        FROM jsonb_array_elements(dump) WITH ORDINALITY AS items (item, ordinal)
    ), member AS (
        SELECT 'pg_class'::regclass::oid AS class, t.oid AS object, root
        FROM unnest(tables) AS root, streams_catalog.table_tree(root) t
    ), parent AS (
        SELECT ordinal, entry, coalesce(refclassid, (entry).class) AS class,
            coalesce(refobjid, (entry).object) AS object
        FROM listed LEFT JOIN LATERAL (
            SELECT refclassid, refobjid FROM pg_depend
            WHERE (classid, objid) = ((entry).class, (entry).object) AND deptype IN ('a', 'i')
              AND refclassid IN ('pg_class'::regclass, 'pg_type'::regclass) AND (entry).kind <> 'TABLE'
            ORDER BY deptype LIMIT 1) AS d ON true
        WHERE (entry).class <> 0
    ), own AS (
        SELECT ordinal, entry, class, coalesce(root, object) AS object
        FROM parent LEFT JOIN member USING (class, object)
    )
    TABLE own
    UNION ALL
    (SELECT DISTINCT ON (l.ordinal) l.ordinal, l.entry, own.class, own.object
     FROM listed l, unnest((l.entry).dependencies) AS needed JOIN own ON (own.entry).id = needed
     WHERE (l.entry).class = 0
     ORDER BY l.ordinal, own.class = 'pg_class'::regclass DESC, own.object = ANY (tables) DESC, own.ordinal DESC)
$$;

-- The statements that make the tables, all else in the schemas (NULL: in the database), and whatever these need. They
-- are grouped by entry, each with the address of its anchor, by which the destination tells whether it needs them.
-- After the first dump, the schemas bring only what would have been dropped with one of the tables, such as a view.
CREATE FUNCTION streams_catalog.wanted_definitions(
    dump jsonb, tables oid[], schemas text[], is_first boolean, maintained streams_catalog.scope[], renamed oid[])
RETURNS jsonb STABLE LANGUAGE sql AS $$
    WITH RECURSIVE anchored AS (
        SELECT * FROM streams_catalog.anchored_entries(dump, tables)
        WHERE (entry).kind !~ '^(DEFAULT ACL|EVENT TRIGGER|FOREIGN|PUBLICATION|SERVER|SUBSCRIPTION|USER MAPPING)'
          AND NOT streams_catalog.is_of_repack((entry).class, (entry).object)
          -- A foreign key needs its other table to be kept in step too.
          AND NOT ((entry).kind = 'FK CONSTRAINT' AND NOT EXISTS (
              SELECT FROM pg_constraint c
              WHERE c.oid = (entry).object AND confrelid IN (SELECT streams_catalog.tables_in(maintained))))
    ), edge AS (
        SELECT a.class, a.object, b.class AS needed_class, b.object AS needed_object
        FROM anchored a, unnest((a.entry).dependencies) AS needed JOIN anchored b ON (b.entry).id = needed
        WHERE (a.entry).kind <> 'FK CONSTRAINT'
        UNION
        -- A dump does not say who needs an extension.
        SELECT a.class, a.object, membership.refclassid, membership.refobjid
        FROM anchored a,
             LATERAL (SELECT (a.entry).class, (a.entry).object
                      UNION SELECT classid, objid FROM pg_depend
                      WHERE (refclassid, refobjid) = ((a.entry).class, (a.entry).object) AND deptype IN ('a', 'i')
             ) AS part (class, object)
        JOIN pg_depend used ON (used.classid, used.objid) = (part.class, part.object)
        LEFT JOIN pg_type t ON (t.tableoid, t.oid) = (used.refclassid, used.refobjid) AND typcategory = 'A'
        JOIN pg_depend membership ON (membership.classid, membership.objid, membership.deptype)
                                   = (used.refclassid, coalesce(t.typelem, used.refobjid), 'e')
    ), dependent (class, object) AS (
        SELECT 'pg_class'::regclass::oid, unnest(tables)
        UNION
        SELECT edge.class, edge.object
        FROM dependent JOIN edge ON (needed_class, needed_object) = (dependent.class, dependent.object)
    ), wanted AS (
        SELECT class, object FROM anchored, pg_identify_object(class, object, 0) AS named
        WHERE ((entry).class, (entry).object) = (class, object)
          AND (is_first OR (class, object) IN (TABLE dependent))
          AND (class = 'pg_class'::regclass AND object = ANY (tables) OR schemas IS NULL
               OR coalesce(named.schema, CASE named.type WHEN 'schema' THEN named.identity END)
                  IN (SELECT quote_ident(unnest(schemas))))
        UNION
        SELECT needed_class, needed_object FROM wanted JOIN edge USING (class, object)
    ), first_late AS (
        SELECT min(ordinal) AS ordinal FROM anchored
        WHERE (entry).kind ~ '^(INDEX|TRIGGER|RULE|POLICY|ROW SECURITY|STATISTICS)|CONSTRAINT$'
    )
    SELECT coalesce(jsonb_agg(to_jsonb(address) || jsonb_build_object(
        'statements', (entry).statements, 'named', streams_catalog.describe_name((entry).class, (entry).object),
        'is_anchor', ((entry).class, (entry).object) = (class, object),
        'is_optional', (entry).kind IN ('ACL', 'COMMENT', 'SECURITY LABEL')
                       OR (entry).kind ~ 'ATTACH$' AND (SELECT relispartition FROM pg_class WHERE oid = object),
        'phase', CASE WHEN (entry).kind = 'FK CONSTRAINT'
                        OR (entry).dependencies && ARRAY(SELECT (entry).id FROM anchored
                                                         WHERE (entry).kind = 'FK CONSTRAINT') THEN 'FOREIGN KEY'
                      WHEN a.ordinal >= first_late.ordinal THEN 'AFTER ROWS' ELSE 'BEFORE ROWS' END)
        ORDER BY a.ordinal), '[]')
    FROM anchored a JOIN wanted USING (class, object), first_late,
         pg_identify_object_as_address(class, object, 0) AS address
    WHERE address.object_names IS NOT NULL AND NOT (class = 'pg_class'::regclass AND object = ANY (renamed))
$$;
