-- At the source: what the instantiation worker reads and records as it carries out an operation.

CREATE FUNCTION streams_catalog.next_transaction() RETURNS xid LANGUAGE c AS 'MODULE_PATHNAME';

-- The oldest open transaction, of any database, that got its ID before the bound; NULL if there is none.
CREATE FUNCTION streams_catalog.transaction_before(bound xid) RETURNS text LANGUAGE sql AS $$
    SELECT coalesce('prepared transaction ' || quote_literal(gid),
                    format('transaction %s of process %s', transactionid, pid))
    FROM pg_locks LEFT JOIN pg_prepared_xacts ON transaction = transactionid
    WHERE locktype = 'transactionid' AND granted AND mode = 'ExclusiveLock' AND age(transactionid) > age(bound)
    ORDER BY age(transactionid) DESC LIMIT 1
$$;

-- What a destination's copy cannot begin without: a capture's start point, and rules that are in force.
CREATE FUNCTION streams_catalog.start_blocker(for_rules boolean) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    RETURN streams_catalog.scn_blocker(for_rules);
EXCEPTION WHEN object_not_in_prerequisite_state THEN
    RETURN 'a fix, since ' || SQLERRM;
END
$$;

-- The fields that all requests to the destination have.
CREATE FUNCTION streams_catalog.operation_request(wanted int) RETURNS jsonb STABLE LANGUAGE sql AS $$
    SELECT options || jsonb_build_object('source_database', source_database, 'apply_name', apply_name, 'scopes', scopes)
    FROM streams_catalog.operation JOIN streams_catalog.destination USING (propagation_id)
    JOIN streams_catalog.capture ON process_id = capture_id
    WHERE operation_id = wanted
$$;

-- NULL while a repair, or an operation that copies nothing, does not know where its stream starts.
CREATE FUNCTION streams_catalog.preparation_request(wanted int) RETURNS jsonb STABLE LANGUAGE sql AS $$
    SELECT streams_catalog.operation_request(wanted) || jsonb_build_object(
        'scn', CASE mode WHEN 'RESETLOGS' THEN o.scn WHEN 'NONE' THEN greatest(o.scn, first.start_scn) END,
        'large_objects', ARRAY(SELECT oid FROM pg_largeobject_metadata
                               WHERE mode IN ('RESETLOGS', 'NONE')
                                 AND streams_catalog.global_scope() = ANY (scopes))::text,
        'start_scn', first.start_scn,
        'set_up', ARRAY(SELECT streams_catalog.arriving_name(options, s)
                        FROM unnest(streams_catalog.scopes_from(options -> 'set_up')) AS s),
        'other_streams', ARRAY(SELECT stream_id FROM streams_catalog.capture
                               WHERE capture_id NOT IN (process_id, coalesce(parent_id, process_id))),
        'scopes', ARRAY(SELECT streams_catalog.arriving_name(options, s) FROM unnest(scopes) AS s),
        'tables', ARRAY(SELECT streams_catalog.arriving_name(options, (schema_name, object_name))
                        FROM streams_catalog.table_copy WHERE operation_id = wanted))
    FROM streams_catalog.operation o JOIN streams_catalog.destination USING (propagation_id),
         LATERAL (SELECT max(start_scn) AS start_scn
                  FROM streams_catalog.subscription JOIN streams_catalog.lane USING (lane_id)
                  WHERE process_id = propagation_id AND lane.capture_id IS NOT NULL) AS first
    WHERE operation_id = wanted AND (mode <> 'NONE' AND NOT options ? 'is_repair' OR first.start_scn IS NOT NULL)
$$;

