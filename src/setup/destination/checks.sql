-- At the destination: what stands in the way of a set-up. The caller is the link's user. Nothing is changed.


-- Anyone who may enqueue can call the receiver_* functions, so those for a set-up call this first.
CREATE FUNCTION streams_catalog.check_is_administrator() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF NOT has_function_privilege(streams_catalog.caller(), 'apply_adm.start_apply(text)', 'EXECUTE') THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('role %s is not a Streams administrator', streams_catalog.caller()),
            HINT = 'A superuser can call streams_auth.grant_admin_privilege.';
    END IF;
END
$$;

-- Of an extension's configuration table, only the rows that users have added count.
CREATE FUNCTION streams_catalog.has_rows(relation regclass) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RETURN streams_catalog.nonempty_leaves(relation) <> '{}' AND streams_catalog.execute_as(
        streams_catalog.caller(),
        format('SELECT EXISTS (SELECT FROM %s %s %s)',
               (SELECT 'ONLY' FROM pg_class WHERE oid = relation AND relkind = 'r'),
               relation, streams_catalog.configuration_filter(relation)))::boolean;
END
$$;

CREATE FUNCTION streams_catalog.column_findings(relation regclass, columns jsonb) RETURNS SETOF text
STABLE LANGUAGE sql AS $$
    SELECT CASE WHEN attname IS NULL THEN format('table %s has no column %I', relation, name)
                WHEN is_unsent AND attgenerated = '' THEN format(
                    'column %I of table %s must be generated, since the source computes it and does not send it',
                    name, relation)
                WHEN name IS NULL THEN format(
                    'column %I of table %s is NOT NULL with no default, and not at the source', attname, relation)
                ELSE format('column %I of table %s is of type %s, but %s at the source',
                            name, relation, format_type(atttypid, NULL), type) END
    FROM jsonb_to_recordset(columns) AS sent (name text, type text, category "char", is_unsent boolean)
    FULL JOIN (SELECT a.*, typcategory, typdefaultbin FROM pg_attribute a JOIN pg_type t ON t.oid = atttypid
               WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped) AS here ON attname::text = name
    WHERE attname IS NULL OR is_unsent AND attgenerated = ''
       OR name IS NULL AND attnotnull AND NOT atthasdef AND attidentity = '' AND typdefaultbin IS NULL
       -- Values are converted through their text, so kindred types will do, and a string takes anything.
       OR typcategory NOT IN (category, 'S') AND NOT (typcategory = 'E' AND category = 'S')
$$;

CREATE FUNCTION streams_catalog.missing_table_findings(described jsonb, mode text) RETURNS SETOF text
STABLE LANGUAGE plpgsql AS $$
DECLARE
    me regrole := streams_catalog.caller();
    scope streams_catalog.scope := jsonb_populate_record(NULL::streams_catalog.scope, described);
    schema oid := to_regnamespace(quote_ident(scope.schema_name));
BEGIN
    IF described ? 'extension' AND mode IN ('NONE', 'RESETLOGS') THEN
        RETURN;
    ELSIF mode IN ('NONE', 'RESETLOGS') THEN
        RETURN NEXT format('table %s does not exist', streams_catalog.scope_name(scope));
    ELSIF described ? 'extension' THEN
        RETURN QUERY SELECT format('extension %I is not installed on the server', described ->> 'extension')
        WHERE described ->> 'extension' NOT IN (SELECT name FROM pg_available_extensions);
        RETURN;
    ELSIF (described -> 'is_renamed')::boolean THEN
        RETURN NEXT format('table %s, whose name a rule gives, does not exist', streams_catalog.scope_name(scope));
    ELSIF schema IS NULL AND NOT has_database_privilege(me, current_database(), 'CREATE') THEN
        RETURN NEXT format('role %s may not create schema %I', me, scope.schema_name);
    ELSIF NOT has_schema_privilege(me, schema, 'CREATE') THEN
        RETURN NEXT format('role %s may not create tables in schema %I', me, scope.schema_name);
    ELSIF described ? 'replay_obstacles' THEN
        RETURN QUERY
        SELECT jsonb_array_elements_text(described -> 'replay_obstacles' -> streams_catalog.is_replica()::text)
        UNION ALL
        SELECT obstacle FROM streams_catalog.superuser_obstacle(
            streams_catalog.scope_name(scope), (described -> 'owner_is_superuser')::boolean) AS obstacle
        WHERE obstacle IS NOT NULL;
    ELSIF NOT (described -> 'owner_is_superuser')::boolean AND (SELECT rolsuper FROM pg_roles WHERE oid = me) THEN
        -- The table's own code runs as its owner, which would then be a superuser.
        RETURN QUERY
        SELECT format('role %I, which owns tables to be created, is a superuser, but none at the source', rolname)
        FROM pg_roles WHERE rolname = (described ->> 'owner')::name AND rolsuper;
    END IF;
    RETURN QUERY
    SELECT finding FROM jsonb_array_elements(described -> 'parts') AS named,
           streams_catalog.name_finding(named) AS finding
    WHERE finding IS NOT NULL AND mode NOT IN ('NONE', 'RESETLOGS') AND NOT (described -> 'is_renamed')::boolean;
