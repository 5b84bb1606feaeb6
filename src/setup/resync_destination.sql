-- The streams_adm package: resync_destination.
--
-- After a gap nothing of the old stream can be trusted. So the propagation begins again at the present, the destination
-- forgets its position, and every table is resynced. The operation differs from resync_table's in sending and writing
-- only the rows that differ.

-- Whether a capture's slot cannot deliver. If so, it locks the capture, so that the answer stays true.
--
-- Only a downstream capture that runs can tell whether its slot can. One that does not run gets a new slot anyway, if
-- nobody but the repaired propagation reads it.
CREATE FUNCTION streams_catalog.needs_new_slot(renewed int, repaired int) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM streams_catalog.process p JOIN streams_catalog.capture c USING (process_id)
    LEFT JOIN streams_catalog.lane ON capture_id = process_id
    LEFT JOIN streams_catalog.lane_outline AS outline USING (lane_id)
    LEFT JOIN pg_replication_slots ON slot_name = streams_catalog.slot_name(process_id)
    WHERE process_id = renewed AND (
        p.sqlstate = '55S01' OR first_scn IS NOT NULL AND CASE
            WHEN streams_catalog.is_downstream(renewed) THEN (status <> 'ENABLED' OR failures > 0) AND NOT EXISTS (
                SELECT FROM streams_catalog.subscription s WHERE s.lane_id = lane.lane_id AND s.process_id <> repaired)
            ELSE restart_lsn IS NULL OR wal_status = 'lost'
                 OR system_id <> (SELECT system_identifier FROM pg_control_system()) END)
    FOR UPDATE OF p, c;
    RETURN FOUND;
END
$$;

-- After a new slot, the capture's other destinations report their gap.
CREATE FUNCTION streams_catalog.renew_capture(renewed int, repaired int) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF streams_catalog.needs_new_slot(renewed, repaired) THEN
        DELETE FROM streams_catalog.split WHERE capture_id = renewed;
        DELETE FROM streams_catalog.lane WHERE capture_id = renewed;
        DELETE FROM streams_catalog.checkpoint WHERE process_id = renewed;
        DELETE FROM streams_catalog.lone_stretch WHERE process_id = renewed;
        UPDATE streams_catalog.downstream SET (published, synced_time) = (NULL, NULL) WHERE process_id = renewed;
        -- This dates the present rules from the beginning of WAL, which may be another server's.
        UPDATE streams_catalog.capture
        SET (first_scn, start_scn, source_slot, drained_scn, resumed_scn, backdates_rules) = (NULL, NULL, NULL,
                                                                                              NULL, NULL, false)
        WHERE process_id = renewed;
        PERFORM streams_catalog.set_status(p, 'DISABLED') FROM streams_catalog.process p WHERE process_id = renewed;
    END IF;
    PERFORM capture_adm.start_capture(name) FROM streams_catalog.process
    WHERE process_id = renewed AND status <> 'ENABLED';
END
$$;

CREATE FUNCTION streams_catalog.restart_stream(target streams_catalog.destination, start pg_lsn) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM streams_catalog.split WHERE process_id = target.propagation_id AND cloned_capture_id IS NOT NULL;
    PERFORM streams_catalog.renew_capture(target.capture_id, target.propagation_id),
            streams_catalog.subscribe_missing();
    -- The slot may have passed `start` meanwhile.
    PERFORM streams_catalog.suspend_queue_release();
    UPDATE streams_catalog.subscription s SET (scn, start_scn) = (greatest(start, held.scn), greatest(start, held.scn))
    FROM streams_catalog.lane JOIN streams_catalog.lane_start AS held USING (lane_id)
    WHERE process_id = target.propagation_id AND s.lane_id = lane.lane_id AND capture_id = target.capture_id;
    -- Shared memory takes a subscriber's position from the catalog only for a new lane.
    UPDATE streams_catalog.lane SET incarnation = DEFAULT WHERE capture_id = target.capture_id;
    PERFORM propagation_adm.start_propagation(name) FROM streams_catalog.process
    WHERE process_id = target.propagation_id AND status <> 'ENABLED';
END
$$;

