-- Large objects. Logical decoding does not see them, so they are copied, and made exact on request.
--
-- The source describes some of them, each with a digest. The destination answers with those whose contents it needs,
-- and gets them in pieces. A call that fails halfway leaves an object whose digest differs, so the next call sends it.

-- At a destination: those that came from a source. Any other is its own, and is neither changed nor removed.
CREATE TABLE streams_catalog.received_large_object (id oid PRIMARY KEY, source_database text NOT NULL);

-- With no `among`, all of them.
CREATE FUNCTION streams_catalog.received_large_objects(source text, among oid[]) RETURNS SETOF oid
STABLE LANGUAGE sql AS $$
    SELECT id FROM streams_catalog.received_large_object WHERE source_database = source AND among IS NULL
    UNION ALL
    SELECT id FROM streams_catalog.received_large_object WHERE source_database = source AND id = ANY (among)
$$;

CREATE FUNCTION streams_catalog.note_large_objects(source text, ids oid[], are_received boolean) RETURNS void
LANGUAGE sql AS $$
    INSERT INTO streams_catalog.received_large_object SELECT unnest(ids), source WHERE are_received
    ON CONFLICT DO NOTHING;
    DELETE FROM streams_catalog.received_large_object
    WHERE NOT are_received AND id = ANY (ids) AND source_database = source;
$$;

-- For two sides that are equal already. `ids` are the source's.
CREATE FUNCTION streams_catalog.adopt_large_objects(source text, ids oid[]) RETURNS void LANGUAGE sql AS $$
    SELECT streams_catalog.note_large_objects(
        source, ARRAY(SELECT oid FROM unnest(ids) AS id JOIN pg_largeobject_metadata ON oid = id), true)
$$;

-- What a destination's routines take for the source: see bare_received_large_objects.
CREATE FUNCTION streams_catalog.origin_at(server oid, source text) RETURNS text STABLE LANGUAGE sql AS $$
    SELECT coalesce(min(object_name), source)
    FROM streams_catalog.remote_apply JOIN streams_catalog.apply USING (process_id)
    JOIN streams_catalog.link USING (link_name) WHERE server_id = server AND source_database = source
$$;

CREATE FUNCTION streams_catalog.large_object_piece_bytes() RETURNS int IMMUTABLE LANGUAGE sql RETURN 4 * 1024 * 1024;

CREATE FUNCTION streams_catalog.may_use_large_object(role regrole, id oid, privilege text) RETURNS boolean
STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN streams_catalog.is_superuser(role) OR current_setting('lo_compat_privileges')::boolean OR EXISTS (
        SELECT FROM pg_largeobject_metadata, aclexplode(coalesce(lomacl, acldefault('L', lomowner)))
        WHERE oid = id AND privilege_type = privilege AND (grantee = 0 OR pg_has_role(role, grantee, 'USAGE')));
END
$$;

CREATE FUNCTION streams_catalog.large_object_digest(id oid) RETURNS text STABLE LANGUAGE plpgsql AS $$
DECLARE
    size constant int := streams_catalog.large_object_piece_bytes();
    digest bytea := '';
    start bigint := 0;
    piece bytea;
BEGIN
    LOOP
        piece := lo_get(id, start, size);
        digest := sha256(digest || sha256(piece));
        start := start + size;
        EXIT WHEN length(piece) < size;
    END LOOP;
    RETURN encode(digest, 'base64');
END
$$;

-- "access" is null for one that does not exist, and "digest" also for one that the role may not read.
CREATE FUNCTION streams_catalog.describe_large_objects(ids oid[], reader regrole) RETURNS jsonb
STABLE LANGUAGE sql AS $$
    SELECT coalesce(jsonb_agg(jsonb_build_object('id', id, 'access', access, 'digest', CASE
        WHEN access IS NOT NULL AND streams_catalog.may_use_large_object(reader, id, 'SELECT')
        THEN streams_catalog.large_object_digest(id) END)), '[]')
    FROM unnest(ids) AS id, streams_catalog.access_of('pg_largeobject'::regclass, id) AS access
$$;

-- At the destination.

