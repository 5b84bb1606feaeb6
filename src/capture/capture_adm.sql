-- The capture_adm package.

-- With no capture, the source must be this database.
CREATE FUNCTION streams_catalog.check_source(source_database text, capture_name text DEFAULT NULL) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    asked text := streams_catalog.streams_name(source_database);
    own text := (SELECT c.source_database FROM streams_catalog.capture c JOIN streams_catalog.process USING (process_id)
                 WHERE name = capture_name);
BEGIN
    IF asked <> coalesce(own, streams_catalog.global_name()) THEN
        RAISE feature_not_supported USING
            MESSAGE = format('%s cannot capture source_database %s',
                             coalesce('capture ' || capture_name,
                                      'a local capture of ' || streams_catalog.global_name()),
                             asked),
            HINT =
                'Another database needs a link of that name, and a capture that is made by streams_adm.maintain_*, or '
                   'by capture_adm.create_capture with use_database_link => true.';
    END IF;
END
$$;

CREATE FUNCTION streams_catalog.prepare_captured_tables(capture streams_catalog.process) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    excluded streams_catalog.scope[] := streams_catalog.local_scopes(capture.negative_rule_set_id, true);
BEGIN
    PERFORM streams_catalog.prepare_tables(scope, excluded, reader => capture.run_as)
    FROM unnest(streams_catalog.local_scopes(capture.rule_set_id, false)) scope
    WHERE NOT streams_catalog.is_downstream(capture.process_id);
END
$$;

CREATE FUNCTION capture_adm.create_capture(
    queue_name text, capture_name text, rule_set_name text DEFAULT NULL, start_scn pg_lsn DEFAULT NULL,
    source_database text DEFAULT NULL, use_database_link boolean DEFAULT false, first_scn pg_lsn DEFAULT NULL,
    logfile_assignment text DEFAULT 'IMPLICIT', negative_rule_set_name text DEFAULT NULL,
    capture_user text DEFAULT NULL, checkpoint_retention_time numeric DEFAULT 0, start_time timestamptz DEFAULT NULL)
RETURNS void LANGUAGE streams_admin AS $$
DECLARE
    queue streams_catalog.queue := streams_catalog.usable_queue(queue_name, 'queue_name', 'ENQUEUE');
    assignment text := streams_catalog.choice(
        coalesce(nullif(logfile_assignment, ''), 'IMPLICIT'), 'logfile_assignment', '{IMPLICIT, EXPLICIT}');
    created streams_catalog.process;
    build_slot text;
    first_start pg_lsn;
BEGIN
    PERFORM streams_catalog.note_ignored(
        assignment = 'EXPLICIT', 'logfile_assignment', 'a capture reads WAL where it is written');
    IF use_database_link THEN
        PERFORM streams_catalog.refuse_start_for_downstream(
            num_nonnulls(start_scn, first_scn, start_time, nullif(checkpoint_retention_time, 0)) > 0);
        created := streams_catalog.create_process(
            'CAPTURE', capture_name, queue, streams_catalog.process_user(capture_user), NULL, NULL);
        PERFORM streams_catalog.add_downstream(
            created, streams_catalog.streams_name(streams_catalog.required(source_database, 'source_database')));
        PERFORM capture_adm.alter_capture(capture_name, rule_set_name,
                                          negative_rule_set_name => negative_rule_set_name);
        RETURN;
    END IF;
    PERFORM streams_catalog.check_source(source_database);
    PERFORM streams_catalog.check_capture_settings();
    created := streams_catalog.create_process(
        'CAPTURE', capture_name, queue, streams_catalog.process_user(capture_user),
        rule_set_name, negative_rule_set_name);
    IF first_scn IS NOT NULL THEN
        build_slot := (streams_catalog.build_for(first_scn)).slot_name;
    END IF;
    first_start := coalesce(streams_catalog.asked_start(start_scn, start_time, build_slot), first_scn);
    PERFORM streams_catalog.check_start(first_start, start_time, first_scn, streams_catalog.label(created));
    PERFORM streams_catalog.prepare_captured_tables(created);
    INSERT INTO streams_catalog.capture (process_id, source_database, start_scn, source_slot, backdates_rules,
        retention)
    VALUES (created.process_id, streams_catalog.pin_global_name(), first_start, build_slot, build_slot IS NOT NULL,
            streams_catalog.retention_of(coalesce(checkpoint_retention_time, 0)));
END
$$;
COMMENT ON FUNCTION capture_adm.create_capture IS 'Creates a stopped capture, which holds WAL from now on';

-- The rule set that a process has after a call with these arguments.
CREATE FUNCTION streams_catalog.altered_rule_set(present_id int, new_name text, removes boolean, parameter text)
RETURNS int LANGUAGE plpgsql AS $$
DECLARE
    new_id int := streams_catalog.own_rule_set_id(new_name, parameter || '_name');
