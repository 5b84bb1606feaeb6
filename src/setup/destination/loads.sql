-- At the destination: filling a table. Every call may be repeated, since its answer may have been lost.

-- Both write as the apply would. The first takes a copy's rows, the second a load's oldest held changes, and returns
-- how many it took.
CREATE FUNCTION streams_catalog.write_copied_rows(apply_id int, batches bytea) RETURNS void
    STRICT LANGUAGE c AS 'MODULE_PATHNAME';
CREATE FUNCTION streams_catalog.write_held_changes(apply_id int, load_id int, most int) RETURNS int
    STRICT LANGUAGE c AS 'MODULE_PATHNAME';

-- Deletes the rows that these TRUNCATEs stand for, once the apply's rules have seen them.
CREATE FUNCTION streams_catalog.remove_replaced_rows(apply_id int, batches bytea) RETURNS void
    STRICT LANGUAGE c AS 'MODULE_PATHNAME';

-- The loads that have a say over a table's changes. A table with an SCN of its own is no part of a wider load.
CREATE FUNCTION streams_catalog.load_of(apply_id int, schema_name text, object_name text, ignored_id int)
RETURNS TABLE (load_id int, distance int) STABLE LANGUAGE sql AS $$
    SELECT load_id, num_nulls(l.schema_name, l.object_name)
    FROM streams_catalog.load l JOIN streams_catalog.keyed_apply a ON a.process_id = l.apply_id
    WHERE l.apply_id = $1 AND state <> 'DONE' AND load_id <> ignored_id
      AND streams_catalog.covers((l.schema_name, l.object_name), $2, $3)
      AND (l.object_name IS NOT NULL OR NOT EXISTS (
          SELECT FROM streams_catalog.instantiation i
          WHERE i.source_database = a.source_database AND (i.object_name IS NOT NULL OR i.is_recursive)
            AND streams_catalog.covers((i.schema_name, i.object_name), $2, $3)))
$$;

-- The beginning of the subjects of a load's receipts.
CREATE FUNCTION streams_catalog.receipt_prefix(load_id int) RETURNS text IMMUTABLE LANGUAGE sql
RETURN 'load ' || load_id::text || ' ';

-- Deletes and returns a load's oldest held changes: all of one lane, and few enough to keep in memory.
CREATE FUNCTION streams_catalog.take_held_changes(holder int, most int)
RETURNS TABLE (lane_id int, lane_start_scn pg_lsn, commit_scn pg_lsn, batches bytea) LANGUAGE plpgsql AS $$
#variable_conflict use_column
DECLARE
    numbers bigint[];
    last_scn pg_lsn;
    written bigint[];
BEGIN
    LOOP
        SELECT array_agg(change_number ORDER BY commit_scn, change_number), max(commit_scn) INTO numbers, last_scn
        FROM (
            SELECT commit_scn, change_number, lane_id = first_value(lane_id) OVER w AS is_of_lane,
                   sum(octet_length(batches)) OVER w - octet_length(batches) < 16 * 1024 * 1024 AS fits
            FROM streams_catalog.held_change WHERE load_id = holder
            WINDOW w AS (ORDER BY commit_scn, change_number) ORDER BY commit_scn, change_number LIMIT most) AS oldest
        WHERE is_of_lane AND fits;
        SELECT streams_catalog.take_receipt(apply_id, streams_catalog.receipt_prefix(holder) || 'held ' || numbers[1],
                                            holder, numbers::text)
        INTO written FROM streams_catalog.load WHERE load_id = holder AND numbers IS NOT NULL;
        PERFORM streams_catalog.note_late_write(apply_id, last_scn) FROM streams_catalog.load WHERE load_id = holder;
        EXIT WHEN written IS NULL;
        DELETE FROM streams_catalog.held_change WHERE load_id = holder AND change_number IN (SELECT unnest(written));
    END LOOP;
    RETURN QUERY WITH taken AS (
        DELETE FROM streams_catalog.held_change
        WHERE load_id = holder AND commit_scn <= last_scn AND change_number IN (SELECT unnest(numbers)) RETURNING *)
    SELECT lane_id, lane_start_scn, commit_scn, batches FROM taken ORDER BY commit_scn, change_number;
