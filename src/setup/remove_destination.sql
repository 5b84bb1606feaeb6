-- The streams_adm package: remove_destination.

CREATE FUNCTION streams_catalog.is_two_way(propagation int) RETURNS boolean STABLE LANGUAGE sql AS $$
    SELECT bool_or((options -> 'bi_directional')::boolean OR options ? 'is_way_back')
    FROM streams_catalog.operation WHERE propagation_id = propagation
$$;

-- Whether the first set-up is unfinished, so that removal need not wait for delivery. False if it aborted after the
-- copy, since its stream may have been running since then.
CREATE FUNCTION streams_catalog.is_first_set_up(target streams_catalog.destination) RETURNS boolean
STABLE LANGUAGE sql AS $$
    SELECT NOT EXISTS (
        SELECT FROM streams_catalog.operation LEFT JOIN streams_catalog.process ON process_id = target.worker_id
        WHERE propagation_id = target.propagation_id
          AND (step = 'DONE' OR status = 'ABORTED' AND NOT EXISTS (
                   SELECT FROM streams_catalog.table_copy c
                   WHERE c.propagation_id = target.propagation_id AND c.status IN ('PENDING', 'COPYING'))))
$$;

CREATE FUNCTION streams_catalog.refuse_removal(link text, cause text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    RAISE object_not_in_prerequisite_state USING
        MESSAGE = format('cannot remove destination %s, which may leave changes undelivered: %s', link, cause),
        HINT = 'Nothing has been changed. Repeat the call once streams_adm.wait_for_sync returns, '
               'or pass force => true to discard those changes.';
END
$$;

-- The name by which the routines that take a destination mean just this stream.
CREATE FUNCTION streams_catalog.name_of_stream(target streams_catalog.destination) RETURNS text
STABLE LANGUAGE sql AS $$
    SELECT coalesce((SELECT source_database FROM streams_catalog.inward_propagation
                     WHERE process_id = target.propagation_id), target.link_name)
$$;

-- Waits for the stream and its way back, and returns an SCN that the destination has applied.
CREATE FUNCTION streams_catalog.deliver(target streams_catalog.destination) RETURNS pg_lsn LANGUAGE plpgsql AS $$
DECLARE
    scn pg_lsn;
    server oid;
BEGIN
    scn := streams_catalog.present_scn(streams_catalog.source_of(target.capture_id));
    server := streams_catalog.find_destination(target.link_name);
    -- wait_for_sync would sit out its whole time for a destination that is away.
    PERFORM streams_catalog.query_link(server, target.owner, 'SELECT', VARIADIC '{}');
    PERFORM streams_adm.wait_for_sync(streams_catalog.name_of_stream(target), '1 min');
    BEGIN
        -- A link gives up after 30 s of silence.
        PERFORM streams_catalog.query_link(server, target.owner, $sql$SELECT streams_adm.wait_for_sync($1, '20 s')$sql$,
                                           streams_catalog.global_name())
        WHERE streams_catalog.is_two_way(target.propagation_id);
    EXCEPTION WHEN undefined_object THEN
        -- The way back has been dropped by hand.
        NULL;
    END;
    -- What the way back has applied here must outlast a crash before its source lets go of it.
    PERFORM streams_catalog.flush_wal();
    RETURN scn;
EXCEPTION WHEN OTHERS THEN
    PERFORM streams_catalog.refuse_removal(target.link_name, SQLERRM);
END
$$;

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
            'source_database', (streams_catalog.source_of(target.capture_id)).name, 'apply_name', target.apply_name,
            'apply_queue_name', min(options ->> 'apply_queue_name'),
            'keeps_stream', target.propagation_id <> ALL (made),
            'bi_directional', streams_catalog.is_two_way(target.propagation_id))
        FROM streams_catalog.operation WHERE propagation_id = target.propagation_id);
BEGIN
    PERFORM streams_catalog.check_manages(propagation);
    DELETE FROM streams_catalog.destination WHERE propagation_id = target.propagation_id;
    IF target.propagation_id <> ALL (made) THEN
        RAISE NOTICE '% was not made by the set-up, and is left with its capture and its apply',
            streams_catalog.label(propagation);
        RETURN request;
    END IF;
    PERFORM streams_catalog.drop_made_process('PROPAGATION', propagation.name);
    IF target.capture_id <> ALL (made) THEN
        RETURN request;
    ELSIF NOT EXISTS (SELECT FROM streams_catalog.process
        WHERE queue_id = capture.queue_id AND streams_type <> 'CAPTURE') THEN
        PERFORM streams_catalog.drop_made_process('CAPTURE', capture.name);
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

