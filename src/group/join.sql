-- add_group_member. The member at which it is called, the donor, copies the schemas as maintain_schemas would. That
-- copy's worker takes the other steps, which may all be repeated:
--
--   prepare_join    before a snapshot: every member holds its changes for the new one
--   group_load      in the snapshot, with each table's rows: its tombstones, and the positions of the applies
--   complete_join   the new member's streams start. Only then does it take writes.

-- `described` is a row of another member's catalog.
CREATE FUNCTION streams_catalog.note_member(described jsonb) RETURNS streams_catalog.group_member LANGUAGE plpgsql AS $$
DECLARE
    member streams_catalog.group_member := jsonb_populate_record(NULL::streams_catalog.group_member, described);
    link text;
BEGIN
    PERFORM streams_catalog.lock_set_ups();
    IF NOT EXISTS (SELECT FROM streams_catalog.group_member WHERE name = member.name) THEN
        link := streams_catalog.link_back(member.name);
        IF link IS NULL THEN
            RAISE connection_failure USING
                MESSAGE = format('%s has no working database link that leads to %s', streams_catalog.global_name(),
                                 member.name);
        END IF;
        INSERT INTO streams_catalog.group_member VALUES (member.name, member.number, member.state, member.owner_name,
                                                         link);
    END IF;
    RETURN (SELECT m FROM streams_catalog.group_member m WHERE name = member.name);
END
$$;

CREATE FUNCTION streams_catalog.check_is_owners_link() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF streams_catalog.caller() <> (SELECT owner FROM streams_catalog.own_group) THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('at %s, the group belongs to role %s, and not to %s', streams_catalog.global_name(),
                             (SELECT owner FROM streams_catalog.own_group), streams_catalog.caller()),
            HINT = 'Make the call as that role, and give it to all links that lead there.';
    END IF;
END
$$;

CREATE FUNCTION streams_adm.add_group_member(group_name text, link_name text) RETURNS void LANGUAGE streams_admin AS $$
DECLARE
    the_group streams_catalog.own_group := streams_catalog.managed_group(group_name);
    link text := streams_catalog.streams_name(streams_catalog.required(link_name, 'link_name'));
    new_name text := streams_catalog.query_link(streams_catalog.find_link(link), the_group.owner,
                                                'SELECT streams_catalog.receiver_global_name()', VARIADIC '{}');
    member streams_catalog.group_member;
    free_number int;
BEGIN
    PERFORM streams_catalog.check_is_owners_link(), streams_catalog.lock_set_ups();
    SELECT * INTO member FROM streams_catalog.group_member WHERE name = new_name;
    IF member.state = 'ACTIVE' AND member.link_name IS NOT NULL THEN
        RAISE NOTICE '% is a member already', new_name;
        RETURN;
    ELSIF FOUND AND NOT (member.state = 'JOINING'
                           AND member.propagation_id IN (SELECT propagation_id FROM streams_catalog.destination)) THEN
        RAISE object_in_use USING
            MESSAGE = format('database link %s leads to %s, %s', link, new_name, CASE
                WHEN member.link_name IS NULL THEN 'which is this database''s name'
                ELSE format('which is %s through another member', lower(member.state)) END);
    ELSIF NOT FOUND THEN
        free_number := (SELECT min(n) FROM generate_series(0, 15) n
                        WHERE n NOT IN (SELECT number FROM streams_catalog.group_member));
        IF free_number IS NULL THEN
            RAISE program_limit_exceeded USING MESSAGE =
                format('group %s has 16 members, and can have no more', the_group.name);
        END IF;
        INSERT INTO streams_catalog.group_member
        VALUES (new_name, free_number, 'JOINING', streams_catalog.check_new_member(new_name, link), link)
        RETURNING * INTO member;
    END IF;
    PERFORM streams_catalog.maintain(streams_catalog.group_scopes(), jsonb_build_object(
        'destination_database', format('"%s"', member.link_name), 'include_ddl', true, 'defers_sequences', true,
        'joins', new_name, 'capture_name', streams_catalog.group_part('CAP'),
        'capture_queue_name', streams_catalog.group_queue('OUT', streams_catalog.own_member()),
        'propagation_name', streams_catalog.group_part('TO', member.number),
        'apply_name', streams_catalog.group_part('FROM', (streams_catalog.own_member()).number),
        'apply_queue_name', streams_catalog.group_queue('IN', member)));
    PERFORM streams_catalog.send_to_member(member), streams_catalog.receive_from_member(member);
