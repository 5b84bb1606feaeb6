-- The apply_adm package: parameters.

INSERT INTO streams_catalog.parameter_definition (streams_type, name, kind, default_value, minimum, maximum, choices)
VALUES ('APPLY', 'PARALLELISM', 'INTEGER', '4', 1, 32, NULL),
       ('APPLY', 'COMMIT_SERIALIZATION', 'CHOICE', 'FULL', NULL, NULL, '{FULL,DEPENDENT_TRANSACTIONS}'),
       ('APPLY', 'DISABLE_ON_ERROR', 'FLAG', 'Y', NULL, NULL, NULL),
       ('APPLY', 'ALLOW_DUPLICATE_ROWS', 'FLAG', 'N', NULL, NULL, NULL),
       ('APPLY', 'COMPARE_KEY_ONLY', 'FLAG', 'N', NULL, NULL, NULL),
       ('APPLY', 'MAXIMUM_SCN', 'SCN', 'INFINITE', NULL, NULL, NULL),
       ('APPLY', 'TRANSACTION_LIMIT', 'INTEGER', 'INFINITE', 1, NULL, NULL),
       ('APPLY', 'TIME_LIMIT', 'INTEGER', 'INFINITE', 1, NULL, NULL),
       ('APPLY', 'DISABLE_ON_LIMIT', 'FLAG', 'N', NULL, NULL, NULL),
       ('APPLY', 'IGNORE_TRANSACTION', 'TRANSACTIONS', NULL, NULL, NULL, NULL);

CREATE FUNCTION apply_adm.set_parameter(apply_name text, parameter text, value text DEFAULT NULL)
RETURNS void LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.set_parameter(streams_catalog.own_process('APPLY', apply_name), parameter, value);
END
$$;
COMMENT ON FUNCTION apply_adm.set_parameter IS 'Sets a parameter of an apply, running or not; NULL restores its default';
