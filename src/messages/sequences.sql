-- Sequences. Logical decoding does not see them, so the manager reads their values and sends them as control messages.

-- The propagations whose destination's sequences follow ours.
CREATE TABLE streams_catalog.sequence_job (
    process_id int PRIMARY KEY REFERENCES streams_catalog.propagation ON DELETE CASCADE,
    next_look timestamptz NOT NULL DEFAULT pg_catalog.now(),
    -- Unchanged values are sent again then, for a sequence that the destination has got meanwhile.
    next_full_send timestamptz NOT NULL DEFAULT pg_catalog.now(),
    -- Of the groups of values that were last read. Only groups that have changed are sent.
    digests bytea[] NOT NULL DEFAULT '{}'
);
CREATE TRIGGER announce_change AFTER INSERT ON streams_catalog.sequence_job
    FOR EACH ROW EXECUTE FUNCTION streams_catalog.announce_change();

CREATE FUNCTION streams_catalog.read_sequence(
    sequence oid, may_wait boolean, OUT last_value bigint, OUT is_called boolean)
STRICT LANGUAGE c AS 'MODULE_PATHNAME';

-- A process's rules, as far as they choose sequences.
CREATE FUNCTION streams_catalog.sequence_rules(chooser_id int, source text) RETURNS jsonb STABLE LANGUAGE sql AS $$
    WITH rule AS MATERIALIZED (
        SELECT is_negative, schema_name, object_name FROM streams_catalog.effective_rule
        WHERE process_id = chooser_id AND coalesce(source_database = source, true)
          AND rule_type IS DISTINCT FROM 'DDL' AND (NOT is_negative OR bound_condition IS NULL))
    SELECT coalesce(jsonb_agg(named), '[]') FROM (
        TABLE rule
        UNION ALL
        SELECT is_negative, (scope).*
        FROM streams_catalog.renamed_source_table JOIN streams_catalog.downstream USING (process_id), rule
        WHERE link_name = source AND rule.schema_name IS NOT NULL
          AND streams_catalog.covers((rule.schema_name, rule.object_name), (former_scope).schema_name,
                                     (former_scope).object_name)
        UNION ALL
        -- An apply knows no former names, but a replicated rename carries the instantiation SCN along.
        SELECT false, schema_name, object_name FROM streams_catalog.instantiation
        WHERE source_database = (SELECT source_database FROM streams_catalog.keyed_apply WHERE process_id = chooser_id)
          AND schema_name IS NOT NULL AND EXISTS (
            SELECT FROM streams_catalog.effective_rule JOIN streams_catalog.apply USING (process_id)
            WHERE process_id = chooser_id AND rule_type = 'DDL' AND NOT is_negative)) AS named
$$;

-- The sequences that go with such rules: those of the tables they choose, and all in a chosen schema.
CREATE FUNCTION streams_catalog.chosen_sequences(rules jsonb) RETURNS SETOF oid STABLE LANGUAGE sql AS $$
    WITH rule AS MATERIALIZED (
        SELECT * FROM jsonb_to_recordset(rules) AS (is_negative boolean, schema_name text, object_name text)
    ), carried (sequence_id, carrier_id) AS (
        SELECT seqrelid, seqrelid FROM pg_sequence
        UNION
        SELECT seqrelid, refobjid FROM pg_sequence JOIN pg_depend ON (classid, objid) = ('pg_class'::regclass, seqrelid)
        WHERE refclassid = classid AND deptype IN ('a', 'i')
        UNION
        SELECT seqrelid, adrelid
        FROM pg_sequence JOIN pg_depend ON (refclassid, refobjid) = ('pg_class'::regclass, seqrelid)
        JOIN pg_attrdef d ON (classid, objid) = (d.tableoid, d.oid)
    ), carrier AS (
        SELECT sequence_id, carrier_id, nspname::text COLLATE "default", relname::text COLLATE "default"
        FROM carried JOIN pg_class c ON c.oid = carrier_id JOIN pg_namespace n ON n.oid = relnamespace
        WHERE relpersistence = 'p' AND nspname <> 'streams_catalog'
    ), named AS (
        TABLE carrier
        UNION ALL
        SELECT sequence_id, carrier_id, schema_name, CASE WHEN table_id IS NULL THEN relname ELSE object_name END
        FROM carrier JOIN streams_catalog.former_name ON table_id = carrier_id OR present_schema = nspname
    ), verdict AS (
        SELECT sequence_id, carrier_id, bool_or(is_negative) AS is_refused
        -- Equal keys can be hashed, which thousands of rules need.
        FROM named, unnest(ARRAY[nspname, '']) AS schema_key, unnest(ARRAY[relname, '']) AS object_key, rule
        WHERE coalesce(schema_name, '') = schema_key AND coalesce(object_name, '') = object_key
        GROUP BY sequence_id, carrier_id
    )
    -- A table that is kept out keeps its sequence out, unless a chosen table uses that too.
    SELECT sequence_id FROM verdict GROUP BY sequence_id
    HAVING coalesce(bool_or(NOT is_refused) FILTER (WHERE carrier_id <> sequence_id), true)
       AND NOT bool_or(is_refused AND carrier_id = sequence_id)
