-- The apply_adm package: giving a table automatic conflict resolution. stamped_table.h says what that consists of.

-- Runs DDL as the role. If it `stays_here`, it is tagged.
CREATE FUNCTION streams_catalog.alter_as(role regrole, statement text, stays_here boolean) RETURNS void
    STRICT LANGUAGE c AS 'MODULE_PATHNAME';

CREATE VIEW streams_catalog.stamp_trigger AS
SELECT t.* FROM pg_catalog.pg_depend JOIN pg_catalog.pg_trigger t ON (t.tableoid, t.oid) = (classid, objid)
WHERE (refclassid, refobjid) = ('pg_catalog.pg_proc'::regclass, 'streams.stamp_row'::regproc);

CREATE FUNCTION streams_catalog.is_stamped(relation oid) RETURNS boolean STABLE LANGUAGE sql AS $$
    SELECT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = relation AND tgname = '~streams_stamp')
$$;

-- The table, and its partitions and children at every depth. Parents come first.
CREATE FUNCTION streams_catalog.with_descendants(relations oid[]) RETURNS SETOF oid STABLE LANGUAGE sql AS $$
    WITH RECURSIVE tree (id, depth) AS (
        SELECT unnest(relations), 0 UNION ALL SELECT inhrelid, depth + 1 FROM tree JOIN pg_inherits ON inhparent = id)
    SELECT id FROM tree JOIN pg_class ON oid = id WHERE relkind IN ('r', 'p') GROUP BY id ORDER BY max(depth), id
$$;

-- As stamped_table.h has them: the table whose tombstones it shares, and the columns of its key.
CREATE FUNCTION streams_catalog.stamp_key(relation oid, OUT family oid, OUT key text[]) STABLE LANGUAGE sql AS $$
    SELECT id, columns
    FROM (SELECT relation, 0 UNION ALL SELECT * FROM pg_partition_ancestors(relation) WITH ORDINALITY)
             AS lineage (id, height),
         streams_catalog.unique_keys(id)
    WHERE EXISTS (SELECT FROM pg_index JOIN pg_class i ON i.oid = indexrelid
                  WHERE indrelid = id AND relname = index_name AND indimmediate)
    ORDER BY height DESC, rank LIMIT 1
$$;

