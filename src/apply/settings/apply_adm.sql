-- The apply_adm package: the processes.

CREATE TRIGGER announce_tag AFTER UPDATE OF tag ON streams_catalog.apply
    FOR EACH ROW EXECUTE FUNCTION streams_catalog.announce_change();

CREATE FUNCTION streams_catalog.apply_tag(argument bytea) RETURNS bytea LANGUAGE plpgsql AS $$
BEGIN
    IF length(argument) > 2000 THEN
        RAISE string_data_right_truncation USING
            MESSAGE = format('apply_tag has %s bytes', length(argument)), HINT = 'A tag has at most 2000 bytes.';
    END IF;
    RETURN nullif(argument, '');
END
$$;

CREATE FUNCTION streams_catalog.refuse_with_removal(is_given boolean, removes boolean, parameter text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF is_given AND removes THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%1$s and remove_%1$s are both given', parameter), HINT = 'Leave one of the two out.';
    END IF;
END
$$;

CREATE FUNCTION apply_adm.create_apply(
    queue_name text, apply_name text, rule_set_name text DEFAULT NULL, message_handler text DEFAULT NULL,
    ddl_handler text DEFAULT NULL, apply_user text DEFAULT NULL, apply_database_link text DEFAULT NULL,
    apply_tag bytea DEFAULT '\x00', apply_captured boolean DEFAULT true, precommit_handler text DEFAULT NULL,
    negative_rule_set_name text DEFAULT NULL, source_database text DEFAULT NULL)
RETURNS void LANGUAGE streams_admin AS $$
DECLARE
    queue streams_catalog.queue := streams_catalog.usable_queue(queue_name, 'queue_name', 'DEQUEUE');
    link text := streams_catalog.apply_link(apply_database_link);
    created streams_catalog.process;
BEGIN
    PERFORM streams_catalog.refuse_unsupported(message_handler <> '', 'message_handler');
    PERFORM streams_catalog.refuse_far_code(link IS NOT NULL AND apply_tag NOT IN ('', '\x00'), 'apply_tag');
    PERFORM streams_catalog.required(source_database, 'source_database') WHERE link IS NOT NULL;
    PERFORM streams_catalog.check_no_loop(streams_catalog.streams_name(source_database),
                                          coalesce(link, streams_catalog.global_name()), link IS NOT NULL);
    PERFORM streams_catalog.refuse_unsupported(NOT apply_captured, 'apply_captured => false');

    created := streams_catalog.create_process(
        'APPLY', apply_name, queue, streams_catalog.process_user(apply_user), rule_set_name, negative_rule_set_name);
    INSERT INTO streams_catalog.apply (process_id, source_database, tag)
    VALUES (created.process_id, streams_catalog.streams_name(source_database), streams_catalog.apply_tag(apply_tag));
    PERFORM streams_catalog.make_remote(created, link) WHERE link IS NOT NULL;
    PERFORM streams_catalog.alter_apply_handler(created.process_id, 'DDL', ddl_handler, false);
    PERFORM streams_catalog.alter_apply_handler(created.process_id, 'PRECOMMIT', precommit_handler, false);
END
$$;
COMMENT ON FUNCTION apply_adm.create_apply IS 'Creates a stopped apply, for the changes of one source database';

CREATE FUNCTION apply_adm.alter_apply(
    apply_name text, rule_set_name text DEFAULT NULL, remove_rule_set boolean DEFAULT false,
    message_handler text DEFAULT NULL, remove_message_handler boolean DEFAULT false,
    ddl_handler text DEFAULT NULL, remove_ddl_handler boolean DEFAULT false, apply_user text DEFAULT NULL,
    apply_tag bytea DEFAULT NULL, remove_apply_tag boolean DEFAULT false,
    precommit_handler text DEFAULT NULL, remove_precommit_handler boolean DEFAULT false,
    negative_rule_set_name text DEFAULT NULL, remove_negative_rule_set boolean DEFAULT false)
RETURNS void LANGUAGE streams_admin AS $$
DECLARE
    altered streams_catalog.process := streams_catalog.own_process('APPLY', apply_name);
    new_tag bytea := streams_catalog.apply_tag(apply_tag);
    positive_id int := streams_catalog.altered_rule_set(
        altered.rule_set_id, rule_set_name, remove_rule_set, 'rule_set');
    negative_id int := streams_catalog.altered_rule_set(
        altered.negative_rule_set_id, negative_rule_set_name, remove_negative_rule_set, 'negative_rule_set');
    new_user regrole := CASE WHEN apply_user <> '' THEN streams_catalog.process_user(apply_user)
                             ELSE altered.run_as END;
BEGIN
    PERFORM streams_catalog.refuse_unsupported(message_handler <> '', 'message_handler');
    PERFORM streams_catalog.refuse_with_removal(new_tag IS NOT NULL, remove_apply_tag, 'apply_tag');
    PERFORM streams_catalog.refuse_far_code(
        new_tag IS NOT NULL AND streams_catalog.is_remote(altered.process_id), 'apply_tag');
    PERFORM streams_catalog.check_may_act_as(new_user);
    IF positive_id = negative_id THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('apply %s cannot have one rule set as both positive and negative', altered.name),
            HINT = 'It would discard every change. Leave one of the two out.';
    END IF;

    UPDATE streams_catalog.process SET rule_set_id = positive_id, negative_rule_set_id = negative_id
    WHERE process_id = altered.process_id;
    UPDATE streams_catalog.process SET run_as = new_user WHERE process_id = altered.process_id AND run_as <> new_user;
    IF new_tag IS NOT NULL OR remove_apply_tag THEN
        UPDATE streams_catalog.apply SET tag = new_tag WHERE process_id = altered.process_id;
    END IF;
    PERFORM streams_catalog.alter_apply_handler(altered.process_id, 'DDL', ddl_handler, remove_ddl_handler);
    PERFORM streams_catalog.alter_apply_handler(
        altered.process_id, 'PRECOMMIT', precommit_handler, remove_precommit_handler);
END
$$;
COMMENT ON FUNCTION apply_adm.alter_apply IS
    'Changes an apply''s rule sets, user, tag or handlers, running or not; NULL leaves a setting as it is';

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
