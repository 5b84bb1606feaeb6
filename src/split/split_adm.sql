-- Split and merge by hand. These routines only write the catalog; the manager takes the steps that follow.

-- Locks the propagation, which must be one that can be split.
CREATE FUNCTION streams_catalog.own_splittable(propagation_name text, auto_merge_threshold numeric)
RETURNS streams_catalog.process LANGUAGE plpgsql AS $$
DECLARE
    stream streams_catalog.process := streams_catalog.own_process('PROPAGATION', propagation_name);
    obstacle record;
BEGIN
    IF auto_merge_threshold < 0 OR auto_merge_threshold = 'NaN' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('invalid auto_merge_threshold %s', auto_merge_threshold),
            HINT = 'Use a lag in seconds, or NULL or 0 to merge by hand.';
    ELSIF EXISTS (SELECT FROM streams_catalog.live_split WHERE process_id = stream.process_id) THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('%s is already split off', streams_catalog.label(stream)),
            HINT = 'The view dba_streams_split_merge shows how it stands.';
    END IF;
    PERFORM streams_catalog.check_manages(capture) FROM streams_catalog.process AS capture
    WHERE queue_id = stream.queue_id AND streams_type = 'CAPTURE';
    obstacle := streams_catalog.split_obstacle(stream);
    IF obstacle.cause IS NOT NULL THEN
        RAISE USING ERRCODE = obstacle.state, MESSAGE = obstacle.cause, HINT = obstacle.hint;
    END IF;
    RETURN stream;
END
$$;

-- A plan for begin_split. Only a positive threshold makes a merge job.
CREATE FUNCTION streams_catalog.manual_split(cloned_name text, threshold numeric, schedule_name text, job_name text)
RETURNS streams_catalog.split LANGUAGE plpgsql AS $$
DECLARE
    plan streams_catalog.split;
BEGIN
    plan.is_automatic := false;
    plan.cloned_name := streams_catalog.streams_name(cloned_name);
    IF threshold > 0 THEN
        plan.auto_merge_threshold := least(threshold, 1e15);
        plan.schedule_name :=
            coalesce(streams_catalog.streams_name(schedule_name), streams_catalog.generate_name('MERGE_SCHEDULE$_'));
        plan.job_name := coalesce(streams_catalog.streams_name(job_name), streams_catalog.generate_name('MERGE_JOB$_'));
    END IF;
    PERFORM streams_catalog.note_ignored(
        plan.job_name IS NULL AND concat(schedule_name, job_name) <> '', 'the name of the merge job or its schedule',
        'there is no job without a positive auto_merge_threshold');
    RETURN plan;
END
$$;

-- The statement that calls a routine of streams_adm with the arguments that are not NULL.
CREATE FUNCTION streams_catalog.script_of(routine text, arguments json, script_name text, directory text) RETURNS text
LANGUAGE sql AS $$
    SELECT streams_catalog.note_ignored(concat(script_name, directory) <> '', 'script_name or script_directory_object',
                                        'with perform_actions => false the script is the result');
    SELECT format('SELECT streams_adm.%s(%s);', routine, string_agg(format('%s => %L', key, value), ', '))
    FROM json_each_text(arguments) WHERE value IS NOT NULL
$$;

CREATE FUNCTION streams_adm.split_streams(
    propagation_name text, cloned_propagation_name text DEFAULT NULL, cloned_queue_name text DEFAULT NULL,
    cloned_capture_name text DEFAULT NULL, perform_actions boolean DEFAULT true, script_name text DEFAULT NULL,
    script_directory_object text DEFAULT NULL, auto_merge_threshold numeric DEFAULT NULL,
    INOUT schedule_name text DEFAULT NULL, INOUT merge_job_name text DEFAULT NULL, OUT script text)
LANGUAGE streams_admin AS $$
DECLARE
    stream streams_catalog.process := streams_catalog.own_splittable(propagation_name, auto_merge_threshold);
    queue_owner regrole := (SELECT owner FROM streams_catalog.queue WHERE queue_id = stream.queue_id);
    plan streams_catalog.split :=
        streams_catalog.manual_split(cloned_propagation_name, auto_merge_threshold, schedule_name, merge_job_name);
    queue_parts streams_catalog.qualified_name;
