-- The steps of a cut-over whose source or destination has no pg_streams.
--
-- Such a source cannot be fenced. So the cut-over closes it as far as stock_servers.sql can, and then proves that
-- nothing was written anyway. Nothing can tag what is written to such a destination, so a way back must not run beside
-- the stream: it is set up after the decision, while neither end takes writes.
--
-- The request has the link of each such end, as "bare_source" and "bare_destination".

CREATE FUNCTION streams_catalog.bare_ends_of(target streams_catalog.destination) RETURNS jsonb STABLE LANGUAGE sql AS $$
    SELECT jsonb_strip_nulls(jsonb_build_object(
        'bare_source', (SELECT coalesce(primary_link_name, link_name) FROM streams_catalog.downstream
                        WHERE process_id = target.capture_id),
        'bare_destination', CASE WHEN streams_catalog.has_remote_apply(target.link_name) THEN target.link_name END))
$$;

CREATE FUNCTION streams_catalog.has_bare_end(request jsonb) RETURNS boolean IMMUTABLE LANGUAGE sql
RETURN request ?| '{bare_source,bare_destination}';

CREATE FUNCTION streams_catalog.is_inward(moving streams_catalog.unsettled_cut_over) RETURNS boolean STABLE LANGUAGE sql
RETURN moving.link_name = streams_catalog.global_name();

-- From a bare destination it is a downstream capture, and to a bare source an apply over its link. A trial only checks.
CREATE FUNCTION streams_catalog.receiver_lead_back_from_here(request jsonb, is_trial boolean) RETURNS void
LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.check_is_administrator();
    PERFORM streams_catalog.maintain(streams_catalog.scopes_from(part -> 'scopes'), jsonb_build_object(
        'source_database', '"' || (request ->> 'bare_destination') || '"',
        'destination_database', '"' || (request ->> 'bare_source') || '"', 'remote_apply', request ? 'bare_source',
        'instantiation', 'none', 'include_ddl', part -> 'include_ddl', 'is_trial', nullif(is_trial, false)))
    FROM jsonb_array_elements(request -> 'parts') AS part;
    -- Rolling back frees the locks that the cut-over's worker needs, and ends the connections.
    IF is_trial THEN
        RAISE SQLSTATE '55S99';
    END IF;
EXCEPTION WHEN SQLSTATE '55S99' THEN
    RETURN;
END
$$;

CREATE FUNCTION streams_catalog.stock_findings(link text, role regrole) RETURNS SETOF text LANGUAGE sql AS $$
    SELECT format('at %s, %s', link, unnest(streams_catalog.query_bare(
        streams_catalog.find_link(link), role, 'SELECT streams_catalog.stock_cut_over_findings()', '',
        VARIADIC '{}')::text[]))
$$;

-- What stands in the way at the destination, and of the way back.
CREATE FUNCTION streams_catalog.bare_end_findings(target streams_catalog.destination, request jsonb) RETURNS SETOF text
LANGUAGE plpgsql AS $$
DECLARE
    is_inward boolean := target.link_name = streams_catalog.global_name();
BEGIN
    RETURN QUERY SELECT format('here, the database has been cut over to %s. If it is to take writes again, call '
                               'streams_adm.allow_writes', new_home)
    FROM streams_catalog.fence WHERE is_inward AND new_home <> request ->> 'source_database';
    IF request -> 'falls_back' = 'false' THEN
        RETURN;
    ELSIF NOT (is_inward OR request ? 'bare_destination') THEN
        RETURN NEXT format(
            'a way back to %s must start here or at a server that has no pg_streams. Pass fall_back => false',
                           request ->> 'source_database');
        RETURN;
    END IF;
    RETURN QUERY SELECT streams_catalog.stock_findings(target.link_name, target.owner)
    WHERE request ? 'bare_destination';
    RETURN QUERY SELECT 'here, ' || streams_catalog.login_trigger_findings() WHERE is_inward;
    RETURN QUERY SELECT 'the propagation was made by hand, so it cannot be turned round'
    WHERE request ? 'bare_source'
      AND target.propagation_id NOT IN (SELECT process_id FROM streams_catalog.made_process);
    RETURN QUERY SELECT format('for the way back, unless you pass fall_back => false: %s',
                               unnest(streams_catalog.refusal_of(
        'SELECT streams_catalog.query_link(0, %L, %L, %L)', target.owner::text,
        'SELECT streams_catalog.receiver_lead_back_from_here($1::jsonb, true)', request::text)));
END
$$;