$$;

-- For each capture that feeds a propagation, what requested_sequences takes at its source.
CREATE FUNCTION streams_catalog.sequence_requests(sender_id int)
RETURNS TABLE (stream_id uuid, capture_id int, request jsonb) STABLE LANGUAGE sql AS $$
    SELECT lane.stream_id, capture_id, jsonb_build_object(
        'capture_rules', streams_catalog.sequence_rules(capture_id, lane.source_database),
        'sender_rules', streams_catalog.sequence_rules(sender_id, lane.source_database),
        'reader', CASE WHEN NOT streams_catalog.is_downstream(capture_id) THEN capture.run_as::oid END)
    FROM streams_catalog.process AS sender
    JOIN streams_catalog.lane USING (queue_id)
    JOIN streams_catalog.process AS capture ON capture.process_id = lane.capture_id
    WHERE sender.process_id = sender_id
$$;

CREATE FUNCTION streams_catalog.requested_sequences(request jsonb)
RETURNS TABLE (sequence_id oid, reader regrole, is_readable boolean) STABLE LANGUAGE sql AS $$
    SELECT chosen, role::regrole, has_sequence_privilege(role, chosen, 'SELECT, USAGE')
    FROM (SELECT streams_catalog.chosen_sequences(request -> 'capture_rules')
          INTERSECT SELECT streams_catalog.chosen_sequences(request -> 'sender_rules')) AS both_rules (chosen),
         coalesce((request ->> 'reader')::oid, streams_catalog.caller()) AS role
$$;

-- The sequences of this database that a propagation's destination gets.
CREATE FUNCTION streams_catalog.sent_sequences(sender_id int)
RETURNS TABLE (sequence_id oid, reader regrole, is_readable boolean) STABLE LANGUAGE sql AS $$
    SELECT requested.* FROM streams_catalog.sequence_requests(sender_id),
                            streams_catalog.requested_sequences(request) AS requested
$$;

-- Their values, in "parcels" of bounded size, and "problems" with the others. Each value is [schema, name, last_value,
-- is_called].
CREATE FUNCTION streams_catalog.read_sequences(request jsonb, may_wait boolean) RETURNS jsonb LANGUAGE sql AS $$
    WITH requested AS MATERIALIZED (
        SELECT *, row_number() OVER (ORDER BY sequence_id) AS number FROM streams_catalog.requested_sequences(request))
    SELECT jsonb_build_object(
        'parcels', ARRAY(
            SELECT jsonb_agg(jsonb_build_array(nspname, relname, last_value, is_called) ORDER BY sequence_id)
            FROM (SELECT * FROM requested WHERE is_readable OFFSET 0) AS sent
            JOIN pg_class c ON c.oid = sequence_id JOIN pg_namespace n ON n.oid = relnamespace,
                 streams_catalog.read_sequence(sequence_id, may_wait)
            WHERE last_value IS NOT NULL GROUP BY number / 200),
        'problems', ARRAY(SELECT format('Sequence %s may not be read at the source by %s.',
                                        sequence_id::regclass, reader)
                          FROM requested WHERE NOT is_readable))
