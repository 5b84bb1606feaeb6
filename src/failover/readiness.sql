-- dba_streams_failover, and what health_check says of failover.

CREATE FUNCTION streams_catalog.slot_reports(OUT standby text, OUT report text, OUT report_time timestamptz)
    RETURNS SETOF record LANGUAGE c AS 'MODULE_PATHNAME';

-- Patroni keeps a copy of its cluster's configuration in the data directory. NULL without Patroni.
CREATE FUNCTION streams_catalog.patroni_configuration() RETURNS jsonb LANGUAGE sql AS $$
    SELECT pg_read_file('patroni.dynamic.json', 0, 10000000, true)::jsonb
$$;

CREATE FUNCTION streams_catalog.patroni_lines(with_slots boolean) RETURNS text LANGUAGE sql AS $$
    SELECT concat_ws(E'\n', 'ignore_slots:', '  - {type: logical, plugin: pg_streams}', (
        SELECT E'slots:\n' || string_agg(format('  %s: {type: logical, plugin: pg_streams, database: %s}',
                                                streams_catalog.slot_name(process_id), to_json(current_database())),
                                         E'\n' ORDER BY process_id)
        FROM streams_catalog.local_capture WHERE parent_id IS NULL AND with_slots
          AND current_setting('server_version_num')::int < 170000))
$$;

CREATE FUNCTION streams_catalog.missing_slot_reason(slot text) RETURNS text LANGUAGE sql AS $$
    SELECT format('it has no usable copy of slot %s yet. ', slot) || CASE
        WHEN current_setting('server_version_num')::int >= 170000
            THEN 'There, pg_streams must be in shared_preload_libraries, sync_replication_slots and '
                 'hot_standby_feedback must be on, and primary_conninfo must have a dbname. The copy then takes up to '
                 'a minute.'
        WHEN streams_catalog.patroni_configuration() -> 'slots' ? slot
            THEN 'Patroni makes one, which is usable once the capture has moved on. That takes up to a minute.'
        ELSE E'Patroni copies it if its configuration has these lines (patronictl edit-config):\n'
             || streams_catalog.patroni_lines(with_slots => true) END
$$;

-- Why the standby could not take a capture over; NULL if it could.
CREATE FUNCTION streams_catalog.takeover_obstacle(standby text, capture streams_catalog.capture) RETURNS text
LANGUAGE sql AS $$
    SELECT CASE
        WHEN standby NOT IN (SELECT slot_name FROM streams_catalog.standby)
            THEN 'it is not listed. Name it in streams_adm.enable_failover.'
        WHEN physical.active IS NOT TRUE THEN 'it is not connected. Start it, with this name as its primary_slot_name.'
        WHEN capture.first_scn IS NULL THEN NULL
        WHEN copied_scn IS NULL THEN streams_catalog.missing_slot_reason(
            streams_catalog.slot_name(coalesce(capture.parent_id, capture.process_id)))
        WHEN report ~ ',cannot_capture' THEN 'its settings rule out a capture. Give it this server''s wal_level, '
                                             'output_plugin_libraries and pg_streams.enabled.'
        WHEN copied_scn > stand.slot_scn THEN 'its copy of the slot is past what a destination still needs. Wait until '
                                              'the stream has caught up.'
        WHEN (SELECT flush_lsn FROM pg_stat_replication WHERE pid = physical.active_pid) < stand.enqueued_scn
            THEN 'it lacks changes that were sent before it was listed. Wait until it has caught up.' END
    FROM (SELECT) AS one_row
    LEFT JOIN pg_replication_slots physical ON physical.slot_name = standby
    LEFT JOIN streams_catalog.slot_reports() AS said ON said.standby = $1
        AND report_time >= (SELECT backend_start FROM pg_stat_replication WHERE pid = physical.active_pid)
    LEFT JOIN streams_catalog.capture_position stand ON stand.process_id = capture.process_id,
    LATERAL (SELECT min(item[2]::pg_lsn)
             FROM regexp_matches(report, ',(\w+)=([0-9A-F]{1,8}/[0-9A-F]{1,8})', 'g') AS item
             WHERE item[1] IN (stand.slot_name, streams_catalog.slot_name(capture.parent_id))) AS copy (copied_scn)
$$;

CREATE FUNCTION streams_catalog.failover_readiness()
RETURNS TABLE (capture_name text, standby text, is_ready boolean, reason text) LANGUAGE streams_admin AS $$
BEGIN
    RETURN QUERY
    SELECT p.name, known.name, obstacle IS NULL, obstacle
    FROM (SELECT slot_name FROM streams_catalog.standby
          UNION SELECT slot_name FROM pg_replication_slots
              WHERE slot_type = 'physical' AND NOT temporary) AS known (name)
    LEFT JOIN (streams_catalog.capture c JOIN streams_catalog.process p USING (process_id))
        ON NOT streams_catalog.is_downstream(c.process_id),
         streams_catalog.takeover_obstacle(known.name, c) AS obstacle
    WHERE NOT pg_is_in_recovery() ORDER BY 1, 2;
