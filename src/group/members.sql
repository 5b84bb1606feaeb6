-- Groups: databases that all take writes to the same schemas. Each member has one capture, and a propagation to and an
-- apply from each of the others. docs/internals/active-active.md tells how the parts work together.

CREATE FUNCTION streams_catalog.group_scopes() RETURNS streams_catalog.scope[] STABLE LANGUAGE sql AS $$
    SELECT ARRAY(SELECT (unnest(schema_names), NULL)::streams_catalog.scope FROM streams_catalog.own_group)
$$;

CREATE FUNCTION streams_catalog.own_member() RETURNS streams_catalog.group_member STABLE LANGUAGE sql AS $$
    SELECT * FROM streams_catalog.group_member WHERE link_name IS NULL
$$;

-- Such as SHOP$CAP, or SHOP$TO_2 for the member with that number.
CREATE FUNCTION streams_catalog.group_part(role text, number int DEFAULT NULL) RETURNS text STABLE LANGUAGE sql AS $$
    SELECT concat(streams_catalog.name_stem(name), '$', role, '_' || number) FROM streams_catalog.own_group
$$;

CREATE FUNCTION streams_catalog.group_queue(role text, member streams_catalog.group_member) RETURNS text
STABLE LANGUAGE sql AS $$
    SELECT format('"%s".%s', replace(member.owner_name, '"', '""'), streams_catalog.group_part(role))
$$;

CREATE FUNCTION streams_catalog.managed_group(argument text) RETURNS streams_catalog.own_group LANGUAGE plpgsql AS $$
DECLARE
    wanted text := streams_catalog.streams_name(streams_catalog.required(argument, 'group_name'));
    the_group streams_catalog.own_group := (SELECT g FROM streams_catalog.own_group g WHERE name = wanted);
BEGIN
    IF the_group.name IS NULL THEN
        RAISE undefined_object USING
            MESSAGE = format('this database is no member of group %s', wanted),
            HINT = 'dba_streams_group_members shows its group, and streams_adm.create_group makes one.';
    END IF;
    PERFORM streams_catalog.check_may_act_as(the_group.owner),
        streams_catalog.check_read_committed('a call on a group');
    RETURN the_group;
END
$$;

-- Calls a receiver's function at a member, as the group's owner. One that is meant for this database is part of the
-- caller's transaction.
CREATE FUNCTION streams_catalog.ask_member(member text, routine text, request jsonb DEFAULT '{}') RETURNS jsonb
LANGUAGE sql AS $$
    SELECT streams_catalog.query_link(
        CASE WHEN link_name IS NULL THEN 0 ELSE streams_catalog.find_link(link_name) END, owner,
        format('SELECT streams_catalog.receiver_%s($1::jsonb)', routine),
        (jsonb_build_object('group_id', group_id, 'asker', streams_catalog.global_name()) || request)::text)::jsonb
    FROM streams_catalog.group_member m, streams_catalog.own_group WHERE m.name = member
$$;

-- Whether the request is from a member of this database's group.
CREATE FUNCTION streams_catalog.is_from_member(request jsonb) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM streams_catalog.check_is_administrator();
    PERFORM streams_catalog.check_may_act_as(owner) FROM streams_catalog.own_group, streams_catalog.group_member m
    WHERE group_id = (request ->> 'group_id')::uuid AND m.name = request ->> 'asker';
    RETURN FOUND;
END
$$;

