-- The streams_adm package: cut_over and allow_writes, and the checks that come before a cut-over.

-- Starts the worker, and waits until it has ended. False if it had to be ended at the time-out.
-- Unless `checked_catalog_version` is 0, the worker compares the definitions again if the catalogs have changed.
CREATE FUNCTION streams_catalog.run_cut_over(
    propagation_id int, falls_back boolean, seconds float8, checked_catalog_version bigint) RETURNS boolean
    STRICT LANGUAGE c AS 'MODULE_PATHNAME';

-- Why the stream is not fit for a cut-over; NULL if it is. It has a few seconds to catch up.
CREATE FUNCTION streams_catalog.stream_obstacle(target streams_catalog.destination, timeout interval) RETURNS text
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM streams_adm.wait_for_sync(streams_catalog.name_of_stream(target), least(timeout, '5 s'));
    RETURN (SELECT format('the stream''s status is %s%s', status, ': ' || error_message)
            FROM streams_catalog.stream_status()
            WHERE propagation_name = (SELECT name FROM streams_catalog.process WHERE process_id = target.propagation_id)
              AND status NOT IN ('OK', 'UNKNOWN') LIMIT 1);
EXCEPTION
    WHEN lock_not_available THEN
        RETURN 'the destination is too far behind: ' || regexp_replace(SQLERRM, '^.*?: ', '');
    WHEN object_not_in_prerequisite_state THEN
        RETURN SQLERRM;
END
$$;

CREATE FUNCTION streams_catalog.tables_outside(scopes jsonb) RETURNS text STABLE LANGUAGE sql AS $$
    SELECT streams_catalog.tables_label(array_agg(id))
    FROM streams_catalog.copied_tables(ARRAY[streams_catalog.global_scope()]) AS id
    WHERE id NOT IN (SELECT streams_catalog.tables_in(streams_catalog.scopes_from(scopes)))
      AND streams_catalog.extension_of('pg_class'::regclass, id) IS NULL
    HAVING count(*) > 0
$$;

CREATE FUNCTION streams_catalog.left_behind(target streams_catalog.destination) RETURNS SETOF text LANGUAGE sql AS $$
    SELECT format('the stream leaves out %s, which the fence would close too', tables)
    FROM streams_catalog.ask_source(
        streams_catalog.source_of(target.capture_id), 'SELECT streams_catalog.tables_outside($1::jsonb)',
        to_jsonb(streams_catalog.with_renamed(streams_catalog.maintained_scopes(target.propagation_id),
                                              target.capture_id))::text) AS tables
    WHERE tables IS NOT NULL
$$;

-- Not 0, and changes with any committed DDL. It reads the catalogs far faster than describing their objects would.
CREATE FUNCTION streams_catalog.catalog_version() RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    version bigint;
BEGIN
    EXECUTE (SELECT format('SELECT sum(hashtext(xmin::text)) | 1 FROM (%s) AS every_row',
                           string_agg(format('SELECT xmin FROM %s', oid::regclass), ' UNION ALL '))
             FROM pg_class
             WHERE relnamespace = 'pg_catalog'::regnamespace AND relkind = 'r'
               AND relname !~ '^pg_(largeobject|statistic$|shdep)')
    INTO version;
    RETURN version;
END
$$;

CREATE FUNCTION streams_catalog.blocking_differences(terms jsonb, shapes jsonb) RETURNS text[] LANGUAGE sql AS $$
    SELECT ARRAY(SELECT format('%s %s: %s', object_type, object_name, left(difference, 200))
                 FROM streams_catalog.lasting_definition_differences(streams_catalog.with_left_out(terms, shapes))
                 WHERE blocks_cut_over ORDER BY place, object_name)
$$;

CREATE FUNCTION streams_catalog.cut_over_terms(sender int) RETURNS jsonb LANGUAGE sql AS $$
    SELECT streams_catalog.comparison_terms(link_name, p, NULL)
    FROM streams_catalog.destination JOIN streams_catalog.process p ON process_id = propagation_id
    WHERE process_id = sender
