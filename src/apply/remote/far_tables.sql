-- What an apply must know of a table at the far end of its link: see far_table.h. All but the last are lent there.

CREATE FUNCTION streams_catalog.is_replica() RETURNS boolean STABLE LANGUAGE sql AS $$
    SELECT current_setting('session_replication_role') = 'replica'
$$;

CREATE FUNCTION streams_catalog.replica_role_remedy() RETURNS text STABLE LANGUAGE sql AS $$
    SELECT 'have the link''s user granted SET ON PARAMETER session_replication_role'::text
$$;

-- The foreign keys from and to a table, its partitions, and the tables that it is a partition of.
CREATE FUNCTION streams_catalog.foreign_keys_around(relation oid)
RETURNS TABLE (id oid, name name, child oid, parent oid, is_own boolean, is_deferrable boolean, deletes boolean,
               updates boolean)
STABLE LANGUAGE sql AS $$
    WITH family AS (SELECT oid FROM streams_catalog.table_tree(relation)
                    UNION SELECT pg_partition_ancestors(relation)::oid)
    SELECT oid, conname, conrelid, coalesce(pg_partition_root(confrelid)::oid, confrelid), conrelid IN (TABLE family),
           condeferrable, confdeltype = 'c', confdeltype IN ('n', 'd') OR confupdtype IN ('c', 'n', 'd')
    FROM pg_constraint
    WHERE contype = 'f' AND conparentid = 0 AND oid IN (
        SELECT tgconstraint FROM pg_trigger WHERE tgrelid IN (TABLE family))
$$;

-- The tables, and those from which a cascade can reach them. At the far end it runs to its end at once, while the
-- source's other changes come between its steps.
CREATE FUNCTION streams_catalog.with_cascade_origins(tables oid[], through_updates boolean) RETURNS oid[]
STABLE LANGUAGE sql AS $$
    WITH RECURSIVE origin (id) AS (
        SELECT unnest(tables)
        UNION
        SELECT parent FROM origin, streams_catalog.foreign_keys_around(origin.id)
        WHERE is_own AND (deletes OR through_updates AND updates))
    SELECT ARRAY(TABLE origin)
$$;

-- Why SQL cannot give a table the source's rows, each with its remedy.
CREATE FUNCTION streams_catalog.replay_obstacles(relation oid, is_replica boolean) RETURNS SETOF text
STABLE LANGUAGE sql AS $$
    WITH code (kind, name, table_id, enabled) AS (
        SELECT 'trigger', tgname, t.oid, tgenabled FROM streams_catalog.table_tree(relation) t
        JOIN pg_trigger ON tgrelid = t.oid WHERE NOT tgisinternal
        UNION ALL
        SELECT 'rule', rulename, ev_class, ev_enabled FROM pg_rewrite WHERE ev_class = relation)
    SELECT format('%s %I of table %s would %s. Disable it at the destination%s', kind, name, table_id::regclass,
                  CASE kind WHEN 'rule' THEN 'rewrite the apply''s statements' ELSE 'fire a second time' END,
                  CASE enabled WHEN 'O' THEN ', or ' || streams_catalog.replica_role_remedy() END)
    FROM code WHERE enabled = 'A' OR enabled = 'O' AND NOT is_replica OR enabled = 'R' AND is_replica AND kind = 'rule'
    UNION ALL
    SELECT format('foreign key %I of table %s %s, or %s', name, child::regclass, cause,
                  streams_catalog.replica_role_remedy())
    FROM streams_catalog.foreign_keys_around(relation), LATERAL (SELECT CASE
        WHEN parent = coalesce(pg_partition_root(child)::oid, child) AND NOT is_deferrable
            THEN 'refers to its own table, whose rows arrive one at a time. Make it DEFERRABLE'
        -- The first of two cascades arrives with the value that the second has yet to replace.
        WHEN updates AND NOT is_deferrable AND (SELECT count(*) > 1 FROM streams_catalog.foreign_keys_around(relation) k
                                                WHERE k.is_own AND k.updates)
            THEN 'is one of several that update its rows. Make them DEFERRABLE'
        WHEN (SELECT relkind = 'p' AND confupdtype IN ('c', 'n', 'd') FROM pg_constraint k
              JOIN pg_class c ON c.oid = confrelid WHERE k.oid = id)
            THEN 'would take a row that moves to another partition for deleted. Drop it at the destination'
        WHEN updates AND NOT EXISTS (SELECT FROM streams_catalog.unique_keys(child))
            THEN 'updates rows that no key could then find. Give the table a primary key' END) AS found (cause)
    WHERE is_own AND NOT is_replica AND cause IS NOT NULL
