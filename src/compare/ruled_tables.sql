-- What a stream's rules make of a table, as far as SQL can say the same.
--
-- A table's *shape* is a JSON object that passes from stage to stage:
--   schema_name, object_name   its name by now
--   former_names, partitions   the other names that rules may match it by
--   relation, source_name      its OID and its name at the source
--   leaves                     for a partitioned table, the OID and name of each partition that holds rows
--   columns                    for each present name, the source's column
--   constants                  for each column that a rule adds, its value
--   filters                    for each stage that takes a subset, its conditions, of which a row must meet one
--   own_filters                those of the filters that are this database's
--   is_transformed             whether any step has changed it
--   is_discarded, lacks_rule   whether none of its rows arrive, and whether that is because no rule names it
--   obstacle                   why its rows cannot be compared, if they cannot

CREATE FUNCTION streams_catalog.source_shape(relation oid) RETURNS jsonb STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN to_jsonb(streams_catalog.scope_of(relation)) || jsonb_build_object(
        'relation', relation, 'source_name', streams_catalog.scope_of(relation),
        'leaves', ARRAY(SELECT to_jsonb(streams_catalog.scope_of(oid)) || jsonb_build_object('relation', oid)
                        FROM streams_catalog.table_tree(relation)
                        WHERE oid <> relation AND relkind = 'r' AND relpersistence = 'p'),
        'former_names', ARRAY(SELECT ARRAY[schema_name, object_name] FROM streams_catalog.former_name
                              WHERE table_id = relation),
        'partitions', ARRAY(SELECT streams_catalog.scope_of(oid) FROM streams_catalog.table_tree(relation)
                            WHERE oid <> relation),
        'columns', (SELECT coalesce(jsonb_object_agg(attname, attname), '{}') FROM pg_attribute
                    WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped),
        'constants', '{}'::jsonb, 'filters', '[]'::jsonb);
END
$$;

CREATE FUNCTION streams_catalog.shape_after_step(shape jsonb, step streams_catalog.transformation) RETURNS jsonb
IMMUTABLE LANGUAGE sql AS $$
    SELECT CASE WHEN step.value_type = 'OLD' OR NOT streams_catalog.covers(
                         (step.schema_name, step.object_name), shape ->> 'schema_name', shape ->> 'object_name')
                             THEN shape
           ELSE shape || '{"is_transformed": true}' || CASE
               WHEN step.precedence >= 5 THEN jsonb_strip_nulls(jsonb_build_object(
                   'schema_name', step.to_schema_name, 'object_name', step.to_object_name))
               WHEN step.precedence = 4 THEN jsonb_build_object('constants', shape -> 'constants' || CASE
                   WHEN step.column_function IS NULL THEN jsonb_build_object(step.column_names[1], step.column_value)
                       ELSE '{}' END)
               ELSE (SELECT jsonb_object_agg(list, (
                         SELECT coalesce(jsonb_object_agg(CASE WHEN step.precedence = 3 AND key = step.column_names[1]
                                                               THEN step.column_names[2] ELSE key END, value), '{}')
                         FROM jsonb_each(shape -> list)
                         WHERE step.precedence = 3 OR (key = ANY (step.column_names)) = (step.precedence = 1)))
                     FROM unnest('{columns,constants}'::text[]) AS list) END END
$$;

-- The rules of a process that could choose changes of a table, the one that takes precedence first.
CREATE FUNCTION streams_catalog.rules_on(shape jsonb, ruler int, source text)
RETURNS SETOF streams_catalog.effective_rule
STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    SELECT * FROM streams_catalog.effective_rule r
    WHERE process_id = ruler AND rule_type IS DISTINCT FROM 'DDL' AND coalesce(source_database = source, true)
      AND coalesce(subsetting_operation, 'INSERT') = 'INSERT'
      AND (streams_catalog.covers((r.schema_name, r.object_name), shape ->> 'schema_name', shape ->> 'object_name')
           OR EXISTS (SELECT FROM jsonb_array_elements(shape -> 'former_names') AS name
                      WHERE streams_catalog.covers((r.schema_name, r.object_name), name ->> 0, name ->> 1)))
    ORDER BY subsetting_operation IS NOT NULL, steps IS NULL AND transform_function IS NULL,
             num_nulls(schema_name, object_name), rule_id;
END
$$;

CREATE FUNCTION streams_catalog.shape_after_rules(shape jsonb, ruler int, source text) RETURNS jsonb
STABLE LANGUAGE plpgsql AS $$
DECLARE
    rules streams_catalog.effective_rule[] := ARRAY(SELECT r FROM streams_catalog.rules_on(shape, ruler, source) AS r);
    positive streams_catalog.effective_rule[] := ARRAY(SELECT r FROM unnest(rules) AS r WHERE NOT is_negative);
    chosen streams_catalog.effective_rule := positive[1];
    step streams_catalog.transformation;
    obstacle text;
