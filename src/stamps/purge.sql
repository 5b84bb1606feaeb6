-- Purging tombstones, once no change that is older can arrive any more.
--
-- Each second the manager raises the database's *floor*, which new stamps are above. Once the transactions that may not
-- have seen a floor have ended, it becomes the *promise*: every later commit has greater stamps. The *horizon* is the
-- least promise of this database and the other writers, so all changes up to it are applied here. A report of both
-- goes out through the streams. A tombstone is purged below the least horizon, when every writer has seen it.

CREATE FUNCTION streams_catalog.next_floor(floor bigint) RETURNS bigint STRICT LANGUAGE c AS 'MODULE_PATHNAME';

-- For a database that is in no group. The numbers below are those of members.
CREATE FUNCTION streams_catalog.writer_number(global_name text) RETURNS int IMMUTABLE LANGUAGE sql
RETURN 16 + ('x' || pg_catalog.left(pg_catalog.encode(pg_catalog.sha256(
    pg_catalog.convert_to(global_name, 'UTF8')), 'hex'), 7))::bit(28)::int % 4080;

-- The kinds are those of format::ControlMessage.
CREATE FUNCTION streams_catalog.tell_writers(kind int, payload text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    places tid[];
BEGIN
    WITH added AS (
        INSERT INTO streams_catalog.writer_message
        SELECT DISTINCT stream_id, tell_writers.kind, convert_to(tell_writers.payload, 'UTF8')
        FROM streams_catalog.local_capture
        WHERE first_scn IS NOT NULL RETURNING ctid)
    SELECT array_agg(ctid) INTO places FROM added;
    DELETE FROM streams_catalog.writer_message WHERE ctid = ANY (places);
END
$$;

CREATE FUNCTION streams_catalog.take_report(apply int, commit_scn pg_lsn, sent timestamptz, report jsonb) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    -- Nothing would read it, or remove it.
    IF NOT EXISTS (TABLE streams_catalog.writer) OR streams_catalog.is_remote(apply) THEN
        RETURN;
    ELSIF report ? 'ran_ddl' THEN
        PERFORM streams_catalog.note_ddl_was_run(apply, commit_scn, report -> 'ran_ddl');
        RETURN;
    END IF;
    INSERT INTO streams_catalog.writer_report
    VALUES (apply, commit_scn, sent, (report -> 'promise')::bigint, (report -> 'horizon')::bigint, report -> 'seen');
    UPDATE streams_catalog.unseen_ddl SET seen_scn = commit_scn FROM streams_catalog.group_member m
    WHERE m.apply_id = apply AND member = m.name AND seen_scn IS NULL
      AND origin_scn <= (report -> 'complete' ->> origin)::pg_lsn;
END
$$;

-- Each apply's newest report that nothing in its error queue comes before.
CREATE VIEW streams_catalog.standing_report AS
SELECT p.apply_id, r.scn, coalesce(promise, 0) AS promise, coalesce(horizon, 0) AS horizon
FROM streams_catalog.apply_position p LEFT JOIN LATERAL (
    SELECT * FROM streams_catalog.writer_report r WHERE r.apply_id = p.apply_id AND r.scn <= complete_scn
    ORDER BY r.scn DESC LIMIT 1) AS r ON true;

CREATE VIEW streams_catalog.newest_report AS
SELECT DISTINCT ON (apply_id) * FROM streams_catalog.writer_report ORDER BY apply_id, scn DESC;

-- The applies that bring other writers' stamped changes. NULL is one that is still to be made.
CREATE FUNCTION streams_catalog.writers_applies() RETURNS int[] LANGUAGE plpgsql AS $$
DECLARE
    members int[] := ARRAY(SELECT apply_id FROM streams_catalog.other_member);
    others int[] := ARRAY(SELECT process_id FROM streams_catalog.local_apply EXCEPT SELECT unnest(members));
BEGIN
    others := ARRAY(SELECT id FROM unnest(others) AS id JOIN streams_catalog.apply ON process_id = id
                    WHERE EXISTS (SELECT FROM streams_catalog.chosen_tables(id, source_database)
                                  WHERE streams_catalog.is_stamped(table_id)));
    RETURN CASE WHEN others = '{}' AND NOT EXISTS (TABLE streams_catalog.own_group) THEN '{NULL}' ELSE members
        || others END;
END
$$;

-- The manager's job. Returns when it is next due.
CREATE FUNCTION streams_catalog.report_and_purge() RETURNS timestamptz LANGUAGE plpgsql AS $$
DECLARE
    most constant int := 20000;
    own streams_catalog.writer;
    open xid[];
    reached record;
BEGIN
    -- A restore must make its tables as the dump has them, so a copy gets no writer until it is adopted.
    IF NOT EXISTS (TABLE streams_catalog.stamp_trigger) AND NOT EXISTS (TABLE streams_catalog.own_group)
       OR EXISTS (SELECT FROM streams_catalog.queue WHERE home IS DISTINCT FROM streams_catalog.home()) THEN
        RETURN NULL;
    END IF;
    IF NOT EXISTS (TABLE streams_catalog.writer) THEN
        INSERT INTO streams_catalog.writer (number, is_joining)
        SELECT coalesce(number, streams_catalog.writer_number(streams_catalog.global_name())),
               state IS NOT DISTINCT FROM 'JOINING'
        FROM streams_catalog.own_member() ON CONFLICT DO NOTHING;
        -- Columns may have other numbers after a restore.
        UPDATE streams_catalog.group_table SET shape = coalesce(streams_catalog.shape_of_table(relation), shape);
    END IF;
    -- The clock may have been set back.
    SELECT * INTO own FROM streams_catalog.writer
    WHERE next_report NOT BETWEEN now() AND now() + '2 s' FOR UPDATE SKIP LOCKED;
    IF NOT FOUND THEN
        RETURN (SELECT next_report FROM streams_catalog.writer);
    END IF;

    open := ARRAY(SELECT xid FROM streams_catalog.open_transactions());
    IF NOT own.older_transactions && open AND NOT own.is_joining THEN
        UPDATE streams_catalog.writer SET promise = next_promise, next_promise = floor, older_transactions = open;
    END IF;
    UPDATE streams_catalog.writer
    SET floor = streams_catalog.next_floor(floor), next_report = now() + '1 s',
        number = CASE WHEN number < 16 THEN number ELSE streams_catalog.writer_number(streams_catalog.global_name()) END
    RETURNING * INTO own;

    SELECT least(own.promise, min(coalesce(promise, 0))) AS horizon,
           least(own.promise, min(coalesce(horizon, 0)), min(coalesce(promise, 0))) AS everywhere
    INTO reached
    FROM unnest(streams_catalog.writers_applies()) AS apply_id
    LEFT JOIN streams_catalog.standing_report USING (apply_id);
    PERFORM streams_catalog.tell_writers(3, jsonb_build_object(
        'promise', own.promise, 'horizon', reached.horizon,
        'seen', coalesce(jsonb_object_agg(name, scn), '{}'), 'complete', jsonb_object_agg(name, complete_scn))::text)
    FROM streams_catalog.other_member JOIN streams_catalog.apply_position USING (apply_id);

    DELETE FROM streams_catalog.writer_report WHERE ctid = ANY (ARRAY(
        SELECT r.ctid FROM streams_catalog.writer_report r JOIN streams_catalog.standing_report s USING (apply_id)
        JOIN streams_catalog.newest_report n USING (apply_id)
        WHERE r.scn < n.scn AND r.scn IS DISTINCT FROM s.scn FOR UPDATE OF r SKIP LOCKED));
    PERFORM streams_catalog.tend_group() FROM streams_catalog.own_group;
    WITH purged AS (
        DELETE FROM streams_catalog.tombstone WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM streams_catalog.tombstone WHERE stamp <= reached.everywhere
            LIMIT most FOR UPDATE SKIP LOCKED))
        RETURNING 1)
    UPDATE streams_catalog.writer SET next_report = now() WHERE (SELECT count(*) FROM purged) = most;
    RETURN (SELECT next_report FROM streams_catalog.writer);
END
$$;
