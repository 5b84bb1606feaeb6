-- What a downstream capture makes of its looks at the source's catalog. inspector.h has their order.

-- The tables that a capture's rules may choose, those of them whose old rows it needs "whole", and whether it takes
-- DDL.
CREATE FUNCTION streams_catalog.wanted_tables(capture_id int) RETURNS jsonb STABLE LANGUAGE sql AS $$
    WITH rule AS MATERIALIZED (
        SELECT r.*, (schema_name, object_name)::streams_catalog.scope AS scope
        FROM streams_catalog.effective_rule r JOIN streams_catalog.capture c USING (process_id)
        WHERE process_id = capture_id AND coalesce(r.source_database = c.source_database, true)
    ), chosen AS MATERIALIZED (
        SELECT scope FROM rule WHERE NOT is_negative AND rule_type IS DISTINCT FROM 'DDL')
    SELECT jsonb_build_object(
        'chosen', ARRAY(TABLE chosen UNION
                        SELECT scope FROM streams_catalog.renamed_source_table
                        WHERE process_id = capture_id AND streams_catalog.any_covers(ARRAY(TABLE chosen), former_scope)
                        ORDER BY 1),
        'excluded', ARRAY(SELECT DISTINCT scope FROM rule
                          WHERE is_negative AND rule_type = 'DML' AND bound_condition IS NULL ORDER BY 1),
        'whole', ARRAY(SELECT DISTINCT scope FROM rule WHERE subsetting_operation IS NOT NULL ORDER BY 1),
        'has_ddl', EXISTS (SELECT FROM rule WHERE NOT is_negative AND rule_type = 'DDL'))
$$;

-- Of the tables' facts, what is_placed_as compares.
CREATE FUNCTION streams_catalog.places_in(facts_by_id jsonb) RETURNS jsonb IMMUTABLE LANGUAGE sql AS $$
    SELECT coalesce(jsonb_object_agg(
        key, jsonb_build_array(value -> 'schema_name', value -> 'object_name', value -> 'parent')), '{}')
    FROM jsonb_each(facts_by_id)
$$;

-- The statement that makes the helper's routines in a schema of the source.
CREATE FUNCTION streams_catalog.helper_script(name text, major int) RETURNS text STABLE LANGUAGE sql AS $$
    SELECT script FROM streams_catalog.loan_for('streams_catalog' || '.take_ddl_event', '{}', name, major)
$$;

CREATE FUNCTION streams_catalog.known_memberships(capture_id int) RETURNS text[] STABLE LANGUAGE sql AS $$
    SELECT ARRAY(SELECT facts ->> 'membership' FROM streams_catalog.newest_source_table
                 WHERE process_id = capture_id AND facts ? 'membership')
$$;

-- The memberships among the facts that are new, as one text; NULL if there is none.
CREATE FUNCTION streams_catalog.new_memberships(capture_id int, seen jsonb) RETURNS text STABLE LANGUAGE sql AS $$
    SELECT md5(string_agg(membership, ',' ORDER BY membership))
    FROM (SELECT value ->> 'membership' FROM jsonb_each(seen)
          EXCEPT SELECT unnest(streams_catalog.known_memberships(capture_id))) AS added (membership)
$$;

-- Stores the facts that an inspection has found changed, and returns whether there were any. `seen` has every published
-- table if `is_complete`. A new table "is_expected" if the rules have only just chosen it. A table gets the
-- former names of its schema only when the stream reaches the SCN, since that name may be another schema's by then.
CREATE FUNCTION streams_catalog.record_inspection(capture_id int, scn pg_lsn, seen jsonb, is_complete boolean)
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    earlier jsonb := (SELECT published FROM streams_catalog.downstream WHERE process_id = capture_id);
    chosen streams_catalog.scope[] := streams_catalog.scopes_from(earlier -> 'chosen');
    excluded streams_catalog.scope[] := streams_catalog.scopes_from(earlier -> 'excluded');
    own constant text[] := '{has_rows,is_expected,captured_from,former_names}';
