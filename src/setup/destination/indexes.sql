-- At the destination: a large table's indexes are built after its rows, and side by side.

-- An index is built much faster after the rows. Those that a plain statement would not restore exactly stay.
CREATE FUNCTION streams_catalog.postpone_indexes(the_load streams_catalog.load, target regclass) RETURNS void
SET lock_timeout = '100ms' LANGUAGE plpgsql AS $$
DECLARE
    me regrole := streams_catalog.caller();
    postponed record;
BEGIN
    FOR postponed IN
        SELECT CASE WHEN k.oid IS NULL THEN format('DROP INDEX %s', indexrelid::regclass)
                    ELSE format('ALTER TABLE %s DROP CONSTRAINT %I', target, conname) END AS removal,
               CASE WHEN k.oid IS NULL THEN pg_get_indexdef(indexrelid)
                    ELSE format('ALTER TABLE %s ADD CONSTRAINT %I %s', target, conname, pg_get_constraintdef(k.oid))
               END AS creation, streams_catalog.describe_name(i.tableoid, i.oid) AS named
        FROM pg_index JOIN pg_class i ON i.oid = indexrelid JOIN pg_class t ON t.oid = indrelid
        LEFT JOIN pg_constraint k ON (conindid, conrelid) = (indexrelid, indrelid) AND contype IN ('p', 'u', 'x')
        WHERE indrelid = target AND t.relkind = 'r' AND streams_catalog.extension_of(t.tableoid, t.oid) IS NULL
          AND pg_has_role(me, t.relowner, 'USAGE')
          AND has_schema_privilege(me, t.relnamespace, 'CREATE')
          AND indisvalid AND NOT (indisreplident OR indisclustered OR i.relispartition)
          AND i.reltablespace = 0 AND i.reloptions IS NULL AND current_setting('default_tablespace') = ''
          AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = indexrelid AND attstattarget >= 0)
          AND NOT EXISTS (SELECT FROM pg_description
                          WHERE (classoid, objoid) IN ((i.tableoid, i.oid), (k.tableoid, k.oid)))
          AND NOT EXISTS (SELECT FROM pg_depend WHERE deptype = 'n'
                          AND (refclassid, refobjid) IN ((i.tableoid, i.oid), (k.tableoid, k.oid)))
          -- A table that is published or captured here must not be without its key.
          AND NOT (indisprimary AND (EXISTS (TABLE streams_catalog.capture) OR EXISTS (TABLE pg_publication)))
        ORDER BY indexrelid
    LOOP
        PERFORM streams_catalog.execute_as(me, postponed.removal);
        INSERT INTO streams_catalog.owed_statement (apply_id, load_id, phase, statement, named)
        VALUES (the_load.apply_id, the_load.load_id, 'AFTER ROWS', postponed.creation, postponed.named);
    END LOOP;
EXCEPTION WHEN lock_not_available THEN
    RETURN;
END
$$;

-- A statement that builds an index on `target`. For a key, `index_creation` and `key_creation` do the same in two
-- steps, of which only the second, short one keeps other builds out of the table.
CREATE TYPE streams_catalog.index_build AS (target text, index_creation text, key_creation text);

-- NULL for any other statement, and for a key that is more than a list of columns. The statements are the server's or
-- pg_dump's, which write names in one way only.
CREATE FUNCTION streams_catalog.index_build(statement text) RETURNS streams_catalog.index_build
IMMUTABLE LANGUAGE plpgsql AS $$
DECLARE
    name constant text := '(?:[a-z_][a-z0-9_]*|(?:"[^"]*")+)';
    part text[] := regexp_match(statement, format('^CREATE (?:UNIQUE )?INDEX %1$s ON (%1$s\.%1$s) USING ', name));
BEGIN
    IF part IS NOT NULL THEN
        RETURN (part[1], NULL::text, NULL::text);
    END IF;
    part := regexp_match(statement, format(
        '^ALTER TABLE (?:ONLY )?(%1$s\.%1$s)\s+ADD CONSTRAINT (%1$s) (PRIMARY KEY|UNIQUE) (\(%1$s(?:, %1$s)*\))$',
        name));
    RETURN CASE WHEN part IS NOT NULL THEN (
        part[1], format('CREATE UNIQUE INDEX %2$s ON %1$s %4$s', VARIADIC part),
        format('ALTER TABLE ONLY %s ADD CONSTRAINT %s %s USING INDEX %2$s', VARIADIC part)) END;
END
$$;

-- The owed statements that may run at the same time, in the order in which to start them. A key ends by waiting for its
-- table's other builds. So each table has one key at most among them, and it comes last. close_load runs the rest.
CREATE FUNCTION streams_catalog.receiver_list_index_builds(load_id int, snapshot_scn pg_lsn, least_pages bigint)
RETURNS bigint[] LANGUAGE streams_admin AS $$
DECLARE
    the_load streams_catalog.load := streams_catalog.current_load(load_id, snapshot_scn);
BEGIN
    RETURN ARRAY(
        WITH build AS MATERIALIZED (
            SELECT statement_id, target, key_creation IS NOT NULL AS is_key
            FROM streams_catalog.owed_statement s, streams_catalog.index_build(statement)
            WHERE s.load_id = the_load.load_id AND phase = 'AFTER ROWS' AND error_message IS NULL
              AND NOT streams_catalog.is_remote(the_load.apply_id))
        SELECT min(statement_id) FROM build
        WHERE pg_relation_size(to_regclass(target)) >= least_pages * current_setting('block_size')::int
        GROUP BY target, is_key, CASE WHEN NOT is_key THEN statement_id END
        ORDER BY is_key, 1);
END
$$;

CREATE FUNCTION streams_catalog.receiver_build_index(load_id int, snapshot_scn pg_lsn, wanted bigint) RETURNS void
LANGUAGE streams_admin AS $$
DECLARE
    the_load streams_catalog.load := streams_catalog.current_load(load_id, snapshot_scn);
    me regrole := streams_catalog.caller();
    owed streams_catalog.owed_statement;
    build streams_catalog.index_build;
BEGIN
    SELECT * INTO owed FROM streams_catalog.owed_statement s
    WHERE (statement_id, s.load_id) = (wanted, the_load.load_id) AND error_message IS NULL FOR UPDATE;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    build := streams_catalog.index_build(owed.statement);
    IF build.key_creation IS NOT NULL THEN
        BEGIN
            PERFORM streams_catalog.define_as(me, build.index_creation);
            PERFORM streams_catalog.define_as(me, build.key_creation);
            owed.statement := '';
        EXCEPTION
            WHEN transaction_rollback OR insufficient_resources OR lock_not_available THEN RAISE;
            -- close_load runs the statement as it stands, and judges its error.
            WHEN OTHERS THEN RETURN;
        END;
    END IF;
    PERFORM streams_catalog.run_owed(owed);
END
$$;
