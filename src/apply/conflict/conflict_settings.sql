-- The apply_adm package: how the rows of a table are found, compared and reconciled. Tables go by their names here.

CREATE TABLE streams_catalog.key_column (
    schema_name text,
    object_name text,
    column_name text,
    PRIMARY KEY (schema_name, object_name, column_name)
);

CREATE TABLE streams_catalog.compared_column (
    LIKE streams_catalog.key_column INCLUDING INDEXES,
    on_update boolean NOT NULL,
    on_delete boolean NOT NULL
);

CREATE TABLE streams_catalog.conflict_column (
    LIKE streams_catalog.key_column INCLUDING INDEXES,
    resolution_column text NOT NULL,
    method_name text NOT NULL CHECK (method_name IN ('OVERWRITE', 'DISCARD', 'MAXIMUM', 'MINIMUM', 'DELTA'))
);

-- Whoever resolves a conflict also deletes the oldest rows.
CREATE TABLE streams_catalog.resolved_conflict (
    conflict_id bigserial PRIMARY KEY,
    conflict_time timestamptz NOT NULL DEFAULT pg_catalog.clock_timestamp(),
    apply_name text,
    source_database text,
    source_transaction_id text,
    source_commit_scn pg_lsn,
    schema_name text NOT NULL,
    object_name text NOT NULL,
    method_name text NOT NULL,
    resolution_column text NOT NULL,
    winner text NOT NULL,
    key_values jsonb NOT NULL,
    old_values jsonb NOT NULL,
    new_values jsonb NOT NULL,
    local_values jsonb NOT NULL
);

-- Has every backend read the table's settings again once this transaction commits.
CREATE FUNCTION streams_catalog.invalidate_table_plans(regclass) RETURNS void STRICT LANGUAGE c AS 'MODULE_PATHNAME';
CREATE FUNCTION streams_catalog.type_has_order(regtype) RETURNS boolean STABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME';

-- Begins a change to a table's settings, which takes the right to make the same changes to its rows. Returns NULL for
-- a table that is gone, whose settings can still be removed.
CREATE FUNCTION streams_catalog.table_to_configure(target streams_catalog.scope, link text, is_removal boolean)
RETURNS regclass LANGUAGE plpgsql AS $$
DECLARE
    full_name text := format('%I.%I', target.schema_name, target.object_name);
    result regclass := (SELECT oid FROM pg_class WHERE oid = to_regclass(full_name) AND relkind IN ('r', 'p'));
BEGIN
    PERFORM streams_catalog.refuse_far_code(link ~ '\S', 'compare_old_values or a conflict handler');
    IF result IS NULL AND NOT is_removal THEN
        RAISE undefined_table USING
            MESSAGE = format('table %s does not exist', full_name),
            HINT = 'Call this at the destination, with the name that the table has there.';
    ELSIF NOT has_table_privilege(streams_catalog.caller(), result, 'UPDATE') THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('permission denied to configure how changes are applied to table %s', full_name),
            HINT = format('Grant UPDATE on it to role %s.', streams_catalog.caller());
    ELSIF streams_catalog.is_stamped(result) AND NOT is_removal THEN
        RAISE object_in_use USING
            MESSAGE = format('table %s has automatic conflict resolution, which takes no such setting', full_name),
            HINT = 'For a counter, call apply_adm.add_auto_cdr_delta_res.';
    END IF;
    -- One caller at a time. Applies only read.
    LOCK streams_catalog.key_column IN SHARE ROW EXCLUSIVE MODE;
    PERFORM streams_catalog.invalidate_table_plans(result);
    RETURN result;
END
$$;

CREATE FUNCTION streams_catalog.typed_columns(list text) RETURNS text[] LANGUAGE plpgsql AS $$
BEGIN
    IF length(regexp_replace(list, '[^"]', '', 'g')) % 2 = 1 THEN
        RAISE invalid_name USING
            MESSAGE = format('column list %L has an unclosed quote', list),
            HINT = 'Separate the columns by commas, with double quotes where a statement would need them.';
    END IF;
    RETURN streams_catalog.name_list(list);
END
$$;

-- The columns' names, each once.
CREATE FUNCTION streams_catalog.existing_columns(relation regclass, typed text[]) RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
    names text[] := ARRAY(SELECT DISTINCT streams_catalog.identifier(item, 'a column''s name') FROM unnest(typed) item);
    existing text[] := ARRAY(
        SELECT attname FROM pg_attribute WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped ORDER BY attnum);
    missing text := (SELECT min(item) FROM unnest(names) AS item WHERE item <> ALL (existing));
BEGIN
    IF missing IS NOT NULL THEN
        RAISE undefined_column USING
            MESSAGE = format('table %s has no column "%s"', relation, missing),
            HINT = (SELECT format('It has %s.', string_agg(quote_ident(item), ', ')) FROM unnest(existing) AS item);
    END IF;
    RETURN names;
