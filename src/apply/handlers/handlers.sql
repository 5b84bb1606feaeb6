-- The apply_adm package: DML, error, DDL and precommit handlers.

-- Functions go by name, which survives pg_dump, pg_upgrade and making the function again.
CREATE TABLE streams_catalog.handler (
    -- NULL for every apply.
    process_id int REFERENCES streams_catalog.apply ON DELETE CASCADE,
    schema_name text,
    object_name text,
    operation_name text NOT NULL CHECK ((operation_name IN ('DDL', 'PRECOMMIT')) = (object_name IS NULL)),
    function_schema text NOT NULL,
    function_name text NOT NULL,
    function_owner regrole NOT NULL,
    is_error_handler boolean NOT NULL,
    assembles_lobs boolean NOT NULL,
    set_by regrole NOT NULL,
    UNIQUE NULLS NOT DISTINCT (process_id, schema_name, object_name, operation_name)
);
CREATE TRIGGER announce_change AFTER INSERT OR DELETE OR UPDATE ON streams_catalog.handler
    FOR EACH ROW EXECUTE FUNCTION streams_catalog.announce_change();

CREATE FUNCTION streams_catalog.path_schemas(role regrole, search_path text, OUT schema_id oid, OUT place int)
    RETURNS SETOF record STABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION streams_catalog.can_become(member oid, target oid) RETURNS boolean STABLE LANGUAGE sql AS $$
    SELECT pg_has_role(member, target,
                       CASE WHEN current_setting('server_version_num')::int >= 160000 THEN 'SET' ELSE 'MEMBER' END)
$$;

-- The function that [schema.]name means to the caller. It must take these types and return that one. An argument
-- list after the name is passed over.
CREATE FUNCTION streams_catalog.find_handler_function(
    argument text, parameter text, types regtype[], result regtype DEFAULT 'void')
RETURNS pg_proc LANGUAGE plpgsql AS $$
DECLARE
    parts text[] := streams_catalog.identifiers(
        regexp_replace(argument, '\([^"]*\)\s*$', ''), parameter, 2, 'one [schema.]function');
    signature text := format('(%s) RETURNS %s', array_to_string(types, ', '), result);
    candidate pg_proc;
BEGIN
    SELECT p.* INTO candidate
    FROM pg_proc p
    JOIN pg_namespace n ON n.oid = p.pronamespace
    LEFT JOIN streams_catalog.path_schemas(streams_catalog.caller(), streams_catalog.caller_search_path())
        ON schema_id = n.oid
    WHERE p.proname = parts[cardinality(parts)] AND n.oid <> pg_my_temp_schema() AND NOT pg_is_other_temp_schema(n.oid)
      AND CASE cardinality(parts) WHEN 2 THEN n.nspname = parts[1] ELSE place IS NOT NULL END
    ORDER BY ARRAY(SELECT unnest(p.proargtypes)::regtype) = types DESC, place;
    IF NOT FOUND THEN
        RAISE undefined_function USING
            MESSAGE = format('function %s does not exist', array_to_string(parts, '.')),
            HINT = format('Create it first, as %s.', signature);
    ELSIF ARRAY(SELECT unnest(candidate.proargtypes)::regtype) <> types OR candidate.prokind <> 'f'
          OR candidate.prorettype <> result OR candidate.proretset THEN
        RAISE invalid_function_definition USING
            MESSAGE = format('%s cannot be this kind of handler', candidate.oid::regprocedure),
            HINT = format('It must be a function %s.', signature);
    END IF;
    RETURN candidate;
END
$$;

