-- remove_group_member and drop_group.
--
-- A member that leaves may have reached only some of the others. So these first stop taking its stream, and then
-- exchange the batches that they have kept of it, until all have applied the same. Every step may be repeated.

-- As ask_member, but the step commits by itself also if it is for this database: another member calls back.
CREATE FUNCTION streams_catalog.ask_survivor(member text, routine text, request jsonb) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    relay text := (SELECT min(name) FROM streams_catalog.other_member
                   WHERE state = 'ACTIVE' AND NOT request -> 'removed' ? name);
BEGIN
    IF member <> streams_catalog.global_name() OR relay IS NULL THEN
        RETURN streams_catalog.ask_member(member, routine, request);
    END IF;
    RETURN streams_catalog.ask_member(relay, 'call_back', jsonb_build_object('routine', routine, 'request', request));
END
$$;

CREATE FUNCTION streams_catalog.receiver_call_back(request jsonb) RETURNS jsonb LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.check_is_from_member(request);
    RETURN streams_catalog.ask_member(
        request ->> 'asker',
        lower(streams_catalog.choice(request ->> 'routine', 'routine', '{FENCE_MEMBERS, FETCH_BATCHES}')),
        request -> 'request');
END
$$;

CREATE FUNCTION streams_catalog.receiver_is_fellow(request jsonb) RETURNS jsonb LANGUAGE streams_admin AS $$
BEGIN
    RETURN to_jsonb(streams_catalog.is_from_member(request) AND EXISTS (
        SELECT FROM streams_catalog.group_member WHERE name = request ->> 'asker' AND state <> 'REMOVING'));
END
$$;

-- Returns once the members in "to" have all that this one has committed.
CREATE FUNCTION streams_catalog.receiver_deliver(request jsonb) RETURNS jsonb LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.check_is_from_member(request);
    PERFORM streams_adm.wait_for_sync(format('"%s"', link_name)) FROM streams_catalog.other_member
    WHERE request -> 'to' ? name AND state = 'ACTIVE' AND (streams_catalog.own_member()).state = 'ACTIVE';
    RETURN NULL;
END
$$;

-- Stops taking the streams of the members in "removed". Returns where each stands here, if it has ever come.
CREATE FUNCTION streams_catalog.receiver_fence_members(request jsonb) RETURNS jsonb LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.check_is_from_member(request);
    UPDATE streams_catalog.group_member SET state = 'REMOVING'
    WHERE request -> 'removed' ? name AND link_name IS NOT NULL AND state <> 'REMOVING';
    RETURN (
        SELECT coalesce(jsonb_agg(jsonb_build_object(
            'source', m.name, 'scn', s.scn, 'is_new', FOUND,
            'received', greatest(s.scn, live.enqueued_scn, outline.stored_scn),
            'obstacle', coalesce(streams_catalog.queued_errors(p, false), CASE WHEN p.status <> 'ENABLED'
                THEN format('%s at %s is not running', streams_catalog.label(p), streams_catalog.global_name()) END))),
                    '[]')
        FROM streams_catalog.other_member m JOIN streams_catalog.process p ON p.process_id = apply_id
        JOIN streams_catalog.subscription s USING (process_id) JOIN streams_catalog.lane_outline outline USING (lane_id)
        LEFT JOIN streams_catalog.lanes() AS live USING (lane_id)
        WHERE request -> 'removed' ? m.name AND m.name IN (SELECT source_database FROM streams_catalog.instantiation));
END
$$;

-- About 8 MB of the kept batches of a "source": those that end after an "scn", and follow the batch "after".
CREATE FUNCTION streams_catalog.receiver_kept_batches(request jsonb) RETURNS jsonb LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.check_is_from_member(request);
    RETURN (
        SELECT jsonb_agg(k ORDER BY (k).batch_id) FROM (
            SELECT k, sum(octet_length(batch)) OVER (ORDER BY batch_id) - octet_length(batch) AS bytes_before
            FROM (SELECT k.* FROM streams_catalog.kept_batch k JOIN streams_catalog.other_member USING (apply_id)
                  WHERE name = request ->> 'source' AND batch_id > (request -> 'after')::bigint
                    AND end_scn > (request ->> 'scn')::pg_lsn ORDER BY batch_id LIMIT 1000) AS k) AS sized
        WHERE bytes_before < 8e6);
END
$$;

