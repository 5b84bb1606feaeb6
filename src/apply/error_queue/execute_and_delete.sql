-- The apply_adm package: the error queue. A queued transaction belongs to those who manage its apply.

CREATE FUNCTION streams_catalog.retry_error(error_id bigint, run_as regrole, user_procedure oid) RETURNS void
    STRICT LANGUAGE c AS 'MODULE_PATHNAME';
CREATE FUNCTION streams_catalog.read_error_message(error_id bigint, message_number bigint) RETURNS streams.lcr
    STRICT LANGUAGE c AS 'MODULE_PATHNAME';
CREATE FUNCTION streams_catalog.has_pending_triggers(relation oid) RETURNS boolean
    STRICT LANGUAGE c AS 'MODULE_PATHNAME';

CREATE VIEW streams_catalog.owned_error AS
SELECT apply_error.*, process.name AS apply_name, run_as, process.owner, queue.name AS queue_name,
       queue.owner AS queue_owner
FROM streams_catalog.apply_error
JOIN streams_catalog.process USING (process_id)
JOIN streams_catalog.queue USING (queue_id);

CREATE FUNCTION streams_catalog.owns_error(role regrole, apply_owner regrole, queue_owner regrole) RETURNS boolean
STABLE LANGUAGE sql RETURN pg_has_role(role, apply_owner, 'USAGE') OR pg_has_role(role, queue_owner, 'USAGE');

-- With the lock, the second of two calls for one transaction waits, and then finds it gone.
CREATE FUNCTION streams_catalog.lock_error(error streams_catalog.owned_error) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM streams_catalog.apply_error WHERE error_id = error.error_id FOR UPDATE;
    RETURN FOUND;
END
$$;

CREATE FUNCTION streams_catalog.own_error(argument text, is_locked boolean) RETURNS streams_catalog.owned_error
LANGUAGE plpgsql AS $$
DECLARE
    wanted bigint := substring(streams_catalog.required(argument, 'local_transaction_id')
                               FROM '^[\s"]*([0-9]{1,18})[\s"]*$');
    result streams_catalog.owned_error;
BEGIN
    SELECT * INTO result FROM streams_catalog.owned_error WHERE error_id = wanted;
    IF FOUND THEN
        PERFORM streams_catalog.check_manages(p) FROM streams_catalog.process p WHERE process_id = result.process_id;
        IF NOT is_locked OR streams_catalog.lock_error(result) THEN
            RETURN result;
        END IF;
    END IF;
    RAISE undefined_object USING
        MESSAGE = format('transaction %L is not in the error queue', argument),
        HINT = 'Pass a local_transaction_id of dba_apply_error.';
END
$$;

-- In the order to execute them. No name stands for every apply that the caller owns.
CREATE FUNCTION streams_catalog.own_errors(argument text) RETURNS SETOF streams_catalog.owned_error
LANGUAGE plpgsql AS $$
DECLARE
    wanted text := streams_catalog.streams_name(argument);
BEGIN
    -- own_process gives the right errors, but its lock would keep the apply from being stopped during a long retry. So
    -- it is called only to raise one.
    IF wanted IS NOT NULL AND NOT EXISTS (
        SELECT FROM streams_catalog.process p JOIN streams_catalog.queue q USING (queue_id)
        WHERE streams_type = 'APPLY' AND p.name = wanted
          AND streams_catalog.owns_error(streams_catalog.caller(), p.owner, q.owner))
    THEN
        PERFORM streams_catalog.own_process('APPLY', argument);
    END IF;
    RETURN QUERY
    SELECT * FROM streams_catalog.owned_error
    WHERE apply_name = coalesce(wanted, apply_name)
      AND streams_catalog.owns_error(streams_catalog.caller(), owner, queue_owner)
    ORDER BY error_id;
END
$$;

CREATE FUNCTION streams_catalog.check_ready_to_retry() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
        RAISE invalid_transaction_state USING
            MESSAGE = 'an error can be executed only at isolation level READ COMMITTED',
            HINT = 'Call it after BEGIN ISOLATION LEVEL READ COMMITTED.';
    END IF;
    -- A retry fires all deferred triggers, as the owners of its tables, and the caller's must not be among them.
    IF EXISTS (SELECT FROM pg_locks WHERE pid = pg_backend_pid() AND streams_catalog.has_pending_triggers(relation))
    THEN
        RAISE invalid_transaction_state USING
            MESSAGE = 'an error cannot be executed in a transaction that has pending trigger events',
            HINT = 'Commit first.';
    END IF;
    -- Temporary objects are found whatever the search_path. Through them, the caller's code could run as the owner of a
    -- table.
    IF EXISTS (SELECT FROM pg_depend WHERE refclassid = 'pg_namespace'::regclass AND refobjid = pg_my_temp_schema())
       AND NOT (SELECT rolsuper FROM pg_roles WHERE oid = streams_catalog.caller()) THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'only a superuser may execute an error in a session that has temporary objects',
            HINT = 'Run DISCARD TEMP first, or use a new connection.';
    END IF;
END
$$;

