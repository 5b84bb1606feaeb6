-- At the destination: what a table event means for the table here. src/ddl/table_events/row_reports.cpp makes the
-- events. In doubt a table is out of step, since that costs a copy and the other mistake costs rows.

CREATE TYPE streams_catalog.table_event_fields AS (
    -- From the source. A flag that is left out is false.
    kind text, cause text, has_rows boolean, is_unlogged boolean, is_detached boolean,
    keeps_name boolean, keeps_parent boolean, name streams_catalog.scope, former_name streams_catalog.scope,
    column_name text, new_name text, old_label text, type_name text, fill jsonb,
    -- From the apply. `written` is the subject, or the partitioned table through which its changes are written.
    apply_id int, subject streams_catalog.scope, written streams_catalog.scope, scn pg_lsn,
    -- Whether the apply has taken the statement itself.
    was_run boolean,
    -- For an arrival, what take_departure said. NULL if the table's changes did not come here before.
    former_standing text);

CREATE FUNCTION streams_catalog.note_event(
    event streams_catalog.table_event_fields, kind text, part text, relation regclass DEFAULT NULL)
RETURNS void LANGUAGE sql AS $$
    SELECT streams_catalog.add_table_note(
        event.apply_id, event.written, kind, part, event.scn,
        (SELECT jsonb_object_agg(key, value) FROM jsonb_each(to_jsonb(event)) WHERE value <> 'null'), relation)
$$;

CREATE FUNCTION streams_catalog.hold_table(event streams_catalog.table_event_fields) RETURNS void LANGUAGE sql AS $$
    SELECT streams_catalog.hold_table(event.apply_id, event.written, event.scn, event.cause)
$$;

-- Deletes a note, and returns whether it existed and its difference was still there.
CREATE FUNCTION streams_catalog.take_note(event streams_catalog.table_event_fields, kind text, part text)
RETURNS boolean LANGUAGE sql AS $$
    WITH taken AS (
        DELETE FROM streams_catalog.table_note n
        WHERE n.apply_id = ($1).apply_id AND (schema_name, object_name) = ($1).written AND (n.kind, n.part) = ($2, $3)
        RETURNING n AS note)
    SELECT EXISTS (SELECT FROM taken WHERE streams_catalog.is_current(note))
$$;

-- A note's `part`: NULL, unless the event is about a partition of the noted table.
CREATE FUNCTION streams_catalog.part_name(event streams_catalog.table_event_fields) RETURNS text IMMUTABLE LANGUAGE sql
RETURN CASE WHEN event.subject = event.written THEN '' ELSE streams_catalog.scope_name(event.subject) END;

-- The event's table here, if it is the written table or one of its partitions.
CREATE FUNCTION streams_catalog.counterpart(event streams_catalog.table_event_fields) RETURNS oid
STABLE LANGUAGE sql AS $$
    SELECT streams_catalog.ask_target(event.apply_id, $sql$
        SELECT own::oid FROM to_regclass($1) AS own
        WHERE to_regclass($2) IN (SELECT own UNION SELECT pg_partition_ancestors(own))$sql$,
        streams_catalog.target_name(event.apply_id, event.subject),
        streams_catalog.target_name(event.apply_id, event.written))::oid
$$;

CREATE FUNCTION streams_catalog.has_column(event streams_catalog.table_event_fields, table_id oid, name text)
RETURNS boolean
LANGUAGE sql AS $$
    SELECT streams_catalog.ask_target(event.apply_id, 'SELECT streams_catalog.type_of_column($1::oid, $2)',
                                      table_id::text, name) IS NOT NULL
$$;

-- It reads as the table's owner, and prints values as printed_value does.
CREATE FUNCTION streams_catalog.has_row_where(table_id oid, condition text) RETURNS boolean STRICT
SET timezone = 'UTC' SET datestyle = 'ISO' SET intervalstyle = 'postgres' SET extra_float_digits = 3
SET bytea_output = 'hex' LANGUAGE c AS 'MODULE_PATHNAME';

-- While it is, the table here lacks rows, and DDL for it is held too. So its definition says nothing of the event.
CREATE FUNCTION streams_catalog.is_being_copied(event streams_catalog.table_event_fields) RETURNS boolean
STABLE LANGUAGE sql AS $$
    SELECT EXISTS (SELECT FROM streams_catalog.load
                   WHERE apply_id = event.apply_id AND (schema_name, object_name) = event.written AND state = 'LOADING')
$$;

