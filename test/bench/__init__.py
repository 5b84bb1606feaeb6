"""The benchmark: pg_streams against native logical replication and pglogical. Run it with scripts/bench."""
