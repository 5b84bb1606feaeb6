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
-- For a downstream capture, they must have been so after `since`.
CREATE FUNCTION streams_catalog.start_blocker(capture_id int, for_rules boolean, since timestamptz) RETURNS text
LANGUAGE plpgsql AS $$
BEGIN
    RETURN CASE WHEN streams_catalog.is_downstream(capture_id)
        THEN streams_catalog.downstream_blocker(capture_id, since)
                ELSE streams_catalog.scn_blocker(for_rules) END;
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
        'scn', CASE mode WHEN 'RESETLOGS' THEN o.scn
            WHEN 'NONE' THEN greatest(o.scn, first.start_scn, CASE WHEN options ? 'downstream_link'
            THEN streams_catalog.present_scn(streams_catalog.source_in(options)) END) END,
        'large_objects', CASE WHEN mode IN ('RESETLOGS', 'NONE') AND streams_catalog.global_scope() = ANY (scopes)
                              THEN streams_catalog.large_objects_of(streams_catalog.source_in(options))
                                  ELSE '{}' END::text,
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
      AND (mode <> 'NONE' OR NOT options ? 'downstream_link'
           OR streams_catalog.start_blocker(capture_id, true, '-infinity') IS NULL)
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
        WHERE operation_id = wanted AND status IN ('PENDING', 'COPYING') AND NOT options ? 'downstream_link'
          AND relation IN (SELECT table_id FROM streams_catalog.former_name JOIN pg_class ON oid = table_id)
        UNION
        -- A snapshot may show either name, and the copy may go by either.
        SELECT unnest(ARRAY[name, scope])
        FROM streams_catalog.renamed_source_table, LATERAL (VALUES (scope), (former_scope)) AS either (name)
        JOIN streams_catalog.table_copy ON (schema_name, object_name) = ((name).schema_name, (name).object_name)
        WHERE operation_id = wanted AND status IN ('PENDING', 'COPYING')
          AND process_id = (options -> 'capture_id')::int)
    FROM streams_catalog.operation WHERE operation_id = wanted
$$;

-- Run in a copy's snapshot: the operation's tables that are still to be copied, the largest first. The first snapshot
-- also adds the tables that have entered the scopes. `relation` is NULL if no table has the name now. What has changed
-- comes before the rest, and must be surveyed together: a table that is made anew takes its old partitions with it.
CREATE FUNCTION streams_catalog.tables_to_copy(
    wanted int, snapshot text,
    OUT schema_name text, OUT object_name text, OUT relation oid, OUT has_changed boolean, OUT members oid[])
RETURNS SETOF record STABLE LANGUAGE sql AS $$
    WITH open AS (
        SELECT * FROM streams_catalog.table_copy WHERE operation_id = wanted AND status IN ('PENDING', 'COPYING')
    ), present AS (
        SELECT t.schema_name, t.object_name, t.relation, t.members, o.scn IS NULL AND NOT is_left_out AS is_new
        FROM streams_catalog.operation o, streams_catalog.source_tables(
                 streams_catalog.source_in(options, snapshot), streams_catalog.present_scopes(wanted), coalesce(
                     CASE WHEN options ? 'is_repair' THEN streams_catalog.scopes_from(options -> 'left_out') END,
                     streams_catalog.maintained_scopes(propagation_id, wanted))) AS t
        WHERE operation_id = wanted)
    SELECT schema_name, object_name, present.relation, has_lost OR copy_id IS NULL, coalesce(present.members, '{}')
    FROM open FULL JOIN present USING (schema_name, object_name),
         LATERAL (SELECT copy_id IS NOT NULL
                    AND NOT open.members::oid[] <@ coalesce(present.members, '{}')) AS loss (has_lost)
    WHERE CASE
        -- One that only seems lost, since a downstream capture has yet to read its rename, waits for the next snapshot.
        WHEN present.relation IS NULL THEN open.relation NOT IN (
            SELECT table_id
            FROM streams_catalog.operation, streams_catalog.unread_renames((options -> 'capture_id')::int)
            WHERE operation_id = wanted AND (follows_table OR follows_schema)) IS NOT FALSE
        ELSE copy_id IS NOT NULL OR present.relation IN (SELECT unnest(members) FROM open) OR is_new AND NOT EXISTS (
            SELECT FROM streams_catalog.table_copy c JOIN streams_catalog.operation o USING (propagation_id)
            WHERE o.operation_id = wanted
              AND (c.schema_name, c.object_name) = (present.schema_name, present.object_name)) END
    ORDER BY present.relation IS NULL DESC, has_lost DESC, copy_id IS NULL DESC, pages DESC, copy_id
