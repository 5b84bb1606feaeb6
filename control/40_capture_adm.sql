-- The capture_adm package.

-- A capture reads only its own database's WAL.
CREATE FUNCTION streams_catalog.check_local_source(source_database text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM streams_catalog.refuse_unsupported(
        streams_catalog.streams_name(source_database) <> streams_catalog.global_name(),
        format('capturing source_database %s in database %s',
               streams_catalog.streams_name(source_database), streams_catalog.global_name()));
END
$$;

CREATE FUNCTION capture_adm.create_capture(
    queue_name text, capture_name text, rule_set_name text DEFAULT NULL, start_scn pg_lsn DEFAULT NULL,
    source_database text DEFAULT NULL, use_database_link boolean DEFAULT false, first_scn pg_lsn DEFAULT NULL,
    logfile_assignment text DEFAULT 'IMPLICIT', negative_rule_set_name text DEFAULT NULL,
    capture_user text DEFAULT NULL, checkpoint_retention_time numeric DEFAULT 0, start_time timestamptz DEFAULT NULL)
RETURNS void LANGUAGE streams_admin AS $$
DECLARE
    queue streams_catalog.queue := streams_catalog.own_queue(queue_name, 'queue_name');
    assignment text := streams_catalog.choice(
        coalesce(nullif(logfile_assignment, ''), 'IMPLICIT'), 'logfile_assignment', '{IMPLICIT, EXPLICIT}');
    created streams_catalog.process;
BEGIN
    PERFORM streams_catalog.refuse_unsupported(use_database_link, 'use_database_link');
    PERFORM streams_catalog.refuse_unsupported(first_scn IS NOT NULL, 'first_scn');
    PERFORM streams_catalog.refuse_unsupported(
        checkpoint_retention_time <> 0, 'a checkpoint_retention_time other than 0');
    PERFORM streams_catalog.refuse_unsupported(start_time IS NOT NULL, 'start_time');
    PERFORM streams_catalog.note_ignored(
        assignment = 'EXPLICIT', 'logfile_assignment', 'a capture reads its own server''s WAL');
    PERFORM streams_catalog.check_local_source(source_database);
    PERFORM streams_catalog.check_capture_settings();

    created := streams_catalog.create_process(
        'CAPTURE', capture_name, queue, streams_catalog.process_user(capture_user),
        rule_set_name, negative_rule_set_name);
    PERFORM streams_catalog.prepare_tables(scope, streams_catalog.local_scopes(created.negative_rule_set_id))
    FROM unnest(streams_catalog.local_scopes(created.rule_set_id)) scope;
    INSERT INTO streams_catalog.capture (process_id, source_database, start_scn)
    VALUES (created.process_id, streams_catalog.pin_global_name(), start_scn);
END
$$;
COMMENT ON FUNCTION capture_adm.create_capture IS 'Creates a stopped capture, which holds WAL from now on';

CREATE FUNCTION capture_adm.start_capture(capture_name text) RETURNS void LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.start_process(streams_catalog.own_process('CAPTURE', capture_name));
    PERFORM streams_catalog.check_capture_settings();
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
