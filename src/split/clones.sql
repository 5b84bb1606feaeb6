-- Making and removing the clones of a split, and keeping them true to their parents.

-- A background worker's type is whatever it calls itself. Parallel queries come and go.
CREATE FUNCTION streams_catalog.busy_workers() RETURNS bigint LANGUAGE sql AS $$
    SELECT count(*) FROM pg_stat_activity WHERE backend_type NOT IN (
        'archiver', 'autovacuum launcher', 'autovacuum worker', 'background writer', 'checkpointer', 'client backend',
        'io worker', 'parallel worker', 'slotsync worker', 'startup', 'walreceiver', 'walsender', 'walsummarizer',
        'walwriter')
$$;

-- The server's background workers that are neither in use nor needed soon by a process of this database.
CREATE FUNCTION streams_catalog.spare_workers() RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_stat_clear_snapshot();
    RETURN current_setting('max_worker_processes')::int
        - streams_catalog.busy_workers()
        - (SELECT count(*) FROM streams_catalog.process LEFT JOIN streams_catalog.capture USING (process_id)
           WHERE (status = 'ENABLED' OR status = 'DISABLED' AND parent_id IS NOT NULL)
             AND process_id NOT IN (SELECT process_id FROM streams_catalog.workers()));
END
$$;

CREATE FUNCTION streams_catalog.spare_slots() RETURNS bigint LANGUAGE sql AS $$
    SELECT current_setting('max_replication_slots')::int - count(*) FROM (
        SELECT slot_name::text FROM pg_replication_slots
        UNION SELECT streams_catalog.slot_name(process_id) FROM streams_catalog.local_capture
              WHERE first_scn IS NULL OR parent_id IS NOT NULL) AS slots
$$;

-- Why the propagation cannot be split off; all NULL if it can.
CREATE FUNCTION streams_catalog.split_obstacle(
    stream streams_catalog.process, OUT state text, OUT oracle_number int, OUT cause text, OUT hint text)
LANGUAGE plpgsql AS $$
DECLARE
    carried streams_catalog.lane[] := ARRAY(
        SELECT lane FROM streams_catalog.lane JOIN streams_catalog.subscription USING (lane_id)
        WHERE process_id = stream.process_id ORDER BY capture_id NULLS LAST, lane_id);
BEGIN
    IF carried[1].capture_id IS NULL THEN
        cause := 'it carries no changes of a capture in this database';
        hint := 'Only a capture''s stream can be split. For a new capture, wait until dba_capture shows its first_scn.';
    ELSIF cardinality(carried) > 1 THEN
        cause := format('its queue has several publishers, and it also carries changes of %s',
                        carried[2].source_database);
        hint := 'Give the capture a queue of its own.';
    ELSIF NOT EXISTS (SELECT FROM streams_catalog.wanted_subscription
                      WHERE lane_id = carried[1].lane_id AND process_id <> stream.process_id) THEN
        oracle_number := 26789;
        cause := 'it is the only destination of its capture';
        hint := 'A split helps only where one destination holds up another.';
    ELSIF streams_catalog.spare_slots() < 1 THEN
        state := '53400';
        cause := 'no replication slot is free for the cloned capture';
        hint := 'Drop a slot, or raise max_replication_slots and restart the server.';
    ELSIF streams_catalog.spare_workers() < 1 THEN
        state := '53400';
        cause := 'no background worker is free for the cloned capture';
        hint := 'Raise max_worker_processes and restart the server.';
    END IF;
    cause := streams_catalog.label(stream) || ' cannot be split: ' || cause;
    state := CASE WHEN cause IS NOT NULL THEN coalesce(state, '55000') END;
END
$$;

CREATE FUNCTION streams_catalog.clone_name(original text) RETURNS text LANGUAGE sql AS $$
    SELECT 'CLONED$_' || streams_catalog.name_stem(original) || '_' || nextval('streams_catalog.name_number')
$$;