$$;

-- Nothing can make a table's own code run as its owner over a link.
CREATE FUNCTION streams_catalog.superuser_obstacle(table_name text, is_owned_by_superuser boolean) RETURNS text
STABLE LANGUAGE sql AS $$
    SELECT format(
        'the code of table %s, whose owner is no superuser, would run as one. Give the link a user that is no '
                  'superuser', table_name)
    WHERE NOT is_owned_by_superuser AND streams_catalog.is_superuser(streams_catalog.caller())
$$;

CREATE FUNCTION streams_catalog.target_obstacles(relation oid) RETURNS SETOF text STABLE LANGUAGE sql AS $$
    SELECT streams_catalog.replay_obstacles(relation, streams_catalog.is_replica())
    UNION ALL
    SELECT obstacle FROM (SELECT bool_and(streams_catalog.is_superuser(relowner))
                          FROM streams_catalog.table_tree(relation)) AS owners (are_superusers),
                         streams_catalog.superuser_obstacle(relation::regclass::text, are_superusers) AS obstacle
    WHERE obstacle IS NOT NULL
$$;

CREATE FUNCTION streams_catalog.is_decoded() RETURNS boolean STABLE LANGUAGE sql AS $$
    SELECT EXISTS (SELECT FROM pg_replication_slots WHERE database = current_database())
$$;

-- Changes with whatever describe_target goes by, but not with a TRUNCATE.
CREATE FUNCTION streams_catalog.target_digest(relation oid) RETURNS text STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        WITH RECURSIVE tree AS (
            SELECT oid, relkind, concat(oid, relname, relnamespace, relpersistence, relowner) AS facts
            FROM pg_class WHERE oid = relation
            UNION ALL
            SELECT c.oid, c.relkind, concat(c.oid, c.relpersistence, c.relowner)
            FROM tree JOIN pg_inherits ON inhparent = tree.oid JOIN pg_class c ON c.oid = inhrelid
            WHERE tree.relkind = 'p')
        SELECT sum(hashtextextended(part, 0)) FROM (
            SELECT facts FROM tree
            UNION ALL SELECT concat(t.oid, tgenabled) FROM tree JOIN pg_trigger t ON tgrelid = tree.oid
            UNION ALL SELECT concat_ws(' ', attnum, attname, atttypid, atttypmod, attnotnull, atthasdef, attgenerated,
                                       attidentity, attcollation)
                      FROM pg_attribute WHERE attrelid = relation AND attnum > 0
            UNION ALL SELECT concat(indexrelid, indisvalid) FROM pg_index WHERE indrelid = relation
            UNION ALL SELECT xmin::text FROM pg_constraint WHERE conrelid = relation
            UNION ALL SELECT xmin::text FROM pg_rewrite WHERE ev_class = relation) AS parts (part));
END
$$;

-- Takes "id digest" for each table, joined by commas. A digest ends in whether changes are decoded there.
CREATE FUNCTION streams_catalog.check_target_digests(digests text) RETURNS void
SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
DECLARE
    is_decoded boolean := streams_catalog.is_decoded();
BEGIN
    IF EXISTS (SELECT FROM unnest(string_to_array(digests, ',')) AS item
               WHERE concat(streams_catalog.target_digest(split_part(item, ' ', 1)::oid),
                            is_decoded) <> split_part(item, ' ', 2)) THEN
        RAISE serialization_failure USING MESSAGE = 'the definition of a table has changed while it was being written';
    END IF;
END
$$;

CREATE FUNCTION streams_catalog.holds_money(type_id oid) RETURNS boolean STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN type_id = 'money'::regtype OR EXISTS (
        SELECT FROM pg_type t, LATERAL (
            SELECT typbasetype UNION ALL SELECT typelem WHERE typlen = -1
            UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0) AS parts (id)
        WHERE t.oid = type_id AND CASE WHEN id <> 0 THEN streams_catalog.holds_money(id) END);
