-- Which process an add_*_rules call means. One that does not exist is created.

-- The given name; else that of the only process that fits the call; else a new one.
CREATE FUNCTION streams_catalog.client_name(kind text, given_name text, fitting text[]) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    chosen text := streams_catalog.streams_name(given_name);
    noun text := lower(kind COLLATE "C");
BEGIN
    IF chosen IS NULL AND cardinality(fitting) > 1 THEN
        RAISE ambiguous_parameter USING
            MESSAGE = format('more than one %s fits: %s', noun, array_to_string(fitting, ', ')),
            HINT = 'Choose one with streams_name.';
    ELSIF chosen IS NULL THEN
        RETURN coalesce(fitting[1], streams_catalog.generate_name(kind || '$_'));
    ELSIF chosen <> ALL (fitting)
          AND EXISTS (SELECT FROM streams_catalog.process WHERE streams_type = kind AND name = chosen) THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%s %s exists, but with another %s', noun, chosen, CASE kind
                WHEN 'CAPTURE' THEN 'queue' WHEN 'APPLY' THEN 'queue or source database'
                ELSE 'source or destination queue' END),
            HINT = format('Pass what dba_%s shows for it, or another streams_name.', noun);
    END IF;
    RETURN chosen;
END
$$;

CREATE FUNCTION streams_catalog.capture_or_apply(type_name text, given_name text, queue_name text, source_name text)
RETURNS streams_catalog.process LANGUAGE plpgsql AS $$
DECLARE
    kind text := streams_catalog.choice(type_name, 'streams_type', '{CAPTURE, APPLY}');
    queue streams_catalog.queue := streams_catalog.usable_queue(
        queue_name, 'queue_name', streams_catalog.needed_privilege(kind));
    fitting text[] := ARRAY(
        SELECT p.name FROM streams_catalog.process p LEFT JOIN streams_catalog.apply a USING (process_id)
        WHERE p.streams_type = kind AND p.queue_id = queue.queue_id
          AND (a.source_database = streams_catalog.streams_name(source_name)) IS NOT FALSE
        ORDER BY p.name);
    chosen text := streams_catalog.client_name(kind, given_name, fitting);
BEGIN
    IF kind = 'CAPTURE' THEN
        PERFORM streams_catalog.check_source(source_name, CASE WHEN chosen = ANY (fitting) THEN chosen END);
    END IF;
    IF chosen <> ALL (fitting) AND kind = 'CAPTURE' THEN
        PERFORM capture_adm.create_capture(queue_name, chosen);
    ELSIF chosen <> ALL (fitting) THEN
        PERFORM apply_adm.create_apply(queue_name, chosen, source_database => source_name);
    END IF;
    RETURN streams_catalog.own_process(kind, chosen);
END
$$;

CREATE FUNCTION streams_catalog.propagation_between(
    given_name text, source_queue_name text, destination_name text, is_queue_to_queue boolean)
RETURNS streams_catalog.process LANGUAGE plpgsql AS $$
DECLARE
    source streams_catalog.queue := streams_catalog.usable_queue(source_queue_name, 'source_queue_name', 'DEQUEUE');
    target streams_catalog.propagation := streams_catalog.destination(destination_name, 'destination_queue_name');
    fitting text[] := ARRAY(SELECT name FROM streams_catalog.propagations_between(source, target) ORDER BY name);
    chosen text := streams_catalog.client_name('PROPAGATION', given_name, fitting);
    result streams_catalog.process;
BEGIN
    IF chosen <> ALL (fitting) THEN
        PERFORM propagation_adm.create_propagation(
            chosen, source_queue_name, destination_name, queue_to_queue => is_queue_to_queue);
    END IF;
    result := streams_catalog.own_process('PROPAGATION', chosen);
    IF EXISTS (SELECT FROM streams_catalog.propagation
               WHERE process_id = result.process_id AND queue_to_queue <> is_queue_to_queue) THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('propagation %s exists, but with queue_to_queue => %s',
                             chosen, (NOT is_queue_to_queue)::text),
            HINT = 'Leave queue_to_queue out.';
    END IF;
    RETURN result;
END
$$;
