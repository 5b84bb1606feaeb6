-- Database links: foreign servers of the wrapper pg_streams.

CREATE FUNCTION streams_catalog.validate_link_options(text[], oid) RETURNS void STRICT LANGUAGE c AS 'MODULE_PATHNAME';
CREATE FOREIGN DATA WRAPPER pg_streams VALIDATOR streams_catalog.validate_link_options;

-- Connects as the role's user mapping says, runs the statement with text parameters, and returns its first value.
-- Server 0 is this database, where the statement is part of the caller's transaction.
CREATE FUNCTION streams_catalog.query_link(server oid, role regrole, statement text, VARIADIC parameters text[])
    RETURNS text STRICT STABLE LANGUAGE c AS 'MODULE_PATHNAME';

-- The same for monitoring: it gives up after 2 s of silence.
CREATE FUNCTION streams_catalog.probe_link(server oid, role regrole, statement text, VARIADIC parameters text[])
    RETURNS text STRICT STABLE LANGUAGE c AS 'MODULE_PATHNAME';

-- A server made by CREATE SERVER may be in any letter case.
CREATE VIEW streams_catalog.link AS
SELECT server.oid AS server_id, pg_catalog.upper(srvname::text COLLATE "C") COLLATE "default" AS link_name,
       srvname AS server_name, srvowner::regrole AS owner, srvoptions AS options
FROM pg_catalog.pg_foreign_server AS server
JOIN pg_catalog.pg_foreign_data_wrapper AS wrapper ON wrapper.oid = srvfdw
WHERE fdwname = 'pg_streams';

CREATE FUNCTION streams_catalog.find_link(wanted text) RETURNS oid STABLE LANGUAGE plpgsql AS $$
DECLARE
    servers oid[] := ARRAY(SELECT server_id FROM streams_catalog.link WHERE link_name = wanted);
BEGIN
    IF cardinality(servers) = 0 THEN
        RAISE undefined_object USING
            MESSAGE = format('database link %s does not exist', wanted),
            HINT = 'Create it with streams_adm.create_database_link.';
    ELSIF cardinality(servers) > 1 THEN
        RAISE ambiguous_alias USING
            MESSAGE = format('database link %s matches several foreign servers', wanted),
            HINT = 'Link names ignore letter case. Rename all but one with ALTER SERVER.';
    END IF;
    RETURN servers[1];
END
$$;

-- In seconds. The parameter holds for every use of the propagation's link; of several, the longest does.
CREATE FUNCTION streams_catalog.network_timeout(server oid) RETURNS float8 STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN coalesce(
        (SELECT max(number) FROM streams_catalog.parameter_value
         JOIN streams_catalog.propagation USING (process_id) JOIN streams_catalog.link USING (link_name)
         WHERE server_id = server AND parameter = 'NETWORK_TIMEOUT'),
        (SELECT default_value::float8 FROM streams_catalog.parameter_definition WHERE name = 'NETWORK_TIMEOUT'));
END
$$;

CREATE FUNCTION streams_catalog.new_link_name(argument text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    new_name text := streams_catalog.streams_name(streams_catalog.required(argument, 'link_name'));
BEGIN
    IF EXISTS (SELECT FROM streams_catalog.link WHERE link_name = new_name) THEN
        RAISE duplicate_object USING
            MESSAGE = format('database link %s already exists', new_name),
            HINT = 'Choose another name, or change its options with ALTER SERVER and ALTER USER MAPPING.';
    END IF;
    RETURN new_name;
END
$$;

CREATE FUNCTION streams_adm.create_database_link(link_name text, conninfo text) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION streams_adm.create_database_link IS
    'Makes a link to another database from a libpq connection string, with the login in the caller''s user mapping.';

CREATE FUNCTION streams_adm.drop_database_link(link_name text) RETURNS void LANGUAGE streams_admin AS $$
DECLARE
    server oid := streams_catalog.find_link(
        streams_catalog.streams_name(streams_catalog.required(link_name, 'link_name')));
    dropped streams_catalog.link := (SELECT link FROM streams_catalog.link WHERE server_id = server);
    users text;
BEGIN
    PERFORM streams_catalog.check_owns(dropped.owner, 'database link ' || dropped.link_name);
    SELECT string_agg(name, ', ' ORDER BY name) INTO users
    FROM streams_catalog.propagation JOIN streams_catalog.process USING (process_id)
    WHERE propagation.link_name = dropped.link_name;
    PERFORM FROM streams_catalog.downstream WHERE dropped.link_name IN (downstream.link_name, primary_link_name);
    IF FOUND THEN
        RAISE dependent_objects_still_exist USING
            MESSAGE = format('database link %s is used by a downstream capture', dropped.link_name),
            HINT = 'Drop the capture first, or change the link with ALTER SERVER and ALTER USER MAPPING.';
    END IF;
    IF streams_catalog.has_remote_apply(dropped.link_name) THEN
        RAISE dependent_objects_still_exist USING
            MESSAGE = format('database link %s is used by an apply', dropped.link_name),
            HINT = 'Drop the apply first, or change the link with ALTER SERVER and ALTER USER MAPPING.';
    END IF;
    -- A capture or an apply that this transaction has dropped needs the link to clear its far end.
    SET CONSTRAINTS streams_catalog.clear_source, streams_catalog.clear_far_end IMMEDIATE;
    DELETE FROM streams_catalog.remote_key_column k WHERE k.link_name = dropped.link_name;
    DELETE FROM streams_catalog.instantiation WHERE streams_catalog.link_in_key(source_database) = dropped.link_name;
    IF users IS NOT NULL THEN
        RAISE dependent_objects_still_exist USING
            MESSAGE = format('database link %s is used by propagation %s', dropped.link_name, users),
            HINT = 'Drop the propagation first, or change the link with ALTER SERVER and ALTER USER MAPPING.';
    END IF;
    SET LOCAL client_min_messages = warning;
    EXECUTE format('DROP SERVER %I CASCADE', dropped.server_name);
END
$$;
COMMENT ON FUNCTION streams_adm.drop_database_link IS 'Drops a database link that no process uses, with its logins.';

CREATE FUNCTION streams_catalog.option_value(options text[], wanted text) RETURNS text IMMUTABLE LANGUAGE sql
RETURN (SELECT option_value FROM pg_catalog.pg_options_to_table(options) WHERE option_name = wanted);

CREATE VIEW @extschema@.dba_db_links WITH (security_barrier) AS
SELECT streams_catalog.role_name(owner) AS owner,
       link_name AS db_link,
       (SELECT streams_catalog.option_value(umoptions, 'user') FROM pg_catalog.pg_user_mapping
        WHERE umserver = server_id AND umuser IN (owner, 0) ORDER BY umuser DESC LIMIT 1) AS username,
       pg_catalog.array_to_string(options, ' ') AS host
FROM streams_catalog.link;
COMMENT ON VIEW @extschema@.dba_db_links IS 'Database links, without their passwords.';