END
$$;

-- The valid indexes, with the names of their key columns. An expression's is NULL.
CREATE FUNCTION streams_catalog.target_indexes(relation oid)
RETURNS TABLE (definition pg_index, key text[], is_never_null boolean, has_default_equality boolean)
STABLE LANGUAGE sql AS $$
    SELECT i, key, is_never_null, has_default_equality FROM pg_index i, LATERAL (
        SELECT array_agg(attname::text), bool_and(attnotnull IS TRUE AND coalesce(is_validated, true)),
               bool_and(opcdefault AND collisdeterministic IS NOT FALSE)
        FROM generate_series(0, indnkeyatts - 1) AS place
        JOIN pg_opclass o ON o.oid = indclass[place] LEFT JOIN pg_collation l ON l.oid = indcollation[place]
        LEFT JOIN pg_attribute ON (attrelid, attnum) = (indrelid, indkey[place]),
        LATERAL (SELECT bool_and(convalidated) FROM pg_constraint
                 WHERE conrelid = indrelid AND contype = 'n' AND conkey[1] = attnum) AS not_null (is_validated)
    ) AS facts (key, is_never_null, has_default_equality)
    WHERE indrelid = relation AND indisvalid
$$;

-- Those of the table's columns that are `sent`. A virtual one has nothing to store or to find.
CREATE FUNCTION streams_catalog.target_columns(relation oid, sent text[], key text[]) RETURNS jsonb
STABLE LANGUAGE sql AS $$
    WITH RECURSIVE typed (attnum, type_id, modifier, is_domain) AS (
        SELECT attnum, atttypid, atttypmod, false FROM pg_attribute
        WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped AND attname::text = ANY (sent)
        UNION ALL
        SELECT attnum, typbasetype, typtypmod, true FROM typed JOIN pg_type t ON t.oid = type_id WHERE typtype = 'd')
    SELECT coalesce(jsonb_agg(jsonb_build_object(
        'place', array_position(sent, attname::text), 'name', attname, 'modifier', modifier,
        'type', format('%s.%I', typnamespace::regnamespace, typname),
        'built_in_type', CASE typnamespace WHEN 'pg_catalog'::regnamespace THEN typname END,
        'is_key', attname::text = ANY (key), 'is_generated', attgenerated <> '', 'is_fixed', attidentity = 'a',
        'is_domain', is_domain, 'is_array', typcategory = 'A', 'has_money', streams_catalog.holds_money(type_id),
        'is_bytewise',
        type_id = ANY ('{bool,int2,int4,int8,oid,uuid,date,timestamp,timestamptz,bytea,text,varchar}'::regtype[])
            AND NOT EXISTS (SELECT FROM pg_collation l WHERE l.oid = attcollation AND NOT collisdeterministic),
        'equals', (
            SELECT format('OPERATOR(%s.%s)', oprnamespace::regnamespace, oprname)
            FROM pg_index, generate_series(0, indnkeyatts - 1) AS place, pg_opclass c, pg_amop, pg_operator o
            WHERE indrelid = relation AND indkey[place] = attnum AND c.oid = indclass[place] AND amopmethod = 403
              AND (amopfamily, amoplefttype, amoprighttype, amopstrategy) = (opcfamily, opcintype, opcintype, 3)
              AND o.oid = amopopr
            ORDER BY indisunique DESC, opcdefault DESC LIMIT 1))), '[]')
    FROM typed JOIN pg_attribute USING (attnum) JOIN pg_type t ON t.oid = type_id
    WHERE attrelid = relation AND typtype <> 'd'
$$;

-- As TablePlan chooses it. Where no unique key finds a row, the two ends may compute a generated column differently.
CREATE FUNCTION streams_catalog.target_key(relation oid, logged text[], chosen text[], OUT key text[],
                                           OUT is_unique boolean)
STABLE LANGUAGE plpgsql AS $$
DECLARE
    candidates text[] := CASE WHEN chosen <> '{}' THEN chosen ELSE logged END;