$$;

-- The worker calls this as the link's user.
CREATE FUNCTION streams_catalog.receiver_blocking_differences(sender int) RETURNS text[] LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.check_is_administrator();
    RETURN (SELECT streams_catalog.blocking_differences(terms, streams_catalog.table_shapes(terms))
            FROM streams_catalog.cut_over_terms(sender) AS terms);
END
$$;

-- What would be left behind, or would go on writing here.
CREATE FUNCTION streams_catalog.source_cut_over_findings(target streams_catalog.destination) RETURNS SETOF text
LANGUAGE sql AS $$
    SELECT format('the database has been cut over to %s, and lacks what is written there', new_home)
    FROM streams_catalog.fence
    UNION ALL
    SELECT streams_catalog.left_behind(target)
    UNION ALL
    SELECT streams_catalog.login_trigger_findings()
    UNION ALL
    SELECT format('%s writes here, and its changes would not move. Remove that stream first', streams_catalog.label(p))
    FROM streams_catalog.process p JOIN streams_catalog.local_apply USING (process_id)
    UNION ALL
    SELECT format('subscription %I writes here. Disable it, or move it to the destination', subname)
    FROM pg_subscription WHERE subenabled AND subdbid = streams_catalog.own_database()
    UNION ALL
    SELECT 'the propagation was made by hand, so it cannot be turned round'
    WHERE target.propagation_id NOT IN (SELECT process_id FROM streams_catalog.made_process)
    UNION ALL
    SELECT format('role %s may not read sequence %s', reader, sequence_id::regclass)
    FROM streams_catalog.sent_sequences(target.propagation_id) WHERE NOT is_readable
$$;

CREATE FUNCTION streams_catalog.check_cut_over(
    target streams_catalog.destination, falls_back boolean, timeout interval, accepts_differences boolean)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    obstacle text := streams_catalog.stream_obstacle(target, timeout);
    request jsonb := streams_catalog.cut_over_request(target, falls_back);
    findings text[] := CASE WHEN request ? 'bare_source' THEN ARRAY(
        SELECT format('at %s, %s', request ->> 'source_database', streams_catalog.left_behind(target))
        UNION ALL SELECT streams_catalog.stock_findings(request ->> 'bare_source', target.owner))
        ELSE ARRAY(SELECT 'here, ' || streams_catalog.source_cut_over_findings(target)) END;
    terms jsonb;
    shapes jsonb;
    differences text[];
BEGIN
    IF obstacle IS NOT NULL THEN
        findings := findings || obstacle;
    ELSE
        findings := findings || CASE WHEN streams_catalog.has_bare_end(request)
            THEN ARRAY(SELECT streams_catalog.bare_end_findings(target, request))
            ELSE ARRAY(SELECT format('at %s, %s', target.link_name, unnest(streams_catalog.query_link(
                streams_catalog.find_link(target.link_name), target.owner,
                'SELECT streams_catalog.receiver_cut_over_findings($1::jsonb)', request::text)::text[]))) END;
        terms := streams_catalog.cut_over_terms(target.propagation_id);
        shapes := streams_catalog.table_shapes(terms);
        findings := findings || ARRAY(
            SELECT format(
                'rules change or leave out rows of %s, which the way back cannot undo. Pass fall_back => false',
                streams_catalog.ask_source(streams_catalog.source_of(target.capture_id),
                                           'SELECT streams_catalog.tables_label($1::oid[])',
                                           array_agg((shape ->> 'relation')::oid)::text))
            FROM jsonb_array_elements(shapes) AS shape
            WHERE falls_back AND (shape ?| '{is_transformed,is_discarded,obstacle}' OR shape -> 'filters' <> '[]')
            HAVING count(*) > 0);
        differences := CASE WHEN accepts_differences THEN '{}'
            ELSE streams_catalog.blocking_differences(terms, shapes) END;
        END IF;
    PERFORM streams_catalog.refuse_cut_over(target.link_name, findings, differences);