-- How each of the described objects differs here: MISSING, CONTENTS, ACCESS, GONE (from the source), or OWN (this
-- database has another under that OID). NULL if it does not.
CREATE FUNCTION streams_catalog.large_object_differences(source text, described jsonb)
RETURNS TABLE (id oid, access jsonb, difference text) STABLE LANGUAGE sql AS $$
    SELECT id, sent.access, CASE
        WHEN sent.access IS NULL THEN CASE WHEN is_received AND here.access IS NOT NULL THEN 'GONE' END
        WHEN here.access IS NULL THEN 'MISSING'
        WHEN sent.digest IS DISTINCT FROM here.digest THEN CASE WHEN is_received THEN 'CONTENTS' ELSE 'OWN' END
        WHEN EXISTS (SELECT FROM streams_catalog.access_steps(here.access, sent.access,
                                                              ARRAY[pg_get_userbyid(streams_catalog.caller())::text]))
            THEN CASE WHEN is_received THEN 'ACCESS' ELSE 'OWN' END END
    FROM jsonb_to_recordset(described) AS sent (id oid, access jsonb, digest text)
    JOIN jsonb_to_recordset(streams_catalog.describe_large_objects(
             ARRAY(SELECT id FROM jsonb_to_recordset(described) AS (id oid)), streams_catalog.caller()))
         AS here (id oid, access jsonb, digest text) USING (id),
         LATERAL (SELECT EXISTS (SELECT FROM streams_catalog.received_large_objects(source, ARRAY[sent.id])))
             AS origin (is_received)
$$;

CREATE FUNCTION streams_catalog.receiver_list_large_objects(source text) RETURNS oid[] LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.check_is_administrator();
    RETURN ARRAY(SELECT streams_catalog.received_large_objects(source, NULL));
END
$$;

-- Removes those that are gone, and gives the others their access. Returns {"wanted": OIDs, "problems": texts}.
CREATE FUNCTION streams_catalog.receiver_offer_large_objects(source text, described jsonb, roles jsonb) RETURNS jsonb
LANGUAGE streams_admin AS $$
DECLARE
    me regrole := streams_catalog.caller();
    offered record;
    wanted oid[] := '{}';
    problems text[] := '{}';
    problem text;
BEGIN
    PERFORM streams_catalog.check_is_administrator();
    PERFORM streams_catalog.make_roles(roles, me);
    FOR offered IN SELECT * FROM streams_catalog.large_object_differences(source, described) LOOP
        problem := CASE offered.difference
            WHEN 'OWN' THEN format('the destination has another under its OID. Unless that is wanted, run there: '
                                   'SELECT lo_unlink(%s)', offered.id)
            WHEN 'GONE' THEN streams_catalog.try_as(me, format('SELECT lo_unlink(%s::oid)', offered.id))
            WHEN 'MISSING' THEN streams_catalog.try_as(me, format('SELECT lo_create(%s::oid)', offered.id))
            WHEN 'CONTENTS' THEN streams_catalog.try_as(
                me, format('SELECT lo_create(%1$s::oid) WHERE lo_unlink(%1$s::oid) = 1', offered.id)) END;
        IF problem IS NULL AND offered.access IS NULL THEN
            PERFORM streams_catalog.note_large_objects(source, ARRAY[offered.id], false);
        ELSIF problem IS NULL AND offered.difference IS NOT NULL THEN
            PERFORM streams_catalog.note_large_objects(source, ARRAY[offered.id], true);
            wanted := wanted || CASE WHEN offered.difference IN ('MISSING', 'CONTENTS') THEN ARRAY[offered.id] END;
            SELECT 'it lacks the source''s owner or privileges. Have a superuser run there: '
                   || string_agg(streams_catalog.step_text(step), ' ') INTO problem
            FROM unnest(streams_catalog.take_access(offered.access, me)) AS step;
        END IF;
        problems := problems || CASE WHEN problem IS NOT NULL
                                     THEN ARRAY[format('Large object %s is not exact: %s', offered.id, problem)] END;
    END LOOP;
    RETURN jsonb_build_object('wanted', wanted, 'problems', problems);
