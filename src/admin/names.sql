-- Streams names: those of queues, processes, rules, links and databases.

CREATE FUNCTION streams_catalog.streams_name(text) RETURNS text
    IMMUTABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'normalize_streams_name';

CREATE TYPE streams_catalog.qualified_name AS (owner text, name text, link text);

-- Splits [owner.]name[@link]. The owner is left as it was typed, without quotes.
CREATE FUNCTION streams_catalog.split_name(text) RETURNS streams_catalog.qualified_name
    IMMUTABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'split_qualified_name';

-- Splits the required name of something in this database.
CREATE FUNCTION streams_catalog.local_name(argument text, parameter text) RETURNS streams_catalog.qualified_name
LANGUAGE plpgsql AS $$
DECLARE
    parts streams_catalog.qualified_name := streams_catalog.split_name(streams_catalog.required(argument, parameter));
BEGIN
    IF parts.link IS NOT NULL THEN
        RAISE invalid_name USING
            MESSAGE = format('%s %L must be in this database', parameter, argument),
            HINT = 'Leave out the @ and the link.';
    END IF;
    RETURN parts;
END
$$;

CREATE FUNCTION streams_catalog.role_name(role regrole) RETURNS text STABLE STRICT LANGUAGE sql
RETURN pg_catalog.pg_get_userbyid(role::oid)::text COLLATE "default";

-- owner.NAME, in a form that split_name reads.
CREATE FUNCTION streams_catalog.full_name(owner regrole, name text) RETURNS text STABLE STRICT LANGUAGE sql AS $$
    SELECT format(CASE WHEN strpos(name, '.') > 0 THEN '%s."%s"' ELSE '%s.%s' END, owner, name)
$$;

-- Makes any identifier fit to begin a Streams name. The cast cuts it to 30 bytes without splitting a character.
CREATE FUNCTION streams_catalog.name_stem(identifier text) RETURNS text IMMUTABLE STRICT LANGUAGE sql AS $$
    SELECT streams_catalog.streams_name(
        (repeat(' ', 33) || regexp_replace(identifier, '[".@\x01-\x20\x7f]', '_', 'g'))::name)
$$;

CREATE SEQUENCE streams_catalog.name_number;

-- The stem and a number, as no process, rule set or rule is named yet.
CREATE FUNCTION streams_catalog.generate_name(stem text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    candidate text;
BEGIN
    LOOP
        candidate := streams_catalog.name_stem(stem) || nextval('streams_catalog.name_number');
        EXIT WHEN NOT EXISTS (
            SELECT FROM streams_catalog.process WHERE name = candidate
            UNION ALL SELECT FROM streams_catalog.rule_set WHERE name = candidate
            UNION ALL SELECT FROM streams_catalog.rule WHERE name = candidate);
    END LOOP;
    RETURN candidate;
END
$$;

CREATE FUNCTION streams_catalog.global_name() RETURNS text
STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
BEGIN
    RETURN coalesce(
        (SELECT global_name FROM streams_catalog.database_name),
        (SELECT streams_catalog.streams_name(
                    concat_ws('.', streams_catalog.name_stem(datname), to_hex(system_identifier), oid))
         FROM pg_database, pg_control_system()
         WHERE datname = current_database()));
END
$$;
