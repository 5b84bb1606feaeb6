-- The comparison package, apart from converge. docs/internals/comparison.md has the details.
--
-- Two large tables must be compared while both are being written, without sending their rows. Each end hashes ranges of
-- keys, and only ranges whose hashes differ are split and at last listed. A row counts as different only if it stays so
-- after the streams have delivered all that they had.
--
-- It all runs in the caller's transaction, so an error or a crash leaves nothing. A call can fill the result tables
-- from empty, so the functions that scan them do not reuse plans.

-- Locks the comparison's row, so that it has one call at a time.
CREATE FUNCTION streams_catalog.own_comparison(argument text) RETURNS streams_catalog.comparison LANGUAGE plpgsql AS $$
DECLARE
    wanted text := streams_catalog.streams_name(streams_catalog.required(argument, 'comparison_name'));
    result streams_catalog.comparison;
BEGIN
    PERFORM streams_catalog.check_owns(owner, 'comparison ' || name)
    FROM streams_catalog.comparison WHERE name = wanted;
    SELECT * INTO result FROM streams_catalog.comparison WHERE name = wanted FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        RAISE undefined_object USING
            MESSAGE = format('comparison %s does not exist', wanted),
            HINT = 'The view dba_comparison lists those of this database.';
    END IF;
    RETURN result;
END
$$;

CREATE FUNCTION streams_catalog.find_scan(target streams_catalog.comparison, wanted bigint)
RETURNS streams_catalog.scan LANGUAGE plpgsql AS $$
DECLARE
    result streams_catalog.scan;
BEGIN
    PERFORM streams_catalog.required(wanted, 'scan_id');
    SELECT * INTO result FROM streams_catalog.scan WHERE comparison_id = target.comparison_id AND scan_id = wanted;
    IF NOT FOUND THEN
        RAISE undefined_object USING
            MESSAGE = format('comparison %s has no scan %s', target.name, wanted),
            HINT = 'Use the scan_id that compare returned, or one from dba_comparison_scan.';
    END IF;
    RETURN result;
END
$$;