END
$$;

-- Each piece is [OID, offset, bytes in base64].
CREATE FUNCTION streams_catalog.receiver_write_large_objects(source text, pieces jsonb) RETURNS void
LANGUAGE streams_admin AS $$
DECLARE
    piece jsonb;
    target oid;
BEGIN
    PERFORM streams_catalog.check_is_administrator();
    FOR piece IN SELECT jsonb_array_elements(pieces) LOOP
        target := piece ->> 0;
        IF NOT EXISTS (SELECT FROM streams_catalog.received_large_objects(source, ARRAY[target]) AS id
                       JOIN pg_largeobject_metadata ON oid = id
                       WHERE pg_has_role(streams_catalog.caller(), lomowner, 'USAGE')) THEN
            RAISE insufficient_privilege USING
                MESSAGE = format('permission denied for large object %s', target),
                HINT = 'The link''s user needs the rights of its owner.';
        END IF;
        PERFORM lo_put(target, (piece ->> 1)::bigint, decode(piece ->> 2, 'base64'));
    END LOOP;
END
$$;

-- At the source.

CREATE FUNCTION streams_catalog.large_objects_of(source streams_catalog.source) RETURNS oid[] STABLE LANGUAGE sql AS $$
    SELECT streams_catalog.ask_source(source, 'SELECT ARRAY(SELECT oid FROM pg_largeobject_metadata ORDER BY 1)')::oid[]
$$;

-- The same descriptions of a source's "objects", and the "roles" that they name. A bare source reads as its link's
-- user.
CREATE FUNCTION streams_catalog.offer_of(source streams_catalog.source, ids oid[], role regrole) RETURNS jsonb
STABLE LANGUAGE sql AS $$
    SELECT streams_catalog.ask_source(source, $sql$
        SELECT jsonb_build_object('objects', objects, 'roles', streams_catalog.describe_roles(
            with_members => true,
            named => streams_catalog.roles_of(jsonb_path_query_array(objects, '$[*].access'), '{}')))
        FROM streams_catalog.describe_large_objects($1::oid[], coalesce(nullif($2, '')::oid, streams_catalog.caller()))
            AS objects$sql$, ids::text, CASE source.server WHEN 0 THEN role::oid::text ELSE '' END)::jsonb
$$;

-- About one piece's worth of "pieces", from an offset in the first object on; the objects that are "left"; and the
-- "start" in the first of those.
CREATE FUNCTION streams_catalog.read_large_objects(ids oid[], start bigint) RETURNS jsonb STABLE LANGUAGE plpgsql AS $$
DECLARE
    size constant int := streams_catalog.large_object_piece_bytes();
    piece bytea;
    pieces jsonb[] := '{}';
    bytes bigint := 0;
BEGIN
    WHILE ids <> '{}' AND bytes < size LOOP
        piece := lo_get(ids[1], start, size);
        pieces := pieces || jsonb_build_array(ids[1], start, encode(piece, 'base64'));
        bytes := bytes + length(piece);
        start := CASE length(piece) WHEN size THEN start + size ELSE 0 END;
        ids := CASE start WHEN 0 THEN ids[2:] ELSE ids END;
    END LOOP;
    RETURN jsonb_build_object('pieces', pieces, 'left', ids::text, 'start', start);
END
$$;

-- Makes up to a few hundred exact at a destination. Returns what is wrong with the others. Those of this database are
-- read as of one snapshot.
CREATE FUNCTION streams_catalog.send_large_objects(source streams_catalog.source, server oid, role regrole, ids oid[])
RETURNS SETOF text STABLE LANGUAGE plpgsql AS $$
DECLARE
    offer jsonb := streams_catalog.offer_of(source, ids, role);
    unreadable constant jsonpath := '$.objects[*] ? (@.access != null && @.digest == null)';
    origin text := streams_catalog.origin_at(server, source.name);
    answer jsonb;
    next jsonb;