END
$$;
COMMENT ON FUNCTION streams_adm.add_group_member IS
    'Copies the group''s schemas over a link while they are written, and makes that database a member';

-- At the new member.
CREATE FUNCTION streams_catalog.receiver_enter_group(request jsonb) RETURNS jsonb LANGUAGE streams_admin AS $$
BEGIN
    IF NOT streams_catalog.is_from_member(request) THEN
        PERFORM streams_catalog.enter_group(
            jsonb_populate_record(NULL::streams_catalog.own_group, (request -> 'group') - 'owner'),
            (request -> 'number')::int, 'JOINING');
    END IF;
    PERFORM streams_catalog.receive_from_member(streams_catalog.note_member(described))
    FROM jsonb_array_elements(request -> 'members') AS described;
    PERFORM streams_catalog.set_members_scn(key, scope, value::pg_lsn)
    FROM jsonb_each_text(request -> 'positions'), unnest(streams_catalog.group_scopes()) AS scope;
    RETURN NULL;
END
$$;

CREATE FUNCTION streams_catalog.set_members_scn(member text, scope streams_catalog.scope, scn pg_lsn) RETURNS void
LANGUAGE sql AS $$
    SELECT streams_catalog.set_instantiation_scn(scope, format('"%s"', member), scn, NULL, scope.object_name IS NULL);
    -- It is of the stream's own history, whatever the members' clocks say.
    UPDATE streams_catalog.instantiation SET set_time = NULL WHERE source_database = member AND set_time IS NOT NULL;
$$;

-- At each of the others. Returns the SCN after which the new member gets its changes.
CREATE FUNCTION streams_catalog.receiver_expect_member(request jsonb) RETURNS jsonb LANGUAGE streams_admin AS $$
DECLARE
    member streams_catalog.group_member;
BEGIN
    PERFORM streams_catalog.check_is_from_member(request), streams_catalog.check_is_owners_link(),
        streams_catalog.lock_set_ups();
    PERFORM FROM streams_catalog.group_member WHERE state <> 'ACTIVE' AND name <> request -> 'member' ->> 'name';
    IF FOUND THEN
        RAISE object_in_use USING MESSAGE =
            format('at %s, another member is joining or being removed', streams_catalog.global_name());
    END IF;
    member := streams_catalog.note_member(request -> 'member');
    PERFORM streams_catalog.send_to_member(member), streams_catalog.receive_from_member(member);
    RETURN (SELECT to_jsonb(start_scn)
            FROM streams_catalog.group_member, streams_catalog.request_mark(streams_catalog.flush_wal())
            WHERE name = member.name);
END
$$;

-- How far the changes of the members that have joined are applied here.
CREATE FUNCTION streams_catalog.members_positions() RETURNS jsonb STABLE LANGUAGE sql AS $$
    SELECT coalesce(jsonb_object_agg(name, scn), '{}')
    FROM streams_catalog.other_member JOIN streams_catalog.apply_position USING (apply_id) WHERE state <> 'JOINING'
$$;

-- What a copy of this database would lack, although its positions are past it.
CREATE FUNCTION streams_catalog.copy_blocker() RETURNS text STABLE LANGUAGE sql AS $$
    SELECT coalesce(
        (SELECT format('the transactions of %s in the error queue', min(name))
         FROM streams_catalog.other_member JOIN streams_catalog.apply_error ON process_id = apply_id
         HAVING count(*) > 0),
        (SELECT format('%s to run the DDL of %s', min(member), min(origin))
         FROM streams_catalog.unseen_ddl JOIN streams_catalog.other_member ON name = member
         WHERE state <> 'JOINING' AND kind <> 'STATEMENT' HAVING count(*) > 0))
$$;

CREATE FUNCTION streams_catalog.joining_member(wanted int) RETURNS streams_catalog.group_member
STABLE LANGUAGE sql AS $$
    SELECT m.* FROM streams_catalog.group_member m JOIN streams_catalog.operation ON name = options ->> 'joins'
    WHERE operation_id = wanted
$$;

-- These two return what they wait for; NULL at the end.
CREATE FUNCTION streams_catalog.prepare_join(operation int) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    joiner streams_catalog.group_member := streams_catalog.joining_member(operation);
    other streams_catalog.group_member;
    awaited text;