-- Fetches what a "holder" has of a "source" beyond this database, into the queue table. The apply finds it there.
CREATE FUNCTION streams_catalog.receiver_fetch_batches(request jsonb) RETURNS jsonb LANGUAGE streams_admin AS $$
DECLARE
    own streams_catalog.subscription := (
        SELECT s FROM streams_catalog.subscription s JOIN streams_catalog.other_member ON process_id = apply_id
        WHERE name = request ->> 'source' AND state = 'REMOVING');
    parcel jsonb;
    last_id bigint := 0;
    next_offset bigint := 0;
    kept streams_catalog.kept_batch;
BEGIN
    PERFORM streams_catalog.check_is_from_member(request), streams_catalog.suspend_queue_release();
    -- Shared memory takes the queue table's end from the catalog only for a new lane.
    UPDATE streams_catalog.lane SET incarnation = DEFAULT WHERE lane_id = own.lane_id;
    DELETE FROM streams_catalog.stored_batch WHERE lane_id = own.lane_id;
    LOOP
        parcel := streams_catalog.ask_member(request ->> 'holder', 'kept_batches', jsonb_build_object(
            'source', request -> 'source', 'scn', own.scn, 'after', last_id));
        EXIT WHEN parcel IS NULL;
        FOR kept IN SELECT * FROM jsonb_populate_recordset(NULL::streams_catalog.kept_batch, parcel) LOOP
            INSERT INTO streams_catalog.stored_batch VALUES (own.lane_id, next_offset, kept.end_scn,
                                                             greatest(kept.boundary_scn, own.scn), kept.batch);
            next_offset := next_offset + octet_length(kept.batch);
            last_id := kept.batch_id;
        END LOOP;
    END LOOP;
    IF last_id = 0 THEN
        RAISE SQLSTATE '55S01' USING
            MESSAGE = format('%s lacks changes of %s that %s has applied, but not kept', streams_catalog.global_name(),
                             request ->> 'source', request ->> 'holder'),
            HINT = 'Remove the first of these from the group too, with force => true, and add it again.';
    END IF;
    RETURN NULL;
END
$$;

CREATE FUNCTION streams_catalog.forget_member(member streams_catalog.group_member) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM streams_catalog.group_member WHERE name = member.name;
    PERFORM streams_catalog.drop_made_process(streams_type, name, discards_errors => true)
    FROM streams_catalog.process WHERE process_id IN (member.propagation_id, member.apply_id);
    DELETE FROM streams_catalog.lane
    WHERE source_database = member.name AND queue_id = (streams_catalog.existing_queue(
        streams_catalog.group_queue('IN', streams_catalog.own_member()), 'queue_name')).queue_id;
    DELETE FROM streams_catalog.instantiation
    WHERE source_database = member.name
      AND streams_catalog.any_covers(streams_catalog.group_scopes(), (schema_name, object_name));
    -- With no propagation it would only hold WAL.
    PERFORM streams_catalog.drop_made_process(streams_type, name) FROM streams_catalog.process
    WHERE (streams_type, name) = ('CAPTURE', streams_catalog.group_part('CAP'))
      AND NOT EXISTS (TABLE streams_catalog.other_member);
END
$$;

CREATE FUNCTION streams_catalog.receiver_forget_members(request jsonb) RETURNS jsonb LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.check_is_from_member(request);
    PERFORM streams_catalog.forget_member(m) FROM streams_catalog.group_member m
    WHERE request -> 'removed' ? name AND state = 'REMOVING';
    RETURN NULL;
END
$$;

-- Takes this database out of its group, whatever the others know. Its tables and sequences become as they were.
CREATE FUNCTION streams_catalog.leave_group() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    queues text[] := ARRAY(SELECT streams_catalog.group_queue(role, streams_catalog.own_member())
                           FROM unnest('{IN,OUT}'::text[]) AS role);
    tables oid[] := ARRAY(SELECT streams_catalog.tables_in(streams_catalog.group_scopes()));
BEGIN
    PERFORM streams_catalog.forget_member(m) FROM streams_catalog.group_member m WHERE link_name IS NOT NULL;
    PERFORM streams_adm.remove_queue(name, cascade => true) FROM unnest(queues) AS name;
    DELETE FROM streams_catalog.group_member;
    DELETE FROM streams_catalog.own_group;
    DELETE FROM streams_catalog.group_table;
    DELETE FROM streams_catalog.loaded_tombstones;
    UPDATE streams_catalog.writer SET is_joining = false,
        number = streams_catalog.writer_number(streams_catalog.global_name());
    PERFORM streams_catalog.restore_sequences(), streams_catalog.unstamp_tables(tables, stays_here => true);
