-- At the source: turning a call into queues, processes, rules and an operation for a worker.

-- The parts of a stream: their names, and the rows of those that exist.
CREATE TYPE streams_catalog.stream_plan AS (
    queue_name text, capture_name text, propagation_name text, apply_queue_name text,
    capture streams_catalog.process, propagation streams_catalog.process);

CREATE FUNCTION streams_catalog.process_named(kind text, wanted text) RETURNS streams_catalog.process
STABLE LANGUAGE sql AS $$
    SELECT * FROM streams_catalog.process WHERE streams_type = kind AND name = wanted
$$;

CREATE FUNCTION streams_catalog.maintained_scopes(propagation int, before_operation int DEFAULT NULL)
RETURNS streams_catalog.scope[] STABLE LANGUAGE sql AS $$
    SELECT ARRAY(SELECT scope FROM streams_catalog.operation, unnest(scopes) AS scope
                 WHERE propagation_id = propagation AND (operation_id < before_operation) IS NOT FALSE)
$$;

-- Chooses the queues, the capture and the propagation. An omitted name comes from the objects that the caller named,
-- else from an earlier set-up over the link, else from the defaults.
CREATE FUNCTION streams_catalog.plan_stream(options jsonb) RETURNS streams_catalog.stream_plan LANGUAGE plpgsql AS $$
DECLARE
    source text := streams_catalog.source_name(options);
    stem text := streams_catalog.name_stem(source);
    link text := options ->> 'link_name';
    plan streams_catalog.stream_plan;
    queue streams_catalog.queue;
    far streams_catalog.propagation;
BEGIN
    plan.capture := streams_catalog.process_named('CAPTURE', options ->> 'capture_name');
    plan.propagation := streams_catalog.process_named('PROPAGATION', coalesce(options ->> 'propagation_name', (
        SELECT min(name) FROM streams_catalog.destination d JOIN streams_catalog.process ON process_id = propagation_id
        WHERE link_name = link AND d.owner = streams_catalog.caller()
          AND source = (SELECT source_database FROM streams_catalog.capture c WHERE c.process_id = capture_id)
          AND (capture_id = (plan.capture).process_id OR NOT options ?| '{capture_name, capture_queue_name}'))));
    SELECT * INTO far FROM streams_catalog.propagation WHERE process_id = (plan.propagation).process_id;
    IF FOUND AND coalesce(far.link_name,
                          (SELECT min(link_name) FROM streams_catalog.remote_sender WHERE process_id = far.process_id),
                          CASE WHEN options ? 'remote_apply' THEN link
                              ELSE streams_catalog.global_name() END) <> link THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('propagation %s does not use database link %s', (plan.propagation).name, link),
            HINT = 'Pass the link that dba_propagation shows for it, or another propagation_name.';
    END IF;
    plan.apply_queue_name := coalesce(options ->> 'apply_queue_name', CASE WHEN FOUND THEN concat_ws(
        '.', '"' || far.destination_queue_owner || '"', '"' || far.destination_queue_name || '"') END);

    plan.queue_name := coalesce(options ->> 'capture_queue_name', (
        SELECT streams_catalog.full_name(owner, name) FROM streams_catalog.queue
        WHERE queue_id = coalesce((plan.capture).queue_id, (plan.propagation).queue_id)), stem || '$CAPQ');
    queue := streams_catalog.existing_queue(plan.queue_name, 'capture_queue_name');
    plan.capture_name := coalesce(options ->> 'capture_name', (
        SELECT name FROM streams_catalog.process p WHERE streams_type = 'CAPTURE' AND queue_id = queue.queue_id
        ORDER BY process_id IN (SELECT capture_id FROM streams_catalog.destination
                                WHERE propagation_id = far.process_id) DESC, process_id LIMIT 1),
        CASE WHEN (streams_catalog.process_named('CAPTURE', stem || '$CAP')).name IS NULL THEN stem || '$CAP' END);
    plan.capture := streams_catalog.process_named('CAPTURE', plan.capture_name);
    plan.propagation_name := coalesce(options ->> 'propagation_name', (plan.propagation).name);
    PERFORM streams_catalog.check_manages(plan.capture), streams_catalog.check_manages(plan.propagation);
    PERFORM streams_catalog.check_source(format('"%s"', source), (plan.capture).name)
    WHERE (plan.capture).name IS NOT NULL;
    IF queue.queue_id IS DISTINCT FROM coalesce((plan.capture).queue_id, queue.queue_id)
       OR queue.queue_id IS DISTINCT FROM coalesce((plan.propagation).queue_id, queue.queue_id) THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('the capture and the propagation do not both use queue %s', plan.queue_name),
            HINT = 'Leave out capture_queue_name, or name other processes.';
    END IF;
    RETURN plan;