CREATE FUNCTION streams_catalog.check_read_committed(reader text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
        RAISE invalid_transaction_state USING
            MESSAGE = format('%s must see rows as they change', reader),
            HINT = 'Call this in a transaction that is READ COMMITTED.';
    END IF;
END
$$;

CREATE FUNCTION streams_catalog.plan_scanning(target streams_catalog.comparison)
RETURNS streams_catalog.comparison_plan LANGUAGE plpgsql AS $$
BEGIN
    PERFORM streams_catalog.check_read_committed('comparison ' || target.name);
    RETURN streams_catalog.plan_comparison(target);
END
$$;

CREATE FUNCTION streams_catalog.check_between(number numeric, parameter text, low numeric, high numeric) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF streams_catalog.required(number, parameter) NOT BETWEEN low AND high THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('invalid %s %s', parameter, number), HINT = format('Use %s to %s.', low, high);
    END IF;
END
$$;

CREATE FUNCTION comparison.create_comparison(
    comparison_name text, schema_name text, object_name text, dblink_name text, index_schema_name text DEFAULT NULL,
    index_name text DEFAULT NULL, remote_schema_name text DEFAULT NULL, remote_object_name text DEFAULT NULL,
    comparison_mode text DEFAULT 'OBJECT', column_list text DEFAULT '*', scan_mode text DEFAULT 'FULL',
    scan_percent numeric DEFAULT NULL, null_value text DEFAULT 'ORA$STREAMS$NV', local_converge_tag bytea DEFAULT NULL,
    remote_converge_tag bytea DEFAULT NULL, max_num_buckets int DEFAULT 1000, min_rows_in_bucket int DEFAULT 10000)
RETURNS void LANGUAGE streams_admin AS $$
DECLARE
    made streams_catalog.comparison;
    key jsonb;
BEGIN
    made.name := streams_catalog.streams_name(streams_catalog.required(comparison_name, 'comparison_name'));
    made.owner := streams_catalog.caller();
    IF schema_name <> '' THEN
        made.schema_name := streams_catalog.identifier(schema_name, 'schema_name');
        made.object_name := streams_catalog.identifier(object_name, 'object_name');
    ELSE
        SELECT * INTO made.schema_name, made.object_name FROM streams_catalog.table_scope(object_name, 'object_name');
    END IF;
    made.link_name := streams_catalog.streams_name(streams_catalog.required(dblink_name, 'dblink_name'));
    made.remote_schema_name := CASE WHEN remote_schema_name <> ''
        THEN streams_catalog.identifier(remote_schema_name, 'remote_schema_name') ELSE made.schema_name END;
    made.remote_object_name := CASE WHEN remote_object_name <> ''
        THEN streams_catalog.identifier(remote_object_name, 'remote_object_name') ELSE made.object_name END;
    PERFORM streams_catalog.refuse_unsupported(comparison_mode !~* '^\s*(object)?\s*$', 'another comparison_mode');
    IF column_list !~ '^\s*\*?\s*$' THEN
        made.column_names := ARRAY(SELECT streams_catalog.identifier(typed, 'column_list')
                                   FROM unnest(streams_catalog.typed_columns(column_list)) AS typed);
    END IF;
    made.scan_mode := streams_catalog.choice(scan_mode, 'scan_mode', '{FULL,RANDOM,CYCLIC,CUSTOM}');
    IF made.scan_mode IN ('RANDOM', 'CYCLIC') THEN
        PERFORM streams_catalog.check_between(scan_percent, 'scan_percent', 0.01, 100);
        made.scan_percent := scan_percent;
    ELSE
        PERFORM streams_catalog.note_ignored(scan_percent IS NOT NULL, 'scan_percent', 'it is for RANDOM and CYCLIC');
    END IF;
    PERFORM streams_catalog.note_ignored(null_value <> 'ORA$STREAMS$NV', 'null_value', 'NULL differs from every value');
    made.local_converge_tag := streams_catalog.converge_tag(local_converge_tag, 'local_converge_tag');
    made.remote_converge_tag := streams_catalog.converge_tag(remote_converge_tag, 'remote_converge_tag');
    PERFORM streams_catalog.check_between(max_num_buckets, 'max_num_buckets', 2, 10000);
    PERFORM streams_catalog.check_between(min_rows_in_bucket, 'min_rows_in_bucket', 1, 100000);
    made.max_num_buckets := max_num_buckets;
    made.min_rows_in_bucket := min_rows_in_bucket;

    made.index_name := CASE WHEN index_name <> '' THEN streams_catalog.identifier(index_name, 'index_name') END;
    SELECT candidate INTO key
    FROM jsonb_array_elements(streams_catalog.receiver_describe_table(made.schema_name, made.object_name) -> 'keys')
        AS candidate
    WHERE coalesce(candidate ->> 'index' = made.index_name, true)
      AND CASE WHEN index_schema_name <> ''
               THEN streams_catalog.identifier(index_schema_name, 'index_schema_name') = made.schema_name ELSE true END;
    IF key IS NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format(
                'table %I.%I has no key%s', made.schema_name, made.object_name,
                ' in index ' || nullif(concat_ws('.', nullif(index_schema_name, ''), made.index_name), '')),
            HINT = 'A comparison needs a primary key, or a unique index on NOT NULL columns.';
    END IF;
    made.index_name := key ->> 'index';
    made.key_columns := ARRAY(SELECT jsonb_array_elements_text(key -> 'columns'));
    PERFORM streams_catalog.plan_comparison(made);

    made.comparison_id := nextval('streams_catalog.comparison_comparison_id_seq');
    made.last_update_time := now();
    INSERT INTO streams_catalog.comparison SELECT made.* ON CONFLICT DO NOTHING;
    IF NOT FOUND THEN
        RAISE duplicate_object USING
            MESSAGE = format('comparison %s already exists', made.name),
            HINT = 'Choose another name, or drop it with comparison.drop_comparison.';
    END IF;
END
$$;
COMMENT ON FUNCTION comparison.create_comparison IS 'Defines a comparison of a table with its copy beyond a link';

-- A limit as the sides print it. A time is read by the caller's time zone and date style.
CREATE FUNCTION streams_catalog.scan_limit(plan streams_catalog.comparison_plan, argument text) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    type text := ((plan.here).columns[1]).type;
    value text := nullif(argument, '');
BEGIN
    IF type IN ('date', 'timestamp without time zone', 'timestamp with time zone') THEN
        EXECUTE format('SELECT to_json(%L::%s) #>> ''{}''', value, type) INTO value;
    END IF;
    RETURN (streams_catalog.run_at_sides(plan, format('SELECT %L::%s::text', value, type), NULL)).here;
END
$$;

-- Narrows the root of a RANDOM or CYCLIC scan to its share of the local rows.
CREATE FUNCTION streams_catalog.choose_share(plan streams_catalog.comparison_plan, root streams_catalog.scan)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    settings streams_catalog.comparison := plan.comparison;
    piece record;
BEGIN
    root.local_rows := (streams_catalog.run_at_sides(plan, 'SELECT count(*) FROM ' || (plan.here).source, NULL)).here;
    root.remote_rows := 0;
    root.lower_key := settings.cycle_key;
    SELECT * INTO piece FROM streams_catalog.pieces_of(
        plan, ARRAY[root],
        jsonb_build_object(root.scan_id, greatest(1, ceil(root.local_rows * settings.scan_percent / 100))))
    ORDER BY CASE settings.scan_mode WHEN 'RANDOM' THEN random() ELSE place END LIMIT 1;
    UPDATE streams_catalog.scan SET lower_key = piece.lower_key, upper_key = piece.upper_key
    WHERE scan_id = root.scan_id;
    UPDATE streams_catalog.comparison SET cycle_key = piece.upper_key, last_update_time = now()
    WHERE comparison_id = settings.comparison_id AND scan_mode = 'CYCLIC';
END
$$;

CREATE FUNCTION comparison.compare(
    comparison_name text, min_value text DEFAULT NULL, max_value text DEFAULT NULL,
    perform_row_dif boolean DEFAULT false, OUT consistent boolean, OUT scan_id bigint)
SET plan_cache_mode = force_custom_plan LANGUAGE streams_admin AS $$
DECLARE
    target streams_catalog.comparison := streams_catalog.own_comparison(comparison_name);
    plan streams_catalog.comparison_plan := streams_catalog.plan_scanning(target);
    root streams_catalog.scan;
BEGIN
    PERFORM streams_catalog.required(perform_row_dif, 'perform_row_dif');
    IF (target.scan_mode = 'CUSTOM') <> (concat(min_value, max_value) <> '') THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('comparison %s has scan_mode %s', target.name, target.scan_mode),
            HINT = 'CUSTOM needs min_value or max_value, and the other modes take neither.';
    END IF;
    INSERT INTO streams_catalog.scan (comparison_id, min_value, max_value, step)
    VALUES (target.comparison_id, streams_catalog.scan_limit(plan, min_value),
            streams_catalog.scan_limit(plan, max_value), 'HASH')
    RETURNING * INTO root;
    IF target.scan_percent IS NOT NULL THEN
        PERFORM streams_catalog.choose_share(plan, root);
    END IF;
    PERFORM streams_catalog.descend(plan);
    PERFORM streams_catalog.list_rows(plan);
    PERFORM streams_catalog.settle_rows(plan, must_drain => false);
    consistent := streams_catalog.sum_up(root, perform_row_dif);
    scan_id := root.scan_id;
END
$$;
COMMENT ON FUNCTION comparison.compare IS
    'Compares the two tables, and returns whether they agree and the new scan''s id';

CREATE FUNCTION comparison.recheck(comparison_name text, scan_id bigint, perform_row_dif boolean DEFAULT false)
RETURNS boolean SET plan_cache_mode = force_custom_plan LANGUAGE streams_admin AS $$
DECLARE
    target streams_catalog.comparison := streams_catalog.own_comparison(comparison_name);
    top streams_catalog.scan := streams_catalog.find_scan(target, scan_id);
BEGIN
    PERFORM streams_catalog.required(perform_row_dif, 'perform_row_dif');
    PERFORM streams_catalog.rescan(streams_catalog.plan_scanning(target), top, must_drain => false);
    RETURN streams_catalog.sum_up(top, perform_row_dif);
END
$$;
COMMENT ON FUNCTION comparison.recheck IS
    'Compares again the ranges that differed in a scan, and returns whether they agree';

CREATE FUNCTION comparison.purge_comparison(
    comparison_name text, scan_id bigint DEFAULT NULL, purge_time timestamptz DEFAULT NULL)
RETURNS void LANGUAGE streams_admin AS $$
DECLARE
    target streams_catalog.comparison := streams_catalog.own_comparison(comparison_name);
BEGIN
    IF scan_id IS NOT NULL AND (streams_catalog.find_scan(target, scan_id)).ancestors <> '{}' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('scan %s of comparison %s is part of another', scan_id, target.name),
            HINT = 'Name its root_scan_id.';
    END IF;
    DELETE FROM streams_catalog.scan AS part USING streams_catalog.scan AS root
    WHERE part.comparison_id = target.comparison_id AND root.scan_id = coalesce(part.ancestors[1], part.scan_id)
      AND coalesce(root.scan_id = purge_comparison.scan_id, true)
      AND coalesce(root.last_update_time < purge_time, true);
END
$$;
COMMENT ON FUNCTION comparison.purge_comparison IS
    'Deletes a comparison''s results: all, one scan''s, or those before a time';

CREATE FUNCTION comparison.drop_comparison(comparison_name text) RETURNS void LANGUAGE streams_admin AS $$
DECLARE
    target streams_catalog.comparison := streams_catalog.own_comparison(comparison_name);
BEGIN
    DELETE FROM streams_catalog.comparison WHERE comparison_id = target.comparison_id;
END
$$;
COMMENT ON FUNCTION comparison.drop_comparison IS 'Drops a comparison with its results';