END
$$;

CREATE FUNCTION streams_catalog.receiver_leave_group(request jsonb) RETURNS jsonb LANGUAGE streams_admin AS $$
DECLARE
    most_attempts constant int := 5;
BEGIN
    -- The applies run until the commit, and lock the tables before their own rows in the catalog.
    FOR attempt IN 1..most_attempts LOOP
        BEGIN
            PERFORM streams_catalog.leave_group() WHERE streams_catalog.is_from_member(request);
            EXIT;
        EXCEPTION WHEN deadlock_detected THEN
            IF attempt = most_attempts THEN
                RAISE;
            END IF;
        END;
    END LOOP;
    RETURN NULL;
END
$$;

-- A step towards giving all survivors the same changes of the removed. Returns what it waits for; NULL at the end.
CREATE FUNCTION streams_catalog.even_out(survivors text[], request jsonb) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    standing record;
    awaited text;
BEGIN
    FOR standing IN
        SELECT survivor, s.*, max(scn) OVER of_source AS furthest,
               first_value(survivor) OVER (PARTITION BY source ORDER BY scn DESC) AS holder
        FROM unnest(survivors) AS survivor,
            jsonb_to_recordset(streams_catalog.ask_survivor(survivor, 'fence_members', request))
             AS s (source text, scn pg_lsn, is_new boolean, received pg_lsn, obstacle text)
        WINDOW of_source AS (PARTITION BY source)
    LOOP
        IF standing.is_new OR standing.obstacle IS NOT NULL
            OR standing.scn < greatest(standing.received, standing.furthest) THEN
            awaited := coalesce(standing.obstacle, awaited,
                                format('%s is applying the last changes of %s', standing.survivor, standing.source));
        END IF;
        PERFORM streams_catalog.ask_survivor(standing.survivor, 'fetch_batches',
                                             request || jsonb_build_object('source', standing.source, 'holder',
                                                                           standing.holder))
        WHERE NOT standing.is_new AND standing.scn = standing.received AND standing.scn < standing.furthest;
    END LOOP;
    RETURN awaited;
END
$$;