-- Fills a handler's slot, or empties it if no function is named. The caller has checked who may do so.
CREATE FUNCTION streams_catalog.set_handler(
    apply_id int, target streams_catalog.scope, operation text, argument text, parameter text, types regtype[],
    is_for_errors boolean, assembles boolean)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    LOCK streams_catalog.handler IN SHARE ROW EXCLUSIVE MODE;
    DELETE FROM streams_catalog.handler
    WHERE (process_id, schema_name, object_name, operation_name)
          IS NOT DISTINCT FROM (apply_id, target.schema_name, target.object_name, operation);
    IF argument !~ '^\s*$' THEN
        INSERT INTO streams_catalog.handler
        SELECT apply_id, target.schema_name, target.object_name, operation, n.nspname, f.proname, f.proowner,
               is_for_errors, assembles, streams_catalog.caller()
        FROM streams_catalog.find_handler_function(argument, parameter, types) AS f
        JOIN pg_namespace n ON n.oid = f.pronamespace;
    END IF;
END
$$;

-- Sets or removes an apply's DDL or PRECOMMIT handler, or leaves it as it is.
CREATE FUNCTION streams_catalog.alter_apply_handler(apply_id int, kind text, argument text, removes boolean)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    parameter text := lower(kind) || '_handler';
    is_given boolean := argument !~ '^\s*$';
BEGIN
    PERFORM streams_catalog.refuse_with_removal(is_given, removes, parameter);
    IF is_given OR removes THEN
        PERFORM streams_catalog.set_handler(
            apply_id, streams_catalog.global_scope(), kind, argument, parameter,
            CASE kind WHEN 'DDL' THEN '{streams.lcr}' ELSE '{pg_lsn}' END::regtype[], false, false);
    END IF;
END
$$;

CREATE FUNCTION apply_adm.set_dml_handler(
    object_name text, object_type text, operation_name text, error_handler boolean DEFAULT false,
    user_procedure text DEFAULT NULL, apply_database_link text DEFAULT NULL, apply_name text DEFAULT NULL,
    assemble_lobs boolean DEFAULT true)
RETURNS void LANGUAGE streams_admin AS $$
DECLARE
    target streams_catalog.scope := streams_catalog.table_scope(object_name, 'object_name');
    operation text := streams_catalog.choice(
        operation_name, 'operation_name', '{INSERT,UPDATE,DELETE,TRUNCATE,LOB_UPDATE,DEFAULT}');
    apply_id int;
BEGIN
    PERFORM streams_catalog.choice(object_type, 'object_type', '{TABLE}');
    PERFORM streams_catalog.refuse_far_code(apply_database_link ~ '\S', 'a handler');
    PERFORM streams_catalog.refuse_unsupported(
        error_handler AND operation = 'TRUNCATE', 'an error handler for TRUNCATE');
    IF streams_catalog.streams_name(apply_name) IS NOT NULL THEN
        apply_id := (streams_catalog.own_process('APPLY', apply_name)).process_id;
    END IF;
    -- An apply that is made later asks, when it meets the handler, whether whoever set it can become its user.
    PERFORM streams_catalog.check_manages(p), streams_catalog.check_may_act_as(p.run_as)
    FROM streams_catalog.process p JOIN streams_catalog.local_apply USING (process_id)
    WHERE process_id = coalesce(apply_id, process_id);
    IF operation = 'LOB_UPDATE' THEN
        PERFORM streams_catalog.note_ignored(
            true, 'a handler for LOB_UPDATE', 'large values arrive whole, with their INSERT or UPDATE');
        RETURN;
    END IF;
    PERFORM streams_catalog.set_handler(
        apply_id, target, operation, user_procedure, 'user_procedure',
        CASE WHEN error_handler THEN '{streams.lcr,text,text}' ELSE '{streams.lcr}' END::regtype[],
        error_handler IS TRUE, assemble_lobs IS NOT FALSE);
END
$$;
COMMENT ON FUNCTION apply_adm.set_dml_handler IS
    'Has a function take a table''s changes in place of the apply, or those that fail; NULL removes it';

CREATE FUNCTION streams.execute_lcr(lcr streams.lcr, conflict_resolution boolean DEFAULT true) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION streams.execute_lcr IS 'Applies one LCR as an apply would, with the caller''s rights to its table';
