-- What SQL can ask of, and tell, the running workers.

-- Has the workers read the catalog again once this transaction commits.
CREATE FUNCTION streams_catalog.announce_change() RETURNS trigger LANGUAGE c AS 'MODULE_PATHNAME';

-- Keeps this database's queues from freeing any batch until the manager has seen this transaction's outcome.
CREATE FUNCTION streams_catalog.suspend_queue_release() RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';

-- Returns the end of WAL, and keeps this database's captures before it until this transaction ends.
CREATE FUNCTION streams_catalog.suspend_captures() RETURNS pg_lsn LANGUAGE c AS 'MODULE_PATHNAME';

-- Flushes all WAL and returns its end.
CREATE FUNCTION streams_catalog.flush_wal() RETURNS pg_lsn LANGUAGE c AS 'MODULE_PATHNAME';

-- Asks this database's captures to report their progress as soon as they reach the SCN.
CREATE FUNCTION streams_catalog.request_mark(scn pg_lsn) RETURNS void STRICT LANGUAGE c AS 'MODULE_PATHNAME';

-- Has the processes that are waiting for another server try again now.
CREATE FUNCTION streams_catalog.request_retry() RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';

-- Raises, with the line to add, if a server setting rules out capturing.
CREATE FUNCTION streams_catalog.check_capture_settings() RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';

-- Whether the process's worker has yet to load the latest configuration.
CREATE FUNCTION streams_catalog.is_worker_behind(process_id int) RETURNS boolean
    STRICT LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION streams_catalog.workers(OUT process_id int, OUT pid int, OUT process_name text, OUT scanned_scn pg_lsn)
    RETURNS SETOF record LANGUAGE c AS 'MODULE_PATHNAME', 'list_workers';

CREATE FUNCTION streams_catalog.lanes(
    OUT lane_id int, OUT queue_id int, OUT memory_bytes bigint, OUT spilled_bytes bigint, OUT stored_bytes bigint,
    OUT enqueued_scn pg_lsn, OUT released_scn pg_lsn, OUT acked_scn pg_lsn, OUT paused boolean)
    RETURNS SETOF record LANGUAGE c AS 'MODULE_PATHNAME', 'list_lanes';

CREATE FUNCTION streams_catalog.set_fault_point(name text, action text, skip int DEFAULT 0) RETURNS void
    STRICT LANGUAGE c AS 'MODULE_PATHNAME';
CREATE FUNCTION streams_catalog.fault_point_fired(name text) RETURNS boolean STRICT LANGUAGE c AS 'MODULE_PATHNAME';

DO $$
DECLARE
    watched record;
BEGIN
    FOR watched IN
        SELECT * FROM (VALUES
            ('queue', 'UPDATE'), ('rule', 'UPDATE'), ('rule_set_rule', 'UPDATE'), ('instantiation', 'UPDATE'),
            ('process', 'UPDATE OF status, rule_set_id, negative_rule_set_id, run_as'),
            ('capture_rule', 'UPDATE'), ('lane', 'UPDATE OF timeline'), ('subscription', 'UPDATE OF start_scn')
        ) AS list (table_name, update_event)
    LOOP
        -- Row triggers, since a statement that changes nothing must not wake anybody.
        EXECUTE pg_catalog.format(
            'CREATE TRIGGER announce_change AFTER INSERT OR DELETE OR %2$s ON streams_catalog.%1$I
                 FOR EACH ROW EXECUTE FUNCTION streams_catalog.announce_change();
             ALTER TABLE streams_catalog.%1$I ENABLE ALWAYS TRIGGER announce_change',
            watched.table_name, watched.update_event);
    END LOOP;
END
$$;
