-- Comparing the rows of many tables, with no comparison defined for them.
--
-- One statement at each end digests dozens of tables, which the server can scan in parallel. A table whose digests
-- differ goes through the descent of scans.sql, which tells rows in flight from those that differ. Each step runs in a
-- subtransaction that is rolled back, so no scan is stored and no table stays locked.

CREATE FUNCTION streams_catalog.read_obstacle(relation oid) RETURNS text STABLE LANGUAGE plpgsql AS $$
DECLARE
    me regrole := streams_catalog.caller();
BEGIN
    RETURN (SELECT CASE
        WHEN NOT (has_table_privilege(me, c.oid, 'SELECT') AND has_schema_privilege(me, relnamespace, 'USAGE'))
            THEN format('role %s may not read it', me)
        WHEN relrowsecurity AND NOT (rolsuper OR rolbypassrls)
            AND (relforcerowsecurity OR NOT pg_has_role(me, relowner, 'USAGE'))
            THEN format('row security hides rows from role %s', me) END
        FROM pg_class c, pg_roles r WHERE c.oid = relation AND r.oid = me);
END
$$;

-- At the destination: what receiver_describe_table says of each table, or why it cannot.
CREATE FUNCTION streams_catalog.receiver_describe_tables(source text, names jsonb) RETURNS jsonb
LANGUAGE streams_admin AS $$
DECLARE
    name streams_catalog.scope;
    relation regclass;
    answers jsonb[] := '{}';
BEGIN
    FOREACH name IN ARRAY streams_catalog.scopes_from(names) LOOP
        BEGIN
            answers := answers || (streams_catalog.receiver_describe_table(name.schema_name, name.object_name));
            relation := streams_catalog.scope_name(name);
            answers[cardinality(answers)] := answers[cardinality(answers)] || jsonb_build_object(
                'obstacle', streams_catalog.read_obstacle(relation) || ' at the destination',
                'is_shared', EXISTS (SELECT FROM streams_catalog.other_writers(source, relation, counts_own => false)));
        EXCEPTION
            WHEN undefined_table THEN
                answers := answers || jsonb_build_object('is_missing', true, 'obstacle',
                                                         SQLERRM || ' at the destination');
            WHEN insufficient_privilege THEN
                answers := answers || jsonb_build_object('obstacle', SQLERRM || ' at the destination');
        END;
    END LOOP;
    RETURN to_jsonb(answers);
END
$$;

-- At the source: the same, and more. Null for a table that is gone.
CREATE FUNCTION streams_catalog.describe_source_tables(relations oid[]) RETURNS jsonb LANGUAGE sql AS $$
    SELECT jsonb_agg(CASE WHEN object_name IS NOT NULL THEN jsonb_build_object(
               'name', id::regclass::text, 'root', coalesce(pg_partition_root(id), id)::regclass::text,
               'filter', streams_catalog.configuration_filter(id), 'obstacle', obstacle)
           || CASE WHEN obstacle IS NULL THEN streams_catalog.receiver_describe_table(schema_name, object_name)
                   ELSE '{}' END END ORDER BY place)
    FROM unnest(relations) WITH ORDINALITY AS listed (id, place), streams_catalog.scope_of(id),
         streams_catalog.read_obstacle(id) AS obstacle
$$;

-- A table with no key is compared as one whose key is the hash of a whole row, and whose value is how often that
-- occurs.
CREATE FUNCTION streams_catalog.as_counted_rows(side streams_catalog.side) RETURNS streams_catalog.side
STABLE LANGUAGE plpgsql AS $$
BEGIN
    side.source := format(
        '(SELECT %s AS hash, count(*) AS copies, sum(hashtextextended(t.xmin::text, 0)) AS xmin, max(t.ctid) AS ctid '
        'FROM %s GROUP BY 1) AS t', streams_catalog.hash_sql(side), side.source);
    side.columns := ARRAY[('hash', 'text', false, false, 't.hash', NULL, NULL),
                          ('copies', 'bigint', false, false, 't.copies::text', NULL,
                           NULL)]::streams_catalog.side_column[];
    side.key_length := 1;
    RETURN side;
END
$$;

CREATE TYPE streams_catalog.table_pair AS (
    -- At the source, the table and the one that it is copied with.
    name text, root text,
    -- With a key_length of 0 if the ends share no key.
    here streams_catalog.side, there streams_catalog.side,
    -- Whether the destination may have rows that are not the stream's, and that its side does not leave out.
    has_foreign_rows boolean,
    obstacle text);

