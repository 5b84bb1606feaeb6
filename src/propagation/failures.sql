-- A propagation cannot tell which errors of the far side will pass, so it tries again after any but a gap, until
-- max_failures in a row break its job. Waiting for the far side's upgrade counts as one failure, however long it takes.

CREATE FUNCTION streams_catalog.retry_delay(failures int, first_delay float8, longest_delay float8) RETURNS float8
    IMMUTABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME';

-- Aborts every started propagation of the job, with the error of the one that broke it.
CREATE FUNCTION streams_catalog.break_job(failed streams_catalog.process) RETURNS void LANGUAGE sql AS $$
    WITH broken AS (
        UPDATE streams_catalog.job SET state = 'BROKEN'
        WHERE state = 'ENABLED'
          AND job_id = (SELECT job_id FROM streams_catalog.propagation WHERE process_id = failed.process_id)
        RETURNING job_id)
    UPDATE streams_catalog.process
    SET status = 'ABORTED', status_change_time = clock_timestamp(), retry_time = NULL, failures = failed.failures,
        error_date = failed.error_date, error_number = failed.error_number, sqlstate = failed.sqlstate,
        error_message = CASE WHEN process_id = failed.process_id THEN failed.error_message
                             ELSE format('the job that it shares with %s has failed: %s',
                                         streams_catalog.label(failed), failed.error_message) END
    WHERE status = 'ENABLED'
      AND (process_id = failed.process_id
           OR process_id IN (SELECT process_id FROM streams_catalog.propagation JOIN broken USING (job_id)))
$$;

-- Decides what follows a failure that has just been counted.
CREATE FUNCTION streams_catalog.after_propagation_failure(failed streams_catalog.process) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    chosen record;
BEGIN
    SELECT min(number) FILTER (WHERE parameter = 'RETRY_INTERVAL') AS first_delay,
           min(number) FILTER (WHERE parameter = 'MAX_RETRY_INTERVAL') AS longest_delay,
           min(number) FILTER (WHERE parameter = 'MAX_FAILURES') AS max_failures
    INTO chosen FROM streams_catalog.parameter_value WHERE process_id = failed.process_id;
    IF failed.sqlstate = '55S01' THEN
        PERFORM streams_catalog.set_status(failed, 'ABORTED');
    ELSIF failed.sqlstate = '55S03' THEN
        UPDATE streams_catalog.process
        SET failures = 1, retry_time = error_date + interval '1 s' * least(10 * chosen.first_delay,
                                                                           chosen.longest_delay)
        WHERE process_id = failed.process_id;
    ELSIF failed.failures >= chosen.max_failures
          AND NOT EXISTS (SELECT FROM streams_catalog.live_split WHERE process_id = failed.process_id) THEN
        PERFORM streams_catalog.break_job(failed);
    ELSE
        UPDATE streams_catalog.process
        SET retry_time = error_date
                + interval '1 s' * streams_catalog.retry_delay(failures, chosen.first_delay, chosen.longest_delay)
        WHERE process_id = failed.process_id;
    END IF;
END
$$;

-- Starts again those that a broken job aborted, and resets the counts. A gap needs start_propagation.
CREATE FUNCTION streams_catalog.resume_propagations(members int[]) RETURNS void LANGUAGE sql AS $$
    SELECT streams_catalog.set_status(process, 'ENABLED') FROM streams_catalog.process
    WHERE process_id = ANY (members) AND status = 'ABORTED' AND sqlstate IS DISTINCT FROM '55S01';
    SELECT streams_catalog.clear_failures(unnest(members));
$$;