END
$$;

-- Whether a step of this attempt is still to be taken.
CREATE FUNCTION streams_catalog.take_load_receipt(the_load streams_catalog.load, step text) RETURNS boolean
LANGUAGE sql AS $$
    SELECT streams_catalog.take_receipt(the_load.apply_id, concat(
        streams_catalog.receipt_prefix(the_load.load_id), the_load.attempt, ' ', step), the_load.load_id) IS NULL
$$;

-- False if the load has ended meanwhile. The lock keeps it from ending before this transaction does.
CREATE FUNCTION streams_catalog.hold_change(holder int, commit_scn pg_lsn, lane_id int, start_scn pg_lsn, batches bytea)
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    present text;
BEGIN
    PERFORM FROM streams_catalog.load WHERE load_id = holder FOR KEY SHARE;
    -- A lock of that strength can return the row as it was before the update that it has waited for.
    present := (SELECT state FROM streams_catalog.load WHERE load_id = holder);
    IF present = 'LOADING' THEN
        INSERT INTO streams_catalog.held_change (load_id, commit_scn, lane_id, lane_start_scn, batches)
        VALUES (holder, commit_scn, lane_id, coalesce(start_scn, '0/0'), batches);
    END IF;
    RETURN coalesce(present <> 'DONE', false);
END
$$;

CREATE FUNCTION streams_catalog.target_of(the_load streams_catalog.load) RETURNS regclass STABLE LANGUAGE sql AS $$
    SELECT streams_catalog.target_of(the_load.apply_id, (the_load.schema_name, the_load.object_name))
$$;

CREATE FUNCTION streams_catalog.target_id(the_load streams_catalog.load) RETURNS oid STABLE LANGUAGE sql AS $$
    SELECT streams_catalog.target_id(the_load.apply_id, (the_load.schema_name, the_load.object_name))
$$;

CREATE FUNCTION streams_catalog.set_loaded_scn(apply_id int, scope streams_catalog.scope, scn pg_lsn) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM streams_catalog.set_instantiation_scn(scope, source_database, scn, link_name, scope.object_name IS NULL)
    FROM streams_catalog.apply LEFT JOIN streams_catalog.remote_apply USING (process_id) WHERE process_id = apply_id;
END
$$;

-- Removes the rows that meet a condition, by TRUNCATE if that is allowed and leaves the same.
CREATE FUNCTION streams_catalog.remove_rows(target regclass, condition text, may_truncate boolean) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    me regrole := streams_catalog.caller();
    whole text := (SELECT format('%s %s', CASE relkind WHEN 'r' THEN 'ONLY' END, target) FROM pg_class
                   WHERE oid = target);
    tree oid[];
BEGIN
    IF whole IS NULL THEN
        RETURN;
    END IF;
    -- The lock keeps out new triggers and rules.
    PERFORM streams_catalog.execute_as(me, format('LOCK %s IN ROW EXCLUSIVE MODE', whole));
    tree := ARRAY(SELECT oid FROM streams_catalog.table_tree(target));
    -- Those that fire for a replica are the owner's code, which must not get the caller's rights.
    IF EXISTS (SELECT FROM pg_trigger WHERE tgrelid = ANY (tree) AND tgenabled IN ('A', 'R'))
       OR EXISTS (SELECT FROM pg_rewrite WHERE ev_class = ANY (tree) AND ev_enabled IN ('A', 'R')) THEN
        IF NOT has_table_privilege(me, target, 'DELETE') THEN
            RAISE insufficient_privilege USING
                MESSAGE = format('permission denied for table %s', target),
                HINT = format('Grant DELETE on it to role %s.', me);
        END IF;
        -- One that is deferred could not fire as the owner.
        SET CONSTRAINTS ALL IMMEDIATE;
        PERFORM streams_catalog.execute_as(
            relowner, format('DELETE FROM ONLY %s WHERE %s', oid::regclass, condition), as_replica => true)
        FROM pg_class WHERE oid = ANY (tree) AND relkind = 'r';
        RETURN;
    END IF;
    IF may_truncate AND has_table_privilege(me, target, 'TRUNCATE')
       AND NOT EXISTS (SELECT FROM pg_constraint WHERE confrelid = ANY (tree)) THEN
        PERFORM streams_catalog.execute_as(me, format('LOCK %s', whole));
        IF streams_catalog.execute_as(me,
                                      format('SELECT 1 FROM %s WHERE NOT (%s) LIMIT 1', whole, condition)) IS NULL THEN
            PERFORM streams_catalog.execute_as(me, format('TRUNCATE %s', whole), as_replica => true);
            RETURN;
        END IF;
    END IF;
    PERFORM streams_catalog.execute_as(me, format('DELETE FROM %s WHERE %s', whole, condition), as_replica => true);
