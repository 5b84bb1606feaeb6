-- health_check: processes, jobs, copies and queues.

CREATE FUNCTION streams_catalog.start_statement(process streams_catalog.process) RETURNS text IMMUTABLE LANGUAGE sql
RETURN format('SELECT %1$s_adm.start_%1$s(%2$L);', lower(process.streams_type COLLATE "C"), process.name);

-- After a gap, nothing but a new stream and a repair makes the tables equal. A stream that stays within the database,
-- or that is only passed on, is repaired by hand.
CREATE FUNCTION streams_catalog.gap_advice(process streams_catalog.process) RETURNS text STABLE LANGUAGE sql AS $$
    SELECT concat_ws(E'\n', '-- Changes are lost, and starting again cannot bring them back.', coalesce(
        (SELECT string_agg(DISTINCT format('SELECT streams_adm.resync_destination(%L);', CASE link_name
                    WHEN streams_catalog.global_name() THEN (streams_catalog.source_behind(sender.process_id)).name
                    ELSE link_name END), E'\n')
         FROM streams_catalog.process sender JOIN streams_catalog.senders_to(NULL) USING (process_id)
         WHERE 1 = (SELECT count(*) FROM streams_catalog.process p
                    WHERE p.streams_type = 'CAPTURE' AND p.queue_id = sender.queue_id)
           AND (sender.process_id = process.process_id
                OR process.streams_type = 'CAPTURE' AND sender.queue_id = process.queue_id
                OR sender.process_id IN (SELECT s.process_id FROM streams_catalog.live_split s
                                         WHERE cloned_capture_id = process.process_id))),
        (SELECT streams_catalog.remark(
                    'streams_adm.resync_destination needs a link. So afterwards create the capture again, copy the '
                    'tables, and set their instantiation SCNs.',
                    format('SELECT capture_adm.drop_capture(%L);', process.name))
         FROM streams_catalog.capture WHERE process_id = process.process_id AND parent_id IS NULL),
        '-- Follow the hint in the error.'))
$$;

-- The statements that restart a stopped or aborted process.
CREATE FUNCTION streams_catalog.restart_advice(process streams_catalog.process) RETURNS text STABLE LANGUAGE sql
RETURN CASE WHEN process.sqlstate = '55S01' AND process.streams_type <> 'APPLY' THEN streams_catalog.gap_advice(process)
            WHEN process.status = 'DISABLED' THEN streams_catalog.start_statement(process)
            WHEN process.status = 'ENABLED' AND process.sqlstate = '55S03'
                THEN '-- Follow the hint in the error. It then goes on by itself.'
            ELSE streams_catalog.remark('First fix what the error names.', concat_ws(
                E'\n',
                -- Later changes to the same rows would be queued behind them, and stop the apply again.
                (SELECT format('SELECT apply_adm.execute_all_errors(%L);', process.name)
                 FROM streams_catalog.apply_error WHERE process_id = process.process_id LIMIT 1),
                streams_catalog.start_statement(process))) END;

CREATE VIEW streams_catalog.halted_process AS
SELECT process_id FROM streams_catalog.process JOIN streams_catalog.stage USING (process_id, streams_type)
WHERE streams_type <> 'INSTANTIATION' AND (status <> 'ENABLED' AND state <> 'PAUSED' OR state = 'RETRYING');

-- Starts whatever is stopped or failing around a queue, unless by a gap; NULL if nothing is.
CREATE FUNCTION streams_catalog.start_statements(queue int) RETURNS text STABLE LANGUAGE sql AS $$
    SELECT string_agg(streams_catalog.start_statement(p), E'\n' ORDER BY process_id) FROM streams_catalog.process p
    WHERE queue_id = queue AND process_id IN (TABLE streams_catalog.halted_process)
      AND sqlstate IS DISTINCT FROM '55S01'
$$;

CREATE FUNCTION streams_catalog.process_findings() RETURNS SETOF streams_catalog.finding LANGUAGE sql AS $$
    SELECT CASE status WHEN 'ABORTED' THEN 'ERROR' ELSE 'WARNING' END, streams_catalog.label(p),
           CASE status WHEN 'ABORTED' THEN 'has aborted: ' || p.error_message WHEN 'DISABLED' THEN 'is stopped'
                       ELSE 'is retrying after: ' || p.error_message END,
           streams_catalog.restart_advice(p)
    FROM streams_catalog.process p JOIN streams_catalog.halted_process USING (process_id)
    UNION ALL
    SELECT 'WARNING', streams_catalog.label(p), obstacle,
           format(CASE WHEN job_id IS NULL THEN 'SELECT aqadm.schedule_propagation(%1$s);'
                       WHEN job.state <> 'ENABLED' THEN 'SELECT aqadm.enable_propagation_schedule(%1$s);'
                       ELSE E'SELECT aqadm.unschedule_propagation(%1$s);\nSELECT aqadm.schedule_propagation(%1$s);' END,
                  format('%L, destination_queue => %L', streams_catalog.full_name(q.owner, q.name),
                         streams_catalog.job_destination(
                             true, destination_queue_owner, destination_queue_name, link_name)))
    FROM streams_catalog.process p
    JOIN streams_catalog.propagation USING (process_id)
    JOIN streams_catalog.queue q USING (queue_id)
    LEFT JOIN streams_catalog.job USING (job_id),
    streams_catalog.job_obstacle(process_id) AS obstacle
    -- Starting an aborted propagation fixes its broken job.
    WHERE obstacle IS NOT NULL AND NOT (status = 'ABORTED' AND job.state IS NOT DISTINCT FROM 'BROKEN')
    UNION ALL
    SELECT 'ERROR', streams_catalog.label(p),
           format('has transactions in the error queue (%s); the first failed with: %s',
                  (SELECT count(*) FROM streams_catalog.apply_error WHERE process_id = p.process_id), first.summary),
           streams_catalog.remark('First fix what dba_apply_error shows.',
                                  format('SELECT apply_adm.execute_all_errors(%L);', name))
    FROM streams_catalog.process p,
    LATERAL (SELECT summary FROM streams_catalog.apply_error WHERE process_id = p.process_id
             ORDER BY error_id LIMIT 1) AS first
    UNION ALL
    SELECT 'INFO', streams_catalog.label(p), 'has no heartbeat, so its destinations cannot tell silence from an outage',
           format('SELECT streams_adm.add_heartbeat(%L);', name)
    FROM streams_catalog.process p JOIN streams_catalog.capture USING (process_id)
    WHERE parent_id IS NULL
      AND process_id NOT IN (SELECT process_id FROM streams_catalog.heartbeat_job WHERE every > '0')