BEGIN
    chosen := chosen || ARRAY(SELECT scope FROM streams_catalog.renamed_source_table
                              WHERE process_id = capture_id AND (scope).object_name IS NULL
                                AND streams_catalog.any_covers(chosen, former_scope));
    INSERT INTO streams_catalog.source_table
    WITH RECURSIVE found AS MATERIALIZED (
        SELECT key::oid AS table_id, nullif(value, 'null') AS facts FROM jsonb_each(seen)
    ), changed AS MATERIALIZED (
        SELECT table_id, known.facts IS NULL OR NOT found.facts ? 'membership' AS may_be_journaled,
               found.facts || jsonb_strip_nulls(jsonb_build_object('former_names', coalesce(
                   known.facts -> 'former_names',
                   nullif(streams_catalog.inherited_names(capture_id, NULL, table_id, found.facts), '[]')))) AS facts
        FROM found FULL JOIN (SELECT * FROM streams_catalog.newest_source_table
                              WHERE process_id = capture_id AND origin <> 'CARRIED'
                                AND table_id <> 'pg_namespace'::regclass) AS known USING (table_id)
        WHERE (found.facts - own) IS DISTINCT FROM (known.facts - own) AND (is_complete OR found.facts IS NOT NULL)
    ), lineage (table_id, facts) AS (
        SELECT table_id, facts FROM changed
        UNION ALL
        SELECT lineage.table_id, found.facts
        FROM lineage JOIN found ON found.table_id = (lineage.facts ->> 'parent')::oid
    ), was_wanted AS (
        SELECT table_id FROM lineage, jsonb_populate_record(NULL::streams_catalog.scope, facts) AS s
        GROUP BY table_id
        HAVING bool_or(streams_catalog.any_covers(chosen, s)) AND NOT bool_or(streams_catalog.any_covers(excluded, s)))
    SELECT capture_id, table_id, scn, facts || jsonb_build_object('is_expected', table_id NOT IN (TABLE was_wanted)),
           CASE WHEN may_be_journaled AND NOT is_complete THEN 'FALLBACK' ELSE 'INSPECTION' END
    FROM changed;
    RETURN FOUND;
END
$$;

-- The facts that take effect where the stream has reached an inspection, by OID.
CREATE FUNCTION streams_catalog.inspected_facts(capture_id int, scn pg_lsn) RETURNS jsonb LANGUAGE sql AS $$
    DELETE FROM streams_catalog.source_table t
    WHERE (process_id, valid_from, origin) = (capture_id, scn, 'FALLBACK') AND EXISTS (
        SELECT FROM streams_catalog.source_table
        WHERE (process_id, table_id) = (capture_id, t.table_id) AND valid_from < scn AND origin = 'JOURNAL');
    SELECT coalesce(jsonb_object_agg(table_id, facts), '{}') FROM streams_catalog.source_table
    WHERE (process_id, valid_from) = (capture_id, scn);
$$;

-- A table's new facts, with what the capture itself knows. `former_names` is given if the statement is replicated.
CREATE FUNCTION streams_catalog.next_facts(before jsonb, after jsonb, scn pg_lsn, former_names text[], inherited jsonb)
RETURNS jsonb IMMUTABLE LANGUAGE sql AS $$
    SELECT after || jsonb_strip_nulls(jsonb_build_object(
        'captured_from', CASE WHEN before -> 'membership' = after -> 'membership' THEN before ->> 'captured_from'
                              WHEN (after -> 'has_rows')::boolean THEN scn::text END,
        'former_names', (
            SELECT jsonb_agg(DISTINCT name) FROM (
                SELECT jsonb_array_elements(coalesce(before -> 'former_names', '[]') || inherited)
                UNION ALL
                SELECT to_jsonb(former_names[place:place + 1])
                FROM generate_series(1, cardinality(former_names), 2) place
                WHERE streams_catalog.has_moved(before, after)) AS names (name))))
$$;

CREATE FUNCTION streams_catalog.has_moved(before jsonb, after jsonb) RETURNS boolean IMMUTABLE LANGUAGE sql AS $$
    SELECT (before -> 'schema_name', before -> 'object_name', before -> 'parent', before -> 'bound')
           IS DISTINCT FROM (after -> 'schema_name', after -> 'object_name', after -> 'parent', after -> 'bound')
$$;

