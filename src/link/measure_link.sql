-- Timing a database link.

CREATE FUNCTION streams_catalog.time_link(server oid, role regrole, OUT round_trip_ms float8, OUT mb_per_second float8)
    STRICT LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION streams_adm.measure_link(link_name text, OUT round_trip_ms numeric, OUT mb_per_second numeric)
LANGUAGE streams_admin AS $$
DECLARE
    server oid :=
        streams_catalog.find_link(streams_catalog.streams_name(streams_catalog.required(link_name, 'link_name')));
BEGIN
    SELECT round(timed.round_trip_ms::numeric, 3), round(timed.mb_per_second::numeric, 3)
    INTO round_trip_ms, mb_per_second
    FROM streams_catalog.time_link(server, streams_catalog.caller()) AS timed;
END
$$;
COMMENT ON FUNCTION streams_adm.measure_link IS
    'Measures a link''s round trip, and how fast it carries data to the far end, with the caller''s login';
