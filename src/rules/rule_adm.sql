-- The rule_adm package: a user's own rules and rule sets.

CREATE SCHEMA rule_adm;

CREATE FUNCTION streams_catalog.check_evaluation_context(argument text) RETURNS void LANGUAGE sql AS $$
    SELECT streams_catalog.refuse_unsupported(
        regexp_replace(argument, '["\s]', '', 'g') !~* '^((SYS\.)?STREAMS\$_EVALUATION_CONTEXT)?$',
        'an evaluation_context other than SYS.STREAMS$_EVALUATION_CONTEXT')
$$;

-- The owner and the name of something that the caller is about to create.
CREATE FUNCTION streams_catalog.new_rule_name(argument text, parameter text, OUT owner regrole, OUT name text)
LANGUAGE plpgsql AS $$
DECLARE
    parts streams_catalog.qualified_name := streams_catalog.local_name(argument, parameter);
BEGIN
    owner := streams_catalog.find_owner(parts.owner);
    name := parts.name;
    PERFORM streams_catalog.check_owns(owner, streams_catalog.full_name(owner, name));
END
$$;

-- All that a rule says, as a condition in Oracle's form.
CREATE FUNCTION streams_catalog.condition_text(rule streams_catalog.rule) RETURNS text STABLE LANGUAGE sql
RETURN CASE WHEN rule.rule_type IS NULL OR rule.original_condition IS NOT NULL AND rule.subsetting_operation IS NULL
    THEN rule.condition
    ELSE (SELECT coalesce(nullif(pg_catalog.concat_ws(' AND ',
              lcr || '.get_object_owner() = ' || pg_catalog.quote_literal(rule.schema_name),
              lcr || '.get_object_name() = ' || pg_catalog.quote_literal(rule.object_name),
              CASE WHEN NOT rule.include_tagged_lcr THEN lcr || '.is_null_tag() = ''Y''' END,
              lcr || '.get_source_database_name() = ' || pg_catalog.quote_literal(rule.source_database),
              lcr || '.get_command_type() = ' || pg_catalog.quote_literal(rule.subsetting_operation),
              '(' || rule.condition || ')'), ''), 'true')
          FROM (VALUES (CASE rule.rule_type WHEN 'DDL' THEN ':ddl' ELSE ':dml' END)) AS variable (lcr)) END;

CREATE FUNCTION rule_adm.create_rule_set(
    rule_set_name text, evaluation_context text DEFAULT NULL, rule_set_comment text DEFAULT NULL)
RETURNS void LANGUAGE streams_admin AS $$
DECLARE
    named record := streams_catalog.new_rule_name(rule_set_name, 'rule_set_name');
BEGIN
    PERFORM streams_catalog.check_evaluation_context(evaluation_context);
    INSERT INTO streams_catalog.rule_set (owner, name, is_generated, user_comment)
    VALUES (named.owner, named.name, false, nullif(rule_set_comment, ''))
    ON CONFLICT DO NOTHING;
    IF NOT FOUND THEN
        RAISE duplicate_object USING
            MESSAGE = format('rule set %s already exists', streams_catalog.full_name(named.owner, named.name)),
            HINT = 'Choose another name, or drop it with rule_adm.drop_rule_set.';
    END IF;
END
$$;
COMMENT ON FUNCTION rule_adm.create_rule_set IS 'Creates an empty rule set';

CREATE FUNCTION rule_adm.drop_rule_set(rule_set_name text, delete_rules boolean DEFAULT false)
RETURNS void LANGUAGE streams_admin AS $$
DECLARE
    object streams_catalog.rule_object :=
        streams_catalog.as_object(streams_catalog.find_rule_set(rule_set_name, 'rule_set_name'));
    members int[] := ARRAY(SELECT rule_id FROM streams_catalog.rule_set_rule WHERE rule_set_id = object.rule_set_id);
    clients text := (SELECT string_agg(streams_catalog.label(c), ', ') FROM streams_catalog.clients_of(object) c);
BEGIN
    PERFORM streams_catalog.check_owns(object.owner, object.label);
    IF clients IS NOT NULL THEN
        RAISE dependent_objects_still_exist USING
            MESSAGE = format('%s is in use by %s', object.label, clients),
            HINT = 'First give the process another rule set, or none.';
    END IF;
    DELETE FROM streams_catalog.rule_set WHERE rule_set_id = object.rule_set_id;
    IF delete_rules THEN
        PERFORM streams_catalog.drop_unused_rules(members);
    END IF;
END
$$;
COMMENT ON FUNCTION rule_adm.drop_rule_set IS
    'Drops a rule set that no process has, and with delete_rules those of its rules that are in no other';

CREATE FUNCTION rule_adm.create_rule(
    rule_name text, condition text, evaluation_context text DEFAULT NULL, action_context text DEFAULT NULL,
    rule_comment text DEFAULT NULL)
