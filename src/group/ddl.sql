-- DDL in a group. ddl_watch.cpp calls before_ddl and after_ddl, also where tables are stamped but there is no group.
--
-- A statement travels as in any stream. Where it is issued, new tables get their stamps by further statements, and what
-- could not converge is refused. At every member, what it has changed is noted in unseen_ddl, until each of the others
-- has said in its own stream that it has run the statement too. apply/member/late_changes.h uses that.

-- With neither `is_applications` nor a member, the statement stays in this database.
CREATE TYPE streams_catalog.ddl_origin AS (is_applications boolean, member text, xid bigint, scn pg_lsn);

CREATE FUNCTION streams_catalog.is_group_table(relation oid) RETURNS boolean STABLE LANGUAGE sql AS $$
    SELECT EXISTS (SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace, streams_catalog.own_group
                   WHERE c.oid IN (SELECT relation UNION SELECT pg_partition_ancestors(relation))
                     AND relkind IN ('r', 'p') AND nspname = ANY (schema_names))
$$;

-- An unlogged table's rows stay in their database, and an extension's table is not ours to alter.
CREATE FUNCTION streams_catalog.needs_stamps(relation oid) RETURNS boolean STABLE LANGUAGE sql AS $$
    SELECT relpersistence = 'p' AND NOT EXISTS (
        SELECT FROM pg_depend WHERE (classid, objid, deptype) = (c.tableoid, c.oid, 'e'))
    FROM pg_class c WHERE oid = relation
$$;

-- The columns and the key go by attribute numbers.
CREATE FUNCTION streams_catalog.shape_of_table(relation oid) RETURNS jsonb STABLE LANGUAGE sql AS $$
    SELECT jsonb_build_object(
        'schema', nspname, 'name', relname, 'persistence', relpersistence,
        'columns', (SELECT coalesce(jsonb_object_agg(attnum, jsonb_build_object(
                        'name', attname, 'type', format_type(atttypid, NULL), 'modifier', atttypmod,
                        'collation', attcollation::regcollation::text)), '{}')
                    FROM pg_attribute WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped),
        'family', family,
        'key', ARRAY(SELECT attnum::text FROM unnest(key) WITH ORDINALITY AS k (name, place)
                     JOIN pg_attribute ON (attrelid, attname) = (relation, k.name) ORDER BY place),
        'counters', (SELECT jsonb_object_agg(tgname, tgattr[0]) FROM pg_trigger
                     WHERE tgrelid = relation AND tgname ^@ '~streams_counter_'))
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace, streams_catalog.stamp_key(relation)
    WHERE c.oid = relation
$$;

CREATE FUNCTION streams_catalog.before_ddl(origin streams_catalog.ddl_origin, schemas text[], names text[],
                                           attached oid, retyped oid, role oid)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    other record;
BEGIN
    SELECT m.name INTO other FROM streams_catalog.group_member m, streams_catalog.own_group
    WHERE origin.is_applications AND state = 'JOINING' AND schemas && schema_names;
    IF FOUND THEN
        RAISE object_in_use USING
            MESSAGE = format('DDL cannot run while %s is joining the group', other.name),
            HINT = 'Wait until dba_streams_group_members shows it as ACTIVE.';
    END IF;
    SELECT d.* INTO other FROM streams_catalog.unseen_ddl d,
        unnest(schemas, names) AS subject (schema_name, object_name)
    WHERE member = (before_ddl.origin).member AND kind = 'STATEMENT'
      AND (d.schema_name, d.object_name) = (subject.schema_name, subject.object_name)
      AND (seen_scn IS NULL OR seen_scn > (before_ddl.origin).scn);
    IF FOUND THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('%s and %s have run DDL on %s at the same time', origin.member, other.origin,
                             concat_ws('.', quote_ident(other.schema_name),
                                       quote_ident(nullif(other.object_name, '')))),
            HINT = 'Give it one definition at all members, in connections that have called streams.set_tag. Then call '
                   'apply_adm.delete_error, and follow the advice of health_check.';
    END IF;
    -- It gets its parent's triggers, which have the same names.
    PERFORM streams_catalog.drop_stamp_triggers(attached, stays_here => false) FROM pg_class
    WHERE oid = attached AND origin.is_applications AND pg_has_role(role, relowner, 'USAGE');
    -- The server alters the type of no column that a trigger names. follow_table makes these again.
    PERFORM streams_catalog.drop_stamp_triggers(id, false, '~streams_counter_')
    FROM streams_catalog.with_descendants(ARRAY[retyped]) AS id JOIN pg_class ON oid = id
    WHERE origin.is_applications AND pg_has_role(role, relowner, 'USAGE') AND streams_catalog.is_group_table(id);