-- A split propagation also keeps the name that it will return to.
CREATE FUNCTION streams_catalog.check_name_is_free(kind text, wanted text, for_process int) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    noun text := lower(kind COLLATE "C");
    holder text := (SELECT min(cloned_name) FROM streams_catalog.live_split
                    WHERE kind = 'PROPAGATION' AND wanted IN (original_name, merged_name)
                      AND process_id <> for_process);
BEGIN
    IF holder IS NOT NULL THEN
        RAISE duplicate_object USING
            MESSAGE = format('propagation %s already exists, and is split off as %s', wanted, holder),
            HINT = 'It takes its name back when it is merged. Choose another.';
    END IF;
    PERFORM FROM streams_catalog.process WHERE streams_type = kind AND name = wanted AND process_id <> for_process;
    IF FOUND THEN
        RAISE duplicate_object USING
            MESSAGE = format('%s %s already exists', noun, wanted), HINT = 'Choose another name.';
    END IF;
END
$$;

-- A stopped capture with the parent's stream, rules and parameters. Its slot and its lane come later.
CREATE FUNCTION streams_catalog.clone_capture(original int, new_name text, new_queue int, from_scn pg_lsn) RETURNS int
LANGUAGE plpgsql AS $$
DECLARE
    clone streams_catalog.process := (SELECT p FROM streams_catalog.process p WHERE process_id = original);
BEGIN
    PERFORM streams_catalog.refuse_for_downstream(
        streams_catalog.is_downstream(original), 'a stream split off', 'Give that destination a capture of its own.');
    clone.process_id := nextval('streams_catalog.process_process_id_seq');
    clone.name := new_name;
    clone.queue_id := new_queue;
    clone.status := 'DISABLED';
    clone.status_change_time := now();
    INSERT INTO streams_catalog.process SELECT clone.*;
    PERFORM streams_catalog.clear_failures(clone.process_id);
    INSERT INTO streams_catalog.capture (process_id, parent_id, stream_id, source_database, first_scn, start_scn,
                                         drained_scn, resumed_scn)
    SELECT clone.process_id, original, stream_id, source_database, from_scn, from_scn, drained_scn, resumed_scn
    FROM streams_catalog.capture WHERE process_id = original;
    INSERT INTO streams_catalog.parameter
    SELECT clone.process_id, name, value FROM streams_catalog.parameter
    WHERE process_id = original AND name <> 'MERGE_THRESHOLD';
    RETURN clone.process_id;
END
$$;

-- All of a split that a user's transaction can do. `plan` has the names and settings; its queue is made if need be.
CREATE FUNCTION streams_catalog.begin_split(stream streams_catalog.process, plan streams_catalog.split, queue_name text)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    parent streams_catalog.process;
    reached streams_catalog.subscription;
