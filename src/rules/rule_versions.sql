-- Rules as the workers load them. Decoding the same WAL twice must give the same changes, so a capture keeps every
-- rule that it has had, with the stretch of WAL for which it holds.

-- A process with no positive rule set gets a nameless rule, number 0, that passes everything.
CREATE VIEW streams_catalog.effective_rule AS
SELECT process.process_id, rule.rule_id, rule.name AS rule_name, used.is_negative, rule.schema_name, rule.object_name,
       rule.include_tagged_lcr, rule.source_database, rule.rule_type, rule.subsetting_operation, rule.bound_condition,
       rule.condition_columns, rule.condition_types, rule.condition_functions, rule.transform_function,
       -- The test spares thousands of plain rules a look-up each.
       (SELECT pg_catalog.jsonb_agg(step ORDER BY transformation_id) FROM streams_catalog.transformation step
        WHERE step.rule_id = rule.rule_id AND EXISTS (TABLE streams_catalog.transformation)) AS steps
FROM streams_catalog.process,
     LATERAL (VALUES (process.rule_set_id, false), (process.negative_rule_set_id, true))
         AS used (rule_set_id, is_negative)
JOIN streams_catalog.rule_set_rule USING (rule_set_id)
JOIN streams_catalog.rule USING (rule_id)
UNION ALL
SELECT process_id, 0, NULL, false, NULL, NULL, true, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL
FROM streams_catalog.process WHERE rule_set_id IS NULL;

CREATE VIEW streams_catalog.dated_rule AS
SELECT effective_rule.*, NULL::pg_lsn AS valid_from, NULL::pg_lsn AS valid_until, NULL::pg_lsn AS mended_at
FROM streams_catalog.effective_rule JOIN streams_catalog.process USING (process_id)
WHERE streams_type <> 'CAPTURE'
UNION ALL
SELECT version.process_id, version.rule_id, rule_name, is_negative, schema_name, object_name, include_tagged_lcr,
       source_database, rule_type, subsetting_operation, bound_condition, condition_columns, condition_types,
       condition_functions, transform_function, steps, valid_from, valid_until,
       CASE WHEN condition_functions IS NOT NULL OR transform_function IS NOT NULL THEN mended_at END
FROM streams_catalog.capture_rule version,
     pg_catalog.jsonb_populate_record(NULL::streams_catalog.effective_rule, version.rule);

-- The rules that the open transaction has changed, so that only those get new versions at its commit. NULL means all.
CREATE TABLE streams_catalog.touched_rule (process_id int NOT NULL, rule_id int);

-- A rule that has stopped a capture, until the capture is started again. A fix to the rule applies from scn on.
CREATE TABLE streams_catalog.rule_failure (
    process_id int REFERENCES streams_catalog.capture ON DELETE CASCADE,
    rule_id int,
    scope streams_catalog.scope NOT NULL,
    scn pg_lsn NOT NULL,
    PRIMARY KEY (process_id, rule_id)
);

CREATE FUNCTION streams_catalog.store_rule_failure(capture_id int, failed_id int, oldest_open pg_lsn) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO streams_catalog.rule_failure AS known
    SELECT process_id, rule_id, (rule ->> 'schema_name', rule ->> 'object_name')::streams_catalog.scope,
           greatest(valid_from, oldest_open)
    FROM streams_catalog.capture_rule
    WHERE process_id = streams_catalog.original_of(capture_id) AND rule_id = failed_id
      AND (valid_until IS NULL OR valid_until > oldest_open)
    ORDER BY valid_from LIMIT 1
    ON CONFLICT (process_id, rule_id) DO UPDATE SET scn = least(known.scn, excluded.scn);
END
$$;