END
$$;

-- Why the change of a table cannot converge with rows that other members write meanwhile, and what to do instead.
CREATE FUNCTION streams_catalog.ddl_obstacle(relation oid, was jsonb, shape jsonb, has_using boolean, OUT cause text,
                                             OUT remedy text)
RETURNS SETOF record STABLE LANGUAGE sql AS $$
    WITH changed AS (
        SELECT key AS number, before.value AS before, after.value AS after
        FROM jsonb_each(was -> 'columns') AS before FULL JOIN jsonb_each(shape -> 'columns') AS after USING (key)
        WHERE before.value IS DISTINCT FROM after.value
    ), copy_to_new (remedy) AS (VALUES ('Create another table, and copy the rows with INSERT.'))
    SELECT 'move into or out of its group', remedy FROM copy_to_new
    WHERE was IS NULL OR NOT streams_catalog.is_group_table(relation)
    UNION ALL
    SELECT 'become logged or unlogged', remedy FROM copy_to_new WHERE was -> 'persistence' <> shape -> 'persistence'
    UNION ALL
    SELECT 'get another key', remedy FROM copy_to_new WHERE was -> 'key' NOT IN ('[]', shape -> 'key')
    UNION ALL
    SELECT format('have its column %s changed', before ->> 'name'), 'streams_adm.drop_group removes that column.'
    FROM changed WHERE before ->> 'name' = 'streams_stamp' OR before ->> 'name' ^@ 'streams_life_' AND EXISTS (
        SELECT FROM pg_trigger
        WHERE tgrelid = relation AND tgname = '~streams_counter_' || substr(before ->> 'name', 14))
    UNION ALL
    SELECT format('have the values of column %I converted', after ->> 'name'),
        'Add another column, and fill it with UPDATE.'
    FROM changed, LATERAL (SELECT ARRAY[before ->> 'type', after ->> 'type']) AS pair (types)
    WHERE before IS NOT NULL AND after IS NOT NULL AND (
        was -> 'key' ? number AND before -> 'collation' <> after -> 'collation'
        OR NOT (before - '{name,collation}'::text[] = after - '{name,collation}'::text[]
                OR types <@ '{smallint,integer,bigint}' OR types <@ '{text,character varying}'
                OR types[2] = 'numeric' AND types <@ '{smallint,integer,bigint,numeric}' AND NOT was -> 'key' ? number))
    UNION ALL
    SELECT 'have its values converted by USING', 'Change the rows with UPDATE.' WHERE has_using
    UNION ALL
    SELECT format('get column %I, with a default, in a statement that rewrites it', attname),
           'Add it by itself. If its default differs from row to row, set that afterwards, and fill it with UPDATE.'
    FROM changed JOIN pg_attribute ON (attrelid, attnum) = (relation, number::int) JOIN pg_class c ON c.oid = attrelid
    LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum) JOIN pg_type t ON t.oid = atttypid
    WHERE before IS NULL AND relkind = 'r' AND attgenerated = '' AND NOT atthasmissing
      AND (attidentity <> '' OR coalesce(pg_get_expr(adbin, adrelid), typdefault) !~ '^NULL(::|$)')
$$;

-- What late changes must follow, in this order.
CREATE FUNCTION streams_catalog.ddl_effects(relation oid, was jsonb, shape jsonb, OUT kind text, OUT part text,
                                            OUT value text)
