-- The streams_adm package: declarative and custom transformations.

-- A value's text as a worker would print it.
CREATE FUNCTION streams_catalog.portable_value(anyelement) RETURNS text STABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION streams_catalog.new_step(kind text, scope streams_catalog.scope, columns text[], value_type text)
RETURNS streams_catalog.transformation LANGUAGE plpgsql AS $$
DECLARE
    step streams_catalog.transformation;
BEGIN
    step.precedence := array_position(streams_catalog.declarative_types(), kind);
    step.schema_name := scope.schema_name;
    step.object_name := scope.object_name;
    step.column_names := columns;
    IF kind LIKE '%COLUMN%' THEN
        step.value_type := streams_catalog.choice(value_type, 'value_type', '{OLD, NEW, *}');
    END IF;
    RETURN step;
END
$$;

-- A misspelt name would let through what the step was meant to remove. It is only a warning, since the name may be one
-- that another step produces.
CREATE FUNCTION streams_catalog.warn_if_idle(step streams_catalog.transformation, rule streams_catalog.rule)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    named regclass := to_regclass(quote_ident(step.schema_name) || '.' || quote_ident(step.object_name));
    kind text := (streams_catalog.declarative_types())[step.precedence];
    missing text;
BEGIN
    IF EXISTS (SELECT FROM streams_catalog.transformation t
               WHERE t.rule_id = rule.rule_id AND t.step_number < step.step_number) THEN
        RETURN;
    END IF;
    IF (rule.schema_name <> step.schema_name OR rule.object_name <> step.object_name)
       AND NOT EXISTS (SELECT FROM pg_class WHERE oid = named AND (relispartition OR relkind = 'p')) THEN
        RAISE WARNING 'rule % does not cover %', rule.name,
            concat_ws('.', quote_ident(step.schema_name), quote_ident(step.object_name));
    END IF;
    -- At an apply, the table here has the columns as they are afterwards.
    FOR missing IN
        SELECT name
        FROM unnest(CASE kind WHEN 'RENAME COLUMN' THEN step.column_names[1:1] ELSE step.column_names END) name
        WHERE kind <> 'ADD COLUMN' AND named IS NOT NULL
          AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = named AND attname = name AND NOT attisdropped)
          AND EXISTS (SELECT FROM streams_catalog.clients_of(streams_catalog.as_object(rule))
                      WHERE streams_type = 'CAPTURE')
    LOOP
        RAISE WARNING 'table % has no column %', named, quote_ident(missing)
            USING HINT = 'Names are folded to lower case unless they are quoted.';
    END LOOP;
END
$$;

CREATE FUNCTION streams_catalog.check_transformable(rule streams_catalog.rule) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF rule.rule_type = 'DDL' THEN
        RAISE wrong_object_type USING
            MESSAGE = format('rule %s is a DDL rule, and only row changes can be transformed', rule.name),
            HINT = 'Name the DML rule. A DDL handler can rewrite a statement.';
    END IF;
END
$$;

-- Adds the step to a rule. To remove an added column's step, its value need not be given.
CREATE FUNCTION streams_catalog.change_steps(
    rule_name text, step streams_catalog.transformation, step_number numeric, operation text)
RETURNS void LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
    rule streams_catalog.rule := streams_catalog.rule_to_alter(rule_name);
    is_adding boolean := streams_catalog.choice(operation, 'operation', '{ADD, REMOVE}') = 'ADD';
    kind text := lower((streams_catalog.declarative_types())[step.precedence] COLLATE "C");
    twins int[];
BEGIN
    PERFORM streams_catalog.check_transformable(rule);
    step.rule_id := rule.rule_id;
    step.step_number := streams_catalog.required(step_number, 'step_number');
    twins := ARRAY(
        SELECT transformation_id FROM streams_catalog.transformation t
        WHERE t.rule_id = step.rule_id
          AND (t.step_number, t.precedence, t.schema_name, t.object_name, t.to_schema_name, t.to_object_name,
               t.column_names, t.value_type) IS NOT DISTINCT FROM
              (step.step_number, step.precedence, step.schema_name, step.object_name, step.to_schema_name,
               step.to_object_name, step.column_names, step.value_type));
    IF is_adding AND cardinality(twins) > 0 THEN
        RAISE duplicate_object USING
            MESSAGE = format('rule %s already has this %s transformation', rule.name, kind),
            HINT = 'To change it, first pass operation => ''REMOVE''.';
    ELSIF is_adding THEN
        PERFORM streams_catalog.warn_if_idle(step, rule);
        step.transformation_id := nextval('streams_catalog.transformation_transformation_id_seq');
        INSERT INTO streams_catalog.transformation SELECT step.*;
    ELSIF cardinality(twins) = 0 THEN
        RAISE undefined_object USING
            MESSAGE = format('rule %s has no such %s transformation', rule.name, kind),
            HINT = 'Pass the names, value_type and step_number that dba_streams_transformations shows.';
    ELSE
        DELETE FROM streams_catalog.transformation WHERE transformation_id = ANY (twins);
    END IF;
