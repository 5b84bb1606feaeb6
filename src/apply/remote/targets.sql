-- Asking the database that an apply writes to: this one, or the far end of its link.
--
-- A table there goes by its OID there, which must never be taken for a regclass here.

CREATE FUNCTION streams_catalog.run_at_target(apply_id int, statement text, writes boolean, parameters text[])
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    far record;
    answer text;
BEGIN
    SELECT link_name, object_name, run_as INTO far
    FROM streams_catalog.remote_apply JOIN streams_catalog.process USING (process_id) WHERE process_id = apply_id;
    IF FOUND THEN
        RETURN streams_catalog.query_joined(streams_catalog.find_link(far.link_name), far.run_as, statement,
                                            far.object_name, writes, VARIADIC parameters);
    END IF;
    EXECUTE statement INTO answer USING parameters[1], parameters[2], parameters[3], parameters[4], parameters[5];
    RETURN answer;
END
$$;

-- These two return a statement's first value. It has at most five parameters, and commits with this transaction.
CREATE FUNCTION streams_catalog.ask_target(apply_id int, statement text, VARIADIC parameters text[] DEFAULT '{}')
RETURNS text LANGUAGE sql AS $$
    SELECT streams_catalog.run_at_target(apply_id, statement, false, parameters)
$$;

CREATE FUNCTION streams_catalog.write_target(apply_id int, statement text, VARIADIC parameters text[] DEFAULT '{}')
RETURNS text LANGUAGE sql AS $$
    SELECT streams_catalog.run_at_target(apply_id, statement, true, parameters)
$$;

-- What messages call that database.
CREATE FUNCTION streams_catalog.target_database(apply_id int) RETURNS text STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN coalesce((SELECT link_name FROM streams_catalog.remote_apply WHERE process_id = apply_id),
                    streams_catalog.global_name());
END
$$;

CREATE FUNCTION streams_catalog.far_schema(apply_id int) RETURNS text STABLE LANGUAGE sql AS $$
    SELECT object_name FROM streams_catalog.remote_apply WHERE process_id = apply_id
$$;

-- The quoted name of the table that an apply writes the changes to that arrive under a name.
CREATE FUNCTION streams_catalog.target_name(apply_id int, arriving streams_catalog.scope) RETURNS text
STABLE LANGUAGE plpgsql AS $$
DECLARE
    ruled record;
BEGIN
    IF arriving.object_name IS NULL THEN
        RETURN NULL;
    ELSIF NOT EXISTS (TABLE streams_catalog.transformation) THEN
        RETURN streams_catalog.scope_name(arriving);
    END IF;
    ruled := streams_catalog.apply_ruling(apply_id, arriving);
    RETURN coalesce(streams_catalog.scope_name((ruled.schema_name, ruled.object_name)),
                    streams_catalog.scope_name(arriving));
END
$$;

-- That table; NULL if there is none.
CREATE FUNCTION streams_catalog.target_id(apply_id int, arriving streams_catalog.scope) RETURNS oid
STABLE LANGUAGE plpgsql AS $$
DECLARE
    name text := streams_catalog.target_name(apply_id, arriving);
BEGIN
    RETURN CASE WHEN name IS NOT NULL AND streams_catalog.is_remote(apply_id)
                THEN streams_catalog.ask_target(apply_id, 'SELECT to_regclass($1)::oid', name)::oid
                ELSE to_regclass(name)::oid END;
END
$$;

-- The same, if it is in this database.
CREATE FUNCTION streams_catalog.target_of(apply_id int, arriving streams_catalog.scope) RETURNS regclass
STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN CASE WHEN NOT streams_catalog.is_remote(apply_id) THEN streams_catalog.target_id(apply_id, arriving) END;
END
$$;
