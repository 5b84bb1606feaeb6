-- The aqadm routines that say who may use a queue, and when.

CREATE SCHEMA aqadm;

CREATE FUNCTION streams_catalog.queue_privileges(argument text) RETURNS text[] LANGUAGE sql AS $$
    SELECT CASE chosen WHEN 'ALL' THEN '{ENQUEUE,DEQUEUE}' ELSE ARRAY[chosen] END
    FROM streams_catalog.choice(argument, 'privilege', '{ENQUEUE,DEQUEUE,ALL}') AS chosen
$$;

CREATE FUNCTION aqadm.grant_queue_privilege(
    privilege text, queue_name text, grantee text, grant_option boolean DEFAULT false)
RETURNS void LANGUAGE streams_admin AS $$
DECLARE
    named regrole := streams_catalog.grantee(grantee, 'grantee', allows_public => grant_option IS NOT TRUE);
    granted text;
BEGIN
    FOREACH granted IN ARRAY streams_catalog.queue_privileges(privilege) LOOP
        PERFORM streams_catalog.grant_on_queue(queue_id, granted, named, grant_option IS TRUE)
        FROM streams_catalog.usable_queue(queue_name, 'queue_name', granted);
    END LOOP;
    PERFORM streams_catalog.settle_link_access(named);
END
$$;
COMMENT ON FUNCTION aqadm.grant_queue_privilege IS 'Grants ENQUEUE, DEQUEUE or ALL on a queue to a role or to PUBLIC';

-- Deletes the grants that no longer trace back to the queue's owner, and returns their grantees.
CREATE FUNCTION streams_catalog.drop_abandoned_grants(queue streams_catalog.queue) RETURNS SETOF regrole
LANGUAGE sql AS $$
    WITH RECURSIVE may_grant (role, privilege) AS (
        SELECT queue.owner, unnest('{ENQUEUE,DEQUEUE}'::text[])
        UNION
        SELECT grantee, privilege FROM may_grant JOIN streams_catalog.queue_privilege USING (privilege)
        WHERE queue_id = queue.queue_id AND grantor = role AND is_grantable)
    DELETE FROM streams_catalog.queue_privilege
    WHERE queue_id = queue.queue_id AND (grantor, privilege) NOT IN (TABLE may_grant)
    RETURNING grantee
$$;

CREATE FUNCTION aqadm.revoke_queue_privilege(privilege text, queue_name text, grantee text)
RETURNS void LANGUAGE streams_admin AS $$
DECLARE
    named regrole := streams_catalog.grantee(grantee, 'grantee', allows_public => true);
    queue streams_catalog.queue;
    revoked text;
    revoker regrole;
    losers regrole[];
BEGIN
    FOREACH revoked IN ARRAY streams_catalog.queue_privileges(privilege) LOOP
        queue := streams_catalog.usable_queue(queue_name, 'queue_name', revoked);
        revoker := streams_catalog.grantor_for(queue.queue_id, revoked);
        DELETE FROM streams_catalog.queue_privilege g
        WHERE (g.queue_id, g.privilege, g.grantee) = (queue.queue_id, revoked, named)
          AND revoker IN (g.grantor, queue.owner);
        IF NOT FOUND THEN
            RAISE NOTICE '% has no grant of % on % to revoke', grantee, revoked,
                streams_catalog.queue_label(queue.queue_id);
        END IF;
    END LOOP;
    losers := ARRAY(SELECT streams_catalog.drop_abandoned_grants(queue));
    PERFORM streams_catalog.settle_link_access(loser) FROM unnest(losers || named) AS loser;
END
$$;
COMMENT ON FUNCTION aqadm.revoke_queue_privilege IS
    'Revokes a queue privilege, also from those that the grantee passed it on to';

CREATE FUNCTION streams_catalog.switch_queue(queue_name text, enqueue boolean, dequeue boolean, is_on boolean)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    target int := (streams_catalog.own_queue(queue_name, 'queue_name')).queue_id;
BEGIN
    PERFORM streams_catalog.required(enqueue, 'enqueue'), streams_catalog.required(dequeue, 'dequeue');
    UPDATE streams_catalog.queue
    SET enqueue_enabled = CASE WHEN enqueue THEN is_on ELSE enqueue_enabled END,
        dequeue_enabled = CASE WHEN dequeue THEN is_on ELSE dequeue_enabled END
    WHERE queue_id = target AND (enqueue AND enqueue_enabled <> is_on OR dequeue AND dequeue_enabled <> is_on);
    IF NOT FOUND AND (enqueue OR dequeue) THEN
        RAISE NOTICE '% is already %', streams_catalog.queue_label(target),
            CASE WHEN is_on THEN 'started' ELSE 'stopped' END;
    END IF;
END
$$;

CREATE FUNCTION aqadm.start_queue(queue_name text, enqueue boolean DEFAULT true, dequeue boolean DEFAULT true)
RETURNS void LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.switch_queue(queue_name, enqueue, dequeue, is_on => true);
END
$$;
COMMENT ON FUNCTION aqadm.start_queue IS 'Lets a queue take changes in, give them out, or both';

CREATE FUNCTION aqadm.stop_queue(
    queue_name text, enqueue boolean DEFAULT true, dequeue boolean DEFAULT true, wait boolean DEFAULT true)
RETURNS void LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.note_ignored(NOT wait, 'wait', 'the call never waits, and work under way is finished');
    PERFORM streams_catalog.switch_queue(queue_name, enqueue, dequeue, is_on => false);
END
$$;
COMMENT ON FUNCTION aqadm.stop_queue IS 'Pauses a queue''s publishers, its subscribers, or both';

CREATE FUNCTION aqadm.set_source_sender(queue_name text, source_database text, sender text)
RETURNS void LANGUAGE streams_admin AS $$
DECLARE
    target int := (streams_catalog.own_queue(queue_name, 'queue_name')).queue_id;
    source text := streams_catalog.streams_name(streams_catalog.required(source_database, 'source_database'));
    named regrole := streams_catalog.grantee(sender, 'sender', allows_public => false);
BEGIN
    UPDATE streams_catalog.lane l SET sender = named WHERE l.queue_id = target AND l.source_database = source;
    IF NOT FOUND THEN
        RAISE undefined_object USING
            MESSAGE = format('%s has had no changes of %s', streams_catalog.queue_label(target), source),
            HINT = 'The view v$buffered_publishers lists the sources of each queue.';
    END IF;
END
$$;
COMMENT ON FUNCTION aqadm.set_source_sender IS 'Names the role that may send a source''s changes to a queue';

CREATE TRIGGER announce_sender AFTER UPDATE OF sender ON streams_catalog.lane
    FOR EACH ROW EXECUTE FUNCTION streams_catalog.announce_change();
