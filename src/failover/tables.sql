-- The standbys that may be promoted, by their physical slots. Failover is enabled while there are any.
CREATE TABLE streams_catalog.standby (
    slot_name text PRIMARY KEY,
    -- Whether the streams wait for it even while it is away: from its first connection to this server on. So a
    -- promoted standby waits neither for itself nor for the old primary.
    is_awaited boolean NOT NULL DEFAULT false
);

CREATE TRIGGER announce_change AFTER INSERT OR UPDATE OR DELETE ON streams_catalog.standby
    FOR EACH ROW EXECUTE FUNCTION streams_catalog.announce_change();

-- A standby that holds the streams up: one that is away, or else the slowest if a capture is waiting. NULL if none.
CREATE FUNCTION streams_catalog.awaited_standby() RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT s.slot_name FROM streams_catalog.standby s LEFT JOIN pg_replication_slots r ON r.slot_name = s.slot_name
            WHERE is_awaited AND active IS NOT TRUE OR active AND EXISTS (
                SELECT FROM streams_catalog.capture_counters() WHERE state = 'WAITING FOR STANDBY')
            ORDER BY active IS TRUE, restart_lsn NULLS FIRST LIMIT 1);
END
$$;
