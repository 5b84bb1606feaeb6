-- Jobs: the schedules of propagations. src/propagation/schedule.h says what a schedule means.

CREATE TRIGGER announce_change AFTER DELETE OR UPDATE OF state, duration, next_time ON streams_catalog.job
    FOR EACH ROW EXECUTE FUNCTION streams_catalog.announce_change();
CREATE TRIGGER announce_job AFTER UPDATE OF job_id, statistics_since ON streams_catalog.propagation
    FOR EACH ROW EXECUTE FUNCTION streams_catalog.announce_change();

CREATE FUNCTION streams_catalog.query_time(query text, role regrole, time_zone text) RETURNS timestamptz
    STRICT LANGUAGE c AS 'MODULE_PATHNAME';

-- An expression of nothing but SYSDATE, TRUNC and numbers is Oracle's arithmetic in days, where 1/24 is not zero.
CREATE FUNCTION streams_catalog.next_time_query(expression text) RETURNS text IMMUTABLE STRICT LANGUAGE sql AS $$
    SELECT CASE WHEN expression ~* 'sys' AND expression ~* '^(sysdate|systimestamp|trunc|[-+*/().0-9\s])*$'
        THEN format(E'SELECT (timestamp ''epoch'' + round((%s\n) * 86400, 3) * interval ''1 s'')::timestamptz'
                    ' FROM (SELECT d, d FROM (SELECT extract(epoch FROM localtimestamp)::numeric(40, 20) / 86400)'
                    ' AS days (d)) AS oracle (sysdate, systimestamp)',
                    regexp_replace(expression, '([0-9.]+)', '\1::numeric', 'g'))
        ELSE format(E'SELECT (%s\n)::timestamptz FROM (SELECT now(), now()) AS oracle (sysdate, systimestamp)',
                    expression) END
$$;

CREATE FUNCTION streams_catalog.evaluate_next_time(job streams_catalog.job) RETURNS timestamptz LANGUAGE plpgsql AS $$
BEGIN
    RETURN streams_catalog.query_time(streams_catalog.next_time_query(job.next_time), job.owner, job.time_zone);
EXCEPTION WHEN OTHERS THEN
    RAISE USING
        ERRCODE = CASE SQLSTATE WHEN '42501' THEN SQLSTATE ELSE '22023' END,
        MESSAGE = format('invalid next_time %L: %s', job.next_time, SQLERRM),
        HINT = 'Write an expression that gives a time, such as now() + interval ''1 hour'' or SYSDATE + 1/24.';
END
$$;

-- Returns what next_time says now, for the caller to set the next window; no row if another has ended this one.
CREATE FUNCTION streams_catalog.end_window(ended_job int, ended_start timestamptz) RETURNS SETOF timestamptz
LANGUAGE sql AS $$
    UPDATE streams_catalog.job
    SET last_window_start = window_start, last_window_end = window_start + duration * interval '1 s',
        finished_windows = finished_windows + 1
    WHERE job_id = ended_job AND window_start = ended_start
    RETURNING streams_catalog.evaluate_next_time(job)
$$;

-- The job with the caller's new schedule, checked. Its window begins now, or at start_time if that is later.
CREATE FUNCTION streams_catalog.with_schedule(
    job streams_catalog.job, duration numeric, next_time text, latency numeric)
RETURNS streams_catalog.job LANGUAGE plpgsql AS $$
BEGIN
    IF duration NOT BETWEEN 0.001 AND 1e9 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('invalid duration %s', duration),
            HINT = 'Use a number of seconds from 0.001 to 1000000000, or NULL for a window without end.';
    ELSIF latency NOT BETWEEN 0 AND 1e9 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('invalid latency %s', latency), HINT = 'Use a number of seconds from 0 to 1000000000.';
    ELSIF NOT isfinite(job.start_time) THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('invalid start_time %s', job.start_time), HINT = 'Use a finite time, or NULL for now.';
    END IF;
    job.owner := streams_catalog.caller();
    job.time_zone := current_setting('timezone');
    job.duration := duration;
    job.next_time := nullif(btrim(next_time, E' \t\r\n'), '');
    job.latency := coalesce(latency, 60);
    job.window_start := greatest(job.start_time, clock_timestamp());
    PERFORM streams_catalog.evaluate_next_time(job);
    PERFORM streams_catalog.note_ignored(
        job.next_time IS NOT NULL AND duration IS NULL, 'next_time', 'without a duration the first window never ends');
    RETURN job;
