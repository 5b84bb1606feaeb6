-- At the destination: making definitions, with the rights of the link's user.

CREATE FUNCTION streams_catalog.managed_apply(apply_name text) RETURNS streams_catalog.process LANGUAGE plpgsql AS $$
DECLARE
    the_apply streams_catalog.process :=
        (SELECT p FROM streams_catalog.process p WHERE streams_type = 'APPLY' AND name = apply_name);
BEGIN
    PERFORM streams_catalog.check_is_administrator();
    IF the_apply.process_id IS NULL THEN
        RAISE undefined_object USING
            MESSAGE = format('apply %s has been dropped', apply_name),
            HINT = 'At the source, call streams_adm.remove_destination and set the stream up again.';
    END IF;
    PERFORM streams_catalog.check_manages(the_apply);
    PERFORM streams_catalog.check_may_act_as(the_apply.run_as);
    RETURN the_apply;
END
$$;

-- Gives an object the source's access, and notes what the link's user could not do.
CREATE FUNCTION streams_catalog.take_source_access(apply_id int, access jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    undone streams_catalog.access_step[] := streams_catalog.take_access(access, streams_catalog.caller());
BEGIN
    IF undone <> '{}' THEN
        INSERT INTO streams_catalog.undone_definition (apply_id, actor, address, access, statements)
        VALUES (apply_id, streams_catalog.caller(), access -> 'address', access,
                ARRAY(SELECT streams_catalog.step_text(step) FROM unnest(undone) AS step));
    END IF;
END
$$;

-- An object gets its owner and grants in the transaction that makes it, so it is never more open than at the source.
-- A statement that fails is kept with its error, unless it is optional or its object is there already.
CREATE FUNCTION streams_catalog.run_owed(owed streams_catalog.owed_statement) RETURNS void
SET check_function_bodies = off LANGUAGE plpgsql AS $$
DECLARE
    detail text;
    failure text;
BEGIN
    BEGIN
        IF owed.statement <> ''
            AND (owed.run_as IS NULL OR streams_catalog.try_as(owed.run_as, owed.statement) IS NOT NULL) THEN
            PERFORM streams_catalog.define_as(streams_catalog.caller(), owed.statement);
        END IF;
        IF owed.access IS NOT NULL THEN
            PERFORM streams_catalog.take_source_access(owed.apply_id, owed.access);
        END IF;
    EXCEPTION
        WHEN transaction_rollback OR insufficient_resources OR lock_not_available THEN RAISE;
        WHEN duplicate_object OR duplicate_table OR duplicate_function OR duplicate_schema THEN
            failure := streams_catalog.name_finding(owed.named);
        WHEN OTHERS THEN
            GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
            failure := concat_ws(E'\n', SQLERRM, 'DETAIL: ' || nullif(detail, ''));
    END;

    IF failure IS NOT NULL AND NOT owed.is_optional THEN
        UPDATE streams_catalog.owed_statement SET error_message = failure || E'\nSTATEMENT: ' || left(statement, 500)
        WHERE statement_id = owed.statement_id;
        RETURN;
    ELSIF failure IS NOT NULL THEN
        RAISE LOG 'left out of a copy: %: %', owed.statement, failure;
        INSERT INTO streams_catalog.undone_definition (apply_id, actor, address, statements, error_message)
        SELECT owed.apply_id, streams_catalog.caller(), owed.reported_address, ARRAY[owed.statement || ';'], failure
        WHERE owed.reported_address IS NOT NULL;
    END IF;
    DELETE FROM streams_catalog.owed_statement WHERE statement_id = owed.statement_id;
END
$$;

-- Runs the statements in order, and stops after a second, so that one transaction holds no lock for long.
CREATE FUNCTION streams_catalog.run_some(due streams_catalog.owed_statement[]) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    deadline timestamptz := clock_timestamp() + '1 s';
    owed streams_catalog.owed_statement;
BEGIN
    FOREACH owed IN ARRAY due LOOP
        PERFORM streams_catalog.run_owed(owed);
        EXIT WHEN clock_timestamp() > deadline;
    END LOOP;
    RETURN cardinality(due) > 0;
END
$$;

-- Runs the next statements of a phase, few enough for one transaction's locks. False if there are none. A table's
-- load runs its own statements after the rows, and a foreign key waits for its table.
CREATE FUNCTION streams_catalog.run_phase(the_apply streams_catalog.process, wanted text, most int) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    unfinished text[] := ARRAY(
        SELECT format('REFERENCES %I.%I(', schema_name, object_name) FROM streams_catalog.load
        WHERE wanted = 'FOREIGN KEY' AND apply_id = the_apply.process_id AND state <> 'DONE'
          AND object_name IS NOT NULL);
BEGIN
    RETURN streams_catalog.run_some(ARRAY(
        SELECT s FROM streams_catalog.owed_statement s
        WHERE apply_id = the_apply.process_id AND phase = wanted AND error_message IS NULL
          AND (phase = 'BEFORE ROWS' OR load_id IS NULL
               OR (SELECT state FROM streams_catalog.load l WHERE l.load_id = s.load_id) = 'DONE')
          AND NOT EXISTS (SELECT FROM unnest(unfinished) AS reference WHERE strpos(statement, reference) > 0)
        ORDER BY statement_id LIMIT most FOR UPDATE));
END
$$;

CREATE FUNCTION streams_catalog.receiver_create_definitions(request jsonb) RETURNS boolean
LANGUAGE streams_admin AS $$
BEGIN
    RETURN streams_catalog.run_phase(streams_catalog.managed_apply(request ->> 'apply_name'), 'BEFORE ROWS', 200);
END
$$;

CREATE FUNCTION streams_catalog.object_exists(address jsonb) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    is_here boolean;
BEGIN
    -- Rolling back frees the look-up's lock.
    is_here := (streams_catalog.find_object(address)).object IS NOT NULL;
    RAISE SQLSTATE '55S99';
EXCEPTION WHEN SQLSTATE '55S99' THEN
    RETURN is_here;
END
$$;

-- An extension is made at the source's version if this server has that, and else at its default one.
CREATE FUNCTION streams_catalog.version_clause(address jsonb, extension jsonb)
RETURNS text STRICT STABLE LANGUAGE sql AS $$
    SELECT format(' VERSION %L', version) FROM pg_available_extension_versions
    WHERE name = address -> 'object_names' ->> 0 AND version = extension ->> 'version'
$$;

-- An ordinary role's function or view must not come to belong to a superuser.
CREATE FUNCTION streams_catalog.check_owners(the_apply streams_catalog.process, roles jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    raised text := (
        SELECT string_agg(quote_ident(name), ', ') FROM jsonb_to_recordset(roles) AS (name text, is_superuser boolean)
        WHERE NOT is_superuser AND streams_catalog.is_superuser(streams_catalog.caller())
          AND streams_catalog.is_superuser(coalesce(to_regrole(quote_ident(name)), streams_catalog.caller()))
          AND name IN (SELECT access ->> 'owner' FROM streams_catalog.owed_statement
                       WHERE apply_id = the_apply.process_id AND statement <> ''));
BEGIN
    IF raised IS NOT NULL THEN
        RAISE undefined_object USING
            MESSAGE = format('these ordinary roles own objects that are to be created, but are superusers here: %s',
                             raised),
            HINT = 'Make them ordinary roles at the destination, or give the link a user that is no superuser.';
    END IF;
END
$$;

-- As for a replicated statement: see set_superuser.
CREATE FUNCTION streams_catalog.with_raised_role(role name, statement text) RETURNS text STABLE LANGUAGE plpgsql AS $$
BEGIN
    IF role IS NULL THEN
        RETURN statement;
    END IF;
    RETURN coalesce((SELECT format('ALTER ROLE %1$I SUPERUSER; %2$s; ALTER ROLE %1$I NOSUPERUSER', role, statement)
                     FROM pg_roles WHERE rolname = role AND NOT (rolsuper OR rolcanlogin)
                                     AND streams_catalog.is_superuser(streams_catalog.caller())), statement);
END
$$;

CREATE TYPE streams_catalog.sent_entry AS (
    address jsonb, statements text[], phase text, named jsonb, access jsonb, extension jsonb, is_anchor boolean,
    is_deferred boolean,
    -- The source's superuser whose rights the statements need.
    superuser name,
    -- If it fails: NULL fails the set-up, REPORTED leaves a finding, and NONE only a line in the log.
    necessity text);

-- Takes what definitions_request gave: makes the roles, and notes the statements for the objects that are missing.
CREATE FUNCTION streams_catalog.receiver_owe_definitions(request jsonb) RETURNS void
LANGUAGE streams_admin AS $$
DECLARE
    the_apply streams_catalog.process := streams_catalog.managed_apply(request ->> 'apply_name');
    me regrole := streams_catalog.caller();
    taken text;
BEGIN
    -- Its worker tries again after this kind of error, and so goes on after the upgrade.
    IF NOT request ? 'roles' THEN
        RAISE cannot_connect_now USING
            MESSAGE = 'waiting for the source''s upgrade: version 1.0 of pg_streams sends no owners and privileges',
            HINT = 'Upgrade pg_streams at the source. The copy then goes on by itself.';
    END IF;
    -- Name clashes are checked first. Otherwise later statements would alter the unrelated object that has the name.
    SELECT string_agg(DISTINCT finding, '; ') INTO taken
    FROM (SELECT address, is_anchor, streams_catalog.name_finding(named) AS finding
          FROM streams_catalog.each_entry(request -> 'entries') AS item,
               jsonb_populate_record(NULL::streams_catalog.sent_entry, item) OFFSET 0) AS entry
    WHERE CASE WHEN finding IS NULL THEN false
               WHEN address ->> 'type' = 'table' THEN NOT streams_catalog.object_exists(address)
                   AND streams_catalog.target_of(
                   the_apply.process_id, (address #>> '{object_names,0}', address #>> '{object_names,1}')) IS NULL
               ELSE is_anchor OR NOT streams_catalog.object_exists(address) END;
    IF taken IS NOT NULL THEN
        RAISE duplicate_object USING MESSAGE = taken, HINT = 'Do so at the destination, and repeat the call.';
    END IF;

    PERFORM streams_catalog.make_roles(request -> 'roles', me);

    -- First, so that the settings hold for what is made, and nobody has a privilege that is to be taken away.
    INSERT INTO streams_catalog.owed_statement (apply_id, phase, statement, access)
    SELECT the_apply.process_id, 'BEFORE ROWS', '', access
    FROM streams_catalog.in_empty_containers((request -> 'containers') || (request -> 'members')) AS access
    WHERE streams_catalog.object_exists(access -> 'address');

    WITH entry AS MATERIALIZED (
        SELECT sent.*, ordinality FROM streams_catalog.each_entry(request -> 'entries') WITH ORDINALITY AS items (item),
               jsonb_populate_record(NULL::streams_catalog.sent_entry, item) AS sent
    ), missing AS MATERIALIZED (
        SELECT address, load_id FROM (SELECT DISTINCT address FROM entry) AS anchor
        LEFT JOIN streams_catalog.load l ON l.apply_id = the_apply.process_id AND address ->> 'type' = 'table'
            AND (schema_name, object_name) = (address #>> '{object_names,0}', address #>> '{object_names,1}')
        WHERE NOT streams_catalog.object_exists(address) AND (load_id IS NULL OR streams_catalog.target_of(l) IS NULL)
    ), part AS MATERIALIZED (
        SELECT *, unnest(statements) AS statement, generate_subscripts(statements, 1) AS place
        FROM entry JOIN missing USING (address))
    INSERT INTO streams_catalog.owed_statement
        (apply_id, load_id, phase, statement, is_optional, named, access, run_as, reported_address)
    SELECT the_apply.process_id, CASE WHEN is_deferred IS NULL OR phase <> 'AFTER ROWS' THEN load_id END, phase,
           streams_catalog.with_raised_role(superuser,
                                            concat(statement, streams_catalog.version_clause(address, extension))),
           necessity IS NOT NULL, named,
           CASE place WHEN 1 THEN access END,
           (SELECT oid FROM pg_roles WHERE rolname = (extension ->> 'owner')::name AND oid <> me
                                       AND streams_catalog.can_become(me, oid)),
           CASE WHEN necessity = 'REPORTED' AND place = 1 THEN address END
    FROM part
    WHERE statement NOT IN (SELECT statement FROM streams_catalog.owed_statement WHERE apply_id = the_apply.process_id)
    ORDER BY ordinality, place;

    INSERT INTO streams_catalog.owed_statement (apply_id, phase, statement, access)
    SELECT the_apply.process_id, 'BEFORE ROWS', '', access FROM jsonb_array_elements(request -> 'members') AS access
    WHERE access ->> 'extension' NOT IN (SELECT extname FROM pg_extension);

    PERFORM streams_catalog.check_owners(the_apply, request -> 'roles');
END
$$;

-- A new table has no statistics, and the planner would go without until autovacuum comes by. Analysing a partitioned
-- table locks all its partitions at once, so one that has many is analysed by partition only.
CREATE FUNCTION streams_catalog.owe_statistics(the_load streams_catalog.load) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    target regclass := streams_catalog.target_of(the_load);
    filled oid[] := streams_catalog.nonempty_leaves(target);
    is_wide boolean := (SELECT count(*) FROM streams_catalog.table_tree(target)) > 500;
BEGIN
    INSERT INTO streams_catalog.owed_statement (apply_id, load_id, phase, statement, is_optional)
    SELECT DISTINCT the_load.apply_id, the_load.load_id, 'AFTER ROWS',
           'ANALYZE ' || CASE WHEN is_wide THEN leaf::regclass ELSE target END, true
    FROM unnest(filled) AS leaf;
END
$$;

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
