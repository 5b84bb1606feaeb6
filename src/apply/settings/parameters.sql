-- The apply_adm package: parameters.

CREATE FUNCTION apply_adm.set_parameter(apply_name text, parameter text, value text DEFAULT NULL)
RETURNS void LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.set_parameter(streams_catalog.own_process('APPLY', apply_name), parameter, value);
END
$$;
COMMENT ON FUNCTION apply_adm.set_parameter IS
    'Sets a parameter of an apply, running or not; NULL restores its default';