END
$$;

CREATE FUNCTION streams_catalog.create_job(
    members int[], start_time timestamptz, duration numeric, next_time text, latency numeric)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    made streams_catalog.job;
BEGIN
    made.start_time := coalesce(start_time, now());
    made := streams_catalog.with_schedule(made, duration, next_time, latency);
    INSERT INTO streams_catalog.job (owner, time_zone, start_time, duration, next_time, latency, window_start)
    VALUES (made.owner, made.time_zone, made.start_time, made.duration, made.next_time, made.latency, made.window_start)
    RETURNING job_id INTO made.job_id;
    UPDATE streams_catalog.propagation SET job_id = made.job_id WHERE process_id = ANY (members);
END
$$;

-- The propagations that have, or would have, the same job as this one, itself included.
CREATE FUNCTION streams_catalog.job_mates(member int) RETURNS int[] STABLE LANGUAGE sql AS $$
    WITH known AS (SELECT process_id, queue_id, link_name, queue_to_queue
                   FROM streams_catalog.propagation JOIN streams_catalog.process USING (process_id))
    SELECT array_agg(mate.process_id ORDER BY mate.process_id)
    FROM known AS me JOIN known AS mate USING (queue_id)
    WHERE me.process_id = member
      AND (mate.process_id = member
           OR NOT me.queue_to_queue AND NOT mate.queue_to_queue AND me.link_name IS NOT DISTINCT FROM mate.link_name)
$$;

-- Gives a new propagation the job that it is to share, or else one that is always open.
CREATE FUNCTION streams_catalog.join_job(member int) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    mates int[] := streams_catalog.job_mates(member);
    shared int := (SELECT min(job_id) FROM streams_catalog.propagation WHERE process_id = ANY (mates));
BEGIN
    UPDATE streams_catalog.propagation SET job_id = shared, statistics_since = now() WHERE process_id = member;
    IF shared IS NULL THEN
        PERFORM streams_catalog.create_job(mates, NULL, NULL, NULL, latency => 3);
    ELSIF EXISTS (SELECT FROM streams_catalog.job WHERE job_id = shared AND state <> 'ENABLED') THEN
        RAISE NOTICE 'the new propagation shares a job that is disabled'
            USING HINT = 'It sends nothing until you call aqadm.enable_propagation_schedule.';
    END IF;
END
$$;

CREATE FUNCTION streams_catalog.drop_unused_job() RETURNS trigger LANGUAGE streams_admin AS $$
BEGIN
    DELETE FROM streams_catalog.job WHERE job_id = OLD.job_id
      AND NOT EXISTS (SELECT FROM streams_catalog.propagation WHERE job_id = OLD.job_id);
    RETURN NULL;
END
$$;
CREATE TRIGGER drop_unused_job AFTER DELETE ON streams_catalog.propagation
    FOR EACH ROW EXECUTE FUNCTION streams_catalog.drop_unused_job();

-- Why a propagation whose process is started will send nothing until somebody acts; else NULL.
CREATE FUNCTION streams_catalog.job_obstacle(member int) RETURNS text STABLE LANGUAGE sql AS $$
    SELECT CASE WHEN job_id IS NULL THEN 'has no schedule'
                WHEN job.state <> 'ENABLED' THEN 'has its schedule disabled'
                WHEN window_start IS NULL THEN 'has had the last window of its schedule' END
    FROM streams_catalog.propagation LEFT JOIN streams_catalog.job USING (job_id) WHERE process_id = member
$$;
