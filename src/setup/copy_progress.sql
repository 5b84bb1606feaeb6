-- How far a set-up has come: for dba_streams_instantiation and for wait_for_sync.

-- A worker that is blocked while it takes its snapshot cannot update waiting_for, so pg_locks names the blocker.
CREATE VIEW streams_catalog.destination_state AS
SELECT d.*, worker.status AS worker_status, worker.error_message,
       coalesce((SELECT format('transaction %s of %s', holder.transactionid,
                               coalesce('process ' || holder.pid, 'a prepared transaction'))
                 FROM streams_catalog.workers() AS running
                 JOIN pg_locks AS awaited ON awaited.pid = running.pid AND NOT awaited.granted
                 JOIN pg_locks AS holder ON holder.transactionid = awaited.transactionid AND holder.granted
                 WHERE running.process_id = worker_id LIMIT 1), waiting_for) AS awaited
FROM streams_catalog.destination d LEFT JOIN streams_catalog.process worker ON process_id = worker_id;

CREATE VIEW @extschema@.dba_streams_instantiation AS
SELECT schema_name AS table_owner, object_name AS table_name, link_name AS destination_database,
       CASE WHEN is_open AND worker_status = 'ABORTED' THEN 'ERROR' ELSE status END AS status,
       rows_copied, bytes_copied,
       CASE status WHEN 'DONE' THEN 100
                   ELSE least(99, 100 * pages_copied / greatest(pages, 1))::int END AS percent_done,
       c.scn AS instantiation_scn,
       CASE WHEN step <> 'DONE' AND status <> 'ERROR' THEN coalesce(c.waiting_for, awaited) END AS waiting_for,
       coalesce(c.error_message, CASE WHEN step <> 'DONE' THEN d.error_message END) AS error_message,
       rows_inserted, rows_deleted
FROM streams_catalog.table_copy c
JOIN streams_catalog.destination_state d USING (propagation_id)
JOIN streams_catalog.operation USING (operation_id),
LATERAL (SELECT status IN ('PENDING', 'COPYING')) AS state (is_open);
COMMENT ON VIEW @extschema@.dba_streams_instantiation IS
    'At the source: each table that is copied or repaired, and how far it has come.';

CREATE FUNCTION streams_catalog.copy_progress(running streams_catalog.operation) RETURNS text STABLE LANGUAGE sql AS $$
    SELECT format('%s of %s tables done, %s%% copied', finished, tables, floor(100 * share))
           || CASE WHEN share > 0 AND share < 1 AND running.copy_began IS NOT NULL THEN format(
                  ', about %s left',
                  date_trunc('second', (clock_timestamp() - running.copy_began) * ((1 - share) / share) + '1 s'))
              ELSE '' END
           || coalesce(', waiting for ' || awaited, '')
    FROM (SELECT count(*) AS tables, count(*) FILTER (WHERE status = 'DONE') AS finished,
                 coalesce(sum(CASE WHEN status IN ('DONE', 'ERROR') THEN pages
                                   ELSE least(pages_copied, pages) END)::float8
                          / nullif(sum(pages), 0), 1) AS share,
                 min(waiting_for) AS awaited
          FROM streams_catalog.table_copy WHERE operation_id = running.operation_id) AS totals
$$;

CREATE FUNCTION streams_catalog.copy_is_under_way(destination text) RETURNS boolean STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN EXISTS (SELECT FROM streams_catalog.destination_state JOIN streams_catalog.operation USING (propagation_id)
                   WHERE propagation_id IN (SELECT propagation_id FROM streams_catalog.destinations_named(destination))
                     AND step <> 'DONE' AND worker_status = 'ENABLED');
END
$$;

-- What the set-ups of a destination, or of all, still have to do; NULL if nothing. Raises if they have failed.
CREATE FUNCTION streams_catalog.copy_obstacle(destination text) RETURNS text STABLE LANGUAGE plpgsql AS $$
DECLARE
    busy record;
    failures text;
BEGIN
    SELECT d.*, o AS operation, o.xmin AS writer INTO busy
    FROM streams_catalog.destination_state d JOIN streams_catalog.operation o USING (propagation_id)
    WHERE propagation_id IN (SELECT propagation_id FROM streams_catalog.destinations_named(destination))
      AND step <> 'DONE'
    ORDER BY worker_status = 'ENABLED' NULLS FIRST, operation_id LIMIT 1;
    IF NOT FOUND THEN
        SELECT string_agg(format('table %I.%I could not be copied to %s: %s', schema_name, object_name, link_name,
                                 error_message), E'\n' ORDER BY copy_id) INTO failures
        FROM streams_catalog.table_copy JOIN streams_catalog.destinations_named(destination) USING (propagation_id)
        WHERE status = 'ERROR';
    ELSIF busy.writer = pg_current_xact_id_if_assigned()::xid THEN
        RAISE active_sql_transaction USING
            MESSAGE = format('the set-up of %s is waiting for this transaction to commit', busy.link_name),
            HINT = 'Commit first, then call this in a transaction of its own.';
    ELSIF busy.worker_status IS DISTINCT FROM 'ENABLED' THEN
        failures := format('the set-up of %s has failed: %s', busy.link_name, busy.error_message);
    ELSE
        -- These raise if the capture, or the stream that the foreign keys wait for, will not go on by itself. With
        -- 'infinity', no earlier sync excuses a capture that has stopped since.
        PERFORM streams_catalog.scn_blocker(for_rules => false),
                streams_catalog.downstream_blocker(busy.capture_id, 'infinity');
        PERFORM streams_catalog.sync_obstacle(pg_current_wal_lsn(), streams_catalog.far_targets(busy.link_name),
                                              busy.link_name)
        WHERE (busy.operation).step = 'CATCH UP' AND NOT busy.is_paused;
        RETURN format('the copy to %s: %s', busy.link_name, streams_catalog.copy_progress(busy.operation))
               || coalesce(', retrying after: ' || busy.error_message, ', waiting for ' || busy.awaited, '');
    END IF;
    IF failures IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = failures, HINT = 'Fix the cause, then repeat the call that set it up, or call resync_table.';
    END IF;
    RETURN NULL;
END
$$;
