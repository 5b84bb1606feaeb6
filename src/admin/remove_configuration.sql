-- Removing a database's whole configuration. The manager then stops the workers and drops the slots.

CREATE FUNCTION streams_adm.remove_streams_configuration() RETURNS void LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.check_owns(owner, streams_catalog.label(process)) FROM streams_catalog.process;
    PERFORM streams_catalog.check_owns(owner, streams_catalog.queue_label(queue_id)) FROM streams_catalog.queue
    WHERE queue_id IN (SELECT queue_id FROM streams_catalog.lane WHERE capture_id IS NULL);
    PERFORM streams_catalog.check_owns(owner, 'the build at ' || first_scn) FROM streams_catalog.build;

    PERFORM streams_catalog.remove_error(error_id) FROM streams_catalog.apply_error;
    PERFORM streams_catalog.check_owns(owner, 'group ' || name), streams_catalog.leave_group()
    FROM streams_catalog.own_group;
    DELETE FROM streams_catalog.split;
    PERFORM streams_catalog.drop_process(process, drop_unused_rule_sets => false) FROM streams_catalog.process;
    DELETE FROM streams_catalog.lane;
    DELETE FROM streams_catalog.job;
    DELETE FROM streams_catalog.build;
    DELETE FROM streams_catalog.rule
    WHERE rule_type IS NOT NULL AND pg_has_role(streams_catalog.caller(), owner, 'USAGE');
    DELETE FROM streams_catalog.rule_set
    WHERE is_generated AND pg_has_role(streams_catalog.caller(), owner, 'USAGE');
    DELETE FROM streams_catalog.preparation;
    DELETE FROM streams_catalog.instantiation;
    DELETE FROM streams_catalog.handler;
    DELETE FROM streams_catalog.key_column;
    DELETE FROM streams_catalog.remote_key_column;
    DELETE FROM streams_catalog.compared_column;
    DELETE FROM streams_catalog.conflict_column;
    DELETE FROM streams_catalog.resolved_conflict;
    DELETE FROM streams_catalog.received_large_object;
    DELETE FROM streams_catalog.standby;

    -- In a restored or cloned database, the queues get identities of their own.
    UPDATE streams_catalog.queue SET identity = DEFAULT, home = DEFAULT, place = DEFAULT
    WHERE (home, place) IS DISTINCT FROM (streams_catalog.home(), streams_catalog.place());
END
$$;
COMMENT ON FUNCTION streams_adm.remove_streams_configuration IS
    'Drops every capture, propagation and apply of this database, and all that was set for them; queues and links stay';
