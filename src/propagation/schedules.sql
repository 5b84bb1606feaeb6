-- The aqadm routines that control the jobs of propagations.

-- A job's destination as dba_queue_schedules shows it.
CREATE FUNCTION streams_catalog.job_destination(queue_to_queue boolean, owner text, queue text, link text) RETURNS text
IMMUTABLE LANGUAGE sql
RETURN CASE WHEN queue_to_queue
            THEN coalesce('"' || owner || '".', '') || '"' || queue || '"' || coalesce('@' || link, '')
            ELSE link END;

-- The propagations that a schedule's address fits. A link alone means those that share its job, if there are any.
CREATE FUNCTION streams_catalog.addressed_propagations(
    source streams_catalog.queue, destination text, destination_queue text)
RETURNS int[] LANGUAGE plpgsql AS $$
DECLARE
    link text;
    fitting int[];
BEGIN
    destination := nullif(btrim(destination, E' \t\r\n'), '');
    destination_queue := nullif(btrim(destination_queue, E' \t\r\n'), '');
    IF destination_queue IS NULL AND (destination LIKE '%@%' OR destination LIKE '"%"."%"') THEN
        destination_queue := destination;
        destination := NULL;
    END IF;
    IF destination_queue IS NOT NULL THEN
        RETURN ARRAY(SELECT process_id FROM streams_catalog.propagations_between(
            source, streams_catalog.destination(destination_queue, 'destination_queue', destination)));
    END IF;
    link := streams_catalog.streams_name(destination);
    PERFORM streams_catalog.find_link(link) WHERE link IS NOT NULL;
    SELECT array_agg(process_id) INTO fitting
    FROM streams_catalog.propagation JOIN streams_catalog.process USING (process_id)
    WHERE queue_id = source.queue_id AND link_name IS NOT DISTINCT FROM link
    GROUP BY queue_to_queue ORDER BY queue_to_queue LIMIT 1;
    RETURN coalesce(fitting, '{}');
END
$$;

-- Locks the propagations of the one job that the address means. The caller must manage them all.
CREATE FUNCTION streams_catalog.own_job_members(queue_name text, destination text, destination_queue text) RETURNS int[]
LANGUAGE plpgsql AS $$
DECLARE
    source streams_catalog.queue := streams_catalog.usable_queue(queue_name, 'queue_name', 'DEQUEUE');
    fitting int[] := streams_catalog.addressed_propagations(source, destination, destination_queue);
    members int[] := streams_catalog.job_mates(fitting[1]);
    way text := format('from %s to %s', streams_catalog.queue_label(source.queue_id),
                       coalesce(nullif(concat_ws('@', nullif(destination_queue, ''), nullif(destination, '')), ''),
                                'this database'));
BEGIN
    IF members IS NULL THEN
        RAISE undefined_object USING
            MESSAGE = 'no propagation leads ' || way,
            HINT = 'The view dba_queue_schedules lists the destinations of each queue.';
    ELSIF NOT fitting <@ members THEN
        RAISE ambiguous_parameter USING
            MESSAGE = 'several queue-to-queue propagations lead ' || way,
            HINT = 'Choose one with destination_queue, and name its owner.';
    END IF;
    PERFORM streams_catalog.own_process('PROPAGATION', name)
    FROM streams_catalog.process WHERE process_id = ANY (members) ORDER BY process_id;
    RETURN members;
END
$$;

CREATE FUNCTION streams_catalog.job_label(members int[]) RETURNS text STABLE LANGUAGE sql AS $$
    SELECT 'propagation ' || string_agg(name, ', ' ORDER BY name)
    FROM streams_catalog.process WHERE process_id = ANY (members)
$$;

CREATE FUNCTION streams_catalog.job_of(members int[]) RETURNS streams_catalog.job LANGUAGE plpgsql AS $$
DECLARE
    result streams_catalog.job;
BEGIN
    SELECT job.* INTO result FROM streams_catalog.job JOIN streams_catalog.propagation USING (job_id)
    WHERE process_id = members[1] FOR NO KEY UPDATE OF job;
    IF NOT FOUND THEN
        RAISE undefined_object USING
            MESSAGE = format('%s has no schedule', streams_catalog.job_label(members)),
            HINT = 'Make one with aqadm.schedule_propagation.';
    END IF;
    RETURN result;
END
$$;

