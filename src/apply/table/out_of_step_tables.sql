-- At the destination: how its tables differ from the source's, since DDL there changed rows without WAL.

-- By the name under which the changes arrive; a partitioned table stands for its partitions. The kinds:
--   ROWS         the rows are others, and a row of `load` holds the changes back until the table is instantiated again
--   UNLOGGED     the source sends nothing for the table, or for its partition `part`
--   NAME, LABEL, TYPE, NEW COLUMN
--                the table differs only until the same change is made here, so its changes flow
--   SHAPE        the same for column `part`, from a downstream capture, which sees only the outcome of DDL
--   SHED         rows stay here that the source has dropped or detached: the table's, or those of its partition `part`
--   LOST COLUMN  the source has lost column `part`, so one that it adds under that name is another
CREATE TABLE streams_catalog.table_note (
    apply_id int REFERENCES streams_catalog.apply ON DELETE CASCADE,
    schema_name text,
    object_name text,
    kind text,
    part text,
    -- Just before the statement's commit, so that as an instantiation SCN it lets the rest of the transaction pass.
    scn pg_lsn NOT NULL,
    event jsonb NOT NULL,
    -- The table here that is to be renamed, or that has the shed rows to itself. Over a link, it is only an OID there.
    relation regclass,
    PRIMARY KEY (apply_id, schema_name, object_name, kind, part)
);

CREATE FUNCTION streams_catalog.noted_table(note streams_catalog.table_note) RETURNS oid STABLE LANGUAGE sql AS $$
    SELECT streams_catalog.target_id(note.apply_id, (note.schema_name, note.object_name))
$$;

-- NULL if there is no such column.
CREATE FUNCTION streams_catalog.type_of_column(table_id oid, column_name text) RETURNS text STABLE LANGUAGE sql AS $$
    SELECT format_type(atttypid, atttypmod) FROM pg_attribute
    WHERE attrelid = table_id AND attname = column_name::name AND attnum > 0 AND NOT attisdropped
$$;

CREATE FUNCTION streams_catalog.has_label(type_name text, label text) RETURNS boolean STABLE LANGUAGE sql AS $$
    SELECT EXISTS (SELECT FROM pg_enum WHERE enumlabel = label::name AND format_type(enumtypid, NULL) = type_name)
$$;

CREATE FUNCTION streams_catalog.has_pages(table_id oid) RETURNS boolean STABLE LANGUAGE sql AS $$
    SELECT EXISTS (SELECT FROM streams_catalog.table_tree(table_id) WHERE pg_relation_size(oid) > 0)
$$;

-- Whether the column was added here with the value that the source's old rows got.
CREATE FUNCTION streams_catalog.has_fill(table_id oid, column_name text, fill jsonb) RETURNS boolean
STABLE LANGUAGE sql AS $$
    SELECT fill <> '{}' AND NOT EXISTS (
        SELECT FROM streams_catalog.table_tree(table_id)
        WHERE relkind = 'r' AND streams_catalog.column_fill(oid, column_name, false) <> fill)
$$;

-- Whether the difference that a note's columns tell of is still there. Shed rows count only `with_pages`, if asked.
CREATE FUNCTION streams_catalog.differs_still(note jsonb, target_name text, with_pages boolean) RETURNS boolean
STABLE LANGUAGE plpgsql AS $$
DECLARE
    target oid := to_regclass(target_name);
    relation oid := note ->> 'relation';
    part text := note ->> 'part';
    event jsonb := note -> 'event';
BEGIN
    RETURN CASE note ->> 'kind'
        WHEN 'NAME' THEN target IS DISTINCT FROM relation
        WHEN 'LABEL' THEN streams_catalog.has_label(event ->> 'type_name', event ->> 'old_label')
                          AND NOT streams_catalog.has_label(event ->> 'type_name', event ->> 'new_name')
        WHEN 'TYPE' THEN streams_catalog.type_of_column(target, part) <> event ->> 'type_name'
        WHEN 'NEW COLUMN' THEN streams_catalog.type_of_column(target, part) IS NOT NULL
                               AND NOT streams_catalog.has_fill(target, part, event -> 'fill')
        WHEN 'SHAPE' THEN target IS NOT NULL AND (
            streams_catalog.type_of_column(target, part) IS DISTINCT FROM event ->> 'type_name'
            OR event ? 'fill' AND NOT streams_catalog.has_fill(target, part, event -> 'fill'))
        WHEN 'SHED' THEN coalesce(relation, target) IN (SELECT oid FROM streams_catalog.table_tree(target))
                         AND (NOT with_pages OR streams_catalog.has_pages(coalesce(relation, target)))
        END IS TRUE;
END
$$;