-- Makes a fix apply to the transaction that failed. Any rule for the failed rule's tables that was changed at
-- change_point counts as a fix. Once the capture is started, so does the failed rule itself, since the fault may have
-- been in a function that it calls.
CREATE FUNCTION streams_catalog.backdate_fix(failure streams_catalog.rule_failure, change_point pg_lsn) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE streams_catalog.capture_rule
    SET valid_from = CASE valid_from WHEN change_point THEN failure.scn ELSE valid_from END,
        mended_at = CASE valid_from WHEN change_point THEN change_point ELSE mended_at END,
        valid_until = CASE valid_until WHEN change_point THEN failure.scn END
    WHERE process_id = failure.process_id AND change_point IN (valid_from, valid_until)
      AND (streams_catalog.covers(failure.scope, rule ->> 'schema_name', rule ->> 'object_name')
           OR streams_catalog.covers((rule ->> 'schema_name', rule ->> 'object_name'),
                                     (failure.scope).schema_name, (failure.scope).object_name));

    DELETE FROM streams_catalog.rule_failure f USING streams_catalog.process p
    WHERE (f.process_id, f.rule_id) = (failure.process_id, failure.rule_id)
      AND p.process_id = f.process_id AND p.status = 'ENABLED';
    IF FOUND THEN
        UPDATE streams_catalog.capture_rule SET valid_until = failure.scn
        WHERE (process_id, rule_id) = (failure.process_id, failure.rule_id)
          AND (valid_until IS NULL OR valid_until > failure.scn);
        INSERT INTO streams_catalog.capture_rule (process_id, rule_id, rule, valid_from, mended_at)
        SELECT process_id, rule_id, jsonb_strip_nulls(to_jsonb(e)), failure.scn, change_point
        FROM streams_catalog.effective_rule e WHERE (process_id, rule_id) = (failure.process_id, failure.rule_id);
    END IF;
    DELETE FROM streams_catalog.capture_rule WHERE process_id = failure.process_id AND valid_until <= valid_from;
END
$$;

-- Other transactions of this database that have written and are still open.
CREATE FUNCTION streams_catalog.open_transactions(OUT xid xid, OUT description text) RETURNS SETOF record
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_stat_clear_snapshot();
    RETURN QUERY
    SELECT backend_xid, format('transaction %s of process %s', backend_xid, pid) FROM pg_stat_activity
    WHERE datname = current_database() AND backend_xid IS NOT NULL AND pid <> pg_backend_pid()
      AND backend_type <> 'autovacuum worker';
    -- Prepared transactions are read second, so that one being prepared meanwhile is seen at least once.
    RETURN QUERY
    SELECT transaction, format('prepared transaction %L', gid) FROM pg_prepared_xacts
    WHERE database = current_database();
END
$$;

-- Runs at commit, once for each capture whose rules the transaction has touched.
CREATE FUNCTION streams_catalog.date_capture_rules() RETURNS trigger
SET plan_cache_mode = force_custom_plan LANGUAGE streams_admin AS $$
DECLARE
    -- The first rules hold from wherever the capture starts.
    change_point pg_lsn := CASE TG_OP WHEN 'INSERT' THEN '0/0' ELSE streams_catalog.suspend_captures() END;
    touched int[];
BEGIN
    IF TG_OP <> 'INSERT' AND streams_catalog.is_downstream(NEW.process_id) THEN
        change_point := streams_catalog.downstream_change_point(NEW.process_id);
    END IF;
    WITH taken AS (DELETE FROM streams_catalog.touched_rule WHERE process_id = NEW.process_id RETURNING rule_id)
    SELECT array_agg(DISTINCT rule_id) INTO touched FROM taken;
    IF TG_OP = 'INSERT' OR array_position(touched, NULL) IS NOT NULL THEN
        touched := ARRAY(SELECT rule_id FROM streams_catalog.effective_rule WHERE process_id = NEW.process_id
                         UNION SELECT rule_id FROM streams_catalog.capture_rule WHERE process_id = NEW.process_id);
    END IF;

    WITH present AS (
        SELECT rule_id, jsonb_strip_nulls(to_jsonb(effective_rule)) AS rule FROM streams_catalog.effective_rule
        WHERE process_id = NEW.process_id AND rule_id = ANY (touched)
    ), kept AS (
        SELECT rule_id, rule FROM streams_catalog.capture_rule
        WHERE process_id = NEW.process_id AND rule_id = ANY (touched) AND valid_until IS NULL
    ), ended AS (
        UPDATE streams_catalog.capture_rule version SET valid_until = change_point
        FROM (TABLE kept EXCEPT TABLE present) AS gone
        WHERE process_id = NEW.process_id AND valid_until IS NULL
          AND (version.rule_id, version.rule) = (gone.rule_id, gone.rule)
    )
    INSERT INTO streams_catalog.capture_rule (process_id, rule_id, rule, valid_from)
    SELECT process_id, rule_id, rule, change_point
    FROM (TABLE present EXCEPT TABLE kept) AS added, streams_catalog.capture WHERE process_id = NEW.process_id;
    PERFORM streams_catalog.backdate_fix(f, change_point)
    FROM streams_catalog.rule_failure f WHERE process_id = NEW.process_id;

    UPDATE streams_catalog.capture
    SET rules_changed = false, older_transactions = ARRAY(SELECT xid FROM streams_catalog.open_transactions())
    WHERE process_id = NEW.process_id;
    RETURN NULL;
