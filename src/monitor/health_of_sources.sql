-- What health_check finds at the sources of downstream captures.

CREATE FUNCTION streams_catalog.slot_findings(capture streams_catalog.process, far streams_catalog.downstream)
RETURNS SETOF streams_catalog.finding LANGUAGE plpgsql AS $$
DECLARE
    slot jsonb;
BEGIN
    slot := streams_catalog.probe_link(streams_catalog.find_link(far.link_name), capture.run_as, $sql$
        SELECT jsonb_build_object(
            'limit', current_setting('max_slot_wal_keep_size', true), 'is_active', active,
            'held', CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn()
                ELSE pg_current_wal_lsn() END - restart_lsn)
        FROM pg_replication_slots WHERE slot_name = $1$sql$, far.object_name);
    RETURN QUERY
    SELECT 'WARNING', streams_catalog.label(capture),
           format('holds %s of WAL at %s%s', pg_size_pretty((slot ->> 'held')::numeric), far.link_name,
                  CASE WHEN slot -> 'is_active' = 'false' THEN ', and is not reading it' END),
           '-- See the bottleneck in dba_streams_status. If the stream is no longer wanted, remove it.'
    WHERE (slot ->> 'held')::numeric > 1024 ^ 3
    UNION ALL
    SELECT 'INFO', streams_catalog.label(capture),
           format('can fill the disk of %s with WAL, which sets no limit for slots', far.link_name),
           '-- Set max_slot_wal_keep_size there. A slot that passes it is lost, and resync_destination repairs that.'
    WHERE slot ->> 'limit' = '-1';
EXCEPTION WHEN OTHERS THEN
    RETURN QUERY SELECT 'WARNING', streams_catalog.label(capture), 'cannot reach its source: ' || SQLERRM,
                        '-- Check the link in dba_db_links. The source keeps its WAL meanwhile.';
END
$$;

CREATE FUNCTION streams_catalog.source_findings() RETURNS SETOF streams_catalog.finding LANGUAGE sql AS $$
    SELECT 'ERROR', streams_catalog.label(p), format('at %s, %s', link_name, trouble),
           '-- Do that at the source. The capture then goes on by itself.'
    FROM streams_catalog.downstream JOIN streams_catalog.process p USING (process_id) WHERE trouble IS NOT NULL
    UNION ALL
    SELECT 'WARNING', streams_catalog.label(p), 'does not capture all its tables yet, and waits for ' || waiting_for,
           '-- It goes on by itself once that is over.'
    FROM streams_catalog.downstream JOIN streams_catalog.process p USING (process_id) WHERE waiting_for IS NOT NULL
    UNION ALL
    SELECT finding.* FROM streams_catalog.downstream d JOIN streams_catalog.process p USING (process_id),
                          streams_catalog.slot_findings(p, d) AS finding
    WHERE process_id NOT IN (TABLE streams_catalog.copied_process)
$$;
