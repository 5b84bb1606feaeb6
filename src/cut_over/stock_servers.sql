-- Stopping writes at a server that has no pg_streams.
--
-- No hook can do that there. A stock server only lets the database's owner make new transactions read-only by default,
-- and end the sessions that began before.

-- These two are lent to it.

-- Ends the other sessions that are older than `since`, as far as it may, and returns those that are left. It spares
-- those of our captures and applies.
CREATE FUNCTION streams_catalog.end_older_sessions(since timestamptz) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    session record;
    unended text[] := '{}';
BEGIN
    FOR session IN
        SELECT pid, usename FROM pg_stat_activity
        WHERE datname = current_database() AND pid <> pg_backend_pid()
          AND NOT streams_catalog.is_helpers_name(split_part(application_name, ' ', 1))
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

CREATE FUNCTION streams_catalog.is_read_only_by_default(link text, role regrole) RETURNS boolean LANGUAGE sql AS $$
    SELECT streams_catalog.query_bare(streams_catalog.find_link(link), role, $sql$
        SELECT count(*) > 0 FROM pg_db_role_setting, pg_options_to_table(setconfig)
        WHERE (setdatabase, setrole) = (streams_catalog.own_database(), 0)
          AND option_name = 'default_transaction_read_only' AND option_value = 'on'$sql$, '', VARIADIC '{}')::boolean
$$;

-- Returns the server's time after that.
CREATE FUNCTION streams_catalog.set_read_only_by_default(link text, role regrole, is_on boolean) RETURNS timestamptz
LANGUAGE sql AS $$
    SELECT streams_catalog.query_link(streams_catalog.find_link(link), role, format(
        $sql$DO $do$ BEGIN EXECUTE format('ALTER DATABASE %%I %s', current_database()); END $do$ $sql$,
        CASE WHEN is_on THEN 'SET default_transaction_read_only = on' ELSE 'RESET default_transaction_read_only' END),
        VARIADIC '{}');
    SELECT streams_catalog.query_link(streams_catalog.find_link(link), role, 'SELECT clock_timestamp()',
                                      VARIADIC '{}')::timestamptz;
$$;

CREATE FUNCTION streams_catalog.end_sessions_at(link text, role regrole, since timestamptz) RETURNS text
LANGUAGE sql AS $$
    SELECT streams_catalog.query_bare(streams_catalog.find_link(link), role,
                                      'SELECT streams_catalog.end_older_sessions($1::timestamptz)', '', since::text)
$$;

-- The cut-over's time-out ends the wait.
CREATE FUNCTION streams_catalog.close_stock_server(link text, role regrole) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    began timestamptz := clock_timestamp();
    since timestamptz := streams_catalog.set_read_only_by_default(link, role, true);
BEGIN
    WHILE streams_catalog.end_sessions_at(link, role, since) IS NOT NULL LOOP
        PERFORM streams_catalog.pause(began);
    END LOOP;
END
$$;

-- A session keeps the default that it began with, so those are ended too.
CREATE FUNCTION streams_catalog.open_stock_server(link text, role regrole) RETURNS void LANGUAGE sql AS $$
    SELECT streams_catalog.end_sessions_at(link, role, streams_catalog.set_read_only_by_default(link, role, false))
    WHERE streams_catalog.is_read_only_by_default(link, role)
$$;