-- The rows that a shape's filters let through, at both ends. `there` is NULL if the destination cannot tell them, and
-- `here` too if the source cannot.
CREATE FUNCTION streams_catalog.shape_conditions(relation oid, shape jsonb, OUT here text, OUT there text)
LANGUAGE sql AS $$
    WITH choice AS MATERIALIZED (
        SELECT stage, filter, streams_catalog.source_condition(filter, relation,
            shape -> 'own_filters' @> jsonb_build_array(choices)) AS mine
        FROM jsonb_array_elements(shape -> 'filters') WITH ORDINALITY AS stages (choices, stage),
             jsonb_array_elements(choices) AS filter
    ), both_ends AS (
        SELECT stage, mine, CASE WHEN filter ->> 'calls_as' IS NULL THEN streams_catalog.with_columns(
            filter ->> 'condition', ARRAY(
                SELECT (SELECT min(key) FROM jsonb_each_text(shape -> 'columns') WHERE value = name)
                FROM jsonb_array_elements_text(filter -> 'columns') AS name)) END AS theirs
        FROM choice
    ), stage AS (
        SELECT CASE WHEN count(mine) = count(*) THEN '((' || string_agg(mine, ') OR (') || '))' END AS mine,
               CASE WHEN count(theirs) = count(*) THEN '((' || string_agg(theirs, ') OR (') || '))' END AS theirs
        FROM both_ends GROUP BY stage)
    SELECT CASE WHEN count(mine) = count(*) THEN coalesce(string_agg(mine, ' AND '), 'true') END,
           CASE WHEN count(theirs) = count(*) THEN coalesce(string_agg(theirs, ' AND '), 'true') END
    FROM stage
$$;

CREATE FUNCTION streams_catalog.narrowed(side streams_catalog.side, columns text, condition text)
RETURNS streams_catalog.side IMMUTABLE LANGUAGE plpgsql AS $$
BEGIN
    side.source := format('(SELECT %s FROM %s WHERE %s) AS t', concat_ws(', ', 'xmin, ctid', columns),
                          side.source, condition);
    RETURN side;
END
$$;

-- `near` describes the source's table, and `far` the one that the shape ends in.
CREATE FUNCTION streams_catalog.pair_tables(near jsonb, shape jsonb, far jsonb) RETURNS streams_catalog.table_pair
LANGUAGE plpgsql AS $$
DECLARE
    name text := near ->> 'name';
    far_name text := format('%I.%I', shape ->> 'schema_name', shape ->> 'object_name');
    -- For a table of a downstream capture's source, its namesake here stands in.
    conditions record := streams_catalog.shape_conditions(
        CASE WHEN shape -> 'filters' <> '[]' THEN to_regclass(name) END, shape);
    filter text := near ->> 'filter';
    pair streams_catalog.table_pair := (
        name, near ->> 'root', NULL, NULL, false,
        coalesce(far ->> 'obstacle', shape ->> 'obstacle', near ->> 'obstacle'));
    names text[];
    key text[];
BEGIN
    IF pair.obstacle IS NULL AND conditions.here IS NULL THEN
        pair.obstacle := 'its subset calls another role''s function, or tests a column that a rule adds';
    END IF;
    IF pair.obstacle IS NOT NULL THEN
        RETURN pair;
    END IF;

    -- From here on, columns go by the destination's names.
    names := ARRAY(SELECT c.key FROM jsonb_each_text(shape -> 'columns') AS c
                   WHERE far -> 'columns' ? c.key AND near -> 'columns' ? value ORDER BY 1);
    SELECT mapped INTO key
    FROM jsonb_array_elements(near -> 'keys') AS candidate, LATERAL (SELECT ARRAY(
        SELECT (SELECT min(n) FROM unnest(names) AS n WHERE shape -> 'columns' ->> n = own)
        FROM jsonb_array_elements_text(candidate -> 'columns') AS own)) AS m (mapped)
    WHERE array_position(mapped, NULL) IS NULL AND EXISTS (
        SELECT FROM jsonb_array_elements(far -> 'keys') AS other
        WHERE to_jsonb(mapped || ARRAY(SELECT jsonb_object_keys(shape -> 'constants'))) @> (other -> 'columns'));
    key := coalesce(key, '{}');
    names := key || ARRAY(SELECT n FROM unnest(names) AS n WHERE n <> ALL (key));
    near := jsonb_set(near, '{columns}', (
        SELECT coalesce(jsonb_object_agg(n, near -> 'columns' -> (shape -> 'columns' ->> n)), '{}')
        FROM unnest(names) AS n));

    pair.here := streams_catalog.narrowed(
        streams_catalog.make_side(name, near, far, names, cardinality(key)),
        (SELECT string_agg(format('%I AS %I', shape -> 'columns' ->> n, n), ', ') FROM unnest(names) AS n),
        concat_ws(' AND ', conditions.here, streams_catalog.configuration_condition(name, filter)));
    pair.there := streams_catalog.narrowed(
        streams_catalog.make_side(far_name, far, near, names, cardinality(key)),
        (SELECT string_agg(quote_ident(n), ', ') FROM unnest(names) AS n),
        concat_ws(' AND ', coalesce(conditions.there, 'true'),
                  streams_catalog.configuration_condition(far_name, filter),
                  (SELECT string_agg(format('%I::text IS NOT DISTINCT FROM %L::%s::text', c.key, value,
                                            far -> 'columns' -> c.key ->> 'type'), ' AND ')
                   FROM jsonb_each_text(shape -> 'constants') AS c WHERE far -> 'columns' ? c.key)));
    pair.has_foreign_rows := conditions.there IS NULL
        OR (far -> 'is_shared')::boolean AND shape -> 'filters' = '[]' AND shape -> 'constants' = '{}';
    RETURN pair;
