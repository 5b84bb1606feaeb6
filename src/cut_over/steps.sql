-- At the source: the steps of a cut-over's worker. cut_over_worker.cpp has their order.


CREATE FUNCTION streams_catalog.cut_over_request(target streams_catalog.destination, falls_back boolean) RETURNS jsonb
STABLE LANGUAGE sql AS $$
    SELECT streams_catalog.bare_ends_of(target) || jsonb_build_object(
        'source_database', source.name, 'apply_name', target.apply_name, 'falls_back', falls_back,
        'parts', ARRAY(
            SELECT jsonb_build_object('scopes', array_agg(DISTINCT s), 'include_ddl', options -> 'include_ddl')
            FROM streams_catalog.operation, unnest(streams_catalog.with_renamed(scopes, target.capture_id)) AS s
            WHERE propagation_id = target.propagation_id AND mode <> 'RESYNC'
              AND s <> ALL (missing)
            GROUP BY operation_id ORDER BY operation_id))
    FROM streams_catalog.source_of(target.capture_id) AS source,
        streams_catalog.missing_at(source, streams_catalog.with_renamed(
        streams_catalog.maintained_scopes(target.propagation_id), target.capture_id)) AS missing
$$;

-- The request's "open_links" are the bare ends that it is going to close, and must open again if it fails.
CREATE FUNCTION streams_catalog.begin_cut_over(sender int, falls_back boolean) RETURNS void LANGUAGE sql AS $$
    INSERT INTO streams_catalog.cut_over (
        id, state, source_database, destination_database, request, propagation_id, link_name, link_user, former_fence,
        home, place)
    SELECT id, 'PREPARING', request ->> 'source_database', streams_catalog.database_behind(link_name),
           request || jsonb_build_object('id', id, 'open_links', ARRAY(
               SELECT link FROM unnest(ARRAY[request ->> 'bare_source',
                                             CASE WHEN falls_back THEN request ->> 'bare_destination' END]) AS link
               WHERE CASE WHEN link IS NOT NULL THEN NOT streams_catalog.is_read_only_by_default(link, owner) END)),
           sender, link_name, owner, (SELECT to_jsonb(f) FROM streams_catalog.fence f), streams_catalog.home(),
           streams_catalog.place()
    FROM streams_catalog.destination d, gen_random_uuid() AS id,
        streams_catalog.cut_over_request(d, falls_back) AS request
    WHERE propagation_id = sender;
$$;

CREATE FUNCTION streams_catalog.moving_stream() RETURNS streams_catalog.destination STABLE LANGUAGE sql AS $$
    SELECT d FROM streams_catalog.destination d JOIN streams_catalog.unsettled_cut_over USING (propagation_id)
$$;

-- The manager must hear of one that is unsettled, in case that its worker is lost.
CREATE TRIGGER announce_change AFTER INSERT OR UPDATE OF place ON streams_catalog.cut_over
    FOR EACH ROW EXECUTE FUNCTION streams_catalog.announce_change();

-- The first failure is the cause. While the destination is being told, the newest says why that takes so long.
CREATE FUNCTION streams_catalog.note_cut_over_failure(failed_state text, message text) RETURNS void LANGUAGE sql AS $$
    UPDATE streams_catalog.unsettled_cut_over SET sqlstate = failed_state, error_message = message
    WHERE state = 'PREPARING';
    UPDATE streams_catalog.unsettled_cut_over SET waiting_for = 'another try after: ' || message
    WHERE state <> 'PREPARING' AND waiting_for IS DISTINCT FROM 'another try after: ' || message;
$$;

-- Calls a receiver's function of destination.sql.
CREATE FUNCTION streams_catalog.ask_new_home(routine name, more jsonb DEFAULT '{}') RETURNS text LANGUAGE sql AS $$
    SELECT streams_catalog.query_link(
        streams_catalog.find_link(link_name), link_user,
        format($sql$SELECT streams_catalog.%I($1::jsonb), set_config('synchronous_commit', 'on', false)$sql$, routine),
        (request || more)::text)
    FROM streams_catalog.unsettled_cut_over
$$;