-- The trigger only names the column, and so need not fire.
CREATE FUNCTION streams_catalog.mark_counter(relation regclass, trigger_name text, column_name text) RETURNS void
LANGUAGE sql AS $$
    SELECT streams_catalog.alter_as(relowner, format(
        'CREATE OR REPLACE TRIGGER %1$I BEFORE UPDATE OF %2$I ON %3$s FOR EACH ROW EXECUTE FUNCTION streams.stamp_row();
         ALTER TABLE %3$s DISABLE TRIGGER %1$I', trigger_name, column_name, relation), false)
    FROM pg_class
    WHERE oid = relation AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = relation AND tgname = trigger_name)
$$;

-- Gives one table whatever it lacks of the stamp, the triggers and whole-row logging.
CREATE FUNCTION streams_catalog.stamp_table(relation regclass) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    the_table pg_class := (SELECT c FROM pg_class c WHERE oid = relation);
    -- For unstamp_table.
    identity text := CASE the_table.relreplident WHEN 'i' THEN (
        SELECT relname FROM pg_class WHERE oid = pg_get_replica_identity_index(relation)) ELSE '' END;
    statement text;
BEGIN
    IF the_table.reloftype <> 0 OR EXISTS (
        SELECT FROM pg_attribute WHERE attrelid = relation AND attname = 'streams_stamp'
            AND atttypid <> 'int8'::regtype)
    THEN
        RAISE feature_not_supported USING
            MESSAGE = format('table %s cannot have the bigint column streams_stamp', relation),
            HINT = 'Rename its column of that name; or if it is a typed table, run ALTER TABLE ... NOT OF.';
    ELSIF EXISTS (SELECT FROM (SELECT schema_name, object_name FROM streams_catalog.conflict_column
                               UNION SELECT schema_name, object_name FROM streams_catalog.key_column) AS configured
                  WHERE (schema_name, object_name)::streams_catalog.scope = streams_catalog.scope_of(relation)) THEN
        RAISE object_in_use USING
            MESSAGE = format('table %s has key columns or an update conflict handler, which stamps would replace',
                             relation),
            HINT = 'Remove those first. dba_apply_key_columns and dba_apply_conflict_columns list them.';
    END IF;
    FOR statement IN
        SELECT format('ALTER TABLE %s ADD COLUMN IF NOT EXISTS streams_stamp bigint DEFAULT %s', relation,
                      1::bigint << 56)
        WHERE NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = relation AND attname = 'streams_stamp')
        UNION ALL
        SELECT format('CREATE OR REPLACE TRIGGER %I %s ON %s FOR EACH ROW EXECUTE FUNCTION streams.stamp_row(%L, %L)',
                      name, events, relation, the_table.relreplident, identity)
        FROM (VALUES ('~streams_stamp', 'BEFORE INSERT OR UPDATE OR DELETE'),
                     ('~streams_verify', 'AFTER INSERT OR UPDATE')) AS wanted (name, events)
        WHERE NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = relation AND tgname = name)
    LOOP
        PERFORM streams_catalog.alter_as(the_table.relowner, statement, false);
    END LOOP;
    PERFORM streams_catalog.alter_as(the_table.relowner, format('ALTER TABLE %s %s', relation, string_agg(step, ', ')),
                                     false)
    FROM (SELECT format('ENABLE ALWAYS TRIGGER %I', tgname) FROM pg_trigger
          WHERE tgrelid = relation AND tgname IN ('~streams_stamp', '~streams_verify') AND tgenabled <> 'A'
          UNION ALL SELECT 'REPLICA IDENTITY FULL' FROM pg_class
          WHERE oid = relation AND relreplident <> 'f') AS steps (step)
    HAVING count(*) > 0;
END
$$;

CREATE FUNCTION streams_catalog.drop_stamp_triggers(relation regclass, stays_here boolean, prefix text DEFAULT '')
RETURNS void LANGUAGE sql AS $$
    SELECT streams_catalog.alter_as(relowner, format('DROP TRIGGER IF EXISTS %I ON %s', tgname, relation), stays_here)
    FROM (SELECT * FROM pg_trigger WHERE tgrelid = relation AND tgfoid = 'streams.stamp_row'::regproc
                                     AND tgparentid = 0 AND tgname ^@ prefix ORDER BY tgname) AS own,
         LATERAL (SELECT relowner FROM pg_class WHERE oid = relation) AS owner
$$;

-- The tables, with their descendants, become as they were. A column that a view uses has to stay.
CREATE FUNCTION streams_catalog.unstamp_tables(relations oid[], stays_here boolean) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    tables oid[] := ARRAY(SELECT id FROM streams_catalog.with_descendants(relations) id
                          WHERE streams_catalog.is_stamped(id));
    identities jsonb;
    own record;
