-- The name by which other databases know this one's changes.

-- Keeps the default name from changing with the database's own, and set_global_name out until the transaction ends.
CREATE FUNCTION streams_catalog.pin_global_name() RETURNS text LANGUAGE sql AS $$
    INSERT INTO streams_catalog.database_name AS pinned (global_name) VALUES (streams_catalog.global_name())
    ON CONFLICT (only_row) DO UPDATE SET global_name = pinned.global_name
    RETURNING global_name
$$;

CREATE FUNCTION streams_adm.set_global_name(name text) RETURNS void LANGUAGE streams_admin AS $$
DECLARE
    new_name text := streams_catalog.streams_name(streams_catalog.required(name, 'name'));
    old_name text := streams_catalog.pin_global_name();
    captures text;
BEGIN
    SELECT string_agg(streams_catalog.label(p), ', ' ORDER BY p.name) INTO captures
    FROM streams_catalog.process p WHERE p.streams_type = 'CAPTURE';
    IF new_name <> old_name AND captures IS NOT NULL THEN
        RAISE object_in_use USING
            MESSAGE = format('cannot change global name %s while a capture exists', old_name),
            DETAIL = format('Destinations know the changes of %s by that name.', captures),
            HINT = 'Drop every capture first, with capture_adm.drop_capture.';
    END IF;
    UPDATE streams_catalog.database_name SET global_name = new_name;
END
$$;
COMMENT ON FUNCTION streams_adm.set_global_name IS 'Sets the name by which other databases know this one';
