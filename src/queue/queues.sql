-- Making and removing queues.

CREATE FUNCTION streams_adm.set_up_queue(
    queue_table text DEFAULT 'streams_queue_table', storage_clause text DEFAULT NULL,
    queue_name text DEFAULT 'streams_queue', queue_user text DEFAULT NULL, comment text DEFAULT NULL)
RETURNS void LANGUAGE streams_admin AS $$
DECLARE
    queue_parts streams_catalog.qualified_name := streams_catalog.local_name(queue_name, 'queue_name');
    table_parts streams_catalog.qualified_name :=
        streams_catalog.local_name(coalesce(nullif(queue_table, ''), 'streams_queue_table'), 'queue_table');
    owning_role regrole := streams_catalog.find_owner(queue_parts.owner);
    full_name text := streams_catalog.full_name(owning_role, queue_parts.name);
BEGIN
    PERFORM streams_catalog.note_ignored(storage_clause <> '', 'storage_clause', 'all queues share one table');
    PERFORM streams_catalog.check_owns(owning_role, 'queue ' || full_name);
    IF table_parts.owner IS NOT NULL AND streams_catalog.find_owner(table_parts.owner) <> owning_role THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('queue %s and queue table %L have different owners', full_name, queue_table),
            HINT = 'Name the same owner in queue_name and queue_table.';
    END IF;

    INSERT INTO streams_catalog.queue (owner, name, queue_table, user_comment)
    VALUES (owning_role, queue_parts.name, table_parts.name, nullif(comment, ''))
    ON CONFLICT (owner, name) DO NOTHING;
    IF NOT FOUND THEN
        RAISE NOTICE 'queue % already exists, and is left as it is', full_name;
    END IF;
    PERFORM streams_catalog.settle_link_access(owning_role);
    IF queue_user <> '' THEN
        PERFORM aqadm.grant_queue_privilege('ALL', queue_name, queue_user);
    END IF;
END
$$;
COMMENT ON FUNCTION streams_adm.set_up_queue IS 'Creates a queue, unless it exists, and lets queue_user use it';

CREATE FUNCTION streams_adm.remove_queue(
    queue_name text, cascade boolean DEFAULT false, drop_unused_queue_table boolean DEFAULT true)
RETURNS void LANGUAGE streams_admin AS $$
DECLARE
    target streams_catalog.queue := streams_catalog.own_queue(queue_name, 'queue_name');
    attached streams_catalog.process[] := ARRAY(
        SELECT p FROM streams_catalog.process p LEFT JOIN streams_catalog.propagation USING (process_id)
        WHERE target.queue_id IN (p.queue_id, local_queue_id)
        ORDER BY p.process_id);
    users regrole[] := target.owner || ARRAY(
        SELECT DISTINCT grantee FROM streams_catalog.queue_privilege WHERE queue_id = target.queue_id);
    -- Their sources have let go of these.
    undelivered text := (
        SELECT string_agg(DISTINCT source_database, ', ')
        FROM streams_catalog.lane JOIN streams_catalog.stored_batch USING (lane_id)
        WHERE queue_id = target.queue_id AND end_scn > floor_scn AND messages > 0);
    client streams_catalog.process;
BEGIN
    PERFORM streams_catalog.note_ignored(
        NOT drop_unused_queue_table, 'drop_unused_queue_table', 'all queues share one table');
    IF attached <> '{}' AND cascade IS NOT TRUE THEN
        RAISE dependent_objects_still_exist USING
            MESSAGE = format('queue %s is in use', streams_catalog.full_name(target.owner, target.name)),
            DETAIL = (SELECT format('It is used by %s.', string_agg(streams_catalog.label(p), ', '))
                      FROM unnest(attached) p),
            HINT = 'Drop them first, or pass cascade => true.';
    ELSIF undelivered IS NOT NULL AND cascade IS NOT TRUE THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('queue %s holds changes of %s that nothing has taken',
                             streams_catalog.full_name(target.owner, target.name), undelivered),
            HINT = 'Give it an apply or a propagation, or pass cascade => true to discard them.';
    END IF;
    FOREACH client IN ARRAY attached LOOP
        RAISE NOTICE 'dropping %', streams_catalog.label(client);
        PERFORM streams_catalog.drop_process(client, drop_unused_rule_sets => true);
    END LOOP;
    DELETE FROM streams_catalog.queue WHERE queue_id = target.queue_id;
    PERFORM streams_catalog.settle_link_access(unnest(users));
END
$$;
COMMENT ON FUNCTION streams_adm.remove_queue IS 'Removes a queue and what it holds; with cascade, also its processes';
