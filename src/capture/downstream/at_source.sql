-- What a downstream capture runs at its source. All of it is lent: see link/lending.sql.
--
-- `wanted` is what wanted_tables gives, and `name` the capture's name for its objects there.

-- Returns a position that no commit has, and that the commit which follows makes everybody reach.
CREATE FUNCTION streams_catalog.write_mark() RETURNS pg_lsn LANGUAGE sql AS $$
    SELECT pg_logical_emit_message(true, 'pg_streams', ''::text)
$$;

-- Changes with whatever table_facts reads, at a small part of its cost.
CREATE FUNCTION streams_catalog.tables_version() RETURNS text STABLE LANGUAGE sql AS $$
    WITH own AS MATERIALIZED (
        SELECT oid, xmin FROM pg_class WHERE relkind IN ('r', 'p', 'i') AND relpersistence <> 't' AND oid >= 16384)
    SELECT concat(count(*), ' ', sum(hashtext(xmin::text)))
    FROM (SELECT xmin FROM own
          UNION ALL SELECT xmin FROM pg_attribute WHERE attrelid IN (SELECT oid FROM own) AND attnum > 0
          UNION ALL SELECT xmin FROM pg_namespace WHERE NOT starts_with(nspname, 'pg_')
          UNION ALL SELECT xmin FROM pg_enum UNION ALL SELECT xmin FROM pg_event_trigger
          UNION ALL SELECT xmin FROM pg_publication UNION ALL SELECT xmin FROM pg_publication_rel) AS every_row
$$;

-- A partition's constraint within its parent, as format::RowCondition has it.
CREATE FUNCTION streams_catalog.partition_condition(id oid, parent oid) RETURNS jsonb STABLE LANGUAGE plpgsql AS $$
DECLARE
    whole text := coalesce(pg_get_partition_constraintdef(id), 'true');
    inherited text := pg_get_partition_constraintdef(parent);
    terms text := whole;
    prefix text;
    token text;
    columns text[] := '{}';
    name text;