CREATE FUNCTION streams_catalog.close_new_home() RETURNS void LANGUAGE sql AS $$
    SELECT streams_catalog.ask_new_home('receiver_expect_cut_over') FROM streams_catalog.unsettled_cut_over
    WHERE NOT streams_catalog.has_bare_end(request);
    SELECT streams_catalog.close_bare_way(c) FROM streams_catalog.unsettled_cut_over c
    WHERE streams_catalog.has_bare_end(request);
$$;

-- Those of a bare source have no versions, and are made exact again by confirm_bare_way.
CREATE FUNCTION streams_catalog.sync_cut_over_large_objects(known streams_catalog.large_object_version[]) RETURNS void
LANGUAGE sql AS $$
    SELECT streams_catalog.sync_large_objects(streams_catalog.source_behind(propagation_id), link_name, link_user, CASE
        WHEN known IS NOT NULL
        THEN ARRAY(SELECT id FROM unnest(known) AS old FULL JOIN streams_catalog.large_object_version AS new USING (id)
                   WHERE old.version IS DISTINCT FROM new.version) END)
    FROM streams_catalog.unsettled_cut_over WHERE known IS NULL OR NOT request ? 'bare_source'
$$;

-- The caller's time-out ends the wait.
CREATE FUNCTION streams_catalog.deliver_for_cut_over() RETURNS pg_lsn LANGUAGE plpgsql AS $$
DECLARE
    scn pg_lsn := streams_catalog.flush_wal();
BEGIN
    PERFORM streams_adm.wait_for_sync(streams_catalog.name_of_stream(streams_catalog.moving_stream()), '1 year');
    RETURN scn;
END
$$;

CREATE FUNCTION streams_catalog.sequence_values(sequences oid[]) RETURNS jsonb LANGUAGE sql AS $$
    SELECT jsonb_build_object('sequences',
                              coalesce(jsonb_agg(jsonb_build_array(nspname, relname, last_value, is_called)), '[]'))
    FROM unnest(sequences) AS id JOIN pg_class c ON c.oid = id JOIN pg_namespace n ON n.oid = relnamespace,
         streams_catalog.read_sequence(id, may_wait => true)
    WHERE last_value IS NOT NULL
$$;

-- Behind the gate: a transaction that was open during the checks may have made something that stays behind.
CREATE FUNCTION streams_catalog.check_cut_over_again(checked_catalog_version bigint) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    target streams_catalog.destination := streams_catalog.moving_stream();
    findings text[] := ARRAY(SELECT streams_catalog.left_behind(target));
BEGIN
    IF checked_catalog_version <> 0 AND checked_catalog_version <> streams_catalog.catalog_version() THEN
        findings := findings || streams_catalog.execute_as(target.owner, format(
            'SELECT streams_catalog.receiver_blocking_differences(%s)', target.propagation_id))::text[];
    END IF;
    IF findings <> '{}' THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'the source has changed since it was checked: ' || array_to_string(findings[:20], '; ');
    END IF;
END
$$;

CREATE FUNCTION streams_catalog.confirm_cut_over(delivered pg_lsn) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    moving streams_catalog.unsettled_cut_over;
BEGIN
    UPDATE streams_catalog.unsettled_cut_over
    SET sequences = ARRAY(SELECT sequence_id FROM streams_catalog.sent_sequences(propagation_id)
                          WHERE NOT request ? 'bare_source')
    RETURNING * INTO STRICT moving;
    IF streams_catalog.has_bare_end(moving.request) THEN
        PERFORM streams_catalog.confirm_bare_way(streams_catalog.moving_stream());
        RETURN;
    END IF;
    PERFORM streams_catalog.ask_new_home(
        'receiver_confirm_cut_over',
        streams_catalog.sequence_values(moving.sequences) || jsonb_build_object('scn', delivered));
    PERFORM streams_catalog.query_link(streams_catalog.find_link(moving.link_name), moving.link_user,
                                       'SELECT streams_catalog.receiver_await_standbys()', VARIADIC '{}');
END
$$;

