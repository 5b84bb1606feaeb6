-- The parameters of a capture.

INSERT INTO streams_catalog.parameter_definition (streams_type, name, kind, default_value, minimum) VALUES
    ('CAPTURE', 'MAXIMUM_SCN', 'SCN', 'INFINITE', NULL),
    ('CAPTURE', 'MESSAGE_LIMIT', 'INTEGER', 'INFINITE', 1),
    ('CAPTURE', 'TIME_LIMIT', 'NUMBER', 'INFINITE', 1),
    ('CAPTURE', 'DISABLE_ON_LIMIT', 'FLAG', 'N', NULL),
    ('CAPTURE', 'IGNORE_TRANSACTION', 'TRANSACTIONS', NULL, NULL);

CREATE FUNCTION capture_adm.set_parameter(capture_name text, parameter text, value text DEFAULT NULL)
RETURNS void LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.set_parameter(streams_catalog.own_process('CAPTURE', capture_name), parameter, value);
END
$$;
COMMENT ON FUNCTION capture_adm.set_parameter IS 'Sets a parameter of a capture, running or not; NULL resets it';
