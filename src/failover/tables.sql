-- The standbys that may be promoted, by their physical slots. Failover is enabled while there are any.
CREATE TABLE streams_catalog.standby (
    slot_name text PRIMARY KEY,
    -- Whether the streams wait for it even while it is away: from its first connection until it is promoted. So a
    -- new primary waits neither for itself nor for the old one.
    is_awaited boolean NOT NULL DEFAULT false
);

CREATE TRIGGER announce_change AFTER INSERT OR UPDATE OR DELETE ON streams_catalog.standby
    FOR EACH ROW EXECUTE FUNCTION streams_catalog.announce_change();

-- What this server was called as a standby, before its last promotion. '*' if it was the primary before that too.
CREATE FUNCTION streams_catalog.former_standby_name() RETURNS text LANGUAGE sql AS $$
    SELECT split_part(rtrim(pg_read_file('pg_streams.timeline', 0, 100, true), E'\n'), ' ', 2)
$$;

-- At a destination: returns once its standbys have all that has committed. False if it lists none.
CREATE FUNCTION streams_catalog.receiver_await_standbys() RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME';

-- A standby that holds the streams up: one that is away, or else the slowest if a capture is waiting. NULL if none.
CREATE FUNCTION streams_catalog.awaited_standby() RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT s.slot_name FROM streams_catalog.standby s
            LEFT JOIN pg_replication_slots r ON r.slot_name = s.slot_name
            WHERE is_awaited AND active IS NOT TRUE OR active AND EXISTS (
                SELECT FROM streams_catalog.capture_counters() WHERE state = 'WAITING FOR STANDBY')
            ORDER BY active IS TRUE, restart_lsn NULLS FIRST LIMIT 1);
END
$$;