CREATE FUNCTION streams_catalog.execute_error(error streams_catalog.owned_error, as_caller boolean, mender oid)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM streams_catalog.refuse_for_remote(
        as_caller AND streams_catalog.is_remote(error.process_id), 'execute_as_user',
                                              'It writes as its link''s user.');
    PERFORM streams_catalog.retry_error(
        error.error_id, CASE WHEN as_caller THEN streams_catalog.caller() ELSE error.run_as END, mender);
    PERFORM streams_catalog.note_late_write(error.process_id, error.commit_scn);
    PERFORM streams_catalog.remove_error(error.error_id);
    -- A retry notes its tables' route as the apply does, but the lane may be gone.
    DELETE FROM streams_catalog.table_route
    WHERE lane_id = error.lane_id AND NOT EXISTS (SELECT FROM streams_catalog.lane WHERE lane_id = error.lane_id);
END
$$;

CREATE FUNCTION streams_catalog.find_user_procedure(argument text, run_as regrole) RETURNS oid LANGUAGE plpgsql AS $$
DECLARE
    result oid :=
        (streams_catalog.find_handler_function(argument, 'user_procedure', '{streams.lcr,int}', 'streams.lcr')).oid;
BEGIN
    IF NOT has_function_privilege(run_as, result, 'EXECUTE') THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('role %s lacks the EXECUTE privilege on function %s', run_as, result::regprocedure),
            HINT = 'Grant it, or pass execute_as_user => true.';
    END IF;
    RETURN result;
END
$$;

CREATE FUNCTION apply_adm.execute_error(
    local_transaction_id text, execute_as_user boolean DEFAULT false, user_procedure text DEFAULT NULL)
RETURNS void LANGUAGE streams_admin AS $$
DECLARE
    error streams_catalog.owned_error := streams_catalog.own_error(local_transaction_id, is_locked => true);
    ahead bigint := streams_catalog.error_ahead_of(error.error_id);
    retry_user regrole := CASE WHEN execute_as_user THEN streams_catalog.caller() ELSE error.run_as END;
    mender oid := 0;
BEGIN
    PERFORM streams_catalog.check_ready_to_retry();
    IF user_procedure !~ '^\s*$' THEN
        PERFORM streams_catalog.check_may_act_as(retry_user);
        mender := streams_catalog.find_user_procedure(user_procedure, retry_user);
    END IF;
    IF ahead IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('transaction %s is queued behind transaction %s, which touches the same rows',
                             error.error_id, ahead),
            HINT = 'Execute or delete that transaction first; apply_adm.execute_all_errors takes them in order.';
    END IF;
    PERFORM streams_catalog.execute_error(error, execute_as_user, mender);
END
$$;
COMMENT ON FUNCTION apply_adm.execute_error IS
    'Applies a transaction of the error queue and removes it; a user procedure may fix or skip each LCR';

CREATE FUNCTION apply_adm.execute_all_errors(apply_name text DEFAULT NULL, execute_as_user boolean DEFAULT false)
RETURNS void LANGUAGE streams_admin AS $$
DECLARE
    error streams_catalog.owned_error;
BEGIN
    PERFORM streams_catalog.check_ready_to_retry();
    FOR error IN SELECT * FROM streams_catalog.own_errors(apply_name) LOOP
        IF streams_catalog.lock_error(error) THEN
            PERFORM streams_catalog.execute_error(error, execute_as_user, 0);
        END IF;
    END LOOP;
END
$$;
COMMENT ON FUNCTION apply_adm.execute_all_errors IS
    'Applies the queued transactions of one apply or of all, in commit order; if one fails, it applies none';

CREATE FUNCTION apply_adm.delete_error(local_transaction_id text) RETURNS void LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.delete_error(streams_catalog.own_error(local_transaction_id, is_locked => true));
END
$$;
COMMENT ON FUNCTION apply_adm.delete_error IS 'Removes a transaction from the error queue without applying it';

CREATE FUNCTION apply_adm.delete_all_errors(apply_name text DEFAULT NULL) RETURNS void LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.delete_error(error) FROM streams_catalog.own_errors(apply_name) AS error
    WHERE streams_catalog.lock_error(error);
END
$$;
COMMENT ON FUNCTION apply_adm.delete_all_errors IS 'Removes the queued transactions of one apply or of all, unapplied';

CREATE FUNCTION apply_adm.get_error_message(message_number bigint, local_transaction_id text) RETURNS streams.lcr
LANGUAGE streams_admin AS $$
DECLARE
    error streams_catalog.owned_error := streams_catalog.own_error(local_transaction_id, is_locked => false);
BEGIN
    IF streams_catalog.required(message_number, 'message_number') NOT BETWEEN 1 AND error.message_count THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('transaction %s has no message %s', error.error_id, message_number),
            HINT = format('Its messages are numbered from 1 to %s.', error.message_count);
    END IF;
    RETURN streams_catalog.read_error_message(error.error_id, message_number);
END
$$;
COMMENT ON FUNCTION apply_adm.get_error_message IS 'Returns one LCR of a transaction in the error queue';