RETURNS void LANGUAGE streams_admin AS $$
DECLARE
    rule streams_catalog.rule;
BEGIN
    PERFORM streams_catalog.check_evaluation_context(evaluation_context);
    PERFORM streams_catalog.refuse_unsupported(action_context <> '', 'action_context');
    SELECT * INTO rule.owner, rule.name FROM streams_catalog.new_rule_name(rule_name, 'rule_name');
    rule := streams_catalog.with_condition(rule, streams_catalog.required(condition, 'condition'), is_whole => true);
    rule.rule_id := nextval('streams_catalog.rule_rule_id_seq');
    rule.user_comment := nullif(rule_comment, '');
    INSERT INTO streams_catalog.rule SELECT rule.* ON CONFLICT DO NOTHING;
    IF NOT FOUND THEN
        RAISE duplicate_object USING
            MESSAGE = format('rule %s already exists', streams_catalog.full_name(rule.owner, rule.name)),
            HINT = 'Choose another name, or change it with rule_adm.alter_rule.';
    END IF;
END
$$;
COMMENT ON FUNCTION rule_adm.create_rule IS 'Creates a rule with a condition over lcr, in no rule set yet';

CREATE FUNCTION rule_adm.alter_rule(
    rule_name text, condition text DEFAULT NULL, evaluation_context text DEFAULT NULL,
    remove_evaluation_context boolean DEFAULT false, action_context text DEFAULT NULL,
    remove_action_context boolean DEFAULT false, rule_comment text DEFAULT NULL,
    remove_rule_comment boolean DEFAULT false)
RETURNS void LANGUAGE streams_admin AS $$
DECLARE
    present streams_catalog.rule := streams_catalog.rule_to_alter(rule_name);
    altered streams_catalog.rule := streams_catalog.with_condition(
        present, condition, is_whole => present.subsetting_operation IS NULL);
BEGIN
    PERFORM streams_catalog.check_evaluation_context(evaluation_context);
    PERFORM streams_catalog.note_ignored(remove_evaluation_context, 'remove_evaluation_context', 'there is only one');
    PERFORM streams_catalog.refuse_unsupported(action_context <> '', 'action_context');
    IF remove_rule_comment AND rule_comment <> '' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'rule_comment and remove_rule_comment contradict each other', HINT = 'Leave one out.';
    END IF;
    IF condition !~ '^\s*$' AND present.rule_type IS NOT NULL THEN
        altered.original_condition := coalesce(present.original_condition, streams_catalog.condition_text(present));
    END IF;
    IF present.object_name IS NOT NULL AND altered.object_name IS NULL
       OR present.schema_name IS NOT NULL AND altered.schema_name IS NULL THEN
        RAISE WARNING 'rule % is no longer confined to %', present.name,
            concat_ws('.', quote_ident(present.schema_name), quote_ident(present.object_name))
            USING HINT = 'The condition replaces all that the rule said. Start from rule_condition in dba_rules.';
    END IF;
    -- As in Oracle, the action context is where a rule keeps its transformations.
    IF remove_action_context THEN
        altered.transform_function := NULL;
        DELETE FROM streams_catalog.transformation WHERE rule_id = present.rule_id;
    END IF;
    IF altered IS DISTINCT FROM present THEN
        PERFORM streams_catalog.replace_rule(altered);
    END IF;
    UPDATE streams_catalog.rule SET user_comment = nullif(rule_comment, '')
    WHERE rule_id = present.rule_id AND (remove_rule_comment OR rule_comment <> '');
END
$$;
COMMENT ON FUNCTION rule_adm.alter_rule IS 'Replaces a rule''s whole condition or its comment; NULL leaves it as it is';

CREATE FUNCTION rule_adm.drop_rule(rule_name text, force boolean DEFAULT false)
RETURNS void LANGUAGE streams_admin AS $$
DECLARE
    object streams_catalog.rule_object := streams_catalog.as_object(streams_catalog.find_rule(rule_name, 'rule_name'));
BEGIN
    PERFORM streams_catalog.check_owns(object.owner, object.label);
    IF force IS NOT TRUE AND EXISTS (SELECT FROM streams_catalog.rule_set_rule WHERE rule_id = object.rule_id) THEN
        RAISE dependent_objects_still_exist USING
            MESSAGE = format('%s is in a rule set', object.label),
            HINT = 'Pass force => true to take it out of every rule set.';
    END IF;
    PERFORM streams_catalog.check_may_alter(object);
    DELETE FROM streams_catalog.rule WHERE rule_id = object.rule_id;
END
$$;
COMMENT ON FUNCTION rule_adm.drop_rule IS 'Drops a rule that is in no rule set, or with force any rule';

CREATE FUNCTION rule_adm.add_rule(
    rule_name text, rule_set_name text, evaluation_context text DEFAULT NULL, rule_comment text DEFAULT NULL)