-- The events for the columns of a table that has rows. It cannot be known how a rewritten column got its values.
CREATE FUNCTION streams_catalog.column_events(before jsonb, after jsonb) RETURNS SETOF jsonb
IMMUTABLE LANGUAGE sql AS $$
    WITH pair AS (
        SELECT was.value AS old, now.value AS new, before -> 'file' <> after -> 'file' AS is_rewritten
        FROM jsonb_each(before -> 'columns') AS was FULL JOIN jsonb_each(after -> 'columns') AS now USING (key)
    ), judged AS (
        SELECT *, (after -> 'has_rows')::boolean AND is_rewritten AND CASE
            WHEN old IS NULL THEN new ? 'has_default' AND new #> '{fill,generation}' IS NULL
            ELSE old -> 'version' <> new -> 'version' END AS is_computed
        FROM pair)
    SELECT jsonb_build_object('kind', 'VALUES', 'column_name', new ->> 'name',
                              'cause', 'ALTER TABLE computed new values for column ' || (new ->> 'name'))
    FROM judged WHERE is_computed
    UNION ALL
    SELECT jsonb_build_object('kind', 'SHAPE', 'column_name', old ->> 'name', 'cause', format(
        'column %s was %s', old ->> 'name', coalesce('renamed to ' || (new ->> 'name'), 'dropped')))
    FROM judged WHERE old ->> 'name' <> coalesce(new ->> 'name', '')
    UNION ALL
    SELECT jsonb_strip_nulls(jsonb_build_object(
        'kind', 'SHAPE', 'column_name', new ->> 'name', 'type_name', new ->> 'type',
        'cause', format('column %s %s %s', new ->> 'name',
                        CASE WHEN old IS NULL THEN 'was added, of type' ELSE 'is now of type' END, new ->> 'type')))
        || CASE WHEN old IS NULL AND NOT is_rewritten AND (after -> 'has_rows')::boolean
                THEN jsonb_build_object('fill', '{"value": null}' || coalesce(new -> 'fill', '{}') - CASE
                    WHEN new #> '{fill,generation}' IS NULL THEN '' ELSE 'value' END) ELSE '{}' END
    FROM judged WHERE new IS NOT NULL AND (old -> 'name', old -> 'type') IS DISTINCT FROM (new -> 'name', new -> 'type')
    UNION ALL
    SELECT jsonb_build_object(
        'kind', 'LABEL', 'type_name', rtrim(new ->> 'type', '[]'), 'old_label', label.value,
        'new_name', new -> 'labels' -> key,
        'cause', format('label %s of type %s was renamed to %s', label.value, new ->> 'type', new -> 'labels' ->> key))
    FROM judged, jsonb_each_text(old -> 'labels') AS label
    WHERE label.value <> new -> 'labels' ->> key AND (after -> 'has_rows')::boolean
$$;

-- The table events, as apply/table/out_of_step.sql takes them, that lead from one state of a table to the next.
CREATE FUNCTION streams_catalog.events_between(before jsonb, after jsonb) RETURNS SETOF jsonb IMMUTABLE
LANGUAGE plpgsql AS $$
DECLARE
    old streams_catalog.scope := jsonb_populate_record(NULL::streams_catalog.scope, before);
    new streams_catalog.scope := jsonb_populate_record(NULL::streams_catalog.scope, after);
    keeps_parent boolean := before IS NOT NULL AND after IS NOT NULL
        AND (before -> 'parent', before -> 'bound') IS NOT DISTINCT FROM (after -> 'parent', after -> 'bound');
    is_detached boolean := after IS NOT NULL AND before ? 'parent' AND NOT keeps_parent;
BEGIN
    IF after -> 'is_expected' = 'true' AND (before IS NULL OR before -> 'membership' <> after -> 'membership') THEN
        RETURN;
    END IF;
    IF streams_catalog.has_moved(before, after) THEN
        RETURN QUERY
        SELECT jsonb_build_object(
            'kind', 'DEPARTURE', 'has_rows', true, 'is_detached', is_detached, 'keeps_name', (old = new) IS TRUE,
            'keeps_parent', keeps_parent, 'cause', streams_catalog.scope_name(old) || CASE
                WHEN after IS NULL THEN ' was dropped' WHEN is_detached THEN ' was detached'
                ELSE ' was renamed or moved' END)
        WHERE before IS NOT NULL
        UNION ALL
        SELECT jsonb_build_object(
            'kind', 'ARRIVAL', 'has_rows', after -> 'has_rows', 'name', new, 'keeps_parent', keeps_parent,
            'former_name', CASE WHEN before IS NOT NULL THEN old END, 'cause', CASE
                WHEN before IS NULL THEN streams_catalog.scope_name(new) || ' got rows before it was captured'
                WHEN keeps_parent THEN streams_catalog.scope_name(old) || ' became ' || streams_catalog.scope_name(new)
                ELSE streams_catalog.scope_name(new) || ' was attached or detached' END)
        WHERE after IS NOT NULL;
    END IF;
    IF before -> 'membership' <> after -> 'membership' THEN
        RETURN NEXT jsonb_build_object(
            'kind', 'VALUES', 'cause', streams_catalog.scope_name(new) || ' was out of its publication for a while');
    ELSIF before ? 'membership' AND after IS NOT NULL THEN
        RETURN QUERY SELECT streams_catalog.column_events(before, after);
    END IF;
END
$$;

-- Drops the facts that the stream will not need again.
CREATE FUNCTION streams_catalog.prune_source_tables(capture_id int, confirmed pg_lsn) RETURNS void LANGUAGE sql AS $$
    DELETE FROM streams_catalog.source_table t
    WHERE process_id = capture_id AND valid_from < confirmed AND (facts IS NULL OR EXISTS (
        SELECT FROM streams_catalog.source_table
        WHERE (process_id, table_id) = (capture_id, t.table_id) AND valid_from > t.valid_from
          AND valid_from < confirmed))
$$;
