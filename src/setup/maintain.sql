-- The streams_adm package: maintain_tables, maintain_schemas, maintain_global and resync_table.

CREATE FUNCTION streams_catalog.listed_scopes(names text[], parameter text) RETURNS streams_catalog.scope[]
LANGUAGE sql AS $$
    SELECT streams_catalog.required(nullif(ARRAY(
        SELECT DISTINCT CASE parameter WHEN 'table_names' THEN streams_catalog.table_scope(name, parameter)
                                       ELSE streams_catalog.schema_scope(name, parameter) END
        FROM unnest(names) AS name), '{}'), parameter)
$$;

-- A call's arguments, checked and in their one spelling.
CREATE FUNCTION streams_catalog.set_up_options(arguments jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    given jsonb := (SELECT jsonb_object_agg(key, value) FROM jsonb_each(arguments) WHERE value #>> '{}' ~ '\S');
    parallelism int := coalesce(given ->> 'parallelism', '4');
    source text := streams_catalog.streams_name(given ->> 'source_database');
    is_downstream boolean := streams_catalog.leads_elsewhere(source);
BEGIN
    PERFORM streams_catalog.note_ignored(given ? parameter, parameter, reason) FROM (VALUES
        ('{source_directory_object, destination_directory_object, dump_file_name}', 'the copy goes over the link'),
        ('{script_name, script_directory_object}', 'perform_actions => false returns the script'),
        ('{log_file}', 'see dba_streams_instantiation')) AS unused (parameters, reason),
        unnest(parameters::text[]) AS parameter;
    IF parallelism NOT BETWEEN 1 AND 64 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('invalid parallelism %s', parallelism), HINT = 'Use a number from 1 to 64.';
    END IF;
    IF given -> 'remote_apply' = 'true' THEN
        PERFORM streams_catalog.find_link(streams_catalog.streams_name(
                    streams_catalog.required(given ->> 'destination_database', 'destination_database'))),
                streams_catalog.refuse_far_code(given -> 'bi_directional' = 'true', 'bi_directional'),
                streams_catalog.refuse_far_code(given ->> 'instantiation' ~* 'resetlogs', 'instantiation resetlogs');
    END IF;
    IF is_downstream THEN
        PERFORM streams_catalog.refuse_for_downstream(
                    given -> 'bi_directional' = 'true', 'bi_directional', 'Its source cannot apply changes.'),
                streams_catalog.refuse_for_downstream(
                    given ->> 'instantiation' ~* 'resetlogs', 'instantiation resetlogs', 'Let it copy the tables.');
        given := jsonb_build_object('destination_database', format('"%s"', streams_catalog.global_name())) || given
            || jsonb_build_object('downstream_link', source,
                                  'primary_link', streams_catalog.link_to_primary(source, streams_catalog.caller()));
    END IF;
    PERFORM streams_catalog.check_source(source)
    WHERE NOT EXISTS (SELECT FROM streams_catalog.link WHERE link_name = source);
    PERFORM streams_catalog.local_name(given ->> parameter, parameter)
    FROM unnest('{apply_queue_name, apply_queue_table}'::text[]) AS parameter WHERE given ? parameter;
    RETURN jsonb_strip_nulls(given || jsonb_build_object(
        'link_name', streams_catalog.streams_name(
            streams_catalog.required(given ->> 'destination_database', 'destination_database')),
        'mode', streams_catalog.choice(coalesce(given ->> 'instantiation', 'single_scn'), 'instantiation',
                                       '{SINGLE_SCN, ONE_BY_ONE, RESETLOGS, DDL_ONLY, NONE}'),
        'source_link', source, 'parallelism', parallelism, 'remote_apply', nullif(given -> 'remote_apply', 'false'),
        'names_capture', CASE WHEN given ?| '{capture_name, capture_queue_name, propagation_name}' THEN true END,
        'capture_name', streams_catalog.streams_name(given ->> 'capture_name'),
        'propagation_name', streams_catalog.streams_name(given ->> 'propagation_name'),
        'apply_name', streams_catalog.streams_name(given ->> 'apply_name'),
        'perform_actions', (given ->> 'perform_actions')::boolean IS NOT FALSE,
        'bi_directional', (given ->> 'bi_directional')::boolean IS TRUE,
        'include_ddl', (given ->> 'include_ddl')::boolean IS TRUE));
END
$$;

-- What perform_actions => false returns. Its last call finds the source's half made, and does the rest.
CREATE FUNCTION streams_catalog.set_up_script(
    plan streams_catalog.stream_plan, scopes streams_catalog.scope[], options jsonb)
RETURNS text LANGUAGE sql AS $$
    SELECT array_to_string(
        '-- Run at the source, as one transaction.'::text
        || ARRAY(SELECT streams_catalog.source_script(plan, scopes, options))
        || ARRAY['-- Has a worker make the queue, the apply and the tables at the destination, and fill them.',
                 format('SELECT streams_adm.maintain_%s(%s);',
                        (ARRAY['tables', 'schemas', 'global'])[num_nulls(first.schema_name, first.object_name) + 1],
                        concat_ws(E',\n    ',
                                  (SELECT quote_literal(string_agg(streams_catalog.scope_name(s), ', '))
                                   FROM unnest(scopes) AS s),
                                  (SELECT string_agg(format('%s => %L', key, value), E',\n    ' ORDER BY key)
                                   FROM jsonb_each_text(options || jsonb_build_object(
                                       'capture_name', plan.capture_name, 'propagation_name', plan.propagation_name))
                                   WHERE key ~ '^(capture_name|propagation_name|apply_|\w+_database)'
                                      OR key IN ('bi_directional', 'include_ddl', 'instantiation', 'parallelism',
                                                         'remote_apply'))))],
        E'\n')
    FROM unnest(scopes[1:1]) AS first
$$;

-- Set-ups share queues and captures, so each must see what the one before it made or dropped. This lock mode blocks no
-- writer and assigns no transaction ID. With an ID, the caller's capture_adm.build would wait for its own transaction.
CREATE FUNCTION streams_catalog.lock_set_ups() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    LOCK streams_catalog.made_queue IN SHARE UPDATE EXCLUSIVE MODE;
END
$$;

CREATE FUNCTION streams_catalog.maintain(scopes streams_catalog.scope[], arguments jsonb) RETURNS text
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM streams_catalog.lock_set_ups();
    RETURN streams_catalog.set_up(scopes, streams_catalog.set_up_options(arguments));
END
$$;

CREATE FUNCTION streams_catalog.set_up(scopes streams_catalog.scope[], options jsonb) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    plan streams_catalog.stream_plan := streams_catalog.plan_stream(options);
    target streams_catalog.destination :=
        (SELECT d FROM streams_catalog.destination d WHERE propagation_id = (plan.propagation).process_id);
    maintained streams_catalog.scope[] := streams_catalog.maintained_scopes(target.propagation_id);
    -- A table that has failed is tried again.
    failed streams_catalog.scope[] := ARRAY(
        SELECT (schema_name, object_name)::streams_catalog.scope FROM streams_catalog.table_copy
        WHERE propagation_id = target.propagation_id AND status = 'ERROR'
          AND streams_catalog.any_covers(scopes, (schema_name, object_name)));
    wanted streams_catalog.scope[] := failed || ARRAY(
        SELECT s FROM unnest(scopes) AS s WHERE NOT streams_catalog.any_covers(maintained, s));
    source streams_catalog.source := streams_catalog.source_in(options);
    tables streams_catalog.listed_table[] := ARRAY(
        SELECT t FROM streams_catalog.source_tables(source, wanted, maintained) AS t
        WHERE (schema_name, object_name)::streams_catalog.scope = ANY (failed) OR NOT is_left_out);
    answer jsonb;
    fork pg_lsn;
BEGIN
    options := options || jsonb_strip_nulls(jsonb_build_object(
        'apply_name', coalesce(options ->> 'apply_name', target.apply_name),
        'capture_id', (plan.capture).process_id, 'propagation_id', (plan.propagation).process_id));
    PERFORM streams_catalog.check_one_way_to(options ->> 'link_name', options ? 'remote_apply');
    PERFORM streams_catalog.check_no_loop(source.name, options ->> 'link_name', options ? 'remote_apply')
    WHERE NOT options ? 'is_trial';
    PERFORM streams_catalog.check_same_stream(target, scopes, options);
    IF wanted = '{}' AND (options -> 'perform_actions')::boolean THEN
        RAISE NOTICE 'the stream to % has all of this already', target.link_name;
        PERFORM streams_catalog.resume_operations(target.propagation_id);
        RETURN NULL;
    END IF;

    answer := streams_catalog.check_both_ends(wanted, tables, plan.capture, options);
    IF options ? 'is_trial' THEN
        RETURN NULL;
    END IF;
    PERFORM streams_catalog.warn_of_what_stays(source, wanted || maintained, streams_catalog.relations_of(tables));
    PERFORM streams_catalog.warn_of_access(answer, options);
    PERFORM streams_catalog.warn_of_code_settings(source, streams_catalog.relations_of(tables), options ->> 'link_name',
                                                  (answer -> 'takes_settings')::boolean)
    WHERE NOT options ? 'remote_apply';
    PERFORM streams_catalog.warn_of_subscribers(answer ->> 'publications', 'at ' || (options ->> 'link_name'))
    WHERE target.propagation_id IS NULL AND NOT options ? 'remote_apply';
    fork := answer ->> 'fork';
    IF fork IS NOT NULL AND (plan.capture).name IS NOT NULL
       AND NOT streams_catalog.capture_reaches_back((plan.capture).process_id, wanted, fork) THEN
        plan := streams_catalog.plan_stream(
            options || jsonb_build_object('capture_queue_name', streams_catalog.generate_name('CAPQ$_')));
    END IF;
    -- capture_adm.build must run before this transaction writes, and generate_name may write.
    IF options ->> 'mode' = 'NONE' AND source.server <> 0 THEN
        PERFORM streams_catalog.warn_of_late_start('the tables are published');
    ELSIF options ->> 'mode' = 'NONE' AND (options -> 'perform_actions')::boolean AND NOT options ? 'is_way_back' THEN
        fork := CASE WHEN (plan.capture).name IS NULL THEN streams_catalog.build_at_once() END;
        PERFORM streams_catalog.warn_of_late_start(format('capture %s has its slot', plan.capture_name))
        FROM streams_catalog.capture WHERE process_id = (plan.capture).process_id AND first_scn IS NULL;
    END IF;
    plan.capture_name := coalesce(plan.capture_name, streams_catalog.generate_name('CAPTURE$_'));
    plan.propagation_name := coalesce(plan.propagation_name, streams_catalog.generate_name('PROPAGATION$_'));
    plan.apply_queue_name := coalesce(plan.apply_queue_name, answer ->> 'apply_queue_name',
                                      CASE WHEN options ? 'remote_apply'
                                          THEN streams_catalog.generate_name('APPQ$_') END,
                                      streams_catalog.name_stem(source.name) || '$APPQ');
    options := options || jsonb_build_object('apply_queue_name', plan.apply_queue_name);
    IF NOT (options -> 'perform_actions')::boolean THEN
        RETURN streams_catalog.set_up_script(plan, scopes, options);
    END IF;

    -- The set-up's worker locks this row before the propagation's, and the other order would deadlock with it.
    PERFORM FROM streams_catalog.destination WHERE propagation_id = (plan.propagation).process_id FOR UPDATE;
    target := streams_catalog.build_stream(plan, wanted, options, fork);
    UPDATE streams_catalog.propagation SET destination_database = answer ->> 'global_name'
    WHERE process_id = target.propagation_id AND destination_database IS NULL;
    options := options || jsonb_build_object('capture_id', target.capture_id, 'propagation_id', target.propagation_id);
    PERFORM streams_catalog.warn_of_discarded(tables, options);
    -- Only now is it known how that destination is asked.
    PERFORM streams_catalog.warn_of_code_settings(source, streams_catalog.relations_of(tables), options ->> 'link_name',
                                                  (answer -> 'takes_settings')::boolean)
    WHERE options ? 'remote_apply';
    PERFORM streams_catalog.add_operation(target, wanted, tables, options, fork);
    PERFORM streams_catalog.resume_operations(target.propagation_id);
    RETURN NULL;
END
$$;

-- A repeated call cannot change how the tables that a stream has are maintained, and must not seem to.
CREATE FUNCTION streams_catalog.check_same_stream(
    target streams_catalog.destination, scopes streams_catalog.scope[], options jsonb)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    changed text := coalesce(
        CASE WHEN target.apply_name <> options ->> 'apply_name' THEN 'apply_name' END,
        (SELECT min(parameter)
         FROM streams_catalog.operation o, unnest(o.scopes) AS s,
             unnest('{bi_directional, include_ddl}'::text[]) parameter
         WHERE propagation_id = target.propagation_id AND mode <> 'RESYNC' AND NOT o.options ? 'is_way_back'
           AND (streams_catalog.any_covers(check_same_stream.scopes, s)
                OR EXISTS (SELECT FROM unnest(check_same_stream.scopes) AS asked
                           WHERE streams_catalog.any_covers(ARRAY[s], asked)))
           AND (check_same_stream.options -> parameter)::boolean AND NOT (o.options -> parameter)::boolean));
BEGIN
    IF changed IS NOT NULL THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('the stream to %s was set up with another %s', target.link_name, changed),
            HINT = 'Stop the writers, call streams_adm.remove_destination, and then this with instantiation => '
                   '''none'' for all the stream''s tables.';
    END IF;
END
$$;

CREATE FUNCTION streams_catalog.resume_operations(resumed int) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    target streams_catalog.destination;
BEGIN
    SELECT * INTO target FROM streams_catalog.destination WHERE propagation_id = resumed FOR UPDATE;
    PERFORM streams_catalog.employ_worker(target)
    WHERE EXISTS (SELECT FROM streams_catalog.operation WHERE propagation_id = resumed AND step <> 'DONE');
END
$$;

-- The routines differ only in their first parameters, so they are made from one text. Each is there twice, since dumps
-- of release 1.0 name those without remote_apply.
DO $do$
DECLARE
    parameters constant text := $$
    source_directory_object text DEFAULT NULL, destination_directory_object text DEFAULT NULL,
    source_database text DEFAULT NULL, destination_database text DEFAULT NULL, perform_actions boolean DEFAULT true,
    script_name text DEFAULT NULL, script_directory_object text DEFAULT NULL, dump_file_name text DEFAULT NULL,
    capture_name text DEFAULT NULL, capture_queue_table text DEFAULT NULL, capture_queue_name text DEFAULT NULL,
    capture_queue_user text DEFAULT NULL, propagation_name text DEFAULT NULL, apply_name text DEFAULT NULL,
    apply_queue_table text DEFAULT NULL, apply_queue_name text DEFAULT NULL, apply_queue_user text DEFAULT NULL,
    log_file text DEFAULT NULL, bi_directional boolean DEFAULT false, include_ddl boolean DEFAULT false,
    instantiation text DEFAULT 'single_scn', parallelism int DEFAULT 4$$;
    arguments constant text := (
        SELECT string_agg(format('%1$L, %1$s', name[1]), ', ')
        FROM regexp_matches(parameters, '(\w+) \w+ DEFAULT', 'g') name);
    routine record;
BEGIN
    FOR routine IN
        SELECT noun, concat(list, remote) AS first_parameter, scopes,
               CASE WHEN remote IS NOT NULL THEN $$, 'remote_apply', remote_apply$$ END AS more_arguments
        FROM (SELECT noun, list || ' ' || type || ', ',
                     format('streams_catalog.listed_scopes(streams_catalog.name_list(%1$s), %1$L)', list)
              FROM (VALUES ('tables', 'table_names'), ('schemas', 'schema_names')) AS listing (noun, list),
                   unnest('{text, text[]}'::text[]) AS type
              UNION ALL
              SELECT 'global', '', 'ARRAY[streams_catalog.global_scope()]') AS kinds (noun, list, scopes),
             unnest(ARRAY[NULL, 'remote_apply boolean, ']) AS remote
    LOOP
        EXECUTE format(
            'CREATE FUNCTION streams_adm.maintain_%s(%s %s) RETURNS text LANGUAGE streams_admin AS %L',
            routine.noun, routine.first_parameter, parameters,
            format('BEGIN RETURN streams_catalog.maintain(%s, jsonb_build_object(%s%s)); END', routine.scopes,
                   arguments, routine.more_arguments));
        EXECUTE format(
            'COMMENT ON FUNCTION streams_adm.maintain_%s(%s %s) IS %L',
            routine.noun, routine.first_parameter, regexp_replace(parameters, ' DEFAULT [^,]+', '', 'g'),
            format('Copies %s over a link, with no lock, and keeps the copy in step',
                   replace(routine.noun, 'global', 'the database')));
    END LOOP;
END
$do$;

-- The streams that maintain_* looks after to a link or a global name; NULL means all.
CREATE FUNCTION streams_catalog.destinations_named(wanted text) RETURNS SETOF streams_catalog.destination
STABLE LANGUAGE sql AS $$
    SELECT d.* FROM streams_catalog.destination d JOIN streams_catalog.senders_to(wanted) ON process_id = propagation_id
    ORDER BY propagation_id
$$;

CREATE FUNCTION streams_catalog.own_destinations(argument text) RETURNS SETOF streams_catalog.destination
LANGUAGE plpgsql AS $$
DECLARE
    wanted text := streams_catalog.streams_name(streams_catalog.required(argument, 'destination_database'));
BEGIN
    PERFORM streams_catalog.check_may_act_as(owner) FROM streams_catalog.destinations_named(wanted);
    RETURN QUERY SELECT * FROM streams_catalog.destination
    WHERE propagation_id IN (SELECT propagation_id FROM streams_catalog.destinations_named(wanted))
    ORDER BY propagation_id FOR UPDATE;
    IF NOT FOUND THEN
        RAISE undefined_object USING
            MESSAGE = format('no stream to %s has been set up with streams_adm.maintain_*', wanted),
            HINT = 'Call this where the capture is, with a name from dba_streams_instantiation.destination_database.';
    END IF;
END
$$;

CREATE FUNCTION streams_adm.resync_table(table_name text, destination_database text) RETURNS void
LANGUAGE streams_admin AS $$
DECLARE
    scope streams_catalog.scope := streams_catalog.table_scope(table_name, 'table_name');
    relation text := streams_catalog.scope_name(scope);
    source streams_catalog.source;
    missing text;
    tables streams_catalog.listed_table[];
    target streams_catalog.destination;
    earlier streams_catalog.operation;
    options jsonb;
BEGIN
    FOR target IN SELECT * FROM streams_catalog.own_destinations(destination_database) LOOP
        SELECT * INTO earlier FROM streams_catalog.operation
        WHERE propagation_id = target.propagation_id
          AND streams_catalog.any_covers(streams_catalog.with_renamed(scopes, target.capture_id), scope)
        ORDER BY operation_id DESC LIMIT 1;
        EXIT WHEN FOUND;
    END LOOP;
    source := streams_catalog.source_of(target.capture_id);
    missing := streams_catalog.ask_source(
        source, 'SELECT streams_catalog.missing_object(($1, $2))', scope.schema_name, scope.object_name);
    tables := ARRAY(SELECT t FROM streams_catalog.source_tables(source, ARRAY[scope]) AS t
                    WHERE streams_catalog.ask_source(
                        source, $sql$SELECT $1::oid IN (
                            SELECT streams_catalog.copied_tables(streams_catalog.scopes_from($2::jsonb)))$sql$,
                        t.relation::text, to_jsonb(streams_catalog.with_renamed(
                            streams_catalog.maintained_scopes(target.propagation_id),
                            target.capture_id))::text)::boolean);
    IF missing IS NOT NULL THEN
        RAISE undefined_table USING MESSAGE = missing || ' does not exist';
    ELSIF earlier.mode IS NULL OR tables = '{}' THEN
        RAISE undefined_object USING
            MESSAGE = format('%s is not a table that is maintained at %s', relation, target.link_name),
            HINT = 'Add it with streams_adm.maintain_tables. In place of a partition, name its partitioned table.';
    ELSIF EXISTS (SELECT FROM streams_catalog.table_copy c
                  WHERE propagation_id = target.propagation_id AND (schema_name, object_name) = scope
                    AND status IN ('PENDING', 'COPYING')) THEN
        RAISE object_in_use USING
            MESSAGE = format('table %s is already being copied to %s', relation, target.link_name),
            HINT = 'Wait for that with streams_adm.wait_for_sync.';
    END IF;
    options := earlier.options - '{is_way_back, is_repair, left_out, set_up}'::text[] || jsonb_build_object(
        'mode', 'RESYNC', 'bi_directional', false, 'apply_name', target.apply_name,
        'capture_id', target.capture_id, 'propagation_id', target.propagation_id);
    PERFORM streams_catalog.check_both_ends(ARRAY[scope], tables, NULL, options);
    PERFORM streams_catalog.add_operation(target, ARRAY[scope], tables, options, NULL);
    PERFORM streams_catalog.resume_operations(target.propagation_id);
END
$$;
COMMENT ON FUNCTION streams_adm.resync_table IS
    'Replaces a maintained table''s rows at a destination with a fresh copy, while the other tables flow';
