-- Finding the differences. Ranges are hashed, split where they differ, and at last listed row by row. A row that
-- differs in the lists is only in doubt, until the streams have delivered what they held and it has stood still.

-- The scans for the next pair of statements: of one depth, in the keys' order, and few enough for memory. Where an
-- index serves, they also lie in few stretches; where none does, each statement reads the whole table anyway.
CREATE FUNCTION streams_catalog.next_scans(plan streams_catalog.comparison_plan, wanted_step text)
RETURNS streams_catalog.scan[] LANGUAGE sql AS $$
    WITH waiting AS (
        SELECT scan, scan_id, cardinality(ancestors) AS depth,
               CASE step WHEN 'LIST' THEN (local_rows + remote_rows) / 200000.0
                         WHEN 'SPLIT' THEN (plan.comparison).max_num_buckets / 100000.0 ELSE 0 END AS share,
               lower_key <> lag(upper_key) OVER (ORDER BY scan_id) AS begins_stretch
        FROM (SELECT * FROM streams_catalog.scan WHERE comparison_id = (plan.comparison).comparison_id
                AND step = wanted_step ORDER BY scan_id LIMIT 1000) AS scan
    ), summed AS (
        SELECT *, first_value(depth) OVER so_far AS first_depth, sum(share) OVER so_far - share AS share_before,
               count(*) FILTER (WHERE begins_stretch) OVER so_far AS gaps
        FROM waiting WINDOW so_far AS (ORDER BY scan_id))
    SELECT array_agg(whole ORDER BY scan_id) FROM summed JOIN streams_catalog.scan AS whole USING (scan_id)
    WHERE depth = first_depth AND share_before < 1 AND (gaps < 16 OR NOT streams_catalog.is_indexed(plan.here))
$$;

-- Counts the scans' rows at both sides, and returns the ids of those whose rows differ.
CREATE FUNCTION streams_catalog.hash_scans(plan streams_catalog.comparison_plan, scans streams_catalog.scan[])
RETURNS bigint[] LANGUAGE sql AS $$
    WITH answer AS MATERIALIZED (
        SELECT * FROM streams_catalog.run_plan(plan, streams_catalog.digests_sql(plan.here, scans),
                                               streams_catalog.digests_sql(plan.there, scans))
    ), mine AS (SELECT (d ->> 0)::bigint AS scan_id, d ->> 1 AS rows, d ->> 2 AS hash
                FROM answer, json_array_elements(here) AS d
    ), theirs AS (SELECT (d ->> 0)::bigint AS scan_id, d ->> 1 AS rows, d ->> 2 AS hash
                  FROM answer, json_array_elements(there) AS d
    ), counted AS (
        UPDATE streams_catalog.scan
        SET local_rows = coalesce(mine.rows::bigint, 0), remote_rows = coalesce(theirs.rows::bigint, 0), step = NULL
        FROM unnest(scans) AS hashed LEFT JOIN mine USING (scan_id) LEFT JOIN theirs USING (scan_id)
        WHERE scan.scan_id = hashed.scan_id
        RETURNING scan.scan_id, (mine.rows, mine.hash) IS DISTINCT FROM (theirs.rows, theirs.hash) AS differs)
    SELECT ARRAY(SELECT scan_id FROM counted WHERE differs)
$$;

-- The pieces of scans, cut by the side that has more rows in each. `sizes` has the rows of a piece, by scan.
CREATE FUNCTION streams_catalog.pieces_of(
    plan streams_catalog.comparison_plan, scans streams_catalog.scan[], sizes jsonb)
RETURNS TABLE (scan_id bigint, place bigint, lower_key text[], upper_key text[]) LANGUAGE sql AS $$
    WITH cut AS MATERIALIZED (
        SELECT (item ->> 0)::bigint AS scan_id, place, ARRAY(SELECT json_array_elements_text(item -> 1)) AS key
        FROM streams_catalog.run_plan(
            plan,
            streams_catalog.cuts_sql(
                plan.here, ARRAY(SELECT s FROM unnest(scans) s WHERE local_rows >= remote_rows), sizes),
            streams_catalog.cuts_sql(
                plan.there, ARRAY(SELECT s FROM unnest(scans) s WHERE local_rows < remote_rows), sizes)),
        LATERAL (SELECT * FROM json_array_elements(here) WITH ORDINALITY
                 UNION ALL SELECT * FROM json_array_elements(there) WITH ORDINALITY) AS found (item, place))
    SELECT scan_id, place, key, lead(key, 1, upper_key) OVER (PARTITION BY scan_id ORDER BY place)
    FROM (TABLE cut UNION ALL SELECT scan_id, 0, lower_key FROM unnest(scans)) AS start
    JOIN unnest(scans) USING (scan_id)