$$;

-- The same for each of a propagation's sources, waiting for locks.
CREATE FUNCTION streams_catalog.sequences_for(sender_id int) RETURNS SETOF jsonb LANGUAGE sql AS $$
    SELECT streams_catalog.ask_source(streams_catalog.source_of(capture_id),
                                      'SELECT streams_catalog.read_sequences($1::jsonb, true)', request::text)::jsonb
    FROM streams_catalog.sequence_requests(sender_id)
$$;

-- Takes results of read_sequences, and returns the messages that are due, each with the place of its result. The pause
-- until the next look grows with the time that reading took. It is capped, since that time may have been spent waiting.
CREATE FUNCTION streams_catalog.sequence_messages(sender_id int, results jsonb[], began timestamptz)
RETURNS TABLE (place bigint, cargo bytea) LANGUAGE sql AS $$
    WITH message AS MATERIALIZED (
        SELECT place, convert_to(jsonb_build_object('queue', destination_identity, 'values', parcel)::text,
                                 'UTF8') AS cargo
        FROM streams_catalog.propagation, unnest(results) WITH ORDINALITY AS listed (result, place),
             jsonb_array_elements(result -> 'parcels') AS parcel
        WHERE process_id = sender_id AND destination_identity IS NOT NULL
    ), looked AS (
        UPDATE streams_catalog.sequence_job
        SET digests = ARRAY(SELECT sha256(cargo) FROM message),
            next_look = clock_timestamp() + least('30 s', greatest('2 s', (clock_timestamp() - began) * 50)),
            next_full_send = CASE WHEN next_full_send > now() THEN next_full_send ELSE now() + '1 min' END
        WHERE process_id IN (SELECT process_id FROM streams_catalog.sequence_job WHERE process_id = sender_id
                             FOR UPDATE SKIP LOCKED))
    SELECT place, cargo FROM message, streams_catalog.sequence_job
    WHERE process_id = sender_id AND (sha256(cargo) <> ALL (digests) OR next_full_send <= now())
$$;

-- The manager's job; a downstream capture does its own. Returns when it is next due.
CREATE FUNCTION streams_catalog.send_sequences() RETURNS timestamptz SET jit = off LANGUAGE plpgsql AS $$
DECLARE
    own_jobs int[] := ARRAY(SELECT process_id FROM streams_catalog.sequence_job
                            WHERE (streams_catalog.source_behind(process_id)).server = 0);
    due record;
    streams uuid[];
    results jsonb[];
BEGIN
    FOR due IN
        SELECT process_id, name FROM streams_catalog.sequence_job AS job JOIN streams_catalog.process USING (process_id)
        WHERE next_look <= now() AND process_id = ANY (own_jobs) FOR UPDATE OF job SKIP LOCKED
    LOOP
        BEGIN
            SELECT array_agg(stream_id), array_agg(streams_catalog.read_sequences(request, may_wait => false))
            INTO streams, results FROM streams_catalog.sequence_requests(due.process_id);
            INSERT INTO streams_catalog.heartbeat (stream_id, sequences)
            SELECT streams[place], cargo FROM streams_catalog.sequence_messages(due.process_id, results, now());
            DELETE FROM streams_catalog.heartbeat;
        EXCEPTION WHEN data_exception THEN
            RAISE WARNING 'the sequences of propagation % cannot be sent: %', due.name, SQLERRM;
            PERFORM streams_catalog.sequence_messages(due.process_id, '{}', now());
        END;
    END LOOP;
    RETURN (SELECT min(next_look) FROM streams_catalog.sequence_job WHERE process_id = ANY (own_jobs));
END
$$;