END
$$;

-- A statement for an array with the digest of each side's rows.
CREATE FUNCTION streams_catalog.table_digests_sql(sides streams_catalog.side[]) RETURNS text STABLE LANGUAGE sql AS $$
    SELECT format('SELECT json_agg(digest ORDER BY place)::text FROM (%s) AS found (place, digest)', string_agg(format(
        $sql$SELECT %s, concat(count(*), ' ', sum(('x' || %s)::bit(64)::bigint)) FROM %s$sql$,
        place, streams_catalog.hash_sql(sides[place]), (sides[place]).source), ' UNION ALL '))
    FROM generate_subscripts(sides, 1) AS place
$$;

-- Those of the pairs whose digests differ. Tables whose code needs its own search_path go one at a time.
CREATE FUNCTION streams_catalog.unequal_pairs(pairs streams_catalog.table_pair[])
RETURNS streams_catalog.table_pair[] LANGUAGE sql AS $$
    SELECT ARRAY(
        SELECT together[place]
        FROM (SELECT array_agg(pair), array_agg((pair).here), array_agg((pair).there)
              FROM (SELECT p FROM unnest(pairs) AS p WHERE obstacle IS NULL) AS listed (pair)
              GROUP BY CASE WHEN ((pair).here).plans_need_path
                  OR ((pair).there).plans_need_path THEN (pair).name END
             ) AS grouped (together, mine, theirs),
             streams_catalog.run_plan((NULL, mine[1], theirs[1]), streams_catalog.table_digests_sql(mine),
                                      streams_catalog.table_digests_sql(theirs)) AS digests,
             generate_subscripts(together, 1) AS place
        WHERE digests.here ->> (place - 1) IS DISTINCT FROM digests.there ->> (place - 1))
$$;

-- In words; NULL if the rows were only in flight.
CREATE FUNCTION streams_catalog.row_difference(pair streams_catalog.table_pair) RETURNS text
SET jit = off SET plan_cache_mode = force_custom_plan SET client_min_messages = error LANGUAGE plpgsql AS $$
DECLARE
    has_key boolean := (pair.here).key_length > 0;
    plan streams_catalog.comparison_plan := (NULL, pair.here, pair.there);
    settings streams_catalog.comparison;
    words text;
BEGIN
    IF NOT has_key THEN
        plan.here := streams_catalog.as_counted_rows(pair.here);
        plan.there := streams_catalog.as_counted_rows(pair.there);
    END IF;
    INSERT INTO streams_catalog.comparison (
        comparison_id, name, owner, schema_name, object_name, link_name, remote_schema_name,
        remote_object_name, index_name,
        key_columns, scan_mode, max_num_buckets, min_rows_in_bucket)
    VALUES (-pg_backend_pid(), gen_random_uuid(), streams_catalog.caller(), '', '', '', '', '', '', '{}',
            'FULL', 1000, 1000)
    RETURNING * INTO settings;
    plan.comparison := settings;
    INSERT INTO streams_catalog.scan (comparison_id, step) VALUES (settings.comparison_id, 'HASH');
    PERFORM streams_catalog.descend(plan);
    PERFORM streams_catalog.list_rows(plan);
    PERFORM streams_catalog.settle_rows(plan, must_drain => false);

    SELECT string_agg(format('%s %s%s', rows, kind, CASE WHEN has_key THEN format(' (such as key %s)', example) END),
                      ', ' ORDER BY kind)
    INTO words
    FROM (SELECT CASE WHEN remote_version IS NULL THEN 'missing at the destination'
                      WHEN local_version IS NULL THEN 'only at the destination'
                      WHEN has_key THEN 'with other values' ELSE 'there another number of times' END,
                 count(*), min(array_to_string(key, ','))
          FROM streams_catalog.row_dif JOIN streams_catalog.scan USING (scan_id)
          WHERE comparison_id = settings.comparison_id AND row_dif.status = 'DIF'
            AND (local_version IS NOT NULL OR NOT pair.has_foreign_rows)
          GROUP BY 1) AS counted (kind, rows, example);
    RAISE SQLSTATE '55S99';