END
$$;

-- Raises if there is anything to tell.
CREATE FUNCTION streams_catalog.refuse_cut_over(link text, findings text[], differences text[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    findings := findings || differences[:20] || ARRAY(
        SELECT format('and %s more differences', cardinality(differences) - 20) WHERE cardinality(differences) > 20);
    IF findings <> '{}' THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format(E'cannot cut over to %s:\n- %s', link, array_to_string(findings, E'\n- ')),
            HINT = 'Nothing has been changed. ' || CASE WHEN differences <> '{}'
                THEN 'comparison.compare_database has the statement that fixes each difference. If they are meant, '
                     'pass accept_differences => true.' ELSE 'Fix these and repeat the call.' END;
    END IF;
END
$$;

CREATE FUNCTION streams_catalog.check_may_fence() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM streams_catalog.check_owns_database();
    -- It takes no transaction ID, for which the way back's slot would wait if both databases are on one server.
    LOCK streams_catalog.cut_over IN SHARE UPDATE EXCLUSIVE MODE;
END
$$;

-- Raises unless the cut-over that is not among the `earlier` ones has succeeded. It gives the manager a few seconds to
-- settle one whose worker was ended.
CREATE FUNCTION streams_catalog.report_cut_over(earlier uuid[], has_timed_out boolean, timeout interval) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    began timestamptz := clock_timestamp();
    awaited text := (SELECT waiting_for FROM streams_catalog.cut_over WHERE id <> ALL (earlier));
    outcome streams_catalog.cut_over;
BEGIN
    LOOP
        SELECT * INTO outcome FROM streams_catalog.cut_over WHERE id <> ALL (earlier);
        EXIT WHEN NOT FOUND OR outcome.end_time IS NOT NULL OR clock_timestamp() > began + '5 s';
        PERFORM streams_catalog.pause(began);
    END LOOP;
    IF outcome.state = 'OPENING' THEN
        RAISE transaction_resolution_unknown USING
            MESSAGE = format(
                'the cut-over is decided and the source is closed, but %s does not take writes yet: waiting for %s',
                             outcome.destination_database, outcome.waiting_for),
            HINT = 'It has all the data, and will as soon as it can be reached. dba_streams_cut_over shows when.';
    ELSIF outcome.state IS DISTINCT FROM 'CUT OVER' THEN
        RAISE USING
            ERRCODE = coalesce(outcome.sqlstate, CASE WHEN has_timed_out THEN '55P03' ELSE '57P01' END),
            MESSAGE = CASE WHEN outcome.sqlstate IS NOT NULL THEN 'the cut-over has failed: ' || outcome.error_message
                           WHEN has_timed_out THEN format('cut_over timed out after %s, waiting for %s', timeout,
                                                          coalesce(awaited, 'its worker'))
                           ELSE 'the cut-over''s worker was ended' END,
            HINT = format('%s as before, and the stream goes on. Fix the cause and repeat the call.', CASE
                WHEN outcome.request ? 'bare_source'
                    THEN format('New sessions at %s can write', outcome.source_database)
                ELSE 'This database takes writes' END);
    END IF;
END
$$;

CREATE FUNCTION streams_adm.cut_over(
    destination_database text, fall_back boolean DEFAULT true, timeout interval DEFAULT '1 min',
    accept_differences boolean DEFAULT false)
RETURNS void LANGUAGE streams_admin AS $$
DECLARE
    wanted text := streams_catalog.streams_name(streams_catalog.required(destination_database, 'destination_database'));
    targets streams_catalog.destination[];
    earlier uuid[];
    source streams_catalog.source;
    others text;
    version bigint := 0;
BEGIN
    PERFORM streams_catalog.required(fall_back, 'fall_back'), streams_catalog.check_read_committed('cut_over'),
            streams_catalog.check_between(extract(epoch FROM timeout), 'timeout in seconds', 0.001, 86400),
            streams_catalog.check_may_fence();
    targets := ARRAY(SELECT d FROM streams_catalog.destinations_named(wanted) AS d);
    IF pg_current_xact_id_if_assigned() IS NOT NULL
        OR EXISTS (SELECT FROM pg_locks WHERE pid = pg_backend_pid() AND relation = 1) THEN
        RAISE active_sql_transaction USING
            MESSAGE = 'cut_over would wait for this transaction, which has written',
                HINT = 'Call it in a transaction of its own.';
    ELSIF EXISTS (SELECT FROM streams_catalog.cut_over WHERE end_time IS NULL) THEN
        RAISE object_in_use USING
            MESSAGE = 'an earlier cut-over has not ended', HINT = 'dba_streams_cut_over shows what it is waiting for.';
    ELSIF EXISTS (SELECT FROM streams_catalog.fence WHERE new_home = streams_catalog.database_behind(wanted)
                  OR (new_home, wanted) IN (SELECT c.destination_database, link_name
                                            FROM streams_catalog.cut_over c)) THEN
        RAISE NOTICE 'this database has been cut over to % already', wanted;
        RETURN;
    ELSIF cardinality(targets) <> 1 THEN
        RAISE undefined_object USING
            MESSAGE = format('%s stream to %s has been set up with streams_adm.maintain_*',
                             CASE cardinality(targets) WHEN 0 THEN 'no' ELSE 'more than one' END, wanted),
            HINT = 'A cut-over needs exactly one. Call this at the database that takes the writes now.';
    END IF;
    PERFORM streams_catalog.check_may_act_as((targets[1]).owner);
    source := streams_catalog.source_of((targets[1]).capture_id);
    IF source.server = 0 AND accept_differences IS NOT TRUE AND EXISTS (
        SELECT FROM streams_catalog.operation
        WHERE propagation_id = (targets[1]).propagation_id AND mode <> 'RESYNC'
          AND options -> 'include_ddl' <> 'true') THEN
        version := streams_catalog.catalog_version();
    END IF;
    PERFORM streams_catalog.check_cut_over(targets[1], fall_back, timeout, accept_differences IS TRUE);

    earlier := ARRAY(SELECT id FROM streams_catalog.cut_over);
    PERFORM streams_catalog.report_cut_over(earlier, timeout => timeout,
                                            has_timed_out => NOT streams_catalog.run_cut_over(
        (targets[1]).propagation_id, fall_back, extract(epoch FROM timeout), version));

    IF source.server <> 0 THEN
        RAISE WARNING '% is only read-only by default: a session can still set itself to read-write, and what it '
                      'writes reaches nobody',
            source.name USING HINT = 'Take the application''s rights there away. ' || CASE WHEN fall_back
                THEN format('To go back, call streams_adm.cut_over(%L).', source.name)
                ELSE 'To go back, run there: SET default_transaction_read_only = off; ALTER DATABASE ... RESET '
                     'default_transaction_read_only;' END;
        RETURN;
    END IF;
    SELECT string_agg(DISTINCT streams_catalog.next_stop(p), ', ') INTO others FROM streams_catalog.propagation p
    WHERE process_id IN (SELECT process_id FROM streams_catalog.senders_to(NULL)) AND process_id NOT IN (
        SELECT process_id FROM streams_catalog.inward_propagation);
    IF others IS NOT NULL THEN
        RAISE WARNING 'what is written at % does not reach this database''s other destinations: %', wanted, others
            USING HINT = 'Set them up from the new home.';
    END IF;
END
$$;
COMMENT ON FUNCTION streams_adm.cut_over IS
    'At the source: fences it, delivers everything, and turns the stream round for the destination to take the writes';

CREATE FUNCTION streams_adm.allow_writes() RETURNS void LANGUAGE streams_admin AS $$
DECLARE
    other text;
    was text;
    has_bare_end boolean;
BEGIN
    PERFORM streams_catalog.check_may_fence();
    -- The lock waits for a worker that is telling the destination.
    SELECT state, streams_catalog.has_bare_end(request) INTO was, has_bare_end
    FROM streams_catalog.cut_over WHERE end_time IS NULL FOR UPDATE;
    IF was = 'PREPARING' AND EXISTS (TABLE streams_catalog.unsettled_cut_over) THEN
        RAISE object_in_use USING MESSAGE = 'a cut-over is under way', HINT = 'Cancel it, or wait for its end.';
    END IF;
    UPDATE streams_catalog.cut_over SET state = 'ABANDONED', end_time = clock_timestamp() WHERE end_time IS NULL;
    DELETE FROM streams_catalog.fence RETURNING new_home INTO other;

    IF has_bare_end THEN
        RAISE WARNING 'the cut-over is abandoned, and an end that has no pg_streams may still be read-only by default'
            USING HINT = 'At the one that is to take the writes, run: SET default_transaction_read_only = off; '
                         'ALTER DATABASE ... RESET default_transaction_read_only;';
    ELSIF was = 'ARRIVING' THEN
        RAISE WARNING 'this database takes writes, though the cut-over from % has not ended', other USING
            HINT = 'If it was not decided, the source takes writes too. Make sure that the application uses only '
                   'one of them.';
    ELSIF was = 'OPENING' THEN
        RAISE WARNING 'this database takes writes, though the cut-over was decided and % may take writes too',
            other USING
            HINT = 'What is written here does not reach it. Make sure that the application uses only one of them, and '
                   'call streams_adm.remove_destination there if it comes back.';
    ELSIF was IS NOT NULL THEN
        RAISE WARNING 'this database takes writes, and its destination has not heard how the cut-over ended' USING
            HINT = 'If that comes back fenced, call streams_adm.allow_writes there, and remove its stream to this '
                   'database.';
    ELSIF other IS NULL THEN
        RAISE NOTICE 'this database takes writes already';
    ELSIF EXISTS (SELECT FROM streams_catalog.apply WHERE source_database = other) THEN
        RAISE WARNING 'this database takes writes again, and they do not reach %, whose changes still arrive here',
            other USING
            HINT = format('The two can now differ, and a way back is then no longer safe. To end it, call '
                          'streams_adm.remove_destination at %s.', other);
    ELSE
        RAISE WARNING 'this database takes writes again, but lacks what has been written at % since the cut-over',
            other USING
            HINT = 'There is no way back: no stream joins the two.';
    END IF;
END
$$;
COMMENT ON FUNCTION streams_adm.allow_writes IS 'Lifts the fence that a cut-over has raised';

CREATE FUNCTION streams_catalog.cut_over_findings() RETURNS SETOF streams_catalog.finding LANGUAGE sql AS $$
    SELECT 'WARNING', 'database',
           format('has a cut-over from %s to %s that is %s%s', source_database, destination_database,
                                         state, ', and waits for ' || waiting_for),
           CASE WHEN (home, place) <> (streams_catalog.home(), streams_catalog.place())
                THEN streams_catalog.remark('It began in the original of this database. Set is_gone to true if this '
                                            'takes the original''s place.',
                                            'SELECT streams_adm.adopt_configuration() WHERE :is_gone;')
                ELSE streams_catalog.remark(
                    'It ends by itself once the source reaches the destination. Set is_gone to true only if the other '
                    'database will never run again.', 'SELECT streams_adm.allow_writes() WHERE :is_gone;') END
    FROM streams_catalog.cut_over WHERE end_time IS NULL AND start_time < now() - interval '1 min'
    UNION ALL
    SELECT 'INFO', 'database', format('has been cut over to %s, and takes no writes', new_home),
           CASE WHEN EXISTS (SELECT FROM streams_catalog.downstream WHERE link_name = new_home)
                THEN '-- To fall back, call streams_adm.cut_over here, with this database''s global name.'
                ELSE '-- To fall back, call streams_adm.cut_over there.' END
    FROM streams_catalog.fence WHERE NOT EXISTS (SELECT FROM streams_catalog.cut_over WHERE end_time IS NULL)
$$;