CREATE FUNCTION streams_catalog.follow_sequences(sender_id int, is_on boolean) RETURNS void LANGUAGE sql AS $$
    DELETE FROM streams_catalog.sequence_job WHERE process_id = sender_id;
    INSERT INTO streams_catalog.sequence_job (process_id) SELECT sender_id WHERE is_on;
$$;

-- At the destination.

-- Joins a group of values with the sequences of those names here. `obstacle` says why the role cannot set one.
CREATE FUNCTION streams_catalog.open_parcel(parcel jsonb, role regrole)
RETURNS TABLE (name text, sequence_id oid, value bigint, is_used boolean, obstacle text) STABLE LANGUAGE sql AS $$
    SELECT format('%I.%I', item ->> 0, item ->> 1), seqrelid, (item ->> 2)::bigint, (item ->> 3)::boolean,
           CASE WHEN seqrelid IS NULL THEN 'does not exist'
                WHEN NOT has_sequence_privilege(role, seqrelid, 'UPDATE') THEN format('may not be updated by %s', role)
                WHEN (item ->> 2)::bigint NOT BETWEEN seqmin AND seqmax THEN 'cannot hold the value ' || (item ->> 2)
           END
    FROM jsonb_array_elements(parcel) AS item
    LEFT JOIN pg_namespace n ON nspname = (item ->> 0)::name
    LEFT JOIN pg_class c ON relnamespace = n.oid AND relname = (item ->> 1)::name
    LEFT JOIN pg_sequence ON seqrelid = c.oid
$$;

-- A sequence is only moved forward, since it may be in use here by now. Returns what is wrong with the others.
CREATE FUNCTION streams_catalog.advance_chosen_sequences(source text, parcel jsonb, rules jsonb, role regrole)
RETURNS text[] SET jit = off LANGUAGE plpgsql AS $$
DECLARE
    sent record;
    problems text[] := '{}';
BEGIN
    FOR sent IN
        SELECT opened.*
        FROM streams_catalog.open_parcel(parcel, role) AS opened
        JOIN pg_sequence ON seqrelid = sequence_id, streams_catalog.read_sequence(sequence_id, may_wait => false)
        WHERE sequence_id IN (SELECT streams_catalog.chosen_sequences(rules))
          AND (value, is_used) <> (last_value, is_called)
          AND (seqcycle OR (value * sign(seqincrement::numeric), is_used)
                           > (last_value * sign(seqincrement::numeric), is_called))
    LOOP
        IF sent.obstacle IS NULL THEN
            PERFORM setval(sent.sequence_id, sent.value, sent.is_used);
        ELSE
            problems := problems || format('sequence %s does not follow %s: it %s', sent.name, source, sent.obstacle);
        END IF;
    END LOOP;
    -- Rolling back keeps what setval did, but frees its locks. An apply's transaction could otherwise fill the lock
    -- table.
    RAISE SQLSTATE '55S99';
EXCEPTION WHEN SQLSTATE '55S99' THEN
    RETURN problems;
END
$$;

-- For a SequenceValues message that has reached a process.
CREATE FUNCTION streams_catalog.advance_sequences(reached_id int, source text, cargo bytea) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    message jsonb;
    apply_user oid;
    problem text;
BEGIN
    message := convert_from(cargo, 'UTF8');
    SELECT run_as INTO apply_user FROM streams_catalog.process JOIN streams_catalog.queue USING (queue_id)
    WHERE process_id = reached_id AND streams_type = 'APPLY' AND identity = (message ->> 'queue')::uuid;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    FOREACH problem IN ARRAY streams_catalog.ask_target(
        reached_id, 'SELECT streams_catalog.advance_chosen_sequences('
                    '$1, $2::jsonb, $3::jsonb, coalesce($4::oid, streams_catalog.caller()))',
        source, message ->> 'values', streams_catalog.sequence_rules(reached_id, source)::text,
        CASE WHEN NOT streams_catalog.is_remote(reached_id) THEN apply_user::text END)::text[]
    LOOP
        RAISE WARNING '%', problem;
    END LOOP;