BEGIN
    SELECT i.key INTO key FROM streams_catalog.target_indexes(relation) AS i
    WHERE (definition).indisunique AND (definition).indimmediate AND (definition).indpred IS NULL AND is_never_null
      AND i.key <@ candidates
    ORDER BY (definition).indisprimary DESC, (definition).indisreplident DESC, cardinality(i.key),
        (definition).indexrelid
    LIMIT 1;
    is_unique := FOUND;
    key := coalesce(key, nullif(ARRAY(
        SELECT unnest(candidates)
        EXCEPT SELECT attname::text FROM pg_attribute WHERE attrelid = relation AND attgenerated <> ''), '{}'),
            candidates);
END
$$;

-- Whether a check or a default calls a function of the users'. It may read any row.
CREATE FUNCTION streams_catalog.may_read_rows(relation oid, sent text[]) RETURNS boolean STABLE LANGUAGE sql AS $$
    SELECT EXISTS (
        SELECT FROM (SELECT k.tableoid, k.oid FROM streams_catalog.table_tree(relation) t
                     JOIN pg_constraint k ON conrelid = t.oid WHERE contype = 'c'
                     UNION ALL
                     SELECT d.tableoid, d.oid FROM pg_attrdef d
                     JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum)
                     WHERE adrelid = relation AND attname::text <> ALL (sent)) AS code (class, object)
        JOIN pg_depend ON (classid, objid, refclassid) = (class, object, 'pg_proc'::regclass)
        JOIN pg_proc p ON p.oid = refobjid WHERE provolatile <> 'i')
$$;

-- A crash would empty it. The source sends nothing for its own unlogged partitions, so only its namesake counts if
-- there is one.
CREATE FUNCTION streams_catalog.unlogged_part(relation oid, source_name text) RETURNS regclass STABLE LANGUAGE sql AS $$
    WITH tree AS (SELECT * FROM streams_catalog.table_tree(relation))
    SELECT min(oid)::regclass FROM tree WHERE relkind = 'r' AND relpersistence <> 'p'
      AND oid = coalesce((SELECT oid FROM tree WHERE oid = to_regclass(source_name)), oid)
$$;

