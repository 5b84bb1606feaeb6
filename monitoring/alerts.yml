# Prometheus rules over the metrics of queries.yaml. They are the alerts of docs/guides/monitoring.md.
groups:
  - name: pg_streams
    rules:
      - alert: StreamNeedsAPerson
        expr: >-
          max by (instance, datname, source_database, destination_database)
          (pg_streams_stream_info{status=~"FAILED|STOPPED|UNVERIFIED"}) > 0
        annotations:
          summary: "The stream from {{ $labels.source_database }} to {{ $labels.destination_database }} needs a person"
      - alert: StreamOutOfReach
        expr: max by (instance, datname, source_database, destination_database) (pg_streams_stream_out_of_reach) > 0
        for: 5m
        annotations:
          summary: "One end of the stream from {{ $labels.source_database }} to {{ $labels.destination_database }} is away"
      - alert: StreamBehind
        expr: max by (instance, datname, source_database, destination_database) (pg_streams_stream_lag_seconds > 300)
        annotations:
          summary: "{{ $labels.destination_database }} is {{ $value | humanizeDuration }} behind"
      - alert: StreamBeatsOverdue
        expr: pg_streams_heartbeat_lag_seconds > 300
        annotations:
          summary: "No heartbeat from {{ $labels.source_database }}"
      - alert: StreamHoldsWal
        expr: >-
          pg_streams_capture_wal_held_bytes > 10 * 1024 ^ 3
          or pg_streams_capture_wal_held_bytes > pg_streams_capture_wal_room_bytes
          or pg_streams_capture_wal_lost > 0
        annotations:
          summary: "Capture {{ $labels.capture }} holds too much WAL"
      - alert: StreamQueueFillsDisk
        expr: pg_streams_queue_spilled_bytes > pg_streams_queue_spill_limit_bytes / 2
        annotations:
          summary: "Queue {{ $labels.queue }} has spilled half of what it may"
      - alert: StreamHealthCheckFails
        expr: pg_streams_health_findings{severity="ERROR"} > 0
        annotations:
          summary: "streams_adm.health_check() finds an error in {{ $labels.datname }}"