-- The statements that undo, at the destination, what it could not be told to.
CREATE FUNCTION streams_catalog.removal_statements(request jsonb) RETURNS text IMMUTABLE LANGUAGE sql
RETURN concat_ws(' ',
    CASE WHEN (request -> 'bi_directional')::boolean
         THEN format('SELECT streams_adm.remove_destination(%L, force => true);', request ->> 'source_database') END,
    CASE WHEN request ->> 'apply_name' IS NOT NULL
         THEN format('SELECT apply_adm.delete_all_errors(%1$L); SELECT apply_adm.drop_apply(%1$L, true);',
                     request ->> 'apply_name') END,
    format('SELECT streams_adm.remove_queue(%L);', request ->> 'apply_queue_name'));

CREATE FUNCTION streams_catalog.remove_far_end() RETURNS trigger LANGUAGE streams_admin AS $$
DECLARE
    way_back jsonb;
BEGIN
    DELETE FROM streams_catalog.removal;
    BEGIN
        way_back := streams_catalog.query_link(
            NEW.server, NEW.owner, 'SELECT streams_catalog.receiver_remove($1::jsonb)', NEW.request::text);
    EXCEPTION
        WHEN query_canceled THEN
            RAISE;
        WHEN connection_exception OR operator_intervention OR invalid_catalog_name OR invalid_schema_name
             OR undefined_object THEN
            -- It may have crashed before it had flushed what it had applied.
            PERFORM streams_catalog.refuse_removal(link_name, SQLERRM) FROM streams_catalog.link
            WHERE server_id = NEW.server AND NEW.request ->> 'delivered_scn' IS NOT NULL;
            RAISE WARNING 'the set-up is removed here, but not at the destination: %', SQLERRM USING
                HINT = 'If that database comes back, run there: ' || streams_catalog.removal_statements(NEW.request);
    END;
    PERFORM streams_catalog.receiver_remove(request || jsonb_build_object('force', NEW.request -> 'force'))
    FROM jsonb_array_elements(way_back) AS request;
    RETURN NULL;
END
$$;
CREATE CONSTRAINT TRIGGER remove_far_end AFTER INSERT ON streams_catalog.removal
    INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION streams_catalog.remove_far_end();

CREATE FUNCTION streams_adm.remove_destination(destination_database text, force boolean) RETURNS void
LANGUAGE streams_admin AS $$
DECLARE
    wanted text := streams_catalog.streams_name(streams_catalog.required(destination_database, 'destination_database'));
    target streams_catalog.destination;
    delivered jsonb := '{}';
BEGIN
    -- Before any lock, since the workers that deliver would wait for it.
    FOR target IN SELECT * FROM streams_catalog.destinations_named(wanted) LOOP
        PERFORM streams_catalog.check_may_act_as(target.owner);
        CONTINUE WHEN force OR streams_catalog.is_first_set_up(target);
        delivered := delivered || jsonb_build_object(target.propagation_id, streams_catalog.deliver(target));
    END LOOP;
    PERFORM streams_catalog.lock_set_ups();
    FOR target IN SELECT * FROM streams_catalog.own_destinations(wanted) LOOP
        INSERT INTO streams_catalog.removal
        VALUES (streams_catalog.find_receiver(target.link_name), target.owner,
                streams_catalog.remove_set_up(target) || jsonb_build_object(
                    'force', force IS TRUE, 'delivered_scn', delivered -> target.propagation_id::text));
    END LOOP;
END
$$;
COMMENT ON FUNCTION streams_adm.remove_destination(text, boolean) IS
    'remove_destination; with force, it discards what is undelivered, the error queue included';

CREATE FUNCTION streams_adm.remove_destination(destination_database text) RETURNS void LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_adm.remove_destination(destination_database, force => false);
END
$$;
COMMENT ON FUNCTION streams_adm.remove_destination(text) IS
    'Delivers what has committed, then undoes at both ends what maintain_* has set up; the tables and their rows stay';
