-- Queues and the free space on their disk.

-- Whether a publisher of the queue is paused because the disk has too little to spare.
CREATE FUNCTION streams_catalog.is_short_of_disk(queue_id int) RETURNS boolean STRICT LANGUAGE c AS 'MODULE_PATHNAME';

-- A new incarnation empties a lane, as a restart of the server would, and its publisher fills it again.
CREATE FUNCTION streams_catalog.empty_lane(old_incarnation bigint) RETURNS void LANGUAGE sql AS $$
    UPDATE streams_catalog.lane SET incarnation = DEFAULT WHERE incarnation = old_incarnation
$$;