RETURNS SETOF record STABLE
SET datestyle = ISO SET intervalstyle = postgres SET extra_float_digits = 3 SET lc_monetary = 'C' LANGUAGE sql AS $$
    SELECT 'DROP TABLE', NULL, NULL WHERE shape IS NULL
    UNION ALL
    (SELECT CASE WHEN after.value IS NULL THEN 'DROP COLUMN' WHEN before.value IS NULL THEN 'ADD COLUMN'
                 ELSE 'RENAME COLUMN' END,
            coalesce(before.value, after.value) ->> 'name',
            CASE WHEN before.value IS NULL THEN (attmissingval::text::text[])[1] ELSE after.value ->> 'name' END
     FROM jsonb_each(was -> 'columns') AS before FULL JOIN jsonb_each(shape -> 'columns') AS after USING (key)
     LEFT JOIN pg_attribute ON (attrelid, attnum) = (relation, key::int)
     WHERE shape IS NOT NULL AND before.value -> 'name' IS DISTINCT FROM after.value -> 'name' ORDER BY key::int)
    UNION ALL
    SELECT 'RENAME TABLE', shape ->> 'schema', shape ->> 'name'
    WHERE (was -> 'schema', was -> 'name') <> (shape -> 'schema', shape -> 'name')
$$;

CREATE FUNCTION streams_catalog.note_ddl(origin streams_catalog.ddl_origin, subject streams_catalog.scope, kind text,
                                         part text, value text)
RETURNS void LANGUAGE sql AS $$
    INSERT INTO streams_catalog.unseen_ddl (member, origin, origin_xid, origin_scn, kind, schema_name, object_name,
                                            part, value)
    SELECT name, coalesce(origin.member, streams_catalog.global_name()),
           coalesce(origin.xid, pg_current_xact_id()::xid::text::bigint), origin.scn, kind, subject.schema_name,
           subject.object_name, part, value
    FROM streams_catalog.other_member WHERE origin.is_applications OR name <> origin.member
$$;

CREATE FUNCTION streams_catalog.follow_table(origin streams_catalog.ddl_origin, table_id oid, is_new boolean,
                                             has_using boolean)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    known streams_catalog.group_table := (SELECT t FROM streams_catalog.group_table t WHERE relation = table_id);
    present jsonb := streams_catalog.shape_of_table(table_id);
    obstacle record;
BEGIN
    -- No other member can have written to a table of this transaction.
    SELECT * INTO obstacle FROM streams_catalog.ddl_obstacle(table_id, known.shape, present, has_using)
    WHERE origin.is_applications AND present IS NOT NULL AND NOT is_new
      AND (known.made_by = pg_current_xact_id()) IS NOT TRUE LIMIT 1;
    IF FOUND THEN
        RAISE feature_not_supported USING
            MESSAGE = format('table %s is written at several members of a group, and cannot %s', table_id::regclass,
                             obstacle.cause),
            HINT = obstacle.remedy;
    END IF;
    IF origin.is_applications AND streams_catalog.needs_stamps(table_id) THEN
        PERFORM streams_catalog.stamp_table(table_id);
        -- Its own counters, and those of the tables that it inherits from.
        PERFORM streams_catalog.mark_counter(table_id, counter.key, attname)
        FROM streams_catalog.group_table t, jsonb_each_text(nullif(t.shape -> 'counters', 'null')) AS counter
        JOIN pg_attribute ON attnum = counter.value::int
        WHERE attrelid = t.relation AND NOT attisdropped
          AND t.relation IN (SELECT table_id UNION ALL SELECT inhparent FROM pg_inherits WHERE inhrelid = table_id);
        present := streams_catalog.shape_of_table(table_id);
    END IF;
    PERFORM streams_catalog.note_ddl(origin, (known.shape ->> 'schema', known.shape ->> 'name'), kind, part, value)
    FROM streams_catalog.ddl_effects(table_id, known.shape, present)
    WHERE known.shape IS NOT NULL AND (known.made_by = pg_current_xact_id()) IS NOT TRUE;
    -- A partition that is attached or detached takes its tombstones along.
    INSERT INTO streams_catalog.tombstone
    SELECT stamp, (present ->> 'family')::oid, key_hash, key, counter, life, total FROM streams_catalog.tombstone t
    WHERE family = (known.shape ->> 'family')::oid AND known.shape ->> 'family' <> present ->> 'family'
      AND NOT EXISTS (SELECT FROM streams_catalog.tombstone
                      WHERE (family, key_hash, key, counter, life, stamp)
                          = ((present ->> 'family')::oid, t.key_hash, t.key, t.counter, t.life, t.stamp));
    IF present IS NULL THEN
        DELETE FROM streams_catalog.group_table WHERE relation = table_id;
    -- The row's lock would hold up another index build on the table.
    ELSIF present IS DISTINCT FROM known.shape THEN
        INSERT INTO streams_catalog.group_table
        VALUES (table_id, present, CASE WHEN is_new AND origin.is_applications THEN pg_current_xact_id() END)
        ON CONFLICT (relation) DO UPDATE SET shape = present WHERE group_table.shape <> present;
    END IF;