-- Until the way back runs, what is written at the destination would not reach the source.
CREATE FUNCTION streams_catalog.close_bare_way(moving streams_catalog.unsettled_cut_over) RETURNS void
SET lock_timeout = '5 s' LANGUAGE plpgsql AS $$
BEGIN
    IF moving.request -> 'falls_back' = 'false' THEN
        RETURN;
    ELSIF moving.request ? 'bare_destination' THEN
        PERFORM streams_catalog.close_stock_server(moving.link_name, moving.link_user);
    ELSE
        PERFORM streams_catalog.await_writers();
        PERFORM streams_catalog.raise_fence(moving.source_database, format(
            'A cut-over from %s to this database is under way. Try again in a moment.', moving.source_database));
    END IF;
END
$$;

-- The SCN of the last transaction with a change, once the destination has all that committed before the call.
CREATE FUNCTION streams_catalog.last_delivered(target streams_catalog.destination) RETURNS pg_lsn LANGUAGE plpgsql AS $$
BEGIN
    PERFORM streams_adm.wait_for_sync(streams_catalog.name_of_stream(target), '1 year');
    RETURN (SELECT max(change_scn) FROM streams_catalog.capture_counters() WHERE process_id = target.capture_id);
END
$$;

CREATE FUNCTION streams_catalog.confirm_bare_way(target streams_catalog.destination) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    source streams_catalog.source := streams_catalog.source_of(target.capture_id);
    last_change pg_lsn := streams_catalog.last_delivered(target);
    writers text;
BEGIN
    PERFORM streams_adm.sync_sequences(streams_catalog.name_of_stream(target));
    IF source.server = 0 THEN
        RETURN;
    END IF;
    PERFORM streams_catalog.sync_large_objects(source, target.link_name, target.owner, NULL);
    -- One that commits after this look has its changes in the next.
    writers := streams_catalog.ask_source(source, $sql$
        SELECT min(format('%s is writing to table %s', coalesce('process ' || pid, 'a prepared transaction'),
                          relation::regclass))
        FROM pg_locks JOIN pg_publication_rel ON prrelid = relation
        WHERE mode = 'RowExclusiveLock' AND database = streams_catalog.own_database()$sql$);
    IF writers IS NOT NULL OR streams_catalog.last_delivered(target) IS DISTINCT FROM last_change THEN
        RAISE object_in_use USING MESSAGE = format(
            '%s is still being written, by a session that has set itself to read-write%s', source.name,
            ': ' || writers);
    END IF;
END
$$;

-- Takes the next step after the decision. Returns what it waits for; NULL once the destination takes writes.
CREATE FUNCTION streams_catalog.open_bare_way(moving streams_catalog.unsettled_cut_over) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    request jsonb := moving.request;
BEGIN
    IF request -> 'falls_back' = 'true' AND NOT request ? 'has_way_back' THEN
        PERFORM streams_catalog.query_link(0, moving.link_user,
                                           'SELECT streams_catalog.receiver_lead_back_from_here($1::jsonb, false)',
                                           request::text);
        UPDATE streams_catalog.unsettled_cut_over c SET request = c.request || '{"has_way_back": true}';
        RETURN 'the way back to be set up';
    ELSIF request -> 'falls_back' = 'true' THEN
        BEGIN
            PERFORM streams_adm.wait_for_sync(coalesce(request ->> 'bare_source', moving.link_name), '1 s');
        EXCEPTION WHEN lock_not_available THEN
            RETURN 'the way back: ' || regexp_replace(SQLERRM, '^.*?: ', '');
        END;
    END IF;
    IF request ? 'bare_destination' THEN
        PERFORM streams_catalog.query_bare(
            streams_catalog.find_link(moving.link_name), moving.link_user,
            'SELECT streams_catalog.receiver_set_sequences($1::jsonb)',
            '', streams_catalog.sequence_values(moving.sequences) ->> 'sequences')
        WHERE NOT request ? 'bare_source';
        PERFORM streams_catalog.open_stock_server(moving.link_name, moving.link_user);
    ELSIF streams_catalog.is_inward(moving) THEN
        DELETE FROM streams_catalog.fence;
    END IF;
    RETURN NULL;
END
$$;

CREATE FUNCTION streams_catalog.undo_bare_way(moving streams_catalog.unsettled_cut_over) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM streams_catalog.open_stock_server(link, moving.link_user)
    FROM jsonb_array_elements_text(moving.request -> 'open_links') AS link;
    IF streams_catalog.is_inward(moving) THEN
        PERFORM streams_catalog.restore_fence(moving.former_fence);
    END IF;
END
$$;