END
$$;

-- Takes back the rows of an attempt that will not be finished. Others may have written the table meanwhile, so these
-- are told by the transactions that wrote loaded_range. The caller has locked the load.
CREATE FUNCTION streams_catalog.undo_load(undone streams_catalog.load) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    -- A commit at a link's far end may have been made although the one here was not.
    writers xid[] := CASE WHEN NOT undone.is_replacement THEN coalesce(
        streams_catalog.receipted_transactions(undone.apply_id, streams_catalog.receipt_prefix(undone.load_id)),
        ARRAY(SELECT xmin FROM streams_catalog.loaded_range WHERE load_id = undone.load_id AND undone.owns_rows)) END;
    target regclass := CASE WHEN undone.owns_rows THEN streams_catalog.target_of(undone) END;
    condition text := format('xmin = ANY (%L::xid[])', writers);
BEGIN
    -- A handler may have written the copy's rows in subtransactions, which have other IDs.
    IF target IS NOT NULL AND EXISTS (
        SELECT FROM streams_catalog.handler, streams_catalog.scope_of(target) AS scope
        WHERE (handler.schema_name, handler.object_name) = (scope.schema_name, scope.object_name)
    ) AND NOT EXISTS (
        SELECT FROM streams_catalog.apply, streams_catalog.other_writers(source_database, target, counts_own => false)
        WHERE process_id = undone.apply_id
    ) THEN
        condition := 'true';
    END IF;
    IF cardinality(writers) > 0 THEN
        PERFORM streams_catalog.write_target(undone.apply_id, 'SELECT streams_catalog.remove_rows($1::oid, $2, true)',
                                             streams_catalog.target_id(undone)::text, condition);
    END IF;
    DELETE FROM streams_catalog.loaded_range WHERE load_id = undone.load_id;
    UPDATE streams_catalog.load SET scn = NULL, owns_rows = false, is_filled = false WHERE load_id = undone.load_id;
END
$$;

CREATE FUNCTION streams_catalog.drop_if_empty(target regclass) RETURNS void STRICT LANGUAGE sql AS $$
    SELECT streams_catalog.execute_as(streams_catalog.caller(), format('DROP TABLE %s CASCADE', target))
    WHERE streams_catalog.configuration_filter(target) IS NULL AND NOT streams_catalog.has_rows(target)
$$;

CREATE FUNCTION streams_catalog.drop_made_table(the_load streams_catalog.load) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM streams_catalog.write_target(the_load.apply_id, 'SELECT streams_catalog.drop_if_empty($1::oid)',
                                         streams_catalog.target_id(the_load)::text);
    DELETE FROM streams_catalog.owed_statement WHERE load_id = the_load.load_id;
END
$$;

-- Readies a load for the rows of a new snapshot. A table that the source has lost or renamed has no `definition`.
CREATE FUNCTION streams_catalog.receiver_begin_load(request jsonb) RETURNS jsonb LANGUAGE streams_admin AS $$
DECLARE
    the_apply streams_catalog.process := streams_catalog.managed_apply(request ->> 'apply_name');
    asked streams_catalog.load := jsonb_populate_record(NULL::streams_catalog.load, request);
    the_load streams_catalog.load;
    is_late boolean;
    is_there boolean;
    failure text;