END
$$;
CREATE CONSTRAINT TRIGGER date_rules AFTER INSERT OR UPDATE OF rules_changed ON streams_catalog.capture
    INITIALLY DEFERRED FOR EACH ROW WHEN (NEW.rules_changed) EXECUTE FUNCTION streams_catalog.date_capture_rules();

CREATE FUNCTION streams_catalog.note_rule_change() RETURNS trigger LANGUAGE streams_admin AS $$
DECLARE
    changed_sets int[];
    changed_process int;
    changed_rule int;
BEGIN
    IF TG_TABLE_NAME = 'process' THEN
        changed_process := streams_catalog.original_of(NEW.process_id);
    ELSE
        changed_rule := coalesce(NEW.rule_id, OLD.rule_id);
        IF TG_TABLE_NAME = 'rule_set_rule' THEN
            changed_sets := ARRAY[OLD.rule_set_id, NEW.rule_set_id];
        ELSE
            changed_sets := ARRAY(SELECT rule_set_id FROM streams_catalog.rule_set_rule WHERE rule_id = changed_rule);
        END IF;
    END IF;
    WITH touched AS (
        INSERT INTO streams_catalog.touched_rule
        SELECT process_id, changed_rule FROM streams_catalog.capture JOIN streams_catalog.process USING (process_id)
        WHERE parent_id IS NULL
          AND (process_id = changed_process OR ARRAY[rule_set_id, negative_rule_set_id] && changed_sets)
        RETURNING process_id)
    UPDATE streams_catalog.capture SET rules_changed = true WHERE process_id IN (TABLE touched) AND NOT rules_changed;
    RETURN NULL;
END
$$;
CREATE TRIGGER note_rule_change AFTER UPDATE OF rule_set_id, negative_rule_set_id ON streams_catalog.process
    FOR EACH ROW EXECUTE FUNCTION streams_catalog.note_rule_change();
CREATE TRIGGER note_rule_change AFTER INSERT OR DELETE ON streams_catalog.rule_set_rule
    FOR EACH ROW EXECUTE FUNCTION streams_catalog.note_rule_change();
CREATE TRIGGER note_rule_change AFTER UPDATE ON streams_catalog.rule
    FOR EACH ROW EXECUTE FUNCTION streams_catalog.note_rule_change();
CREATE TRIGGER note_rule_change AFTER INSERT OR DELETE ON streams_catalog.transformation
    FOR EACH ROW EXECUTE FUNCTION streams_catalog.note_rule_change();

CREATE FUNCTION streams_catalog.note_start_after_failure() RETURNS trigger LANGUAGE streams_admin AS $$
BEGIN
    UPDATE streams_catalog.capture c SET rules_changed = true
    WHERE c.process_id = streams_catalog.original_of(NEW.process_id) AND NOT rules_changed
      AND EXISTS (SELECT FROM streams_catalog.rule_failure f WHERE f.process_id = c.process_id);
    RETURN NULL;
END
$$;
CREATE TRIGGER note_start_after_failure AFTER UPDATE OF status ON streams_catalog.process
    FOR EACH ROW WHEN (NEW.streams_type = 'CAPTURE' AND NEW.status = 'ENABLED')
    EXECUTE FUNCTION streams_catalog.note_start_after_failure();