CREATE FUNCTION streams_catalog.give_up_writes(moving streams_catalog.unsettled_cut_over) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM streams_catalog.raise_fence(moving.destination_database, format(
        'Its new home is %s, at %s.', moving.destination_database,
        (SELECT coalesce(string_agg(option, ' '), 'link ' || moving.link_name)
         FROM streams_catalog.link, unnest(options) AS option
         WHERE link_name = moving.link_name AND option ~ '^(host|hostaddr|port|dbname)=')));
    PERFORM streams_catalog.adopt_large_objects(moving.destination_database,
                                                ARRAY(SELECT oid FROM pg_largeobject_metadata));
    UPDATE streams_catalog.received_large_object SET source_database = moving.destination_database
    WHERE source_database <> moving.destination_database;
    -- From now on a trigger that the destination got from here fires there first.
    UPDATE streams_catalog.trigger_property SET origin = 'RECEIVED' WHERE origin = 'SENT';
END
$$;

CREATE FUNCTION streams_catalog.decide_cut_over() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    moving streams_catalog.unsettled_cut_over;
    target streams_catalog.destination;
    removal jsonb;
BEGIN
    PERFORM streams_catalog.lock_set_ups();
    SELECT * INTO STRICT moving FROM streams_catalog.unsettled_cut_over WHERE state <> 'OPENING' FOR UPDATE;
    SELECT * INTO target FROM streams_catalog.destination WHERE propagation_id = moving.propagation_id FOR UPDATE;
    IF NOT FOUND THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = 'the stream has been removed meanwhile';
    END IF;
    PERFORM streams_catalog.give_up_writes(moving) WHERE NOT moving.request ? 'bare_source';
    removal := streams_catalog.remove_set_up(target);
    INSERT INTO streams_catalog.removal
    SELECT streams_catalog.find_receiver(target.link_name), target.owner, removal || '{"force": false}'
    WHERE streams_catalog.has_bare_end(moving.request);
    UPDATE streams_catalog.unsettled_cut_over
    SET state = 'OPENING', waiting_for = 'the destination to take writes',
        request = request || jsonb_build_object('removal', removal);
END
$$;

-- False if it has more to do. A sequence can be drawn from while the writers are only paused, so the values are sent
-- once more.
CREATE FUNCTION streams_catalog.settle_cut_over() RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    moving streams_catalog.unsettled_cut_over;
    awaited text;
    removals jsonb := '[]';
BEGIN
    SELECT * INTO moving FROM streams_catalog.unsettled_cut_over FOR UPDATE;
    IF moving.state = 'OPENING' THEN
        IF streams_catalog.has_bare_end(moving.request) THEN
            awaited := streams_catalog.open_bare_way(moving);
        ELSE
            PERFORM streams_catalog.ask_new_home('receiver_finish_cut_over',
                                                 streams_catalog.sequence_values(moving.sequences));
            PERFORM streams_catalog.query_link(streams_catalog.find_link(moving.link_name), moving.link_user,
                                               'SELECT streams_catalog.receiver_await_standbys()', VARIADIC '{}');
        END IF;
        UPDATE streams_catalog.unsettled_cut_over SET waiting_for = awaited WHERE awaited IS NOT NULL;
        UPDATE streams_catalog.unsettled_cut_over SET state = 'CUT OVER', end_time = clock_timestamp(), sequences = NULL
        WHERE awaited IS NULL;
    ELSIF moving.state = 'UNDOING' THEN
        IF streams_catalog.has_bare_end(moving.request) THEN
            PERFORM streams_catalog.undo_bare_way(moving);
        ELSE
            removals := streams_catalog.ask_new_home('receiver_undo_cut_over');
        END IF;
        IF removals IS NULL THEN
            -- This was a standby that had not heard of the decision.
            PERFORM streams_catalog.await_writers(), streams_catalog.decide_cut_over();
            RETURN streams_catalog.settle_cut_over();
        END IF;
        PERFORM streams_catalog.receiver_remove(removal || '{"force": true}')
        FROM jsonb_array_elements(removals) AS removal;
        UPDATE streams_catalog.unsettled_cut_over
        SET state = 'FAILED', end_time = clock_timestamp(), sequences = NULL,
            error_message = coalesce(error_message, 'it was interrupted, or timed out');
    END IF;
    RETURN awaited IS NULL;
END
$$;