-- The caller has locked the destination's row.
CREATE FUNCTION streams_catalog.note_prepared(target int, apply text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE streams_catalog.destination SET apply_name = apply WHERE propagation_id = target;
    UPDATE streams_catalog.destination SET is_paused = false
    WHERE propagation_id = target AND is_paused
      AND NOT EXISTS (SELECT FROM streams_catalog.operation WHERE propagation_id = target AND step = 'PREPARE');
    IF FOUND THEN
        PERFORM streams_catalog.set_status(p, 'ENABLED') FROM streams_catalog.process p WHERE process_id = target;
    END IF;
END
$$;

-- An operation's scopes, and its unfinished tables that a replicated rename has taken out of them.
CREATE FUNCTION streams_catalog.present_scopes(wanted int) RETURNS streams_catalog.scope[] STABLE LANGUAGE sql AS $$
    SELECT scopes || ARRAY(
        SELECT streams_catalog.scope_of(relation) FROM streams_catalog.table_copy
        WHERE operation_id = wanted AND status IN ('PENDING', 'COPYING')
          AND relation IN (SELECT table_id FROM streams_catalog.former_name JOIN pg_class ON oid = table_id))
    FROM streams_catalog.operation WHERE operation_id = wanted
$$;

-- Run in a copy's snapshot: the operation's tables that are still to be copied, the largest first. The first snapshot
-- also adds the tables that have entered the scopes. `relation` is NULL if no table has the name now. What has changed
-- comes before the rest, and must be surveyed together: a table that is made anew takes its old partitions with it.
CREATE FUNCTION streams_catalog.tables_to_copy(
    wanted int, OUT schema_name text, OUT object_name text, OUT relation oid, OUT has_changed boolean)
RETURNS SETOF record STABLE LANGUAGE sql AS $$
    WITH open AS (
        SELECT * FROM streams_catalog.table_copy WHERE operation_id = wanted AND status IN ('PENDING', 'COPYING')
    ), present AS (
        SELECT s.*, copied AS relation, o.scn IS NULL AND copied NOT IN (
            SELECT streams_catalog.tables_in(coalesce(
                CASE WHEN options ? 'is_repair' THEN streams_catalog.scopes_from(options -> 'left_out') END,
                streams_catalog.maintained_scopes(propagation_id, wanted)))) AS is_new
        FROM streams_catalog.operation o,
             streams_catalog.copied_tables(streams_catalog.present_scopes(wanted)) AS copied,
             streams_catalog.scope_of(copied) AS s
        WHERE operation_id = wanted)
    SELECT schema_name, object_name, present.relation, has_lost OR copy_id IS NULL
    FROM open FULL JOIN present USING (schema_name, object_name),
         LATERAL (SELECT copy_id IS NOT NULL AND NOT members <@ ARRAY(
             SELECT oid::regclass FROM streams_catalog.table_tree(present.relation))) AS loss (has_lost)
    WHERE copy_id IS NOT NULL OR present.relation IN (SELECT unnest(members) FROM open) OR is_new AND NOT EXISTS (
        SELECT FROM streams_catalog.table_copy c JOIN streams_catalog.operation o USING (propagation_id)
        WHERE o.operation_id = wanted AND (c.schema_name, c.object_name) = (present.schema_name, present.object_name))
    ORDER BY present.relation IS NULL DESC, has_lost DESC, copy_id IS NULL DESC, pages DESC, copy_id
$$;

-- The TRUNCATEs of a table and its partitions, as the rules of a capture and a propagation leave them. NULL if there is
-- no such table.
CREATE FUNCTION streams_catalog.replaced_rows(capture_id int, propagation_id int, source text, relation oid, scn pg_lsn)
    RETURNS bytea STABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION streams_catalog.load_request(wanted int, scope streams_catalog.scope, relation oid, scn pg_lsn)
RETURNS jsonb STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        SELECT to_jsonb(streams_catalog.arriving_name(options, scope)) || jsonb_build_object(
            'apply_name', apply_name, 'is_replacement', options ? 'is_repair', 'scn', $4,
            'definition', streams_catalog.definition_digest(relation),
            'is_logged', (SELECT bool_and(relpersistence = 'p') FROM streams_catalog.table_tree(relation)),
            'replaced_rows', CASE WHEN mode = 'RESYNC' AND streams_catalog.configuration_filter(relation) IS NULL
                                  THEN streams_catalog.replaced_rows(
                capture_id, propagation_id, streams_catalog.global_name(), relation, $4) END)
        FROM streams_catalog.operation JOIN streams_catalog.destination USING (propagation_id)
        WHERE operation_id = wanted);
END
$$;




-- Once an operation is done.
CREATE FUNCTION streams_catalog.start_following_sequences(finished int) RETURNS void LANGUAGE sql AS $$
    -- Values sent so far may have come before their sequences, or before the apply's rules.
    UPDATE streams_catalog.sequence_job job SET digests = '{}' FROM streams_catalog.operation
    WHERE operation_id = finished AND job.process_id = propagation_id;
    -- Only the first operation turns following on, so that a later one does not undo the user's choice.
    SELECT streams_catalog.follow_sequences(propagation_id, NOT is_two_way AND NOT options ? 'defers_sequences')
    FROM streams_catalog.operation o,
         LATERAL (SELECT (options -> 'bi_directional')::boolean OR options ? 'is_way_back') AS kind (is_two_way)
    WHERE operation_id = finished AND mode <> 'RESYNC' AND (is_two_way OR NOT EXISTS (
        SELECT FROM streams_catalog.operation
        WHERE propagation_id = o.propagation_id AND step = 'DONE' AND operation_id <> finished));
$$;

-- True if the worker had nothing left to do, and is gone.
CREATE FUNCTION streams_catalog.retire_worker(worker int) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    UPDATE streams_catalog.destination SET waiting_for = NULL WHERE worker_id = worker;
    DELETE FROM streams_catalog.process
    WHERE process_id = worker AND NOT EXISTS (
        SELECT FROM streams_catalog.operation JOIN streams_catalog.destination USING (propagation_id)
        WHERE worker_id = worker AND step <> 'DONE');
    RETURN FOUND;
END
$$;