END
$$;

CREATE FUNCTION apply_adm.set_key_columns(object_name text, column_table text[], apply_database_link text DEFAULT NULL)
RETURNS void LANGUAGE streams_admin AS $$
DECLARE
    target streams_catalog.scope := streams_catalog.table_scope(object_name, 'object_name');
    link text := streams_catalog.apply_link(apply_database_link);
    relation regclass;
BEGIN
    IF link IS NOT NULL THEN
        PERFORM streams_catalog.set_far_key_columns(target, column_table, link);
        RETURN;
    END IF;
    relation := streams_catalog.table_to_configure(target, NULL, coalesce(cardinality(column_table), 0) = 0);
    DELETE FROM streams_catalog.key_column k
    WHERE (k.schema_name, k.object_name) = (target.schema_name, target.object_name);
    INSERT INTO streams_catalog.key_column
    SELECT target.schema_name, target.object_name, unnest(streams_catalog.existing_columns(relation, column_table));
END
$$;
COMMENT ON FUNCTION apply_adm.set_key_columns(text, text[], text) IS
    'Has applies find a table''s rows by these columns; none restores the table''s own key';

CREATE FUNCTION apply_adm.set_key_columns(object_name text, column_list text, apply_database_link text DEFAULT NULL)
RETURNS void LANGUAGE streams_admin AS $$
BEGIN
    PERFORM apply_adm.set_key_columns(object_name, streams_catalog.typed_columns(column_list), apply_database_link);
END
$$;
COMMENT ON FUNCTION apply_adm.set_key_columns(text, text, text) IS 'set_key_columns, for a comma-separated list';

-- The columns of set_key_columns, or else of the primary key.
CREATE FUNCTION streams_catalog.declared_key(target streams_catalog.scope, relation regclass) RETURNS text[]
LANGUAGE sql AS $$
    SELECT coalesce(
        (SELECT array_agg(column_name) FROM streams_catalog.key_column
         WHERE (schema_name, object_name) = (target.schema_name, target.object_name)),
        ARRAY(SELECT attname::text COLLATE "default"
              FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND attnum = ANY (conkey)
              WHERE conrelid = relation AND contype = 'p'))
$$;

CREATE FUNCTION apply_adm.compare_old_values(
    object_name text, column_table text[], operation text DEFAULT 'UPDATE', compare boolean DEFAULT true,
    apply_database_link text DEFAULT NULL)
RETURNS void LANGUAGE streams_admin AS $$
#variable_conflict use_column
DECLARE
    target streams_catalog.scope := streams_catalog.table_scope(object_name, 'object_name');
    relation regclass := streams_catalog.table_to_configure(target, apply_database_link, false);
    chosen text := streams_catalog.choice(operation, 'operation', '{UPDATE,DELETE,*}');
    key_columns text[] := streams_catalog.declared_key(target, relation);
    names text[];
BEGIN
    PERFORM streams_catalog.required(compare, 'compare'),
            streams_catalog.required(array_to_string(column_table, ''), 'column_list');
    IF array_to_string(column_table, ',') ~ '^\s*\*\s*$' THEN
        names := ARRAY(SELECT attname FROM pg_attribute
                       WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped AND attname <> ALL (key_columns));
    ELSE
        names := streams_catalog.existing_columns(relation, column_table);
    END IF;
    IF NOT compare AND names && key_columns THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('the key of table %s is always compared', relation),
            HINT = format('Leave out %s, or choose another key with apply_adm.set_key_columns.',
                          array_to_string(key_columns, ', '));
    END IF;
    INSERT INTO streams_catalog.compared_column AS c
    SELECT target.schema_name, target.object_name, unnest(names),
           compare OR chosen = 'DELETE', compare OR chosen = 'UPDATE'
    ON CONFLICT (schema_name, object_name, column_name) DO UPDATE
    SET on_update = CASE chosen WHEN 'DELETE' THEN c.on_update ELSE compare END,
        on_delete = CASE chosen WHEN 'UPDATE' THEN c.on_delete ELSE compare END;
    DELETE FROM streams_catalog.compared_column WHERE on_update AND on_delete;
END
$$;
COMMENT ON FUNCTION apply_adm.compare_old_values(text, text[], text, boolean, text) IS
    'Chooses whether a column''s old value must match the row for an UPDATE, a DELETE or both';

CREATE FUNCTION apply_adm.compare_old_values(
    object_name text, column_list text, operation text DEFAULT 'UPDATE', compare boolean DEFAULT true,
    apply_database_link text DEFAULT NULL)