BEGIN
    IF joiner.state IS DISTINCT FROM 'JOINING' THEN
        RETURN 'the member''s removal';
    END IF;
    PERFORM streams_catalog.ask_member(joiner.name, 'enter_group', jsonb_build_object(
        'group', (SELECT g FROM streams_catalog.own_group g), 'number', joiner.number,
        'members', ARRAY(SELECT m FROM streams_catalog.group_member m WHERE name <> joiner.name),
        'positions', streams_catalog.members_positions()));
    FOR other IN SELECT * FROM streams_catalog.other_member WHERE name <> joiner.name ORDER BY number LOOP
        IF streams_catalog.is_behind_member(other.name, (streams_catalog.ask_member(
            other.name, 'expect_member', jsonb_build_object('member', joiner)) #>> '{}')::pg_lsn) THEN
            awaited := 'the changes of ' || other.name;
        END IF;
    END LOOP;
    awaited := coalesce(awaited, streams_catalog.copy_blocker());
    -- Only now are the positions sure to be within what the others hold for it.
    PERFORM streams_catalog.ask_member(joiner.name, 'enter_group',
                                       jsonb_build_object('positions', streams_catalog.members_positions()))
    WHERE awaited IS NULL;
    RETURN awaited;
END
$$;

CREATE FUNCTION streams_catalog.group_load(table_id oid) RETURNS jsonb STABLE LANGUAGE plpgsql AS $$
BEGIN
    IF streams_catalog.copy_blocker() IS NOT NULL THEN
        RAISE serialization_failure USING MESSAGE = 'the copy must wait for ' || streams_catalog.copy_blocker();
    END IF;
    RETURN jsonb_build_object('positions', streams_catalog.members_positions(), 'tombstones', ARRAY(
        SELECT to_jsonb(t) FROM streams_catalog.tombstone t
        WHERE family IN (SELECT oid FROM streams_catalog.table_tree(table_id))));
END
$$;

-- The tombstones wait there for their table, since their hashes may differ between servers.
CREATE FUNCTION streams_catalog.take_group_load(scope streams_catalog.scope, load jsonb) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM streams_catalog.check_is_owners_link();
    PERFORM streams_catalog.set_members_scn(key, scope, value::pg_lsn) FROM jsonb_each_text(load -> 'positions');
    INSERT INTO streams_catalog.loaded_tombstones VALUES (scope.schema_name, scope.object_name, load -> 'tombstones')
    ON CONFLICT (schema_name, object_name) DO UPDATE SET tombstones = excluded.tombstones;
END
$$;

CREATE FUNCTION streams_catalog.hash_key(relation regclass, key text[]) RETURNS bigint
STRICT LANGUAGE c AS 'MODULE_PATHNAME';

-- At the new member, once its tables are filled. Returns what is "awaited", or the "scn" at which its stream begins.
CREATE FUNCTION streams_catalog.receiver_start_member(request jsonb) RETURNS jsonb LANGUAGE streams_admin AS $$
DECLARE
    awaited text;
BEGIN
    PERFORM streams_catalog.check_is_from_member(request), streams_catalog.lock_set_ups();
    IF EXISTS (SELECT FROM streams_catalog.other_member WHERE propagation_id IS NULL) THEN
        PERFORM streams_catalog.check_owns_schemas(schema_names) FROM streams_catalog.own_group;
        PERFORM streams_catalog.adopt_sequences(request -> 'sequences');
        PERFORM streams_catalog.adopt_schemas();
        WITH loaded AS (DELETE FROM streams_catalog.loaded_tombstones RETURNING tombstones)
        INSERT INTO streams_catalog.tombstone
        SELECT stamp, family, streams_catalog.hash_key(family, key), key, counter, life, total
        FROM loaded, jsonb_populate_recordset(NULL::streams_catalog.tombstone, tombstones)
        WHERE streams_catalog.is_group_table(family);
        UPDATE streams_catalog.writer SET floor = greatest(floor, (request -> 'floor')::bigint);
        PERFORM streams_catalog.send_to_member(m) FROM streams_catalog.group_member m WHERE link_name IS NOT NULL;
        PERFORM streams_catalog.start_process(p)
        FROM streams_catalog.other_member JOIN streams_catalog.process p ON process_id = apply_id
        WHERE status <> 'ENABLED';
        RETURN '{"awaited": "its capture"}';
    END IF;
    awaited := coalesce(streams_catalog.scn_blocker(for_rules => true), (
        SELECT 'the changes of ' || min(name)
        FROM streams_catalog.other_member JOIN streams_catalog.instantiation ON source_database = name
        WHERE streams_catalog.is_behind_member(name, scn)));
    IF awaited IS NOT NULL THEN
        RETURN jsonb_build_object('awaited', awaited);
    END IF;
    UPDATE streams_catalog.group_member SET start_scn = streams_catalog.flush_wal()
    WHERE link_name IS NULL AND start_scn IS NULL;
    PERFORM streams_catalog.request_mark(streams_catalog.flush_wal());
    RETURN jsonb_build_object('scn', (streams_catalog.own_member()).start_scn);
END
$$;

-- At each of the others. Returns whether the new member's stream has arrived.
CREATE FUNCTION streams_catalog.receiver_admit_member(request jsonb) RETURNS jsonb LANGUAGE streams_admin AS $$
DECLARE
    member streams_catalog.group_member := (SELECT m FROM streams_catalog.group_member m
                                            WHERE name = request ->> 'name');
BEGIN
    PERFORM streams_catalog.check_is_from_member(request);
    IF NOT EXISTS (SELECT FROM streams_catalog.instantiation
                   WHERE source_database = member.name AND scn = (request ->> 'scn')::pg_lsn) THEN
        DELETE FROM streams_catalog.instantiation
        WHERE source_database = member.name
          AND streams_catalog.any_covers(streams_catalog.group_scopes(), (schema_name, object_name));
        PERFORM streams_catalog.set_members_scn(member.name, scope, (request ->> 'scn')::pg_lsn)
        FROM unnest(streams_catalog.group_scopes()) AS scope;
        PERFORM streams_catalog.start_process(p) FROM streams_catalog.process p WHERE process_id = member.apply_id;
    END IF;
    RETURN to_jsonb(NOT streams_catalog.is_behind_member(member.name, (request ->> 'scn')::pg_lsn));
END
$$;

CREATE FUNCTION streams_catalog.receiver_activate_member(request jsonb) RETURNS jsonb LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.check_is_from_member(request);
    UPDATE streams_catalog.group_member SET state = 'ACTIVE' WHERE name = request ->> 'name' AND state = 'JOINING';
    UPDATE streams_catalog.writer SET is_joining = false
    WHERE is_joining AND request ->> 'name' = streams_catalog.global_name();
    RETURN NULL;
END
$$;

CREATE FUNCTION streams_catalog.complete_join(operation int) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    joiner streams_catalog.group_member := streams_catalog.joining_member(operation);
    answer jsonb;
    awaited text;
BEGIN
    -- wait_for_sync reports a table that has failed, and repeating the call copies it again.
    IF joiner.state IS DISTINCT FROM 'JOINING'
       OR EXISTS (SELECT FROM streams_catalog.table_copy
                  WHERE propagation_id = joiner.propagation_id AND status <> 'DONE') THEN
        RETURN NULL;
    END IF;
    answer := streams_catalog.ask_member(joiner.name, 'start_member', jsonb_build_object(
        'sequences', streams_catalog.describe_sequences(), 'floor', (SELECT floor FROM streams_catalog.writer)));
    IF answer ? 'awaited' THEN
        PERFORM streams_catalog.request_mark(streams_catalog.flush_wal());
        RETURN format('%s, at %s', answer ->> 'awaited', joiner.name);
    END IF;
    WITH asked AS MATERIALIZED (
        SELECT name, streams_catalog.ask_member(name, 'admit_member',
                                                answer || jsonb_build_object('name', joiner.name)) AS has_arrived
        FROM streams_catalog.group_member WHERE name <> joiner.name)
    SELECT format('the stream from %s to %s', joiner.name, min(name)) INTO awaited FROM asked
    WHERE has_arrived = 'false' HAVING count(*) > 0;
    -- This database comes last, since its state is what repeats the step.
    PERFORM streams_catalog.ask_member(name, 'activate_member', jsonb_build_object('name', joiner.name))
    FROM (SELECT name FROM streams_catalog.group_member WHERE awaited IS NULL
          ORDER BY link_name IS NULL, name <> joiner.name) AS members;
    RETURN awaited;
END
$$;