BEGIN
    RETURN QUERY SELECT format('Large object %s may not be read at the source by %s.', item ->> 'id',
                               CASE source.server WHEN 0 THEN role::text ELSE 'the link''s user' END)
                 FROM jsonb_path_query(offer, unreadable) AS item;
    answer := streams_catalog.ask_destination(
        server, role, $sql$SELECT streams_catalog.receiver_offer_large_objects($1, $2::jsonb, $3::jsonb),
                                  set_config('synchronous_commit', 'on', false)$sql$,
        origin, jsonb_path_query_array(offer, '$.objects[*] ? (@.access == null || @.digest != null)')::text,
        offer ->> 'roles');
    RETURN QUERY SELECT jsonb_array_elements_text(answer -> 'problems');
    next := jsonb_build_object('start', 0, 'left', ARRAY(
        SELECT (item ->> 'id')::oid FROM jsonb_array_elements(offer -> 'objects') AS item
        WHERE item -> 'digest' <> 'null' AND answer -> 'wanted' @> (item -> 'id'))::text);
    WHILE next ->> 'left' <> '{}' LOOP
        next := streams_catalog.ask_source(source, 'SELECT streams_catalog.read_large_objects($1::oid[], $2::bigint)',
                                           next ->> 'left', next ->> 'start');
        PERFORM streams_catalog.ask_destination(
            server, role, $sql$SELECT streams_catalog.receiver_write_large_objects($1, $2::jsonb),
                                      set_config('synchronous_commit', 'on', false)$sql$, origin, next ->> 'pieces');
    END LOOP;
END
$$;

-- Those that a source has, and those that a destination has from it.
CREATE FUNCTION streams_catalog.shared_large_objects(source streams_catalog.source, server oid, role regrole)
RETURNS oid[] STABLE LANGUAGE sql AS $$
    SELECT ARRAY(SELECT unnest(streams_catalog.large_objects_of(source))
                 UNION SELECT unnest(streams_catalog.ask_destination(
                     server, role, 'SELECT streams_catalog.receiver_list_large_objects($1)',
                     streams_catalog.origin_at(server, source.name))::oid[])
                 ORDER BY 1)
$$;

-- Any number of them, or with no `ids` all. Raises if some are not exact.
CREATE FUNCTION streams_catalog.sync_large_objects(source streams_catalog.source, link text, role regrole, ids oid[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    server oid := streams_catalog.find_destination(link);
    problems text[] := '{}';
BEGIN
    ids := coalesce(ids, streams_catalog.shared_large_objects(source, server, role));
    FOR start IN 1..cardinality(ids) BY 200 LOOP
        problems := problems || ARRAY(
            SELECT streams_catalog.send_large_objects(source, server, role, ids[start:start + 199]));
    END LOOP;
    IF problems <> '{}' THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('%s of the large objects cannot be made exact at %s', cardinality(problems), link),
            DETAIL = array_to_string(problems[:20], E'\n'), HINT = 'The others are. Fix these, and repeat the call.';
    END IF;
END
$$;

-- For each large object, a value that changes whenever it does. This reads no contents.
CREATE VIEW streams_catalog.large_object_version AS
SELECT id, pg_catalog.sum(pg_catalog.hashtextextended(xmin::text, page)) AS version
FROM (SELECT oid, xmin, -1 FROM pg_catalog.pg_largeobject_metadata
      UNION ALL SELECT objoid, xmin, -2 FROM pg_catalog.pg_description
      WHERE classoid = 'pg_catalog.pg_largeobject'::regclass::oid
      UNION ALL SELECT loid, xmin, pageno FROM pg_catalog.pg_largeobject) AS part (id, xmin, page)
GROUP BY id;

CREATE FUNCTION streams_adm.sync_large_objects(destination_database text) RETURNS void LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.sync_large_objects(source, link_name, run_as, NULL)
    FROM (SELECT DISTINCT ON (link_name, source.name) source, link_name, run_as
          FROM streams_catalog.direct_senders(destination_database)
          JOIN streams_catalog.senders_to(NULL) USING (process_id),
               streams_catalog.source_behind(process_id) AS source) AS way;
END
$$;
COMMENT ON FUNCTION streams_adm.sync_large_objects IS
    'At the source: makes a destination''s large objects exact, and sends only those that differ';