BEGIN
    SELECT jsonb_object_agg(c.oid, CASE
        WHEN former.kind = 'n' THEN 'NOTHING'
        WHEN former.index IN (SELECT i.relname FROM pg_index JOIN pg_class i ON i.oid = indexrelid
                              WHERE indrelid = c.oid)
            THEN format('USING INDEX %I', former.index)
        ELSE 'DEFAULT' END) INTO identities
    FROM pg_class c JOIN pg_trigger ON tgrelid = c.oid AND tgname = '~streams_stamp',
         LATERAL (SELECT chr(get_byte(tgargs, 0)),
                         convert_from(rtrim(substr(tgargs, 3), '\x00'), getdatabaseencoding())) AS former (kind, index)
    WHERE c.oid = ANY (tables) AND former.kind <> 'f';
    PERFORM streams_catalog.drop_stamp_triggers(id, stays_here) FROM unnest(tables) AS id;
    PERFORM streams_catalog.alter_as(
        relowner, format('ALTER TABLE %s REPLICA IDENTITY %s', oid::regclass, value), stays_here)
    FROM jsonb_each_text(identities) JOIN pg_class ON oid = key::oid;
    FOR own IN
        SELECT attrelid::regclass AS relation, attname, relowner
        FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
        WHERE attrelid = ANY (tables) AND attname ~ '^streams_(stamp|life_[0-9]+)$'
        ORDER BY array_position(tables, attrelid)
    LOOP
        BEGIN
            PERFORM streams_catalog.alter_as(
                own.relowner, format('ALTER TABLE %s DROP COLUMN %I', own.relation, own.attname), stays_here)
            FROM pg_attribute WHERE (attrelid, attname) = (own.relation, own.attname) AND attinhcount = 0;
        EXCEPTION WHEN dependent_objects_still_exist THEN
            RAISE WARNING 'column % stays in table %, since other objects depend on it', own.attname, own.relation
                USING HINT = 'It is no longer used. Make those objects again without it, and drop it.';
        END;
    END LOOP;
    DELETE FROM streams_catalog.tombstone WHERE family = ANY (tables);
    DELETE FROM streams_catalog.writer
    WHERE NOT EXISTS (TABLE streams_catalog.stamp_trigger) AND NOT EXISTS (TABLE streams_catalog.own_group);
END
$$;

CREATE FUNCTION streams_catalog.table_to_stamp(table_name text) RETURNS regclass LANGUAGE plpgsql AS $$
DECLARE
    relation regclass :=
        streams_catalog.table_to_configure(streams_catalog.table_scope(table_name, 'table_name'), NULL, true);
BEGIN
    IF relation IS NULL THEN
        RAISE undefined_table USING MESSAGE = format('table %s does not exist', table_name);
    END IF;
    PERFORM streams_catalog.check_owns(relowner, 'table ' || c.oid::regclass)
    FROM pg_class c WHERE oid IN (SELECT streams_catalog.with_descendants(ARRAY[relation]));
    IF pg_partition_root(relation) <> relation THEN
        RAISE wrong_object_type USING
            MESSAGE = format('table %s is a partition', relation),
            HINT = format('Name its partitioned table, %s.', pg_partition_root(relation));
    END IF;
    RETURN relation;
END
$$;

CREATE FUNCTION apply_adm.add_auto_cdr(table_name text) RETURNS void LANGUAGE streams_admin AS $$
DECLARE
    relation regclass := streams_catalog.table_to_stamp(table_name);
BEGIN
    PERFORM streams_catalog.stamp_table(id) FROM streams_catalog.with_descendants(ARRAY[relation]) AS id;
    INSERT INTO streams_catalog.writer (number) VALUES (streams_catalog.writer_number(streams_catalog.global_name()))
    ON CONFLICT DO NOTHING;
END
$$;
COMMENT ON FUNCTION apply_adm.add_auto_cdr IS
    'Makes the later write win every conflict in a table of a two-way stream; call it at each end';

CREATE FUNCTION apply_adm.remove_auto_cdr(table_name text) RETURNS void LANGUAGE streams_admin AS $$
DECLARE
    relation regclass := streams_catalog.table_to_stamp(table_name);
BEGIN
    IF relation IN (SELECT t.relation FROM streams_catalog.group_table t) THEN
        RAISE object_in_use USING
            MESSAGE = format('table %s is in a group, which needs its conflict resolution', relation),
            HINT = 'streams_adm.drop_group removes it from all tables.';
    ELSIF NOT streams_catalog.is_stamped(relation) THEN
        RAISE NOTICE 'table % has no automatic conflict resolution', relation;
    END IF;
    PERFORM streams_catalog.unstamp_tables(ARRAY[relation], stays_here => false);
END
$$;
COMMENT ON FUNCTION apply_adm.remove_auto_cdr IS 'Undoes add_auto_cdr and add_auto_cdr_delta_res';

