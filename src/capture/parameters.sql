-- The parameters of a capture.

CREATE FUNCTION capture_adm.set_parameter(capture_name text, parameter text, value text DEFAULT NULL)
RETURNS void LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.set_parameter(streams_catalog.own_process('CAPTURE', capture_name), parameter, value);
END
$$;
COMMENT ON FUNCTION capture_adm.set_parameter IS 'Sets a parameter of a capture, running or not; NULL resets it';
