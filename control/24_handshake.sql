-- Both ends of a propagation's handshake. They exchange JSON, so that either may learn new keys first.

-- At the sender.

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
            MESSAGE = coalesce('propagation ' || rival || ' already leads from this queue to the same destination queue',
                               'the destination queue is the source queue'),
            HINT = 'Check where the database link leads, or drop one of the propagations.';
    END IF;

    UPDATE streams_catalog.propagation SET destination_identity = destination, destination_database = answer ->> 'database'
    WHERE process_id = sender_id
      AND (destination_identity, destination_database) IS DISTINCT FROM (destination, answer ->> 'database');
    DELETE FROM streams_catalog.subscription
    WHERE process_id = sender_id AND (lane_id, process_id) NOT IN (TABLE streams_catalog.wanted_subscription);
    RETURN destination;
END
$$;

-- The lane as the destination queue is to know it.
CREATE FUNCTION streams_catalog.describe_lane(described int, destination uuid, start_scn pg_lsn, current_timeline bigint)
RETURNS jsonb STABLE LANGUAGE sql
RETURN (
    SELECT pg_catalog.jsonb_build_object(
        'queue', destination, 'stream_id', stream_id, 'route', route || streams_catalog.route_identity(queue_id),
        'source_database', source_database, 'system_id', system_id, 'start_scn', start_scn,
        'is_first_hop', capture_id IS NOT NULL,
        'timeline', CASE WHEN capture_id IS NULL THEN timeline ELSE current_timeline END)
    FROM streams_catalog.lane
    WHERE lane_id = described);

-- At the receiver, where the caller is the link's user and nothing that it says is trusted.

CREATE FUNCTION streams_catalog.check_may_enqueue(queue streams_catalog.queue) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF queue.queue_id IS NULL THEN
        RAISE undefined_object USING MESSAGE = 'the destination queue has been removed';
    END IF;
    PERFORM streams_catalog.check_queue_privilege(streams_catalog.caller(), queue.queue_id, 'ENQUEUE');
END
$$;

CREATE FUNCTION streams_catalog.receiver_greet(greeting jsonb) RETURNS jsonb LANGUAGE streams_admin AS $$
DECLARE
    queue streams_catalog.queue := streams_catalog.find_queue(greeting ->> 'queue_owner', greeting ->> 'queue_name');
BEGIN
    PERFORM streams_catalog.check_may_enqueue(queue);
    IF (greeting -> 'formats' @> '1') IS NOT TRUE THEN
        RAISE feature_not_supported USING
            MESSAGE = 'the two ends have no batch format in common', HINT = 'Upgrade pg_streams at the destination.';
    END IF;
    RETURN jsonb_build_object('format', 1, 'queue', queue.identity, 'database', streams_catalog.global_name());
END
$$;

-- Returns the lane's id, making the lane if it is new.
CREATE FUNCTION streams_catalog.open_lane(request jsonb) RETURNS int LANGUAGE plpgsql AS $$
DECLARE
    asked streams_catalog.lane := jsonb_populate_record(NULL::streams_catalog.lane, request);
    start_scn pg_lsn := request ->> 'start_scn';
    queue streams_catalog.queue := (SELECT q FROM streams_catalog.queue q WHERE identity = (request ->> 'queue')::uuid);
    known streams_catalog.lane;
BEGIN
    PERFORM streams_catalog.check_may_enqueue(queue);
    IF cardinality(asked.route) NOT BETWEEN 1 AND 64 OR queue.identity = ANY (asked.route)
       OR asked.source_database <> streams_catalog.streams_name(asked.source_database) THEN
        RAISE protocol_violation USING MESSAGE = 'the stream''s route or source is not valid';
    END IF;
    SELECT * INTO known FROM streams_catalog.lane
    WHERE (queue_id, stream_id, route) = (queue.queue_id, asked.stream_id, asked.route);
    IF NOT FOUND THEN
        INSERT INTO streams_catalog.lane
            (queue_id, stream_id, route, source_database, system_id, timeline, sender, floor_scn, floor_start_scn)
        VALUES (queue.queue_id, asked.stream_id, asked.route, asked.source_database, asked.system_id, asked.timeline,
                streams_catalog.caller(), start_scn, start_scn)
        RETURNING * INTO known;
    ELSIF (known.system_id, known.source_database) <> (asked.system_id, asked.source_database) THEN
        RAISE SQLSTATE '55S01' USING
            MESSAGE = format('gap in the stream: queue %s has had it from %s with system identifier %s, not from %s with %s',
                             queue.name, known.source_database, known.system_id, asked.source_database, asked.system_id),
            HINT = 'A copy of a database cannot go on with the original''s stream. Create a new capture there.';
    END IF;
    RETURN known.lane_id;
END
$$;

CREATE FUNCTION streams_catalog.receiver_open(request jsonb) RETURNS int LANGUAGE streams_admin AS $$
BEGIN
    RETURN streams_catalog.giving_way('SELECT streams_catalog.open_lane(%L)', request::text);
END
$$;

CREATE FUNCTION streams_catalog.received_lane(wanted int) RETURNS streams_catalog.lane LANGUAGE plpgsql AS $$
DECLARE
    result streams_catalog.lane := (SELECT lane FROM streams_catalog.lane WHERE lane_id = wanted AND capture_id IS NULL);
BEGIN
    PERFORM streams_catalog.check_may_enqueue((SELECT queue FROM streams_catalog.queue WHERE queue_id = result.queue_id));
    RETURN result;
END
$$;

CREATE FUNCTION streams_catalog.attach_receiver(lane_id int, incarnation bigint) RETURNS pg_lsn
    STRICT LANGUAGE c AS 'MODULE_PATHNAME';

-- Makes this connection the lane's publisher, and says where the lane stands.
CREATE FUNCTION streams_catalog.receiver_attach(lane_id int) RETURNS jsonb LANGUAGE streams_admin AS $$
DECLARE
    lane streams_catalog.lane := streams_catalog.received_lane(lane_id);
BEGIN
    RETURN jsonb_build_object('scn', streams_catalog.attach_receiver(lane_id, lane.incarnation), 'timeline', lane.timeline);
END
$$;

CREATE FUNCTION streams_catalog.receiver_set_timeline(changed_lane int, new_timeline bigint) RETURNS bigint
LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.received_lane(changed_lane);
    UPDATE streams_catalog.lane SET timeline = new_timeline WHERE lane_id = changed_lane;
    RETURN new_timeline;
END
$$;

-- Takes a batch into a lane that this connection is attached to, and returns a receipt. An empty batch only asks.
CREATE FUNCTION streams_catalog.receive(lane_id int, sequence bigint, batch bytea) RETURNS bytea
    STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'receive_batch';