BEGIN
    INSERT INTO streams_catalog.load (apply_id, schema_name, object_name, is_replacement)
    VALUES (the_apply.process_id, asked.schema_name, asked.object_name, asked.is_replacement IS TRUE)
    ON CONFLICT DO NOTHING;
    is_late := FOUND AND asked.is_replacement;
    SELECT * INTO the_load FROM streams_catalog.load l
    WHERE apply_id = the_apply.process_id AND (schema_name, object_name) = (asked.schema_name, asked.object_name)
    FOR UPDATE;
    -- No index serves this, so it is only for a schema or the database.
    IF NOT FOUND THEN
        SELECT * INTO the_load FROM streams_catalog.load l
        WHERE apply_id = the_apply.process_id AND object_name IS NULL
          AND schema_name IS NOT DISTINCT FROM asked.schema_name
        FOR UPDATE;
    END IF;
    IF request ->> 'former_name' IS NOT NULL THEN
        failure := streams_catalog.fail_overtaken_rename(the_load, request);
    END IF;
    IF failure IS NOT NULL THEN
        RETURN jsonb_build_object('load_id', the_load.load_id, 'state', 'FAILED', 'failure', failure);
    END IF;
    -- One that has failed has dropped changes, which may be newer than this snapshot.
    IF the_load.state = 'DONE' OR the_load.state = 'FAILED' AND asked.definition IS NOT NULL THEN
        RETURN jsonb_build_object('load_id', the_load.load_id, 'state', the_load.state,
                                  'done_scn', CASE WHEN the_load.is_logged IS NOT NULL THEN the_load.scn END);
    END IF;
    PERFORM streams_catalog.take_group_load((asked.schema_name, asked.object_name), request -> 'for_group')
    WHERE request ->> 'for_group' IS NOT NULL;
    PERFORM streams_catalog.undo_load(the_load);
    IF the_load.definition <> coalesce(asked.definition, '') THEN
        PERFORM streams_catalog.drop_made_table(the_load);
    END IF;
    is_there := streams_catalog.target_id(the_load) IS NOT NULL;
    UPDATE streams_catalog.load
    SET attempt = gen_random_uuid(), scn = asked.scn, state = 'LOADING', is_logged = asked.is_logged,
        definition = CASE WHEN is_there THEN definition ELSE asked.definition END,
        keeps_definition = is_replacement AND asked.definition IS NOT NULL AND definition IS NULL AND is_there
    WHERE load_id = the_load.load_id;
    INSERT INTO streams_catalog.loaded_range SELECT the_load.load_id, -1, (request ->> 'replaced_rows')::bytea
    WHERE the_load.is_replacement;
    RETURN jsonb_build_object('load_id', the_load.load_id, 'state', 'LOADING', 'is_late', is_late, 'is_missing',
                              asked.definition IS NOT NULL AND NOT is_there);
END
$$;

CREATE FUNCTION streams_catalog.receiver_begin_loads(requests jsonb) RETURNS jsonb LANGUAGE streams_admin AS $$
BEGIN
    RETURN (SELECT jsonb_agg(streams_catalog.receiver_begin_load(request))
            FROM jsonb_array_elements(requests) AS request);
END
$$;

-- The load, if it is still that of the snapshot. The lock lets ranges be loaded side by side.
CREATE FUNCTION streams_catalog.current_load(wanted int, snapshot_scn pg_lsn) RETURNS streams_catalog.load
LANGUAGE plpgsql AS $$
DECLARE
    the_load streams_catalog.load;
BEGIN
    SELECT * INTO the_load FROM streams_catalog.load WHERE load_id = wanted AND scn = snapshot_scn FOR KEY SHARE;
    IF NOT FOUND THEN
        RAISE SQLSTATE '55S04' USING MESSAGE = 'the destination no longer has this attempt to copy the table';
    END IF;
    PERFORM streams_catalog.managed_apply(name) FROM streams_catalog.process WHERE process_id = the_load.apply_id;
    RETURN the_load;