$$;

-- Goes down from the scans that wait to be hashed, and leaves the smallest ranges that differ waiting to be listed.
CREATE FUNCTION streams_catalog.descend(plan streams_catalog.comparison_plan) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    settings streams_catalog.comparison := plan.comparison;
    scans streams_catalog.scan[];
    differing bigint[];
BEGIN
    WHILE EXISTS (SELECT FROM streams_catalog.scan WHERE comparison_id = settings.comparison_id AND step = 'HASH') LOOP
        LOOP
            scans := streams_catalog.next_scans(plan, 'HASH');
            EXIT WHEN scans IS NULL;
            differing := streams_catalog.hash_scans(plan, scans);
            DELETE FROM streams_catalog.scan
            WHERE scan_id IN (SELECT scan_id FROM unnest(scans)) AND scan_id <> ALL (differing) AND ancestors <> '{}';
            -- The limit on depth is for a range that writers fill as fast as we split it.
            UPDATE streams_catalog.scan
            SET (is_leaf, step) = (
                SELECT is_small, CASE WHEN is_small THEN 'LIST' ELSE 'SPLIT' END
                FROM (SELECT greatest(local_rows, remote_rows) <= settings.min_rows_in_bucket
                             OR cardinality(ancestors) >= 100) AS size (is_small))
            WHERE scan_id = ANY (differing);
        END LOOP;
        LOOP
            scans := streams_catalog.next_scans(plan, 'SPLIT');
            EXIT WHEN scans IS NULL;
            INSERT INTO streams_catalog.scan
                (comparison_id, ancestors, lower_key, upper_key, min_value, max_value, step)
            SELECT comparison_id, ancestors || scan_id, piece.lower_key, piece.upper_key, min_value, max_value, 'HASH'
            FROM streams_catalog.pieces_of(plan, scans, (
                SELECT jsonb_object_agg(scan_id, greatest(settings.min_rows_in_bucket, ceil(
                    greatest(local_rows, remote_rows)::numeric / settings.max_num_buckets)))
                FROM unnest(scans))) AS piece
            JOIN unnest(scans) USING (scan_id)
            ORDER BY scan_id, place;
            UPDATE streams_catalog.scan SET step = NULL WHERE scan_id IN (SELECT scan_id FROM unnest(scans));
        END LOOP;
    END LOOP;
END
$$;

-- Lists the rows of the scans whose step is LIST, and marks those that differ as in doubt.
CREATE FUNCTION streams_catalog.list_rows(plan streams_catalog.comparison_plan) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    scans streams_catalog.scan[];
BEGIN
    LOOP
        scans := streams_catalog.next_scans(plan, 'LIST');
        EXIT WHEN scans IS NULL;
        WITH answer AS MATERIALIZED (
            SELECT * FROM streams_catalog.run_plan(plan, streams_catalog.listing_sql(plan.here, scans),
                                                   streams_catalog.listing_sql(plan.there, scans))
        ), seen AS (
            SELECT s, k, h, NULL::bigint AS known_id
            FROM answer, json_to_recordset(here) AS r (s bigint, k text[], h text)
            UNION ALL
            SELECT s, k, h, NULL FROM answer, json_to_recordset(there) AS r (s bigint, k text[], h text)
            UNION ALL
            SELECT scan_id, key, NULL, row_id FROM streams_catalog.row_dif JOIN unnest(scans) USING (scan_id)
        ), differing AS (
            SELECT s, k, min(known_id) AS known_id FROM seen
            WHERE s IN (SELECT scan_id FROM unnest(scans))
            GROUP BY s, k HAVING count(h) = 1 OR min(h) <> max(h)
        ), again AS (
            UPDATE streams_catalog.row_dif SET is_in_doubt = true FROM differing WHERE row_id = known_id)
        INSERT INTO streams_catalog.row_dif (scan_id, key) SELECT s, k FROM differing WHERE known_id IS NULL;
        UPDATE streams_catalog.scan SET step = NULL WHERE scan_id IN (SELECT scan_id FROM unnest(scans));
    END LOOP;