BEGIN
    PERFORM streams_catalog.required(perform_actions, 'perform_actions');
    plan.cloned_capture_name := streams_catalog.streams_name(cloned_capture_name);
    IF streams_catalog.split_name(cloned_queue_name) IS DISTINCT FROM NULL THEN
        queue_parts := streams_catalog.local_name(cloned_queue_name, 'cloned_queue_name');
    END IF;
    IF queue_parts.owner IS NOT NULL AND streams_catalog.find_owner(queue_parts.owner) <> queue_owner THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('cloned queue %L must belong to %s, as the original does', cloned_queue_name, queue_owner),
            HINT = 'Leave the owner out.';
    END IF;
    schedule_name := plan.schedule_name;
    merge_job_name := plan.job_name;
    script := streams_catalog.script_of('split_streams', json_build_object(
        'propagation_name', stream.name, 'cloned_propagation_name', plan.cloned_name,
        'cloned_queue_name', streams_catalog.full_name(queue_owner, queue_parts.name),
        'cloned_capture_name', plan.cloned_capture_name, 'auto_merge_threshold', plan.auto_merge_threshold,
        'schedule_name', schedule_name, 'merge_job_name', merge_job_name), script_name, script_directory_object);
    IF perform_actions THEN
        PERFORM streams_catalog.begin_split(stream, plan, queue_parts.name);
        script := NULL;
    END IF;
END
$$;
COMMENT ON FUNCTION streams_adm.split_streams IS
    'Moves a propagation to a cloned queue and a cloned capture, which is left stopped';

-- create_propagation with an original_propagation_name: a split into a queue that the caller has made.
CREATE FUNCTION streams_catalog.split_into(
    new_name text, source streams_catalog.queue, target streams_catalog.propagation, rule_set_name text,
    negative_rule_set_name text, is_queue_to_queue boolean, original_name text, threshold numeric)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    stream streams_catalog.process := streams_catalog.own_splittable(
        streams_catalog.required(original_name, 'original_propagation_name'), threshold);
    home streams_catalog.queue := (SELECT q FROM streams_catalog.queue q WHERE queue_id = stream.queue_id);
    plan streams_catalog.split :=
        streams_catalog.manual_split(streams_catalog.required(new_name, 'propagation_name'), threshold, NULL, NULL);
    positive_id int := streams_catalog.own_rule_set_id(rule_set_name, 'rule_set_name');
    negative_id int := streams_catalog.own_rule_set_id(negative_rule_set_name, 'negative_rule_set_name');
BEGIN
    IF stream.process_id NOT IN (SELECT process_id FROM streams_catalog.propagations_between(home, target))
       OR positive_id <> coalesce(stream.rule_set_id, 0) OR negative_id <> coalesce(stream.negative_rule_set_id, 0)
       OR is_queue_to_queue <> (SELECT queue_to_queue FROM streams_catalog.propagation
                                WHERE process_id = stream.process_id) THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('a clone of %s must have its destination, rule sets and queue_to_queue',
                             streams_catalog.label(stream)),
            HINT = 'Name the destination that dba_propagation shows, and leave the rest out.';
    ELSIF source.owner <> home.owner
          OR EXISTS (SELECT FROM streams_catalog.process LEFT JOIN streams_catalog.propagation USING (process_id)
                     WHERE source.queue_id IN (queue_id, local_queue_id))
          OR EXISTS (SELECT FROM streams_catalog.lane WHERE queue_id = source.queue_id) THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('the source queue of a cloned propagation must be an unused queue of %s, and %s is not',
                             home.owner, streams_catalog.full_name(source.owner, source.name)),
            HINT = 'Make one with streams_adm.set_up_queue. The merge removes it.';
    END IF;
    plan.cloned_queue_id := source.queue_id;
    PERFORM streams_catalog.begin_split(stream, plan, NULL);
END
$$;

-- Locks the split, checks a merge's arguments, and returns it with the merged_name that they ask for.
CREATE FUNCTION streams_catalog.own_mergeable(cloned_propagation_name text, propagation_name text, queue_name text)
RETURNS streams_catalog.split LANGUAGE plpgsql AS $$
DECLARE
    stream streams_catalog.process := streams_catalog.own_process(
        'PROPAGATION', streams_catalog.required(cloned_propagation_name, 'cloned_propagation_name'));
    split streams_catalog.split;