RETURNS void LANGUAGE streams_admin AS $$
DECLARE
    target streams_catalog.rule_object :=
        streams_catalog.as_object(streams_catalog.find_rule_set(rule_set_name, 'rule_set_name'));
    added streams_catalog.rule := streams_catalog.find_rule(rule_name, 'rule_name');
BEGIN
    PERFORM streams_catalog.check_evaluation_context(evaluation_context);
    PERFORM streams_catalog.check_may_alter(target);
    PERFORM streams_catalog.check_rule_privilege(streams_catalog.caller(), streams_catalog.as_object(added), 'EXECUTE');
    PERFORM streams_catalog.fit_rule(added, target.rule_set_id);
    INSERT INTO streams_catalog.rule_set_rule VALUES (target.rule_set_id, added.rule_id, nullif(rule_comment, ''))
    ON CONFLICT DO NOTHING;
    IF NOT FOUND THEN
        RAISE duplicate_object USING
            MESSAGE = format('%s is already in %s', (streams_catalog.as_object(added)).label, target.label);
    END IF;
END
$$;
COMMENT ON FUNCTION rule_adm.add_rule IS 'Puts a rule into a rule set';

CREATE FUNCTION rule_adm.remove_rule(
    rule_name text, rule_set_name text, evaluation_context text DEFAULT NULL,
    all_evaluation_contexts boolean DEFAULT false)
RETURNS void LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.check_evaluation_context(evaluation_context);
    PERFORM streams_catalog.note_ignored(all_evaluation_contexts, 'all_evaluation_contexts', 'there is only one');
    PERFORM streams_catalog.remove_rules(streams_catalog.required(rule_name, 'rule_name'),
                                         streams_catalog.find_rule_set(rule_set_name, 'rule_set_name'));
END
$$;
COMMENT ON FUNCTION rule_adm.remove_rule IS 'Takes a rule out of a rule set, and keeps the rule';

-- What a privilege such as ALL_ON_RULE_SET stands for, if the caller may grant it.
CREATE FUNCTION streams_catalog.grantable_rule_privileges(
    argument text, object_name text, OUT object streams_catalog.rule_object, OUT needed text)
RETURNS SETOF record LANGUAGE plpgsql AS $$
DECLARE
    chosen text := streams_catalog.choice(
        regexp_replace(argument, '^\s*(sys\.)?(dbms_)?rule_adm\.', '', 'i'), 'privilege',
        '{EXECUTE_ON_RULE, ALTER_ON_RULE, ALL_ON_RULE, EXECUTE_ON_RULE_SET, ALTER_ON_RULE_SET, ALL_ON_RULE_SET}');
BEGIN
    IF chosen LIKE '%SET' THEN
        object := streams_catalog.as_object(streams_catalog.find_rule_set(object_name, 'object_name'));
    ELSE
        object := streams_catalog.as_object(streams_catalog.find_rule(object_name, 'object_name'));
    END IF;
    FOREACH needed IN ARRAY '{EXECUTE, ALTER}'::text[] LOOP
        CONTINUE WHEN split_part(chosen, '_', 1) NOT IN (needed, 'ALL');
        IF NOT streams_catalog.has_rule_privilege(streams_catalog.caller(), object, needed, to_grant => true) THEN
            RAISE insufficient_privilege USING
                MESSAGE = format('permission denied to grant %s on %s', needed, object.label),
                HINT = format('Call this as its owner, %s.', object.owner);
        END IF;
        RETURN NEXT;
    END LOOP;
END
$$;

CREATE FUNCTION rule_adm.grant_object_privilege(
    privilege text, object_name text, grantee text, grant_option boolean DEFAULT false)
RETURNS void LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.grant_on_rules(
        object, needed, streams_catalog.grantee(grantee, 'grantee', allows_public => true), grant_option IS TRUE)
    FROM streams_catalog.grantable_rule_privileges(privilege, object_name);
END
$$;
COMMENT ON FUNCTION rule_adm.grant_object_privilege IS 'Grants EXECUTE, ALTER or both on a rule or a rule set';

CREATE FUNCTION rule_adm.revoke_object_privilege(privilege text, object_name text, revokee text)
RETURNS void LANGUAGE streams_admin AS $$
DECLARE
    loser regrole := streams_catalog.grantee(revokee, 'revokee', allows_public => true);
    revoked record;
BEGIN
    FOR revoked IN SELECT (object).*, needed FROM streams_catalog.grantable_rule_privileges($1, $2) LOOP
        PERFORM streams_catalog.check_owns(revoked.owner, revoked.label);
        DELETE FROM streams_catalog.rule_privilege g
        WHERE (g.rule_id = revoked.rule_id OR g.rule_set_id = revoked.rule_set_id)
          AND g.privilege = revoked.needed AND g.grantee = loser;
    END LOOP;
END
$$;
COMMENT ON FUNCTION rule_adm.revoke_object_privilege IS 'Takes back a privilege on a rule or a rule set';
