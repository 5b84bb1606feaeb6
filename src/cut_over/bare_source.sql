-- cut_over for a stream whose source has no pg_streams.
--
-- No hook can stop writes there. A stock server only lets the database's owner make new transactions read-only by
-- default, and end the sessions that began before. So the cut-over does that, and then proves that nothing was written
-- anyway.

-- These two are lent to the source.

-- Ends the other sessions that are older than `since`, as far as it may, and returns those that are left. It spares
-- those of the capture with that name.
CREATE FUNCTION streams_catalog.end_older_sessions(since timestamptz, name text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    session record;
    unended text[] := '{}';
BEGIN
    FOR session IN
        SELECT pid, usename FROM pg_stat_activity
        WHERE datname = current_database() AND pid <> pg_backend_pid() AND application_name <> name
          AND usesysid IS NOT NULL AND coalesce(backend_type, 'client backend') = 'client backend'
          AND CASE WHEN backend_start IS NULL THEN true ELSE backend_start <= since END
    LOOP
        unended := unended || format('process %s of role %I', session.pid, session.usename);
        BEGIN
            PERFORM pg_terminate_backend(session.pid);
        EXCEPTION WHEN insufficient_privilege THEN
            CONTINUE;
        END;
    END LOOP;
    RETURN nullif(array_to_string(unended, ', '), '');
END
$$;

CREATE FUNCTION streams_catalog.stock_cut_over_findings() RETURNS text[] STABLE LANGUAGE sql AS $$
    SELECT ARRAY(
        SELECT format('role %1$I cannot make the database read-only. Run there: GRANT %2$s TO %1$I;',
                      current_user, datdba::regrole)
        FROM pg_database WHERE datname = current_database() AND NOT pg_has_role(datdba, 'USAGE')
        UNION ALL
        SELECT format('role %I cannot end the sessions of %s. Close them first', current_user,
                      string_agg(DISTINCT format('role %I', usename), ', '))
        FROM pg_stat_activity JOIN pg_roles r ON r.oid = usesysid
        WHERE datname = current_database() AND coalesce(backend_type, 'client backend') = 'client backend'
          AND NOT streams_catalog.is_superuser(streams_catalog.caller())
          AND (rolsuper OR NOT pg_has_role(usesysid, 'USAGE') AND NOT pg_has_role('pg_signal_backend', 'USAGE'))
        HAVING count(*) > 0
        UNION ALL
        SELECT format('role %s has its own default_transaction_read_only. Reset that', setrole::regrole)
        FROM pg_db_role_setting, pg_options_to_table(setconfig)
        WHERE setrole <> 0 AND setdatabase IN (0, streams_catalog.own_database())
          AND option_name = 'default_transaction_read_only' AND NOT option_value::boolean
        UNION ALL
        SELECT format('prepared transaction %L is open', gid) FROM pg_prepared_xacts WHERE database = current_database()
        UNION ALL
        SELECT format('subscription %I writes there. Disable it, or move it to the destination', subname)
        FROM pg_subscription WHERE subenabled AND subdbid = streams_catalog.own_database())
$$;

CREATE FUNCTION streams_catalog.set_source_read_only(source streams_catalog.source, is_on boolean) RETURNS timestamptz
LANGUAGE sql AS $$
    SELECT streams_catalog.query_link(source.server, source.role, format(
        $sql$DO $do$ BEGIN EXECUTE format('ALTER DATABASE %%I %s', current_database()); END $do$ $sql$,
        CASE WHEN is_on THEN 'SET default_transaction_read_only = on' ELSE 'RESET default_transaction_read_only' END),
        VARIADIC '{}');
    SELECT streams_catalog.query_link(source.server, source.role, 'SELECT clock_timestamp()',
                                      VARIADIC '{}')::timestamptz;
$$;

CREATE FUNCTION streams_catalog.check_bare_cut_over(
    target streams_catalog.destination, falls_back boolean, timeout interval, accepts_differences boolean)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    source streams_catalog.source := streams_catalog.source_of(target.capture_id);
    findings text[] := ARRAY(
        SELECT format('%s cannot apply a way back. Pass fall_back => false', source.name) WHERE falls_back
        UNION ALL
        SELECT obstacle FROM streams_catalog.stream_obstacle(target, timeout) AS obstacle WHERE obstacle IS NOT NULL
        UNION ALL
        SELECT format('at %s, %s', source.name, finding) FROM (
            SELECT streams_catalog.left_behind(target)
            UNION ALL
            SELECT unnest(streams_catalog.ask_source(source,
                                                     'SELECT streams_catalog.stock_cut_over_findings()')::text[])
        ) AS found (finding));
    differences text[] := CASE WHEN accepts_differences OR findings <> '{}' THEN '{}'
                               ELSE streams_catalog.receiver_blocking_differences(target.propagation_id) END;
BEGIN
    PERFORM streams_catalog.refuse_cut_over(target.link_name, findings, differences);
END
$$;

-- The SCN of the last transaction with a change, once the destination has all that committed before the call.
CREATE FUNCTION streams_catalog.last_delivered(target streams_catalog.destination, deadline timestamptz) RETURNS pg_lsn
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM streams_adm.wait_for_sync(streams_catalog.name_of_stream(target), deadline - clock_timestamp());
    RETURN (SELECT max(change_scn) FROM streams_catalog.capture_counters() WHERE process_id = target.capture_id);
END
$$;

CREATE FUNCTION streams_catalog.drain_bare_source(target streams_catalog.destination, deadline timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    source streams_catalog.source := streams_catalog.source_of(target.capture_id);
    began timestamptz := clock_timestamp();
    since timestamptz := streams_catalog.set_source_read_only(source, true);
    unended text;
    last_change pg_lsn;
    writers text;
BEGIN
    LOOP
        unended := streams_catalog.ask_source(
            source, 'SELECT streams_catalog.end_older_sessions($1::timestamptz, $2)', since::text,
            (SELECT object_name FROM streams_catalog.downstream WHERE process_id = target.capture_id));
        EXIT WHEN unended IS NULL;
        IF clock_timestamp() > deadline THEN
            RAISE lock_not_available
                USING MESSAGE = format('these sessions at %s have not ended: %s', source.name, unended);
        END IF;
        PERFORM streams_catalog.pause(began);
    END LOOP;
    last_change := streams_catalog.last_delivered(target, deadline);
    PERFORM streams_adm.sync_sequences(streams_catalog.name_of_stream(target)),
            streams_catalog.sync_large_objects(source, target.link_name, target.owner, NULL);
    -- One that commits after this look has its changes in the next.
    writers := streams_catalog.ask_source(source, $sql$
        SELECT min(format('%s is writing to table %s', coalesce('process ' || pid, 'a prepared transaction'),
                          relation::regclass))
        FROM pg_locks JOIN pg_publication_rel ON prrelid = relation
        WHERE mode = 'RowExclusiveLock' AND database = streams_catalog.own_database()$sql$);
    IF writers IS NOT NULL OR streams_catalog.last_delivered(target, deadline) IS DISTINCT FROM last_change THEN
        RAISE object_in_use USING MESSAGE = format(
            '%s is still being written, by a session that has set itself to read-write%s',
                                                   source.name, ': ' || writers);
    END IF;
END
$$;

CREATE FUNCTION streams_catalog.cut_over_from_bare_source(
    target streams_catalog.destination, falls_back boolean, timeout interval, accepts_differences boolean)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    source streams_catalog.source := streams_catalog.source_of(target.capture_id);
    state text;
BEGIN
    PERFORM streams_catalog.check_bare_cut_over(target, falls_back, timeout, accepts_differences);
    BEGIN
        PERFORM streams_catalog.drain_bare_source(target, clock_timestamp() + timeout);
        PERFORM streams_adm.remove_destination(streams_catalog.name_of_stream(target));
    EXCEPTION WHEN OTHERS OR query_canceled THEN
        state := SQLSTATE;
        PERFORM streams_catalog.set_source_read_only(source, false);
        RAISE USING ERRCODE = state, MESSAGE = 'the cut-over has failed: ' || SQLERRM, HINT = format(
            'New sessions at %s can write again, and the stream goes on. Fix the cause and repeat the call.',
            source.name);
    END;
    INSERT INTO streams_catalog.cut_over (id, state, source_database, destination_database, request, end_time)
    VALUES (gen_random_uuid(), 'CUT OVER', source.name, streams_catalog.database_behind(target.link_name), '{}',
            clock_timestamp());
    RAISE WARNING '% is only read-only by default: a session can still set itself to read-write, and what it writes reaches nobody',
        source.name USING HINT = 'Take the application''s rights there away. To go back, run there: SET '
                                 'default_transaction_read_only = off; ALTER DATABASE ... RESET default_transaction_read_only;';
END
$$;