END
$$;

-- Reads the rows in doubt again at both sides. A row is equal if one side now has what the other has, or had at the
-- last look. With `is_drained` the streams have been emptied since that look, so a row that has changed at neither side
-- really differs.
CREATE FUNCTION streams_catalog.look_again(plan streams_catalog.comparison_plan, is_drained boolean) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    last_id bigint := 0;
    ids bigint[];
    wanted json;
BEGIN
    LOOP
        SELECT array_agg(row_id), json_agg(r), max(row_id) INTO ids, wanted, last_id
        FROM (SELECT row_id, key FROM streams_catalog.row_dif WHERE is_in_doubt AND row_id > last_id
              ORDER BY row_id LIMIT 10000) AS r;
        EXIT WHEN ids IS NULL;
        WITH answer AS MATERIALIZED (
            SELECT * FROM streams_catalog.run_plan(plan, streams_catalog.versions_sql(plan.here, wanted),
                                                   streams_catalog.versions_sql(plan.there, wanted))
        ), seen AS (
            SELECT row_id, min(version) FILTER (WHERE is_local) AS mine,
                   min(version) FILTER (WHERE NOT is_local) AS theirs
            FROM (SELECT r.*, true FROM answer, json_to_recordset(here) AS r (row_id bigint, version text[])
                  UNION ALL
                  SELECT r.*, false FROM answer, json_to_recordset(there) AS r (row_id bigint, version text[])
                  UNION ALL
                  SELECT unnest(ids), NULL, NULL) AS found (row_id, version, is_local)
            GROUP BY row_id)
        UPDATE streams_catalog.row_dif
        SET (is_in_doubt, status, local_changes, remote_changes) = (
                SELECT NOT is_equal AND (NOT is_drained OR has_mine_changed OR has_theirs_changed),
                       CASE WHEN is_equal THEN CASE WHEN status IS NOT NULL THEN 'SUC' END
                            WHEN is_drained AND NOT has_mine_changed AND NOT has_theirs_changed THEN 'DIF'
                            ELSE status END,
                       CASE WHEN is_drained THEN local_changes + has_mine_changed::int ELSE 0 END,
                       CASE WHEN is_drained THEN remote_changes + has_theirs_changed::int ELSE 0 END
                FROM (SELECT mine[1] IS NOT DISTINCT FROM theirs[1]
                             OR is_drained AND (theirs[1] IS NOT DISTINCT FROM local_version[1]
                                                OR mine[1] IS NOT DISTINCT FROM remote_version[1]),
                             mine IS DISTINCT FROM local_version, theirs IS DISTINCT FROM remote_version)
                    AS facts (is_equal, has_mine_changed, has_theirs_changed)),
            local_version = mine, remote_version = theirs, last_update_time = clock_timestamp()
        FROM seen WHERE row_dif.row_id = seen.row_id AND row_dif.row_id = ANY (ids);
    END LOOP;
END
$$;

-- Decides every row that is in doubt. They all belong to this call, since no call commits a row in that state.
CREATE FUNCTION streams_catalog.settle_rows(plan streams_catalog.comparison_plan, must_drain boolean) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    rounds CONSTANT int := 3;
    streams record;
    obstacle text;
    restless bigint;
BEGIN
    PERFORM streams_catalog.look_again(plan, is_drained => false);
    FOR round IN 1..rounds LOOP
        EXIT WHEN NOT EXISTS (SELECT FROM streams_catalog.row_dif WHERE is_in_doubt);
        streams := streams_catalog.drain_streams(plan);
        obstacle := (SELECT min(state) FROM unnest(ARRAY[streams.outward, streams.inward]) AS state
                     WHERE state NOT IN ('DRAINED', 'NONE'));
        IF obstacle IS NOT NULL AND must_drain THEN
            RAISE object_not_in_prerequisite_state USING
                MESSAGE = format('cannot converge while a stream holds changes back: %s', obstacle),
                HINT = 'They would conflict with the repair. Start what is stopped, and execute or delete the errors.';
        ELSIF obstacle IS NOT NULL THEN
            RAISE WARNING 'changes that a stream holds back count as differences: %', obstacle;
        END IF;
        IF obstacle IS NOT NULL OR 'DRAINED' NOT IN (streams.outward, streams.inward) THEN
            UPDATE streams_catalog.row_dif SET status = 'DIF', is_in_doubt = false WHERE is_in_doubt;
        END IF;
        PERFORM streams_catalog.look_again(plan, is_drained => true);
    END LOOP;
    -- Changes that never reach the other side are not in flight.
    UPDATE streams_catalog.row_dif SET status = 'DIF', is_in_doubt = false
    WHERE is_in_doubt AND 0 IN (local_changes, remote_changes);
    UPDATE streams_catalog.row_dif SET is_in_doubt = false WHERE is_in_doubt;
    GET DIAGNOSTICS restless = ROW_COUNT;
    IF restless > 0 THEN
        RAISE NOTICE 'rows that kept changing at both ends, and were not compared: %', restless;
    END IF;
