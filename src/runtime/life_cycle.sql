-- The life cycle that captures, propagations and applies share. These functions only write rows: the catalog's
-- triggers tell the workers.

-- The caller adds the row of the process's own kind.
CREATE FUNCTION streams_catalog.create_process(
    kind text, process_name text, queue streams_catalog.queue, process_user regrole,
    rule_set_name text, negative_rule_set_name text)
RETURNS streams_catalog.process LANGUAGE plpgsql AS $$
DECLARE
    noun text := lower(kind COLLATE "C");
    new_name text := streams_catalog.streams_name(streams_catalog.required(process_name, noun || '_name'));
    positive_id int := streams_catalog.own_rule_set_id(rule_set_name, 'rule_set_name');
    negative_id int := streams_catalog.own_rule_set_id(negative_rule_set_name, 'negative_rule_set_name');
    result streams_catalog.process;
BEGIN
    IF positive_id = negative_id THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%s %s cannot have one rule set as both positive and negative', noun, new_name),
            HINT = 'It would discard every change. Leave one of the two out.';
    END IF;
    INSERT INTO streams_catalog.process
        (streams_type, name, queue_id, rule_set_id, negative_rule_set_id, run_as, status, owner)
    VALUES (kind, new_name, queue.queue_id, positive_id, negative_id, process_user,
            CASE kind WHEN 'PROPAGATION' THEN 'ENABLED' ELSE 'DISABLED' END,
            CASE WHEN pg_has_role(streams_catalog.caller(), queue.owner, 'USAGE') THEN queue.owner
                 ELSE streams_catalog.caller() END)
    ON CONFLICT (streams_type, name) DO NOTHING
    RETURNING * INTO result;
    IF NOT FOUND THEN
        RAISE duplicate_object USING
            MESSAGE = format('%s %s already exists', noun, new_name),
            HINT = format('Choose another name, or drop it with %1$s_adm.drop_%1$s.', noun);
    END IF;
    PERFORM streams_catalog.admit_process_user(result);
    PERFORM streams_catalog.fit_rule_sets(result);
    RETURN result;
END
$$;

CREATE FUNCTION streams_catalog.set_status(target streams_catalog.process, new_status text) RETURNS void
LANGUAGE sql AS $$
    UPDATE streams_catalog.process
    SET status = new_status, retry_time = NULL,
        status_change_time = CASE status WHEN new_status THEN status_change_time ELSE now() END
    WHERE process_id = target.process_id
$$;

CREATE FUNCTION streams_catalog.start_process(target streams_catalog.process) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF target.status <> 'ENABLED' THEN
        PERFORM streams_catalog.set_status(target, 'ENABLED');
        PERFORM streams_catalog.clear_failures(target.process_id);
    ELSIF target.failures > 0 THEN
        RAISE NOTICE '% is already started, and will retry now', streams_catalog.label(target);
        PERFORM streams_catalog.set_status(target, 'ENABLED');
    ELSE
        RAISE NOTICE '% is already started', streams_catalog.label(target);
    END IF;
END
$$;

CREATE FUNCTION streams_catalog.stop_process(target streams_catalog.process) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF target.status = 'DISABLED' THEN
        RAISE NOTICE '% is already stopped', streams_catalog.label(target);
    ELSE
        PERFORM streams_catalog.set_status(target, 'DISABLED');
    END IF;
END
$$;

-- Drops those of the rules that are in no rule set, unless somebody else made them with rule_adm.
CREATE FUNCTION streams_catalog.drop_unused_rules(rule_ids int[]) RETURNS void LANGUAGE sql AS $$
    DELETE FROM streams_catalog.rule r
    WHERE r.rule_id IN (SELECT unnest(rule_ids))
      AND (r.rule_type IS NOT NULL OR pg_has_role(streams_catalog.caller(), r.owner, 'USAGE'))
      AND NOT EXISTS (SELECT FROM streams_catalog.rule_set_rule m WHERE m.rule_id = r.rule_id)
$$;

-- Drops the rule set unless a process uses it or it is somebody else's, and with it the rules that are in no other.
CREATE FUNCTION streams_catalog.drop_rule_set_if_unused(set_id int) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    members int[] := ARRAY(SELECT rule_id FROM streams_catalog.rule_set_rule WHERE rule_set_id = set_id);
BEGIN
    DELETE FROM streams_catalog.rule_set s
    WHERE s.rule_set_id = set_id AND pg_has_role(streams_catalog.caller(), s.owner, 'USAGE')
      AND NOT EXISTS (SELECT FROM streams_catalog.process p WHERE set_id IN (p.rule_set_id, p.negative_rule_set_id));
    PERFORM streams_catalog.drop_unused_rules(members);
END
$$;

CREATE FUNCTION streams_catalog.drop_process(
    target streams_catalog.process, drop_unused_rule_sets boolean, warns boolean DEFAULT true)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF warns AND EXISTS (SELECT FROM streams_catalog.stream, streams_catalog.report_on_reader(lane_id, reader_id)
                         WHERE target.process_id IN (capture_id, reader_id) AND is_behind) THEN
        RAISE WARNING '% is dropped with changes that it has not delivered', streams_catalog.label(target) USING
            HINT = 'To lose nothing, call streams_adm.wait_for_sync at the source before dropping a part of a stream.';
    END IF;
    DELETE FROM streams_catalog.process WHERE process_id = target.process_id;
    IF drop_unused_rule_sets THEN
        PERFORM streams_catalog.drop_rule_set_if_unused(target.rule_set_id);
        PERFORM streams_catalog.drop_rule_set_if_unused(target.negative_rule_set_id);
    END IF;
END
$$;