BEGIN
    SELECT * INTO STRICT reached FROM streams_catalog.subscription WHERE process_id = stream.process_id;
    SELECT process.* INTO STRICT parent
    FROM streams_catalog.lane JOIN streams_catalog.process ON process_id = capture_id
    WHERE lane_id = reached.lane_id FOR SHARE OF process;
    plan.cloned_name := coalesce(plan.cloned_name, streams_catalog.clone_name(stream.name));
    plan.cloned_capture_name := coalesce(plan.cloned_capture_name, streams_catalog.clone_name(parent.name));
    PERFORM streams_catalog.check_name_is_free('PROPAGATION', plan.cloned_name, stream.process_id);
    PERFORM streams_catalog.check_name_is_free('CAPTURE', plan.cloned_capture_name, 0);

    IF plan.cloned_queue_id IS NULL THEN
        INSERT INTO streams_catalog.queue (owner, name, queue_table)
        SELECT owner, coalesce(queue_name, streams_catalog.clone_name(name)), queue_table
        FROM streams_catalog.queue WHERE queue_id = stream.queue_id
        ON CONFLICT (owner, name) DO NOTHING RETURNING queue_id INTO plan.cloned_queue_id;
        IF NOT FOUND THEN
            RAISE duplicate_object USING
                MESSAGE = format('queue %s already exists', queue_name), HINT = 'Choose another name.';
        END IF;
    END IF;
    plan.cloned_capture_id :=
        streams_catalog.clone_capture(parent.process_id, plan.cloned_capture_name, plan.cloned_queue_id, reached.scn);
    UPDATE streams_catalog.queue SET parent_id = stream.queue_id WHERE queue_id = plan.cloned_queue_id;
    UPDATE streams_catalog.process SET name = plan.cloned_name WHERE process_id = stream.process_id;

    -- Keep the history of the last ten merges.
    DELETE FROM streams_catalog.split
    WHERE process_id = stream.process_id AND split_id NOT IN (
        SELECT split_id FROM streams_catalog.split WHERE process_id = stream.process_id AND status = 'MERGE DONE'
        ORDER BY split_id DESC LIMIT 10);
    INSERT INTO streams_catalog.split (
        capture_id, process_id, cloned_capture_id, cloned_queue_id, original_name, cloned_name, cloned_capture_name,
        merged_name, status, is_automatic, auto_merge_threshold, schedule_name, job_name, behind_since)
    VALUES (parent.process_id, stream.process_id, plan.cloned_capture_id, plan.cloned_queue_id, stream.name,
            plan.cloned_name, plan.cloned_capture_name, stream.name, 'SPLITTING', plan.is_automatic,
            plan.auto_merge_threshold, plan.schedule_name, plan.job_name,
            coalesce(plan.behind_since, reached.update_time, clock_timestamp()));
END
$$;

-- However a split ends, by a merge or by dropping any part of it, the clones go and the propagation is named as before.
-- Unless it was merged, it then subscribes anew, and reports the gap if there is one.
CREATE FUNCTION streams_catalog.remove_clones() RETURNS trigger LANGUAGE streams_admin AS $$
BEGIN
    DELETE FROM streams_catalog.process WHERE process_id = OLD.cloned_capture_id;
    DELETE FROM streams_catalog.queue WHERE queue_id = OLD.cloned_queue_id;
    UPDATE streams_catalog.process SET name = OLD.merged_name, status_change_time = clock_timestamp()
    WHERE process_id = OLD.process_id;
    RETURN NULL;
END
$$;
CREATE TRIGGER remove_clones AFTER DELETE ON streams_catalog.split
    FOR EACH ROW WHEN (OLD.cloned_capture_id IS NOT NULL) EXECUTE FUNCTION streams_catalog.remove_clones();
CREATE TRIGGER remove_clones_at_end AFTER UPDATE ON streams_catalog.split
    FOR EACH ROW WHEN (OLD.cloned_capture_id IS NOT NULL AND NEW.cloned_capture_id IS NULL)
    EXECUTE FUNCTION streams_catalog.remove_clones();

CREATE FUNCTION streams_catalog.date_split_status() RETURNS trigger LANGUAGE streams_admin AS $$
BEGIN
    IF NEW.cloned_capture_id IS NULL AND NEW.status IN ('SPLITTING', 'SPLIT DONE', 'MERGING') THEN
        NEW.status := 'ERROR';
        NEW.sqlstate := '55000';
        NEW.error_message := format('cloned capture %s was dropped before the merge', NEW.cloned_capture_name);
    END IF;
    IF (NEW.status, NEW.is_merge_requested) <> (OLD.status, OLD.is_merge_requested) THEN
        NEW.status_update_time := clock_timestamp();
    END IF;
    RETURN NEW;
END
$$;
CREATE TRIGGER date_status BEFORE UPDATE ON streams_catalog.split
    FOR EACH ROW EXECUTE FUNCTION streams_catalog.date_split_status();

-- A cloned queue goes at the merge, so nothing else may use it. The argument is the column that names a queue.
CREATE FUNCTION streams_catalog.refuse_cloned_queue() RETURNS trigger LANGUAGE streams_admin AS $$
DECLARE
    clone text := (SELECT streams_catalog.full_name(owner, name) FROM streams_catalog.queue
                   WHERE queue_id = (to_jsonb(NEW) ->> TG_ARGV[0])::int AND parent_id IS NOT NULL);
