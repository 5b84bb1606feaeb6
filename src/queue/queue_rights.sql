-- Who may use a queue: its owner, and those granted ENQUEUE or DEQUEUE, directly or through roles.

CREATE TABLE streams_catalog.queue_privilege (
    queue_id int REFERENCES streams_catalog.queue ON DELETE CASCADE,
    privilege text CHECK (privilege IN ('ENQUEUE', 'DEQUEUE')),
    -- Zero is PUBLIC.
    grantee regrole,
    grantor regrole,
    is_grantable boolean NOT NULL,
    PRIMARY KEY (queue_id, privilege, grantee, grantor)
);
CREATE TRIGGER announce_change AFTER INSERT OR DELETE OR UPDATE ON streams_catalog.queue_privilege
    FOR EACH ROW EXECUTE FUNCTION streams_catalog.announce_change();

CREATE FUNCTION streams_catalog.queue_label(queue_id int) RETURNS text STABLE LANGUAGE sql AS $$
    SELECT 'queue ' || streams_catalog.full_name(owner, name) FROM streams_catalog.queue q WHERE q.queue_id = $1
$$;

CREATE FUNCTION streams_catalog.has_queue_privilege(role regrole, queue_id int, privilege text) RETURNS boolean
STABLE LANGUAGE sql AS $$
    SELECT EXISTS (SELECT FROM streams_catalog.queue q WHERE q.queue_id = $2 AND pg_has_role(role, owner, 'USAGE'))
        OR EXISTS (SELECT FROM streams_catalog.queue_privilege g
                   WHERE (g.queue_id, g.privilege) = ($2, $3) AND (grantee = 0 OR pg_has_role(role, grantee, 'USAGE')))
$$;

CREATE FUNCTION streams_catalog.check_queue_privilege(role regrole, queue_id int, privilege text) RETURNS void
STABLE LANGUAGE plpgsql AS $$
BEGIN
    IF NOT streams_catalog.has_queue_privilege(role, queue_id, privilege) THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('permission denied for %s: role %s lacks %s',
                             streams_catalog.queue_label(queue_id), role, privilege),
            HINT = 'The queue''s owner can call aqadm.grant_queue_privilege.';
    END IF;
END
$$;

CREATE FUNCTION streams_catalog.needed_privilege(streams_type text) RETURNS text IMMUTABLE LANGUAGE sql
RETURN CASE streams_type WHEN 'CAPTURE' THEN 'ENQUEUE' ELSE 'DEQUEUE' END;

-- Like own_queue, for a caller who needs only the privilege.
CREATE FUNCTION streams_catalog.usable_queue(parts streams_catalog.qualified_name, privilege text)
RETURNS streams_catalog.queue LANGUAGE plpgsql AS $$
DECLARE
    result streams_catalog.queue := streams_catalog.find_queue(parts.owner, parts.name);
BEGIN
    PERFORM streams_catalog.check_queue_privilege(streams_catalog.caller(), result.queue_id, privilege);
    PERFORM FROM streams_catalog.queue WHERE queue_id = result.queue_id FOR NO KEY UPDATE;
    RETURN CASE WHEN FOUND THEN result ELSE streams_catalog.usable_queue(parts, privilege) END;
END
$$;

CREATE FUNCTION streams_catalog.usable_queue(argument text, parameter text, privilege text)
RETURNS streams_catalog.queue LANGUAGE sql AS $$
    SELECT streams_catalog.usable_queue(streams_catalog.local_name(argument, parameter), privilege)
$$;

-- The role in whose name the caller grants and revokes: the queue's owner, or one that has the grant option.
CREATE FUNCTION streams_catalog.grantor_for(queue_id int, privilege text) RETURNS regrole STABLE LANGUAGE plpgsql AS $$
DECLARE
    me regrole := streams_catalog.caller();
    result regrole := coalesce(
        (SELECT owner FROM streams_catalog.queue q WHERE q.queue_id = $1 AND pg_has_role(me, owner, 'USAGE')),
        (SELECT grantee FROM streams_catalog.queue_privilege g
         WHERE (g.queue_id, g.privilege) = ($1, $2) AND is_grantable AND pg_has_role(me, grantee, 'USAGE')
         ORDER BY grantee <> me, grantee LIMIT 1));
BEGIN
    IF result IS NULL THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('permission denied to grant or revoke %s on %s',
                             privilege, streams_catalog.queue_label(queue_id)),
            HINT = 'Call this as the queue''s owner, or as a role that has the privilege with grant_option.';
    END IF;
    RETURN result;
END
$$;

CREATE FUNCTION streams_catalog.grant_on_queue(queue_id int, privilege text, grantee regrole, is_grantable boolean)
RETURNS void LANGUAGE sql AS $$
    INSERT INTO streams_catalog.queue_privilege AS g VALUES ($1, $2, $3, streams_catalog.grantor_for($1, $2), $4)
    ON CONFLICT ON CONSTRAINT queue_privilege_pkey DO UPDATE SET is_grantable = g.is_grantable OR $4
$$;

-- As in Oracle, naming a process's user grants it the use of the queue.
CREATE FUNCTION streams_catalog.admit_process_user(process streams_catalog.process) RETURNS void LANGUAGE sql AS $$
    SELECT streams_catalog.grant_on_queue(process.queue_id, needed, process.run_as, false)
    FROM streams_catalog.needed_privilege(process.streams_type) AS needed
    WHERE NOT streams_catalog.has_queue_privilege(process.run_as, process.queue_id, needed)
$$;

CREATE FUNCTION streams_catalog.on_new_process_user() RETURNS trigger LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.admit_process_user(NEW);
    RETURN NULL;
END
$$;
CREATE TRIGGER admit_user AFTER UPDATE OF run_as ON streams_catalog.process
    FOR EACH ROW WHEN (NEW.run_as <> OLD.run_as) EXECUTE FUNCTION streams_catalog.on_new_process_user();

-- Whether the process's end of its queue is started. Raises if its user may not use that end.
CREATE FUNCTION streams_catalog.check_queue_use(user_id int) RETURNS boolean STABLE LANGUAGE plpgsql AS $$
DECLARE
    used record;
BEGIN
    SELECT * INTO used FROM streams_catalog.process JOIN streams_catalog.queue USING (queue_id)
    LEFT JOIN streams_catalog.capture USING (process_id) WHERE process_id = user_id;
    IF NOT FOUND THEN
        RETURN true;
    END IF;
    PERFORM streams_catalog.check_queue_privilege(
        used.run_as, used.queue_id, streams_catalog.needed_privilege(used.streams_type));
    -- A new capture makes its slot all the same, since others wait for that.
    RETURN CASE used.streams_type WHEN 'CAPTURE' THEN used.enqueue_enabled OR used.first_scn IS NULL
                                  ELSE used.dequeue_enabled END;
END
$$;
