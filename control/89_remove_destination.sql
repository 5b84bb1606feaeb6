-- The streams_adm package: remove_destination.

-- Drops the source's half of a set-up, as far as the set-up made it. Returns the request that undoes the other half.
CREATE FUNCTION streams_catalog.remove_set_up(target streams_catalog.destination) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    made int[] := ARRAY(SELECT process_id FROM streams_catalog.made_process);
    capture streams_catalog.process := (SELECT p FROM streams_catalog.process p WHERE process_id = target.capture_id);
    propagation streams_catalog.process :=
        (SELECT p FROM streams_catalog.process p WHERE process_id = target.propagation_id);
    removed streams_catalog.scope[] := streams_catalog.maintained_scopes(target.propagation_id);
    request jsonb := (
        SELECT jsonb_build_object(
            'source_database', streams_catalog.global_name(), 'apply_name', target.apply_name,
            'apply_queue_name', min(options ->> 'apply_queue_name'), 'keeps_stream',
                target.propagation_id <> ALL (made),
            'bi_directional', bool_or((options -> 'bi_directional')::boolean OR options ? 'is_way_back'))
        FROM streams_catalog.operation WHERE propagation_id = target.propagation_id);
BEGIN
    PERFORM streams_catalog.check_manages(propagation);
    DELETE FROM streams_catalog.destination WHERE propagation_id = target.propagation_id;
    IF target.propagation_id <> ALL (made) THEN
        RAISE NOTICE '% was not made by the set-up, and is left with its capture and its apply',
            streams_catalog.label(propagation);
        RETURN request;
    END IF;
    PERFORM propagation_adm.drop_propagation(propagation.name, drop_unused_rule_sets => true);
    IF target.capture_id <> ALL (made) THEN
        RETURN request;
    ELSIF NOT EXISTS (SELECT FROM streams_catalog.process
        WHERE queue_id = capture.queue_id AND streams_type <> 'CAPTURE') THEN
        PERFORM capture_adm.drop_capture(capture.name, drop_unused_rule_sets => true);
        PERFORM streams_catalog.drop_made_queue(capture.queue_id);
    ELSIF NOT EXISTS (SELECT FROM streams_catalog.process
                      WHERE queue_id = capture.queue_id AND streams_type IN ('PROPAGATION', 'APPLY')
                        AND process_id NOT IN (SELECT propagation_id FROM streams_catalog.destination)) THEN
        -- The rules for what no other destination has any part of.
        DELETE FROM streams_catalog.rule r USING streams_catalog.rule_set_rule m
        WHERE m.rule_id = r.rule_id AND m.rule_set_id = capture.rule_set_id
          AND (r.schema_name, r.object_name)::streams_catalog.scope = ANY (removed)
          AND NOT EXISTS (
              SELECT FROM streams_catalog.operation, unnest(scopes) AS s
              WHERE streams_catalog.covers(s, r.schema_name, r.object_name)
                 OR streams_catalog.covers((r.schema_name, r.object_name), s.schema_name, s.object_name));
    END IF;
    RETURN request;
END
$$;

-- A row lives only until its transaction commits, which is when the destination is told.
CREATE TABLE streams_catalog.removal (server oid NOT NULL, owner regrole NOT NULL, request jsonb NOT NULL);
ALTER TABLE streams_catalog.removal REPLICA IDENTITY FULL;

CREATE FUNCTION streams_catalog.remove_far_end() RETURNS trigger LANGUAGE streams_admin AS $$
DECLARE
    way_back jsonb;
BEGIN
    DELETE FROM streams_catalog.removal;
    BEGIN
        way_back := streams_catalog.query_link(
            NEW.server, NEW.owner, 'SELECT streams_catalog.receiver_remove($1::jsonb)', NEW.request::text);
    EXCEPTION WHEN connection_exception OR operator_intervention OR invalid_catalog_name OR invalid_schema_name
                   OR undefined_object THEN
        RAISE WARNING 'the set-up is removed here, but not at the destination: %', SQLERRM USING HINT = format(
            'If that database comes back, call streams_adm.remove_queue(%L, cascade => true) there.',
            NEW.request ->> 'apply_queue_name');
    END;
    PERFORM streams_catalog.receiver_remove(request) FROM jsonb_array_elements(way_back) AS request;
    RETURN NULL;
END
$$;
CREATE CONSTRAINT TRIGGER remove_far_end AFTER INSERT ON streams_catalog.removal
    INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION streams_catalog.remove_far_end();

CREATE FUNCTION streams_adm.remove_destination(destination_database text) RETURNS void LANGUAGE streams_admin AS $$
DECLARE
    target streams_catalog.destination;
BEGIN
    FOR target IN SELECT * FROM streams_catalog.own_destinations(destination_database) LOOP
        INSERT INTO streams_catalog.removal
        VALUES (streams_catalog.find_link(target.link_name), target.owner, streams_catalog.remove_set_up(target));
    END LOOP;
END
$$;
COMMENT ON FUNCTION streams_adm.remove_destination IS
    'Cancels or undoes, at both ends, what maintain_* has set up; the tables and their rows stay';
