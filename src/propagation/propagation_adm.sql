-- The propagation_adm package.

-- A propagation's row with only its destination filled in. No connection is made.
CREATE FUNCTION streams_catalog.destination(argument text, parameter text, dblink text DEFAULT NULL)
RETURNS streams_catalog.propagation LANGUAGE plpgsql AS $$
DECLARE
    parts streams_catalog.qualified_name := streams_catalog.split_name(streams_catalog.required(argument, parameter));
    local_queue streams_catalog.queue;
    result streams_catalog.propagation;
BEGIN
    result.link_name := coalesce(streams_catalog.streams_name(dblink), parts.link);
    result.destination_queue_name := parts.name;
    IF result.link_name <> parts.link THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%s names link %s, but destination_dblink is %s', parameter, parts.link, result.link_name),
            HINT = 'Name the link once.';
    ELSIF result.link_name IS NOT NULL THEN
        PERFORM streams_catalog.find_link(result.link_name);
        result.destination_queue_owner := parts.owner;
    ELSE
        local_queue := streams_catalog.usable_queue(parts, 'ENQUEUE');
        result.local_queue_id := local_queue.queue_id;
        result.destination_queue_owner := streams_catalog.role_name(local_queue.owner);
    END IF;
    RETURN result;
END
$$;

-- The propagations from a queue to a destination. A far queue whose owner was left out may be anybody's.
CREATE FUNCTION streams_catalog.propagations_between(source streams_catalog.queue, target streams_catalog.propagation)
RETURNS SETOF streams_catalog.process STABLE LANGUAGE sql AS $$
    SELECT p.*
    FROM streams_catalog.process p JOIN streams_catalog.propagation d USING (process_id)
    WHERE p.queue_id = source.queue_id
      AND (d.local_queue_id = target.local_queue_id
           OR d.link_name = target.link_name AND d.destination_queue_name = target.destination_queue_name
              AND (lower(d.destination_queue_owner) = lower(target.destination_queue_owner)) IS NOT FALSE)
$$;

CREATE FUNCTION propagation_adm.create_propagation(
    propagation_name text, source_queue text, destination_queue text, destination_dblink text DEFAULT NULL,
    rule_set_name text DEFAULT NULL, negative_rule_set_name text DEFAULT NULL, queue_to_queue boolean DEFAULT NULL,
    original_propagation_name text DEFAULT NULL, auto_merge_threshold numeric DEFAULT NULL)
RETURNS void LANGUAGE streams_admin AS $$
DECLARE
    source streams_catalog.queue := streams_catalog.usable_queue(source_queue, 'source_queue', 'DEQUEUE');
    source_name text := streams_catalog.full_name(source.owner, source.name);
    target streams_catalog.propagation :=
        streams_catalog.destination(destination_queue, 'destination_queue', destination_dblink);
    rival text := (SELECT min(name) FROM streams_catalog.propagations_between(source, target));
    created streams_catalog.process;
BEGIN
    IF original_propagation_name <> '' OR auto_merge_threshold IS NOT NULL THEN
        PERFORM streams_catalog.split_into(propagation_name, source, target, rule_set_name, negative_rule_set_name,
                                           queue_to_queue, original_propagation_name, auto_merge_threshold);
        RETURN;
    END IF;
    created := streams_catalog.create_process(
        'PROPAGATION', propagation_name, source, streams_catalog.caller(), rule_set_name, negative_rule_set_name);
    IF target.local_queue_id = source.queue_id THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('queue %s cannot propagate to itself', source_name),
            HINT = 'Name another queue, or the link to the database that the destination queue is in.';
    ELSIF rival IS NOT NULL THEN
        RAISE duplicate_object USING
            MESSAGE = format('propagation %s already leads from queue %s to queue %s',
                             rival, source_name, concat_ws('@', target.destination_queue_name, target.link_name)),
            HINT = 'A second one would deliver changes twice. Add rules to the one that exists.';
    ELSIF EXISTS (SELECT FROM streams_catalog.link WHERE link_name = target.link_name
                  AND NOT has_server_privilege(created.run_as, server_id, 'USAGE')) THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('permission denied for database link %s', target.link_name),
            HINT = 'Its owner can GRANT USAGE ON FOREIGN SERVER.';
    END IF;

    target.process_id := created.process_id;
    target.queue_to_queue := coalesce(queue_to_queue, false);
    INSERT INTO streams_catalog.propagation SELECT target.*;
    PERFORM streams_catalog.join_job(created.process_id);
