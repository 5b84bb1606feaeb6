# Metrics of pg_streams for prometheus-postgres-exporter: pass this file as --extend.query-path.
# The exporter's role needs pg_monitor. It must connect to each database that has a capture or an apply.

pg_streams_stream:
  query: |
    SELECT current_database() AS datname, source_database, destination_database,
           coalesce(propagation_name, '') AS propagation, coalesce(apply_name, '') AS apply, status,
           coalesce(bottleneck, '') AS bottleneck, 1 AS info,
           (status = 'RETRYING' OR apply_state = 'UNKNOWN' OR propagation_state IS NOT DISTINCT FROM 'DISCONNECTED')::int
               AS out_of_reach,
           lag_seconds::float8, lag_bytes, queued_errors
    FROM dba_streams_status
  metrics:
    - datname: {usage: LABEL}
    - source_database: {usage: LABEL}
    - destination_database: {usage: LABEL}
    - propagation: {usage: LABEL}
    - apply: {usage: LABEL}
    - status: {usage: LABEL}
    - bottleneck: {usage: LABEL}
    - info: {usage: GAUGE, description: Always 1. The labels have the status and the bottleneck.}
    - out_of_reach: {usage: GAUGE, description: 1 while the other end cannot be reached}
    - lag_seconds: {usage: GAUGE, description: The longest that a change now waits at any one stage}
    - lag_bytes: {usage: GAUGE, description: The source's WAL that is not applied yet}
    - queued_errors: {usage: GAUGE, description: Transactions in the apply's error queue}

pg_streams_heartbeat:
  query: |
    SELECT current_database() AS datname, source_database, max(extract(epoch FROM lag))::float8 AS lag_seconds
    FROM dba_streams_heartbeat GROUP BY source_database
  metrics:
    - datname: {usage: LABEL}
    - source_database: {usage: LABEL}
    - lag_seconds: {usage: GAUGE, description: How late the source's heartbeat is}

pg_streams_capture:
  query: |
    SELECT current_database() AS datname, capture_name AS capture,
           (pg_current_wal_lsn() - restart_lsn)::float8 AS wal_held_bytes, safe_wal_size AS wal_room_bytes,
           (wal_status IS NOT DISTINCT FROM 'lost')::int AS wal_lost
    FROM dba_capture JOIN pg_replication_slots USING (slot_name) WHERE NOT pg_is_in_recovery()
  metrics:
    - datname: {usage: LABEL}
    - capture: {usage: LABEL}
    - wal_held_bytes: {usage: GAUGE, description: The WAL that the capture's slot keeps}
    - wal_room_bytes: {usage: GAUGE, description: How much more it may keep before it is lost}
    - wal_lost: {usage: GAUGE, description: 1 once the slot has lost WAL that it needs}

pg_streams_queue:
  query: |
    SELECT current_database() AS datname, queue_schema || '.' || queue_name AS queue, spill_size AS spilled_bytes,
           pg_size_bytes(current_setting('pg_streams.max_spill_size')) AS spill_limit_bytes
    FROM v$buffered_queues
  metrics:
    - datname: {usage: LABEL}
    - queue: {usage: LABEL}
    - spilled_bytes: {usage: GAUGE, description: What the queue has on disk}
    - spill_limit_bytes: {usage: GAUGE, description: At which it pauses its publishers}

pg_streams_health:
  cache_seconds: 300
  query: |
    SELECT current_database() AS datname, severity, count(finding) AS findings
    FROM unnest(ARRAY['ERROR', 'WARNING', 'INFO']) AS severity LEFT JOIN streams_adm.health_check() USING (severity)
    GROUP BY severity
  metrics:
    - datname: {usage: LABEL}
    - severity: {usage: LABEL}
    - findings: {usage: GAUGE, description: Rows of streams_adm.health_check}
