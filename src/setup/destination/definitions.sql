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

-- An object gets its owner and grants in the transaction that makes it, so it is never more open than at the source.
-- Returns the "failure", unless the object is there already, and the statements that are "undone" for its access.
CREATE FUNCTION streams_catalog.try_definition(statement text, run_as regrole, access jsonb, named jsonb) RETURNS jsonb
SET check_function_bodies = off LANGUAGE plpgsql AS $$
DECLARE
    me regrole := streams_catalog.caller();
    detail text;
BEGIN
    IF statement <> '' AND (run_as IS NULL OR streams_catalog.try_as(run_as, statement) IS NOT NULL) THEN
        PERFORM streams_catalog.define_as(me, statement);
    END IF;
    IF access IS NULL THEN
        RETURN '{}';
    END IF;
    RETURN (SELECT jsonb_build_object('actor', me::oid, 'undone', array_agg(streams_catalog.step_text(step))::text)
            FROM unnest(streams_catalog.take_access(access, me)) AS step);
EXCEPTION
    WHEN transaction_rollback OR insufficient_resources OR lock_not_available THEN RAISE;
    WHEN duplicate_object OR duplicate_table OR duplicate_function OR duplicate_schema THEN
        RETURN jsonb_build_object('failure', streams_catalog.name_finding(named));
    WHEN OTHERS THEN
        GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
        RETURN jsonb_build_object('failure', concat_ws(E'\n', SQLERRM, 'DETAIL: ' || nullif(detail, '')));
END
$$;

-- A statement that fails is kept with its error, unless it is optional. What the link's user could not do is noted.
CREATE FUNCTION streams_catalog.run_owed(owed streams_catalog.owed_statement) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    receipt text := 'statement ' || owed.statement_id;
    outcome jsonb;
    failure text;