END
$$;

CREATE FUNCTION streams_catalog.table_findings(relation pg_class, described jsonb, mode text, writer regrole,
                                               source text)
RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    name regclass := relation.oid;
    is_filled boolean := mode IN ('SINGLE_SCN', 'ONE_BY_ONE', 'RESYNC');
    lacking text := (
        SELECT string_agg(format('role %s lacks %s on table %s', role, privileges, name), ', and ') FROM (
            SELECT role, string_agg(DISTINCT privilege, ', ') AS privileges
            FROM (SELECT writer, unnest('{INSERT, UPDATE, DELETE}'::text[])
                  UNION SELECT streams_catalog.caller(), unnest('{SELECT, DELETE}'::text[])
                  WHERE is_filled OR described ? 'replay_obstacles'
            ) AS needed (role, privilege)
            WHERE NOT has_table_privilege(role, name, privilege) GROUP BY role) AS by_role);
BEGIN
    IF relation.relkind NOT IN ('r', 'p') THEN
        RETURN NEXT format('%s is not a table', name);
        RETURN;
    ELSIF described -> 'has_configuration' = 'false' AND mode <> 'RESYNC' THEN
        -- Nothing is going to be written.
        RETURN;
    ELSIF lacking IS NOT NULL THEN
        RETURN NEXT lacking;
    ELSIF is_filled AND mode <> 'RESYNC' AND streams_catalog.has_rows(name) THEN
        RETURN NEXT format('table %s already has rows', name);
    ELSIF mode = 'RESYNC' AND streams_catalog.has_rows(name) THEN
        RETURN QUERY
        SELECT format('the source''s rows in table %s cannot be told from others: %s', name, concat_ws(
            '. ', cause, 'Move the other rows to another table, empty this one, and repeat the call',
            rtrim(prevention, '.')))
        FROM streams_catalog.other_writers(source, name, counts_own => false)
        WHERE subset IS NULL AND name::oid = ANY (tables);
    END IF;
    RETURN QUERY SELECT streams_catalog.target_obstacles(name) WHERE described ? 'replay_obstacles';
    RETURN QUERY SELECT streams_catalog.unlogged_findings(name, described -> 'unlogged');
    RETURN QUERY SELECT streams_catalog.column_findings(name, described -> 'columns') WHERE described ? 'columns';
END
$$;

