-- Making a rule and giving it to a process.

-- Checks a condition as the role would read it. For a subset, `subset_table` gives the columns; else it is zero.
CREATE FUNCTION streams_catalog.bind_condition(
    condition text, subset_table oid, role regrole, search_path text,
    -- SQL that means the same under any settings, over $1 for the LCR, or over a parameter for each listed column.
    OUT bound_condition text, OUT column_names text[], OUT type_names text[],
    -- The users' functions that it calls, and something in it that is not IMMUTABLE.
    OUT functions oid[], OUT unsteady_part text,
    -- The schema or table that it confines itself to.
    OUT schema_name text, OUT object_name text)
STRICT LANGUAGE c AS 'MODULE_PATHNAME';

-- The rule with this condition, or with none if it is empty. `is_whole` means that the condition is the entire rule, so
-- the rule's schema and table are derived from it.
CREATE FUNCTION streams_catalog.with_condition(rule streams_catalog.rule, condition text, is_whole boolean)
RETURNS streams_catalog.rule LANGUAGE plpgsql AS $$
DECLARE
    subset_table oid := 0;
    bound record;
BEGIN
    IF coalesce(condition, '') ~ '^\s*$' THEN
        RETURN rule;
    END IF;
    IF rule.subsetting_operation IS NOT NULL THEN
        subset_table := to_regclass(format('%I.%I', rule.schema_name, rule.object_name));
    END IF;
    IF subset_table IS NULL THEN
        RAISE undefined_table USING
            MESSAGE = format('table %I.%I does not exist', rule.schema_name, rule.object_name),
            HINT = 'A subset rule takes its columns'' types from the table of that name in this database.';
    END IF;
    bound := streams_catalog.bind_condition(
        condition, subset_table, streams_catalog.caller(), streams_catalog.caller_search_path());
    IF EXISTS (SELECT FROM pg_proc WHERE oid = ANY (bound.functions) AND pronamespace = pg_my_temp_schema()) THEN
        RAISE invalid_object_definition USING MESSAGE = 'invalid condition: it calls a temporary function';
    END IF;
    rule.condition := condition;
    rule.bound_condition := bound.bound_condition;
    rule.condition_columns := bound.column_names;
    rule.condition_types := bound.type_names;
    rule.condition_functions := bound.functions::regprocedure[]::text[];
    rule.unsteady_part := bound.unsteady_part;
    IF is_whole THEN
        rule.schema_name := bound.schema_name;
        rule.object_name := bound.object_name;
        rule.include_tagged_lcr := true;
        rule.source_database := NULL;
    END IF;
    RETURN rule;
END
$$;

-- A rule's row, not yet stored or named, from the arguments that every add_*_rules routine has.
CREATE FUNCTION streams_catalog.new_rule(
    scope streams_catalog.scope, include_tagged_lcr boolean, source_database text, and_condition text)
RETURNS streams_catalog.rule LANGUAGE plpgsql AS $$
DECLARE
    result streams_catalog.rule;
BEGIN
    result.owner := streams_catalog.caller();
    result.rule_type := 'DML';
    result.schema_name := scope.schema_name;
    result.object_name := scope.object_name;
    result.include_tagged_lcr := include_tagged_lcr IS TRUE;
    result.source_database := streams_catalog.streams_name(source_database);
    RETURN streams_catalog.with_condition(result, and_condition, is_whole => false);
END
$$;

-- The process's positive or negative rule set. If it has none it gets one, which belongs to its owner.
CREATE FUNCTION streams_catalog.rule_set_of(client streams_catalog.process, is_positive boolean) RETURNS int
LANGUAGE plpgsql AS $$
DECLARE
    set_id int := CASE WHEN is_positive THEN client.rule_set_id ELSE client.negative_rule_set_id END;
BEGIN
    IF set_id IS NOT NULL THEN
        PERFORM streams_catalog.check_rule_privilege(streams_catalog.caller(), streams_catalog.as_object(s), 'ALTER')
        FROM streams_catalog.rule_set s WHERE s.rule_set_id = set_id;
        RETURN set_id;
    END IF;
    INSERT INTO streams_catalog.rule_set (owner, name)
    VALUES (client.owner, streams_catalog.generate_name('RULESET$_'))
    RETURNING rule_set_id INTO set_id;
    UPDATE streams_catalog.process
    SET rule_set_id = CASE WHEN is_positive THEN set_id ELSE rule_set_id END,
        negative_rule_set_id = CASE WHEN is_positive THEN negative_rule_set_id ELSE set_id END
    WHERE process_id = client.process_id;
    RETURN set_id;