END
$$;
COMMENT ON FUNCTION propagation_adm.create_propagation IS
    'Creates and starts a propagation to a queue here or at the far end of a link';

CREATE FUNCTION propagation_adm.alter_propagation(
    propagation_name text, rule_set_name text DEFAULT NULL, remove_rule_set boolean DEFAULT false,
    negative_rule_set_name text DEFAULT NULL, remove_negative_rule_set boolean DEFAULT false)
RETURNS void LANGUAGE streams_admin AS $$
DECLARE
    target streams_catalog.process := streams_catalog.own_process('PROPAGATION', propagation_name);
    positive_id int := streams_catalog.altered_rule_set(target.rule_set_id, rule_set_name, remove_rule_set, 'rule_set');
    negative_id int := streams_catalog.altered_rule_set(
        target.negative_rule_set_id, negative_rule_set_name, remove_negative_rule_set, 'negative_rule_set');
BEGIN
    PERFORM streams_catalog.check_may_act_as(target.run_as);
    IF positive_id = negative_id THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%s cannot have one rule set as both positive and negative',
                             streams_catalog.label(target)),
            HINT = 'It would discard every change. Leave one of the two out.';
    END IF;
    UPDATE streams_catalog.process SET rule_set_id = positive_id, negative_rule_set_id = negative_id
    WHERE process_id = target.process_id;
END
$$;
COMMENT ON FUNCTION propagation_adm.alter_propagation IS 'Replaces or removes the rule sets of a propagation';

CREATE FUNCTION propagation_adm.set_parameter(propagation_name text, parameter text, value text DEFAULT NULL)
RETURNS void LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.set_parameter(
        streams_catalog.own_process('PROPAGATION', propagation_name), parameter, value);
END
$$;
COMMENT ON FUNCTION propagation_adm.set_parameter IS
    'Sets a parameter of a propagation, running or not; NULL resets it';

CREATE FUNCTION propagation_adm.start_propagation(propagation_name text) RETURNS void LANGUAGE streams_admin AS $$
DECLARE
    target streams_catalog.process := streams_catalog.own_process('PROPAGATION', propagation_name);
    obstacle text;
BEGIN
    PERFORM streams_catalog.start_process(target);
    UPDATE streams_catalog.job SET state = 'ENABLED'
    WHERE state = 'BROKEN'
      AND job_id = (SELECT job_id FROM streams_catalog.propagation WHERE process_id = target.process_id);
    IF FOUND THEN
        PERFORM streams_catalog.resume_propagations(streams_catalog.job_mates(target.process_id));
    END IF;
    obstacle := streams_catalog.job_obstacle(target.process_id);
    IF obstacle IS NOT NULL THEN
        RAISE NOTICE '% %, and sends nothing', streams_catalog.label(target), obstacle
            USING HINT = 'See dba_queue_schedules, and the schedule routines of aqadm.';
    END IF;
END
$$;
COMMENT ON FUNCTION propagation_adm.start_propagation IS 'Starts a propagation, or has a failing one retry now';

CREATE FUNCTION propagation_adm.stop_propagation(propagation_name text, force boolean DEFAULT false)
RETURNS void LANGUAGE streams_admin AS $$
DECLARE
    target streams_catalog.process := streams_catalog.own_process('PROPAGATION', propagation_name);
BEGIN
    PERFORM streams_catalog.stop_process(target);
    IF force THEN
        PERFORM streams_catalog.clear_failures(target.process_id);
        UPDATE streams_catalog.propagation SET statistics_since = clock_timestamp()
        WHERE process_id = target.process_id;
    END IF;
END
$$;
COMMENT ON FUNCTION propagation_adm.stop_propagation IS
    'Stops a propagation; with force, also resets its statistics, failure count and last error';

CREATE FUNCTION propagation_adm.drop_propagation(propagation_name text, drop_unused_rule_sets boolean DEFAULT false)
RETURNS void LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.drop_process(
        streams_catalog.own_process('PROPAGATION', propagation_name), drop_unused_rule_sets);
END
$$;
COMMENT ON FUNCTION propagation_adm.drop_propagation IS 'Drops a propagation, running or not';