END
$$;

CREATE VIEW @extschema@.dba_streams_failover AS SELECT * FROM streams_catalog.failover_readiness();
COMMENT ON VIEW @extschema@.dba_streams_failover IS
    'For each capture and standby: whether the standby could take it over now, and if not, what to change';

CREATE FUNCTION streams_catalog.as_comment(lines text) RETURNS text IMMUTABLE LANGUAGE sql
RETURN pg_catalog.regexp_replace(lines, '(^|\r\n?|\n)', E'\\1-- ', 'g');

CREATE FUNCTION streams_catalog.failover_findings() RETURNS SETOF streams_catalog.finding LANGUAGE sql AS $$
    WITH streaming AS (
        SELECT slot_name FROM pg_stat_replication LEFT JOIN pg_replication_slots ON active_pid = pid
        WHERE state = 'streaming' AND slot_type IS DISTINCT FROM 'logical' AND replay_lsn IS NOT NULL)
    SELECT 'WARNING', 'database', 'has standbys, but a failover would end its streams', CASE
               WHEN count(slot_name) = 0
                   THEN '-- Give each standby a primary_slot_name, and call streams_adm.enable_failover.'
               ELSE streams_catalog.remark(
                   'The streams then wait for each of these. Leave out any that is never promoted, and add the name '
                   'that this server will have as a standby.',
                   format('SELECT streams_adm.enable_failover(%L);', array_to_string(
                       array_agg(slot_name::text) || ARRAY(SELECT slot_name FROM streams_catalog.standby), ', '))) END
    FROM streaming WHERE EXISTS (TABLE streams_catalog.local_capture)
    HAVING count(*) > 0 AND bool_or(slot_name IN (SELECT slot_name FROM streams_catalog.standby)) IS NOT TRUE
    UNION ALL
    SELECT 'WARNING', 'server',
           format('has slot %s in Patroni''s configuration, and no capture that releases its WAL', name),
           '-- Remove its line with patronictl edit-config.'
    FROM jsonb_path_query(streams_catalog.patroni_configuration(), '$.slots.keyvalue().key', silent => true) AS key,
         btrim(key::text, '"') AS name
    WHERE starts_with(name, streams_catalog.slot_name(NULL)) AND name NOT IN (SELECT streams_catalog.owned_slots())
    UNION ALL
    SELECT 'ERROR', 'standby ' || slot_name, 'is away, and the streams wait for it', streams_catalog.remark(
               'Start it. If it will be away for long, set is_gone to true.',
               CASE WHEN EXISTS (SELECT
                                 FROM streams_catalog.standby JOIN streaming ON streaming.slot_name = standby.slot_name)
                       THEN (SELECT format('SELECT streams_adm.enable_failover(%L)', string_agg(other.slot_name, ', '))
                             FROM streams_catalog.standby other WHERE other.slot_name <> away.slot_name)
                       ELSE 'SELECT streams_adm.disable_failover()' END || ' WHERE :is_gone;')
    FROM streams_catalog.standby away
    WHERE is_awaited AND slot_name NOT IN (SELECT slot_name FROM pg_replication_slots WHERE active)
    UNION ALL
    SELECT 'WARNING', 'standby ' || standby, format('could not take capture %s over', capture_name),
           streams_catalog.as_comment(reason)
    FROM streams_catalog.failover_readiness()
    WHERE NOT is_ready AND standby IN (SELECT slot_name FROM streams_catalog.standby INTERSECT SELECT slot_name
                                       FROM streaming)
    UNION ALL
    SELECT 'WARNING', 'server', 'is run by Patroni, which drops the slot of a stopped capture or of a build',
           streams_catalog.as_comment(E'Add these lines with patronictl edit-config:\n'
                                      || streams_catalog.patroni_lines(EXISTS (TABLE streams_catalog.standby)))
    FROM streams_catalog.patroni_configuration() AS patroni
    WHERE patroni IS NOT NULL AND (patroni #> '{postgresql,use_slots}' <> 'false') IS NOT FALSE
      AND (EXISTS (TABLE streams_catalog.local_capture) OR EXISTS (TABLE streams_catalog.build))
      AND NOT patroni @? '$.ignore_slots[*] ? (!exists(@.name) && !exists(@.type ? (@ != "logical"))
                                               && !exists(@.plugin ? (@ != "pg_streams")))'
$$;