CREATE FUNCTION streams_catalog.refuse_non_member(name text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    RAISE object_not_in_prerequisite_state USING
        MESSAGE = format('%s is no member of the group at %s', name, streams_catalog.global_name()),
        HINT = 'If it has been removed, what it writes reaches nobody. Call streams_adm.drop_group there.';
END
$$;

CREATE FUNCTION streams_catalog.check_is_from_member(request jsonb) RETURNS void LANGUAGE sql AS $$
    SELECT streams_catalog.refuse_non_member(request ->> 'asker') WHERE NOT streams_catalog.is_from_member(request)
$$;

-- For a sender to a queue.
CREATE FUNCTION streams_catalog.check_is_member(queue int, source text) RETURNS void STABLE LANGUAGE sql AS $$
    SELECT streams_catalog.refuse_non_member(source)
    FROM streams_catalog.own_group g JOIN streams_catalog.queue q USING (owner)
    WHERE queue_id = queue AND q.name = streams_catalog.group_part('IN')
      AND source NOT IN (SELECT name FROM streams_catalog.other_member WHERE state <> 'REMOVING')
$$;

CREATE FUNCTION streams_catalog.is_behind_member(member text, wanted pg_lsn) RETURNS boolean STABLE LANGUAGE sql AS $$
    SELECT EXISTS (SELECT FROM streams_catalog.other_member JOIN streams_catalog.apply_position USING (apply_id)
                   WHERE name = member AND scn < wanted)
$$;

CREATE FUNCTION streams_catalog.refuse_for_group(what text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    RAISE object_in_use USING
        MESSAGE = format('%s belongs to group %s', what, (SELECT name FROM streams_catalog.own_group)),
        HINT = 'To end a member''s streams, call streams_adm.remove_group_member. To copy its tables anew, then drop '
               'them there, and call add_group_member.';
END
$$;

CREATE FUNCTION streams_catalog.guard_group_process() RETURNS trigger LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.refuse_for_group(streams_catalog.label(OLD)) FROM streams_catalog.other_member
    WHERE OLD.process_id IN (apply_id, propagation_id)
       OR OLD.streams_type = 'CAPTURE' AND OLD.name = streams_catalog.group_part('CAP');
    RETURN OLD;
END
$$;
CREATE TRIGGER guard_group_process BEFORE DELETE ON streams_catalog.process
    FOR EACH ROW EXECUTE FUNCTION streams_catalog.guard_group_process();

-- One member's rows are not the truth for another, which has those of all.
CREATE FUNCTION streams_catalog.guard_group_stream() RETURNS trigger LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.refuse_for_group('the stream to ' || name) FROM streams_catalog.other_member
    WHERE propagation_id = NEW.propagation_id AND (NEW.mode = 'RESYNC' OR NOT NEW.options ? 'joins');
    RETURN NEW;
END
$$;
CREATE TRIGGER guard_group_stream BEFORE INSERT ON streams_catalog.operation
    FOR EACH ROW EXECUTE FUNCTION streams_catalog.guard_group_stream();

-- Makes this database a member that has no streams yet.
CREATE FUNCTION streams_catalog.enter_group(the_group streams_catalog.own_group, own_number int, own_state text)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM streams_catalog.check_owns_database(), streams_catalog.lock_set_ups();
    IF EXISTS (TABLE streams_catalog.own_group) THEN
        RAISE duplicate_object USING
            MESSAGE = format('this database is a member of group %s already',
                             (SELECT name FROM streams_catalog.own_group)),
            HINT = 'A database can be in one group, which may have several schemas.';
    END IF;
    INSERT INTO streams_catalog.own_group
    VALUES (true, the_group.group_id, the_group.name, the_group.schema_names, streams_catalog.caller());
    INSERT INTO streams_catalog.group_member
    VALUES (streams_catalog.pin_global_name(), own_number, own_state, pg_get_userbyid(streams_catalog.caller()));
    INSERT INTO streams_catalog.writer (number, is_joining) VALUES (own_number, own_state = 'JOINING')
    ON CONFLICT (only_row) DO UPDATE SET number = excluded.number, is_joining = excluded.is_joining;
    PERFORM streams_adm.set_up_queue(queue_name => streams_catalog.group_queue(role, streams_catalog.own_member()))
    FROM unnest('{IN,OUT}'::text[]) AS role;
END
$$;

-- Whoever owns a schema may drop its tables, and so may have them stamped.
CREATE FUNCTION streams_catalog.check_owns_schemas(names text[]) RETURNS void LANGUAGE sql AS $$
    SELECT streams_catalog.check_owns(nspowner, 'schema ' || quote_ident(nspname)) FROM pg_namespace
    WHERE nspname = ANY (names)
$$;

-- Notes the tables, which are stamped, and interleaves the sequences.
CREATE FUNCTION streams_catalog.adopt_schemas() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    tables oid[] := ARRAY(SELECT streams_catalog.tables_in(streams_catalog.group_scopes()));
BEGIN
    INSERT INTO streams_catalog.group_table SELECT id, streams_catalog.shape_of_table(id) FROM unnest(tables) AS id
    ON CONFLICT (relation) DO UPDATE SET shape = excluded.shape, made_by = NULL;
    PERFORM streams_catalog.interleave_sequence(seqrelid) FROM pg_sequence
    WHERE streams_catalog.is_group_sequence(seqrelid);
END
$$;

CREATE FUNCTION streams_adm.create_group(group_name text, schema_names text[]) RETURNS void LANGUAGE streams_admin AS $$
DECLARE
    scopes streams_catalog.scope[] := streams_catalog.listed_scopes(schema_names, 'schema_names');
    names text[] := ARRAY(SELECT schema_name FROM unnest(scopes) ORDER BY 1);
    missing text := (SELECT min(name) FROM unnest(names) AS name
                     WHERE name NOT IN (SELECT nspname FROM pg_namespace
                                        WHERE NOT streams_catalog.is_internal_schema(nspname)));
BEGIN
    IF missing IS NOT NULL THEN
        RAISE invalid_schema_name USING MESSAGE = format('schema %I does not exist, or is the system''s', missing);
    END IF;
    PERFORM streams_catalog.check_capture_settings(), streams_catalog.check_owns_schemas(names);
    -- First, since a member's own DDL is checked against what its tables were.
    PERFORM streams_catalog.stamp_table(id)
    FROM streams_catalog.with_descendants(ARRAY(SELECT streams_catalog.tables_in(scopes))) AS id
    WHERE streams_catalog.needs_stamps(id) AND NOT EXISTS (TABLE streams_catalog.own_group);
    PERFORM streams_catalog.enter_group(
        (true, gen_random_uuid(), streams_catalog.streams_name(streams_catalog.required(group_name, 'group_name')),
         names, NULL),
        0, 'ACTIVE');
    PERFORM streams_catalog.adopt_schemas();
END
$$;
COMMENT ON FUNCTION streams_adm.create_group(text, text[]) IS
    'Makes this database the first member of a group, whose members all take writes to these schemas';

CREATE FUNCTION streams_adm.create_group(group_name text, schema_names text) RETURNS void LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_adm.create_group(group_name, streams_catalog.name_list(schema_names));
END
$$;
COMMENT ON FUNCTION streams_adm.create_group(text, text) IS 'The same, for a comma-separated list of schemas';

-- The manager's job. It removes what no member needs any more, and looks at about 200 sequences in turn, since a
-- setval outlasts a rollback.
CREATE FUNCTION streams_catalog.tend_group() RETURNS void LANGUAGE sql AS $$
    SELECT streams_catalog.align_sequence(s, false) FROM streams_catalog.group_sequence s
    WHERE (relation::oid::bigint + extract(epoch FROM now())::bigint)
          % (SELECT count(*) / 200 + 1 FROM streams_catalog.group_sequence) = 0;
    UPDATE streams_catalog.unseen_ddl SET origin_scn = pg_current_wal_insert_lsn() WHERE ddl_id IN (
        SELECT ddl_id FROM streams_catalog.unseen_ddl WHERE origin_scn IS NULL FOR UPDATE SKIP LOCKED);
    DELETE FROM streams_catalog.unseen_ddl WHERE ddl_id IN (
        SELECT ddl_id FROM streams_catalog.unseen_ddl d JOIN streams_catalog.other_member ON name = member
        JOIN streams_catalog.apply_position USING (apply_id)
        WHERE seen_scn <= complete_scn FOR UPDATE OF d SKIP LOCKED);
    DELETE FROM streams_catalog.kept_batch WHERE ctid = ANY (ARRAY(
        SELECT k.ctid FROM streams_catalog.kept_batch k, streams_catalog.other_member source, LATERAL (
            SELECT min(coalesce(seen ->> source.name, '0/0')::pg_lsn)
            FROM streams_catalog.other_member m LEFT JOIN streams_catalog.newest_report USING (apply_id)
            WHERE m.name <> source.name) AS everywhere (scn)
        WHERE k.apply_id = source.apply_id AND k.batch_id < coalesce((
            SELECT min(batch_id) FROM streams_catalog.kept_batch
            WHERE apply_id = source.apply_id AND end_scn > everywhere.scn),
            9223372036854775807)
        FOR UPDATE OF k SKIP LOCKED));
$$;

CREATE VIEW @extschema@.dba_streams_group_members AS
SELECT g.name AS group_name, m.name AS member_name, m.number AS member_number, m.link_name IS NULL AS is_local,
       m.link_name AS db_link,
       CASE WHEN m.state <> 'ACTIVE' OR m.link_name IS NULL THEN m.state
            WHEN clashes.count > 0 THEN 'CLASH'
            WHEN apply.status <> 'ENABLED' OR sender.status <> 'ENABLED' THEN 'STOPPED'
            WHEN sender.failures > 0 THEN 'UNREACHABLE'
            ELSE m.state END AS state,
       -- A member reports every second. Its clock may be ahead.
       CASE WHEN m.link_name IS NULL THEN interval '0'
            WHEN report.sent_time IS NOT NULL
                THEN greatest(pg_catalog.clock_timestamp() - report.sent_time - interval '1 s',
                              interval '0') END AS lag,
       position.scn AS applied_scn, (report.seen ->> own.name)::pg_lsn AS own_scn_applied_there,
       clashes.count AS queued_errors, coalesce(apply.error_message, sender.error_message) AS error_message
FROM streams_catalog.own_group g
JOIN streams_catalog.group_member own ON own.link_name IS NULL
CROSS JOIN streams_catalog.group_member m
LEFT JOIN streams_catalog.process apply ON apply.process_id = m.apply_id
LEFT JOIN streams_catalog.process sender ON sender.process_id = m.propagation_id
LEFT JOIN streams_catalog.apply_position position ON position.apply_id = m.apply_id
LEFT JOIN LATERAL (SELECT * FROM streams_catalog.writer_report WHERE apply_id = m.apply_id ORDER BY scn DESC
                   LIMIT 1) AS report ON true
CROSS JOIN LATERAL (SELECT pg_catalog.count(*) FROM streams_catalog.apply_error
                    WHERE process_id = m.apply_id) AS clashes;
COMMENT ON VIEW @extschema@.dba_streams_group_members IS 'The members of this database''s group, as it sees them';