BEGIN
    IF clone IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('queue %s is the clone of a split stream, and will be removed at the merge', clone),
            HINT = 'Name the original queue, which dba_propagation shows as original_source_queue_name.';
    END IF;
    IF TG_TABLE_NAME = 'process' THEN
        PERFORM streams_catalog.check_name_is_free(NEW.streams_type, NEW.name, NEW.process_id)
        FROM streams_catalog.live_split WHERE NEW.name IN (original_name, merged_name, cloned_name);
    END IF;
    RETURN NEW;
END
$$;
CREATE TRIGGER refuse_cloned_queue BEFORE INSERT ON streams_catalog.process
    FOR EACH ROW EXECUTE FUNCTION streams_catalog.refuse_cloned_queue('queue_id');
CREATE TRIGGER refuse_cloned_queue BEFORE INSERT ON streams_catalog.propagation
    FOR EACH ROW EXECUTE FUNCTION streams_catalog.refuse_cloned_queue('local_queue_id');
CREATE TRIGGER refuse_cloned_queue BEFORE INSERT ON streams_catalog.lane
    FOR EACH ROW WHEN (NEW.capture_id IS NULL) EXECUTE FUNCTION streams_catalog.refuse_cloned_queue('queue_id');

-- A clone and its parent must make the same changes of the same WAL. The clone reads its parent's dated rules.
CREATE FUNCTION streams_catalog.keep_clone_rules() RETURNS trigger LANGUAGE streams_admin AS $$
BEGIN
    NEW.rules_changed := false;
    RETURN NEW;
END
$$;
CREATE TRIGGER keep_clone_rules BEFORE INSERT OR UPDATE ON streams_catalog.capture
    FOR EACH ROW WHEN (NEW.parent_id IS NOT NULL) EXECUTE FUNCTION streams_catalog.keep_clone_rules();

CREATE FUNCTION streams_catalog.refuse_new_start() RETURNS trigger LANGUAGE streams_admin AS $$
BEGIN
    IF EXISTS (SELECT FROM streams_catalog.live_split WHERE NEW.process_id IN (capture_id, cloned_capture_id)) THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('the start of capture %s cannot change during a split',
                             (SELECT name FROM streams_catalog.process WHERE process_id = NEW.process_id)),
            HINT = 'Merge the streams that dba_streams_split_merge lists first.';
    END IF;
    RETURN NEW;
END
$$;
CREATE TRIGGER refuse_new_start BEFORE UPDATE OF stream_id, start_scn ON streams_catalog.capture
    FOR EACH ROW EXECUTE FUNCTION streams_catalog.refuse_new_start();

CREATE FUNCTION streams_catalog.follow_parent() RETURNS trigger LANGUAGE streams_admin AS $$
DECLARE
    parent streams_catalog.process :=
        (SELECT p FROM streams_catalog.process p WHERE process_id = streams_catalog.original_of(NEW.process_id));
BEGIN
    IF parent.process_id <> NEW.process_id AND (NEW.rule_set_id, NEW.negative_rule_set_id, NEW.run_as)
       IS DISTINCT FROM (parent.rule_set_id, parent.negative_rule_set_id, parent.run_as) THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('capture %s is a clone, and has the rule sets and the user of capture %s',
                             NEW.name, parent.name),
            HINT = format('Change capture %s, and the clone follows.', parent.name);
    END IF;
    UPDATE streams_catalog.process
    SET rule_set_id = NEW.rule_set_id, negative_rule_set_id = NEW.negative_rule_set_id, run_as = NEW.run_as
    WHERE process_id IN (SELECT process_id FROM streams_catalog.capture WHERE parent_id = NEW.process_id);
    RETURN NULL;
END
$$;
CREATE TRIGGER follow_parent AFTER UPDATE OF rule_set_id, negative_rule_set_id, run_as ON streams_catalog.process
    FOR EACH ROW WHEN (NEW.streams_type = 'CAPTURE') EXECUTE FUNCTION streams_catalog.follow_parent();
