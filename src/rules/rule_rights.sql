-- Finding rules and rule sets, and who may use or change them.

-- Exactly one of rule_set_id and rule_id is set.
CREATE TABLE streams_catalog.rule_privilege (
    rule_set_id int REFERENCES streams_catalog.rule_set ON DELETE CASCADE,
    rule_id int REFERENCES streams_catalog.rule ON DELETE CASCADE CHECK ((rule_id IS NULL) <> (rule_set_id IS NULL)),
    privilege text NOT NULL CHECK (privilege IN ('EXECUTE', 'ALTER')),
    -- Zero is PUBLIC.
    grantee regrole NOT NULL,
    is_grantable boolean NOT NULL,
    UNIQUE NULLS NOT DISTINCT (rule_id, rule_set_id, privilege, grantee)
);
CREATE TRIGGER announce_change AFTER DELETE ON streams_catalog.rule_privilege
    FOR EACH ROW EXECUTE FUNCTION streams_catalog.announce_change();

-- A rule or a rule set. The label is what messages call it.
CREATE TYPE streams_catalog.rule_object AS (rule_set_id int, rule_id int, owner regrole, label text);

CREATE FUNCTION streams_catalog.as_object(rule_set streams_catalog.rule_set) RETURNS streams_catalog.rule_object
STABLE LANGUAGE sql AS $$
    SELECT $1.rule_set_id, NULL::int, $1.owner, 'rule set ' || streams_catalog.full_name($1.owner, $1.name)
$$;

CREATE FUNCTION streams_catalog.as_object(rule streams_catalog.rule) RETURNS streams_catalog.rule_object
STABLE LANGUAGE sql AS $$
    SELECT NULL::int, $1.rule_id, $1.owner, 'rule ' || streams_catalog.full_name($1.owner, $1.name)
$$;

CREATE FUNCTION streams_catalog.has_rule_privilege(
    role regrole, object streams_catalog.rule_object, needed text, to_grant boolean DEFAULT false)
RETURNS boolean STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN pg_has_role(role, object.owner, 'USAGE') OR EXISTS (
        SELECT FROM streams_catalog.rule_privilege g
        WHERE (g.rule_id = object.rule_id OR g.rule_set_id = object.rule_set_id) AND g.privilege = needed
          AND (g.grantee = 0 OR pg_has_role(role, g.grantee, 'USAGE')) AND (g.is_grantable OR NOT to_grant));
END
$$;

CREATE FUNCTION streams_catalog.check_rule_privilege(role regrole, object streams_catalog.rule_object, needed text)
RETURNS void STABLE LANGUAGE plpgsql AS $$
BEGIN
    IF NOT streams_catalog.has_rule_privilege(role, object, needed) THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('permission denied for %s: role %s lacks %s', object.label, role, needed),
            HINT = 'Its owner can call rule_adm.grant_object_privilege.';
    END IF;
END
$$;

CREATE FUNCTION streams_catalog.grant_on_rules(
    object streams_catalog.rule_object, privilege text, grantee regrole, is_grantable boolean)
RETURNS void LANGUAGE sql AS $$
    INSERT INTO streams_catalog.rule_privilege AS g VALUES (object.rule_set_id, object.rule_id, $2, $3, $4)
    ON CONFLICT (rule_id, rule_set_id, privilege, grantee) DO UPDATE SET is_grantable = g.is_grantable OR $4
$$;

CREATE FUNCTION streams_catalog.check_may_call(role regrole, rule streams_catalog.rule) RETURNS void
STABLE LANGUAGE plpgsql AS $$
DECLARE
    forbidden regprocedure := (
        SELECT f FROM unnest(rule.condition_functions || (rule.transform_function || '(streams.lcr)')) AS signature,
                      to_regprocedure(signature) AS f
        WHERE NOT has_function_privilege(role, f, 'EXECUTE') LIMIT 1);
BEGIN
    IF forbidden IS NOT NULL THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('role %s may not execute function %s, which rule %s calls', role, forbidden, rule.name),
            HINT = format('Run GRANT EXECUTE ON FUNCTION %s TO %s.', forbidden, role);
    END IF;
END
$$;

