-- Finding roles, and what the caller may do in their name.

-- The role that the owner part of a name means: the caller if there is none, else an exact match, else the one
-- that differs only in letter case.
CREATE FUNCTION streams_catalog.find_owner(owner text) RETURNS regrole STABLE LANGUAGE plpgsql AS $$
DECLARE
    matches regrole[];
BEGIN
    IF owner IS NULL THEN
        RETURN streams_catalog.caller();
    END IF;
    matches := coalesce(
        (SELECT array_agg(oid) FROM pg_roles WHERE rolname = owner),
        (SELECT array_agg(oid ORDER BY rolname) FROM pg_roles
         WHERE lower(rolname COLLATE "default") = lower(owner COLLATE "default")
            OR lower(rolname COLLATE "C") = lower(owner COLLATE "C")));
    IF matches IS NULL THEN
        RAISE undefined_object USING
            MESSAGE = format('role "%s" does not exist', owner),
            HINT = 'In owner.name, the owner is a role, not a schema.';
    ELSIF cardinality(matches) > 1 THEN
        RAISE ambiguous_alias USING
            MESSAGE = format('owner "%s" matches several roles', owner),
            HINT = format('Write one of them exactly: %s.', array_to_string(matches, ', '));
    END IF;
    RETURN matches[1];
END
$$;

-- `object` is what messages call it, such as 'queue admin.Q'.
CREATE FUNCTION streams_catalog.check_owns(owner regrole, object text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF NOT pg_has_role(streams_catalog.caller(), owner, 'USAGE') THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('must be owner of %s', object),
            HINT = format('Call this as role %s, or as a member of it.', owner);
    END IF;
END
$$;

-- Whoever decides what a process does must be able to become its user.
CREATE FUNCTION streams_catalog.check_may_act_as(process_user regrole) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    -- From PostgreSQL 16 on, a member need not have the right to SET ROLE.
    needed text := CASE WHEN current_setting('server_version_num')::int >= 160000 THEN 'SET' ELSE 'MEMBER' END;
BEGIN
    IF NOT pg_has_role(streams_catalog.caller(), process_user, needed) THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('permission denied to configure a process that runs as role %s', process_user),
            HINT = format('Call this as a role that can SET ROLE %s.', process_user);
    END IF;
END
$$;

-- The role that a capture_user or apply_user argument names, by PostgreSQL's rules; by default the caller.
CREATE FUNCTION streams_catalog.process_user(argument text) RETURNS regrole LANGUAGE plpgsql AS $$
DECLARE
    named regrole;
BEGIN
    IF coalesce(argument, '') = '' THEN
        RETURN streams_catalog.caller();
    END IF;
    named := quote_ident(streams_catalog.identifier(argument, 'a role''s name'))::regrole;
    PERFORM streams_catalog.check_may_act_as(named);
    RETURN named;
END
$$;

-- For what holds up every role's work, such as a fence.
CREATE FUNCTION streams_catalog.owns_database() RETURNS boolean STABLE LANGUAGE sql AS $$
    SELECT pg_has_role(streams_catalog.caller(), datdba, 'USAGE') FROM pg_database WHERE datname = current_database()
$$;

CREATE FUNCTION streams_catalog.check_owns_database() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF NOT streams_catalog.owns_database() THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('must be owner of database %I', current_database()),
            HINT = 'Call this as its owner, or as a superuser.';
    END IF;
END
$$;

CREATE FUNCTION streams_catalog.check_superuser(action text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_roles WHERE oid = streams_catalog.caller() AND rolsuper) THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('only a superuser may %s', action), HINT = 'Call this as a superuser.';
    END IF;
END
$$;