-- The caller's link that leads to the database with that global name; one of that name is tried first.
CREATE FUNCTION streams_catalog.link_back(source text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    candidate streams_catalog.link;
BEGIN
    FOR candidate IN
        SELECT * FROM streams_catalog.link WHERE has_server_privilege(streams_catalog.caller(), server_id, 'USAGE')
        ORDER BY link_name <> source, link_name
    LOOP
        BEGIN
            IF streams_catalog.query_link(candidate.server_id, streams_catalog.caller(),
                                          'SELECT streams_catalog.receiver_global_name()', VARIADIC '{}') = source THEN
                RETURN candidate.link_name;
            END IF;
        EXCEPTION WHEN OTHERS THEN
            CONTINUE;
        END;
    END LOOP;
    RETURN NULL;
END
$$;

CREATE FUNCTION streams_catalog.receiver_global_name() RETURNS text LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.check_is_administrator();
    RETURN streams_catalog.global_name();
END
$$;

CREATE FUNCTION streams_catalog.receiver_may_dump(source text, source_version int) RETURNS boolean
LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.check_is_administrator();
    RETURN current_setting('server_version_num')::int / 10000 >= source_version / 10000
       AND streams_catalog.link_back(source) IS NOT NULL;
END
$$;

CREATE FUNCTION streams_catalog.dump_over_link(server oid, role regrole, snapshot text, unwanted_tables text[])
RETURNS text
    STRICT LANGUAGE c AS 'MODULE_PATHNAME';

-- The source's definitions, which its own pg_dump cannot log in to read. NULL if no link leads there.
CREATE FUNCTION streams_catalog.receiver_dump(source text, snapshot text, unwanted_tables text[]) RETURNS text
LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.check_is_administrator();
    RETURN (SELECT streams_catalog.dump_over_link(streams_catalog.find_link(link), streams_catalog.caller(), snapshot,
                                                  unwanted_tables)
            FROM streams_catalog.link_back(source) AS link WHERE link IS NOT NULL);
END
$$;

-- Where this server's history left that of the given one; NULL if it is no descendant.
CREATE FUNCTION streams_catalog.fork_point(system_id bigint, timeline bigint) RETURNS pg_lsn LANGUAGE sql AS $$
    SELECT split_part(line, E'\t', 2)::pg_lsn
    FROM pg_control_system(),
         string_to_table(pg_read_file(format('pg_wal/%s.history', left(pg_walfile_name(pg_current_wal_lsn()), 8)),
                                      0, 1000000, true), E'\n') AS line
    WHERE system_identifier = system_id AND split_part(line, E'\t', 1) = timeline::text
$$;

-- The part of the survey that looks at the destination's own objects. Each of the request's tables has the name of its
-- "target". Without a `writer`, it is at the far end of an apply's link.
CREATE FUNCTION streams_catalog.survey_target(request jsonb, writer regrole) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    me regrole := streams_catalog.caller();
    findings text[] := '{}';
    warnings text[];
    needs_definitions boolean := false;
    described jsonb;
    relation pg_class;
BEGIN
    IF pg_is_in_recovery() THEN
        RETURN jsonb_build_object('findings', ARRAY['the server is a standby, and must be promoted first']);
    END IF;
    FOR described IN SELECT jsonb_array_elements(request -> 'tables') LOOP
        SELECT * INTO relation FROM pg_class WHERE oid = to_regclass(described ->> 'target');
        needs_definitions := needs_definitions OR NOT FOUND;
        findings := findings || CASE
            WHEN NOT FOUND THEN ARRAY(SELECT streams_catalog.missing_table_findings(described, request ->> 'mode'))
            ELSE ARRAY(SELECT streams_catalog.table_findings(
                relation, described, request ->> 'mode', coalesce(writer, me), request ->> 'source_database')) END;
    END LOOP;
    SELECT findings || array_agg(finding) FILTER (WHERE is_refusal), array_agg(finding) FILTER (WHERE NOT is_refusal)
    INTO findings, warnings FROM streams_catalog.container_findings(request -> 'containers');
    IF writer IS NULL AND NOT has_database_privilege(current_database(), 'CREATE') THEN
        findings := findings || format(
            'role %1$s may not create the apply''s schema. Run there: GRANT CREATE ON DATABASE %2$I TO %1$s;', me,
            current_database());
    END IF;
    IF writer IS NULL AND (SELECT rolcreaterole AND NOT rolsuper FROM pg_roles WHERE oid = me) THEN
        warnings := warnings || format(
            'the tables'' own code will run as role %s, which may create roles. Unless their owners may have its '
            'rights, give the link a plainer user', me);
    END IF;
    IF writer IS NULL AND NOT streams_catalog.is_replica() THEN
        warnings := warnings || format(
            'role %1$s may not set session_replication_role. So foreign keys act there, which slows the apply, and no '
            'table may have a trigger. To avoid that, have a superuser run: '
            'GRANT SET ON PARAMETER session_replication_role TO %1$s;', me);
    END IF;
    RETURN jsonb_build_object(
        'findings', findings, 'needs_definitions', needs_definitions,
        'warnings', ARRAY(SELECT unnest(warnings) ORDER BY 1),
        'is_restricted', NOT streams_catalog.is_superuser(me),
        'takes_settings', request -> 'containers' @> '[{"keyword": "DATABASE"}]' AND streams_catalog.is_empty(NULL));
END
$$;

CREATE FUNCTION streams_catalog.receiver_survey(request jsonb) RETURNS jsonb LANGUAGE streams_admin AS $$
DECLARE
    source text := request ->> 'source_database';
    mode text := request ->> 'mode';
    the_apply streams_catalog.process := (
        SELECT p FROM streams_catalog.process p WHERE streams_type = 'APPLY' AND name = request ->> 'apply_name');
    findings text[] := '{}';
    tables jsonb[] := '{}';
    fork pg_lsn;
    described jsonb;
    arriving streams_catalog.scope;
    ruled streams_catalog.ruling;
    answer jsonb;
BEGIN
    PERFORM streams_catalog.check_is_administrator();
    PERFORM streams_catalog.check_manages(the_apply);
    IF pg_is_in_recovery() THEN
        RETURN streams_catalog.survey_target(request, streams_catalog.caller());
    ELSIF mode = 'RESETLOGS' THEN
        fork := streams_catalog.fork_point((request -> 'system_id')::bigint, (request -> 'timeline')::bigint);
        findings := findings || CASE WHEN fork IS NULL THEN
            ARRAY['the server is neither a promoted standby of the source nor recovered from a backup of it'] END;
    ELSIF streams_catalog.global_name() = source AND NOT request ? 'remote_apply' THEN
        findings := findings || format('the global name is %s, as at the source', source);
    END IF;
    findings := findings || ARRAY(
        SELECT format('apply %s is for the changes of %s', the_apply.name, source_database) FROM streams_catalog.apply a
        WHERE a.process_id = the_apply.process_id AND source_database <> source);

    FOR described IN SELECT jsonb_array_elements(request -> 'tables') LOOP
        arriving := jsonb_populate_record(NULL::streams_catalog.scope, described);
        ruled := streams_catalog.apply_ruling(the_apply.process_id, arriving);
        IF ruled.is_evaluated THEN
            described := described - 'columns' || jsonb_build_object(
                'is_renamed', (described -> 'is_renamed')::boolean
                    OR (ruled.schema_name, ruled.object_name) <> arriving,
                'schema_name', ruled.schema_name, 'object_name', ruled.object_name);
        END IF;
        tables := tables || (described || jsonb_build_object(
            'target', streams_catalog.target_name(the_apply.process_id, arriving)));
    END LOOP;
    request := request || jsonb_build_object('tables', tables);
    answer := CASE WHEN request ? 'remote_apply' THEN streams_catalog.query_joined(
                  streams_catalog.find_link(request ->> 'link_name'), streams_catalog.caller(),
                  'SELECT streams_catalog.survey_target($1::jsonb, NULL)', 'pg_streams', false, request::text)::jsonb
              ELSE streams_catalog.survey_target(request, coalesce(the_apply.run_as, streams_catalog.caller())) END;
    findings := findings || ARRAY(SELECT jsonb_array_elements_text(answer -> 'findings'));

    IF (request -> 'bi_directional')::boolean THEN
        IF streams_catalog.link_back(source) IS NULL THEN
            findings := findings || format('role %s has no working database link that leads back to %s',
                                           streams_catalog.caller(), source);
        END IF;
        findings := findings || streams_catalog.refusal_of('SELECT streams_catalog.check_capture_settings()');
    END IF;
    RETURN answer || jsonb_build_object(
        'findings', ARRAY(SELECT DISTINCT unnest(findings) ORDER BY 1),
        'fork', fork, 'global_name', nullif(streams_catalog.global_name(), source),
        'apply_queue_name', (SELECT streams_catalog.full_name(owner, name) FROM streams_catalog.queue
                             WHERE queue_id = the_apply.queue_id));
END
$$;

-- The error that a check raises, with its hint; none if it passes.
CREATE FUNCTION streams_catalog.refusal_of(template text, VARIADIC arguments text[] DEFAULT '{}') RETURNS text[]
LANGUAGE plpgsql AS $$
DECLARE
    hint text;
BEGIN
    EXECUTE format(template, VARIADIC arguments);
    RETURN '{}';
EXCEPTION WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT;
    RETURN ARRAY[concat_ws('. ', SQLERRM, nullif(rtrim(hint, '.'), ''))];
END
$$;

CREATE FUNCTION streams_catalog.apply_ruling(apply_id int, arriving streams_catalog.scope)
RETURNS streams_catalog.ruling STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        SELECT streams_catalog.name_after_rules(
            apply_id, (SELECT source_database FROM streams_catalog.apply WHERE process_id = apply_id),
            arriving.schema_name, arriving.object_name));
END
$$;