$$;

CREATE FUNCTION streams_catalog.copy_findings() RETURNS SETOF streams_catalog.finding LANGUAGE sql AS $$
    SELECT 'ERROR', 'table ' || name, format('could not be copied to %s: %s', link_name, error_message),
           streams_catalog.remark('First fix what the error names.',
                                  format('SELECT streams_adm.resync_table(%L, %L);', name, link_name))
    FROM streams_catalog.table_copy JOIN streams_catalog.destination USING (propagation_id),
         format('%I.%I', schema_name, object_name) AS name
    WHERE status = 'ERROR'
    UNION ALL
    SELECT 'ERROR', 'set-up of ' || link_name, 'has failed: ' || error_message,
           streams_catalog.remark('Fix what the error names, and repeat the call that set it up. Then:',
                                  format('SELECT streams_adm.wait_for_sync(%L);', link_name))
    FROM streams_catalog.unfinished_copy WHERE has_aborted
$$;

-- An SCN would also cover a table's older changes that are still in the error queue, so those come first.
CREATE FUNCTION streams_catalog.unverified_findings() RETURNS SETOF streams_catalog.finding LANGUAGE sql AS $$
    SELECT 'ERROR', streams_catalog.table_label(scope), cause, streams_catalog.remark(
               'Call streams_adm.resync_table at the source. Or else make the rows equal yourself, and set ' || CASE
                   WHEN equal_scn IS NULL THEN 'source_scn to the SCN as of which they are.'
                   ELSE 'is_equal to true.' END,
               format(CASE WHEN (scope).object_name IS NULL
                           THEN 'SELECT apply_adm.set_global_instantiation_scn(%2$L, %3$s%5$s, recursive => true)%4$s;'
                           ELSE 'SELECT apply_adm.set_table_instantiation_scn(%1$L, %2$L, %3$s%5$s)%4$s;' END,
                      streams_catalog.scope_name(scope), source_database,
                      coalesce(quote_literal(equal_scn), ':''source_scn'''),
                      CASE WHEN equal_scn IS NOT NULL THEN ' WHERE :is_equal' END, ', ' || quote_literal(link_name)))
    FROM streams_catalog.apply LEFT JOIN streams_catalog.remote_apply USING (process_id),
         streams_catalog.unverified_tables(process_id, NULL)
    WHERE NOT EXISTS (SELECT FROM streams_catalog.apply_error
                      WHERE source_database = apply.source_database AND commit_scn <= equal_scn)
$$;

CREATE FUNCTION streams_catalog.queue_findings() RETURNS SETOF streams_catalog.finding LANGUAGE sql AS $$
    SELECT 'WARNING', streams_catalog.queue_label(queue_id), 'is stopped',
           format('SELECT aqadm.start_queue(%L);', streams_catalog.full_name(owner, name))
    FROM streams_catalog.queue WHERE NOT (enqueue_enabled AND dequeue_enabled)
    UNION ALL
    SELECT CASE WHEN is_full THEN 'ERROR' ELSE 'WARNING' END, streams_catalog.queue_label(queue_id),
           format('has spilled %s to disk%s', pg_size_pretty(bytes),
                  CASE WHEN is_full THEN ', and pauses its publishers' END),
           coalesce(streams_catalog.start_statements(queue_id), streams_catalog.remark(
               'This makes room. dba_streams_status shows which stage is slow.',
               CASE WHEN is_full THEN streams_catalog.set_statement('pg_streams.max_spill_size', bytes * 4)
                    ELSE streams_catalog.set_statement('pg_streams.pool_size', pool * 2) END))
    FROM (SELECT queue_id, sum(disk_bytes), bool_or(paused AND enqueue_enabled)
          FROM streams_catalog.counted_lane GROUP BY queue_id) AS spill (queue_id, bytes, is_full),
         pg_size_bytes(current_setting('pg_streams.pool_size')) AS pool
    WHERE (bytes > pool OR is_full AND bytes > 0) AND NOT streams_catalog.is_short_of_disk(queue_id)
    UNION ALL
    SELECT 'ERROR', streams_catalog.queue_label(queue_id), 'is short of disk space, and pauses its publishers',
           concat_ws(E'\n', '-- Free some space on the disk of the data directory. Until then the changes wait in WAL.',
                     streams_catalog.start_statements(queue_id))
    FROM streams_catalog.queue WHERE streams_catalog.is_short_of_disk(queue_id)
$$;
