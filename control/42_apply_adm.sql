-- The apply_adm package: the processes.

CREATE FUNCTION apply_adm.create_apply(
    queue_name text, apply_name text, rule_set_name text DEFAULT NULL, message_handler text DEFAULT NULL,
    ddl_handler text DEFAULT NULL, apply_user text DEFAULT NULL, apply_database_link text DEFAULT NULL,
    apply_tag bytea DEFAULT '\x00', apply_captured boolean DEFAULT true, precommit_handler text DEFAULT NULL,
    negative_rule_set_name text DEFAULT NULL, source_database text DEFAULT NULL)
RETURNS void LANGUAGE streams_admin AS $$
DECLARE
    queue streams_catalog.queue := streams_catalog.own_queue(queue_name, 'queue_name');
    created streams_catalog.process;
BEGIN
    PERFORM streams_catalog.refuse_unsupported(message_handler <> '', 'message_handler');
    PERFORM streams_catalog.refuse_unsupported(ddl_handler <> '', 'ddl_handler');
    PERFORM streams_catalog.refuse_unsupported(apply_database_link <> '', 'apply_database_link');
    PERFORM streams_catalog.refuse_unsupported(apply_tag IS DISTINCT FROM '\x00', 'an apply_tag other than \x00');
    PERFORM streams_catalog.refuse_unsupported(NOT apply_captured, 'apply_captured => false');
    PERFORM streams_catalog.refuse_unsupported(precommit_handler <> '', 'precommit_handler');

    created := streams_catalog.create_process(
        'APPLY', apply_name, queue, streams_catalog.process_user(apply_user), rule_set_name, negative_rule_set_name);
    INSERT INTO streams_catalog.apply (process_id, source_database)
    VALUES (created.process_id, streams_catalog.streams_name(source_database));
END
$$;
COMMENT ON FUNCTION apply_adm.create_apply IS 'Creates a stopped apply, for the changes of one source database';

CREATE FUNCTION apply_adm.start_apply(apply_name text) RETURNS void LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.start_process(streams_catalog.own_process('APPLY', apply_name));
END
$$;
COMMENT ON FUNCTION apply_adm.start_apply IS 'Starts an apply and clears its last error';

CREATE FUNCTION apply_adm.stop_apply(apply_name text, force boolean DEFAULT false)
RETURNS void LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.stop_process(streams_catalog.own_process('APPLY', apply_name));
END
$$;
COMMENT ON FUNCTION apply_adm.stop_apply IS 'Stops an apply, at once and losing nothing, with or without force';

CREATE FUNCTION apply_adm.drop_apply(apply_name text, drop_unused_rule_sets boolean DEFAULT false)
RETURNS void LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.drop_process(streams_catalog.own_process('APPLY', apply_name), drop_unused_rule_sets);
END
$$;
COMMENT ON FUNCTION apply_adm.drop_apply IS 'Drops an apply, running or not, and its progress';