END
$$;

-- Checks that a process can run a rule of its positive or its negative set, and has its tables log what it needs.
CREATE FUNCTION streams_catalog.fit_rule(rule streams_catalog.rule, client streams_catalog.process, is_positive boolean)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    scope streams_catalog.scope := (rule.schema_name, rule.object_name);
    is_subset boolean := rule.subsetting_operation IS NOT NULL;
    unsteady text := rule.unsteady_part;
BEGIN
    IF is_subset AND NOT is_positive THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('subset rule %s cannot be in the negative rule set of %s',
                             rule.name, streams_catalog.label(client)),
            HINT = 'Negate its condition, and keep it in the positive rule set.';
    END IF;
    IF rule.condition_functions IS NOT NULL OR rule.transform_function IS NOT NULL THEN
        PERFORM streams_catalog.check_may_call(client.run_as, rule);
        unsteady := coalesce(unsteady, (
            SELECT 'function ' || rule.transform_function FROM pg_proc
            WHERE oid = to_regprocedure(rule.transform_function || '(streams.lcr)') AND provolatile <> 'i'));
    END IF;
    IF client.streams_type = 'CAPTURE' AND unsteady IS NOT NULL THEN
        RAISE invalid_object_definition USING
            MESSAGE = format('%s cannot have a rule that uses %s, which is not IMMUTABLE',
                             streams_catalog.label(client), unsteady),
            HINT = 'A capture may read a change again, and must judge it alike. Use a propagation or an apply.';
    ELSIF streams_catalog.is_downstream(client.process_id) THEN
        PERFORM streams_catalog.refuse_for_downstream(
            rule.condition ~* '\.\s*(get_)?tag\M', 'a rule that tests tags', 'Its source has none.');
    ELSIF client.streams_type = 'CAPTURE' AND is_positive AND streams_catalog.prepares_tables(rule) THEN
        PERFORM streams_catalog.prepare_tables(
            scope, streams_catalog.local_scopes(client.negative_rule_set_id, true),
            CASE WHEN is_subset THEN 'ALL' ELSE 'KEYS' END, client.run_as);
    ELSIF client.streams_type = 'PROPAGATION' AND rule.subsetting_operation = 'UPDATE'
          AND (streams_catalog.source_behind(client.process_id)).server = 0 AND EXISTS (
        SELECT FROM pg_class
        WHERE oid IN (SELECT streams_catalog.tables_in(ARRAY[scope])) AND relkind = 'r' AND relreplident <> 'f') THEN
        RAISE WARNING 'table %.% does not log all old values here, which a subset rule needs at its source',
            quote_ident(rule.schema_name), quote_ident(rule.object_name)
            USING HINT = 'Call capture_adm.prepare_table_instantiation there, with supplemental_logging => ''all''.';
    END IF;
END
$$;

-- Processes may share a rule set, so the checks are for all that have it.
CREATE FUNCTION streams_catalog.fit_rule(rule streams_catalog.rule, set_id int) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM streams_catalog.check_may_act_as(run_as),
            streams_catalog.fit_rule(rule, p, rule_set_id IS NOT DISTINCT FROM set_id)
    FROM streams_catalog.process p WHERE set_id IN (rule_set_id, negative_rule_set_id);
END
$$;

-- Stores a rule's new condition or function.
CREATE FUNCTION streams_catalog.replace_rule(altered streams_catalog.rule) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE streams_catalog.rule
    SET (schema_name, object_name, include_tagged_lcr, source_database, condition, bound_condition, condition_columns,
         condition_types, condition_functions, unsteady_part, original_condition, transform_function)
      = (altered.schema_name, altered.object_name, altered.include_tagged_lcr, altered.source_database,
         altered.condition, altered.bound_condition, altered.condition_columns, altered.condition_types,
         altered.condition_functions, altered.unsteady_part, altered.original_condition, altered.transform_function)
    WHERE rule_id = altered.rule_id;
    PERFORM streams_catalog.fit_rule(altered, rule_set_id)
    FROM streams_catalog.rule_set_rule WHERE rule_id = altered.rule_id;
