-- What the code for DDL asks of the system catalogs: who uses an object, and what a statement has made.

-- The server does not record what a function's body calls, so this goes by the words in it.
CREATE FUNCTION streams_catalog.words_in(routine pg_proc) RETURNS name[] STABLE LANGUAGE sql AS $$
    SELECT regexp_split_to_array(lower(coalesce(pg_get_function_sqlbody(routine.oid), routine.prosrc)),
                                 '[^[:alnum:]_]+')::name[]
$$;

-- Users' functions whose body is text.
CREATE FUNCTION streams_catalog.has_body(routine pg_proc) RETURNS boolean STABLE LANGUAGE sql AS $$
    SELECT routine.oid >= 16384 AND routine.pronamespace <> 'streams_catalog'::regnamespace AND routine.probin IS NULL
$$;

-- Whether the functions, or those that they call, may write rows or read what only this connection has.
CREATE FUNCTION streams_catalog.may_act_locally(ids oid[]) RETURNS boolean STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN EXISTS (
        WITH RECURSIVE called (words, provolatile) AS (
            SELECT streams_catalog.words_in(p), p.provolatile FROM pg_proc p
            WHERE p.oid = ANY (ids) AND streams_catalog.has_body(p)
            UNION
            SELECT streams_catalog.words_in(p), p.provolatile FROM called, pg_proc p
            WHERE lower(p.proname)::name = ANY (words) AND streams_catalog.has_body(p))
        SELECT FROM called
        WHERE provolatile = 'v' AND words && '{insert,update,delete,merge,truncate,copy,execute}'
           OR words && '{current_setting,pg_temp}'
           OR words && ARRAY(SELECT lower(relname)::name FROM pg_class WHERE relnamespace = pg_my_temp_schema()));
END
$$;

-- The tables whose rows are named, printed, checked or computed with the object's help.
CREATE FUNCTION streams_catalog.tables_using(catalog oid, object oid) RETURNS SETOF oid
STABLE SET jit = off LANGUAGE plpgsql AS $$
DECLARE
    relations CONSTANT oid := 'pg_class'::regclass;
    types CONSTANT oid := 'pg_type'::regclass;
BEGIN
    RETURN QUERY
    WITH RECURSIVE caller (id, name) AS (
        SELECT oid, lower(proname) FROM pg_proc WHERE catalog = 'pg_proc'::regclass AND oid = object
        UNION
        SELECT p.oid, lower(p.proname) FROM caller, pg_proc p
        WHERE CASE WHEN streams_catalog.has_body(p) AND strpos(lower(p.prosrc), name) > 0
                   THEN name::name = ANY (streams_catalog.words_in(p)) END
    ), dependent (class, id) AS (
        SELECT catalog, object
        UNION
        SELECT catalog, id FROM caller
        UNION
        SELECT step.* FROM dependent, LATERAL (
            -- What depends on a table, such as another's foreign key, does not depend on that table's columns' types.
            SELECT classid, objid FROM pg_depend WHERE class <> relations AND refclassid = class AND refobjid = id
            UNION ALL
            SELECT types, reltype FROM pg_class WHERE class = relations AND oid = id AND reltype <> 0
            UNION ALL
            SELECT relations, indrelid FROM pg_index WHERE class = relations AND indexrelid = id
            UNION ALL
            SELECT relations, inhrelid FROM pg_inherits WHERE class = relations AND inhparent = id
            UNION ALL
            SELECT CASE contypid WHEN 0 THEN relations ELSE types END, greatest(conrelid, contypid) FROM pg_constraint
            WHERE class = 'pg_constraint'::regclass AND oid = id
            UNION ALL
            SELECT relations, adrelid FROM pg_attrdef d JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum)
            WHERE class = 'pg_attrdef'::regclass AND d.oid = id AND attgenerated <> '') AS step)
    SELECT id FROM dependent
    WHERE class = relations AND (SELECT relkind IN ('r', 'p') AND relpersistence = 'p' FROM pg_class WHERE oid = id);
END
$$;

