-- Repairing the rows that differ. A row is written only if it is, at both sides, still the version that was found to
-- differ when the streams were empty. So no change that is on its way can meet a repair.

-- Copies a bounded set of rows from the winner to the loser, and returns the loser's [deleted, merged].
CREATE FUNCTION streams_catalog.repair_rows(
    plan streams_catalog.comparison_plan, ids bigint[], local_wins boolean, tag bytea)
RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    wanted json;
    contents json;
BEGIN
    SELECT json_agg(r) INTO wanted
    FROM (SELECT row_id, key, CASE WHEN local_wins THEN local_version ELSE remote_version END AS version
          FROM streams_catalog.row_dif WHERE row_id = ANY (ids)) AS r;
    SELECT coalesce(here, there) INTO contents FROM streams_catalog.run_plan(
        plan, CASE WHEN local_wins THEN streams_catalog.contents_sql(plan.here, wanted) END,
        CASE WHEN NOT local_wins THEN streams_catalog.contents_sql(plan.there, wanted) END);
    SELECT json_agg(r) INTO wanted
    FROM (SELECT key, CASE WHEN local_wins THEN remote_version ELSE local_version END AS version, texts
          FROM json_to_recordset(contents) AS won (row_id bigint, texts text[])
          JOIN streams_catalog.row_dif USING (row_id) WHERE row_id = ANY (ids)) AS r;
    RETURN (SELECT coalesce(here, there) FROM streams_catalog.run_at_sides(
        plan, CASE WHEN NOT local_wins THEN streams_catalog.repair_sql(plan.here, wanted) END,
        CASE WHEN local_wins THEN streams_catalog.repair_sql(plan.there, wanted) END,
        CASE WHEN local_wins AND (plan.there).is_bare THEN '' ELSE tag END));
END
$$;

CREATE FUNCTION streams_catalog.repair_scan(
    plan streams_catalog.comparison_plan, top streams_catalog.scan, local_wins boolean, tag bytea,
    OUT deleted bigint, OUT merged bigint)
LANGUAGE plpgsql AS $$
DECLARE
    ids bigint[];
    counts json;
BEGIN
    deleted := 0;
    merged := 0;
    -- Deletes, then updates, then inserts: each may free a unique value for the next. A set has about 4 MB.
    FOR ids IN
        SELECT array_agg(row_id) FROM (
            SELECT row_id, sum(coalesce(winner[4]::bigint, 0) + 1000)
                OVER (ORDER BY winner IS NOT NULL, loser IS NULL, row_id) AS bytes
            FROM streams_catalog.row_dif JOIN streams_catalog.scans_under(top) USING (scan_id),
            LATERAL (SELECT CASE WHEN local_wins THEN local_version ELSE remote_version END,
                            CASE WHEN local_wins THEN remote_version ELSE local_version END) AS sides (winner, loser)
            WHERE row_dif.status = 'DIF') AS sized
        GROUP BY floor(bytes / 4000000) ORDER BY floor(bytes / 4000000)
    LOOP
        counts := streams_catalog.repair_rows(plan, ids, local_wins, tag);
        deleted := deleted + (counts ->> 0)::bigint;
        merged := merged + (counts ->> 1)::bigint;
        UPDATE streams_catalog.row_dif SET is_in_doubt = true WHERE row_id = ANY (ids);
        PERFORM streams_catalog.look_again(plan, is_drained => false);
        UPDATE streams_catalog.row_dif SET is_in_doubt = false WHERE is_in_doubt;
    END LOOP;
END
$$;

CREATE FUNCTION streams_catalog.converge_tag(tag bytea, parameter text) RETURNS bytea LANGUAGE plpgsql AS $$
BEGIN
    IF length(tag) > 2000 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%s is too long', parameter), HINT = 'A tag has at most 2000 bytes.';
    END IF;
    RETURN nullif(tag, '');
END
$$;

-- Refuses a repair that a capture at the losing side would send to the winner.
CREATE FUNCTION streams_catalog.check_stays_local(plan streams_catalog.comparison_plan, local_wins boolean)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    loser streams_catalog.side := CASE WHEN local_wins THEN plan.there ELSE plan.here END;
BEGIN
    IF loser.captures_tagged AND (SELECT CASE WHEN local_wins THEN inward ELSE outward END <> 'NONE'
                                  FROM streams_catalog.drain_streams(plan)) THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('a capture at %s takes tagged changes of table %s, and could send the repair back',
                             loser.database, loser.table_name),
            HINT = format('Pass as %s_converge_tag a tag that the rules of that stream keep out.',
                          CASE WHEN local_wins THEN 'remote' ELSE 'local' END);
    END IF;
END
$$;

CREATE FUNCTION comparison.converge(
    comparison_name text, scan_id bigint, converge_options text DEFAULT 'LOCAL', perform_commit boolean DEFAULT true,
    local_converge_tag bytea DEFAULT NULL, remote_converge_tag bytea DEFAULT NULL,
    OUT loc_rows_merged bigint, OUT rmt_rows_merged bigint, OUT loc_rows_deleted bigint, OUT rmt_rows_deleted bigint)
SET plan_cache_mode = force_custom_plan LANGUAGE streams_admin AS $$
DECLARE
    local_wins boolean := streams_catalog.choice(converge_options, 'converge_options', '{LOCAL,REMOTE}') = 'LOCAL';
    target streams_catalog.comparison := streams_catalog.own_comparison(comparison_name);
    top streams_catalog.scan := streams_catalog.find_scan(target, scan_id);
    local_tag bytea := streams_catalog.converge_tag(local_converge_tag, 'local_converge_tag');
    remote_tag bytea := streams_catalog.converge_tag(remote_converge_tag, 'remote_converge_tag');
    tag bytea := CASE WHEN local_wins THEN coalesce(remote_tag, target.remote_converge_tag)
                      ELSE coalesce(local_tag, target.local_converge_tag) END;
    plan streams_catalog.comparison_plan;
    done record;
BEGIN
    PERFORM streams_catalog.refuse_unsupported(
        local_wins AND perform_commit IS FALSE, 'leaving the repair of the remote table uncommitted');
    plan := streams_catalog.plan_scanning(target);
    IF local_wins AND EXISTS (SELECT FROM streams_catalog.downstream
                              WHERE target.link_name IN (link_name, primary_link_name)) THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('a downstream capture reads %s, and would send the repair back', target.link_name),
            HINT = 'Pass converge_options => ''REMOTE'' to repair this database instead.';
    ELSIF tag IS NULL THEN
        PERFORM streams_catalog.check_stays_local(plan, local_wins);
    END IF;
    PERFORM streams_catalog.rescan(plan, top, must_drain => true);
    done := streams_catalog.repair_scan(plan, top, local_wins, coalesce(tag, '\x00'));
    IF NOT streams_catalog.sum_up(top, keeps_rows => true) THEN
        RAISE WARNING 'some rows of comparison % still differ', target.name USING
            HINT = 'They changed meanwhile, or a trigger or a generated column keeps them apart. '
                   'See dba_comparison_row_dif.';
    END IF;
    loc_rows_merged := CASE WHEN local_wins THEN 0 ELSE done.merged END;
    loc_rows_deleted := CASE WHEN local_wins THEN 0 ELSE done.deleted END;
    rmt_rows_merged := done.merged - loc_rows_merged;
    rmt_rows_deleted := done.deleted - loc_rows_deleted;
END
$$;
COMMENT ON FUNCTION comparison.converge IS
    'Makes the rows that differ in a scan equal to those of the side that wins, LOCAL or REMOTE';