BEGIN
    IF streams_catalog.is_remote(owed.apply_id) THEN
        outcome := streams_catalog.write_target(
            owed.apply_id, 'SELECT streams_catalog.try_definition($1, $2::oid, $3::jsonb, $4::jsonb)',
            CASE WHEN streams_catalog.take_receipt(owed.apply_id, receipt) IS NULL THEN owed.statement ELSE '' END,
            owed.run_as::oid::text, owed.access::text, owed.named::text);
        PERFORM streams_catalog.forget_postponed_key(owed) WHERE outcome ->> 'failure' IS NULL;
    ELSE
        outcome := streams_catalog.try_definition(owed.statement, owed.run_as, owed.access, owed.named);
    END IF;
    failure := outcome ->> 'failure';
    IF outcome ->> 'undone' IS NOT NULL THEN
        INSERT INTO streams_catalog.undone_definition (apply_id, actor, address, access, statements)
        VALUES (owed.apply_id, (outcome ->> 'actor')::oid, owed.access -> 'address', owed.access,
                (outcome ->> 'undone')::text[]);
    ELSIF failure IS NOT NULL AND NOT owed.is_optional THEN
        PERFORM streams_catalog.remove_receipts(owed.apply_id, ARRAY[receipt]);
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
CREATE FUNCTION streams_catalog.check_owners(owners text[], roles jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    raised text := (
        SELECT string_agg(quote_ident(name), ', ') FROM jsonb_to_recordset(roles) AS (name text, is_superuser boolean)
        WHERE NOT is_superuser AND streams_catalog.is_superuser(streams_catalog.caller())
          AND streams_catalog.is_superuser(coalesce(to_regrole(quote_ident(name)), streams_catalog.caller()))
          AND name = ANY (owners));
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

CREATE TYPE streams_catalog.missing_definition AS (
    -- Of the table whose load it belongs to.
    address jsonb,
    phase text, statement text, is_optional boolean, named jsonb, access jsonb, run_as oid, reported_address jsonb);

-- Makes the request's roles, and returns the statements for its objects that are missing, in their order. The tables in
-- `renamed` are there under another name.
CREATE FUNCTION streams_catalog.missing_definitions(request jsonb, renamed jsonb[])
RETURNS SETOF streams_catalog.missing_definition LANGUAGE plpgsql AS $$
DECLARE
    me regrole := streams_catalog.caller();
    taken text;
BEGIN
    -- Name clashes are checked first. Otherwise later statements would alter the unrelated object that has the name.
    SELECT string_agg(DISTINCT finding, '; ') INTO taken
    FROM (SELECT address, is_anchor, streams_catalog.name_finding(named) AS finding
          FROM streams_catalog.each_entry(request -> 'entries') AS item,
               jsonb_populate_record(NULL::streams_catalog.sent_entry, item) OFFSET 0) AS entry
    WHERE CASE WHEN finding IS NULL THEN false
               WHEN address ->> 'type' = 'table' THEN NOT streams_catalog.object_exists(address)
                   AND address -> 'object_names' <> ALL (renamed)
               ELSE is_anchor OR NOT streams_catalog.object_exists(address) END;
    IF taken IS NOT NULL THEN
        RAISE duplicate_object USING MESSAGE = taken, HINT = 'Do so at the destination, and repeat the call.';
    END IF;

    PERFORM streams_catalog.make_roles(request -> 'roles', me);

    -- First, so that the settings hold for what is made, and nobody has a privilege that is to be taken away.
    RETURN QUERY SELECT NULL::jsonb, 'BEFORE ROWS', '', false, NULL::jsonb, access, NULL::oid, NULL::jsonb
    FROM streams_catalog.in_empty_containers((request -> 'containers') || (request -> 'members')) AS access
    WHERE streams_catalog.object_exists(access -> 'address');

    RETURN QUERY
    WITH entry AS MATERIALIZED (
        SELECT sent.*, ordinality FROM streams_catalog.each_entry(request -> 'entries') WITH ORDINALITY AS items (item),
               jsonb_populate_record(NULL::streams_catalog.sent_entry, item) AS sent
    ), missing AS MATERIALIZED (
        SELECT address FROM (SELECT DISTINCT address FROM entry) AS anchor
        WHERE NOT streams_catalog.object_exists(address)
          AND (address ->> 'type' <> 'table' OR address -> 'object_names' <> ALL (renamed))
    ), part AS MATERIALIZED (
        SELECT *, unnest(statements) AS statement, generate_subscripts(statements, 1) AS place
        FROM entry JOIN missing USING (address))
    SELECT CASE WHEN address ->> 'type' = 'table' AND (is_deferred IS NULL OR phase <> 'AFTER ROWS')
        THEN address END, phase,
           streams_catalog.with_raised_role(superuser,
                                            concat(statement, streams_catalog.version_clause(address, extension))),
           necessity IS NOT NULL, named,
           CASE place WHEN 1 THEN access END,
           (SELECT oid FROM pg_roles WHERE rolname = (extension ->> 'owner')::name AND oid <> me
                                       AND streams_catalog.can_become(me, oid)),
           CASE WHEN necessity = 'REPORTED' AND place = 1 THEN address END
    FROM part ORDER BY ordinality, place;

    RETURN QUERY SELECT NULL::jsonb, 'BEFORE ROWS', '', false, NULL::jsonb, access, NULL::oid, NULL::jsonb
    FROM jsonb_array_elements(request -> 'members') AS access
    WHERE access ->> 'extension' NOT IN (SELECT extname FROM pg_extension);
END
$$;

-- Takes what definitions_request gave, and notes the statements that are to be run.
CREATE FUNCTION streams_catalog.receiver_owe_definitions(request jsonb) RETURNS void
LANGUAGE streams_admin AS $$
DECLARE
    the_apply streams_catalog.process := streams_catalog.managed_apply(request ->> 'apply_name');
    is_remote boolean := streams_catalog.is_remote(the_apply.process_id);
    renamed jsonb[] := ARRAY(
        SELECT jsonb_build_array(schema_name, object_name) FROM streams_catalog.load l
        WHERE apply_id = the_apply.process_id AND CASE WHEN EXISTS (TABLE streams_catalog.transformation)
                                                       THEN streams_catalog.target_id(l) IS NOT NULL END);
    far_answer json;
BEGIN
    -- Its worker tries again after this kind of error, and so goes on after the upgrade.
    IF NOT request ? 'roles' THEN
        RAISE cannot_connect_now USING
            MESSAGE = 'waiting for the source''s upgrade: version 1.0 of pg_streams sends no owners and privileges',
            HINT = 'Upgrade pg_streams at the source. The copy then goes on by itself.';
    ELSIF is_remote THEN
        far_answer := streams_catalog.write_target(
            the_apply.process_id,
            'SELECT json_agg(d) FROM streams_catalog.missing_definitions($1::jsonb, $2::jsonb[]) AS d',
            request::text, renamed::text);
    END IF;
    INSERT INTO streams_catalog.owed_statement
        (apply_id, load_id, phase, statement, is_optional, named, access, run_as, reported_address)
    SELECT the_apply.process_id, load_id, phase, statement, is_optional, named, access, run_as, reported_address
    FROM (SELECT * FROM streams_catalog.missing_definitions(request, renamed) WITH ORDINALITY WHERE NOT is_remote
          UNION ALL
          SELECT *
          FROM json_populate_recordset(NULL::streams_catalog.missing_definition, far_answer) WITH ORDINALITY) AS missing
    LEFT JOIN streams_catalog.load ON apply_id = the_apply.process_id
        AND (schema_name, object_name) = (address #>> '{object_names,0}', address #>> '{object_names,1}')
    WHERE statement = ''
       OR statement NOT IN (SELECT statement FROM streams_catalog.owed_statement WHERE apply_id = the_apply.process_id)
    ORDER BY ordinality;

    PERFORM streams_catalog.ask_target(
        the_apply.process_id, 'SELECT streams_catalog.check_owners($1::text[], $2::jsonb)',
        ARRAY(SELECT DISTINCT access ->> 'owner' FROM streams_catalog.owed_statement
              WHERE apply_id = the_apply.process_id AND statement <> '')::text, request ->> 'roles');
END
$$;

-- A new table has no statistics, and the planner would go without until autovacuum comes by. Analysing a partitioned
-- table locks all its partitions at once, so one that has many is analysed by partition only.
CREATE FUNCTION streams_catalog.tables_to_analyze(target oid) RETURNS text[] LANGUAGE sql AS $$
    SELECT ARRAY(SELECT DISTINCT CASE WHEN is_wide THEN leaf ELSE target END::regclass::text
                 FROM unnest(streams_catalog.nonempty_leaves(target)) AS leaf)
    FROM (SELECT count(*) > 500 FROM streams_catalog.table_tree(target)) AS tree (is_wide)
$$;

CREATE FUNCTION streams_catalog.owe_statistics(the_load streams_catalog.load) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO streams_catalog.owed_statement (apply_id, load_id, phase, statement, is_optional)
    SELECT the_load.apply_id, the_load.load_id, 'AFTER ROWS', 'ANALYZE ' || name, true
    FROM unnest(streams_catalog.ask_target(the_load.apply_id, 'SELECT streams_catalog.tables_to_analyze($1::oid)',
                                           streams_catalog.target_id(the_load)::text)::text[]) AS name;
END
$$;
