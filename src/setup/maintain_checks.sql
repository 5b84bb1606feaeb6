-- At the source: what a set-up checks, at both ends, before it changes anything.

-- Raises unless pg_dump will be able to log in here as the role: by the link if there is one.
CREATE FUNCTION streams_catalog.check_own_login(role regrole, server oid) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME';

-- The link, named after this database or by source_database, by which pg_dump reaches it.
CREATE FUNCTION streams_catalog.own_link(options jsonb) RETURNS oid STABLE LANGUAGE sql
RETURN (SELECT min(server_id) FROM streams_catalog.link
        WHERE link_name = coalesce($1 ->> 'source_link', streams_catalog.global_name()));

-- Where pg_dump cannot log in here, the destination's can, if it has a link back and is of no older version.
CREATE FUNCTION streams_catalog.may_dump_at_destination(options jsonb) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RETURN streams_catalog.own_link(options) IS NULL AND NOT options ? 'remote_apply'
       AND streams_catalog.refusal_of('SELECT streams_catalog.check_own_login(%L, NULL)',
                                      streams_catalog.caller()::text) <> '{}'
       AND streams_catalog.query_link(
               streams_catalog.find_link(options ->> 'link_name'), streams_catalog.caller(),
               'SELECT streams_catalog.receiver_may_dump($1, $2::int)', streams_catalog.global_name(),
               current_setting('server_version_num'))::boolean;
END
$$;

-- `reader` is the capture's user, or NULL at a bare source.
CREATE FUNCTION streams_catalog.scope_findings(scopes streams_catalog.scope[], tables oid[], reader regrole)
RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    SELECT coalesce(streams_catalog.missing_object(scope) || ' does not exist',
                    format('schema %I is never captured', schema_name))
    FROM unnest(scopes) AS scope
    WHERE streams_catalog.missing_object(scope) IS NOT NULL OR streams_catalog.is_internal_schema(schema_name);
    RETURN QUERY
    SELECT format('%s is %s', c.oid::regclass, cause) FROM pg_class c, streams_catalog.capture_obstacle(c)
    WHERE cause IS NOT NULL AND c.oid IN (SELECT to_regclass(streams_catalog.scope_name(scope))
                                          FROM unnest(scopes) AS scope WHERE object_name IS NOT NULL);
    RETURN QUERY
    SELECT unnest(streams_catalog.refusal_of('SELECT streams_catalog.check_may_read(%L, %L)',
                                             role::text, streams_catalog.scope_of(copied)::text))
    FROM unnest(tables) AS copied, (SELECT reader UNION SELECT streams_catalog.caller()) AS readers (role);
END
$$;

CREATE FUNCTION streams_catalog.local_capture_findings(tables oid[], options jsonb) RETURNS SETOF text
LANGUAGE plpgsql AS $$
DECLARE
    logs_all boolean := (options -> 'bi_directional')::boolean OR options ? 'is_way_back';
BEGIN
    RETURN QUERY SELECT unnest(streams_catalog.refusal_of('SELECT streams_catalog.check_capture_settings()'));
    RETURN QUERY
    SELECT format('table %s needs REPLICA IDENTITY FULL, which only role %s can set', t.oid::regclass,
        relowner::regrole)
    FROM unnest(tables) AS copied, streams_catalog.table_tree(copied) t
    WHERE relkind = 'r' AND NOT pg_has_role(streams_catalog.caller(), relowner, 'USAGE')
      AND CASE WHEN logs_all THEN relreplident <> 'f' ELSE NOT streams_catalog.has_replica_identity(t) END;

    -- Mode NONE copies nothing, so an open writer's changes would be neither at the destination nor in the stream.
    RETURN QUERY
    SELECT format('the two sides cannot be equal while %s is writing to table %s',
                  coalesce('process ' || pid, 'a prepared transaction'), relation::regclass)
    FROM pg_locks l LEFT JOIN pg_stat_activity USING (pid)
    WHERE options ->> 'mode' = 'NONE' AND NOT options ? 'is_way_back' AND mode = 'RowExclusiveLock' AND granted
      AND l.database = (SELECT oid FROM pg_database WHERE datname = current_database())
      AND relation IN (SELECT t.oid FROM unnest(tables) AS copied, streams_catalog.table_tree(copied) t)
      AND (pid IS NULL OR backend_type = 'client backend' AND backend_xid IS NOT NULL);