CREATE FUNCTION streams_catalog.may_have_row(event streams_catalog.table_event_fields, table_id oid, condition text)
RETURNS boolean LANGUAGE sql
RETURN streams_catalog.is_being_copied(event) OR streams_catalog.ask_target(
    event.apply_id, 'SELECT streams_catalog.has_row_where($1::oid, $2)', table_id::text, condition)::boolean;

-- Returns how the table stood: IN STEP, OUT OF STEP or UNLOGGED.
CREATE FUNCTION streams_catalog.take_departure(e streams_catalog.table_event_fields) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    part_name text := streams_catalog.part_name(e);
    here oid := streams_catalog.counterpart(e);
    standing text := 'IN STEP';
BEGIN
    IF streams_catalog.take_note(e, 'UNLOGGED', part_name) THEN
        standing := 'UNLOGGED';
    ELSIF EXISTS (SELECT FROM streams_catalog.table_note n
                  WHERE apply_id = e.apply_id AND (schema_name, object_name) = e.written
                    AND kind NOT IN ('SHED', 'LOST COLUMN', 'UNLOGGED') AND streams_catalog.is_current(n)) THEN
        standing := 'OUT OF STEP';
    END IF;
    PERFORM streams_catalog.release_table(e.apply_id, e.written, applies_changes => false) WHERE part_name = '';
    IF e.was_run AND streams_catalog.is_being_copied(e) THEN
        here := NULL;
    END IF;
    IF part_name = '' THEN
        DELETE FROM streams_catalog.table_note
        WHERE apply_id = e.apply_id
          AND ((schema_name, object_name) = e.written
               OR CASE WHEN kind = 'SHED' AND relation IS NOT NULL THEN streams_catalog.ask_target(
                   apply_id, 'SELECT oid FROM pg_class WHERE oid = $1::oid', relation::oid::text) IS NULL END);
        PERFORM streams_catalog.note_event(e, 'SHED', '', here) WHERE here IS NOT NULL AND NOT e.keeps_name;
    ELSIF NOT e.keeps_parent AND (here IS NOT NULL OR e.has_rows AND NOT e.was_run
                                  AND streams_catalog.target_id(e.apply_id, e.subject) IS NULL) THEN
        PERFORM streams_catalog.note_event(e, 'SHED', part_name, here);
    END IF;
    RETURN standing;
END
$$;

CREATE FUNCTION streams_catalog.take_arrival(e streams_catalog.table_event_fields) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    part_name text := streams_catalog.part_name(e);
    here oid := streams_catalog.counterpart(e);
    former oid := streams_catalog.target_id(e.apply_id, e.former_name);
    -- Whether the table here is the copy of an earlier source table with this name.
    is_stale boolean := here IS NOT NULL AND streams_catalog.take_note(e, 'SHED', part_name);
BEGIN
    UPDATE streams_catalog.table_note SET event = event || '{"is_replicated": true}'
    WHERE part_name = '' AND apply_id = e.apply_id AND kind = 'SHED' AND relation = here;

    IF part_name <> '' AND e.keeps_parent AND e.former_standing IS NOT NULL THEN
        -- Its changes are written through its parent, whatever its own name.
        RETURN;
    ELSIF e.is_unlogged THEN
        PERFORM streams_catalog.note_event(e, 'UNLOGGED', part_name) WHERE is_stale OR e.former_standing = 'UNLOGGED';
    ELSIF e.has_rows IS NOT TRUE AND e.former_standing IS DISTINCT FROM 'OUT OF STEP' THEN
        PERFORM streams_catalog.hold_table(e)
        WHERE CASE WHEN is_stale THEN streams_catalog.may_have_row(e, here, 'true') END;
    ELSIF e.former_standing IS DISTINCT FROM 'IN STEP' THEN
        PERFORM streams_catalog.hold_table(e);
    ELSIF e.was_run THEN
        RETURN;
    ELSIF e.former_name = e.name THEN
        -- It was attached or detached, and its rows are here if it has the same place here.
        PERFORM streams_catalog.hold_table(e) WHERE here IS NULL;
    ELSIF e.name <> e.subject OR is_stale OR (here IS NULL) = (former IS NULL) THEN
        -- A rule has changed its name on the way, or the two names do not tell which table here is which.
        PERFORM streams_catalog.hold_table(e);
    ELSIF here IS NULL THEN
        PERFORM streams_catalog.note_event(e, 'NAME', '', former);
    END IF;
END
$$;