END
$$;

-- A scan and all below it.
CREATE FUNCTION streams_catalog.scans_under(top streams_catalog.scan) RETURNS SETOF streams_catalog.scan
STABLE LANGUAGE sql AS $$
    SELECT * FROM streams_catalog.scan
    WHERE comparison_id = top.comparison_id AND top.scan_id = ANY (ancestors || scan_id)
$$;

-- Brings the counts and statuses up to date after work on a scan, and returns whether it is free of differences.
CREATE FUNCTION streams_catalog.sum_up(top streams_catalog.scan, keeps_rows boolean) RETURNS boolean LANGUAGE sql AS $$
    UPDATE streams_catalog.scan
    SET current_dif_count = (SELECT count(*) FROM streams_catalog.row_dif
                             WHERE scan_id = scan.scan_id AND status = 'DIF'),
        status = CASE WHEN keeps_rows OR status = 'ROW DIF' THEN 'ROW DIF' ELSE 'FINAL BUCKET DIF' END
    WHERE scan_id IN (SELECT scan_id FROM streams_catalog.scans_under(top)
                      WHERE is_leaf AND status IS DISTINCT FROM 'SUC');

    DELETE FROM streams_catalog.row_dif USING streams_catalog.scans_under(top) AS leaf
    WHERE row_dif.scan_id = leaf.scan_id AND (row_dif.status IS NULL OR leaf.status = 'FINAL BUCKET DIF');

    UPDATE streams_catalog.scan
    SET current_dif_count = total, initial_dif_count = coalesce(initial_dif_count, total),
        status = CASE WHEN total = 0 THEN 'SUC' WHEN is_leaf THEN status ELSE 'BUCKET DIF' END,
        last_update_time = clock_timestamp()
    FROM (SELECT holder_id, coalesce(sum(current_dif_count) FILTER (WHERE is_leaf), 0) AS total
          FROM streams_catalog.scan, unnest(ancestors || scan_id) AS holder_id
          WHERE comparison_id = top.comparison_id
            AND coalesce(ancestors[1], scan_id) = coalesce(top.ancestors[1], top.scan_id)
          GROUP BY holder_id) AS summed
    WHERE scan_id = holder_id AND (top.scan_id = ANY (ancestors || scan_id) OR scan_id = ANY (top.ancestors));

    -- Ranges in which rows were only in flight.
    DELETE FROM streams_catalog.scan
    WHERE comparison_id = top.comparison_id AND top.scan_id = ANY (ancestors) AND initial_dif_count = 0;

    SELECT status = 'SUC' FROM streams_catalog.scan WHERE scan_id = top.scan_id;
$$;

-- Compares again the ranges under a scan that still differed.
CREATE FUNCTION streams_catalog.rescan(
    plan streams_catalog.comparison_plan, top streams_catalog.scan, must_drain boolean)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    scans streams_catalog.scan[];
    differing bigint[];
BEGIN
    UPDATE streams_catalog.scan SET step = 'HASH'
    WHERE scan_id IN (SELECT scan_id FROM streams_catalog.scans_under(top) WHERE is_leaf AND status <> 'SUC');
    LOOP
        scans := streams_catalog.next_scans(plan, 'HASH');
        EXIT WHEN scans IS NULL;
        differing := streams_catalog.hash_scans(plan, scans);
        UPDATE streams_catalog.scan SET step = 'LIST' WHERE scan_id = ANY (differing);
        UPDATE streams_catalog.row_dif SET is_in_doubt = true
        WHERE scan_id IN (SELECT scan_id FROM unnest(scans)) AND status = 'DIF';
    END LOOP;
    PERFORM streams_catalog.list_rows(plan);
    PERFORM streams_catalog.settle_rows(plan, must_drain);
END
$$;
