-- Comparing the definitions and the access of all the objects that a stream covers, and the roles that these name.
--
-- Both ends describe their objects, a share at a time, and the source matches them by kind and name.

-- A row of compare_database, and how cut_over judges it. Following the advice in the order of `place` works.
CREATE TYPE streams_catalog.difference AS (
    place int, object_type text, object_name text, difference text, advice text, blocks_cut_over boolean);

-- `terms` is what comparison_terms gives.
CREATE FUNCTION streams_catalog.compared_source(terms jsonb) RETURNS streams_catalog.source STABLE LANGUAGE sql
RETURN jsonb_populate_record(NULL::streams_catalog.source, terms -> 'source');

-- The parts of a table, without those that the server derives from others.
CREATE FUNCTION streams_catalog.parts_of(relation oid, covered_tables jsonb)
RETURNS TABLE (class oid, object oid, column_number int) STABLE SET enable_nestloop = on LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    SELECT 'pg_class'::regclass::oid, relation, 0
    UNION ALL
    SELECT c.tableoid, relation, attnum FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
    WHERE c.oid = relation AND relkind IN ('r', 'p') AND attnum > 0 AND NOT attisdropped
    UNION ALL
    SELECT tableoid, oid, 0 FROM pg_constraint
    WHERE conrelid = relation AND contype NOT IN ('n', 't') AND conparentid = 0 AND coninhcount = 0
      AND (contype <> 'f' OR covered_tables ? confrelid::text)
    UNION ALL
    SELECT c.tableoid, c.oid, 0 FROM pg_index JOIN pg_class c ON c.oid = indexrelid
    WHERE indrelid = relation AND (indisvalid OR relkind = 'I') AND NOT relispartition
      AND NOT EXISTS (SELECT FROM pg_constraint
                      WHERE (conrelid, conindid) = (relation, c.oid) AND contype IN ('p', 'u', 'x'))
    UNION ALL
    SELECT tableoid, oid, 0 FROM pg_trigger WHERE tgrelid = relation AND NOT tgisinternal AND tgparentid = 0
    UNION ALL
    SELECT tableoid, oid, 0 FROM pg_rewrite WHERE ev_class = relation AND rulename <> '_RETURN'
    UNION ALL
    SELECT tableoid, oid, 0 FROM pg_policy WHERE polrelid = relation
    UNION ALL
    SELECT tableoid, oid, 0 FROM pg_statistic_ext WHERE stxrelid = relation;
END
$$;