BEGIN
    SELECT * INTO split FROM streams_catalog.live_split WHERE process_id = stream.process_id FOR UPDATE;
    IF NOT FOUND THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('%s is not split off', streams_catalog.label(stream)),
            HINT = 'Pass a cloned_streams_name from dba_streams_split_merge.';
    END IF;
    IF streams_catalog.split_name(queue_name) IS DISTINCT FROM NULL THEN
        IF (streams_catalog.own_queue(queue_name, 'queue_name')).queue_id <> stream.queue_id THEN
            RAISE invalid_parameter_value USING
                MESSAGE = format('%s was not split off from queue %L', streams_catalog.label(stream), queue_name),
                HINT = 'A stream can return only to its capture''s queue. Leave queue_name out.';
        END IF;
    END IF;
    split.merged_name := coalesce(streams_catalog.streams_name(propagation_name), split.merged_name);
    PERFORM streams_catalog.check_name_is_free('PROPAGATION', split.merged_name, stream.process_id);
    RETURN split;
END
$$;

-- The clone has to run for the stream to catch up.
CREATE FUNCTION streams_catalog.request_merge(split streams_catalog.split) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    capture streams_catalog.process;
BEGIN
    FOR capture IN SELECT * FROM streams_catalog.process WHERE process_id IN (split.capture_id, split.cloned_capture_id)
    LOOP
        PERFORM streams_catalog.check_manages(capture);
        IF capture.status = 'ABORTED' THEN
            RAISE object_not_in_prerequisite_state USING
                MESSAGE = format('propagation %s cannot be merged: capture %s has aborted: %s',
                                 split.cloned_name, capture.name, capture.error_message),
                HINT = 'Fix the cause and start that capture, or drop the cloned capture to give up the stream.';
        ELSIF capture.process_id = split.cloned_capture_id THEN
            PERFORM streams_catalog.set_status(capture, 'ENABLED');
        END IF;
    END LOOP;
    UPDATE streams_catalog.split AS stored SET is_merge_requested = true, merged_name = split.merged_name
    WHERE stored.split_id = split.split_id;
END
$$;

CREATE FUNCTION streams_adm.merge_streams(
    cloned_propagation_name text, propagation_name text DEFAULT NULL, queue_name text DEFAULT NULL,
    perform_actions boolean DEFAULT true, script_name text DEFAULT NULL, script_directory_object text DEFAULT NULL)
RETURNS text LANGUAGE streams_admin AS $$
DECLARE
    split streams_catalog.split := streams_catalog.own_mergeable(cloned_propagation_name, propagation_name, queue_name);
    script text := streams_catalog.script_of(
        'merge_streams',
        json_build_object('cloned_propagation_name', split.cloned_name, 'propagation_name', split.merged_name),
        script_name, script_directory_object);
BEGIN
    IF NOT streams_catalog.required(perform_actions, 'perform_actions') THEN
        RETURN script;
    END IF;
    PERFORM streams_catalog.request_merge(split);
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION streams_adm.merge_streams IS
    'Starts the cloned capture, and has a split stream return to the original as soon as it has caught up';

CREATE FUNCTION streams_adm.merge_streams_job(
    cloned_propagation_name text, propagation_name text DEFAULT NULL, queue_name text DEFAULT NULL,
    merge_threshold numeric DEFAULT NULL, schedule_name text DEFAULT NULL, merge_job_name text DEFAULT NULL)
RETURNS boolean LANGUAGE streams_admin AS $$
DECLARE
    split streams_catalog.split := streams_catalog.own_mergeable(cloned_propagation_name, propagation_name, queue_name);
    lag numeric := (SELECT lag FROM streams_catalog.split_lag WHERE split_id = split.split_id);
BEGIN
    IF streams_catalog.required(merge_threshold, 'merge_threshold') < 0 OR merge_threshold = 'NaN' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('invalid merge_threshold %s', merge_threshold), HINT = 'Use a lag in seconds.';
    END IF;
    PERFORM streams_catalog.note_ignored(
        concat(schedule_name, merge_job_name) <> '', 'the name of the merge job or its schedule',
        'a split''s job ends with the merge');
    IF lag > merge_threshold THEN
        RAISE NOTICE 'propagation % is % seconds behind, and stays split off', split.cloned_name, lag;
        RETURN false;
    END IF;
    PERFORM streams_catalog.request_merge(split);
    RETURN true;
END
$$;
COMMENT ON FUNCTION streams_adm.merge_streams_job IS
    'Merges a split stream if it lags by no more than merge_threshold seconds, and returns whether it does';
