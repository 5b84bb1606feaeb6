-- The destination's answers in a propagation's handshake: see handshake.h. The caller is the link's user, and nothing
-- that it says is trusted.

CREATE FUNCTION streams_catalog.check_may_enqueue(queue streams_catalog.queue) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF queue.queue_id IS NULL THEN
        RAISE undefined_object USING MESSAGE = 'the destination queue has been removed';
    END IF;
    PERFORM streams_catalog.check_queue_privilege(streams_catalog.caller(), queue.queue_id, 'ENQUEUE');
    IF queue.home IS DISTINCT FROM streams_catalog.home() THEN
        PERFORM streams_catalog.refuse_copy(streams_catalog.queue_label(queue.queue_id));
    END IF;
END
$$;

CREATE FUNCTION streams_catalog.newest_format() RETURNS int IMMUTABLE LANGUAGE c AS 'MODULE_PATHNAME';

-- A sender greets again, with what list_streams gives, once its lanes are attached and whenever that list changes.
CREATE FUNCTION streams_catalog.receiver_greet(greeting jsonb) RETURNS jsonb LANGUAGE streams_admin AS $$
DECLARE
    queue streams_catalog.queue := streams_catalog.find_queue(greeting ->> 'queue_owner', greeting ->> 'queue_name');
    format int := (SELECT max(known) FROM generate_series(1, streams_catalog.newest_format()) AS known
                   WHERE greeting -> 'formats' @> to_jsonb(known));
BEGIN
    PERFORM streams_catalog.check_may_enqueue(queue);
    IF format IS NULL THEN
        RAISE feature_not_supported USING
            MESSAGE = 'the two ends have no batch format in common', HINT = 'Upgrade pg_streams at the destination.';
    END IF;
    PERFORM streams_catalog.end_other_lanes(queue.queue_id, greeting -> 'streams') WHERE greeting ? 'streams';
    RETURN jsonb_build_object('format', format, 'queue', queue.identity, 'database', streams_catalog.global_name());
END
$$;

-- A source's name in a queue belongs to the role that first sent it, so that one sender cannot pose as another.
CREATE FUNCTION streams_catalog.check_source_name(queue int, source text, role oid) RETURNS void
STABLE LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM streams_catalog.lane
               WHERE queue_id = queue AND source_database = source AND NOT pg_has_role(role, sender, 'USAGE')) THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('permission denied for %s: the changes of %s come from another role than %s',
                             streams_catalog.queue_label(queue), source, role::regrole),
            HINT = 'Give each source its own global name, or have the queue''s owner call aqadm.set_source_sender.';
    END IF;
END
$$;

-- Whether the lane's queue takes changes now. Raises if the role may not send them.
CREATE FUNCTION streams_catalog.check_sender(checked_lane int, role oid) RETURNS boolean STABLE LANGUAGE plpgsql AS $$
DECLARE
    target record;
BEGIN
    SELECT queue_id, source_database, enqueue_enabled INTO target
    FROM streams_catalog.lane JOIN streams_catalog.queue USING (queue_id)
    WHERE lane_id = checked_lane AND capture_id IS NULL;
    IF NOT FOUND THEN
        RAISE undefined_object USING MESSAGE = 'the destination queue has been removed';
    END IF;
    PERFORM streams_catalog.check_queue_privilege(role, target.queue_id, 'ENQUEUE');
    PERFORM streams_catalog.check_source_name(target.queue_id, target.source_database, role);
    PERFORM streams_catalog.check_is_member(target.queue_id, target.source_database);
    RETURN target.enqueue_enabled;
END
$$;

-- Returns the lane's id, making the lane if it is new. Raises unless the described stream may go on in it.
CREATE FUNCTION streams_catalog.take_lane(request jsonb) RETURNS int LANGUAGE plpgsql AS $$
DECLARE
    asked streams_catalog.lane := jsonb_populate_record(NULL::streams_catalog.lane, request);
    start_scn pg_lsn := request ->> 'start_scn';
    queue streams_catalog.queue := (SELECT q FROM streams_catalog.queue q WHERE identity = (request ->> 'queue')::uuid);
    known streams_catalog.lane;
    is_new boolean;
