-- At the destination: its half of a cut-over. Each call takes the source's request, and may be repeated.

CREATE FUNCTION streams_catalog.receiver_cut_over_findings(request jsonb) RETURNS text[] LANGUAGE streams_admin AS $$
DECLARE
    source text := request ->> 'source_database';
    the_apply streams_catalog.process := streams_catalog.managed_apply(request ->> 'apply_name');
    falls_back boolean := request -> 'falls_back';
BEGIN
    RETURN ARRAY(
        SELECT format('role %s is neither a superuser nor the database''s owner', streams_catalog.caller())
        WHERE NOT streams_catalog.owns_database()
        UNION ALL
        SELECT streams_catalog.login_trigger_findings()
        UNION ALL
        SELECT format('the cut-over from %s to %s has not ended', source_database, destination_database)
        FROM streams_catalog.cut_over WHERE end_time IS NULL
        UNION ALL
        SELECT format('the database has been cut over to %s. If it is to take writes again, call '
                      'streams_adm.allow_writes', new_home)
        FROM streams_catalog.fence WHERE new_home <> source
        UNION ALL
        SELECT format('a stream leads back to %s already, so both ends take writes', source)
        FROM streams_catalog.propagation WHERE destination_database = source
        UNION ALL
        SELECT format(
            'role %s has no working database link that leads back to %s. Create one, or pass fall_back => false',
                      streams_catalog.caller(), source)
        WHERE falls_back AND streams_catalog.link_back(source) IS NULL
        UNION ALL
        SELECT format('%s does not tag its changes, so the way back would return them',
                      streams_catalog.label(the_apply))
        FROM streams_catalog.apply WHERE falls_back AND process_id = the_apply.process_id AND tag IS NULL
        UNION ALL
        SELECT unnest(streams_catalog.refusal_of('SELECT streams_catalog.check_capture_settings()')) WHERE falls_back);
END
$$;

-- This end's row. One that is not known yet is made in the given state: a call that was delayed on a lost connection
-- must not begin a cut-over that has been undone meanwhile.
CREATE FUNCTION streams_catalog.arrival(request jsonb, first_state text, locks boolean DEFAULT true)
RETURNS streams_catalog.cut_over LANGUAGE plpgsql AS $$
DECLARE
    wanted uuid := request ->> 'id';
    source text := request ->> 'source_database';
BEGIN
    PERFORM streams_catalog.check_is_administrator();
    PERFORM streams_catalog.check_owns_database();
    IF locks THEN
        INSERT INTO streams_catalog.cut_over (id, state, source_database, destination_database, request,
                                              former_fence, end_time)
        SELECT wanted, first_state, source, streams_catalog.global_name(), '{}',
               (SELECT to_jsonb(f) FROM streams_catalog.fence f), CASE first_state
                   WHEN 'FAILED' THEN clock_timestamp() END
        WHERE first_state IS NOT NULL ON CONFLICT DO NOTHING;
        PERFORM FROM streams_catalog.cut_over WHERE id = wanted FOR UPDATE;
    END IF;
    RETURN (SELECT c FROM streams_catalog.cut_over c WHERE id = wanted);
END
$$;

CREATE FUNCTION streams_catalog.check_arriving(arrival streams_catalog.cut_over) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF arrival.state IS DISTINCT FROM 'ARRIVING' THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = 'the cut-over has been given up at the destination';
    END IF;
END
$$;

-- An application that finds the source closed must not write here before the last changes have arrived.
CREATE FUNCTION streams_catalog.receiver_expect_cut_over(request jsonb) RETURNS void
SET lock_timeout = '5 s' LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.arrival(request, NULL, locks => false);
    BEGIN
        PERFORM streams_catalog.await_writers();
    EXCEPTION WHEN lock_not_available THEN
        RAISE lock_not_available USING MESSAGE = 'a transaction that writes is open at the destination';
    END;
    PERFORM streams_catalog.check_arriving(streams_catalog.arrival(request, 'ARRIVING'));
    PERFORM streams_catalog.raise_fence(request ->> 'source_database', format(
        'A cut-over from %s to this database is under way. Try again in a moment.', request ->> 'source_database'));
END
$$;

-- The way back takes no tagged changes, so it can be set up while the apply here still runs. Its sequences must not
-- follow yet.
CREATE FUNCTION streams_catalog.receiver_start_way_back(request jsonb) RETURNS void LANGUAGE streams_admin AS $$
DECLARE
    part jsonb;