END
$$;

-- Whether the call names a propagation that was made by hand.
CREATE FUNCTION streams_catalog.keeps_rules(plan streams_catalog.stream_plan, options jsonb) RETURNS boolean
STABLE LANGUAGE sql AS $$
    SELECT options ? 'propagation_name' AND (plan.propagation).name IS NOT NULL
       AND NOT EXISTS (SELECT FROM streams_catalog.made_process WHERE process_id = (plan.propagation).process_id)
$$;

-- The public calls that make the source's half of the stream.
CREATE FUNCTION streams_catalog.source_script(
    plan streams_catalog.stream_plan, scopes streams_catalog.scope[], options jsonb)
RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    include_ddl boolean := options -> 'include_ddl';
    source text := format('"%s"', streams_catalog.source_name(options));
    -- Whether the apply's queue is in this database.
    is_inward boolean := options ->> 'link_name' = streams_catalog.global_name() OR options ? 'remote_apply';
BEGIN
    IF (streams_catalog.existing_queue(plan.queue_name, 'capture_queue_name')).name IS NULL
       OR options ? 'capture_queue_user' THEN
        RETURN NEXT format('SELECT streams_adm.set_up_queue(%L, NULL, %L, %L);',
                           options ->> 'capture_queue_table', plan.queue_name, options ->> 'capture_queue_user');
    END IF;
    RETURN QUERY
    SELECT format('SELECT streams_adm.set_up_queue(%L, NULL, %L);', options ->> 'apply_queue_table',
                  plan.apply_queue_name)
    WHERE is_inward AND (streams_catalog.existing_queue(plan.apply_queue_name, 'apply_queue_name')).name IS NULL
    UNION ALL
    SELECT format('SELECT capture_adm.create_capture(%L, %L, source_database => %L, use_database_link => true);',
                  plan.queue_name, plan.capture_name, source)
    WHERE options ? 'downstream_link' AND (plan.capture).name IS NULL;
    RETURN QUERY
    SELECT format('SELECT capture_adm.prepare_%s_instantiation(%s);', streams_catalog.scope_level(scope),
                  concat_ws(', ', quote_literal(streams_catalog.scope_name(scope)), quote_literal('ALL')))
    FROM unnest(scopes) AS scope
    WHERE (options -> 'bi_directional')::boolean OR options ? 'is_way_back';
    RETURN QUERY SELECT streams_catalog.rule_statements(
        plan.capture, scopes, include_ddl, 'rules',
            format('%L, %L, %L', 'capture', plan.capture_name, plan.queue_name));
    IF NOT streams_catalog.keeps_rules(plan, options) THEN
        RETURN QUERY SELECT streams_catalog.rule_statements(
            plan.propagation, scopes, include_ddl, 'propagation_rules',
            format('%L, %L, %L, source_database => %L', plan.propagation_name, plan.queue_name,
                   concat(plan.apply_queue_name, CASE WHEN NOT is_inward
                          THEN format('@"%s"', options ->> 'link_name') END),
                   streams_catalog.source_name(options)));
    END IF;
END
$$;