END
$$;

CREATE FUNCTION streams_catalog.check_owed(the_load streams_catalog.load) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    failure text := (SELECT (array_agg(error_message ORDER BY statement_id))[1] FROM streams_catalog.owed_statement
                     WHERE load_id = the_load.load_id AND error_message IS NOT NULL AND phase <> 'FOREIGN KEY');
BEGIN
    IF failure IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = failure;
    END IF;
END
$$;

CREATE FUNCTION streams_catalog.check_has_no_rows(target regclass, is_made_here boolean) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF streams_catalog.configuration_filter(target) IS NOT NULL THEN
        -- table_findings has checked an extension that was here before. One that this set-up made may have inserted
        -- rows.
        PERFORM streams_catalog.remove_rows(target, streams_catalog.configuration_rows(target), may_truncate => false)
        WHERE is_made_here AND streams_catalog.has_rows(target);
    ELSIF streams_catalog.has_rows(target) THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('table %s already has rows', target),
            HINT = 'Empty it, or have streams_adm.resync_table replace them.';
    END IF;
END
$$;

-- The step before a table's first range.
CREATE FUNCTION streams_catalog.open_load(the_load streams_catalog.load, is_large boolean) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    target oid := streams_catalog.target_id(the_load);
BEGIN
    PERFORM streams_catalog.check_owed(the_load);
    IF target IS NULL THEN
        RAISE undefined_table USING MESSAGE = format('table %I.%I does not exist', the_load.schema_name,
                                                     the_load.object_name);
    ELSIF the_load.owns_rows OR the_load.is_replacement THEN
        RETURN;
    ELSIF streams_catalog.take_load_receipt(the_load, 'opened') THEN
        PERFORM streams_catalog.write_target(the_load.apply_id,
                                             'SELECT streams_catalog.check_has_no_rows($1::oid, $2::boolean)',
                                             target::text, (the_load.definition IS NOT NULL)::text);
    END IF;
    UPDATE streams_catalog.load l SET owns_rows = true WHERE l.load_id = the_load.load_id;
    PERFORM streams_catalog.postpone_indexes(the_load, target)
    WHERE is_large AND NOT streams_catalog.is_remote(the_load.apply_id);
END
$$;

CREATE FUNCTION streams_catalog.load_range(the_load streams_catalog.load, range_number int, batches bytea) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF the_load.state <> 'LOADING' THEN
        RETURN;
    END IF;
    INSERT INTO streams_catalog.loaded_range
    VALUES (the_load.load_id, range_number, CASE WHEN the_load.is_replacement THEN batches END) ON CONFLICT DO NOTHING;
    IF FOUND AND NOT the_load.is_replacement THEN
        PERFORM streams_catalog.write_copied_rows(the_load.apply_id, batches)
        WHERE streams_catalog.take_load_receipt(the_load, 'range ' || range_number);
    END IF;
END
$$;

-- With a repair's `terms`, the ranges have only the rows that may differ.
CREATE FUNCTION streams_catalog.replace_rows(the_load streams_catalog.load, terms bytea)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    replaced bytea := (
        SELECT batches FROM streams_catalog.loaded_range WHERE (load_id, range_number) = (the_load.load_id, -1));
    number int;