BEGIN
    IF removes AND new_id IS NOT NULL THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%1$s_name and remove_%1$s are both given', parameter), HINT = 'Leave one of the two out.';
    END IF;
    RETURN CASE WHEN removes THEN NULL ELSE coalesce(new_id, present_id) END;
END
$$;

CREATE FUNCTION capture_adm.alter_capture(
    capture_name text, rule_set_name text DEFAULT NULL, remove_rule_set boolean DEFAULT false,
    start_scn pg_lsn DEFAULT NULL, use_database_link boolean DEFAULT NULL, first_scn pg_lsn DEFAULT NULL,
    negative_rule_set_name text DEFAULT NULL, remove_negative_rule_set boolean DEFAULT false,
    capture_user text DEFAULT NULL, checkpoint_retention_time numeric DEFAULT NULL, start_time timestamptz DEFAULT NULL)
RETURNS void LANGUAGE streams_admin AS $$
DECLARE
    present streams_catalog.process := streams_catalog.own_process('CAPTURE', capture_name);
    altered streams_catalog.process := present;
BEGIN
    PERFORM streams_catalog.refuse_unsupported(
        use_database_link <> streams_catalog.is_downstream(present.process_id), 'changing use_database_link');
    PERFORM streams_catalog.refuse_start_for_downstream(
        num_nonnulls(start_scn, first_scn, start_time, nullif(checkpoint_retention_time, 0)) > 0)
    WHERE streams_catalog.is_downstream(present.process_id);
    altered.rule_set_id := streams_catalog.altered_rule_set(
        present.rule_set_id, rule_set_name, remove_rule_set, 'rule_set');
    altered.negative_rule_set_id := streams_catalog.altered_rule_set(
        present.negative_rule_set_id, negative_rule_set_name, remove_negative_rule_set, 'negative_rule_set');
    IF capture_user <> '' THEN
        altered.run_as := streams_catalog.process_user(capture_user);
    END IF;
    IF altered.rule_set_id = altered.negative_rule_set_id THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%s cannot have one rule set as both positive and negative',
                             streams_catalog.label(present)),
            HINT = 'It would discard every change. Leave one of the two out.';
    END IF;
    IF altered IS DISTINCT FROM present THEN
        PERFORM streams_catalog.check_may_act_as(altered.run_as);
        PERFORM streams_catalog.prepare_captured_tables(altered);
        UPDATE streams_catalog.process
        SET rule_set_id = altered.rule_set_id, negative_rule_set_id = altered.negative_rule_set_id,
            run_as = altered.run_as
        WHERE process_id = present.process_id;
    END IF;

    IF start_scn IS NOT NULL OR start_time IS NOT NULL THEN
        PERFORM streams_catalog.move_start(present, start_scn, start_time);
    END IF;
    IF first_scn IS NOT NULL THEN
        PERFORM streams_catalog.move_first_scn(present, first_scn);
    END IF;
    -- Last, since move_start must see the retention that the running worker has.
    UPDATE streams_catalog.capture SET retention = streams_catalog.retention_of(checkpoint_retention_time)
    WHERE process_id = present.process_id AND checkpoint_retention_time IS NOT NULL;
END
$$;
COMMENT ON FUNCTION capture_adm.alter_capture IS
    'Changes a capture''s rule sets, user, retention or start, running or not; NULL leaves a setting as it is';

CREATE FUNCTION capture_adm.start_capture(capture_name text) RETURNS void LANGUAGE streams_admin AS $$
DECLARE
    target streams_catalog.process := streams_catalog.own_process('CAPTURE', capture_name);
BEGIN
    PERFORM streams_catalog.start_process(target);
    UPDATE streams_catalog.capture SET backdates_rules = false WHERE process_id = target.process_id AND backdates_rules;
    PERFORM streams_catalog.check_capture_settings() WHERE NOT streams_catalog.is_downstream(target.process_id);
END
$$;
COMMENT ON FUNCTION capture_adm.start_capture IS 'Starts a capture and clears its last error';

CREATE FUNCTION capture_adm.stop_capture(capture_name text, force boolean DEFAULT false)
RETURNS void LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.stop_process(streams_catalog.own_process('CAPTURE', capture_name));
END
$$;
COMMENT ON FUNCTION capture_adm.stop_capture IS 'Stops a capture, at once and losing nothing, with or without force';

CREATE FUNCTION capture_adm.drop_capture(capture_name text, drop_unused_rule_sets boolean DEFAULT false)
RETURNS void LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.drop_process(streams_catalog.own_process('CAPTURE', capture_name), drop_unused_rule_sets);
END
$$;
COMMENT ON FUNCTION capture_adm.drop_capture IS 'Drops a capture, running or not, and its replication slot';