-- Why a member cannot be asked; NULL if it can.
CREATE FUNCTION streams_catalog.member_trouble(member text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    RETURN CASE WHEN streams_catalog.ask_member(member, 'is_fellow') = 'false' THEN '' END;
EXCEPTION WHEN connection_exception OR cannot_connect_now OR invalid_catalog_name OR invalid_schema_name
    OR undefined_object THEN
    RETURN SQLERRM;
END
$$;

CREATE FUNCTION streams_adm.remove_group_member(group_name text, member_name text, force boolean DEFAULT false)
RETURNS void LANGUAGE streams_admin AS $$
DECLARE
    the_group streams_catalog.own_group := streams_catalog.managed_group(group_name);
    wanted text := streams_catalog.streams_name(streams_catalog.required(member_name, 'member_name'));
    member streams_catalog.group_member :=
        (SELECT m FROM streams_catalog.group_member m WHERE wanted IN (name, link_name) ORDER BY name <> wanted
         LIMIT 1);
    removed text[] := ARRAY(SELECT name FROM streams_catalog.group_member
                            WHERE name = member.name OR state = 'REMOVING');
    survivors text[] := ARRAY(SELECT name FROM streams_catalog.group_member WHERE name <> ALL (removed)
                              ORDER BY link_name IS NULL);
    request jsonb := jsonb_build_object('removed', removed);
    began timestamptz := clock_timestamp();
    trouble text;
BEGIN
    IF member.name IS NULL THEN
        RAISE undefined_object USING
            MESSAGE = format('%s is no member of group %s', wanted, the_group.name),
            HINT = 'dba_streams_group_members lists them.';
    ELSIF streams_catalog.required(force, 'force') AND member.link_name IS NULL THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'force is for a member that is gone, and this is the member',
            HINT = 'Call this at another member.';
    ELSIF member.link_name IS NULL THEN
        -- Only a survivor can tell how far an earlier try has come.
        PERFORM streams_catalog.ask_member(coalesce(survivors[1], member.name),
                                           CASE survivors WHEN '{}' THEN 'leave_group' ELSE 'remove_asker' END);
        RETURN;
    END IF;
    trouble := CASE WHEN NOT force THEN streams_catalog.member_trouble(member.name) END;
    IF trouble <> '' THEN
        RAISE connection_failure USING
            MESSAGE = format('member %s cannot be reached: %s', member.name, trouble),
            HINT = 'If it is gone for good, pass force => true. What has reached no other member is then lost.';
    ELSIF NOT force AND trouble IS NULL AND member.state = 'ACTIVE' THEN
        PERFORM streams_catalog.ask_member(name, 'deliver', jsonb_build_object('to', ARRAY[member.name]))
        FROM unnest(survivors) AS name;
        PERFORM streams_catalog.ask_member(member.name, 'deliver', jsonb_build_object('to', survivors));
    END IF;

    SELECT min(name) INTO trouble FROM unnest(survivors) AS name WHERE streams_catalog.member_trouble(name) <> '';
    IF trouble IS NOT NULL AND force THEN
        PERFORM streams_catalog.ask_member(streams_catalog.global_name(), 'fence_members', request);
        RAISE WARNING 'the removal of % cannot end, since member % cannot be reached', member.name, trouble
            USING HINT = 'Repeat the call once that is back, or remove it too.';
        RETURN;
    END IF;
    survivors := ARRAY(SELECT name FROM unnest(survivors) AS name
                       WHERE streams_catalog.member_trouble(name) IS DISTINCT FROM '');
    LOOP
        trouble := streams_catalog.even_out(survivors, request);
        EXIT WHEN trouble IS NULL;
        IF clock_timestamp() > began + '5 min' OR trouble !~ 'is applying the last'
            AND clock_timestamp() > began + '5 s' THEN
            RAISE object_not_in_prerequisite_state USING
                MESSAGE = format('the removal of %s cannot end: %s', member.name, trouble),
                HINT = 'See to that, and repeat the call.';
        END IF;
        PERFORM streams_catalog.pause(began);
    END LOOP;
    -- This database's own step comes last, since it forgets the links.
    PERFORM streams_catalog.ask_member(name, 'forget_members', request) FROM unnest(survivors) AS name
    WHERE name <> streams_catalog.global_name();
    PERFORM streams_catalog.ask_member(member.name, 'leave_group') WHERE NOT force;
    PERFORM streams_catalog.ask_member(streams_catalog.global_name(), 'forget_members', request);
END
$$;
COMMENT ON FUNCTION streams_adm.remove_group_member IS
    'Takes a member out of its group, once the others have the same changes of it; force if it is gone for good';

CREATE FUNCTION streams_catalog.receiver_remove_asker(request jsonb) RETURNS jsonb LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.check_is_from_member(request);
    PERFORM streams_adm.remove_group_member(format('"%s"', (SELECT name FROM streams_catalog.own_group)),
                                            format('"%s"', request ->> 'asker'));
    RETURN NULL;
END
$$;

CREATE FUNCTION streams_adm.drop_group(group_name text) RETURNS void LANGUAGE streams_admin AS $$
DECLARE
    the_group streams_catalog.own_group := streams_catalog.managed_group(group_name);
    fellows text[] := '{}';
    member text;
    trouble text;
BEGIN
    FOR member IN SELECT name FROM streams_catalog.group_member WHERE state <> 'REMOVING'
    ORDER BY link_name IS NULL LOOP
        trouble := streams_catalog.member_trouble(member);
        IF trouble <> '' THEN
            RAISE connection_failure USING
                MESSAGE = format('member %s cannot be reached: %s', member, trouble),
                HINT = 'If it is gone for good, call streams_adm.remove_group_member with force => true first.';
        ELSIF trouble IS NULL THEN
            fellows := fellows || member;
        END IF;
    END LOOP;
    PERFORM streams_catalog.ask_member(name, 'deliver', jsonb_build_object('to', fellows)) FROM unnest(fellows) AS name;
    PERFORM streams_catalog.ask_member(name, 'leave_group') FROM unnest(fellows) AS name;
END
$$;
COMMENT ON FUNCTION streams_adm.drop_group IS
    'Delivers all changes and ends the group at every member; its tables become as the application made them';
