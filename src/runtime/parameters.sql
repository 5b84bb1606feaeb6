-- The parameters of captures, propagations and applies.

-- A view, so that installing writes no row that a publication of all tables would send. With no maximum, a number or a
-- size may also be INFINITE.
CREATE VIEW streams_catalog.parameter_definition
    (streams_type, name, kind, default_value, minimum, maximum, choices) AS
VALUES ('CAPTURE', 'PARALLELISM', 'INTEGER', '1', 1::numeric, 16::numeric, NULL::text[]),
       ('CAPTURE', 'MAXIMUM_SCN', 'SCN', 'INFINITE', NULL, NULL, NULL),
       ('CAPTURE', 'MESSAGE_LIMIT', 'INTEGER', 'INFINITE', 1, NULL, NULL),
       ('CAPTURE', 'TIME_LIMIT', 'NUMBER', 'INFINITE', 1, NULL, NULL),
       ('CAPTURE', 'DISABLE_ON_LIMIT', 'FLAG', 'N', NULL, NULL, NULL),
       ('CAPTURE', 'IGNORE_TRANSACTION', 'TRANSACTIONS', NULL, NULL, NULL, NULL),
       ('CAPTURE', 'SPLIT_THRESHOLD', 'NUMBER', '1800', 0, NULL, NULL),
       ('CAPTURE', 'SPLIT_WAL_SIZE', 'SIZE', '1GB', 0, NULL, NULL),
       ('CAPTURE', 'MERGE_THRESHOLD', 'NUMBER', '60', NULL, NULL, NULL),

       ('PROPAGATION', 'RETRY_INTERVAL', 'NUMBER', '1', 0.001, 86400, NULL),
       ('PROPAGATION', 'MAX_RETRY_INTERVAL', 'NUMBER', '300', 0.001, 86400, NULL),
       ('PROPAGATION', 'MAX_FAILURES', 'INTEGER', '16', 1, NULL, NULL),
       ('PROPAGATION', 'NETWORK_TIMEOUT', 'NUMBER', '30', 1, 86400, NULL),
       ('PROPAGATION', 'COMPRESSION', 'CHOICE', 'AUTO', NULL, NULL, '{AUTO,LZ4,NONE}'),

       ('APPLY', 'PARALLELISM', 'INTEGER', '4', 1, 32, NULL),
       ('APPLY', 'COMMIT_SERIALIZATION', 'CHOICE', 'FULL', NULL, NULL, '{FULL,DEPENDENT_TRANSACTIONS}'),
       ('APPLY', 'DISABLE_ON_ERROR', 'FLAG', 'Y', NULL, NULL, NULL),
       ('APPLY', 'ALLOW_DUPLICATE_ROWS', 'FLAG', 'N', NULL, NULL, NULL),
       ('APPLY', 'COMPARE_KEY_ONLY', 'FLAG', 'N', NULL, NULL, NULL),
       ('APPLY', 'MAXIMUM_SCN', 'SCN', 'INFINITE', NULL, NULL, NULL),
       ('APPLY', 'TRANSACTION_LIMIT', 'INTEGER', 'INFINITE', 1, NULL, NULL),
       ('APPLY', 'TIME_LIMIT', 'INTEGER', 'INFINITE', 1, NULL, NULL),
       ('APPLY', 'DISABLE_ON_LIMIT', 'FLAG', 'N', NULL, NULL, NULL),
       ('APPLY', 'IGNORE_TRANSACTION', 'TRANSACTIONS', NULL, NULL, NULL, NULL);

CREATE TABLE streams_catalog.parameter (
    process_id int REFERENCES streams_catalog.process ON DELETE CASCADE,
    name text,
    value text NOT NULL,
    PRIMARY KEY (process_id, name)
);
CREATE TRIGGER announce_change AFTER INSERT OR DELETE OR UPDATE ON streams_catalog.parameter
    FOR EACH ROW EXECUTE FUNCTION streams_catalog.announce_change();

-- `number` is set for numbers and sizes, in bytes; INFINITE is infinity.
CREATE VIEW streams_catalog.parameter_value AS
SELECT process_id, process.streams_type, process.name AS process_name, definition.name AS parameter, chosen.value,
       CASE WHEN parameter.value IS NULL THEN 'NO' ELSE 'YES' END AS set_by_user,
       CASE WHEN kind NOT IN ('INTEGER', 'NUMBER', 'SIZE') THEN NULL
            WHEN chosen.value = 'INFINITE' THEN 'infinity'
            WHEN kind = 'SIZE' THEN pg_catalog.pg_size_bytes(chosen.value)
            ELSE chosen.value::float8 END AS number