BEGIN
    PERFORM streams_catalog.check_not_written(the_load);
    PERFORM streams_catalog.take_load_receipt(the_load, 'replaced');
    IF terms IS NOT NULL AND replaced IS NOT NULL AND NOT streams_catalog.is_remote(the_load.apply_id) THEN
        UPDATE streams_catalog.load SET (rows_inserted, rows_deleted) = (inserted, deleted)
        FROM streams_catalog.repair_rows(the_load.apply_id, the_load.load_id, streams_catalog.target_id(the_load),
                                         replaced, terms)
        WHERE load_id = the_load.load_id;
        RETURN;
    END IF;
    -- Nothing says which rows to replace if the source has lost the table, or if it is an extension's.
    IF replaced IS NULL THEN
        PERFORM streams_catalog.write_target(the_load.apply_id, $sql$
            SELECT streams_catalog.remove_rows(target, coalesce(streams_catalog.configuration_rows(target), 'true'),
                                               false)
            FROM CAST($1::oid AS regclass) AS target$sql$, streams_catalog.target_id(the_load)::text)
        FROM streams_catalog.apply
        WHERE process_id = the_load.apply_id AND NOT EXISTS (
            SELECT FROM streams_catalog.other_writers(source_database, streams_catalog.target_of(the_load),
                                                      counts_own => false))
          AND streams_catalog.other_far_writer(process_id, streams_catalog.target_name(
                  process_id, (the_load.schema_name, the_load.object_name))) IS NULL;
    END IF;
    PERFORM streams_catalog.remove_replaced_rows(the_load.apply_id, replaced);
    FOR number IN
        SELECT range_number FROM streams_catalog.loaded_range WHERE load_id = the_load.load_id AND range_number >= 0
        ORDER BY 1
    LOOP
        PERFORM streams_catalog.write_copied_rows(the_load.apply_id, batches) FROM streams_catalog.loaded_range
        WHERE (load_id, range_number) = (the_load.load_id, number);
    END LOOP;
END
$$;

-- Takes the next step after the last range: an index or a constraint, or some of the changes that were held back.
-- True once the apply has the table.
CREATE FUNCTION streams_catalog.close_load(closed_id int, ranges int, repair_terms bytea DEFAULT NULL) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    the_load streams_catalog.load;
    changes_at_once constant int := 2000;
BEGIN
    SELECT * INTO the_load FROM streams_catalog.load WHERE load_id = closed_id FOR NO KEY UPDATE;
    IF the_load.state = 'DONE' THEN
        RETURN true;
    ELSIF ranges <> (SELECT count(*) FROM streams_catalog.loaded_range
                     WHERE load_id = closed_id AND range_number >= 0) THEN
        RAISE SQLSTATE '55S04' USING MESSAGE = 'the destination has lost some of the table''s rows';
    END IF;
    PERFORM streams_catalog.check_owed(the_load);
    IF streams_catalog.run_some(ARRAY(SELECT s FROM streams_catalog.owed_statement s
                                      WHERE load_id = closed_id AND phase = 'AFTER ROWS'
                                      ORDER BY statement_id LIMIT 100)) THEN
        RETURN false;
    END IF;

    IF the_load.is_replacement AND NOT the_load.is_filled AND streams_catalog.is_worker_behind(the_load.apply_id) THEN
        -- A transaction that the apply began before the load may yet write rows that the copy has too.
        PERFORM pg_sleep(0.02);
        RETURN false;
    ELSIF the_load.is_replacement AND NOT the_load.is_filled THEN
        PERFORM streams_catalog.replace_rows(the_load, repair_terms);
    END IF;
    IF NOT the_load.is_filled THEN
        PERFORM streams_catalog.set_loaded_scn(the_load.apply_id, (the_load.schema_name, the_load.object_name),
            the_load.scn);
        UPDATE streams_catalog.load SET is_filled = true WHERE load_id = closed_id;
        -- After a repair, autovacuum knows how much has changed.
        PERFORM streams_catalog.owe_statistics(the_load) WHERE ranges > 0 AND repair_terms IS NULL;
        RETURN false;
    ELSIF EXISTS (SELECT FROM streams_catalog.held_change WHERE load_id = closed_id OFFSET changes_at_once) THEN
        PERFORM streams_catalog.write_held_changes(the_load.apply_id, closed_id, changes_at_once);
        INSERT INTO streams_catalog.loaded_range
        SELECT closed_id, least(min(range_number), -1) - 1 FROM streams_catalog.loaded_range WHERE load_id = closed_id;
        RETURN false;
    END IF;
    -- This lock blocks the apply in hold_change. After the commit it sees DONE, and writes to the table directly.
    PERFORM FROM streams_catalog.load WHERE load_id = closed_id FOR UPDATE;
    IF streams_catalog.is_far_end_ahead(the_load.apply_id) THEN
        PERFORM pg_sleep(0.02);
        RETURN false;
    END IF;
    WHILE streams_catalog.write_held_changes(the_load.apply_id, closed_id, changes_at_once) > 0 LOOP
    END LOOP;
    DELETE FROM streams_catalog.loaded_range WHERE load_id = closed_id;
    UPDATE streams_catalog.load SET state = 'DONE', owns_rows = false, definition = NULL WHERE load_id = closed_id;
    RETURN true;