CREATE FUNCTION apply_adm.add_auto_cdr_delta_res(table_name text, column_name text) RETURNS void
LANGUAGE streams_admin AS $$
DECLARE
    relation regclass := streams_catalog.table_to_stamp(table_name);
    owner regrole := (SELECT relowner FROM pg_class WHERE oid = relation);
    counted pg_attribute := (SELECT a FROM pg_attribute a WHERE attrelid = relation AND attnum > 0
                               AND attname = streams_catalog.identifier(column_name, 'column_name'));
    key text[] := (streams_catalog.stamp_key(relation)).key;
    number int := 1 + coalesce((SELECT max(substring(attname FROM '^streams_life_([0-9]+)$')::int)
                                FROM pg_attribute WHERE attrelid = relation), 0);
    obstacle text := CASE
        WHEN counted.attname ~ '^streams_(stamp|life_[0-9]+)$' THEN 'it belongs to pg_streams'
        WHEN (SELECT coalesce(nullif(typbasetype, 0), oid) FROM pg_type WHERE oid = counted.atttypid)
             <> ALL ('{int2,int4,int8,numeric}'::regtype[])
            THEN 'only integers and numeric add up alike in any order'
        WHEN counted.attgenerated <> '' THEN 'it is generated'
        WHEN counted.attname = ANY (key) OR counted.attnum IN (
            SELECT unnest(partattrs) FROM pg_partitioned_table WHERE partrelid = relation) THEN 'it is part of the key'
        WHEN EXISTS (SELECT FROM pg_attribute WHERE attrelid = relation AND attname = ANY (key) AND attgenerated <> '')
            THEN 'the table''s key is generated' END;
BEGIN
    IF counted.attname IS NULL THEN
        RAISE undefined_column USING MESSAGE = format('table %s has no column %s', relation, column_name);
    ELSIF NOT streams_catalog.is_stamped(relation) THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('table %s has no automatic conflict resolution', relation),
            HINT = 'Call apply_adm.add_auto_cdr first.';
    ELSIF obstacle IS NOT NULL THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('column %I of table %s cannot be a counter: %s', counted.attname, relation, obstacle);
    ELSIF EXISTS (SELECT FROM pg_trigger WHERE tgrelid = relation AND tgname ^@ '~streams_counter_'
                    AND tgattr[0] = counted.attnum) THEN
        RAISE NOTICE 'column % of table % is a counter already', quote_ident(counted.attname), relation;
        RETURN;
    END IF;
    PERFORM streams_catalog.alter_as(
        owner, format('ALTER TABLE %s ADD COLUMN IF NOT EXISTS streams_life_%s bigint', relation, number), false);
    PERFORM streams_catalog.mark_counter(id, '~streams_counter_' || number, counted.attname)
    FROM streams_catalog.with_descendants(ARRAY[relation]) AS id;
END
$$;
COMMENT ON FUNCTION apply_adm.add_auto_cdr_delta_res IS
    'Makes a column a counter, which ends at the sum of the changes of all databases';

CREATE VIEW @extschema@.dba_auto_cdr_tables AS
SELECT nspname::text AS table_owner, relname::text AS table_name,
       ARRAY(SELECT attname::text FROM pg_catalog.pg_trigger t
             JOIN pg_catalog.pg_attribute ON (attrelid, attnum) = (t.tgrelid, t.tgattr[0])
             WHERE t.tgrelid = c.oid AND t.tgname ^@ '~streams_counter_' ORDER BY attnum) AS delta_columns,
       (SELECT name FROM streams_catalog.own_group, streams_catalog.group_table WHERE relation = c.oid) AS group_name,
       (SELECT pg_catalog.count(*) FROM streams_catalog.tombstone WHERE family = c.oid AND counter = 0) AS tombstones
FROM streams_catalog.stamp_trigger JOIN pg_catalog.pg_class c ON c.oid = tgrelid
JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
WHERE tgname = '~streams_stamp' AND NOT relispartition;
COMMENT ON VIEW @extschema@.dba_auto_cdr_tables IS 'The tables whose conflicts are resolved automatically';
