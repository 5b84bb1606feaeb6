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
            HINT = 'Start the capture if it is stopped. Repeat the call once it has caught up, or has reported a gap.';
    END IF;
END
$$;

CREATE FUNCTION streams_catalog.receiver_missing_scopes(scopes jsonb) RETURNS jsonb LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.check_is_administrator();
    RETURN streams_catalog.missing_scopes(scopes);
END
$$;

-- Made anew, a renamed table would leave the destination's views and foreign keys on a stale one.
CREATE FUNCTION streams_catalog.refuse_missed_renames(target streams_catalog.destination,
                                                      scopes streams_catalog.scope[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    names streams_catalog.scope[] := ARRAY(
        SELECT unnest(ARRAY[scope, former_scope]) FROM streams_catalog.renamed_scopes(target.capture_id));
    not_at_source streams_catalog.scope[];
    not_at_destination streams_catalog.scope[];
    missed record;
BEGIN
    IF names = '{}' THEN
        RETURN;
    END IF;
    not_at_source := streams_catalog.missing_at(streams_catalog.source_of(target.capture_id), names);
    not_at_destination := streams_catalog.scopes_from(streams_catalog.ask_destination(
        streams_catalog.find_destination(target.link_name), streams_catalog.caller(),
        'SELECT streams_catalog.receiver_missing_scopes($1::jsonb)', to_jsonb(names)::text)::jsonb);
    WITH renamed AS MATERIALIZED (
        SELECT DISTINCT ON (scope) (former_scope).schema_name AS old_schema, (former_scope).object_name AS old_name,
               (scope).schema_name AS new_schema, (scope).object_name AS new_name,
               streams_catalog.scope_name(former_scope) AS old, streams_catalog.scope_name(scope) AS new
        FROM streams_catalog.renamed_scopes(target.capture_id)
        WHERE streams_catalog.any_covers(scopes, scope)
          AND former_scope = ANY (not_at_source) AND scope <> ALL (not_at_source)
          AND scope = ANY (not_at_destination) AND former_scope <> ALL (not_at_destination)
        ORDER BY scope, former_scope
    ), advised AS (
        SELECT *, CASE WHEN old_name IS NULL THEN format('ALTER SCHEMA %I RENAME TO %I;', old_schema, new_schema)
            ELSE concat_ws(
                E'\n', CASE WHEN old_name <> new_name THEN format('ALTER TABLE %s RENAME TO %I;', old, new_name) END,
                CASE WHEN old_schema <> new_schema AND (old_schema, new_schema) NOT IN (
                         SELECT old_schema, new_schema FROM renamed WHERE old_name IS NULL)
                     THEN format(E'CREATE SCHEMA IF NOT EXISTS %1$I;\nALTER TABLE %2$I.%3$I SET SCHEMA %1$I;',
                                 new_schema, old_schema, new_name) END) END AS advice
        FROM renamed)
    SELECT string_agg(format('%s %s became %s at the source, but not at the destination',
                             CASE WHEN old_name IS NULL THEN 'schema' ELSE 'table' END, old, new),
                      E'\n- ' ORDER BY old_name IS NULL, old) AS findings,
           string_agg(advice, E'\n' ORDER BY old_name IS NULL, old) AS statements
    INTO missed FROM advised WHERE advice <> '';
    IF missed.findings IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format(E'cannot repair the stream to %s:\n- %s', target.link_name, missed.findings),
            HINT = E'Nothing has been changed. Run this at the destination, and repeat the call.\n'
                   || missed.statements;
    END IF;
END
$$;