CREATE FUNCTION streams_catalog.warn_of_late_start(awaited text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    RAISE WARNING 'the stream cannot begin before %', awaited
        USING HINT = 'Keep the tables'' writers stopped until streams_adm.wait_for_sync has returned.';
END
$$;

-- With nothing copied, a new capture must have every commit from the call on, so it begins at a build. That cannot be
-- made behind an open transaction, and the call does not wait long for one.
CREATE FUNCTION streams_catalog.build_at_once() RETURNS pg_lsn LANGUAGE plpgsql AS $$
DECLARE
    began timestamptz := clock_timestamp();
    bound xid := streams_catalog.next_transaction();
    blocker text := CASE WHEN pg_current_xact_id_if_assigned() IS NOT NULL THEN 'this transaction' END;
BEGIN
    WHILE blocker IS NULL LOOP
        IF streams_catalog.transaction_before(bound) IS NULL THEN
            RETURN capture_adm.build();
        ELSIF clock_timestamp() > began + '2 s' THEN
            blocker := streams_catalog.transaction_before(bound);
        END IF;
        PERFORM streams_catalog.pause(began);
    END LOOP;
    PERFORM streams_catalog.warn_of_late_start('the end of ' || blocker);
    RETURN NULL;
END
$$;

-- Returns the name of the stream's apply over a link, which is made unless its queue has one.
CREATE FUNCTION streams_catalog.build_remote_apply(queue_name text, options jsonb) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    source text := streams_catalog.source_name(options);
    chosen text := (
        SELECT min(name) FROM streams_catalog.process JOIN streams_catalog.apply USING (process_id)
        JOIN streams_catalog.remote_apply USING (process_id)
        WHERE queue_id = (streams_catalog.existing_queue(queue_name, 'apply_queue_name')).queue_id
          AND (source_database, link_name) = (source, options ->> 'link_name')
          AND (name = options ->> 'apply_name') IS NOT FALSE);
BEGIN
    IF chosen IS NULL THEN
        chosen := coalesce(options ->> 'apply_name', streams_catalog.generate_name('APPLY$_'));
        PERFORM apply_adm.create_apply(queue_name, format('"%s"', chosen), source_database => format('"%s"', source),
                                       apply_database_link => format('"%s"', options ->> 'link_name'));
        INSERT INTO streams_catalog.made_process
        SELECT (streams_catalog.process_named('APPLY', chosen)).process_id, true;
    END IF;
    RETURN chosen;
END
$$;

-- Makes or extends the source's half of the stream, and returns its row, locked. A new capture starts at `fork`,
-- if that is given.
CREATE FUNCTION streams_catalog.build_stream(
    plan streams_catalog.stream_plan, scopes streams_catalog.scope[], options jsonb, fork pg_lsn)
RETURNS streams_catalog.destination LANGUAGE plpgsql AS $$
DECLARE
    known_queues int[] := ARRAY(SELECT queue_id FROM streams_catalog.queue);
    is_new_capture boolean := (plan.capture).name IS NULL;
    known int[] := ARRAY(SELECT process_id FROM streams_catalog.process);
    statement text;
    capture streams_catalog.process;
    propagation streams_catalog.process;
    result streams_catalog.destination;
BEGIN
    FOR statement IN SELECT streams_catalog.source_script(plan, scopes, options) LOOP
        EXECUTE statement;
    END LOOP;
    capture := streams_catalog.own_process('CAPTURE', plan.capture_name);
    propagation := streams_catalog.own_process('PROPAGATION', plan.propagation_name);
    INSERT INTO streams_catalog.made_queue
    SELECT id FROM streams_catalog.propagation p, unnest(ARRAY[capture.queue_id, p.local_queue_id]) AS id
    WHERE p.process_id = propagation.process_id AND id <> ALL (known_queues) AND id IS NOT NULL ON CONFLICT DO NOTHING;
    PERFORM streams_catalog.pin_global_name();
    INSERT INTO streams_catalog.made_process SELECT id FROM unnest(ARRAY[capture.process_id, propagation.process_id]) id
    WHERE id <> ALL (known);
    IF is_new_capture AND fork IS NOT NULL THEN
        UPDATE streams_catalog.capture c SET start_scn = fork, source_slot = streams_catalog.slot_reaching_back(fork)
        WHERE c.process_id = capture.process_id;
        PERFORM capture_adm.drop_build(fork) WHERE options ->> 'mode' = 'NONE';
    END IF;
    PERFORM capture_adm.start_capture(capture.name) WHERE capture.status = 'DISABLED';

    INSERT INTO streams_catalog.destination AS d (propagation_id, capture_id, link_name, owner, apply_name)
    VALUES (propagation.process_id, capture.process_id, options ->> 'link_name', streams_catalog.caller(),
            CASE WHEN options ? 'remote_apply' THEN streams_catalog.build_remote_apply(plan.apply_queue_name, options)
                 ELSE options ->> 'apply_name' END)
    ON CONFLICT (propagation_id) DO UPDATE SET capture_id = excluded.capture_id
    RETURNING * INTO result;
    PERFORM streams_catalog.check_may_act_as(result.owner);
    RETURN result;
END
$$;

-- Gives a destination's operations a worker, or has the one that failed try again.
CREATE FUNCTION streams_catalog.employ_worker(target streams_catalog.destination) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    WITH worker AS (
        INSERT INTO streams_catalog.process (streams_type, name, queue_id, run_as, status, owner)
        SELECT 'INSTANTIATION', streams_catalog.generate_name(target.link_name || '$COPY'), queue_id, target.owner,
               'ENABLED', target.owner
        FROM streams_catalog.process WHERE process_id = target.propagation_id AND target.worker_id IS NULL
        RETURNING process_id)
    UPDATE streams_catalog.destination SET worker_id = process_id FROM worker
    WHERE propagation_id = target.propagation_id;
    PERFORM streams_catalog.set_status(p, 'ENABLED'), streams_catalog.clear_failures(process_id)
    FROM streams_catalog.process p WHERE process_id = target.worker_id AND (status <> 'ENABLED' OR failures > 0);
END
$$;

CREATE FUNCTION streams_catalog.dismiss_worker() RETURNS trigger LANGUAGE streams_admin AS $$
BEGIN
    DELETE FROM streams_catalog.process WHERE process_id = OLD.worker_id;
    RETURN NULL;
END
$$;
CREATE TRIGGER dismiss_worker AFTER DELETE ON streams_catalog.destination
    FOR EACH ROW EXECUTE FUNCTION streams_catalog.dismiss_worker();

CREATE FUNCTION streams_catalog.note_table(
    operation streams_catalog.operation, listed streams_catalog.listed_table)
RETURNS int LANGUAGE sql AS $$
    INSERT INTO streams_catalog.table_copy AS c
        (propagation_id, operation_id, relation, members, schema_name, object_name, pages)
    VALUES (operation.propagation_id, operation.operation_id, listed.relation, listed.members::regclass[],
            listed.schema_name, listed.object_name, listed.pages)
    ON CONFLICT (propagation_id, schema_name, object_name) DO UPDATE
    SET (operation_id, relation, pages) = (excluded.operation_id, excluded.relation, excluded.pages),
        members = ARRAY(SELECT unnest(excluded.members)
                        UNION SELECT unnest(c.members) WHERE c.status IN ('PENDING', 'COPYING')),
        (status, rows_copied, bytes_copied, pages_copied, scn, waiting_for, error_message, rows_inserted, rows_deleted)
            = (DEFAULT, DEFAULT, DEFAULT, DEFAULT, NULL, NULL, NULL, NULL, NULL)
    RETURNING copy_id
$$;

-- The propagation waits until the worker has told the destination what to do with the new changes.
CREATE FUNCTION streams_catalog.add_operation(
    target streams_catalog.destination, scopes streams_catalog.scope[], tables streams_catalog.listed_table[],
    options jsonb, scn pg_lsn)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    added streams_catalog.operation;
BEGIN
    INSERT INTO streams_catalog.operation (propagation_id, scopes, mode, options, scn)
    VALUES (target.propagation_id, scopes, options ->> 'mode', options, scn) RETURNING * INTO added;
    PERFORM streams_catalog.note_table(added, listed) FROM unnest(tables) AS listed;
    PERFORM streams_catalog.set_status(p, 'DISABLED') FROM streams_catalog.process p
    WHERE process_id = target.propagation_id AND status = 'ENABLED';
    IF FOUND THEN
        UPDATE streams_catalog.destination SET is_paused = true WHERE propagation_id = target.propagation_id;
    END IF;
END
$$;
CREATE TRIGGER announce_change AFTER INSERT ON streams_catalog.operation
    FOR EACH ROW EXECUTE FUNCTION streams_catalog.announce_change();

-- The sides are equal as of the call's commit. This runs after the capture's new rules have been dated.
CREATE FUNCTION streams_catalog.date_operation() RETURNS trigger LANGUAGE streams_admin AS $$
BEGIN
    UPDATE streams_catalog.operation SET scn = streams_catalog.flush_wal() WHERE operation_id = NEW.operation_id;
    RETURN NULL;
END
$$;
CREATE CONSTRAINT TRIGGER date_operation AFTER INSERT ON streams_catalog.operation
    INITIALLY DEFERRED FOR EACH ROW WHEN (NEW.mode = 'NONE' AND NOT NEW.options ? 'downstream_link')
    EXECUTE FUNCTION streams_catalog.date_operation();
