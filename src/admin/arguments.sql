-- Checks on the arguments of the public routines. Throughout, '' stands for NULL, as in Oracle.
--
-- Functions in streams_catalog rely on the fixed search_path of the streams_admin routine that calls them.

CREATE FUNCTION streams_catalog.required(argument anyelement, parameter text) RETURNS anyelement
LANGUAGE plpgsql AS $$
BEGIN
    IF argument IS NULL OR argument::text ~ '^\s*$' THEN
        RAISE null_value_not_allowed USING
            MESSAGE = format('%s is required', parameter),
            HINT = 'Pass a value that is neither NULL nor empty.';
    END IF;
    RETURN argument;
END
$$;

-- For an argument that would change behaviour in a way that is not built.
CREATE FUNCTION streams_catalog.refuse_unsupported(is_used boolean, feature text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF is_used THEN
        RAISE feature_not_supported USING
            MESSAGE = format('%s is not supported', feature),
            HINT = 'Leave the parameter at its default.';
    END IF;
END
$$;

-- For an argument that has no meaning in PostgreSQL.
CREATE FUNCTION streams_catalog.note_ignored(is_used boolean, parameter text, reason text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF is_used THEN
        RAISE NOTICE '% is ignored: %', parameter, reason;
    END IF;
END
$$;

-- The argument in upper case, which must be one of the choices.
CREATE FUNCTION streams_catalog.choice(argument text, parameter text, choices text[]) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    chosen text := upper(btrim(streams_catalog.required(argument, parameter), E' \t\r\n') COLLATE "C");
BEGIN
    IF chosen <> ALL (choices) THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('invalid %s %L', parameter, argument),
            HINT = format('Use %s.', array_to_string(choices, ' or '));
    END IF;
    RETURN chosen;
END
$$;