-- After a gap, a downstream capture's link may lead to another server.
CREATE FUNCTION streams_catalog.find_primary_again(capture_id int) RETURNS void LANGUAGE sql AS $$
    UPDATE streams_catalog.downstream d SET primary_link_name = found.link
    FROM (SELECT streams_catalog.link_to_primary(link_name, run_as)
          FROM streams_catalog.downstream JOIN streams_catalog.process USING (process_id)
          WHERE process_id = capture_id) AS found (link)
    WHERE process_id = capture_id AND primary_link_name IS DISTINCT FROM found.link
$$;

-- The row for a propagation that was made by hand, which is not stored yet.
CREATE FUNCTION streams_catalog.as_destination(sender streams_catalog.process) RETURNS streams_catalog.destination
LANGUAGE plpgsql AS $$
DECLARE
    captures int[] := ARRAY(SELECT process_id FROM streams_catalog.process
                            WHERE streams_type = 'CAPTURE' AND queue_id = sender.queue_id);
BEGIN
    IF cardinality(captures) <> 1 THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('%s carries the changes of %s captures of this database, and a repair needs exactly one',
                             streams_catalog.label(sender), cardinality(captures)),
            HINT = 'Repair it by hand, as "Repairing a gap" in the guide "High availability" shows.';
    END IF;
    RETURN (sender.process_id, captures[1],
            (SELECT link_name FROM streams_catalog.senders_to(NULL) WHERE process_id = sender.process_id),
            streams_catalog.caller(), NULL::text, NULL::int, false, NULL::text);
END
$$;

-- What both the capture's and the propagation's rules name.
CREATE FUNCTION streams_catalog.ruled_scopes(target streams_catalog.destination) RETURNS streams_catalog.scope[]
STABLE LANGUAGE sql AS $$
    WITH named AS MATERIALIZED (
        SELECT DISTINCT process_id, (schema_name, object_name)::streams_catalog.scope AS scope
        FROM streams_catalog.effective_rule
        WHERE process_id IN (target.capture_id, target.propagation_id) AND NOT is_negative
          AND rule_type IS DISTINCT FROM 'DDL')
    SELECT ARRAY(
        SELECT scope FROM named GROUP BY scope HAVING count(*) = 2
        UNION
        SELECT narrow.scope FROM named narrow JOIN named wide ON wide.process_id <> narrow.process_id
        WHERE (wide.scope).object_name IS NULL
          AND streams_catalog.covers(wide.scope, (narrow.scope).schema_name, (narrow.scope).object_name))
$$;

