-- Making sure that WAL holds what a capture needs: every change of a table, each with a key.
--
-- Only the system catalogs are read, so no table is locked unless its replica identity must change.

-- What downstream captures make at their sources.
CREATE FUNCTION streams_catalog.is_helpers_name(name text) RETURNS boolean IMMUTABLE LANGUAGE sql
RETURN name ~ '^pgstreams_[0-9a-f]{16}';

-- Whether the object is there only for the work of pg_repack or of a downstream capture.
CREATE FUNCTION streams_catalog.is_work_object(class oid, object oid) RETURNS boolean STABLE LANGUAGE sql AS $$
    SELECT streams_catalog.is_of_repack(class, object) OR CASE
        WHEN class <> 0 AND EXISTS (SELECT FROM pg_event_trigger) THEN streams_catalog.is_helpers_name(CASE
            WHEN class IN ('pg_event_trigger'::regclass, 'pg_namespace'::regclass)
            THEN (pg_identify_object(class, object, 0)).name ELSE (pg_identify_object(class, object, 0)).schema END)
        END IS TRUE
$$;

CREATE FUNCTION streams_catalog.is_internal_schema(schema_name text) RETURNS boolean STABLE LANGUAGE sql
RETURN starts_with(schema_name, 'pg_') OR streams_catalog.is_helpers_name(schema_name)
    OR schema_name IN ('information_schema', 'streams_catalog')
       OR schema_name = 'repack' AND streams_catalog.is_repack_schema(to_regnamespace('repack')) IS TRUE;

-- The users' tables in any of the scopes, and their partitions at every depth.
CREATE FUNCTION streams_catalog.tables_in(scopes streams_catalog.scope[]) RETURNS SETOF oid
STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    WITH RECURSIVE covered (oid) AS (
        SELECT c.oid
        FROM unnest(scopes) s JOIN pg_class c ON c.relname = s.object_name::name
        JOIN pg_namespace n ON n.oid = c.relnamespace AND n.nspname = s.schema_name::name
        UNION
        SELECT c.oid
        FROM unnest(scopes) s JOIN pg_namespace n ON n.nspname = coalesce(s.schema_name::name, n.nspname)
        JOIN pg_class c ON c.relnamespace = n.oid AND c.relkind IN ('r', 'p')
        WHERE s.object_name IS NULL AND NOT streams_catalog.is_internal_schema(n.nspname)
        UNION
        SELECT c.oid
        FROM covered JOIN pg_inherits i ON i.inhparent = covered.oid JOIN pg_class c ON c.oid = i.inhrelid
        WHERE c.relispartition)
    SELECT oid FROM covered;
END
$$;

CREATE FUNCTION streams_catalog.has_replica_identity(relation pg_class) RETURNS boolean STABLE LANGUAGE sql AS $$
    SELECT relation.relreplident = 'f' OR EXISTS (
        SELECT FROM pg_index
        WHERE indrelid = relation.oid AND indisvalid AND indimmediate
          AND CASE relation.relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END)
$$;

-- The table's users queue up behind a waiting ALTER TABLE, so it waits briefly, and lets them through between tries.
CREATE FUNCTION streams_catalog.log_whole_rows(relation pg_class, logging text) RETURNS void
SET lock_timeout = '100ms' LANGUAGE plpgsql AS $$
DECLARE
    command text := format('ALTER TABLE %s REPLICA IDENTITY FULL', relation.oid::regclass);
    problem text := format('table %s %s', relation.oid::regclass,
                           CASE logging WHEN 'ALL' THEN 'must log all old values' ELSE 'has no usable key' END);
BEGIN
    IF NOT pg_has_role(streams_catalog.caller(), relation.relowner, 'USAGE') THEN
        RAISE insufficient_privilege USING
            MESSAGE = problem || ', and only its owner can change its replica identity',
            HINT = format('Have role %s %srun: %s', relation.relowner::regrole,
                          CASE logging WHEN 'KEYS' THEN 'add a primary key, or ' END, command);
    END IF;
    FOR attempt IN 1..10 LOOP
        BEGIN
            EXECUTE command;
            RAISE NOTICE '%, so its replica identity is now FULL', problem;
            RETURN;
        EXCEPTION WHEN lock_not_available THEN
            PERFORM pg_sleep(0.4);
        END;
    END LOOP;
    RAISE lock_not_available USING
        MESSAGE = problem || ', and is too busy to have its replica identity changed',
        HINT = format('Try again when the transactions that use it have ended, or first run: %s', command);
END
$$;

-- Why a relation's changes never reach WAL, and what to do about it. NULL if they do.
CREATE FUNCTION streams_catalog.capture_obstacle(relation pg_class, OUT cause text, OUT advice text)
STABLE LANGUAGE plpgsql AS $$
BEGIN
    IF relation.relkind NOT IN ('r', 'p') THEN
        cause := CASE relation.relkind
            WHEN 'v' THEN 'a view' WHEN 'm' THEN 'a materialized view' WHEN 'f' THEN 'a foreign table'
            WHEN 'S' THEN 'a sequence' ELSE 'not a table' END;
        advice := 'Add rules for the ordinary tables that hold the data.';
    ELSIF relation.relpersistence = 'u' AND relation.relkind = 'r' THEN
        cause := 'an unlogged table';
        advice := format('Run ALTER TABLE %s SET LOGGED, or exclude it with a negative rule.', relation.oid::regclass);
    END IF;
END
$$;