END
$$;

-- What the checks need of the source. `request` has the "scopes", the "tables", the "reader" and the "options".
CREATE FUNCTION streams_catalog.survey_source(request jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    scopes streams_catalog.scope[] := streams_catalog.scopes_from(request -> 'scopes');
    tables oid[] := ARRAY(SELECT jsonb_array_elements_text(request -> 'tables'));
BEGIN
    RETURN jsonb_build_object(
        'findings', ARRAY(SELECT streams_catalog.scope_findings(scopes, tables, (request ->> 'reader')::oid)),
        'major', current_setting('server_version_num')::int / 10000,
        'containers', ARRAY(SELECT streams_catalog.container_access(scopes)
                            WHERE request #>> '{options,mode}' NOT IN ('NONE', 'RESETLOGS', 'RESYNC')),
        'tables', ARRAY(SELECT streams_catalog.describe_table(copied, request -> 'options' ? 'downstream_link')
                            -- For a table that is to be made like this one, by whether the apply is a replica there.
                            || CASE WHEN request -> 'options' ? 'remote_apply' THEN jsonb_build_object(
                                   'replay_obstacles', jsonb_build_object(
                                       'true', ARRAY(SELECT streams_catalog.replay_obstacles(copied, true)),
                                       'false', ARRAY(SELECT streams_catalog.replay_obstacles(copied, false))))
                                           ELSE '{}' END
                        FROM unnest(tables) AS copied));
END
$$;

CREATE FUNCTION streams_catalog.relations_of(tables streams_catalog.listed_table[]) RETURNS oid[] IMMUTABLE LANGUAGE sql
RETURN ARRAY(SELECT relation FROM unnest(tables));

-- The slot of a capture or a build that has all that committed after an SCN; NULL if there is none.
CREATE FUNCTION streams_catalog.slot_reaching_back(scn pg_lsn) RETURNS text STABLE LANGUAGE sql AS $$
    SELECT slot_name FROM pg_replication_slots
    WHERE confirmed_flush_lsn <= scn AND wal_status <> 'lost' AND restart_lsn IS NOT NULL
      AND slot_name IN (SELECT slot_name FROM streams_catalog.build
                        UNION ALL SELECT streams_catalog.slot_name(process_id) FROM streams_catalog.capture)
    ORDER BY active, confirmed_flush_lsn DESC LIMIT 1
$$;

-- Whether a capture that exists can give a new propagation all the tables' changes after an SCN.
CREATE FUNCTION streams_catalog.capture_reaches_back(reused int, scopes streams_catalog.scope[], wanted pg_lsn)
RETURNS boolean STABLE LANGUAGE sql AS $$
    SELECT EXISTS (SELECT FROM streams_catalog.lane JOIN streams_catalog.lane_start USING (lane_id)
                   WHERE capture_id = reused AND scn <= wanted)
       AND (SELECT bool_and(EXISTS (
                SELECT FROM streams_catalog.dated_rule r
                WHERE process_id = reused AND NOT is_negative AND valid_from <= wanted AND valid_until IS NULL
                  AND streams_catalog.covers((r.schema_name, r.object_name), scope.schema_name, scope.object_name)))
            FROM unnest(scopes) AS scope)
$$;

-- Raises with every finding in one message. Returns the destination's answer.
CREATE FUNCTION streams_catalog.check_both_ends(
    scopes streams_catalog.scope[], listed streams_catalog.listed_table[], capture streams_catalog.process,
    options jsonb)
RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    link text := options ->> 'link_name';
    server oid := CASE WHEN options ? 'remote_apply' THEN 0 ELSE streams_catalog.find_destination(link) END;
    source streams_catalog.source := streams_catalog.source_in(options);
    tables oid[] := streams_catalog.relations_of(listed);
    survey jsonb := streams_catalog.ask_source(
        source, 'SELECT streams_catalog.survey_source($1::jsonb)', jsonb_build_object(
            'scopes', scopes, 'tables', tables, 'options', options,
            'reader', CASE source.server WHEN 0 THEN capture.run_as::oid END)::text);
    findings text[] := ARRAY(
        SELECT DISTINCT CASE source.server WHEN 0 THEN 'here, ' ELSE format('at %s, ', source.name) END || finding
        FROM (SELECT jsonb_array_elements_text(survey -> 'findings')
              UNION SELECT streams_catalog.local_capture_findings(tables, options) WHERE source.server = 0
              UNION SELECT streams_catalog.capture_findings(source, jsonb_build_object(
                  'chosen', scopes, 'has_ddl', options -> 'include_ddl')) WHERE source.server <> 0) AS found (finding)
        ORDER BY 1);
    request jsonb := options || jsonb_build_object(
        'source_database', source.name, 'system_id', (SELECT system_identifier FROM pg_control_system()),
        'timeline', ('x' || left(pg_walfile_name(pg_current_wal_lsn()), 8))::bit(32)::bigint,
        'containers', survey -> 'containers',
        'tables', ARRAY(SELECT streams_catalog.ruled_description(described, options)
                        FROM jsonb_array_elements(survey -> 'tables') AS described));
    answer jsonb;
    needs_dump boolean;
BEGIN
    BEGIN
        answer := streams_catalog.query_link(
            server, streams_catalog.caller(),
            format($sql$SELECT streams_catalog.receiver_survey($1::jsonb)
                     || jsonb_build_object('publications', (%s))$sql$,
                   streams_catalog.publications_query()),
            request::text);
        findings := findings || ARRAY(SELECT format('at %s, %s', link,
            jsonb_array_elements_text(answer -> 'findings')));
    EXCEPTION
        WHEN invalid_schema_name THEN
            findings := findings || format('at %s, the extension is missing: run CREATE EXTENSION pg_streams there, '
                                           'or pass remote_apply => true to write to it from here', link);
        WHEN insufficient_privilege THEN
            findings := findings || concat(SQLERRM, CASE WHEN NOT options ? 'remote_apply'
                THEN '. The link needs the login of a Streams administrator there'
                ELSE '. Run there, for the link''s role: GRANT TEMPORARY ON DATABASE ... TO ...' END);
        WHEN OTHERS THEN
            IF findings = '{}' THEN
                RAISE;
            END IF;
            findings := findings || SQLERRM;
    END;
    needs_dump := options ->> 'mode' NOT IN ('NONE', 'RESETLOGS')
        AND ((answer -> 'needs_definitions')::boolean OR (scopes[1]).object_name IS NULL AND NOT options ? 'is_repair');
    IF source.server <> 0 THEN
        findings := findings || ARRAY(
            SELECT format('here, pg_dump is too old to read the definitions of PostgreSQL %s. Create them at the '
                          'destination first, and use maintain_tables', survey -> 'major')
            WHERE needs_dump AND (survey -> 'major')::int > current_setting('server_version_num')::int / 10000);
    ELSIF needs_dump AND NOT streams_catalog.may_dump_at_destination(options) THEN
        findings := findings || ARRAY(SELECT 'here, ' || unnest(streams_catalog.refusal_of(
            'SELECT streams_catalog.check_own_login(%L, %L)',
            streams_catalog.caller()::text, streams_catalog.own_link(options)::text)));
    END IF;
    IF answer ->> 'fork' IS NOT NULL
       AND NOT streams_catalog.capture_reaches_back(capture.process_id, scopes, (answer ->> 'fork')::pg_lsn) THEN
        findings := findings || CASE
            WHEN capture.process_id IS NOT NULL AND options ? 'names_capture' THEN ARRAY[format(
                'here, capture %s does not have all the changes since SCN %s', capture.name, answer ->> 'fork')]
            WHEN streams_catalog.slot_reaching_back((answer ->> 'fork')::pg_lsn) IS NULL THEN ARRAY[format(
                'here, no capture or build dates from before SCN %s, where the destination''s history left ours. '
                'Call capture_adm.build() before the promotion or the backup', answer ->> 'fork')] END;
    END IF;

    IF findings <> '{}' THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format(E'cannot set up the stream to %s:\n- %s', link, array_to_string(findings, E'\n- ')),
            HINT = 'Nothing has been changed. Fix these and repeat the call.';
    END IF;
    RETURN answer;
END
$$;

CREATE FUNCTION streams_catalog.what_stays(scopes streams_catalog.scope[], tables oid[]) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    is_global boolean := streams_catalog.global_scope() = ANY (scopes);
    staying text := array_to_string(ARRAY(
        SELECT CASE WHEN is_global THEN 'later changes to large objects' ELSE 'large objects' END
               || ', until streams_adm.sync_large_objects is called'
        WHERE EXISTS (SELECT FROM pg_largeobject_metadata)
        UNION ALL
        (SELECT * FROM (
             SELECT 'server ' || srvname FROM pg_foreign_server
             WHERE oid NOT IN (SELECT server_id FROM streams_catalog.link)
             UNION ALL SELECT 'publication ' || pubname FROM pg_publication
                 WHERE NOT streams_catalog.is_helpers_name(pubname)
             UNION ALL SELECT 'subscription ' || subname FROM pg_subscription
                 WHERE subdbid = streams_catalog.own_database()
         ) AS site_object WHERE is_global ORDER BY 1)
        UNION ALL
        (SELECT format('%s, unless the destination has its foreign server', pg_describe_object(class, object, 0))
         FROM streams_catalog.foreign_object JOIN streams_catalog.owned_object USING (class, object)
         WHERE streams_catalog.any_covers(scopes, (streams_catalog.schema_of(class, object), NULL)) ORDER BY 1)
        UNION ALL
        (SELECT format('the rows of %s, which is %s', c.oid::regclass, cause)
         FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace, streams_catalog.capture_obstacle(c)
         WHERE relkind = 'r' AND cause IS NOT NULL AND NOT streams_catalog.is_internal_schema(nspname)
           AND EXISTS (SELECT FROM unnest(scopes) AS s WHERE streams_catalog.covers(s, nspname, relname))
         ORDER BY 1)
        UNION ALL
        (SELECT format('foreign key %I of %s, whose other table is left out', conname, conrelid::regclass)
         FROM pg_constraint
         WHERE contype = 'f' AND conrelid IN (SELECT unnest(tables)) AND conparentid = 0
           AND confrelid NOT IN (SELECT streams_catalog.tables_in(scopes))
         ORDER BY 1)), '; ');
BEGIN
    RETURN staying;
END
$$;

CREATE FUNCTION streams_catalog.warn_of_what_stays(source streams_catalog.source,
                                                   scopes streams_catalog.scope[], tables oid[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    staying text := streams_catalog.ask_source(
        source, 'SELECT streams_catalog.what_stays(streams_catalog.scopes_from($1::jsonb), $2::oid[])',
        to_jsonb(scopes)::text, tables::text);
BEGIN
    IF staying <> '' THEN
        RAISE WARNING 'these will not reach the destination: %', staying;
    END IF;
END
$$;

-- Takes the destination's answer to the checks.
CREATE FUNCTION streams_catalog.warn_of_access(answer jsonb, options jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    warning text;
BEGIN
    FOR warning IN SELECT jsonb_array_elements_text(answer -> 'warnings') LOOP
        RAISE WARNING 'at %, %', options ->> 'link_name', warning;
    END LOOP;
    IF (answer -> 'is_restricted')::boolean AND (answer -> 'needs_definitions')::boolean THEN
        RAISE NOTICE 'the user of link % is no superuser, and may be unable to copy some owners and privileges',
            options ->> 'link_name'
            USING HINT = format('After the copy, streams_adm.health_check %s has the statements to run.',
                                CASE WHEN options ? 'remote_apply' THEN 'here' ELSE 'there' END);
    END IF;
END
$$;

-- The capture's new rules are not in force before the commit, so only the propagation's are asked.
CREATE FUNCTION streams_catalog.warn_of_discarded(tables streams_catalog.listed_table[], options jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    discarded text := (
        SELECT string_agg(streams_catalog.scope_name((schema_name, object_name)), ', ') FROM unnest(tables)
        WHERE (streams_catalog.source_ruling(
            options - 'capture_id', streams_catalog.arriving_name(
                options - 'propagation_id', (schema_name, object_name)))).is_discarded);
BEGIN
    IF discarded IS NOT NULL THEN
        RAISE WARNING 'the propagation''s rules let no row of these tables through: %', discarded
            USING HINT = 'If they are wanted, add rules for them and call streams_adm.resync_table.';
    END IF;
END
$$;
