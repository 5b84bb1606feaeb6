-- Making the two streams between this database and another member of its group.

-- Makes the apply from a member, stopped, unless it is there.
CREATE FUNCTION streams_catalog.receive_from_member(member streams_catalog.group_member) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    apply_name text := streams_catalog.group_part('FROM', member.number);
    statement text;
BEGIN
    IF member.apply_id IS NOT NULL THEN
        RETURN;
    END IF;
    FOR statement IN
        SELECT streams_catalog.rule_statements(
            streams_catalog.process_named('APPLY', apply_name), streams_catalog.group_scopes(), true, 'rules',
            format('%L, %L, %L, source_database => %L', 'apply', apply_name,
                   streams_catalog.group_queue('IN', streams_catalog.own_member()), format('"%s"', member.name)))
    LOOP
        EXECUTE statement;
    END LOOP;
    -- A clash must not hold up the other rows.
    PERFORM apply_adm.set_parameter(apply_name, 'disable_on_error', 'N'),
        apply_adm.set_parameter(apply_name, 'parallelism', '1');
    UPDATE streams_catalog.group_member SET apply_id = (streams_catalog.process_named('APPLY', apply_name)).process_id
    WHERE name = member.name;
END
$$;

-- The same for the propagation to it, and the capture. These are started.
CREATE FUNCTION streams_catalog.send_to_member(member streams_catalog.group_member) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    plan streams_catalog.stream_plan;
    statement text;
BEGIN
    IF member.propagation_id IS NOT NULL THEN
        RETURN;
    END IF;
    plan.queue_name := streams_catalog.group_queue('OUT', streams_catalog.own_member());
    plan.apply_queue_name := streams_catalog.group_queue('IN', member);
    plan.capture_name := streams_catalog.group_part('CAP');
    plan.propagation_name := streams_catalog.group_part('TO', member.number);
    plan.capture := streams_catalog.process_named('CAPTURE', plan.capture_name);
    plan.propagation := streams_catalog.process_named('PROPAGATION', plan.propagation_name);
    FOR statement IN
        SELECT streams_catalog.source_script(plan, streams_catalog.group_scopes(),
                                             jsonb_build_object('include_ddl', true, 'link_name', member.link_name))
    LOOP
        EXECUTE statement;
    END LOOP;
    PERFORM capture_adm.start_capture(plan.capture_name) WHERE (plan.capture).name IS NULL;
    PERFORM streams_catalog.set_parameter(streams_catalog.process_named('PROPAGATION', plan.propagation_name),
                                          parameter, value)
    FROM (VALUES ('max_failures', '2147483647'), ('max_retry_interval', '5')) AS chosen (parameter, value);
    UPDATE streams_catalog.group_member
    SET propagation_id = (streams_catalog.process_named('PROPAGATION', plan.propagation_name)).process_id,
        start_scn = pg_current_wal_insert_lsn()
    WHERE name = member.name;
END
$$;
