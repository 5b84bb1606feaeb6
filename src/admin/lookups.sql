-- Finding queues and processes by name. The own_ functions also check that the caller may manage them.

CREATE FUNCTION streams_catalog.find_queue(owner text, name text) RETURNS streams_catalog.queue
STABLE LANGUAGE plpgsql AS $$
DECLARE
    owning_role regrole := streams_catalog.find_owner(owner);
    result streams_catalog.queue;
    namesakes text;
BEGIN
    SELECT * INTO result FROM streams_catalog.queue q WHERE q.owner = owning_role AND q.name = find_queue.name;
    IF FOUND THEN
        RETURN result;
    END IF;
    SELECT string_agg(streams_catalog.full_name(q.owner, q.name), ' or ' ORDER BY q.queue_id) INTO namesakes
    FROM streams_catalog.queue q
    WHERE q.name = find_queue.name AND pg_has_role(streams_catalog.caller(), q.owner, 'USAGE');
    RAISE undefined_object USING
        MESSAGE = format('queue %s does not exist', streams_catalog.full_name(owning_role, name)),
        HINT = coalesce('Name its owner too: ' || namesakes || '.', 'Create it with streams_adm.set_up_queue.');
END
$$;

-- Locks the queue's row, so that calls that attach processes to one queue see each other's work.
CREATE FUNCTION streams_catalog.own_queue(parts streams_catalog.qualified_name) RETURNS streams_catalog.queue
LANGUAGE plpgsql AS $$
DECLARE
    result streams_catalog.queue := streams_catalog.find_queue(parts.owner, parts.name);
BEGIN
    PERFORM streams_catalog.check_owns(result.owner, 'queue ' || streams_catalog.full_name(result.owner, result.name));
    PERFORM FROM streams_catalog.queue WHERE queue_id = result.queue_id FOR NO KEY UPDATE;
    -- It may have been removed while we waited.
    RETURN CASE WHEN FOUND THEN result ELSE streams_catalog.own_queue(parts) END;
END
$$;

CREATE FUNCTION streams_catalog.own_queue(argument text, parameter text) RETURNS streams_catalog.queue
LANGUAGE sql AS $$
    SELECT streams_catalog.own_queue(streams_catalog.local_name(argument, parameter))
$$;

-- What messages call a process.
CREATE FUNCTION streams_catalog.label(process streams_catalog.process) RETURNS text IMMUTABLE LANGUAGE sql AS $$
    SELECT lower(process.streams_type COLLATE "C") || ' ' || process.name
$$;

-- A process is managed by its owner, and by the owner of its queue.
CREATE FUNCTION streams_catalog.check_manages(process streams_catalog.process) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM streams_catalog.check_owns(process.owner, streams_catalog.label(process))
    FROM streams_catalog.queue q
    WHERE q.queue_id = process.queue_id AND NOT pg_has_role(streams_catalog.caller(), q.owner, 'USAGE');
END
$$;

-- Locks the process's row.
CREATE FUNCTION streams_catalog.own_process(kind text, argument text) RETURNS streams_catalog.process
LANGUAGE plpgsql AS $$
DECLARE
    noun text := lower(kind COLLATE "C");
    wanted text := streams_catalog.streams_name(streams_catalog.required(argument, noun || '_name'));
    result streams_catalog.process;
BEGIN
    -- A propagation that is split off still answers to its old name.
    SELECT * INTO result FROM streams_catalog.process
    WHERE streams_type = kind
      AND (name = wanted
           OR process_id = (SELECT process_id FROM streams_catalog.live_split WHERE original_name = wanted))
    FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        RAISE undefined_object USING
            MESSAGE = format('%s %s does not exist', noun, wanted),
            HINT = format('The view dba_%s lists those of this database.', noun);
    END IF;
    PERFORM streams_catalog.check_manages(result);
    RETURN result;
END
$$;