-- Rows cannot be repaired in a table that lacks a column or a partition. Other differences are only told. A missing
-- table is made.
CREATE FUNCTION streams_catalog.report_definitions(terms jsonb, findings text[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    found record;
BEGIN
    SELECT string_agg(format('%s %s: %s', object_type, object_name, left(difference, 200)), E'\n'
                      ORDER BY place) AS words,
           string_agg(advice, E'\n' ORDER BY place) AS statements,
           bool_or(object_type IN ('table', 'table column')
                     AND difference = 'is missing at the destination') AS is_refusal
    INTO found
    FROM streams_catalog.without_partitions_of_missing(terms,
                                                       ARRAY(SELECT streams_catalog.definition_differences(terms)))
    WHERE object_type <> 'role'
      AND ((object_type, difference) <> ('table', 'is missing at the destination') OR advice ~ 'PARTITION OF')
      AND difference !~ '^its (owner|privileges)';
    IF findings <> '{}' OR found.is_refusal THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format(E'cannot repair the stream to %s:\n- %s', terms ->> 'link', array_to_string(
                findings || CASE WHEN found.is_refusal THEN string_to_array(found.words, E'\n') END, E'\n- ')),
            HINT = concat('Nothing has been changed. Fix these and repeat the call.',
                          CASE WHEN found.is_refusal THEN E'\n' || found.statements END);
    ELSIF found.words IS NOT NULL THEN
        RAISE WARNING E'definitions differ at %, and stay so:\n%', terms ->> 'link',
            found.words USING HINT = found.statements;
    END IF;
END
$$;

CREATE FUNCTION streams_catalog.begin_repair(sender streams_catalog.process) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    target streams_catalog.destination :=
        (SELECT d FROM streams_catalog.destination d WHERE propagation_id = sender.process_id);
    source streams_catalog.source;
    start pg_lsn;
    -- A copy that has not made its definitions yet goes on as it is.
    unstarted int[] := ARRAY(
        SELECT operation_id FROM streams_catalog.operation
        WHERE propagation_id = sender.process_id AND mode IN ('SINGLE_SCN', 'ONE_BY_ONE', 'DDL_ONLY')
          AND step IN ('PREPARE', 'DEFINE'));
    set_up streams_catalog.scope[] := ARRAY(
        SELECT unnest(o.scopes) FROM streams_catalog.operation o
        WHERE propagation_id = sender.process_id AND mode <> 'RESYNC' AND operation_id <> ALL (unstarted));
    options jsonb;
    answer jsonb;
    terms jsonb;
    shapes jsonb;
    named streams_catalog.scope[];
    scopes streams_catalog.scope[];
    gone streams_catalog.scope[];
    left_out streams_catalog.scope[];
    tables streams_catalog.listed_table[];
BEGIN
    PERFORM streams_catalog.check_manages(sender);
    IF target.propagation_id IS NULL THEN
        target := streams_catalog.as_destination(sender);
    END IF;
    PERFORM streams_catalog.check_may_act_as(target.owner);
    PERFORM streams_catalog.find_primary_again(target.capture_id);
    source := streams_catalog.source_of(target.capture_id);
    -- Before the tables are listed, so that any other arrives with the stream.
    start := streams_catalog.present_scn(source);
    options := jsonb_build_object('parallelism', 4, 'include_ddl', false) || coalesce(
        (SELECT o.options - '{is_way_back, defers_sequences}'::text[] FROM streams_catalog.operation o
         WHERE propagation_id = sender.process_id
         ORDER BY o.options -> 'include_ddl' DESC, operation_id DESC LIMIT 1), '{}')
        || streams_catalog.source_options(target.capture_id) || (SELECT jsonb_build_object(
                'mode', 'RESYNC', 'is_repair', true, 'bi_directional', false, 'link_name', target.link_name,
                'apply_name', target.apply_name, 'propagation_id', process_id,
                'apply_queue_name', concat_ws('.', '"' || destination_queue_owner || '"',
                                              '"' || destination_queue_name || '"'))
            FROM streams_catalog.propagation WHERE process_id = sender.process_id);
    IF streams_catalog.has_remote_apply(target.link_name) THEN
        options := options || '{"remote_apply": true}';
    END IF;
    answer := streams_catalog.query_link(
        streams_catalog.find_receiver(target.link_name), streams_catalog.caller(),
        'SELECT streams_catalog.receiver_plan_repair($1::jsonb)',
        (options || jsonb_build_object('source_database', source.name,
                                       'is_set_up', set_up <> '{}' OR unstarted <> '{}'))::text);

    named := set_up || streams_catalog.ruled_scopes(target);
    PERFORM streams_catalog.learn_renames(target, named);
    scopes := streams_catalog.with_renamed(named, target.capture_id);
    gone := streams_catalog.missing_at(source, scopes);
    terms := streams_catalog.comparison_terms(target.link_name, sender, NULL);
    scopes := ARRAY(
        SELECT s FROM unnest(scopes) AS s EXCEPT SELECT s FROM unnest(gone) AS s
        EXCEPT SELECT s FROM streams_catalog.operation o, unnest(o.scopes) AS s WHERE operation_id = ANY (unstarted));
    terms := terms || jsonb_build_object('scopes', scopes);
    shapes := streams_catalog.table_shapes(terms);
    -- A destination that was set back may have lost the rules that a set-up gave it.
    left_out := ARRAY(
        SELECT s FROM jsonb_array_elements(shapes) AS shape,
                      jsonb_populate_record(NULL::streams_catalog.scope, shape -> 'source_name') AS s
        WHERE shape ? 'is_discarded' AND NOT (shape -> 'lacks_rule' = 'true' AND streams_catalog.any_covers(set_up, s))
        UNION ALL
        SELECT (schema_name, object_name)::streams_catalog.scope FROM streams_catalog.table_copy
        WHERE operation_id = ANY (unstarted));
    tables := ARRAY(SELECT t FROM streams_catalog.source_tables(source, scopes, left_out) AS t WHERE NOT is_left_out);
    options := options || jsonb_build_object('apply_name', answer -> 'apply_name', 'left_out', left_out,
                                             'set_up', set_up);
    terms := streams_catalog.with_left_out(terms, shapes);
    PERFORM streams_catalog.refuse_missed_renames(terms, named);
    PERFORM streams_catalog.report_definitions(
        terms || jsonb_build_object('scopes', scopes || gone),
        ARRAY(SELECT format('at %s, %s', target.link_name, jsonb_array_elements_text(answer -> 'findings'))));
    PERFORM streams_catalog.check_both_ends(scopes, tables, NULL, options);

    -- The worker may hold a snapshot that is older than the new stream.
    INSERT INTO streams_catalog.destination SELECT target.* ON CONFLICT DO NOTHING;
    UPDATE streams_catalog.destination SET apply_name = answer ->> 'apply_name' WHERE propagation_id = sender.process_id
    RETURNING * INTO target;
    DELETE FROM streams_catalog.process WHERE process_id = target.worker_id;
    DELETE FROM streams_catalog.operation WHERE propagation_id = sender.process_id AND mode = 'RESYNC';
    DELETE FROM streams_catalog.table_copy
    WHERE propagation_id = sender.process_id AND operation_id <> ALL (unstarted);
    UPDATE streams_catalog.operation
    SET step = CASE step WHEN 'COPY' THEN 'FINISH' ELSE step END, scn = CASE WHEN step <> 'DEFINE' THEN scn END
    WHERE propagation_id = sender.process_id;

    PERFORM streams_catalog.restart_stream(target, start);
    PERFORM streams_catalog.add_operation(target, scopes, tables, options, NULL);
    PERFORM streams_catalog.resume_operations(target.propagation_id);
END
$$;

CREATE FUNCTION streams_adm.resync_destination(destination_database text) RETURNS void LANGUAGE streams_admin AS $$
DECLARE
    wanted text := streams_catalog.streams_name(streams_catalog.required(destination_database, 'destination_database'));
BEGIN
    PERFORM streams_catalog.check_read_committed('resync_destination'), streams_catalog.lock_set_ups();
    IF streams_catalog.is_promoted() AND streams_catalog.is_superuser(streams_catalog.caller()) THEN
        PERFORM streams_catalog.adopt_configuration();
    END IF;
    PERFORM streams_catalog.refuse_copy('the stream to ' || wanted) WHERE EXISTS (TABLE streams_catalog.copied_process);
    PERFORM streams_catalog.begin_repair(sender)
    FROM (SELECT p AS sender FROM streams_catalog.process p JOIN streams_catalog.senders_to(wanted) USING (process_id)
          ORDER BY process_id) AS senders;
    IF NOT FOUND THEN
        RAISE undefined_object USING
            MESSAGE = format('no propagation leads from this database to %s', wanted),
            HINT = 'Call this where the capture is, with a name from dba_streams_status.db_link. Beyond a hub, '
                   'repair by hand, as "Repairing a gap" in the guide "High availability" shows.';
    END IF;
END
$$;
COMMENT ON FUNCTION streams_adm.resync_destination IS
    'After any gap: starts the stream to a destination afresh, and repairs the rows that differ there';

-- Takes the answer of receiver_count_repairs.
CREATE FUNCTION streams_catalog.note_repairs(repair int, counts jsonb) RETURNS void LANGUAGE sql AS $$
    WITH copy AS MATERIALIZED (
        SELECT copy_id, arriving.*
        FROM streams_catalog.table_copy c JOIN streams_catalog.operation USING (operation_id),
               streams_catalog.arriving_name(options, (c.schema_name, c.object_name)) AS arriving
        WHERE operation_id = repair)
    UPDATE streams_catalog.table_copy c SET (rows_inserted, rows_deleted) = (far.rows_inserted, far.rows_deleted)
    FROM copy JOIN jsonb_to_recordset(counts) AS far (schema_name text, object_name text, rows_inserted bigint,
                                                      rows_deleted bigint)
        USING (schema_name, object_name)
    WHERE c.copy_id = copy.copy_id
$$;