BEGIN
    IF shape ?| '{is_discarded,obstacle}' THEN
        RETURN shape;
    ELSIF shape -> 'partitions' <> '[]' AND EXISTS (
        SELECT FROM streams_catalog.effective_rule r
        JOIN jsonb_populate_recordset(NULL::streams_catalog.scope, shape -> 'partitions')
            USING (schema_name, object_name)
        WHERE process_id = ruler AND rule_type IS DISTINCT FROM 'DDL'
          AND (is_negative OR positive = '{}' OR steps IS NOT NULL OR transform_function IS NOT NULL)) THEN
        obstacle := 'a rule treats one of its partitions otherwise';
    ELSIF positive = '{}' OR EXISTS (SELECT FROM unnest(rules) WHERE is_negative AND bound_condition IS NULL) THEN
        RETURN shape || jsonb_build_object('is_discarded', true, 'lacks_rule', rules = '{}');
    ELSIF chosen.transform_function IS NOT NULL THEN
        obstacle := 'a function transforms its rows';
    ELSIF rules <> positive OR chosen.subsetting_operation IS NULL AND chosen.bound_condition IS NOT NULL
          AND (chosen.steps IS NOT NULL OR NOT EXISTS (SELECT FROM unnest(positive) WHERE bound_condition IS NULL)) THEN
        obstacle := 'a condition chooses among its changes';
    ELSIF chosen.subsetting_operation IS NOT NULL THEN
        IF (SELECT count(DISTINCT ARRAY(SELECT s - '{rule_id,transformation_id}'::text[]
                                        FROM jsonb_array_elements(steps) AS s))
            FROM unnest(positive)) > 1 THEN
            obstacle := 'its subsets are transformed in different ways';
        END IF;
        shape := jsonb_insert(shape, '{filters,0}', (
            SELECT jsonb_agg(jsonb_build_object(
                'condition', bound_condition,
                'columns', ARRAY(SELECT shape -> 'columns' ->> name FROM unnest(condition_columns) AS name),
                'calls_as', CASE WHEN condition_functions <> '{}'
                                 THEN (SELECT run_as FROM streams_catalog.process WHERE process_id = ruler) END))
            FROM unnest(positive)));
    END IF;

    FOR step IN SELECT * FROM jsonb_populate_recordset(NULL::streams_catalog.transformation, chosen.steps)
                ORDER BY step_number, precedence, transformation_id LOOP
        shape := streams_catalog.shape_after_step(shape, step);
    END LOOP;
    RETURN shape || jsonb_strip_nulls(jsonb_build_object('obstacle', obstacle));
END
$$;

-- A bound condition with these columns in place of $1, $2 and so on. NULL if one of them is.
CREATE FUNCTION streams_catalog.with_columns(condition text, columns text[]) RETURNS text IMMUTABLE LANGUAGE sql AS $$
    SELECT string_agg(CASE WHEN token[1] ~ '^\$\d' THEN quote_ident(columns[substr(token[1], 2)::int])
                      ELSE token[1] END, '')
    FROM regexp_matches(condition, $re$'[^']*'|"[^"]*"|\$\d+|[^'"$]+|.$re$, 'g') AS token
    WHERE array_position(columns, NULL) IS NULL
$$;

-- A filter as a condition on the source's table; NULL if it must not be run with the caller's rights. It may be the
-- destination's word, so it is parsed here, and taken only if it is one expression that calls no user's function.
CREATE FUNCTION streams_catalog.source_condition(filter jsonb, relation oid, is_own boolean) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    typed text := streams_catalog.with_columns(filter ->> 'condition',
                                               ARRAY(SELECT jsonb_array_elements_text(filter -> 'columns')));
    bound record;
BEGIN
    IF is_own AND filter ->> 'calls_as' = streams_catalog.caller()::text THEN
        RETURN typed;
    END IF;
    bound := streams_catalog.bind_condition(typed, relation, streams_catalog.caller(), 'pg_catalog');
    RETURN CASE WHEN coalesce(bound.functions, '{}') = '{}' AND bound.unsteady_part IS NULL
                THEN streams_catalog.with_columns(bound.bound_condition, bound.column_names) END;
EXCEPTION WHEN syntax_error_or_access_rule_violation OR data_exception OR feature_not_supported THEN
    RETURN NULL;
END
$$;

-- The apply here that takes a source's changes from a queue.
CREATE FUNCTION streams_catalog.apply_for(terms jsonb) RETURNS int STABLE LANGUAGE sql AS $$
    SELECT min(process_id) FROM streams_catalog.apply JOIN streams_catalog.process USING (process_id)
    JOIN streams_catalog.queue USING (queue_id)
    WHERE identity = (terms ->> 'queue')::uuid AND source_database = terms ->> 'source_database'
$$;

-- At the destination: the shapes after the apply's rules.
CREATE FUNCTION streams_catalog.receiver_final_shapes(terms jsonb, shapes jsonb) RETURNS jsonb
LANGUAGE streams_admin AS $$
DECLARE
    apply int := streams_catalog.apply_for(terms);
BEGIN
    PERFORM streams_catalog.check_is_administrator();
    RETURN (
        SELECT jsonb_agg(shape - 'partitions' || jsonb_strip_nulls(jsonb_build_object(
            'obstacle', (SELECT 'a handler applies its changes' FROM streams_catalog.handler h
                         WHERE coalesce(h.process_id = apply, NOT streams_catalog.is_remote(apply))
                           AND NOT is_error_handler
                           AND (h.schema_name, h.object_name) = (shape ->> 'schema_name',
                                                                 shape ->> 'object_name') LIMIT 1))))
        FROM jsonb_array_elements(shapes) AS arriving,
             LATERAL (SELECT CASE WHEN apply IS NULL THEN arriving ELSE streams_catalog.shape_after_rules(
                 arriving, apply, terms ->> 'source_database') END OFFSET 0) AS ruled (shape));
END
$$;