-- The first of the request's "names" that exists. Its other keys are those of TableRequest, and "key_columns" by name.
CREATE FUNCTION streams_catalog.describe_target(request jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    sent text[] := request ->> 'columns';
    logged text[] := request ->> 'logged';
    is_replica boolean := streams_catalog.is_replica();
    target record;
    root oid;
    chosen text[];
    found record;
    obstacle text;
    has_triggers boolean;
    keeps_order boolean;
BEGIN
    SELECT c.oid, relkind, relispartition, relchecks, relnamespace, name, place INTO target
    FROM jsonb_array_elements_text(request -> 'names') WITH ORDINALITY AS listed (name, place)
    JOIN pg_class c ON c.oid = to_regclass(name) ORDER BY place LIMIT 1;
    IF target.oid IS NULL THEN
        RAISE undefined_table USING
            MESSAGE = format('table %s does not exist', request -> 'names' ->> 0),
            HINT = 'Create it, or exclude it with a negative rule, and retry the transaction.';
    ELSIF target.relkind NOT IN ('r', 'p') THEN
        RAISE wrong_object_type USING
            MESSAGE = format('%s is not a table', target.name), HINT = 'Changes can be applied only to tables.';
    ELSIF streams_catalog.is_internal_schema((SELECT nspname FROM pg_namespace WHERE oid = target.relnamespace)) THEN
        RAISE insufficient_privilege USING MESSAGE = format('changes cannot be applied to %s', target.name);
    END IF;
    -- No DDL may come between the digest and the rest.
    EXECUTE format('LOCK ONLY %s IN ACCESS SHARE MODE', target.name);
    obstacle := coalesce(
        (SELECT min(words) FROM streams_catalog.target_obstacles(target.oid) AS words),
        (SELECT format('table %s is unlogged, so a crash would empty it. Run ALTER TABLE ... SET LOGGED', part)
         FROM streams_catalog.unlogged_part(target.oid, request ->> 'source') AS part
         WHERE part IS NOT NULL AND sent <> '{}'));
    IF obstacle IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = obstacle, HINT = 'Then retry the transaction.';
    END IF;

    root := coalesce(pg_partition_root(target.oid)::oid, target.oid);
    chosen := ARRAY(SELECT jsonb_array_elements_text(request -> 'key_columns' -> target.name));
    found := streams_catalog.target_key(target.oid, logged, CASE WHEN chosen <@ logged THEN chosen ELSE '{}' END);
    has_triggers := is_replica AND EXISTS (
        SELECT FROM streams_catalog.table_tree(target.oid) t JOIN pg_trigger ON tgrelid = t.oid WHERE tgenabled = 'R');
    keeps_order := streams_catalog.is_decoded()
        OR NOT is_replica AND EXISTS (SELECT FROM streams_catalog.foreign_keys_around(target.oid));
    RETURN jsonb_build_object(
        'id', target.oid, 'root', root, 'place', target.place,
        'digest', concat(streams_catalog.target_digest(target.oid), streams_catalog.is_decoded()),
        'is_partitioned', target.relkind = 'p', 'is_key_unique', found.is_unique,
        'unlogged_key_column', (SELECT min(name) FROM unnest(chosen) AS name WHERE name <> ALL (logged)),
        'columns', streams_catalog.target_columns(target.oid, sent, found.key), 'has_triggers', has_triggers,
        'is_observed', has_triggers OR streams_catalog.may_read_rows(target.oid, sent), 'keeps_order', keeps_order,
        'numbers_rows', EXISTS (SELECT FROM pg_attribute WHERE attrelid = target.oid AND attname::text <> ALL (sent)
                                AND (atthasdef OR attidentity <> '')),
        'has_deferrable_index', EXISTS (
            SELECT FROM streams_catalog.table_tree(target.oid) t JOIN pg_index ON indrelid = t.oid
            WHERE NOT indimmediate))
    || (SELECT jsonb_build_object(
            'deleting_parents', streams_catalog.with_cascade_origins(
                array_agg(parent) FILTER (WHERE is_own AND deletes), through_updates => false),
            'updating_parents', streams_catalog.with_cascade_origins(
                array_agg(parent) FILTER (WHERE is_own AND updates), through_updates => true),
            'acts_on_others', bool_or((deletes OR updates) AND parent = root))
        FROM streams_catalog.foreign_keys_around(target.oid) WHERE NOT is_replica)
    || (SELECT jsonb_build_object(
            'allows_merging', target.relkind = 'r' AND NOT target.relispartition AND target.relchecks = 0
                AND NOT keeps_order AND chosen = '{}' AND found.is_unique
                AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = target.oid AND attgenerated <> '')
                AND bool_and(NOT indisexclusion AND indpred IS NULL AND indexprs IS NULL
                             AND (NOT indisunique OR key <@ found.key AND has_default_equality)),
            'has_independent_rows', target.relkind = 'r' AND bool_and(
                NOT indisexclusion AND indimmediate
                AND (NOT indisunique OR found.key <> '{}' AND found.key <@ key AND has_default_equality)) IS NOT FALSE,
            'widest_index', max(indnatts) FILTER (WHERE EXISTS (
                SELECT FROM pg_attribute WHERE attrelid = indrelid AND attnum = ANY (indkey) AND attlen < 0
                                           AND attname::text <> ALL (found.key))))
        FROM (SELECT (definition).*, key, has_default_equality
              FROM streams_catalog.target_indexes(target.oid)) AS indexes);
END
$$;

CREATE FUNCTION streams_catalog.far_table(
    apply_id int, schemas text[], tables text[], source_name text, columns text[], logged text[])
RETURNS text LANGUAGE sql AS $$
    SELECT streams_catalog.ask_target(apply_id, 'SELECT streams_catalog.describe_target($1::jsonb)', jsonb_build_object(
        'names', array_agg(name ORDER BY place), 'key_columns', jsonb_object_agg(name, ARRAY(
            SELECT column_name FROM streams_catalog.remote_key_column k
            WHERE (link_name, k.schema_name, k.object_name)
                = (streams_catalog.target_database(apply_id), listed.schema_name, listed.object_name))),
        'source', source_name, 'columns', columns::text, 'logged', logged::text)::text)
    FROM unnest(schemas, tables) WITH ORDINALITY AS listed (schema_name, object_name, place),
         format('%I.%I', schema_name, object_name) AS name
$$;