-- A worker calls this whenever it loads its rules. A rule set that streams_adm made needs no grant.
CREATE FUNCTION streams_catalog.check_rule_sets_usable(client streams_catalog.process) RETURNS void
STABLE LANGUAGE plpgsql AS $$
BEGIN
    PERFORM streams_catalog.check_rule_privilege(client.run_as, streams_catalog.as_object(s), 'EXECUTE')
    FROM streams_catalog.rule_set s
    WHERE s.rule_set_id IN (client.rule_set_id, client.negative_rule_set_id) AND NOT s.is_generated;
    PERFORM streams_catalog.check_may_call(client.run_as, r)
    FROM streams_catalog.rule_set_rule m JOIN streams_catalog.rule r USING (rule_id)
    WHERE m.rule_set_id IN (client.rule_set_id, client.negative_rule_set_id)
      AND (r.condition_functions IS NOT NULL OR r.transform_function IS NOT NULL);
END
$$;

-- Locks its row, so that calls on one rule set see each other's work.
CREATE FUNCTION streams_catalog.find_rule_set(argument text, parameter text) RETURNS streams_catalog.rule_set
LANGUAGE plpgsql AS $$
DECLARE
    parts streams_catalog.qualified_name := streams_catalog.local_name(argument, parameter);
    owning_role regrole := streams_catalog.find_owner(parts.owner);
    result streams_catalog.rule_set;
BEGIN
    SELECT * INTO result FROM streams_catalog.rule_set WHERE owner = owning_role AND name = parts.name
    FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        RAISE undefined_object USING
            MESSAGE = format('rule set %s does not exist', streams_catalog.full_name(owning_role, parts.name)),
            HINT = 'The view dba_rule_sets lists those of this database.';
    END IF;
    RETURN result;
END
$$;

-- Locks its row.
CREATE FUNCTION streams_catalog.find_rule(argument text, parameter text) RETURNS streams_catalog.rule
LANGUAGE plpgsql AS $$
DECLARE
    parts streams_catalog.qualified_name := streams_catalog.local_name(argument, parameter);
    owning_role regrole := streams_catalog.find_owner(parts.owner);
    result streams_catalog.rule;
BEGIN
    SELECT * INTO result FROM streams_catalog.rule WHERE owner = owning_role AND name = parts.name FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        RAISE undefined_object USING
            MESSAGE = format('rule %s does not exist', streams_catalog.full_name(owning_role, parts.name)),
            HINT = 'The view dba_rules lists those of this database.';
    END IF;
    RETURN result;
END
$$;

-- A rule set that the caller may give to a process; NULL if no name is given.
CREATE FUNCTION streams_catalog.own_rule_set_id(argument text, parameter text) RETURNS int LANGUAGE plpgsql AS $$
DECLARE
    object streams_catalog.rule_object;
BEGIN
    IF streams_catalog.split_name(argument) IS NULL THEN
        RETURN NULL;
    END IF;
    object := streams_catalog.as_object(streams_catalog.find_rule_set(argument, parameter));
    PERFORM streams_catalog.check_rule_privilege(streams_catalog.caller(), object, 'EXECUTE');
    RETURN object.rule_set_id;
END
$$;

-- The processes that have a rule or a rule set.
CREATE FUNCTION streams_catalog.clients_of(object streams_catalog.rule_object) RETURNS SETOF streams_catalog.process
STABLE LANGUAGE plpgsql AS $$
DECLARE
    sets int[] := CASE WHEN object.rule_id IS NULL THEN ARRAY[object.rule_set_id] ELSE ARRAY(
        SELECT rule_set_id FROM streams_catalog.rule_set_rule WHERE rule_id = object.rule_id) END;
BEGIN
    RETURN QUERY
    SELECT * FROM streams_catalog.process WHERE ARRAY[rule_set_id, negative_rule_set_id] && sets ORDER BY process_id;
END
$$;

-- A rule's code runs as the user of each process that has it, so its author must be able to become them all.
CREATE FUNCTION streams_catalog.check_may_alter(object streams_catalog.rule_object) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM streams_catalog.check_rule_privilege(streams_catalog.caller(), object, 'ALTER');
    PERFORM streams_catalog.check_may_act_as(run_as) FROM streams_catalog.clients_of(object);
END
$$;

CREATE FUNCTION streams_catalog.rule_to_alter(argument text) RETURNS streams_catalog.rule LANGUAGE plpgsql AS $$
DECLARE
    result streams_catalog.rule := streams_catalog.find_rule(argument, 'rule_name');
BEGIN
    PERFORM streams_catalog.check_may_alter(streams_catalog.as_object(result));
    RETURN result;
END
$$;