RETURNS void LANGUAGE streams_admin AS $$
BEGIN
    PERFORM apply_adm.compare_old_values(
        object_name, streams_catalog.typed_columns(column_list), operation, compare, apply_database_link);
END
$$;
COMMENT ON FUNCTION apply_adm.compare_old_values(text, text, text, boolean, text) IS
    'compare_old_values, for a comma-separated list';

CREATE FUNCTION streams_catalog.base_type_of(declared regtype) RETURNS regtype STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN coalesce(
        (SELECT streams_catalog.base_type_of(typbasetype) FROM pg_type WHERE oid = declared AND typtype = 'd'),
        declared);
END
$$;

CREATE FUNCTION streams_catalog.check_conflict_list(relation regclass, method text, resolution text, names text[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    listed record;
    fault text;
BEGIN
    IF resolution <> ALL (names) THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('resolution column "%s" is not in column_list', resolution),
            HINT = 'Add it to the list.';
    END IF;
    FOR listed IN SELECT * FROM pg_attribute WHERE attrelid = relation AND attname = ANY (names) ORDER BY attnum LOOP
        fault := CASE
            WHEN listed.attgenerated <> '' THEN 'it is generated'
            WHEN method = 'DELTA' AND streams_catalog.base_type_of(listed.atttypid)
                                      <> ALL ('{int2,int4,int8,numeric,float4,float8}'::regtype[])
                THEN format('type %s is not a number', listed.atttypid::regtype)
            WHEN method IN ('MAXIMUM', 'MINIMUM') AND listed.attname = resolution
                 AND NOT streams_catalog.type_has_order(listed.atttypid)
                THEN format('type %s has no order', listed.atttypid::regtype) END;
        IF fault IS NOT NULL THEN
            RAISE datatype_mismatch USING
                MESSAGE = format('%s cannot use column "%s" of table %s: %s', method, listed.attname, relation, fault),
                HINT = 'Choose other columns, or another method.';
        END IF;
    END LOOP;
END
$$;

CREATE FUNCTION apply_adm.set_update_conflict_handler(
    object_name text, method_name text, resolution_column text, column_list text[],
    apply_database_link text DEFAULT NULL)
RETURNS void LANGUAGE streams_admin AS $$
DECLARE
    target streams_catalog.scope := streams_catalog.table_scope(object_name, 'object_name');
    is_removal boolean := coalesce(method_name, '') = '';
    relation regclass := streams_catalog.table_to_configure(target, apply_database_link, is_removal);
    resolution text := streams_catalog.identifier(resolution_column, 'resolution_column');
    method text;
    names text[];
    taken streams_catalog.conflict_column;
BEGIN
    DELETE FROM streams_catalog.conflict_column c
    WHERE (c.schema_name, c.object_name) = (target.schema_name, target.object_name)
      AND c.resolution_column = resolution;
    IF is_removal THEN
        IF NOT FOUND THEN
            RAISE NOTICE 'the table has no update conflict handler with resolution column "%"', resolution;
        END IF;
        RETURN;
    END IF;
    method := streams_catalog.choice(method_name, 'method_name', '{OVERWRITE,DISCARD,MAXIMUM,MINIMUM,DELTA}');
    names := streams_catalog.existing_columns(relation, column_list);
    PERFORM streams_catalog.check_conflict_list(relation, method, resolution, names);
    SELECT * INTO taken FROM streams_catalog.conflict_column c
    WHERE (c.schema_name, c.object_name) = (target.schema_name, target.object_name)
      AND c.column_name = ANY (names) ORDER BY c.column_name;
    IF FOUND THEN
        RAISE unique_violation USING
            MESSAGE = format('column "%s" of table %s is in the list of another handler', taken.column_name, relation),
            HINT = format('Change or remove the handler with resolution column "%s" first.', taken.resolution_column);
    END IF;
    INSERT INTO streams_catalog.conflict_column
    SELECT target.schema_name, target.object_name, unnest(names), resolution, method;
END
$$;
COMMENT ON FUNCTION apply_adm.set_update_conflict_handler(text, text, text, text[], text) IS
    'Has update conflicts in these columns resolved by OVERWRITE, DISCARD, MAXIMUM, MINIMUM or DELTA; NULL removes it';

CREATE FUNCTION apply_adm.set_update_conflict_handler(
    object_name text, method_name text, resolution_column text, column_list text, apply_database_link text DEFAULT NULL)
RETURNS void LANGUAGE streams_admin AS $$
BEGIN
    PERFORM apply_adm.set_update_conflict_handler(
        object_name, method_name, resolution_column, streams_catalog.typed_columns(column_list), apply_database_link);
END
$$;
COMMENT ON FUNCTION apply_adm.set_update_conflict_handler(text, text, text, text, text) IS
    'set_update_conflict_handler, for a comma-separated list';