-- The capture checks each table as it meets it. This tells the caller at once, for a table that is named.
CREATE FUNCTION streams_catalog.check_may_read(reader regrole, scope streams_catalog.scope) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    named regclass := to_regclass(quote_ident(scope.schema_name) || '.' || quote_ident(scope.object_name));
BEGIN
    IF named IS NULL OR reader IS NULL THEN
        RETURN;
    END IF;
    PERFORM FROM pg_class c JOIN pg_roles r ON r.oid = reader
    WHERE c.oid = ANY (named || ARRAY(SELECT pg_partition_ancestors(named)))
      AND has_table_privilege(reader, c.oid, 'SELECT') AND has_schema_privilege(reader, relnamespace, 'USAGE')
      AND (NOT relrowsecurity OR rolsuper OR rolbypassrls
           OR NOT relforcerowsecurity AND pg_has_role(reader, relowner, 'USAGE'));
    IF NOT FOUND THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('capture user %s may not read every row of table %s', reader, named),
            HINT = 'Grant it SELECT on the table and USAGE on the schema, and BYPASSRLS if the table has row security.';
    END IF;
END
$$;

-- Prepares the tables of a capture's positive rule, apart from those in the excluded scopes. A table that cannot be
-- captured is an error if the rule names it, and a warning if the rule only covers it.
CREATE FUNCTION streams_catalog.prepare_tables(
    scope streams_catalog.scope, excluded streams_catalog.scope[], logging text DEFAULT 'KEYS',
    reader regrole DEFAULT NULL)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    relation pg_class;
    obstacle record;
    prepared oid[] := '{}';
    problem text;
BEGIN
    IF scope.schema_name ~ '^pg_temp(_|$)' THEN
        RAISE wrong_object_type USING
            MESSAGE = format('cannot capture %I: it is temporary', coalesce(scope.object_name, scope.schema_name)),
            HINT = 'Its changes are not written to WAL. Use a permanent table.';
    ELSIF streams_catalog.is_internal_schema(scope.schema_name) THEN
        RAISE wrong_object_type USING
            MESSAGE = format('cannot capture anything in schema %I', scope.schema_name),
            HINT = 'System schemas and streams_catalog are never captured.';
    END IF;
    PERFORM streams_catalog.check_may_read(reader, scope);
    FOR relation IN
        SELECT * FROM pg_class
        WHERE oid IN (SELECT streams_catalog.tables_in(ARRAY[scope]) EXCEPT SELECT streams_catalog.tables_in(excluded))
        ORDER BY oid
    LOOP
        obstacle := streams_catalog.capture_obstacle(relation);
        problem := format('cannot capture %s: it is %s', relation.oid::regclass, obstacle.cause);
        IF obstacle.cause IS NOT NULL AND scope.object_name IS NOT NULL THEN
            RAISE wrong_object_type USING MESSAGE = problem, HINT = obstacle.advice;
        ELSIF obstacle.cause IS NOT NULL THEN
            RAISE WARNING USING MESSAGE = problem, HINT = obstacle.advice;
        ELSIF relation.relkind = 'r' AND (logging = 'ALL' AND relation.relreplident <> 'f'
              OR logging = 'KEYS' AND NOT streams_catalog.has_replica_identity(relation)) THEN
            PERFORM streams_catalog.log_whole_rows(relation, logging);
        END IF;
        IF obstacle.cause IS NULL THEN
            prepared := prepared || relation.oid;
        END IF;
    END LOOP;
    PERFORM streams_catalog.record_preparation(scope, prepared, logging);
END
$$;

-- What messages call the scope's table or schema, if it does not exist.
CREATE FUNCTION streams_catalog.missing_object(scope streams_catalog.scope) RETURNS text STABLE LANGUAGE sql AS $$
    SELECT CASE
        WHEN scope.schema_name IS NULL THEN NULL
        WHEN scope.object_name IS NULL THEN
            CASE WHEN to_regnamespace(quote_ident(scope.schema_name)) IS NULL
                 THEN format('schema %I', scope.schema_name) END
        WHEN to_regclass(format('%I.%I', scope.schema_name, scope.object_name)) IS NULL THEN
            format('table %I.%I', scope.schema_name, scope.object_name) END
$$;

-- A rule may come before its table, but more often the name is misspelt.
CREATE FUNCTION streams_catalog.warn_if_missing(scope streams_catalog.scope) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF streams_catalog.missing_object(scope) IS NOT NULL THEN
        RAISE WARNING '% does not exist', streams_catalog.missing_object(scope)
            USING HINT = 'The rule holds once it does. Names are folded to lower case unless they are quoted.';
    END IF;
END
$$;

CREATE FUNCTION streams_catalog.prepares_tables(rule streams_catalog.rule) RETURNS boolean IMMUTABLE LANGUAGE sql
RETURN rule.rule_type IS DISTINCT FROM 'DDL'
       AND (rule.schema_name IS NOT NULL OR rule.rule_type IS NOT NULL AND rule.original_condition IS NULL);

-- What a rule set's rules are about, as far as they concern this database's own rows. A negative rule with a condition
-- excludes no table, and a hand-written rule that names no schema prepares none.
CREATE FUNCTION streams_catalog.local_scopes(set_id int, is_negative boolean) RETURNS streams_catalog.scope[]
STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        SELECT (schema_name, object_name)::streams_catalog.scope
        FROM streams_catalog.rule_set_rule JOIN streams_catalog.rule USING (rule_id)
        WHERE rule_set_id = set_id AND (source_database IS NULL OR source_database = streams_catalog.global_name())
          AND CASE WHEN is_negative THEN rule_type = 'DML' AND condition IS NULL
                   ELSE streams_catalog.prepares_tables(rule) END
        ORDER BY rule_id);
END
$$;