EXCEPTION WHEN SQLSTATE '55S99' THEN
    RETURN 'rows differ: ' || words;
END
$$;

-- A statement over a partitioned table locks all its partitions, so a wide one is compared by partition.
CREATE FUNCTION streams_catalog.split_if_wide(shape jsonb) RETURNS SETOF jsonb STABLE LANGUAGE plpgsql AS $$
DECLARE
    leaves jsonb := shape -> 'leaves';
BEGIN
    shape := shape - 'leaves';
    RETURN QUERY SELECT shape WHERE jsonb_array_length(leaves) <= 100 OR shape ? 'is_transformed';
    RETURN QUERY SELECT shape || leaf FROM jsonb_array_elements(leaves) AS leaf WHERE NOT FOUND;
END
$$;

-- `shapes` are final, and each has the OID of its source's "relation".
CREATE FUNCTION streams_catalog.row_differences(terms jsonb, shapes jsonb) RETURNS SETOF streams_catalog.difference
LANGUAGE plpgsql AS $$
DECLARE
    source streams_catalog.source := streams_catalog.compared_source(terms);
    server oid := streams_catalog.find_destination(terms ->> 'link');
    bare_name text := CASE WHEN streams_catalog.has_remote_apply(terms ->> 'link') THEN terms ->> 'link' END;
    next_notice timestamptz := clock_timestamp() + '5 s';
    batch record;
    pairs streams_catalog.table_pair[];
    unequal streams_catalog.table_pair[];
    pair streams_catalog.table_pair;
    words text;
BEGIN
    FOR batch IN
        SELECT jsonb_agg(shape ORDER BY place) AS shapes, array_agg(shape ->> 'relation' ORDER BY place) AS relations,
               min(place) - 1 AS done, min(total) AS total
        FROM (SELECT shape, row_number() OVER (), count(*) OVER ()
              FROM jsonb_array_elements(shapes) AS whole, streams_catalog.split_if_wide(whole) AS shape
              WHERE NOT shape ? 'is_discarded') AS listed (shape, place, total)
        GROUP BY (place - 1) / 32 ORDER BY 2
    LOOP
        IF clock_timestamp() > next_notice THEN
            RAISE NOTICE 'compared the rows of % of % tables', batch.done, batch.total;
            next_notice := clock_timestamp() + '5 s';
        END IF;
        BEGIN
            -- A table that the destination lacks is reported with the definitions.
            pairs := ARRAY(
                SELECT streams_catalog.pair_tables(
                    streams_catalog.reached_by(near, source.server, CASE WHEN source.server <> 0 THEN source.name END),
                    shape, streams_catalog.reached_by(far, server, bare_name))
                FROM ROWS FROM (
                    jsonb_array_elements(streams_catalog.ask_source(
                        source, 'SELECT streams_catalog.describe_source_tables($1::oid[])',
                        batch.relations::text)::jsonb),
                    jsonb_array_elements(batch.shapes),
                    jsonb_array_elements(streams_catalog.ask_destination(
                        server, streams_catalog.caller(),
                        'SELECT streams_catalog.receiver_describe_tables($1, $2::jsonb)',
                        source.name, batch.shapes::text)::jsonb)) AS ends (near, shape, far)
                WHERE (NOT far ? 'is_missing' OR shape ? 'is_transformed') AND near <> 'null');
            unequal := streams_catalog.unequal_pairs(pairs);
            RAISE SQLSTATE '55S99';
        EXCEPTION WHEN SQLSTATE '55S99' THEN
        END;

        RETURN QUERY SELECT 40, 'table', name, 'its rows cannot be compared: ' || obstacle,
                            '-- Check them in another way, such as with comparison.create_comparison.', false
                     FROM unnest(pairs) WHERE obstacle IS NOT NULL;
        FOREACH pair IN ARRAY unequal LOOP
            words := streams_catalog.row_difference(pair);
            RETURN QUERY SELECT 40, 'table', pair.name, words, CASE
                WHEN (terms -> 'is_maintained')::boolean THEN streams_catalog.advice_at_source(
                    format('SELECT streams_adm.resync_table(%L, %L);', pair.root, terms ->> 'link'), terms)
                ELSE '-- Repair it with comparison.create_comparison, compare and converge.' END, true
            WHERE words IS NOT NULL;
        END LOOP;
    END LOOP;
END
$$;
