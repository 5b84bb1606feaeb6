-- Streams that are, were or should be split off from their capture. See docs/internals/split-and-merge.md.

-- The propagation keeps its row, and with it its queue_id, job, parameters and rules. Only its name and its
-- subscription change.
CREATE TABLE streams_catalog.split (
    split_id serial PRIMARY KEY,
    capture_id int NOT NULL REFERENCES streams_catalog.capture ON DELETE CASCADE,
    process_id int NOT NULL REFERENCES streams_catalog.propagation ON DELETE CASCADE,
    -- Set while the split lasts.
    cloned_capture_id int UNIQUE REFERENCES streams_catalog.process ON DELETE SET NULL,
    cloned_queue_id int,
    original_name text NOT NULL,
    cloned_name text,
    cloned_capture_name text,
    -- What the propagation is called when the split ends.
    merged_name text,
    status text NOT NULL
        CHECK (status IN ('NONSPLITTABLE', 'SPLITTING', 'SPLIT DONE', 'MERGING', 'MERGE DONE', 'ERROR')),
    is_automatic boolean NOT NULL,
    is_merge_requested boolean NOT NULL DEFAULT false,
    auto_merge_threshold numeric,
    schedule_name text,
    job_name text,
    -- Whether the link worked when the manager last started or stopped the clone.
    was_link_up boolean NOT NULL DEFAULT false,
    -- When the capture enqueued the oldest change that the stream lacks; NULL if it lacks none.
    behind_since timestamptz,
    creation_time timestamptz NOT NULL DEFAULT pg_catalog.clock_timestamp(),
    status_update_time timestamptz NOT NULL DEFAULT pg_catalog.clock_timestamp(),
    error_number int,
    sqlstate text,
    error_message text
);
CREATE UNIQUE INDEX ON streams_catalog.split (process_id) WHERE cloned_capture_id IS NOT NULL;
CREATE TRIGGER announce_change AFTER INSERT OR DELETE OR UPDATE OF status, is_merge_requested ON streams_catalog.split
    FOR EACH ROW EXECUTE FUNCTION streams_catalog.announce_change();

CREATE VIEW streams_catalog.live_split AS SELECT * FROM streams_catalog.split WHERE cloned_capture_id IS NOT NULL;

-- The process whose rules this one follows: for a cloned capture its parent, and else itself.
CREATE FUNCTION streams_catalog.original_of(process int) RETURNS int STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN coalesce((SELECT parent_id FROM streams_catalog.capture WHERE process_id = process), process);
END
$$;

-- What routes call a queue. A clone passes for its parent, so that destinations see no new lane.
CREATE FUNCTION streams_catalog.route_identity(queue int) RETURNS uuid STABLE LANGUAGE sql
RETURN (SELECT original.identity FROM streams_catalog.queue AS given
        JOIN streams_catalog.queue AS original ON original.queue_id = coalesce(given.parent_id, given.queue_id)
        WHERE given.queue_id = queue);