END
$$;

CREATE FUNCTION streams_catalog.after_ddl(
    origin streams_catalog.ddl_origin, schemas text[], names text[], touched oid[], created oid[], has_using boolean)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    tables oid[] := ARRAY(SELECT streams_catalog.with_descendants(touched));
    lost text := (SELECT min(own) FROM streams_catalog.own_group, unnest(schema_names) AS own
                  WHERE origin.is_applications AND own = ANY (schemas) AND to_regnamespace(quote_ident(own)) IS NULL);
BEGIN
    -- A new partition has its parent's triggers, but not its replica identity. And triggers may have been disabled.
    PERFORM streams_catalog.stamp_table(id) FROM unnest(tables) AS id
    WHERE origin.is_applications AND streams_catalog.is_stamped(id) AND NOT streams_catalog.is_group_table(id);
    IF ((streams_catalog.own_member()).state = 'ACTIVE') IS NOT TRUE THEN
        RETURN;
    ELSIF lost IS NOT NULL THEN
        RAISE object_in_use USING
            MESSAGE = format('schema %I belongs to a group, and cannot be renamed or dropped', lost),
            HINT = 'Call streams_adm.drop_group first.';
    END IF;
    PERFORM streams_catalog.note_ddl(origin, (schema_name, object_name), 'STATEMENT', NULL, NULL)
    FROM (SELECT DISTINCT * FROM unnest(schemas, names)) AS subject (schema_name, object_name),
        streams_catalog.own_group
    WHERE schema_name = ANY (schema_names);
    PERFORM streams_catalog.follow_table(origin, id, id = ANY (created), has_using)
    FROM unnest(tables || ARRAY(SELECT unnest(touched) EXCEPT SELECT unnest(tables))) AS id
    WHERE streams_catalog.is_group_table(id) OR EXISTS (SELECT FROM streams_catalog.group_table WHERE relation = id);
    DELETE FROM streams_catalog.group_sequence
    WHERE relation = ANY (touched) AND NOT streams_catalog.is_group_sequence(relation);
    PERFORM streams_catalog.interleave_sequence(id) FROM (SELECT DISTINCT unnest(touched)) AS ids (id)
    WHERE streams_catalog.is_group_sequence(id);
END
$$;

-- A member has run a statement. Its later changes need the statement here too, so its apply waits for that.
CREATE FUNCTION streams_catalog.note_ddl_was_run(apply int, commit_scn pg_lsn, ran jsonb) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF streams_catalog.is_behind_member(ran ->> 'origin', (ran ->> 'scn')::pg_lsn) THEN
        RAISE SQLSTATE '40S01' USING MESSAGE = format('DDL of %s has yet to be applied', ran ->> 'origin');
    END IF;
    UPDATE streams_catalog.unseen_ddl SET seen_scn = commit_scn FROM streams_catalog.other_member m
    WHERE m.apply_id = apply AND member = m.name AND seen_scn IS NULL
      AND (origin, origin_xid) = (ran ->> 'origin', (ran ->> 'xid')::bigint);
END
$$;
