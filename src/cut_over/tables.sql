-- The fence, and each end's record of its cut-overs. cut_over_worker.h has the states.

-- It has a row while the fence is up. fence.cpp reads its first column: the hint for a write that is refused.
CREATE TABLE streams_catalog.fence (hint text NOT NULL, new_home text NOT NULL);
CREATE UNIQUE INDEX ON streams_catalog.fence ((true));

CREATE FUNCTION streams_catalog.announce_fence() RETURNS trigger LANGUAGE c AS 'MODULE_PATHNAME';
CREATE TRIGGER announce_fence AFTER INSERT OR UPDATE OR DELETE ON streams_catalog.fence
    FOR EACH ROW EXECUTE FUNCTION streams_catalog.announce_fence();
ALTER TABLE streams_catalog.fence ENABLE ALWAYS TRIGGER announce_fence;

CREATE TABLE streams_catalog.cut_over (
    -- The same at both ends.
    id uuid PRIMARY KEY,
    state text NOT NULL CHECK (state IN ('PREPARING', 'OPENING', 'CUT OVER', 'UNDOING', 'FAILED', 'ABANDONED',
                                         'ARRIVING', 'ARRIVED')),
    source_database text NOT NULL,
    destination_database text NOT NULL,
    -- What every call at the destination is given.
    request jsonb NOT NULL,
    start_time timestamptz NOT NULL DEFAULT pg_catalog.clock_timestamp(),
    end_time timestamptz,
    waiting_for text,
    sqlstate text,
    error_message text,
    -- At the source. The stream is gone from the decision on, so these keep what finishing needs of it.
    propagation_id int,
    link_name text,
    link_user regrole,
    sequences oid[],
    -- At the destination: its fence from before, and the requests that remove the source's half of the way back.
    former_fence jsonb,
    way_back jsonb,
    -- Where the source was. A copy of it must not settle the original's cut-over, until it adopts the configuration.
    home text,
    place text
);

CREATE VIEW streams_catalog.unsettled_cut_over AS
SELECT * FROM streams_catalog.cut_over
WHERE state IN ('PREPARING', 'OPENING', 'UNDOING')
  AND (home, place) = (streams_catalog.home(), streams_catalog.place());

CREATE VIEW @extschema@.dba_streams_cut_over AS
SELECT source_database, destination_database, state AS status, start_time, end_time,
       CASE WHEN end_time IS NULL THEN waiting_for END AS waiting_for, error_message,
       NOT EXISTS (TABLE streams_catalog.fence) AS takes_writes
FROM streams_catalog.cut_over;
COMMENT ON VIEW @extschema@.dba_streams_cut_over IS 'Each cut-over from or to this database, and how it has ended';

CREATE FUNCTION streams_catalog.await_writers() RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';
CREATE FUNCTION streams_catalog.pass_fence() RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';

-- The caller holds the gate.
CREATE FUNCTION streams_catalog.raise_fence(new_home text, hint text) RETURNS void LANGUAGE sql AS $$
    DELETE FROM streams_catalog.fence;
    INSERT INTO streams_catalog.fence VALUES (hint, new_home);
$$;

-- Takes a cut-over's former_fence.
CREATE FUNCTION streams_catalog.restore_fence(former jsonb) RETURNS void LANGUAGE sql AS $$
    DELETE FROM streams_catalog.fence;
    INSERT INTO streams_catalog.fence
    SELECT * FROM jsonb_populate_record(NULL::streams_catalog.fence, former) WHERE hint IS NOT NULL;
$$;

-- For the link's connection of a repair, whose statements are no routine of ours.
CREATE FUNCTION streams_catalog.receiver_pass_fence() RETURNS void LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.check_is_administrator();
    PERFORM streams_catalog.pass_fence() WHERE streams.get_tag() IS NOT NULL;
END
$$;

-- If such a trigger writes, nobody can connect to a fenced database, not even to lift the fence.
CREATE FUNCTION streams_catalog.login_trigger_findings() RETURNS SETOF text STABLE LANGUAGE sql AS $$
    SELECT format('event trigger %1$I runs at login, and a write of its would lock everybody out. Until the cut-over '
                  'has ended: ALTER EVENT TRIGGER %1$I DISABLE', evtname)
    FROM pg_event_trigger WHERE evtevent = 'login' AND evtenabled IN ('O', 'A')
$$;

