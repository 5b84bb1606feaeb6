-- At the destination: the first and last steps of an operation, and undoing a set-up.

-- The statement that adds the rules for a scope. `arguments` are those after the scope's name.
CREATE FUNCTION streams_catalog.rule_statement(scope streams_catalog.scope, suffix text, arguments text) RETURNS text
IMMUTABLE LANGUAGE sql
RETURN format('SELECT streams_adm.add_%s_%s(%s);', streams_catalog.scope_level(scope), suffix,
              concat_ws(', ', quote_literal(streams_catalog.scope_name(scope)), arguments));

-- The statements that have a process, which may not exist yet, take a scope's changes. One that exists with no rule set
-- takes everything, and a rule that is there already may have been given a condition on purpose.
CREATE FUNCTION streams_catalog.rule_statements(
    process streams_catalog.process, scopes streams_catalog.scope[], include_ddl boolean, suffix text, arguments text)
RETURNS SETOF text STABLE LANGUAGE sql AS $$
    SELECT streams_catalog.rule_statement(scope, suffix, concat_ws(
        ', ', arguments, CASE WHEN has_dml THEN 'include_dml => false' END,
        CASE WHEN include_ddl AND NOT has_ddl THEN 'include_ddl => true' END))
    FROM unnest(scopes) AS scope, LATERAL (
        SELECT count(*) FILTER (WHERE rule_type IS DISTINCT FROM 'DDL') > 0 AS has_dml,
               count(*) FILTER (WHERE rule_type = 'DDL') > 0 AS has_ddl
        FROM streams_catalog.rule_set_rule JOIN streams_catalog.rule r USING (rule_id)
        WHERE rule_set_id = process.rule_set_id
          AND streams_catalog.covers((r.schema_name, r.object_name), scope.schema_name, scope.object_name)) AS known
    WHERE (process.process_id IS NULL OR process.rule_set_id IS NOT NULL)
      AND (NOT has_dml OR include_ddl AND NOT has_ddl)
$$;

-- NULL if there is none.
CREATE FUNCTION streams_catalog.existing_queue(argument text, parameter text) RETURNS streams_catalog.queue
LANGUAGE sql AS $$
    SELECT q FROM streams_catalog.local_name(argument, parameter) AS parts, streams_catalog.queue q
    WHERE q.owner = streams_catalog.find_owner(parts.owner) AND q.name = parts.name
$$;