EXCEPTION WHEN data_exception THEN
    RAISE WARNING 'sequences do not follow %: %', source, SQLERRM;
END
$$;

-- Sets what the link's user may, and returns what is wrong with the others; NULL if nothing.
CREATE FUNCTION streams_catalog.receiver_set_sequences(parcel jsonb) RETURNS text LANGUAGE streams_admin AS $$
BEGIN
    PERFORM setval(sequence_id, value, is_used)
    FROM streams_catalog.open_parcel(parcel, streams_catalog.caller()),
         streams_catalog.read_sequence(sequence_id, may_wait => true)
    WHERE obstacle IS NULL AND (value, is_used) <> (last_value, is_called);
    RETURN (SELECT string_agg(format('Sequence %s %s.', name, obstacle), E'\n')
            FROM streams_catalog.open_parcel(parcel, streams_catalog.caller()) WHERE obstacle IS NOT NULL);
END
$$;

-- The routines.

-- The propagations that lead straight to a destination, which the caller must manage.
CREATE FUNCTION streams_catalog.direct_senders(argument text) RETURNS SETOF streams_catalog.process
LANGUAGE plpgsql AS $$
DECLARE
    wanted text := streams_catalog.streams_name(streams_catalog.required(argument, 'destination_database'));
    sender streams_catalog.process;
BEGIN
    FOR sender IN
        SELECT process.* FROM streams_catalog.process JOIN streams_catalog.senders_to(wanted) USING (process_id)
    LOOP
        PERFORM streams_catalog.check_manages(sender);
        RETURN NEXT sender;
    END LOOP;
    IF NOT FOUND THEN
        RAISE undefined_object USING
            MESSAGE = format('no propagation leads from this database to %s', wanted),
            HINT = 'Call this where the capture is, with a link''s name or a destination''s global name.';
    END IF;
END
$$;

CREATE FUNCTION streams_adm.follow_sequences(destination_database text, follow boolean DEFAULT true) RETURNS void
LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.follow_sequences(process_id, streams_catalog.required(follow, 'follow'))
    FROM streams_catalog.direct_senders(destination_database);
END
$$;
COMMENT ON FUNCTION streams_adm.follow_sequences IS
    'At the source: makes a destination''s sequences follow those here within seconds, or ends that';

CREATE FUNCTION streams_adm.sync_sequences(destination_database text) RETURNS void LANGUAGE streams_admin AS $$
DECLARE
    senders int[] := ARRAY(SELECT process_id FROM streams_catalog.direct_senders(destination_database));
    findings text;
BEGIN
    -- An older value that is still on its way would undo the setting back of a sequence.
    BEGIN
        PERFORM streams_adm.wait_for_sync(destination_database);
    EXCEPTION WHEN object_not_in_prerequisite_state THEN
        RAISE WARNING 'the stream has not caught up: %', SQLERRM;
    END;
    SELECT string_agg(finding, E'\n') INTO findings
    FROM streams_catalog.process JOIN streams_catalog.senders_to(NULL) USING (process_id),
         streams_catalog.sequences_for(process_id) AS result, LATERAL (
        SELECT streams_catalog.ask_destination(
            streams_catalog.find_destination(link_name), run_as,
            $sql$SELECT streams_catalog.receiver_set_sequences($1::jsonb),
                        set_config('synchronous_commit', 'on', false)$sql$, parcel::text)
        FROM jsonb_array_elements(result -> 'parcels') AS parcel
        UNION ALL
        SELECT jsonb_array_elements_text(result -> 'problems')) AS found (finding)
    WHERE process_id = ANY (senders);
    IF findings IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('some sequences cannot be set at %s', streams_catalog.streams_name(destination_database)),
            DETAIL = findings, HINT = 'The others are set. Fix these, and call sync_sequences again.';
    END IF;
END
$$;
COMMENT ON FUNCTION streams_adm.sync_sequences IS
    'At the source: returns once the destination''s sequences stand exactly where those here do';