CREATE FUNCTION streams_catalog.is_current(note streams_catalog.table_note, with_pages boolean DEFAULT false)
RETURNS boolean
STABLE LANGUAGE plpgsql AS $$
BEGIN
    IF note.kind IN ('ROWS', 'UNLOGGED', 'LOST COLUMN') THEN
        RETURN true;
    END IF;
    RETURN streams_catalog.ask_target(
        note.apply_id, 'SELECT streams_catalog.differs_still($1::jsonb, $2, $3::boolean)',
        (to_jsonb(note) || jsonb_build_object('relation', note.relation::oid))::text,
        streams_catalog.target_name(note.apply_id, (note.schema_name, note.object_name)), with_pages::text);
END
$$;

-- For the views, which must answer while a link is down.
CREATE FUNCTION streams_catalog.seems_current(note streams_catalog.table_note) RETURNS boolean
STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN streams_catalog.is_current(note, with_pages => true);
EXCEPTION WHEN connection_exception OR admin_shutdown OR crash_shutdown OR cannot_connect_now THEN
    RETURN true;
END
$$;

CREATE VIEW streams_catalog.out_of_step_table AS
SELECT DISTINCT ON (apply_id, schema_name, object_name)
       apply_id, schema_name, object_name, kind, event ->> 'cause' AS cause,
       max(scn) OVER (PARTITION BY apply_id, schema_name, object_name) AS scn
FROM streams_catalog.table_note n
WHERE CASE WHEN kind NOT IN ('SHED', 'LOST COLUMN') THEN streams_catalog.seems_current(n) END
  -- A copy that is under way will fix it.
  AND NOT EXISTS (SELECT FROM streams_catalog.load l
                  WHERE (l.apply_id, l.schema_name, l.object_name) = (n.apply_id, n.schema_name, n.object_name)
                    AND state = 'LOADING' AND l.scn >= n.scn)
ORDER BY apply_id, schema_name, object_name, kind <> 'UNLOGGED', kind <> 'ROWS', n.scn;

CREATE VIEW streams_catalog.shed_rows AS
SELECT * FROM streams_catalog.table_note n
WHERE CASE WHEN kind = 'SHED' THEN streams_catalog.seems_current(n) END;

CREATE FUNCTION streams_catalog.out_of_step_remedy(apply_id int, kind text, resync text) RETURNS text
STABLE LANGUAGE sql
RETURN format(CASE
    WHEN kind IN ('ROWS', 'NEW COLUMN') THEN 'Call %s %s.'
    WHEN kind = 'UNLOGGED'
        THEN 'Run ALTER TABLE ... SET LOGGED at the source. Unless DDL is replicated, then call %s %s.'
    ELSE 'Make the same change at the destination, or call %s %s.' END, resync,
    CASE WHEN streams_catalog.is_remote(apply_id)
           OR EXISTS (SELECT FROM streams_catalog.apply a JOIN streams_catalog.downstream ON link_name = source_database
                      WHERE a.process_id = apply_id) THEN 'here' ELSE 'at the source' END);

-- For the status and wait_for_sync. NULL if all of the apply's tables are in step.
CREATE FUNCTION streams_catalog.out_of_step_message(apply_id int) RETURNS text STABLE LANGUAGE sql AS $$
    SELECT format('table %I.%I is out of step at %s, since at the source %s. %s', schema_name, object_name,
                  streams_catalog.target_database($1), cause, streams_catalog.out_of_step_remedy($1, kind, format(
                      'streams_adm.resync_table(%L, %L)', format('%I.%I', schema_name, object_name),
                      streams_catalog.target_database($1))))
           || CASE WHEN count(*) OVER () > 1
                   THEN format(' streams_adm.health_check lists all %s such tables.', count(*) OVER ()) ELSE '' END
    FROM streams_catalog.out_of_step_table t WHERE t.apply_id = $1 ORDER BY schema_name, object_name LIMIT 1
$$;

-- The partitions of a table here that the source has detached.
CREATE FUNCTION streams_catalog.detached_in(source text, table_id oid) RETURNS SETOF oid STABLE LANGUAGE sql AS $$
    SELECT relation::oid FROM streams_catalog.shed_rows JOIN streams_catalog.local_apply ON process_id = apply_id
    WHERE source_database = source AND part <> '' AND event ->> 'is_detached' = 'true'
      AND table_id IN (SELECT pg_partition_ancestors(relation)::oid)
$$;

CREATE FUNCTION streams_catalog.add_table_note(
    apply_id int, scope streams_catalog.scope, kind text, part text, scn pg_lsn, event jsonb,
    relation regclass DEFAULT NULL)
RETURNS void LANGUAGE sql AS $$
    INSERT INTO streams_catalog.table_note
    VALUES (apply_id, scope.schema_name, scope.object_name, kind, part, scn, event, relation)
    ON CONFLICT ON CONSTRAINT table_note_pkey
        DO UPDATE SET scn = excluded.scn, event = excluded.event, relation = excluded.relation
$$;