END
$$;

CREATE FUNCTION streams_adm.rename_schema(
    rule_name text, from_schema_name text, to_schema_name text, step_number numeric DEFAULT 0,
    operation text DEFAULT 'ADD')
RETURNS void LANGUAGE streams_admin AS $$
DECLARE
    step streams_catalog.transformation := streams_catalog.new_step(
        'RENAME SCHEMA', streams_catalog.schema_scope(from_schema_name, 'from_schema_name'), NULL, NULL);
BEGIN
    step.to_schema_name := streams_catalog.identifier(to_schema_name, 'to_schema_name');
    PERFORM streams_catalog.change_steps(rule_name, step, step_number, operation);
END
$$;
COMMENT ON FUNCTION streams_adm.rename_schema IS 'Adds or removes a transformation that renames a schema';

CREATE FUNCTION streams_adm.rename_table(
    rule_name text, from_table_name text, to_table_name text, step_number numeric DEFAULT 0,
    operation text DEFAULT 'ADD')
RETURNS void LANGUAGE streams_admin AS $$
DECLARE
    step streams_catalog.transformation := streams_catalog.new_step(
        'RENAME TABLE', streams_catalog.table_scope(from_table_name, 'from_table_name'), NULL, NULL);
BEGIN
    SELECT * INTO step.to_schema_name, step.to_object_name
    FROM streams_catalog.table_scope(to_table_name, 'to_table_name');
    PERFORM streams_catalog.change_steps(rule_name, step, step_number, operation);
END
$$;
COMMENT ON FUNCTION streams_adm.rename_table IS 'Adds or removes a transformation that renames a table';

CREATE FUNCTION streams_adm.rename_column(
    rule_name text, table_name text, from_column_name text, to_column_name text, value_type text DEFAULT '*',
    step_number numeric DEFAULT 0, operation text DEFAULT 'ADD')
RETURNS void LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.change_steps(rule_name, streams_catalog.new_step(
        'RENAME COLUMN', streams_catalog.table_scope(table_name, 'table_name'),
        ARRAY[streams_catalog.identifier(from_column_name, 'from_column_name'),
              streams_catalog.identifier(to_column_name, 'to_column_name')], value_type), step_number, operation);
END
$$;
COMMENT ON FUNCTION streams_adm.rename_column IS 'Adds or removes a transformation that renames a column';

CREATE FUNCTION streams_adm.delete_column(
    rule_name text, table_name text, column_name text, value_type text DEFAULT '*', step_number numeric DEFAULT 0,
    operation text DEFAULT 'ADD')
RETURNS void LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.change_steps(rule_name, streams_catalog.new_step(
        'DELETE COLUMN', streams_catalog.table_scope(table_name, 'table_name'),
        ARRAY[streams_catalog.identifier(column_name, 'column_name')], value_type), step_number, operation);
END
$$;
COMMENT ON FUNCTION streams_adm.delete_column IS 'Adds or removes a transformation that deletes a column';

CREATE FUNCTION streams_adm.keep_columns(
    rule_name text, table_name text, column_table text[], value_type text DEFAULT '*', step_number numeric DEFAULT 0,
    operation text DEFAULT 'ADD')
RETURNS void LANGUAGE streams_admin AS $$
DECLARE
    columns text[] := (
        SELECT array_agg(DISTINCT streams_catalog.identifier(item, 'a column''s name')) FROM unnest(column_table) item);
BEGIN
    PERFORM streams_catalog.change_steps(rule_name, streams_catalog.new_step(
        'KEEP COLUMNS', streams_catalog.table_scope(table_name, 'table_name'),
        streams_catalog.required(columns, 'a list of columns'), value_type), step_number, operation);