CREATE FUNCTION aqadm.schedule_propagation(
    queue_name text, destination text DEFAULT NULL, start_time timestamptz DEFAULT NULL, duration numeric DEFAULT NULL,
    next_time text DEFAULT NULL, latency numeric DEFAULT 60, destination_queue text DEFAULT NULL)
RETURNS void LANGUAGE streams_admin AS $$
DECLARE
    members int[] := streams_catalog.own_job_members(queue_name, destination, destination_queue);
BEGIN
    IF EXISTS (SELECT FROM streams_catalog.propagation WHERE process_id = ANY (members) AND job_id IS NOT NULL) THEN
        RAISE duplicate_object USING
            MESSAGE = format('%s already has a schedule', streams_catalog.job_label(members)),
            HINT = 'Change it with aqadm.alter_propagation_schedule, or call aqadm.unschedule_propagation first.';
    END IF;
    PERFORM streams_catalog.create_job(members, start_time, duration, next_time, latency);
    PERFORM streams_catalog.resume_propagations(members);
END
$$;
COMMENT ON FUNCTION aqadm.schedule_propagation IS 'Gives unscheduled propagations a job: when they may send';

CREATE FUNCTION aqadm.unschedule_propagation(
    queue_name text, destination text DEFAULT NULL, destination_queue text DEFAULT NULL)
RETURNS void LANGUAGE streams_admin AS $$
DECLARE
    target streams_catalog.job :=
        streams_catalog.job_of(streams_catalog.own_job_members(queue_name, destination, destination_queue));
BEGIN
    DELETE FROM streams_catalog.job WHERE job_id = target.job_id;
END
$$;
COMMENT ON FUNCTION aqadm.unschedule_propagation IS 'Removes a job; the queue keeps the changes for its propagations';

CREATE FUNCTION aqadm.alter_propagation_schedule(
    queue_name text, destination text DEFAULT NULL, duration numeric DEFAULT NULL, next_time text DEFAULT NULL,
    latency numeric DEFAULT 60, destination_queue text DEFAULT NULL)
RETURNS void LANGUAGE streams_admin AS $$
DECLARE
    members int[] := streams_catalog.own_job_members(queue_name, destination, destination_queue);
    altered streams_catalog.job :=
        streams_catalog.with_schedule(streams_catalog.job_of(members), duration, next_time, latency);
BEGIN
    UPDATE streams_catalog.job
    SET owner = altered.owner, time_zone = altered.time_zone, duration = altered.duration,
        next_time = altered.next_time, latency = altered.latency, window_start = altered.window_start
    WHERE job_id = altered.job_id;
END
$$;
COMMENT ON FUNCTION aqadm.alter_propagation_schedule IS 'Replaces a job''s duration, next_time and latency';

CREATE FUNCTION aqadm.enable_propagation_schedule(
    queue_name text, destination text DEFAULT NULL, destination_queue text DEFAULT NULL)
RETURNS void LANGUAGE streams_admin AS $$
DECLARE
    members int[] := streams_catalog.own_job_members(queue_name, destination, destination_queue);
    target streams_catalog.job := streams_catalog.job_of(members);
BEGIN
    IF target.state = 'ENABLED' THEN
        RAISE NOTICE 'the schedule of % is already enabled', streams_catalog.job_label(members);
    END IF;
    UPDATE streams_catalog.job SET state = 'ENABLED' WHERE job_id = target.job_id;
    PERFORM streams_catalog.resume_propagations(members);
END
$$;
COMMENT ON FUNCTION aqadm.enable_propagation_schedule IS 'Enables a job, also after failures, and resets their count';

CREATE FUNCTION aqadm.disable_propagation_schedule(
    queue_name text, destination text DEFAULT NULL, destination_queue text DEFAULT NULL)
RETURNS void LANGUAGE streams_admin AS $$
DECLARE
    members int[] := streams_catalog.own_job_members(queue_name, destination, destination_queue);
    target streams_catalog.job := streams_catalog.job_of(members);
BEGIN
    IF target.state = 'ENABLED' THEN
        UPDATE streams_catalog.job SET state = 'DISABLED' WHERE job_id = target.job_id;
    ELSE
        RAISE NOTICE 'the schedule of % is already disabled', streams_catalog.job_label(members);
    END IF;
END
$$;
COMMENT ON FUNCTION aqadm.disable_propagation_schedule IS 'Disables a job; its propagations stay up but send nothing';
