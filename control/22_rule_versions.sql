-- Rules as the workers load them. Decoding the same WAL twice must give the same changes, so a capture keeps every
-- rule that it has had, with the stretch of WAL for which it holds.

-- A process with no positive rule set gets one nameless rule that passes everything.
CREATE VIEW streams_catalog.effective_rule AS
SELECT process.process_id, rule.name AS rule_name, used.is_negative, rule.schema_name, rule.object_name,
       rule.include_tagged_lcr, rule.source_database
FROM streams_catalog.process,
     LATERAL (VALUES (process.rule_set_id, false), (process.negative_rule_set_id, true)) AS used (rule_set_id, is_negative)
JOIN streams_catalog.rule_set_rule USING (rule_set_id)
JOIN streams_catalog.rule USING (rule_id)
UNION ALL
SELECT process_id, NULL, false, NULL, NULL, true, NULL FROM streams_catalog.process WHERE rule_set_id IS NULL;

CREATE VIEW streams_catalog.dated_rule AS
SELECT effective_rule.*, NULL::pg_lsn AS valid_from, NULL::pg_lsn AS valid_until
FROM streams_catalog.effective_rule JOIN streams_catalog.process USING (process_id)
WHERE streams_type <> 'CAPTURE'
UNION ALL
SELECT kept.*, valid_from, valid_until
FROM streams_catalog.capture_rule, pg_catalog.jsonb_populate_record(NULL::streams_catalog.effective_rule, rule) AS kept;

-- Other transactions of this database that have written and are still open.
CREATE FUNCTION streams_catalog.open_transactions(OUT xid xid, OUT description text) RETURNS SETOF record
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_stat_clear_snapshot();
    RETURN QUERY
    SELECT backend_xid, format('transaction %s of process %s', backend_xid, pid) FROM pg_stat_activity
    WHERE datname = current_database() AND backend_xid IS NOT NULL AND pid <> pg_backend_pid()
      AND backend_type <> 'autovacuum worker';
    -- Second, so that a transaction being prepared meanwhile is seen in one or the other.
    RETURN QUERY
    SELECT transaction, format('prepared transaction %L', gid) FROM pg_prepared_xacts WHERE database = current_database();
END
$$;

-- Runs at commit, once for each capture whose rules the transaction has touched.
CREATE FUNCTION streams_catalog.date_capture_rules() RETURNS trigger LANGUAGE streams_admin AS $$
DECLARE
    -- The first rules hold from wherever the capture starts.
    change_point pg_lsn := CASE TG_OP WHEN 'INSERT' THEN '0/0' ELSE streams_catalog.hold_captures() END;
BEGIN
    WITH present AS (
        SELECT to_jsonb(effective_rule) AS rule FROM streams_catalog.effective_rule WHERE process_id = NEW.process_id
    ), kept AS (
        SELECT rule FROM streams_catalog.capture_rule WHERE process_id = NEW.process_id AND valid_until IS NULL
    ), ended AS (
        UPDATE streams_catalog.capture_rule SET valid_until = change_point
        WHERE process_id = NEW.process_id AND valid_until IS NULL
          AND rule = ANY (ARRAY(TABLE kept EXCEPT TABLE present))
    )
    INSERT INTO streams_catalog.capture_rule (process_id, rule, valid_from)
    SELECT process_id, rule, change_point
    FROM (TABLE present EXCEPT TABLE kept) AS added, streams_catalog.capture WHERE process_id = NEW.process_id;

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
BEGIN
    CASE TG_TABLE_NAME
        WHEN 'process' THEN changed_process := NEW.process_id;
        WHEN 'rule_set_rule' THEN changed_sets := ARRAY[OLD.rule_set_id, NEW.rule_set_id];
        ELSE changed_sets := ARRAY(SELECT rule_set_id FROM streams_catalog.rule_set_rule WHERE rule_id = NEW.rule_id);
    END CASE;
    UPDATE streams_catalog.capture SET rules_changed = true
    FROM streams_catalog.process
    WHERE process.process_id = capture.process_id AND NOT rules_changed
      AND (process.process_id = changed_process OR ARRAY[rule_set_id, negative_rule_set_id] && changed_sets);
    RETURN NULL;
END
$$;
CREATE TRIGGER note_rule_change AFTER UPDATE OF rule_set_id, negative_rule_set_id ON streams_catalog.process
    FOR EACH ROW EXECUTE FUNCTION streams_catalog.note_rule_change();
CREATE TRIGGER note_rule_change AFTER INSERT OR DELETE ON streams_catalog.rule_set_rule
    FOR EACH ROW EXECUTE FUNCTION streams_catalog.note_rule_change();
CREATE TRIGGER note_rule_change AFTER UPDATE ON streams_catalog.rule
    FOR EACH ROW EXECUTE FUNCTION streams_catalog.note_rule_change();