CREATE FUNCTION streams_catalog.take_new_column(e streams_catalog.table_event_fields, target oid) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    has_old_values boolean := streams_catalog.take_note(e, 'LOST COLUMN', e.column_name);
BEGIN
    IF NOT streams_catalog.has_column(e, target, e.column_name) THEN
        PERFORM streams_catalog.note_event(e, 'NEW COLUMN', e.column_name);
    ELSIF has_old_values OR e.fill ? 'value' OR NOT streams_catalog.ask_target(
        e.apply_id, 'SELECT streams_catalog.has_fill($1::oid, $2, $3::jsonb)', target::text, e.column_name,
        e.fill::text)::boolean THEN
        PERFORM streams_catalog.hold_table(e)
        WHERE CASE WHEN e.fill ? 'value' THEN streams_catalog.may_have_row(e, target, format(
                  'CASE num_nulls(%1$I) WHEN 0 THEN format(''%%s'', %1$I) END IS DISTINCT FROM %2$L',
                  e.column_name, e.fill ->> 'value')) ELSE true END;
    END IF;
END
$$;

-- Returns NULL, except for a departure.
CREATE FUNCTION streams_catalog.take_table_event(e streams_catalog.table_event_fields) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    target oid;
BEGIN
    IF e.kind = 'DEPARTURE' THEN
        RETURN streams_catalog.take_departure(e);
    ELSIF e.kind = 'ARRIVAL' THEN
        PERFORM streams_catalog.take_arrival(e);
    ELSIF e.kind = 'UNLOGGED' THEN
        PERFORM streams_catalog.note_event(e, 'UNLOGGED', streams_catalog.part_name(e));
    ELSIF e.kind = 'LOGGED' THEN
        PERFORM streams_catalog.take_note(e, 'UNLOGGED', streams_catalog.part_name(e));
    END IF;
    IF e.was_run OR e.kind IN ('ARRIVAL', 'UNLOGGED') THEN
        RETURN NULL;
    END IF;

    target := streams_catalog.target_id(e.apply_id, e.written);
    IF e.kind = 'NEW COLUMN' THEN
        PERFORM streams_catalog.take_new_column(e, target);
    ELSIF e.kind = 'SHAPE' THEN
        -- The name now means another column, and the one here still has the former one's values.
        IF EXISTS (SELECT FROM streams_catalog.table_note n
                   WHERE (apply_id, kind, part) = (e.apply_id, 'SHAPE', e.column_name)
                     AND (schema_name, object_name) = e.written AND NOT event ? 'type_name'
                     AND streams_catalog.is_current(n)) THEN
            PERFORM streams_catalog.hold_table(e) WHERE streams_catalog.may_have_row(e, target, 'true');
        END IF;
        PERFORM streams_catalog.note_event(e, 'SHAPE', e.column_name);
        -- A difference that is gone must not come back with the column's next change here.
        DELETE FROM streams_catalog.table_note n
        WHERE apply_id = e.apply_id AND kind = 'SHAPE' AND NOT streams_catalog.is_current(n);
    ELSIF e.kind = 'TYPE' THEN
        -- An earlier change of type was never made here. The values lack that conversion, even if the final types
        -- agree.
        PERFORM streams_catalog.hold_table(e) WHERE streams_catalog.take_note(e, 'TYPE', e.column_name);
        PERFORM streams_catalog.note_event(e, 'TYPE', e.column_name);
    ELSIF e.kind = 'LOST COLUMN' THEN
        -- Notes about the column end when it is dropped. If it was only renamed, its values still differ.
        IF num_nonnulls(nullif(streams_catalog.take_note(e, 'TYPE', e.column_name), false),
                        nullif(streams_catalog.take_note(e, 'NEW COLUMN', e.column_name), false)) > 0
                            AND e.has_rows THEN
            PERFORM streams_catalog.hold_table(e);
        ELSIF streams_catalog.has_column(e, target, e.column_name) THEN
            PERFORM streams_catalog.note_event(e, 'LOST COLUMN', e.column_name);
            PERFORM streams_catalog.hold_table(e)
            WHERE e.has_rows AND streams_catalog.has_column(e, target, e.new_name);
        END IF;
    ELSIF e.kind = 'LABEL' AND streams_catalog.ask_target(
        e.apply_id, 'SELECT streams_catalog.has_label($1, $2) <> streams_catalog.has_label($1, $3)', e.type_name,
        e.old_label,
        e.new_name)::boolean THEN
        PERFORM streams_catalog.note_event(e, 'LABEL', e.type_name || ' ' || e.old_label);
    ELSIF e.kind <> 'LOGGED' OR e.has_rows
          OR streams_catalog.may_have_row(e, coalesce(streams_catalog.counterpart(e), target), 'true') THEN
        PERFORM streams_catalog.hold_table(e);
    END IF;
    RETURN NULL;
END
$$;