-- A process that waits for this one, directly or not. One that waits only to run DDL does not count, unless it has
-- written or has locked one of the tables.
CREATE FUNCTION streams_catalog.process_waiting_for_us(tables oid[]) RETURNS int LANGUAGE sql AS $$
    WITH RECURSIVE locks AS (TABLE pg_locks), held_up (pid) AS (
        SELECT pg_backend_pid()
        UNION
        SELECT l.pid FROM held_up h JOIN locks l ON NOT l.granted AND h.pid = ANY (pg_blocking_pids(l.pid)))
    SELECT min(pid) FROM held_up JOIN locks USING (pid)
    WHERE CASE WHEN granted THEN pid <> pg_backend_pid() AND (mode = 'RowExclusiveLock' OR relation = ANY (tables))
               ELSE locktype <> 'virtualxid' AND classid IS DISTINCT FROM 'pg_extension'::regclass END
$$;

-- The server does the same for a statement that queues for a lock.
CREATE FUNCTION streams_catalog.cancel_autovacuum(tables oid[]) RETURNS void LANGUAGE sql AS $$
    SELECT pg_stat_clear_snapshot();
    SELECT pg_cancel_backend(pid) FROM pg_locks l JOIN pg_stat_activity a USING (pid)
    WHERE l.database = a.datid AND a.datname = current_database() AND relation = ANY (tables)
      AND backend_type = 'autovacuum worker' AND query NOT LIKE '%(to prevent wraparound)';
$$;

-- Those of the objects whose name the server may have chosen. `definition` tells them apart without the name, and
-- `renaming` lacks only the new one.
CREATE FUNCTION streams_catalog.named_parts(relations oid[], constraints oid[], statistics oid[])
RETURNS TABLE (definition text, name name, renaming text) STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    SELECT concat_ws(' ', indrelid::regclass, indisprimary, indisunique,
                     substring(pg_get_indexdef(oid) FROM ' USING .*')),
           relname, format('ALTER INDEX %s RENAME TO ', oid::regclass)
    FROM pg_class JOIN pg_index ON indexrelid = oid
    WHERE oid = ANY (relations) AND relnamespace <> 'pg_toast'::regnamespace
    UNION ALL
    SELECT concat_ws(' ', attrelid::regclass, 'SEQUENCE', attname),
           relname, format('ALTER SEQUENCE %s RENAME TO ', oid::regclass)
    FROM pg_class c JOIN pg_depend ON (classid, objid, refclassid) = (c.tableoid, c.oid, c.tableoid)
    JOIN pg_attribute ON (attrelid, attnum) = (refobjid, refobjsubid)
    WHERE oid = ANY (relations) AND relkind = 'S'
    UNION ALL
    SELECT concat_ws(' ', owner, pg_get_constraintdef(oid)),
           conname, format('ALTER %s RENAME CONSTRAINT %I TO ', owner, conname)
    FROM pg_constraint,
         concat(CASE contypid WHEN 0 THEN 'TABLE ' || conrelid::regclass ELSE 'DOMAIN ' || contypid::regtype END) owner
    WHERE oid = ANY (constraints) AND coninhcount = 0 AND conparentid = 0
      AND (contype IN ('c', 'f') OR contype = 'n' AND contypid = 0)
    UNION ALL
    SELECT concat_ws(' ', stxrelid::regclass, stxkind, pg_get_statisticsobjdef_columns(oid)),
           stxname, format('ALTER STATISTICS %s.%I RENAME TO ', stxnamespace::regnamespace, stxname)
    FROM pg_statistic_ext WHERE oid = ANY (statistics);
END
$$;

-- The indexes that have storage and call a function written in SQL or a procedural language.
CREATE VIEW streams_catalog.index_with_code AS
SELECT c.oid AS id, indrelid AS table_id, relfilenode AS file, relowner AS owner, relnamespace AS schema
FROM pg_index JOIN pg_class c ON c.oid = indexrelid
WHERE (indexprs IS NOT NULL OR indpred IS NOT NULL) AND relkind = 'i' AND EXISTS (
    SELECT FROM pg_depend
    LEFT JOIN pg_operator o ON (o.tableoid, o.oid) = (refclassid, refobjid)
    JOIN pg_proc p ON p.oid = CASE refclassid WHEN 'pg_proc'::regclass THEN refobjid ELSE oprcode::oid END
    WHERE (classid, objid) = (c.tableoid, c.oid) AND streams_catalog.has_body(p));
