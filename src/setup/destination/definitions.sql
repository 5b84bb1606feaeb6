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

-- A statement that fails is kept with its error, unless it is optional or its object is there already.
CREATE FUNCTION streams_catalog.run_owed(owed streams_catalog.owed_statement) RETURNS void
SET check_function_bodies = off LANGUAGE plpgsql AS $$
DECLARE
    detail text;
    failure text;
BEGIN
    BEGIN
        PERFORM streams_catalog.execute_as(streams_catalog.caller(), owed.statement);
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
    END IF;
    DELETE FROM streams_catalog.owed_statement WHERE statement_id = owed.statement_id;
END
$$;

-- Runs the next statements of a phase, few enough for one transaction's locks. False if there are none. A table's
-- load runs its own statements after the rows, and a foreign key waits for its table.
CREATE FUNCTION streams_catalog.run_phase(the_apply streams_catalog.process, wanted text, most int) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM streams_catalog.run_owed(owed) FROM (
        SELECT s AS owed FROM streams_catalog.owed_statement s LEFT JOIN streams_catalog.load USING (load_id)
        WHERE s.apply_id = the_apply.process_id AND phase = wanted AND error_message IS NULL
          AND (phase = 'BEFORE ROWS' OR load_id IS NULL OR state = 'DONE')
          AND (phase <> 'FOREIGN KEY' OR NOT EXISTS (
              SELECT FROM streams_catalog.load other
              WHERE other.apply_id = the_apply.process_id AND other.state <> 'DONE' AND strpos(
                  statement, format('REFERENCES %I.%I(', coalesce(other.schema_name, '?'),
                                    coalesce(other.object_name, '?'))) > 0))
        ORDER BY statement_id LIMIT most FOR UPDATE OF s) AS next;
    RETURN FOUND;
END
$$;

CREATE FUNCTION streams_catalog.receiver_create_definitions(request jsonb) RETURNS boolean
LANGUAGE streams_admin AS $$
BEGIN
    RETURN streams_catalog.run_phase(streams_catalog.managed_apply(request ->> 'apply_name'), 'BEFORE ROWS', 200);
END
$$;

CREATE FUNCTION streams_catalog.object_exists(kind text, names text[], arguments text[]) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    IF kind IN ('table', 'view', 'materialized view', 'sequence') THEN
        RETURN to_regclass(format('%I.%I', names[1], names[2])) IS NOT NULL;
    END IF;
    PERFORM pg_get_object_address(kind, names, arguments);
    RETURN true;
EXCEPTION WHEN undefined_object OR undefined_function OR undefined_table OR invalid_schema_name THEN
    RETURN false;
END
$$;

-- Takes what wanted_definitions gave, and notes the statements for the objects that are missing.
CREATE FUNCTION streams_catalog.receiver_owe_definitions(request jsonb) RETURNS void LANGUAGE streams_admin AS $$
DECLARE
    the_apply streams_catalog.process := streams_catalog.managed_apply(request ->> 'apply_name');
    missing text;
    taken text;
BEGIN
    -- Before anything runs, since the later statements about such a name would change what has it.
    SELECT string_agg(DISTINCT finding, '; ') INTO taken
    FROM jsonb_to_recordset(request -> 'entries')
             AS entry (type text, object_names text[], object_args text[], named jsonb, is_anchor boolean),
         streams_catalog.name_finding(named) AS finding
    WHERE CASE WHEN finding IS NULL THEN false
               WHEN type = 'table' THEN NOT streams_catalog.object_exists(type, object_names, object_args)
                   AND streams_catalog.target_of(the_apply.process_id, (object_names[1], object_names[2])) IS NULL
               ELSE is_anchor OR NOT streams_catalog.object_exists(type, object_names, object_args) END;
    IF taken IS NOT NULL THEN
        RAISE duplicate_object USING MESSAGE = taken, HINT = 'Do so at the destination, and repeat the call.';
    END IF;

    INSERT INTO streams_catalog.owed_statement (apply_id, load_id, phase, statement, is_optional, named)
    SELECT the_apply.process_id, load_id, entry.phase, part.statement,
           entry.is_optional IS TRUE OR part.statement ~ '^ALTER [^;]* OWNER TO [^;]*$', entry.named
    FROM ROWS FROM (jsonb_to_recordset(request -> 'entries') AS (
             type text, object_names text[], object_args text[], statements text[], phase text, is_optional boolean,
             named jsonb))
         WITH ORDINALITY AS entry
    LEFT JOIN streams_catalog.load l ON l.apply_id = the_apply.process_id AND entry.type = 'table'
                                      AND (schema_name, object_name) = (object_names[1], object_names[2]),
         unnest(entry.statements) WITH ORDINALITY AS part (statement, ordinality)
    WHERE NOT streams_catalog.object_exists(entry.type, object_names, object_args)
      AND (load_id IS NULL OR streams_catalog.target_of(l) IS NULL)
      AND NOT EXISTS (SELECT FROM streams_catalog.owed_statement s
                      WHERE (s.apply_id, s.statement) = (the_apply.process_id, part.statement))
    ORDER BY entry.ordinality, part.ordinality;

    -- An ordinary role's function or view must not come to belong to a superuser.
    SELECT string_agg(role, ', ') INTO missing FROM jsonb_array_elements_text(request -> 'ordinary_roles') AS role
    WHERE (SELECT rolsuper FROM pg_roles WHERE oid = coalesce(to_regrole(role), streams_catalog.caller()))
      AND (SELECT rolsuper FROM pg_roles WHERE oid = streams_catalog.caller())
      AND EXISTS (SELECT FROM streams_catalog.owed_statement
                  WHERE apply_id = the_apply.process_id AND right(statement, length(role) + 10) = ' OWNER TO ' || role);
    IF missing IS NOT NULL THEN
        RAISE undefined_object USING
            MESSAGE = format('these ordinary roles own objects that are to be created, but are superusers or do not '
                             'exist here: %s', missing),
            HINT = 'Make them ordinary roles at the destination, or give the link a user that is no superuser.';
    END IF;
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
        WHERE indrelid = target AND t.relkind = 'r' AND pg_has_role(me, t.relowner, 'USAGE')
          AND has_schema_privilege(me, t.relnamespace, 'CREATE')
          AND indisvalid AND NOT (indisreplident OR indisclustered OR i.relispartition)
          AND i.reltablespace = 0 AND i.reloptions IS NULL AND current_setting('default_tablespace') = ''
          AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = indexrelid AND attstattarget >= 0)
          AND NOT EXISTS (SELECT FROM pg_description
                          WHERE (classoid, objoid) IN ((i.tableoid, i.oid), (k.tableoid, k.oid)))
          AND NOT EXISTS (SELECT FROM pg_depend WHERE deptype = 'n'
                          AND (refclassid, refobjid) IN ((i.tableoid, i.oid), (k.tableoid, k.oid)))
          -- A table that is published or captured here must not be without its key.
          AND NOT (indisprimary AND EXISTS (SELECT FROM streams_catalog.capture))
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