FROM streams_catalog.process
JOIN streams_catalog.parameter_definition AS definition USING (streams_type)
LEFT JOIN (SELECT process_id, name AS parameter_name, value FROM streams_catalog.parameter) AS parameter (set_id)
    ON set_id = process_id AND parameter_name = definition.name,
LATERAL (SELECT coalesce(parameter.value, default_value)) AS chosen (value);

CREATE FUNCTION streams_catalog.valid_values(definition streams_catalog.parameter_definition) RETURNS text
LANGUAGE sql AS $$
    SELECT CASE definition.kind
        WHEN 'FLAG' THEN 'Y or N'
        WHEN 'CHOICE' THEN array_to_string(definition.choices, ' or ')
        WHEN 'SCN' THEN 'an SCN such as 0/16B3748, or INFINITE'
        WHEN 'TRANSACTIONS' THEN 'source transaction ids, separated by commas'
        WHEN 'SIZE' THEN 'a size such as 512MB, or INFINITE'
        ELSE concat(CASE definition.kind WHEN 'INTEGER' THEN 'a whole number' ELSE 'a number' END,
                    ' from ' || definition.minimum, coalesce(' to ' || definition.maximum, ', or INFINITE')) END
$$;

-- The value as views show it; NULL if it is not valid.
CREATE FUNCTION streams_catalog.clean_value(definition streams_catalog.parameter_definition, typed text) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    word text := upper(btrim(typed, E' \t\r\n"''') COLLATE "C");
    number numeric;
BEGIN
    IF definition.kind = 'FLAG' THEN
        RETURN CASE WHEN word::boolean THEN 'Y' ELSE 'N' END;
    ELSIF definition.kind = 'CHOICE' THEN
        RETURN definition.choices[array_position(definition.choices, regexp_replace(word, '[\s-]+', '_', 'g'))];
    ELSIF definition.kind = 'TRANSACTIONS' THEN
        -- txid_current() adds an epoch, which WAL does not have.
        RETURN (SELECT string_agg((id % 4294967296)::text, ',') FROM unnest(string_to_array(word, ',')::bigint[]) AS id
                HAVING min(id) > 0);
    ELSIF word IN ('INFINITE', 'INFINITY') THEN
        RETURN CASE WHEN definition.maximum IS NULL THEN 'INFINITE' END;
    ELSIF definition.kind = 'SCN' THEN
        RETURN word::pg_lsn;
    END IF;
    number := CASE definition.kind WHEN 'SIZE' THEN pg_size_bytes(word) ELSE round(word::numeric, 6) END;
    IF number NOT BETWEEN coalesce(definition.minimum, -1e15) AND coalesce(definition.maximum, 1e15)
       OR definition.kind = 'INTEGER' AND number <> trunc(number) THEN
        RETURN NULL;
    END IF;
    RETURN CASE definition.kind WHEN 'SIZE' THEN replace(word, ' ', '') ELSE trim_scale(number)::text END;
EXCEPTION WHEN data_exception THEN
    RETURN NULL;
END
$$;

-- NULL puts the default back. A list of transactions grows with each call.
CREATE FUNCTION streams_catalog.set_parameter(target streams_catalog.process, typed_name text, typed_value text)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    wanted text := upper(btrim(streams_catalog.required(typed_name, 'parameter'), E' \t\r\n"') COLLATE "C");
    definition streams_catalog.parameter_definition;
    old_value text;
    new_value text;
BEGIN
    SELECT * INTO definition FROM streams_catalog.parameter_definition
    WHERE streams_type = target.streams_type AND name = wanted;
    IF NOT FOUND THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%s has no parameter %L', streams_catalog.label(target), typed_name),
            HINT = (SELECT format('Use one of %s.', lower(string_agg(name, ', ' ORDER BY name) COLLATE "C"))
                    FROM streams_catalog.parameter_definition WHERE streams_type = target.streams_type);
    END IF;
    DELETE FROM streams_catalog.parameter WHERE process_id = target.process_id AND name = wanted
    RETURNING value INTO old_value;
    IF coalesce(typed_value, '') ~ '^\s*$' THEN
        RETURN;
    END IF;
    new_value := streams_catalog.clean_value(definition, typed_value);
    IF new_value IS NULL THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('invalid value %L for parameter %s', typed_value, lower(wanted COLLATE "C")),
            HINT = format('Use %s.', streams_catalog.valid_values(definition));
    END IF;
    INSERT INTO streams_catalog.parameter
    VALUES (target.process_id, wanted,
            concat_ws(',', CASE definition.kind WHEN 'TRANSACTIONS' THEN old_value END, new_value));
END
$$;