END
$$;
COMMENT ON FUNCTION streams_adm.keep_columns(text, text, text[], text, numeric, text) IS
    'Adds or removes a transformation that deletes every column but those in an array';

CREATE FUNCTION streams_adm.keep_columns(
    rule_name text, table_name text, column_list text, value_type text DEFAULT '*', step_number numeric DEFAULT 0,
    operation text DEFAULT 'ADD')
RETURNS void LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_adm.keep_columns(
        rule_name, table_name, streams_catalog.typed_columns(column_list), value_type, step_number, operation);
END
$$;
COMMENT ON FUNCTION streams_adm.keep_columns(text, text, text, text, numeric, text) IS
    'Adds or removes a transformation that deletes every column but those in a comma-separated list';

-- Oracle has two forms, whose fourth parameters are the value and the function.
CREATE FUNCTION streams_adm.add_column(
    rule_name text, table_name text, column_name text, column_value anycompatible DEFAULT NULL::text,
    value_type text DEFAULT 'NEW', step_number numeric DEFAULT 0, operation text DEFAULT 'ADD',
    column_function text DEFAULT NULL)
RETURNS void LANGUAGE streams_admin AS $$
DECLARE
    step streams_catalog.transformation := streams_catalog.new_step(
        'ADD COLUMN', streams_catalog.table_scope(table_name, 'table_name'),
        ARRAY[streams_catalog.identifier(column_name, 'column_name')], value_type);
    column_type regtype := pg_typeof(column_value);
BEGIN
    step.column_value := streams_catalog.portable_value(column_value);
    IF column_type = 'text'::regtype AND step.column_value ~* '^sys(date|timestamp)$' AND column_function IS NULL THEN
        column_function := step.column_value;
        step.column_value := NULL;
    END IF;
    IF column_function <> '' THEN
        step.column_function := streams_catalog.choice(column_function, 'column_function', '{SYSDATE, SYSTIMESTAMP}');
        column_type := 'timestamptz';
        IF step.column_value IS NOT NULL OR step.value_type <> 'NEW' THEN
            RAISE invalid_parameter_value USING
                MESSAGE = 'column_function goes only with value_type NEW, and with no column_value',
                HINT = 'Leave those two out.';
        END IF;
    END IF;
    SELECT nspname, typname INTO step.type_schema, step.type_name
    FROM pg_type t JOIN pg_namespace n ON n.oid = typnamespace WHERE t.oid = column_type;
    PERFORM streams_catalog.change_steps(rule_name, step, step_number, operation);
END
$$;
COMMENT ON FUNCTION streams_adm.add_column IS
    'Adds or removes a transformation that adds a column, holding a constant or the time';

CREATE FUNCTION streams_adm.set_rule_transform_function(rule_name text, transform_function text)
RETURNS void LANGUAGE streams_admin AS $$
DECLARE
    rule streams_catalog.rule := streams_catalog.rule_to_alter(rule_name);
    parts text[];
BEGIN
    rule.transform_function := NULL;
    IF transform_function !~ '^\s*$' THEN
        PERFORM streams_catalog.check_transformable(rule);
        parts := streams_catalog.identifiers(
            regexp_replace(transform_function, '\([^"]*\)\s*$', ''), 'transform_function', 2, 'one [schema.]function');
        SELECT format('%I.%I', nspname, proname) INTO rule.transform_function
        FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace
        LEFT JOIN streams_catalog.path_schemas(streams_catalog.caller(), streams_catalog.caller_search_path())
            ON schema_id = n.oid
        WHERE proname = parts[cardinality(parts)] AND NOT starts_with(nspname, 'pg_temp') AND prokind = 'f'
          AND CASE cardinality(parts) WHEN 2 THEN nspname = parts[1] ELSE place IS NOT NULL END
          AND pronargs = 1 AND proargtypes[0] = 'streams.lcr'::regtype AND prorettype = 'streams.lcr'::regtype
        ORDER BY place;
        IF NOT FOUND THEN
            RAISE undefined_function USING
                MESSAGE = format('there is no function %s(streams.lcr) that returns streams.lcr or a set of them',
                                 array_to_string(parts, '.')),
                HINT = 'Create it first.';
        END IF;
    END IF;
    PERFORM streams_catalog.replace_rule(rule);
END
$$;
COMMENT ON FUNCTION streams_adm.set_rule_transform_function IS
    'Has a function turn each change that a rule chooses into none, one or many; NULL clears it';
