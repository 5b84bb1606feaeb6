-- Making a rule and giving it to a process.

-- A rule's row, not yet stored or named, from the arguments that every add_*_rules routine has.
CREATE FUNCTION streams_catalog.new_rule(
    scope streams_catalog.scope, include_dml boolean, include_ddl boolean, include_tagged_lcr boolean,
    source_database text, and_condition text)
RETURNS streams_catalog.rule LANGUAGE plpgsql AS $$
DECLARE
    result streams_catalog.rule;
BEGIN
    PERFORM streams_catalog.refuse_unsupported(include_ddl, 'include_ddl');
    PERFORM streams_catalog.refuse_unsupported(and_condition <> '', 'and_condition');
    IF NOT streams_catalog.required(include_dml, 'include_dml') THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'include_dml and include_ddl are both false, so there is no rule to add',
            HINT = 'To discard changes, pass inclusion_rule => false instead.';
    END IF;
    result.owner := streams_catalog.caller();
    result.schema_name := scope.schema_name;
    result.object_name := scope.object_name;
    result.include_tagged_lcr := include_tagged_lcr IS TRUE;
    result.source_database := streams_catalog.streams_name(source_database);
    RETURN result;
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

-- Returns the rule's name. Processes may share a rule set, so the checks are for all that will have the rule.
CREATE FUNCTION streams_catalog.add_rule(
    rule streams_catalog.rule, client streams_catalog.process, inclusion_rule boolean)
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    set_id int := streams_catalog.rule_set_of(client, streams_catalog.required(inclusion_rule, 'inclusion_rule'));
    scope streams_catalog.scope := (rule.schema_name, rule.object_name);
    sharer streams_catalog.process;
BEGIN
    FOR sharer IN SELECT * FROM streams_catalog.process WHERE set_id IN (rule_set_id, negative_rule_set_id) LOOP
        PERFORM streams_catalog.check_may_act_as(sharer.run_as);
        IF sharer.streams_type = 'CAPTURE' AND sharer.rule_set_id = set_id THEN
            PERFORM streams_catalog.prepare_tables(scope, streams_catalog.local_scopes(sharer.negative_rule_set_id));
        END IF;
    END LOOP;
    IF client.streams_type = 'CAPTURE' THEN
        PERFORM streams_catalog.warn_if_missing(scope);
    END IF;

    rule.rule_id := nextval(pg_get_serial_sequence('streams_catalog.rule', 'rule_id'));
    rule.name := streams_catalog.generate_name(coalesce(rule.object_name, rule.schema_name, current_database()));
    INSERT INTO streams_catalog.rule SELECT rule.*;
    INSERT INTO streams_catalog.rule_set_rule (rule_set_id, rule_id) VALUES (set_id, rule.rule_id);
    RETURN streams_catalog.full_name(rule.owner, rule.name);
END
$$;