BEGIN
    PERFORM streams_catalog.check_may_enqueue(queue);
    PERFORM streams_catalog.check_is_member(queue.queue_id, asked.source_database);
    IF cardinality(asked.route) >= 64 THEN
        RAISE program_limit_exceeded USING
            MESSAGE = format('with queue %s, the stream from %s would pass through more than 64 queues',
                             queue.name, asked.source_database),
            HINT = 'Propagate from a queue that is nearer to the capture.';
    END IF;
    IF cardinality(asked.route) = 0 OR queue.identity = ANY (asked.route)
       OR asked.source_database <> streams_catalog.streams_name(asked.source_database) THEN
        RAISE protocol_violation USING MESSAGE = 'the stream''s route or source is not valid';
    END IF;
    -- A propagation and its copy may bring one new lane at once, and two roles one new name.
    PERFORM FROM streams_catalog.queue q
    WHERE q.queue_id = queue.queue_id AND NOT EXISTS (
        SELECT FROM streams_catalog.lane l
        WHERE (l.queue_id, stream_id, route) = (q.queue_id, asked.stream_id, asked.route))
    FOR NO KEY UPDATE;
    SELECT * INTO known FROM streams_catalog.lane
    WHERE (queue_id, stream_id, route) = (queue.queue_id, asked.stream_id, asked.route) FOR NO KEY UPDATE;
    is_new := NOT FOUND;
    PERFORM streams_catalog.received_lane(known.lane_id) WHERE NOT is_new;
    IF is_new THEN
        -- The second role must see the first, whatever its snapshot.
        PERFORM streams_catalog.as_of_now(format('SELECT streams_catalog.check_source_name(%L, %L, %L)',
                                                 queue.queue_id, asked.source_database, streams_catalog.caller()::oid));
        INSERT INTO streams_catalog.lane
            (queue_id, stream_id, route, source_database, system_id, timeline, sender, floor_scn, floor_start_scn)
        VALUES (queue.queue_id, asked.stream_id, asked.route, asked.source_database, asked.system_id, asked.timeline,
                coalesce((SELECT min(sender) FROM streams_catalog.lane
                          WHERE (queue_id, source_database) = (queue.queue_id, asked.source_database)),
                         streams_catalog.caller()::oid),
                start_scn, start_scn)
        RETURNING * INTO known;
    ELSIF known.system_id = ANY (asked.former_system_ids) AND known.system_id <> asked.system_id
          AND known.source_database = asked.source_database THEN
        UPDATE streams_catalog.lane
        SET system_id = asked.system_id, former_system_ids = former_system_ids || system_id, timeline = asked.timeline
        WHERE lane_id = known.lane_id;
    ELSIF (known.system_id, known.source_database) <> (asked.system_id, asked.source_database) THEN
        RAISE SQLSTATE '55S01' USING
            MESSAGE = format(
                'gap in the stream: queue %s has had it from %s with system identifier %s, not from %s with %s',
                queue.name, known.source_database, known.system_id, asked.source_database, asked.system_id),
            HINT = 'A copy of a database cannot go on with the original''s stream. ' || streams_catalog.gap_hint();
    END IF;
    PERFORM streams_catalog.take_history(known, request, is_new);
    DELETE FROM streams_catalog.ended_lane WHERE lane_id = known.lane_id;
    RETURN known.lane_id;
END
$$;

CREATE FUNCTION streams_catalog.receiver_open(request jsonb) RETURNS int LANGUAGE streams_admin AS $$
BEGIN
    RETURN streams_catalog.retry_on_lock_wait('streams_catalog.take_lane', request::text);
END
$$;

-- The lane that describe_lane described, if it is open here and its positions mean what they mean to the sender.
CREATE FUNCTION streams_catalog.described_lane(request jsonb) RETURNS SETOF streams_catalog.lane
STABLE LANGUAGE sql AS $$
    WITH found AS MATERIALIZED (
        SELECT lane FROM jsonb_populate_record(NULL::streams_catalog.lane, request) AS asked
        JOIN streams_catalog.lane USING (stream_id, route)
        JOIN streams_catalog.queue ON queue.queue_id = lane.queue_id AND identity = (request ->> 'queue')::uuid
        WHERE lane.lane_id IN (SELECT lane_id FROM streams_catalog.open_lane))
    SELECT (lane).* FROM found WHERE streams_catalog.shares_history(lane, request)
$$;

CREATE FUNCTION streams_catalog.received_lane(wanted int) RETURNS streams_catalog.lane LANGUAGE sql AS $$
    SELECT streams_catalog.as_of_now(
        format('SELECT streams_catalog.check_sender(%L, %L)', wanted, streams_catalog.caller()::oid));
    SELECT * FROM streams_catalog.lane WHERE lane_id = wanted;
$$;

CREATE FUNCTION streams_catalog.attach_receiver(lane_id int, incarnation bigint, sender oid) RETURNS pg_lsn
    STRICT LANGUAGE c AS 'MODULE_PATHNAME';

-- Makes this connection the lane's publisher, and says where the lane stands.
CREATE FUNCTION streams_catalog.receiver_attach(attached int, said jsonb) RETURNS jsonb LANGUAGE streams_admin AS $$
DECLARE
    known streams_catalog.lane := streams_catalog.received_lane(attached);
BEGIN
    IF octet_length(said::text) > 4096 THEN
        RAISE protocol_violation USING MESSAGE = 'the sender''s description of itself is too long';
    END IF;
    -- Another start of the source may have taken the lane since this one opened it.
    PERFORM FROM streams_catalog.lane WHERE lane_id = attached FOR NO KEY UPDATE;
    IF streams_catalog.told_token(said)::text IS DISTINCT FROM streams_catalog.history_of(known) ->> 'token' THEN
        RAISE object_in_use USING MESSAGE = 'another sender has taken over the stream';
    END IF;
    UPDATE streams_catalog.lane SET origin = said - 'history'
    WHERE lane_id = attached AND origin IS DISTINCT FROM said - 'history';
    RETURN jsonb_build_object(
        'scn', streams_catalog.attach_receiver(attached, known.incarnation, streams_catalog.caller()),
        'timeline', known.timeline);
END
$$;

-- A sender of release 1.0 tells histories apart by their timelines.
CREATE FUNCTION streams_catalog.receiver_set_timeline(changed_lane int, new_timeline bigint) RETURNS bigint
LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.received_lane(changed_lane);
    UPDATE streams_catalog.lane SET timeline = new_timeline WHERE lane_id = changed_lane;
    RETURN new_timeline;
END
$$;

-- Takes a batch into a lane that this connection is attached to, and returns a receipt. An empty batch only asks.
-- With a uncompressed_length other than zero, `batch` is an LZ4 block.
CREATE FUNCTION streams_catalog.receive(lane_id int, sequence bigint, batch bytea, uncompressed_length int)
RETURNS bytea
    STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'receive_batch';