-- `request` has the "scopes", the tables that are "left_out", further "built_in" addresses, and which "share" of how
-- many "shares" is wanted. Relations are dealt out by name, and all else is in share 0.
CREATE FUNCTION streams_catalog.compared_objects(request jsonb)
RETURNS TABLE (class oid, object oid, column_number int, parent text, has_only_access boolean)
SET enable_nestloop = off LANGUAGE sql AS $$
    WITH asked AS MATERIALIZED (
        SELECT scopes, streams_catalog.global_scope() = ANY (scopes) AS is_global, (request -> 'share')::int AS share
        FROM streams_catalog.scopes_from(request -> 'scopes') AS scopes
    ), schema AS MATERIALIZED (
        SELECT n.oid, nspname FROM pg_namespace n, asked
        WHERE NOT streams_catalog.is_internal_schema(nspname)
          AND (is_global OR nspname::text IN (SELECT schema_name FROM unnest(scopes) WHERE object_name IS NULL))
    ), left_out (oid) AS MATERIALIZED (
        SELECT streams_catalog.tables_in(streams_catalog.scopes_from(request -> 'left_out'))
    ), covered (oid) AS MATERIALIZED (
        SELECT streams_catalog.tables_in((SELECT scopes FROM asked)) EXCEPT TABLE left_out
    ), owned_sequence (oid, table_id) AS MATERIALIZED (
        SELECT objid, refobjid FROM pg_sequence JOIN pg_depend ON (classid, objid) = ('pg_class'::regclass, seqrelid)
        WHERE refclassid = classid AND deptype IN ('a', 'i')
    ), relation AS MATERIALIZED (
        SELECT c.oid, coalesce(table_id, c.oid)::regclass::text AS name FROM pg_class c
        LEFT JOIN owned_sequence USING (oid)
        WHERE relkind IN ('r', 'p', 'v', 'm', 'S') AND streams_catalog.extension_of(c.tableoid, c.oid) IS NULL
          AND (coalesce(table_id, c.oid) IN (TABLE covered)
               OR relkind NOT IN ('r', 'p') AND table_id IS NULL AND relnamespace IN (SELECT oid FROM schema))
    ), extension (oid) AS MATERIALIZED (
        SELECT oid FROM pg_extension
        WHERE extname NOT IN ('pg_streams', 'plpgsql')
          AND ((SELECT is_global FROM asked) OR extnamespace IN (SELECT oid FROM schema))
    ), other (class, object) AS MATERIALIZED (
        SELECT classid, objid FROM pg_depend
        WHERE refclassid = 'pg_namespace'::regclass AND refobjid IN (SELECT oid FROM schema)
          AND classid <> ALL (
              '{pg_class,pg_extension,pg_default_acl,pg_statistic_ext,pg_publication_namespace}'::regclass[])
        UNION ALL
        SELECT 'pg_namespace'::regclass, oid FROM schema
        UNION ALL
        SELECT tableoid, oid FROM (
            SELECT tableoid, oid FROM pg_event_trigger UNION ALL SELECT tableoid, oid FROM pg_cast
            UNION ALL SELECT tableoid, oid FROM pg_language UNION ALL SELECT tableoid, oid FROM pg_am
            UNION ALL SELECT tableoid, oid FROM pg_transform) AS unscoped
        WHERE oid >= 16384 AND (SELECT is_global FROM asked)
    ), own (class, object) AS MATERIALIZED (
        TABLE other EXCEPT SELECT classid, objid FROM pg_depend WHERE deptype IN ('e', 'i')
    ), listed AS (
        SELECT (part).*, name AS parent, false AS has_only_access FROM (
            SELECT name, streams_catalog.parts_of(oid,
                (SELECT coalesce(jsonb_object_agg(oid, true), '{}') FROM covered)) AS part
            FROM relation
            WHERE ('x' || left(md5(convert_to(name, 'UTF8')), 7))::bit(28)::int % (request -> 'shares')::int
                  = (SELECT share FROM asked)) AS parts
        UNION ALL
        SELECT class, object, 0, NULL, has_only_access FROM (
            SELECT class, object, false FROM own
            UNION
            SELECT tableoid, oid, false FROM pg_constraint
            WHERE contype = 'c' AND contypid IN (SELECT object FROM own WHERE class = 'pg_type'::regclass)
            UNION
            SELECT 'pg_extension'::regclass, oid, false FROM extension
            UNION
            SELECT classid, objid, true FROM pg_depend
            WHERE refclassid = 'pg_extension'::regclass AND deptype = 'e' AND refobjid IN (TABLE extension)
            UNION
            SELECT (here).class, (here).object, true
            FROM (SELECT streams_catalog.find_object(jsonb_array_elements(request -> 'built_in'))) AS found (here)
            WHERE (here).object IS NOT NULL
            UNION
            SELECT 'pg_database'::regclass, streams_catalog.own_database(), false WHERE (SELECT is_global FROM asked)
        ) AS rest (class, object, has_only_access) WHERE (SELECT share FROM asked) = 0)
    SELECT * FROM listed
    WHERE (class, object) NOT IN (TABLE streams_catalog.foreign_object)
      AND NOT streams_catalog.is_work_object(class, object)
$$;

CREATE TYPE streams_catalog.described_object AS (
    type text, identity text, parent text, has_only_access boolean, removal text, definition jsonb, access jsonb);

-- The settings make constants print alike at both ends.
CREATE FUNCTION streams_catalog.describe_objects(request jsonb) RETURNS json
SET timezone = 'UTC' SET datestyle = 'ISO, YMD' SET intervalstyle = 'postgres' SET extra_float_digits = 3
SET bytea_output = 'hex' SET lc_monetary = 'C' SET jit = off LANGUAGE plpgsql AS $$
DECLARE
    described json;
BEGIN
    SELECT coalesce(json_agg((
        named.type, CASE named.type WHEN 'database' THEN '' ELSE identity END, parent, has_only_access, removal,
        CASE WHEN NOT has_only_access
            THEN coalesce(streams_catalog.definition_of(class, object, column_number, removal), '{}')
             || CASE WHEN named.type IN ('database', 'schema', 'extension') THEN '{}' ELSE jsonb_build_object(
                    'comment', streams_catalog.aspect(comment, format('COMMENT ON %s IS %L', phrase, comment))) END END,
        CASE WHEN has_only_access THEN streams_catalog.access_of(class, object) - '{owner,comment}'::text[]
             WHEN column_number = 0 THEN streams_catalog.access_of(class, object) - 'address' END
        )::streams_catalog.described_object), '[]')
    INTO described
    FROM streams_catalog.compared_objects(request), pg_identify_object(class, object, column_number) AS named,
         streams_catalog.object_phrase(named.type, identity) AS phrase,
         streams_catalog.removal_of(class, object, column_number, phrase) AS removal,
         LATERAL (SELECT (SELECT description FROM pg_description
                          WHERE (objoid, classoid, objsubid) = (object, class, column_number))) AS said (comment)
    WHERE identity IS NOT NULL;
    -- Rolling back frees the locks that printing a view takes.
    RAISE SQLSTATE '55S99';