BEGIN
    FOREACH prefix IN ARRAY ARRAY['(' || inherited || ' AND ', left(inherited, -1) || ' AND '] LOOP
        IF starts_with(whole, prefix) THEN
            terms := '(' || substr(whole, length(prefix) + 1);
        END IF;
    END LOOP;
    whole := '';
    FOR token IN
        SELECT (regexp_matches(regexp_replace(terms, $re$(satisfies_hash_partition\(')\d+$re$, '\10', 'g'),
                               $re$'[^']*'|(?:::|COLLATE )(?:"[^"]*"|[\w.])+|(?:"[^"]*"|[\w.$])+\(?|.$re$, 'g'))[1]
    LOOP
        name := (SELECT attname FROM pg_attribute WHERE attrelid = id AND attnum > 0 AND quote_ident(attname) = token);
        columns := columns || CASE WHEN name <> ALL (columns) AND name IS NOT NULL THEN ARRAY[name] END;
        whole := whole || coalesce('$' || array_position(columns, name), token);
    END LOOP;
    RETURN jsonb_build_object('condition', whole, 'condition_columns', columns);
END
$$;

-- How many partitions a partitioned table has, and whether some row would fit none.
CREATE FUNCTION streams_catalog.partitioning_facts(id oid) RETURNS jsonb STABLE LANGUAGE sql AS $$
    SELECT jsonb_build_object('partitions', count(c.oid), 'has_gaps', partdefid = 0 AND coalesce(
        sum(1.0 / substring(pg_get_expr(relpartbound, 0) FROM '^FOR VALUES WITH \(modulus (\d+)')::int), 0) < 0.999999)
    FROM pg_partitioned_table LEFT JOIN pg_inherits ON inhparent = partrelid LEFT JOIN pg_class c ON c.oid = inhrelid
    WHERE partrelid = id GROUP BY partdefid
$$;

-- NULL if there is no such table. "membership" changes whenever some of its changes may have gone unpublished.
CREATE FUNCTION streams_catalog.table_facts(id oid, name name) RETURNS jsonb STABLE
SET timezone = 'UTC' SET datestyle = 'ISO' SET intervalstyle = 'postgres' SET extra_float_digits = 3
SET bytea_output = 'hex' SET enable_nestloop = on LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        SELECT jsonb_strip_nulls(jsonb_build_object(
            'schema_name', nspname, 'object_name', relname, 'schema_id', n.oid, 'parent', parent, 'file', relfilenode,
            'has_rows', relkind = 'r' AND pg_relation_size(id) > 0
                        AND (streams_catalog.configuration_filter(id) IS NULL OR streams_catalog.has_rows(id)),
            'membership', (SELECT concat(r.oid, ' ', p.xmin) FROM pg_publication p
                           JOIN pg_publication_rel r ON (prrelid, prpubid) = (id, p.oid) WHERE pubname = name),
            'bound', pg_get_expr(relpartbound, 0),
            'has_own_key', EXISTS (
                SELECT FROM pg_index WHERE indrelid = id AND relispartition
                  AND CASE relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END
                  AND (SELECT indrelid FROM pg_index root
                       WHERE root.indexrelid = pg_partition_root(pg_index.indexrelid))
                      IS DISTINCT FROM pg_partition_root(id)::oid),
            'has_unvalidated', EXISTS (SELECT FROM pg_constraint WHERE conrelid = id AND NOT convalidated),
            'indexes', ARRAY(SELECT indexrelid FROM pg_index WHERE indrelid = id ORDER BY 1),
            'columns', (
                SELECT coalesce(jsonb_object_agg(attnum, jsonb_build_object(
                    'name', attname, 'type', format_type(atttypid, atttypmod), 'version', a.xmin::text,
                    'fill', CASE WHEN attgenerated <> '' OR atthasmissing
                                 THEN streams_catalog.column_fill(id, attname, false) END,
                    'has_default', nullif(atthasdef OR attidentity <> '' OR typdefaultbin IS NOT NULL, false),
                    'labels', (SELECT jsonb_object_agg(oid, enumlabel) FROM pg_enum
                               WHERE enumtypid IN (t.oid, typelem, typbasetype)))), '{}')
                FROM pg_attribute a JOIN pg_type t ON t.oid = atttypid
                WHERE attrelid = id AND attnum > 0 AND NOT attisdropped)))
            || CASE WHEN relispartition THEN streams_catalog.partition_condition(id, parent) ELSE '{}' END
            || CASE relkind WHEN 'p' THEN streams_catalog.partitioning_facts(id) ELSE '{}' END
        FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace,
             LATERAL (SELECT (SELECT inhparent FROM pg_inherits WHERE inhrelid = id AND relispartition)) AS up (parent)
        WHERE c.oid = id AND relkind IN ('r', 'p'));
END
$$;

-- The facts of the tables and of all that they are partitions of, by OID.
CREATE FUNCTION streams_catalog.facts_of(ids oid[], name name) RETURNS jsonb STABLE LANGUAGE sql AS $$
    SELECT coalesce(jsonb_object_agg(id, streams_catalog.table_facts(id, name)), '{}')
    FROM (SELECT unnest(ids) UNION SELECT pg_partition_ancestors(id) FROM unnest(ids) AS id) AS tree (id)
$$;

CREATE FUNCTION streams_catalog.is_published(id oid, name name) RETURNS boolean STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN EXISTS (SELECT FROM pg_publication p JOIN pg_publication_rel ON (prrelid, prpubid) = (id, p.oid)
                   WHERE pubname = name);
END
$$;

-- The tables that are to be captured, partitioned ones included. An extension's are, only if they hold its
-- configuration.
CREATE FUNCTION streams_catalog.captured_tables(wanted jsonb) RETURNS SETOF pg_class
STABLE SET enable_nestloop = off LANGUAGE sql AS $$
    SELECT * FROM pg_class c
    WHERE oid IN (SELECT streams_catalog.tables_in(streams_catalog.scopes_from(wanted -> 'chosen'))
                  EXCEPT SELECT streams_catalog.tables_in(streams_catalog.scopes_from(wanted -> 'excluded')))
      AND (streams_catalog.capture_obstacle(c)).cause IS NULL
      AND (streams_catalog.extension_of(tableoid, oid) IS NULL OR streams_catalog.configuration_filter(oid) IS NOT NULL)
$$;

-- A published table with no identity would make the application's updates fail. Before PostgreSQL 18, a generated
-- column is not sent, so it cannot be part of one.
CREATE FUNCTION streams_catalog.needs_whole_rows(relation pg_class, wanted jsonb) RETURNS boolean
STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN relation.relreplident <> 'f' AND (
        NOT streams_catalog.has_replica_identity(relation)
        OR wanted -> 'whole' <> '[]'
           AND relation.oid IN (SELECT streams_catalog.tables_in(streams_catalog.scopes_from(wanted -> 'whole')))
        OR current_setting('server_version_num')::int < 180000 AND EXISTS (
            SELECT FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY (indkey)
            WHERE indrelid = relation.oid AND attgenerated <> ''
              AND CASE relation.relreplident WHEN 'd' THEN indisprimary ELSE indisreplident END));
END
$$;

-- Why the table cannot be published, with the remedy; NULL if it can.
CREATE FUNCTION streams_catalog.publishing_obstacle(relation pg_class, wanted jsonb) RETURNS text
STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN CASE
        WHEN NOT pg_has_role(relation.relowner, 'USAGE') THEN format(
            'role %1$I must have the rights of role %2$s to publish its tables. Run there: GRANT %2$s TO %1$I;',
            current_user, relation.relowner::regrole)
        WHEN (relation.relreplident = 'f' OR streams_catalog.needs_whole_rows(relation, wanted))
             AND EXISTS (SELECT FROM pg_attribute WHERE attrelid = relation.oid AND attgenerated = 'v') THEN format(
            'table %s has a virtual column, so its updates would fail if its whole rows were published. Give it a '
            'primary key and the default replica identity', relation.oid::regclass) END;
END
$$;

-- The table's users queue up behind a waiting ALTER TABLE, so it waits only briefly.
CREATE FUNCTION streams_catalog.publish_table(relation pg_class, name name, wanted jsonb) RETURNS void
SET lock_timeout = '100ms' LANGUAGE plpgsql AS $$
BEGIN
    IF streams_catalog.needs_whole_rows(relation, wanted) THEN
        EXECUTE format('ALTER TABLE %s REPLICA IDENTITY FULL', relation.oid::regclass);
    END IF;
    IF NOT streams_catalog.is_published(relation.oid, name) THEN
        EXECUTE format('ALTER PUBLICATION %I ADD TABLE ONLY %s', name, relation.oid::regclass);
    END IF;
END
$$;

CREATE FUNCTION streams_catalog.unpublish_table(id oid, name name) RETURNS void SET lock_timeout = '100ms'
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('ALTER PUBLICATION %I DROP TABLE ONLY %s', name, id::regclass);
END
$$;

-- Returns whether the publication was there.
CREATE FUNCTION streams_catalog.set_up_publication(name name, may_create boolean) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    options text := concat($sql$publish = 'insert, update, delete, truncate'$sql$, CASE
        WHEN current_setting('server_version_num')::int >= 180000 THEN ', publish_generated_columns = stored' END);
    is_whole boolean := (SELECT pubinsert AND pubupdate AND pubdelete AND pubtruncate FROM pg_publication
                         WHERE pubname = name);
BEGIN
    IF is_whole IS NULL AND may_create THEN
        EXECUTE format('CREATE PUBLICATION %I WITH (%s)', name, options);
    ELSIF NOT is_whole THEN
        EXECUTE format('ALTER PUBLICATION %I SET (%s)', name, options);
    END IF;
    RETURN is_whole IS NOT NULL;
END
$$;

-- Whether a table, and all that it is a partition of, have the names and parents that the capture knows.
CREATE FUNCTION streams_catalog.is_placed_as(table_id oid, places jsonb) RETURNS boolean STABLE LANGUAGE sql AS $$
    SELECT bool_and(places -> id::text IS NOT DISTINCT FROM jsonb_build_array(
        schema_name, object_name, (ARRAY(SELECT pg_partition_ancestors(id)::oid))[2]))
    FROM (SELECT table_id UNION SELECT pg_partition_ancestors(table_id)::oid) AS tree (id), streams_catalog.scope_of(id)
$$;

-- Brings the publication a step nearer to what is wanted. A step keeps its locks until it ends, so it changes one
-- identity at most. Returns whether it did anything, a table that was too "busy", and a "trouble" that will last.
--
-- It takes unwanted tables out only if it is given their `places` where the stream stands. It "has_kept" one that has
-- moved since, because the stream may yet bring a rename that the rules follow.
CREATE FUNCTION streams_catalog.publish_tables(name name, wanted jsonb, places jsonb) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    relation pg_class;
    is_last boolean;
    done int := 0;
    has_kept boolean := false;
    busy text;
    obstacle text;
    trouble text;
BEGIN
    PERFORM streams_catalog.set_helper_state(name, 'is_quiet', '', is_local => true);
    FOR relation IN
        WITH captured AS MATERIALIZED (SELECT * FROM streams_catalog.captured_tables(wanted) WHERE relkind = 'r')
        SELECT * FROM captured c
        WHERE NOT streams_catalog.is_published(oid, name) OR streams_catalog.needs_whole_rows(c, wanted)
        UNION ALL
        -- With no kind, those that are no longer wanted.
        SELECT (jsonb_populate_record(NULL::pg_class, jsonb_build_object('oid', prrelid))).*
        FROM pg_publication p JOIN pg_publication_rel ON prpubid = p.oid
        WHERE places IS NOT NULL AND pubname = name AND prrelid NOT IN (SELECT oid FROM captured)
          AND prrelid IS DISTINCT FROM to_regclass(quote_ident(name) || '.journal')
    LOOP
        IF relation.relkind IS NULL AND NOT streams_catalog.is_placed_as(relation.oid, places) THEN
            has_kept := true;
            CONTINUE;
        END IF;
        obstacle := CASE WHEN relation.relkind = 'r' THEN streams_catalog.publishing_obstacle(relation, wanted) END;
        trouble := coalesce(trouble, format('table %s is not captured: ', relation.oid::regclass) || obstacle);
        CONTINUE WHEN obstacle IS NOT NULL;
        is_last := done >= 200 OR relation.relkind = 'r' AND streams_catalog.needs_whole_rows(relation, wanted);
        BEGIN
            IF relation.relkind = 'r' THEN
                PERFORM streams_catalog.publish_table(relation, name, wanted);
            ELSE
                PERFORM streams_catalog.unpublish_table(relation.oid, name);
            END IF;
            done := done + 1;
            EXIT WHEN is_last;
        EXCEPTION WHEN lock_not_available OR deadlock_detected OR undefined_table OR duplicate_object THEN
            busy := relation.oid::regclass;
            EXIT;
        END;
    END LOOP;
    RETURN jsonb_build_object('has_changed', done > 0, 'has_kept', has_kept, 'busy', busy, 'trouble', trouble);
END
$$;

-- The facts of all that is published, except the tables with a `known` membership. NULL if DDL is in the way, or has
-- just made a table that is wanted.
CREATE FUNCTION streams_catalog.published_facts(name name, wanted jsonb, known text[]) RETURNS jsonb
SET lock_timeout = '100ms' LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        SELECT streams_catalog.facts_of(ARRAY(
            SELECT prrelid FROM pg_publication p JOIN pg_publication_rel r ON prpubid = p.oid
            WHERE pubname = name AND concat(r.oid, ' ', p.xmin) NOT IN (SELECT unnest(known))
              AND prrelid IS DISTINCT FROM to_regclass(quote_ident(name) || '.journal')), name)
        WHERE NOT EXISTS (
            SELECT FROM streams_catalog.captured_tables(wanted) c
            WHERE CASE WHEN relkind = 'r' AND (NOT streams_catalog.is_published(oid, name)
                                               OR streams_catalog.needs_whole_rows(c, wanted))
                       THEN streams_catalog.publishing_obstacle(c, wanted) IS NULL END));
EXCEPTION WHEN lock_not_available OR undefined_table OR internal_error THEN
    RETURN NULL;
END
$$;

-- The oldest open transaction that got its ID before the bound, in words; NULL if there is none.
CREATE FUNCTION streams_catalog.transaction_older_than(bound bigint) RETURNS text LANGUAGE sql AS $$
    SELECT format('transaction %s%s at the source', oldest % 4294967296,
                  (SELECT ' of process ' || pid FROM pg_locks
                   WHERE transactionid::text = (oldest % 4294967296)::text AND granted LIMIT 1))
    FROM txid_snapshot_xmin(txid_current_snapshot()) AS oldest WHERE oldest < bound
$$;

-- What keeps the link's user from capturing the tables, each with its remedy.
CREATE FUNCTION streams_catalog.downstream_findings(wanted jsonb, is_new boolean) RETURNS SETOF text
LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    SELECT 'wal_level must be logical. Run there, and then restart: ALTER SYSTEM SET wal_level = logical;'
    WHERE current_setting('wal_level') <> 'logical'
    UNION ALL
    SELECT format('role %1$I may not create a publication. Run there: GRANT CREATE ON DATABASE %2$I TO %1$I;',
                  current_user, current_database())
    WHERE is_new AND NOT has_database_privilege(current_database(), 'CREATE')
    UNION ALL
    SELECT DISTINCT obstacle
    FROM streams_catalog.captured_tables(wanted) c, streams_catalog.publishing_obstacle(c, wanted) AS obstacle
    WHERE relkind = 'r' AND obstacle IS NOT NULL;
    IF wanted -> 'has_ddl' = 'true' THEN
        BEGIN
            CREATE FUNCTION pg_temp.trial() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN END';
            EXECUTE format('CREATE EVENT TRIGGER %I ON sql_drop EXECUTE FUNCTION pg_temp.trial()',
                           'trial ' || pg_backend_pid());
            RAISE SQLSTATE '55S99';
        EXCEPTION
            WHEN SQLSTATE '55S99' THEN NULL;
            WHEN insufficient_privilege THEN
                RETURN NEXT format('role %I may not create event triggers, which include_ddl needs. Use a superuser, '
                                   'or the administrator''s role of a managed service', current_user);
        END;
    END IF;
END
$$;

-- Drops the helper and the publication, and returns the tables that log whole rows for no other publication's sake.
CREATE FUNCTION streams_catalog.remove_publication(name name) RETURNS text[] SET lock_timeout = '10 s'
LANGUAGE plpgsql AS $$
DECLARE
    whole text[];
BEGIN
    PERFORM streams_catalog.remove_helper(name);
    whole := ARRAY(SELECT c.oid::regclass::text
                   FROM pg_publication_rel JOIN pg_publication p ON p.oid = prpubid JOIN pg_class c ON c.oid = prrelid
                   WHERE relreplident = 'f' GROUP BY c.oid HAVING bool_and(pubname = name) ORDER BY 1);
    EXECUTE format('DROP PUBLICATION IF EXISTS %I', name);
    RETURN whole;
END
$$;

-- Ends the capture's connections, which all have its name as theirs, and drops its slot. A standby runs this too, so it
-- is a statement and no routine.
CREATE FUNCTION streams_catalog.slot_removal(name name) RETURNS text IMMUTABLE LANGUAGE sql AS $$
    SELECT format($sql$DO $do$ BEGIN
        FOR attempt IN 1..200 LOOP
            PERFORM pg_stat_clear_snapshot();
            PERFORM pg_terminate_backend(pid) FROM pg_stat_activity
            WHERE usename = current_user AND (application_name = %1$L
                OR pid IN (SELECT active_pid FROM pg_replication_slots WHERE slot_name = %1$L));
            EXIT WHEN NOT FOUND;
            PERFORM pg_sleep(0.02);
        END LOOP;
        PERFORM pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = %1$L;
    END $do$ $sql$, name)
$$;