-- A promoted standby or a recovered backup of the source has inherited its global name and its streams.
CREATE FUNCTION streams_catalog.disown_inherited_streams(source text, new_name text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF streams_catalog.global_name() <> source THEN
        RETURN;
    END IF;
    PERFORM streams_catalog.check_manages(p), streams_catalog.drop_process(p, drop_unused_rule_sets => true)
    FROM streams_catalog.process p
    WHERE streams_type <> 'APPLY' AND queue_id IN (
        SELECT queue_id FROM streams_catalog.process JOIN streams_catalog.capture USING (process_id));
    DELETE FROM streams_catalog.build;
    PERFORM streams_adm.set_global_name(new_name);
END
$$;

-- Makes the queue, the apply and its rules, and has the apply hold back the changes of what is to be copied. If
-- nothing is to be copied, the request's "scn" becomes the instantiation SCN. Returns the apply's name.
CREATE FUNCTION streams_catalog.receiver_prepare(request jsonb) RETURNS text LANGUAGE streams_admin AS $$
DECLARE
    source text := request ->> 'source_database';
    queue_name text := request ->> 'apply_queue_name';
    scopes streams_catalog.scope[] := streams_catalog.scopes_from(request -> 'scopes');
    is_new_queue boolean := (streams_catalog.existing_queue(queue_name, 'apply_queue_name')).queue_id IS NULL;
    known int[] := ARRAY(SELECT process_id FROM streams_catalog.apply);
    the_apply streams_catalog.process;
    statement text;
BEGIN
    PERFORM streams_catalog.check_is_administrator();
    IF request ->> 'mode' = 'RESETLOGS' THEN
        PERFORM streams_catalog.disown_inherited_streams(source, request ->> 'link_name');
    END IF;
    PERFORM streams_adm.set_up_queue(request ->> 'apply_queue_table', NULL, queue_name, request ->> 'apply_queue_user');
    -- Or the apply that is made next would write to this database's tables.
    PERFORM streams_catalog.managed_apply(request ->> 'apply_name') WHERE request ? 'remote_apply';
    the_apply := streams_catalog.capture_or_apply('APPLY', request ->> 'apply_name', queue_name, source);
    UPDATE streams_catalog.apply SET source_database = source
    WHERE process_id = the_apply.process_id AND source_database IS NULL;
    INSERT INTO streams_catalog.made_queue SELECT the_apply.queue_id WHERE is_new_queue;
    INSERT INTO streams_catalog.made_process SELECT the_apply.process_id, true
    WHERE the_apply.process_id <> ALL (known);
    -- The far end's locks come before those here, which the apply may be waiting for.
    IF streams_catalog.is_remote(the_apply.process_id) AND request ->> 'scn' IS NULL THEN
        PERFORM streams_catalog.make_far_schema(the_apply.process_id);
        PERFORM streams_catalog.postpone_foreign_keys(the_apply.process_id,
                                                      streams_catalog.scopes_from(request -> 'tables'));
    END IF;
    FOR statement IN
        SELECT streams_catalog.rule_statements(
            CASE WHEN the_apply.rule_set_id IS NOT NULL OR NOT EXISTS (
                SELECT FROM streams_catalog.made_process WHERE process_id = the_apply.process_id AND awaits_start)
            THEN the_apply END,
            CASE WHEN request ? 'is_repair' THEN streams_catalog.scopes_from(request -> 'set_up') ELSE scopes END,
            (request -> 'include_ddl')::boolean, 'rules',
            format('%L, %L, %L, source_database => %L', 'apply', the_apply.name, queue_name, source))
    LOOP
        EXECUTE statement;
    END LOOP;
    PERFORM streams_catalog.forget_stream(the_apply, request) WHERE request ? 'is_repair';

    UPDATE streams_catalog.owed_statement SET error_message = NULL WHERE apply_id = the_apply.process_id;
    IF request ->> 'scn' IS NOT NULL THEN
        PERFORM streams_catalog.write_target(
            the_apply.process_id, 'SELECT streams_catalog.adopt_large_objects($1, $2::oid[])',
            coalesce(streams_catalog.far_schema(the_apply.process_id), source), request ->> 'large_objects')
        WHERE NOT request ? 'is_way_back';
        PERFORM streams_catalog.set_loaded_scn(the_apply.process_id, scope, (request ->> 'scn')::pg_lsn)
        FROM unnest(scopes || streams_catalog.scopes_from(request -> 'tables')) AS scope;
        DELETE FROM streams_catalog.load l USING unnest(scopes) AS scope
        WHERE apply_id = the_apply.process_id AND state = 'FAILED'
          AND streams_catalog.covers(scope, l.schema_name, l.object_name);
        RETURN the_apply.name;
    END IF;
    INSERT INTO streams_catalog.load AS l (apply_id, schema_name, object_name, is_replacement)
    SELECT DISTINCT the_apply.process_id, schema_name, object_name, request ->> 'mode' = 'RESYNC'
    FROM unnest(streams_catalog.scopes_from(request -> 'tables')
                || ARRAY(SELECT s FROM unnest(scopes) s WHERE s.object_name IS NULL AND NOT request ? 'is_repair'))
    ON CONFLICT (apply_id, schema_name, object_name) DO UPDATE
    SET state = 'LOADING', scn = NULL, is_filled = false, is_replacement = excluded.is_replacement,
        rows_inserted = NULL, rows_deleted = NULL;
    RETURN the_apply.name;
END
$$;

-- Takes the next step after an operation's tables are filled. Returns what it waits for: '' if only for the next call,
-- and NULL at the end.
CREATE FUNCTION streams_catalog.receiver_finish(request jsonb) RETURNS text LANGUAGE streams_admin AS $$
DECLARE
    the_apply streams_catalog.process := streams_catalog.managed_apply(request ->> 'apply_name');
    is_unstarted boolean := the_apply.status = 'DISABLED' AND EXISTS (
        SELECT FROM streams_catalog.made_process WHERE process_id = the_apply.process_id AND awaits_start);
    loaded record;
    failures text;
BEGIN
    SELECT min(scn) AS oldest, max(scn) AS newest INTO loaded FROM streams_catalog.load
    WHERE apply_id = the_apply.process_id AND state = 'DONE' AND object_name IS NOT NULL;
    IF streams_catalog.run_phase(the_apply, 'BEFORE ROWS', 200)
        OR streams_catalog.run_phase(the_apply, 'AFTER ROWS', 20) THEN
        RETURN '';
    END IF;
    -- Tables agree with each other if they are of one snapshot, or once the apply has passed the newest.
    IF is_unstarted AND loaded.oldest IS NOT DISTINCT FROM loaded.newest OR loaded.newest IS NULL
       OR loaded.newest <= (SELECT min(scn) FROM streams_catalog.subscription
           WHERE process_id = the_apply.process_id) THEN
        IF streams_catalog.run_phase(the_apply, 'FOREIGN KEY', CASE WHEN is_unstarted THEN 50 ELSE 1 END) THEN
            RETURN '';
        END IF;
    ELSIF NOT is_unstarted AND EXISTS (SELECT FROM streams_catalog.owed_statement
                                       WHERE apply_id = the_apply.process_id AND phase = 'FOREIGN KEY') THEN
        RETURN format('apply %s to reach SCN %s, so that foreign keys can be checked', the_apply.name, loaded.newest);
    END IF;
    IF is_unstarted THEN
        UPDATE streams_catalog.made_process SET awaits_start = false WHERE process_id = the_apply.process_id;
        PERFORM streams_catalog.start_process(the_apply);
        RETURN '';
    END IF;

    SELECT string_agg(error_message, E'\n' ORDER BY statement_id) INTO failures
    FROM streams_catalog.owed_statement s LEFT JOIN streams_catalog.load USING (load_id)
    WHERE s.apply_id = the_apply.process_id AND (load_id IS NULL OR state = 'DONE');
    IF failures IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'the stream runs, but some definitions could not be made: ' || failures,
            HINT = 'Fix the cause, or make the objects by hand, and repeat the call.';
    END IF;
    RETURN NULL;
END
$$;

-- Sets up the way back, unless it is there. Returns what that waits for; NULL once it is at work.
CREATE FUNCTION streams_catalog.receiver_lead_back(request jsonb, is_first boolean) RETURNS text
LANGUAGE streams_admin AS $$
DECLARE
    the_apply streams_catalog.process := streams_catalog.managed_apply(request ->> 'apply_name');
    link text := streams_catalog.link_back(request ->> 'source_database');
BEGIN
    IF link IS NULL THEN
        RAISE connection_failure USING MESSAGE = format('no database link leads back to %s',
            request ->> 'source_database');
    ELSIF is_first THEN
        PERFORM streams_catalog.maintain(streams_catalog.scopes_from(request -> 'scopes'), jsonb_build_object(
            'destination_database', link, 'instantiation', 'none', 'include_ddl', request -> 'include_ddl',
            'is_way_back', true));
        RETURN '';
    END IF;
    RETURN streams_catalog.copy_obstacle(link);
END
$$;

-- Undoes what the source's set-up made here. Finished tables stay; half-filled ones are emptied. Returns the
-- requests that undo, at the source, the way back.
CREATE FUNCTION streams_catalog.receiver_remove(request jsonb) RETURNS jsonb LANGUAGE streams_admin AS $$
DECLARE
    source text := request ->> 'source_database';
    queue streams_catalog.queue := streams_catalog.existing_queue(request ->> 'apply_queue_name', 'apply_queue_name');
    the_apply streams_catalog.process;
    key text;
BEGIN
    PERFORM streams_catalog.check_is_administrator();
    FOR the_apply IN
        SELECT p.* FROM streams_catalog.process p JOIN streams_catalog.apply USING (process_id)
        WHERE queue_id = queue.queue_id AND source_database = source AND (name = request ->> 'apply_name') IS NOT FALSE
    LOOP
        PERFORM streams_catalog.managed_apply(the_apply.name);
        -- A crash takes back what the apply had not flushed.
        IF (SELECT max(scn) FROM streams_catalog.subscription WHERE process_id = the_apply.process_id)
           < (request ->> 'delivered_scn')::pg_lsn THEN
            PERFORM streams_catalog.refuse_removal(
                streams_catalog.global_name(), streams_catalog.label(the_apply) || ' has fallen behind again');
        END IF;
        PERFORM streams_catalog.give_up_load(load_id) FROM streams_catalog.load WHERE apply_id = the_apply.process_id;
        UPDATE streams_catalog.owed_statement SET statement = statement || ' NOT VALID'
        WHERE apply_id = the_apply.process_id AND phase = 'FOREIGN KEY' AND statement ~ '^ALTER TABLE'
          AND statement !~ 'NOT VALID$|; COMMENT ON';
        PERFORM streams_catalog.run_owed(owed) FROM (
            SELECT s AS owed FROM streams_catalog.owed_statement s WHERE apply_id = the_apply.process_id
            ORDER BY statement_id) AS ordered;
        DELETE FROM streams_catalog.load WHERE apply_id = the_apply.process_id;
        CONTINUE WHEN (request -> 'keeps_stream')::boolean
                      OR the_apply.process_id NOT IN (SELECT process_id FROM streams_catalog.made_process);
        key := (SELECT source_database FROM streams_catalog.keyed_apply WHERE process_id = the_apply.process_id);
        PERFORM streams_catalog.drop_made_process('APPLY', the_apply.name, (request -> 'force') = 'true');
        DELETE FROM streams_catalog.instantiation
        WHERE source_database = key
          AND NOT EXISTS (SELECT FROM streams_catalog.keyed_apply WHERE source_database = key);
    END LOOP;
    -- A queue that stays must not keep the stream's position, or a new set-up would meet a gap.
    DELETE FROM streams_catalog.lane l
    WHERE queue_id = queue.queue_id AND source_database = source AND capture_id IS NULL
      AND NOT (request -> 'keeps_stream')::boolean
      AND NOT EXISTS (SELECT FROM streams_catalog.subscription s WHERE s.lane_id = l.lane_id);
    PERFORM streams_catalog.drop_made_queue(queue.queue_id) WHERE NOT (request -> 'keeps_stream')::boolean;
    RETURN to_jsonb(ARRAY(
        SELECT streams_catalog.remove_set_up(d) - 'bi_directional'
        FROM streams_catalog.destination d JOIN streams_catalog.propagation ON process_id = propagation_id
        WHERE (request -> 'bi_directional')::boolean AND destination_database = source));
END
$$;

CREATE FUNCTION streams_catalog.drop_made_process(kind text, name text, discards_errors boolean DEFAULT false)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    -- The lock keeps an apply from queuing another error.
    dropped streams_catalog.process := streams_catalog.own_process(kind, name);
BEGIN
    PERFORM streams_catalog.remove_error(error_id) FROM streams_catalog.apply_error
    WHERE discards_errors AND process_id = dropped.process_id;
    PERFORM streams_catalog.drop_process(dropped, drop_unused_rule_sets => true, warns => false);
END
$$;

CREATE FUNCTION streams_catalog.drop_made_queue(dropped_id int) RETURNS void LANGUAGE sql AS $$
    SELECT streams_adm.remove_queue(streams_catalog.full_name(owner, name), cascade => true)
    FROM streams_catalog.queue JOIN streams_catalog.made_queue USING (queue_id)
    WHERE queue_id = dropped_id AND NOT EXISTS (
        SELECT FROM streams_catalog.process LEFT JOIN streams_catalog.propagation USING (process_id)
        WHERE dropped_id IN (process.queue_id, local_queue_id))
$$;
