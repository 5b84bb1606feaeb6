-- The views of applies' parameters and running processes.

CREATE VIEW @extschema@.dba_apply_parameters AS
SELECT process_name AS apply_name, parameter, value, set_by_user
FROM streams_catalog.parameter_value
WHERE streams_type = 'APPLY';
COMMENT ON VIEW @extschema@.dba_apply_parameters IS 'Each parameter of each apply, set or not';