END
$$;

CREATE FUNCTION streams_catalog.receiver_open_load(load_id int, snapshot_scn pg_lsn, is_large boolean) RETURNS void
LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.open_load(streams_catalog.current_load(load_id, snapshot_scn), is_large);
END
$$;

CREATE FUNCTION streams_catalog.receiver_load_range(load_id int, snapshot_scn pg_lsn, range_number int, batches bytea)
RETURNS void LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.load_range(streams_catalog.current_load(load_id, snapshot_scn), range_number, batches);
END
$$;

CREATE FUNCTION streams_catalog.receiver_close_load(closed_id int, snapshot_scn pg_lsn, ranges int) RETURNS boolean
LANGUAGE streams_admin AS $$
BEGIN
    RETURN streams_catalog.close_load((streams_catalog.current_load(closed_id, snapshot_scn)).load_id, ranges);
END
$$;

CREATE FUNCTION streams_catalog.receiver_close_repair(closed_id int, snapshot_scn pg_lsn, ranges int, terms bytea)
RETURNS boolean LANGUAGE streams_admin AS $$
BEGIN
    RETURN streams_catalog.close_load((streams_catalog.current_load(closed_id, snapshot_scn)).load_id, ranges, terms);
END
$$;

-- All the steps of a table that is one small range, in one transaction. False if receiver_close_load has to go on.
CREATE FUNCTION streams_catalog.receiver_load_whole(load_id int, snapshot_scn pg_lsn, batches bytea) RETURNS boolean
LANGUAGE streams_admin AS $$
DECLARE
    the_load streams_catalog.load := streams_catalog.current_load(load_id, snapshot_scn);
BEGIN
    IF the_load.state = 'DONE' THEN
        RETURN true;
    END IF;
    PERFORM streams_catalog.open_load(the_load, is_large => false);
    PERFORM streams_catalog.load_range(the_load, 0, batches);
    FOR step IN 1..CASE WHEN the_load.is_replacement THEN 0 ELSE 4 END LOOP
        IF streams_catalog.close_load(load_id, ranges => 1) THEN
            RETURN true;
        END IF;
    END LOOP;
    RETURN false;
END
$$;

-- Leaves the table as it was before the load, with the indexes that can be made on it.
CREATE FUNCTION streams_catalog.give_up_load(given_up int) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    the_load streams_catalog.load;
BEGIN
    SELECT * INTO the_load FROM streams_catalog.load WHERE load_id = given_up AND state = 'LOADING' FOR UPDATE;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    PERFORM streams_catalog.undo_load(the_load);
    PERFORM streams_catalog.run_owed(owed) FROM (
        SELECT s AS owed FROM streams_catalog.owed_statement s WHERE load_id = given_up AND phase = 'AFTER ROWS'
        ORDER BY statement_id) AS ordered;
    DELETE FROM streams_catalog.owed_statement WHERE load_id = given_up AND streams_catalog.target_id(the_load) IS NULL;
    DELETE FROM streams_catalog.held_change WHERE load_id = given_up;
    UPDATE streams_catalog.load SET state = 'FAILED' WHERE load_id = given_up;
END
$$;

CREATE FUNCTION streams_catalog.receiver_give_up_load(load_id int) RETURNS void LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.managed_apply(name)
    FROM streams_catalog.load l JOIN streams_catalog.process ON process_id = apply_id WHERE l.load_id = $1;
    PERFORM streams_catalog.give_up_load(load_id);
END
$$;
