-- health_check: the server's settings, and the WAL that slots hold.

-- `value_list` is SQL.
CREATE FUNCTION streams_catalog.set_statement(setting_name text, value_list text) RETURNS text STABLE LANGUAGE sql AS $$
    SELECT format(E'ALTER SYSTEM SET %s = %s;\n%s', name, value_list,
                  CASE context WHEN 'postmaster' THEN '-- Then restart the server.' ELSE 'SELECT pg_reload_conf();' END)
    FROM pg_settings WHERE name = setting_name
$$;

CREATE FUNCTION streams_catalog.set_statement(setting_name text, bytes numeric) RETURNS text STABLE LANGUAGE sql
RETURN streams_catalog.set_statement(setting_name, quote_literal(ceil(bytes / 1048576) || 'MB'));

CREATE FUNCTION streams_catalog.setting_findings() RETURNS SETOF streams_catalog.finding LANGUAGE sql AS $$
    SELECT severity, 'server', finding, streams_catalog.set_statement(name, value_list)
    FROM (SELECT EXISTS (TABLE streams_catalog.local_capture), current_setting('output_plugin_libraries', true),
                 current_setting('max_replication_slots')::int, (SELECT count(*) FROM pg_replication_slots),
                 current_setting('max_worker_processes')::int,
                 streams_catalog.busy_workers()
         ) AS here (captures, plugins, max_slots, slots, max_workers, workers),
    LATERAL (VALUES
        (NOT current_setting('pg_streams.enabled')::boolean,
         'ERROR', 'pg_streams.enabled is off, so nothing runs', 'pg_streams.enabled', 'on'),
        (captures AND current_setting('wal_level') <> 'logical',
         'ERROR', 'wal_level is not logical, so nothing can be captured', 'wal_level', 'logical'),
        (captures AND plugins !~ '(^|,)\s*"?pg_streams"?\s*(,|$)',
         'ERROR', 'output_plugin_libraries lacks pg_streams, so nothing can be captured', 'output_plugin_libraries',
         (SELECT string_agg(quote_literal(btrim(plugin, ' "')), ', ')
          FROM unnest(string_to_array(plugins, ',') || '{pg_streams}') AS plugin)),
        (NOT current_setting('fsync')::boolean,
         'WARNING', 'fsync is off, so a power failure can lose what was acknowledged', 'fsync', 'on'),
        (workers >= max_workers,
         'WARNING', format('all %s of max_worker_processes are in use', max_workers),
         'max_worker_processes', (max_workers + 8)::text),
        (captures AND slots >= max_slots,
         'WARNING', format('all %s of max_replication_slots are in use, and a split or a copy needs one', max_slots),
         'max_replication_slots', (max_slots + 4)::text)
    ) AS checks (is_found, severity, finding, name, value_list)
    WHERE is_found AND EXISTS (TABLE streams_catalog.process)
    UNION ALL
    SELECT 'INFO', 'server', 'max_slot_wal_keep_size sets no limit, so a stopped stream can fill the disk with WAL',
           streams_catalog.remark('Set wal_limit to what the disk can spare. A stream that needs more is lost.',
                                  streams_catalog.set_statement('max_slot_wal_keep_size', ':''wal_limit'''))
    WHERE current_setting('max_slot_wal_keep_size') = '-1' AND EXISTS (TABLE streams_catalog.local_capture)
$$;

CREATE FUNCTION streams_catalog.wal_findings() RETURNS SETOF streams_catalog.finding LANGUAGE sql AS $$
    WITH slot AS (
        SELECT slot_name, wal_status, safe_wal_size, pg_current_wal_lsn() - restart_lsn AS held,
               pg_current_wal_lsn() - restart_lsn > pg_size_bytes(current_setting('max_wal_size')) AS holds_much
        FROM pg_replication_slots)
    SELECT severity, streams_catalog.label(p), finding, advice
    FROM streams_catalog.process p
    JOIN streams_catalog.local_capture USING (process_id)
    LEFT JOIN slot ON slot_name = streams_catalog.slot_name(process_id),
    LATERAL (VALUES
        (first_scn IS NOT NULL AND parent_id IS NULL AND (held IS NULL OR wal_status = 'lost'),
         'ERROR', 'has lost its replication slot, and with it the changes that were not yet delivered',
         streams_catalog.gap_advice(p)),
        (safe_wal_size < held AND wal_status <> 'lost',
         CASE WHEN safe_wal_size > 0 THEN 'WARNING' ELSE 'ERROR' END,
         format('may lose its slot: it holds %s of WAL, and max_slot_wal_keep_size allows %s more',
                pg_size_pretty(held), pg_size_pretty(greatest(safe_wal_size, 0))),
         streams_catalog.remark('Check that the disk has room.',
                                streams_catalog.set_statement('max_slot_wal_keep_size', held * 4))),
        (holds_much AND retention = '0',
         'WARNING', format('holds %s of WAL, more than max_wal_size', pg_size_pretty(held)),
         streams_catalog.remark(
             'An open transaction holds WAL too. dba_streams_status shows which stage is slow.',
             concat_ws(E'\n', streams_catalog.start_statements(queue_id), 'SELECT streams_adm.wait_for_sync();')))
    ) AS checks (is_found, severity, finding, advice)
    WHERE is_found
    UNION ALL
    SELECT 'WARNING', 'build ' || first_scn, format('holds %s of WAL, more than max_wal_size', pg_size_pretty(held)),
           streams_catalog.remark('Unless a capture is still to start from it:',
                                  format('SELECT capture_adm.drop_build(%L);', first_scn))
    FROM streams_catalog.build JOIN slot ON slot.slot_name = build.slot_name WHERE holds_much
$$;