$$;

-- The TRUNCATEs of a table and its partitions, as the rules of a capture and a propagation leave them. NULL if there is
-- no such table.
-- `facts` is NULL for a table of this database, and else has those of the table's tree: see facts_of.
CREATE FUNCTION streams_catalog.replaced_rows(
    capture_id int, propagation_id int, source text, relation oid, scn pg_lsn, facts text)
    RETURNS bytea STABLE LANGUAGE c AS 'MODULE_PATHNAME';

-- What the destination is told of each table when its load begins.
CREATE FUNCTION streams_catalog.load_facts(relations oid[]) RETURNS jsonb STABLE LANGUAGE sql AS $$
    SELECT jsonb_agg(jsonb_build_object(
        'definition', streams_catalog.definition_digest(relation),
        'is_logged', (SELECT bool_and(relpersistence = 'p') FROM streams_catalog.table_tree(relation)),
        'is_configuration', streams_catalog.configuration_filter(relation) IS NOT NULL) ORDER BY place)
    FROM unnest(relations) WITH ORDINALITY AS listed (relation, place)
$$;

-- The argument of receiver_begin_loads. A schema or the database has no relation.
CREATE FUNCTION streams_catalog.load_requests(
    wanted int, snapshot text, schema_names text[], object_names text[], relations oid[], scn pg_lsn)
RETURNS jsonb STABLE LANGUAGE sql AS $$
    SELECT jsonb_agg(facts || to_jsonb(streams_catalog.arriving_name(options, (schema_name, object_name)))
        || jsonb_build_object(
            'for_group', CASE WHEN options ? 'joins' AND relation <> 0 THEN streams_catalog.group_load(relation) END,
            'apply_name', apply_name, 'is_replacement', mode = 'RESYNC', 'scn', load_requests.scn,
            'former_name', CASE
                WHEN mode = 'RESYNC' AND noted_name <> (schema_name, object_name)::streams_catalog.scope
                THEN streams_catalog.arriving_name(options, noted_name) END,
            'replaced_rows', CASE WHEN mode = 'RESYNC' AND facts -> 'is_configuration' = 'false' AND relation <> 0
                THEN streams_catalog.replaced_rows(
                    capture_id, propagation_id, source.name, relation, load_requests.scn, tree ->> 'facts') END)
                        ORDER BY place)
    FROM streams_catalog.operation JOIN streams_catalog.destination USING (propagation_id),
         streams_catalog.source_in(options, snapshot) AS source,
         ROWS FROM (unnest(schema_names), unnest(object_names), unnest(relations), jsonb_array_elements(
             streams_catalog.ask_source(source, 'SELECT streams_catalog.load_facts($1::oid[])',
                                        relations::text)::jsonb),
                    unnest(ARRAY(SELECT streams_catalog.source_trees(capture_id, snapshot, relations)
                                 WHERE mode = 'RESYNC' AND source.server <> 0)))
             WITH ORDINALITY AS listed (schema_name, object_name, relation, facts, tree, place)
         LEFT JOIN (SELECT DISTINCT ON (relation) relation::oid, (schema_name, object_name)::streams_catalog.scope
                    FROM streams_catalog.table_copy
                    WHERE operation_id = wanted AND status IN ('PENDING', 'COPYING') AND relation = ANY (relations)
                    ORDER BY relation, copy_id) AS noted (relation, noted_name) USING (relation)
    WHERE operation_id = wanted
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