END
$$;

-- For a process that is given whole rule sets.
CREATE FUNCTION streams_catalog.fit_rule_sets(client streams_catalog.process) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM streams_catalog.fit_rule(r, client, m.rule_set_id IS NOT DISTINCT FROM client.rule_set_id)
    FROM streams_catalog.rule_set_rule m JOIN streams_catalog.rule r USING (rule_id)
    WHERE m.rule_set_id IN (client.rule_set_id, client.negative_rule_set_id)
      AND (r.condition IS NOT NULL OR r.transform_function IS NOT NULL);
END
$$;

CREATE FUNCTION streams_catalog.fit_new_rule_sets() RETURNS trigger LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.fit_rule_sets(NEW);
    RETURN NULL;
END
$$;
CREATE TRIGGER fit_rule_sets AFTER UPDATE OF rule_set_id, negative_rule_set_id ON streams_catalog.process FOR EACH ROW
    WHEN ((OLD.rule_set_id, OLD.negative_rule_set_id) IS DISTINCT FROM (NEW.rule_set_id, NEW.negative_rule_set_id))
    EXECUTE FUNCTION streams_catalog.fit_new_rule_sets();

-- Names and stores a rule, and returns its name.
CREATE FUNCTION streams_catalog.add_rule(rule streams_catalog.rule, set_id int) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    rule.rule_id := nextval('streams_catalog.rule_rule_id_seq');
    rule.name := streams_catalog.generate_name(coalesce(rule.object_name, rule.schema_name, current_database()));
    PERFORM streams_catalog.fit_rule(rule, set_id);
    INSERT INTO streams_catalog.rule SELECT rule.*;
    INSERT INTO streams_catalog.rule_set_rule (rule_set_id, rule_id) VALUES (set_id, rule.rule_id);
    RETURN streams_catalog.full_name(rule.owner, rule.name);
END
$$;

CREATE FUNCTION streams_catalog.add_rules(
    rule streams_catalog.rule, client streams_catalog.process, include_dml boolean, include_ddl boolean,
    inclusion_rule boolean, OUT dml_rule_name text, OUT ddl_rule_name text)
LANGUAGE plpgsql AS $$
DECLARE
    set_id int := streams_catalog.rule_set_of(client, streams_catalog.required(inclusion_rule, 'inclusion_rule'));
BEGIN
    IF streams_catalog.required(include_dml, 'include_dml') THEN
        dml_rule_name := streams_catalog.add_rule(rule, set_id);
    ELSIF include_ddl IS NOT TRUE THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'include_dml and include_ddl are both false, so there is no rule to add',
            HINT = 'To discard changes, pass inclusion_rule => false instead.';
    END IF;
    IF include_ddl THEN
        rule.rule_type := 'DDL';
        ddl_rule_name := streams_catalog.add_rule(rule, set_id);
    END IF;
    IF client.streams_type = 'CAPTURE' AND NOT streams_catalog.is_downstream(client.process_id) THEN
        PERFORM streams_catalog.warn_if_missing((rule.schema_name, rule.object_name));
    END IF;
END
$$;

-- Takes the named rule out of a set, or all if there is no name, and returns their ids.
CREATE FUNCTION streams_catalog.remove_rules(rule_name text, rule_set streams_catalog.rule_set) RETURNS int[]
LANGUAGE plpgsql AS $$
DECLARE
    named streams_catalog.rule;
    removed int[];
BEGIN
    PERFORM streams_catalog.check_may_alter(streams_catalog.as_object(rule_set));
    IF rule_name <> '' THEN
        named := streams_catalog.find_rule(rule_name, 'rule_name');
    END IF;
    WITH gone AS (
        DELETE FROM streams_catalog.rule_set_rule
        WHERE rule_set_id = rule_set.rule_set_id AND (rule_id = named.rule_id OR named.rule_id IS NULL)
        RETURNING rule_id)
    SELECT array_agg(rule_id) INTO removed FROM gone;
    IF removed IS NULL AND named.rule_id IS NOT NULL THEN
        RAISE undefined_object USING
            MESSAGE = format('%s is not in %s', (streams_catalog.as_object(named)).label,
                             (streams_catalog.as_object(rule_set)).label),
            HINT = 'The view dba_rule_set_rules shows where it is.';
    END IF;
    RETURN removed;
END
$$;