CREATE FUNCTION streams_catalog.hold_table(held_by int, scope streams_catalog.scope, since pg_lsn, cause text)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    -- A copy that ends just now may be newer than the statement. It sets its SCN under this lock.
    PERFORM FROM streams_catalog.load WHERE apply_id = held_by AND (schema_name, object_name) = scope FOR NO KEY UPDATE;
    IF EXISTS (SELECT FROM streams_catalog.instantiation JOIN streams_catalog.keyed_apply USING (source_database)
               WHERE process_id = held_by AND (schema_name, object_name) = scope AND scn > since) THEN
        RETURN;
    END IF;
    PERFORM streams_catalog.add_table_note(held_by, scope, 'ROWS', '', since, jsonb_build_object('cause', cause));
    INSERT INTO streams_catalog.load AS l (apply_id, schema_name, object_name, is_replacement)
    VALUES (held_by, scope.schema_name, scope.object_name, true)
    ON CONFLICT (apply_id, schema_name, object_name) DO UPDATE
    SET state = 'LOADING', scn = NULL, is_filled = false, is_replacement = true WHERE l.state = 'DONE';
END
$$;

-- Stops holding the table's changes, unless a copy is now holding them.
CREATE FUNCTION streams_catalog.release_table(held_by int, scope streams_catalog.scope, applies_changes boolean)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    holder int;
BEGIN
    DELETE FROM streams_catalog.table_note
    WHERE apply_id = held_by AND (schema_name, object_name) = scope AND kind = 'ROWS';
    IF NOT FOUND THEN
        RETURN;
    END IF;
    SELECT load_id INTO holder FROM streams_catalog.load
    WHERE apply_id = held_by AND (schema_name, object_name) = scope AND state = 'LOADING' AND scn IS NULL FOR UPDATE;
    IF applies_changes AND holder IS NOT NULL AND streams_catalog.is_far_end_ahead(held_by) THEN
        RAISE object_in_use USING
            MESSAGE = 'the apply has yet to take again some changes that it held',
            HINT = 'Start it if it is stopped, and repeat the call.';
    END IF;
    WHILE applies_changes AND streams_catalog.write_held_changes(held_by, holder, 2000) > 0 LOOP
    END LOOP;
    DELETE FROM streams_catalog.load WHERE load_id = holder;
END
$$;

-- Call this when the table has the source's rows as of the SCN, from a copy or because the user says so. A NULL SCN
-- means that it is no longer replicated.
CREATE FUNCTION streams_catalog.settle_table_notes(noted_by int, scope streams_catalog.scope, equal_at pg_lsn)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    -- NULL unless the rows are a copy's.
    is_logged boolean := (
        SELECT l.is_logged IS TRUE FROM streams_catalog.load l
        WHERE apply_id = noted_by AND (schema_name, object_name) = scope AND state = 'LOADING' AND scn = equal_at);
    is_copied boolean := is_logged IS NOT NULL;
    note streams_catalog.table_note;
BEGIN
    FOR note IN SELECT * FROM streams_catalog.table_note
                WHERE apply_id = noted_by AND (schema_name, object_name) = scope AND (scn <= equal_at) IS NOT FALSE
    LOOP
        -- A copy does not make a partition logged, and only a copy is sure to have removed a partition's rows.
        CONTINUE WHEN note.kind = 'UNLOGGED' AND is_logged IS FALSE
                   OR note.kind = 'LOST COLUMN' AND equal_at IS NOT NULL
                   OR note.kind = 'SHED' AND note.relation IS NOT NULL AND NOT is_copied AND equal_at IS NOT NULL;
        IF note.kind = 'ROWS' THEN
            PERFORM streams_catalog.release_table(noted_by, scope, applies_changes => equal_at IS NOT NULL);
        ELSIF note.kind = 'SHED' AND is_copied AND note.event ? 'is_replicated'
            AND streams_catalog.is_current(note) THEN
            PERFORM streams_catalog.hold_table(
                noted_by, jsonb_populate_record(NULL::streams_catalog.scope, note.event -> 'subject'), equal_at,
                format('%s was detached, and a new copy of its former parent has emptied it', note.part));
        END IF;
        DELETE FROM streams_catalog.table_note
        WHERE apply_id = noted_by AND (schema_name, object_name) = scope AND (kind, part) = (note.kind, note.part);
    END LOOP;
END
$$;

-- Ends the notes of the tables that an instantiation SCN covers. The SCN of a schema that is being copied is ignored:
-- it says nothing of existing tables' rows.
CREATE FUNCTION streams_catalog.settle_notes_in(source text, scope streams_catalog.scope, equal_at pg_lsn)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM streams_catalog.settle_table_notes(apply_id, (schema_name, object_name), equal_at)
    FROM (SELECT DISTINCT apply_id, schema_name, object_name FROM streams_catalog.table_note n
          JOIN streams_catalog.keyed_apply ON process_id = apply_id
          WHERE source_database = source AND streams_catalog.covers(scope, schema_name, object_name)
            AND (scope.object_name IS NOT NULL
                 OR NOT streams_catalog.has_nearer_scn(source, scope, (schema_name, object_name))
                    AND NOT EXISTS (SELECT FROM streams_catalog.load l
                                    WHERE l.apply_id = n.apply_id AND l.object_name IS NULL AND state = 'LOADING'))
    ) AS noted;
END
$$;