BEGIN
    -- A transaction that has locked a row cannot make the capture's slot at once.
    PERFORM streams_catalog.check_arriving(streams_catalog.arrival(request, NULL, locks => false));
    FOR part IN SELECT jsonb_array_elements(request -> 'parts') LOOP
        PERFORM streams_catalog.maintain(streams_catalog.scopes_from(part -> 'scopes'), jsonb_build_object(
            'destination_database', format('"%s"', streams_catalog.link_back(request ->> 'source_database')),
            'instantiation', 'none', 'include_ddl', part -> 'include_ddl', 'defers_sequences', true));
    END LOOP;
    PERFORM streams_catalog.check_arriving(streams_catalog.arrival(request, NULL));
END
$$;

CREATE FUNCTION streams_catalog.receiver_await_way_back(request jsonb) RETURNS text LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.check_arriving(streams_catalog.arrival(request, NULL, locks => false));
    PERFORM streams_adm.wait_for_sync(request ->> 'source_database', '1 s');
    RETURN NULL;
EXCEPTION WHEN lock_not_available THEN
    RETURN regexp_replace(SQLERRM, '^.*?: ', '');
END
$$;

-- Its commit flushes all that the apply has committed before it.
CREATE FUNCTION streams_catalog.receiver_confirm_cut_over(request jsonb) RETURNS void LANGUAGE streams_admin AS $$
DECLARE
    the_apply streams_catalog.process := streams_catalog.managed_apply(request ->> 'apply_name');
    problems text;
BEGIN
    PERFORM streams_catalog.check_arriving(streams_catalog.arrival(request, NULL));
    -- A crash takes back what the apply had not flushed.
    IF (SELECT max(scn) >= (request ->> 'scn')::pg_lsn FROM streams_catalog.subscription
        WHERE process_id = the_apply.process_id) IS NOT TRUE
       OR EXISTS (SELECT FROM streams_catalog.apply_error WHERE process_id = the_apply.process_id) THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = streams_catalog.label(the_apply)
            || ' has fallen behind again';
    END IF;
    problems := streams_catalog.receiver_set_sequences(request -> 'sequences');
    IF problems IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = 'some sequences cannot be set', DETAIL = problems;
    END IF;
    UPDATE streams_catalog.cut_over SET waiting_for = 'the source''s decision' WHERE id = ($1 ->> 'id')::uuid;
END
$$;

-- If allow_writes has come first, the sequences are in use and stay as they are.
CREATE FUNCTION streams_catalog.receiver_finish_cut_over(request jsonb) RETURNS void LANGUAGE streams_admin AS $$
DECLARE
    arrival streams_catalog.cut_over := streams_catalog.arrival(request, NULL);
BEGIN
    IF arrival.state = 'ARRIVED' THEN
        RETURN;
    ELSIF arrival.state = 'ARRIVING' THEN
        PERFORM streams_catalog.receiver_set_sequences(request -> 'sequences');
        DELETE FROM streams_catalog.fence;
    ELSIF arrival.state IS DISTINCT FROM 'ABANDONED' THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE =
                'the destination does not expect this cut-over: it has been set back, or has given the cut-over up',
            HINT = 'It may lack data. Call streams_adm.allow_writes at the source, and set the stream up again.';
    END IF;
    PERFORM streams_catalog.receiver_remove(request -> 'removal');
    PERFORM streams_catalog.follow_sequences(propagation_id, true)
    FROM streams_catalog.destinations_named(arrival.source_database);
    UPDATE streams_catalog.cut_over SET state = 'ARRIVED', end_time = clock_timestamp() WHERE id = arrival.id;
END
$$;

-- Returns the requests that remove the source's half of the way back; NULL if it is too late to undo anything.
CREATE FUNCTION streams_catalog.receiver_undo_cut_over(request jsonb) RETURNS jsonb LANGUAGE streams_admin AS $$
DECLARE
    arrival streams_catalog.cut_over;
BEGIN
    -- In the order in which receiver_start_way_back takes them.
    PERFORM streams_catalog.arrival(request, NULL, locks => false);
    PERFORM streams_catalog.lock_set_ups();
    arrival := streams_catalog.arrival(request, 'FAILED');
    IF arrival.state = 'ARRIVING' THEN
        PERFORM streams_catalog.restore_fence(arrival.former_fence);
    END IF;
    IF arrival.state IN ('ARRIVING', 'ABANDONED') THEN
        PERFORM FROM streams_catalog.destination FOR UPDATE;
        arrival.way_back := to_jsonb(ARRAY(
            SELECT streams_catalog.remove_set_up(d)
            FROM streams_catalog.destinations_named(arrival.source_database) AS d
            WHERE propagation_id IN (SELECT propagation_id FROM streams_catalog.operation
                                     WHERE options ? 'defers_sequences')));
        UPDATE streams_catalog.cut_over SET state = 'FAILED', end_time = clock_timestamp(), way_back = arrival.way_back
        WHERE id = arrival.id;
    END IF;
    RETURN CASE WHEN arrival.state <> 'ARRIVED' THEN coalesce(arrival.way_back, '[]') END;
END
$$;
