-- What resync_destination does about tables and schemas that were renamed during the gap.

-- A local capture's former names are in the source's catalog. A downstream one knows only of the renames that it has
-- read, and a repair would leave out a table that has left the scopes by another.
CREATE FUNCTION streams_catalog.learn_renames(target streams_catalog.destination, scopes streams_catalog.scope[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    renames streams_catalog.unread_rename[] := ARRAY(
        SELECT r FROM streams_catalog.unread_renames(target.capture_id) AS r WHERE follows_table OR follows_schema);
    known streams_catalog.scope[] := streams_catalog.with_renamed(scopes, target.capture_id);
    unread streams_catalog.unread_rename;
BEGIN
    IF renames = '{}' THEN
        RETURN;
    ELSIF streams_catalog.needs_new_slot(target.capture_id, target.propagation_id) THEN
        PERFORM streams_catalog.take_unread_renames(target.capture_id);
        RETURN;
    END IF;
    SELECT * INTO unread FROM unnest(renames)
    WHERE streams_catalog.any_covers(known, old) AND NOT streams_catalog.any_covers(known, new) LIMIT 1;
    IF FOUND THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('cannot repair the stream to %s yet: %s has not read that table %s became %s',
                             target.link_name,
                             (SELECT streams_catalog.label(p) FROM streams_catalog.process p
                              WHERE process_id = target.capture_id),
                             streams_catalog.scope_name(unread.old), streams_catalog.scope_name(unread.new)),
            HINT = 'Start the capture if it is stopped, and repeat the call once it has caught up or reported a gap. '
                   'If this is its only destination, you can also stop it and repeat the call at once.';
    END IF;
END
$$;

CREATE FUNCTION streams_catalog.receiver_missing_scopes(scopes jsonb) RETURNS jsonb LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.check_is_administrator();
    RETURN streams_catalog.missing_scopes(scopes);
END
$$;

CREATE TYPE streams_catalog.rename AS (old streams_catalog.scope, new streams_catalog.scope);

-- The replicated renames within the scopes whose old name only the destination has, and whose new one only the source.
-- `terms` are a comparison's, with what the rules have "left_out", which need not have the same name at both ends.
CREATE FUNCTION streams_catalog.missed_renames(terms jsonb, scopes streams_catalog.scope[])
RETURNS SETOF streams_catalog.rename LANGUAGE plpgsql AS $$
DECLARE
    renames streams_catalog.rename[] := ARRAY(
        WITH renamed AS MATERIALIZED (SELECT * FROM streams_catalog.renamed_scopes((terms ->> 'capture')::int))
        SELECT (former_scope, scope)::streams_catalog.rename FROM renamed
        WHERE scope IN (
            SELECT scope FROM renamed
            WHERE streams_catalog.any_covers(scopes, former_scope) OR streams_catalog.any_covers(scopes, scope)
            EXCEPT SELECT unnest(ARRAY[s, (s.schema_name, NULL)::streams_catalog.scope])
                   FROM unnest(streams_catalog.scopes_from(terms -> 'left_out')) AS s));
    names streams_catalog.scope[] := ARRAY(SELECT DISTINCT unnest(ARRAY[old, new]) FROM unnest(renames));
BEGIN
    IF renames = '{}' THEN
        RETURN;
    END IF;
    RETURN QUERY
    WITH not_at_source AS MATERIALIZED (
        SELECT s FROM unnest(streams_catalog.missing_at(streams_catalog.compared_source(terms), names)) AS s
    ), not_at_destination AS MATERIALIZED (
        SELECT s FROM unnest(streams_catalog.scopes_from(streams_catalog.ask_destination(
            streams_catalog.find_destination(terms ->> 'link'), streams_catalog.caller(),
            'SELECT streams_catalog.receiver_missing_scopes($1::jsonb)', to_jsonb(names)::text)::jsonb)) AS s)
    SELECT DISTINCT ON (new) old, new FROM unnest(renames)
    WHERE old IN (TABLE not_at_source EXCEPT TABLE not_at_destination)
      AND new IN (TABLE not_at_destination EXCEPT TABLE not_at_source)
    ORDER BY new, old;
END
$$;

-- NULL if the two names are the same.
CREATE FUNCTION streams_catalog.renaming_statements(old streams_catalog.scope, new streams_catalog.scope) RETURNS text
IMMUTABLE LANGUAGE sql AS $$
    SELECT CASE
        WHEN old.object_name IS NULL THEN format('ALTER SCHEMA %I RENAME TO %I;', old.schema_name, new.schema_name)
        WHEN old <> new THEN concat_ws(
            E'\n',
            CASE WHEN old.object_name <> new.object_name THEN format(
                'ALTER TABLE %I.%I RENAME TO %I;', old.schema_name, old.object_name, new.object_name) END,
            CASE WHEN old.schema_name <> new.schema_name THEN format(
                E'CREATE SCHEMA IF NOT EXISTS %1$I;\nALTER TABLE %2$I.%3$I SET SCHEMA %1$I;',
                new.schema_name, old.schema_name, new.object_name) END) END
$$;

-- Made anew, a renamed table would leave the destination's views and foreign keys on a stale one.
CREATE FUNCTION streams_catalog.refuse_missed_renames(terms jsonb, scopes streams_catalog.scope[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    findings text;
    statements text;
BEGIN
    -- Schemas come first, and take their tables along.
    WITH missed AS MATERIALIZED (SELECT *, (old).object_name IS NOT NULL AS is_table
                                 FROM streams_catalog.missed_renames(terms, scopes))
    SELECT string_agg(format('%s %s became %s at the source, but not at the destination',
                             streams_catalog.scope_level(m.old), streams_catalog.scope_name(m.old),
                             streams_catalog.scope_name(m.new)), E'\n- ' ORDER BY m.is_table, m.old),
           string_agg(advice, E'\n' ORDER BY m.is_table, m.old)
    INTO findings, statements
    FROM missed m
    LEFT JOIN missed home ON m.is_table AND NOT home.is_table AND (home.old).schema_name = (m.old).schema_name,
    streams_catalog.renaming_statements(
        (coalesce((home.new).schema_name, (m.old).schema_name), (m.old).object_name), m.new) AS advice
    WHERE advice IS NOT NULL;
    IF findings IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format(E'cannot repair the stream to %s:\n- %s', terms ->> 'link', findings),
            HINT = E'Nothing has been changed. Fix these and repeat the call.\n'
                   || streams_catalog.advice_at_destination(statements, terms);
    END IF;
END
$$;
