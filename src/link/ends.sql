-- The two ends of a stream, either of which may be this database.

-- A source. For this database `server` is 0. Another is asked by lending, as the role, and in the snapshot if there is
-- one.
CREATE TYPE streams_catalog.source AS (name text, server oid, role regrole, snapshot text);

CREATE FUNCTION streams_catalog.own_source() RETURNS streams_catalog.source STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN (streams_catalog.global_name(), 0::oid, streams_catalog.caller(), ''::text);
END
$$;

-- The source of a capture, or this database if there is none.
CREATE FUNCTION streams_catalog.source_of(capture_id int, snapshot text DEFAULT '') RETURNS streams_catalog.source
STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN coalesce((
        SELECT (link_name, streams_catalog.find_link(coalesce(primary_link_name, link_name)), run_as,
                -- A primary does not know its standby's snapshots.
                CASE WHEN primary_link_name IS NULL THEN snapshot ELSE '' END)::streams_catalog.source
        FROM streams_catalog.downstream JOIN streams_catalog.process USING (process_id) WHERE process_id = capture_id),
        streams_catalog.own_source());
END
$$;

-- The first value of a statement at a source. It has at most three parameters.
CREATE FUNCTION streams_catalog.ask_source(
    source streams_catalog.source, statement text, VARIADIC parameters text[] DEFAULT '{}')
RETURNS text STABLE LANGUAGE plpgsql AS $$
DECLARE
    answer text;
BEGIN
    IF source.server <> 0 THEN
        RETURN streams_catalog.query_bare(source.server, source.role, statement, source.snapshot, VARIADIC parameters);
    END IF;
    EXECUTE statement INTO answer USING parameters[1], parameters[2], parameters[3];
    RETURN answer;
END
$$;

-- An SCN after all that a source has committed, which its captures reach even if it is idle.
CREATE FUNCTION streams_catalog.present_scn(source streams_catalog.source) RETURNS pg_lsn LANGUAGE plpgsql AS $$
BEGIN
    RETURN CASE source.server WHEN 0 THEN streams_catalog.flush_wal()
                ELSE streams_catalog.ask_source(source, 'SELECT streams_catalog.write_mark()')::pg_lsn END;
END
$$;

-- Whether a link leads to a server that has no pg_streams, or that a capture or an apply here treats so.
CREATE FUNCTION streams_catalog.is_bare(link text) RETURNS boolean STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN EXISTS (SELECT FROM streams_catalog.downstream WHERE link_name = link)
        OR streams_catalog.has_remote_apply(link) OR streams_catalog.query_link(
        streams_catalog.find_link(link), streams_catalog.caller(),
        $sql$SELECT to_regnamespace('streams_catalog') IS NULL$sql$, VARIADIC '{}')::boolean;
END
$$;

-- What query_link takes for a destination: its link, or 0 for this database's own name.
CREATE FUNCTION streams_catalog.find_destination(wanted text) RETURNS oid STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN CASE wanted WHEN streams_catalog.global_name() THEN 0 ELSE streams_catalog.find_link(wanted) END;
END
$$;

-- The same for the database that has a destination's apply, and the state of its copy.
CREATE FUNCTION streams_catalog.find_receiver(wanted text) RETURNS oid STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN CASE WHEN streams_catalog.has_remote_apply(wanted) THEN 0 ELSE streams_catalog.find_destination(wanted) END;
END
$$;

CREATE FUNCTION streams_catalog.is_written_over_link(server oid) RETURNS boolean STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN EXISTS (SELECT FROM streams_catalog.remote_apply JOIN streams_catalog.link USING (link_name)
                   WHERE server_id = server);
END
$$;

-- As query_link, for a statement that needs only a destination's own objects. One that an apply writes to over the link
-- is asked by lending.
CREATE FUNCTION streams_catalog.ask_destination(server oid, role regrole, statement text, VARIADIC parameters text[])
RETURNS text STRICT LANGUAGE plpgsql AS $$
BEGIN
    RETURN CASE WHEN streams_catalog.is_written_over_link(server)
                THEN streams_catalog.query_bare(server, role, statement, '', VARIADIC parameters)
                ELSE streams_catalog.query_link(server, role, statement, VARIADIC parameters) END;
END
$$;

-- The propagations that lead straight to a destination, each with what find_destination takes for it. NULL means all.
-- A downstream capture's stream into this database also goes by its source's name.
CREATE FUNCTION streams_catalog.senders_to(wanted text) RETURNS TABLE (process_id int, link_name text)
STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    SELECT p.process_id, p.link_name FROM streams_catalog.propagation p
    WHERE p.link_name IS NOT NULL AND (wanted IS NULL OR wanted IN (p.link_name, destination_database))
    UNION
    SELECT p.process_id, streams_catalog.global_name() FROM streams_catalog.inward_propagation p
    WHERE wanted IS NULL OR wanted IN (source_database, streams_catalog.global_name())
    UNION
    SELECT p.process_id, p.link_name FROM streams_catalog.remote_sender p WHERE wanted IS NULL OR wanted = p.link_name;
END
$$;

-- The source whose changes a propagation carries.
CREATE FUNCTION streams_catalog.source_behind(sender_id int) RETURNS streams_catalog.source
STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN streams_catalog.source_of((
        SELECT min(capture.process_id) FROM streams_catalog.process sender
        JOIN streams_catalog.process capture USING (queue_id)
        WHERE sender.process_id = sender_id AND streams_catalog.is_downstream(capture.process_id)));
END
$$;
