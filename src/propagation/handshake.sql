-- The sender's messages in a propagation's handshake: see handshake.h. They are JSON, so that either end may learn new
-- keys first.

CREATE FUNCTION streams_catalog.greeting(sender_id int, newest_format int) RETURNS jsonb STABLE LANGUAGE sql
RETURN (
    SELECT pg_catalog.jsonb_build_object(
        'formats', ARRAY(SELECT pg_catalog.generate_series(1, newest_format)),
        'queue_owner', coalesce(streams_catalog.role_name(queue.owner), destination_queue_owner),
        'queue_name', destination_queue_name)
    FROM streams_catalog.propagation LEFT JOIN streams_catalog.queue ON queue_id = local_queue_id
    WHERE process_id = sender_id);

-- Returns the destination queue's identity.
CREATE FUNCTION streams_catalog.note_destination(sender_id int, answer jsonb) RETURNS uuid LANGUAGE plpgsql AS $$
DECLARE
    destination uuid := answer ->> 'queue';
    source streams_catalog.queue;
    rival text;
BEGIN
    -- The lock keeps two propagations from claiming one destination at once.
    SELECT queue.* INTO source FROM streams_catalog.queue JOIN streams_catalog.process USING (queue_id)
    WHERE process_id = sender_id FOR NO KEY UPDATE OF queue;
    SELECT name INTO rival FROM streams_catalog.process JOIN streams_catalog.propagation USING (process_id)
    WHERE queue_id = source.queue_id AND destination_identity = destination AND process_id <> sender_id;
    IF FOUND OR destination = source.identity THEN
        RAISE duplicate_object USING
            MESSAGE = coalesce('propagation ' || rival
                                || ' already leads from this queue to the same destination queue',
                               'the destination queue is the source queue'),
            HINT = 'Check where the database link leads, or drop one of the propagations.';
    END IF;

    UPDATE streams_catalog.propagation
    SET destination_identity = destination, destination_database = answer ->> 'database'
    WHERE process_id = sender_id
      AND (destination_identity, destination_database) IS DISTINCT FROM (destination, answer ->> 'database');
    DELETE FROM streams_catalog.subscription
    WHERE process_id = sender_id AND (lane_id, process_id) NOT IN (TABLE streams_catalog.wanted_subscription);
    RETURN destination;
END
$$;

-- The lane as the destination queue is to know it.
CREATE FUNCTION streams_catalog.describe_lane(
    described int, destination uuid, start_scn pg_lsn, current_timeline bigint)
RETURNS jsonb STABLE LANGUAGE sql
RETURN (
    SELECT pg_catalog.jsonb_build_object(
        'queue', destination, 'stream_id', stream_id, 'route', route || streams_catalog.route_identity(queue_id),
        'source_database', source_database, 'system_id', system_id, 'former_system_ids', former_system_ids,
        'start_scn', start_scn,
        'history', streams_catalog.history_of(lane), 'is_own_history', is_own,
        'timeline', CASE WHEN is_own THEN current_timeline ELSE timeline END)
    FROM streams_catalog.lane,
         LATERAL (SELECT capture_id IS NOT NULL AND NOT streams_catalog.is_downstream(capture_id)) AS kind (is_own)
    WHERE lane_id = described);

-- A lane's request, as if a start of the server that nobody knows had followed the present one.
CREATE FUNCTION streams_catalog.with_unknown_token(request jsonb) RETURNS jsonb LANGUAGE sql AS $$
    SELECT request || jsonb_build_object('history', jsonb_build_object(
        'token', gen_random_uuid(), 'ends',
        jsonb_build_object(streams_catalog.told_token(request), 'FFFFFFFF/FFFFFFFF')))
    WHERE request -> 'is_own_history' = 'true'
$$;

CREATE FUNCTION streams_catalog.describe_sender(sender_id int) RETURNS jsonb STABLE LANGUAGE sql AS $$
    SELECT jsonb_build_object('propagation', name, 'queue_owner', queue_owner, 'queue', queue_name,
                              'database', streams_catalog.global_name())
    FROM streams_catalog.named_process WHERE process_id = sender_id
$$;