EXCEPTION WHEN SQLSTATE '55S99' THEN
    RETURN described;
END
$$;

CREATE FUNCTION streams_catalog.receiver_describe_objects(request jsonb) RETURNS json LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.check_is_administrator();
    RETURN streams_catalog.describe_objects(request);
END
$$;


CREATE FUNCTION streams_catalog.place_of_type(type text) RETURNS int IMMUTABLE LANGUAGE sql AS $$
    SELECT 10 + coalesce(array_position(
        '{database,schema,extension,type,domain constraint,sequence,function,procedure,table,table column,view,
          materialized view,index,table constraint}'::text[], type), 20)
$$;

CREATE FUNCTION streams_catalog.script_of(steps streams_catalog.access_step[]) RETURNS text IMMUTABLE LANGUAGE sql AS $$
    SELECT string_agg(streams_catalog.step_text(step), E'\n') FROM unnest(steps) AS step
$$;

-- How one object differs. `theirs` is what the destination said, and reaches nothing here but the advice. `terms` has
-- the "link", the roles that are "kept", and whether the ends' versions are "mixed" or the stream is "two_way".
CREATE FUNCTION streams_catalog.object_differences(
    mine streams_catalog.described_object, theirs streams_catalog.described_object, terms jsonb)
RETURNS TABLE (difference text, statements text, is_for_source boolean, blocks_cut_over boolean)
STABLE LANGUAGE plpgsql AS $$
DECLARE
    kept text[] := ARRAY(SELECT jsonb_array_elements_text(terms -> 'kept'));
BEGIN
    IF coalesce(mine.has_only_access, theirs.has_only_access) AND (mine.type IS NULL OR theirs.type IS NULL) THEN
        RETURN;
    ELSIF (mine.type IS NULL OR theirs.type IS NULL) AND coalesce(mine.type, theirs.type) = 'table column'
          AND coalesce(mine.definition, theirs.definition) ->> 'creation' IS NULL THEN
        -- The parent's column stands for an inherited one.
        RETURN;
    ELSIF mine.type IS NULL THEN
        RETURN QUERY SELECT 'is only at the destination', theirs.removal || ';', false, false;
    ELSIF theirs.type IS NULL AND mine.type = 'table' AND mine.definition ->> 'creation' IS NOT NULL THEN
        RETURN QUERY SELECT 'is missing at the destination', (mine.definition ->> 'creation') || ';', false, true;
    ELSIF theirs.type IS NULL AND mine.type = 'table' THEN
        RETURN QUERY SELECT 'is missing at the destination', CASE WHEN (terms -> 'is_maintained')::boolean THEN format(
            'SELECT streams_adm.resync_table(%L, %L);',
            streams_catalog.ask_source(streams_catalog.compared_source(terms),
                                       'SELECT coalesce(pg_partition_root(to_regclass($1))::text, $1)', mine.identity),
            terms ->> 'link') END,
            terms -> 'is_maintained' = 'true', true;
    ELSIF theirs.type IS NULL THEN
        RETURN QUERY SELECT 'is missing at the destination', (mine.definition ->> 'creation') || ';' || concat(
            E'\n' || streams_catalog.script_of(ARRAY(SELECT streams_catalog.access_steps(
                mine.access - 'grants' || '{"owner": "", "defaults": [], "comment": null}', mine.access, kept))),
            E'\n' || CASE WHEN mine.definition #>> '{comment,0}' IS NOT NULL
                THEN mine.definition #>> '{comment,1}' END || ';'),
            false, true;
    ELSE
        RETURN QUERY
        SELECT format('its %s is %s at the source, but %s at the destination', key, coalesce(m.value ->> 0, 'none'),
                      coalesce(t.value ->> 0, 'none')),
               CASE WHEN m.value IS NULL THEN format('ALTER TABLE %s RESET (%I)', mine.identity, substr(key, 8))
                    ELSE m.value ->> 1 END || ';', false, key !~ '^(comment|version|option .*)$'
        FROM jsonb_each(mine.definition - 'creation') AS m FULL JOIN jsonb_each(theirs.definition - 'creation')
            AS t USING (key)
        WHERE m.value ->> 0 IS DISTINCT FROM t.value ->> 0
          AND NOT streams_catalog.mean_the_same(m.value ->> 0, t.value ->> 0, (terms -> 'mixed')::boolean)
          -- Each writer has its own values.
          AND NOT ((terms -> 'two_way')::boolean AND key = 'course')
        UNION ALL
        SELECT CASE WHEN mine.type = 'database' THEN 'its owner, privileges or settings differ'
                    WHEN mine.access ->> 'owner' <> theirs.access ->> 'owner'
                        THEN format('its owner is %I at the source, but %I at the destination',
                                    mine.access ->> 'owner', theirs.access ->> 'owner')
                    ELSE 'its privileges differ' END, script, false, true
        FROM streams_catalog.script_of(
            ARRAY(SELECT streams_catalog.access_steps(theirs.access, mine.access, kept))) AS script
        WHERE script IS NOT NULL;
    END IF;
END
$$;

-- `terms` has whether the destination "captures_ddl", which would send the statements back.
CREATE FUNCTION streams_catalog.advice_at_destination(statements text, terms jsonb) RETURNS text
IMMUTABLE LANGUAGE sql AS $$
    SELECT CASE WHEN statements IS NULL
        THEN '-- Give it the source''s definition at the destination. pg_dump prints that.'
                WHEN (terms -> 'captures_ddl')::boolean
                    THEN concat_ws(E'\n', '-- At the destination',
                                   $sql$SELECT streams.set_tag('\x00');$sql$, statements,
                                   'SELECT streams.set_tag(NULL);')
                ELSE E'-- At the destination\n' || statements END
$$;

CREATE FUNCTION streams_catalog.advice_at_source(statements text, terms jsonb) RETURNS text STABLE LANGUAGE sql AS $$
    SELECT CASE (streams_catalog.compared_source(terms)).server WHEN 0 THEN E'-- At the source\n'
                                                                ELSE E'-- Where the capture runs\n' END || statements
$$;

-- The described "objects", and the roles that they have "named".
CREATE FUNCTION streams_catalog.describe_source_objects(request jsonb) RETURNS json LANGUAGE sql AS $$
    SELECT json_build_object('objects', objects, 'named', streams_catalog.roles_of(
        (SELECT jsonb_agg(access) FROM json_to_recordset(objects) AS (access jsonb)),
        ARRAY(SELECT object FROM streams_catalog.compared_objects(request)
              WHERE class = 'pg_policy'::regclass AND EXISTS (TABLE pg_policy)))::text)
    FROM streams_catalog.describe_objects(request) AS objects
$$;

-- `terms` is also the request for compared_objects.
CREATE FUNCTION streams_catalog.definition_differences(terms jsonb) RETURNS SETOF streams_catalog.difference
LANGUAGE plpgsql AS $$
DECLARE
    source streams_catalog.source := streams_catalog.compared_source(terms);
    server oid := streams_catalog.find_destination(terms ->> 'link');
    shares int := 1 + (terms -> 'relations')::int / 1500;
    request jsonb;
    local json;
    named oid[] := '{}';
BEGIN
    FOR share IN 0..shares - 1 LOOP
        request := terms || jsonb_build_object('share', share, 'shares', shares);
        local := streams_catalog.ask_source(source, 'SELECT streams_catalog.describe_source_objects($1::jsonb)',
                                            request::text);
        named := named || (local ->> 'named')::oid[];
        RETURN QUERY
        WITH pair AS MATERIALIZED (
            SELECT type, identity, coalesce(m.parent, t.parent) AS parent, m AS mine, t AS theirs
            FROM json_populate_recordset(NULL::streams_catalog.described_object, local -> 'objects') AS m
            FULL JOIN json_populate_recordset(NULL::streams_catalog.described_object, streams_catalog.ask_destination(
                server, streams_catalog.caller(), 'SELECT streams_catalog.receiver_describe_objects($1::jsonb)',
                request::text)::json) AS t USING (type, identity)
            WHERE (m.definition, m.access - 'major') IS DISTINCT FROM (t.definition, t.access - 'major'))
        SELECT streams_catalog.place_of_type(type), type,
               coalesce(nullif(identity, ''), terms ->> 'database'),
               found.difference, CASE WHEN is_for_source THEN streams_catalog.advice_at_source(statements, terms)
                                      ELSE streams_catalog.advice_at_destination(statements, terms) END,
                                          found.blocks_cut_over
        FROM pair, streams_catalog.object_differences(mine, theirs, terms) AS found
        -- A table that one end lacks stands for its parts.
        WHERE parent IS NULL OR parent = identity OR parent NOT IN (
            SELECT identity FROM pair
            WHERE identity = parent AND type = 'table' AND ((mine).type IS NULL OR (theirs).type IS NULL));
    END LOOP;
    RETURN QUERY SELECT * FROM streams_catalog.role_differences(source, server, ARRAY(SELECT DISTINCT unnest(named)));
END
$$;
