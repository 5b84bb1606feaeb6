-- Making and dropping a downstream capture, and waiting for one.

-- Logs in for replication as the role's user mapping says. On a managed service no attribute of the role tells whether
-- it may.
CREATE FUNCTION streams_catalog.check_may_replicate(server oid, role regrole) RETURNS void
    STRICT LANGUAGE c AS 'MODULE_PATHNAME';

-- What tells one database from another, also from its namesake in a copy of the server.
CREATE FUNCTION streams_catalog.identity_query() RETURNS text IMMUTABLE LANGUAGE sql
RETURN $sql$SELECT jsonb_build_object(
    'database', ARRAY[system_identifier::text, current_database()], 'is_standby', pg_is_in_recovery(),
    'start', extract(epoch FROM pg_postmaster_start_time())::float8,
    'major', current_setting('server_version_num')::int / 10000) FROM pg_control_system()$sql$;

CREATE FUNCTION streams_catalog.identity_behind(server oid, role regrole) RETURNS jsonb LANGUAGE sql AS $$
    SELECT streams_catalog.query_link(server, role, streams_catalog.identity_query(), VARIADIC '{}')::jsonb
$$;

-- Whether the name is that of a link to another database.
CREATE FUNCTION streams_catalog.leads_elsewhere(name text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF name = streams_catalog.global_name() OR NOT EXISTS (SELECT FROM streams_catalog.link WHERE link_name = name) THEN
        RETURN false;
    END IF;
    RETURN EXISTS (SELECT FROM streams_catalog.downstream WHERE link_name = name)
        OR streams_catalog.identity_behind(streams_catalog.find_link(name), streams_catalog.caller())
           <> streams_catalog.identity_behind(0, streams_catalog.caller());
END
$$;

-- If the link leads to a standby, the role's link to its primary; else NULL.
CREATE FUNCTION streams_catalog.link_to_primary(link text, role regrole) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    far jsonb := streams_catalog.identity_behind(streams_catalog.find_link(link), role);
    candidate streams_catalog.link;
BEGIN
    IF (far -> 'major')::int < (CASE WHEN (far -> 'is_standby')::boolean THEN 16 ELSE 12 END) THEN
        RAISE feature_not_supported USING
            MESSAGE = format('database link %s leads to %s of PostgreSQL %s', link,
                             CASE WHEN (far -> 'is_standby')::boolean THEN 'a standby'
                                 ELSE 'a server' END, far -> 'major'),
            HINT = 'A source must have version 12 or later, and a standby 16 or later.';
    ELSIF NOT (far -> 'is_standby')::boolean THEN
        RETURN NULL;
    END IF;
    FOR candidate IN
        SELECT * FROM streams_catalog.link WHERE has_server_privilege(role, server_id, 'USAGE') ORDER BY link_name
    LOOP
        BEGIN
            IF streams_catalog.probe_link(candidate.server_id, role, streams_catalog.identity_query(),
                                          VARIADIC '{}')::jsonb
               @> jsonb_build_object('database', far -> 'database', 'is_standby', false) THEN
                RETURN candidate.link_name;
            END IF;
        EXCEPTION WHEN OTHERS THEN
            CONTINUE;
        END;
    END LOOP;
    RAISE object_not_in_prerequisite_state USING
        MESSAGE = format('database link %s leads to a standby, and role %s has no link to its primary', link, role),
        HINT = 'Create one, under any name. The publication is made there, and the standby does the decoding.';
END
$$;

-- All that keeps a source from being captured, each with its remedy.
CREATE FUNCTION streams_catalog.capture_findings(source streams_catalog.source, wanted jsonb) RETURNS SETOF text
LANGUAGE plpgsql AS $$
DECLARE
    is_new boolean := NOT EXISTS (SELECT FROM streams_catalog.downstream WHERE link_name = source.name);
    server oid := streams_catalog.find_link(source.name);
BEGIN
    RETURN QUERY SELECT unnest(streams_catalog.refusal_of(
        'SELECT streams_catalog.check_may_replicate(%L, %L)', server::text, source.role::text));
    RETURN QUERY SELECT unnest(streams_catalog.query_link(server, source.role, $sql$SELECT ARRAY(
        SELECT format('a copy needs %s more free replication slots. Raise max_replication_slots, and restart', lacking)
        FROM (SELECT count(*) + $1::int - current_setting('max_replication_slots')::int FROM pg_replication_slots)
            AS slots (lacking)
        WHERE lacking > 0
        UNION ALL
        SELECT 'a standby loses its slot unless it gives feedback. Run there: '
               'ALTER SYSTEM SET hot_standby_feedback = on; SELECT pg_reload_conf();'
        WHERE pg_is_in_recovery() AND NOT current_setting('hot_standby_feedback')::boolean)$sql$,
        CASE WHEN is_new THEN '2' ELSE '1' END)::text[]);
    RETURN QUERY SELECT unnest(streams_catalog.ask_source(
        source, 'SELECT ARRAY(SELECT streams_catalog.downstream_findings($1::jsonb, $2::boolean))', wanted::text,
        is_new::text)::text[]);
END
$$;

-- Makes a new capture a downstream one.
CREATE FUNCTION streams_catalog.add_downstream(capture streams_catalog.process, link text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    findings text[];
BEGIN
    IF NOT streams_catalog.leads_elsewhere(link) THEN
        PERFORM streams_catalog.find_link(link);
        RAISE invalid_parameter_value USING
            MESSAGE = format('database link %s leads to this database', link), HINT = 'Leave use_database_link out.';
    END IF;
    INSERT INTO streams_catalog.capture (process_id, source_database) VALUES (capture.process_id, link);
    INSERT INTO streams_catalog.downstream (process_id, link_name, primary_link_name)
    VALUES (capture.process_id, link, streams_catalog.link_to_primary(link, capture.run_as));
    findings := ARRAY(SELECT streams_catalog.capture_findings(streams_catalog.source_of(capture.process_id), '{}'));
    IF findings <> '{}' THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format(E'cannot capture %s:\n- %s', link, array_to_string(findings, E'\n- ')),
            HINT = 'Nothing has been changed. Fix these and repeat the call.';
    END IF;
END
$$;

CREATE FUNCTION streams_catalog.refuse_for_downstream(is_asked boolean, what text, hint text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF is_asked THEN
        RAISE feature_not_supported USING MESSAGE = format('a downstream capture cannot have %s', what), HINT = hint;
    END IF;
END
$$;

CREATE FUNCTION streams_catalog.refuse_start_for_downstream(is_asked boolean) RETURNS void LANGUAGE sql AS $$
    SELECT streams_catalog.refuse_for_downstream(
        is_asked, 'start_scn, start_time, first_scn or checkpoint_retention_time',
        'Its source''s WAL cannot be read again. streams_adm.resync_destination brings a destination up to date.')
$$;

CREATE FUNCTION streams_catalog.check_downstream_parameter() RETURNS trigger LANGUAGE streams_admin AS $$
BEGIN
    IF streams_catalog.is_downstream(NEW.process_id) THEN
        PERFORM streams_catalog.refuse_for_downstream(
                    NEW.name = 'PARALLELISM' AND NEW.value <> '1', 'parallelism', 'Its source decodes in one process.'),
                streams_catalog.refuse_for_downstream(
                    NEW.name ~ '^(SPLIT|MERGE)_', lower(NEW.name), 'Its streams are never split.');
    END IF;
    RETURN NEW;
END
$$;
CREATE TRIGGER check_downstream BEFORE INSERT ON streams_catalog.parameter
    FOR EACH ROW EXECUTE FUNCTION streams_catalog.check_downstream_parameter();

-- Where a change of a downstream capture's rules takes effect. If the source is away, that is where the capture stands.
-- The caller has suspended the captures.
CREATE FUNCTION streams_catalog.downstream_change_point(capture_id int) RETURNS pg_lsn LANGUAGE plpgsql AS $$
DECLARE
    source streams_catalog.source := streams_catalog.source_of(capture_id);
BEGIN
    RETURN streams_catalog.probe_link(source.server, source.role, 'SELECT pg_current_wal_insert_lsn()', VARIADIC '{}');
EXCEPTION WHEN connection_exception OR operator_intervention OR invalid_authorization_specification
               OR insufficient_resources THEN
    RETURN (SELECT coalesce(greatest(enqueued_scn, first_scn,
                                     (SELECT max(scanned_scn) FROM streams_catalog.workers()
                                      WHERE process_id = capture_id),
                                     (SELECT witness_until FROM streams_catalog.downstream
                                      WHERE process_id = capture_id))
                            + 1, '0/0')
            FROM streams_catalog.capture_position WHERE process_id = capture_id);
END
$$;

-- What keeps a downstream capture from having all that its rules choose and that committed before `since`; NULL if
-- nothing. It raises if that will not change by itself.
CREATE FUNCTION streams_catalog.downstream_blocker(capture_id int, since timestamptz) RETURNS text
STABLE LANGUAGE plpgsql AS $$
DECLARE
    capture record;
BEGIN
    SELECT d.*, p AS process, c.xmin AS writer, rules_changed INTO capture
    FROM streams_catalog.downstream d JOIN streams_catalog.process p USING (process_id)
    JOIN streams_catalog.capture c USING (process_id) WHERE process_id = capture_id;
    IF NOT FOUND THEN
        RETURN NULL;
    ELSIF capture.rules_changed THEN
        RAISE active_sql_transaction USING
            MESSAGE = format('%s is waiting for this transaction to commit', streams_catalog.label(capture.process)),
            HINT = 'Commit first, then call this in a transaction of its own.';
    ELSIF capture.synced_time >= since AND capture.published = streams_catalog.wanted_tables(capture_id) THEN
        RETURN NULL;
    END IF;
    PERFORM FROM streams_catalog.stalled_at(capture.process, NULL, false, NULL) WHERE state = 'FAILED';
    IF FOUND THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = (streams_catalog.stalled_at(capture.process, NULL, false, NULL)).detail,
            HINT = 'Follow the advice of streams_adm.health_check(), and repeat the call.';
    END IF;
    RETURN (streams_catalog.stalled_at(capture.process, NULL, false, coalesce(
        'waits for ' || capture.waiting_for, 'is looking at its source'))).detail;
END
$$;

CREATE FUNCTION streams.get_system_change_number(source_database text) RETURNS pg_lsn LANGUAGE streams_admin AS $$
DECLARE
    began timestamptz := clock_timestamp();
    source text := streams_catalog.streams_name(streams_catalog.required(source_database, 'source_database'));
    captures int[] := ARRAY(SELECT process_id FROM streams_catalog.downstream WHERE link_name = source);
BEGIN
    IF source = streams_catalog.global_name() THEN
        RETURN streams.get_system_change_number();
    ELSIF captures = '{}' THEN
        RAISE undefined_object USING
            MESSAGE = format('no downstream capture reads %s', source), HINT = 'dba_capture shows each one''s source.';
    END IF;
    IF NOT has_server_privilege(streams_catalog.caller(), streams_catalog.find_link(source), 'USAGE') THEN
        RAISE insufficient_privilege USING MESSAGE = format('permission denied for database link %s', source);
    END IF;
    PERFORM streams_catalog.request_mark('0/0');
    WHILE streams_catalog.as_of_now(format(
        'SELECT min(streams_catalog.downstream_blocker(id, %L)) FROM unnest(%L::int[]) AS id', began, captures))
        IS NOT NULL
    LOOP
        PERFORM streams_catalog.pause(began);
    END LOOP;
    RETURN streams_catalog.present_scn(streams_catalog.source_of(captures[1]));
END
$$;
COMMENT ON FUNCTION streams.get_system_change_number(text) IS
    'The same for the source of a downstream capture, which must be running';

-- Removal. It waits for the commit, since the source cannot roll it back.

-- A row lives only until its transaction commits.
CREATE TABLE streams_catalog.dropped_downstream (
    link_name text NOT NULL, primary_link_name text, object_name text NOT NULL, role regrole NOT NULL);

-- A copy of the database must leave the original's slot alone.
CREATE FUNCTION streams_catalog.note_dropped_downstream() RETURNS trigger LANGUAGE streams_admin AS $$
BEGIN
    INSERT INTO streams_catalog.dropped_downstream
    SELECT link_name, primary_link_name, object_name, OLD.run_as FROM streams_catalog.downstream
    WHERE process_id = OLD.process_id AND process_id NOT IN (TABLE streams_catalog.copied_process);
    RETURN OLD;
END
$$;
CREATE TRIGGER note_dropped_downstream BEFORE DELETE ON streams_catalog.process
    FOR EACH ROW WHEN (OLD.streams_type = 'CAPTURE') EXECUTE FUNCTION streams_catalog.note_dropped_downstream();

CREATE FUNCTION streams_catalog.clear_source(dropped streams_catalog.dropped_downstream) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    whole text[];
BEGIN
    PERFORM streams_catalog.query_link(streams_catalog.find_link(link), dropped.role,
                                       streams_catalog.slot_removal(dropped.object_name), VARIADIC '{}')
    FROM unnest(ARRAY[dropped.primary_link_name, dropped.link_name]) AS link WHERE link IS NOT NULL;
    whole := streams_catalog.query_bare(
        streams_catalog.find_link(coalesce(dropped.primary_link_name, dropped.link_name)), dropped.role,
        'SELECT streams_catalog.remove_publication($1)', '', dropped.object_name);
    IF whole <> '{}' THEN
        RAISE NOTICE 'at %, these tables keep REPLICA IDENTITY FULL: %', dropped.link_name, array_to_string(whole, ', ')
            USING HINT = 'Unless something else needs it, ALTER TABLE ... REPLICA IDENTITY DEFAULT saves WAL.';
    END IF;
EXCEPTION WHEN OTHERS THEN
    RAISE WARNING 'the capture is dropped, but its slot may go on holding WAL at %: %', dropped.link_name, SQLERRM USING
        HINT = format('Run there: SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name '
                      '= %1$L; DROP SCHEMA IF EXISTS %1$I CASCADE; DROP PUBLICATION IF EXISTS %1$I;',
                      dropped.object_name);
END
$$;

CREATE FUNCTION streams_catalog.clear_dropped_source() RETURNS trigger LANGUAGE streams_admin AS $$
BEGIN
    DELETE FROM streams_catalog.dropped_downstream;
    PERFORM streams_catalog.clear_source(NEW);
    RETURN NULL;
END
$$;
CREATE CONSTRAINT TRIGGER clear_source AFTER INSERT ON streams_catalog.dropped_downstream
    INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION streams_catalog.clear_dropped_source();
